//! Each workload through OpenCL, against the CPU.

use std::path::Path;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::{ACCELERATOR, GPU, Machine, ON_OPENCL, skip};
use crate::sandbox::project;

const OCLGRIND: &str = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";
const RECORD: &str = "agents/local-opencl0.json";

impl Machine {
    fn write_edges(&self, edges: impl Iterator<Item = (u32, u32)>) {
        let rows = edges.map(|(from, to)| format!("{from} {to}\n"));
        self.sandbox.write("g", rows.collect::<String>());
    }

    /// With hubs if `skew` is over 1, and in several parts.
    fn write_random_graph(&self, vertices: u32, degree: u32, skew: i32) {
        let random = &mut Pcg64::seed_from_u64(vertices.into());
        let mut end = |skew| (f64::from(vertices) * random.random::<f64>().powi(skew)) as u32;
        self.write_edges((0..vertices * degree).map(|_| (end(1), end(skew))));
    }

    /// Compares the figures of every source, and so the value of every segment.
    #[track_caller]
    fn searches_alike(&mut self, keys: &str, node: &str) {
        let problem = format!("kind: bfs, graph: g, centrality: true, {keys}");
        self.agrees(&problem, node, &["result.json", "outputs/centrality.csv"]);
    }

    fn searches_the_test_graphs_alike(&mut self) {
        for (vertices, degree, skew) in [(100, 1, 1), (300, 3, 8), (1300, 2, 1), (6000, 4, 8)] {
            self.write_random_graph(vertices, degree, skew);
            self.searches_alike("", ON_OPENCL);
            self.searches_alike("directed: true", ON_OPENCL);
        }
        // Two hubs, and a road that takes several launches.
        let star = (2..600).map(|spoke| (spoke % 2, spoke));
        self.write_edges(
            star.chain([(0, 1)])
                .chain((600..1800).map(|to| (to - 1, to))),
        );
        self.searches_alike("sources: [0, 2, 1799]", ON_OPENCL);
        self.sandbox.write("g", "1 1\n2 2\n");
        self.searches_alike("directed: true", ON_OPENCL);
    }

    /// Makes `bfs.bin` from the source that hetmr writes, after `change`.
    fn compile_offline(&self, options: &str, change: impl Fn(String) -> String) {
        let source = self.hetmr(&format!("fpga-source {options}")).exits(0).out;
        self.sandbox.write("bfs.cl", change(source));
        self.sandbox.write("offline/real.icd", &self.library);
        let mut compile = self.sandbox.command(Path::new("python3"));
        compile.args([&project("tests/opencl/offline.py"), "bfs.cl", "bfs.bin"]);
        compile.env("OCL_ICD_VENDORS", self.sandbox.path("offline"));
        self.sandbox.spawn(&mut compile).wait().exits(0);
    }
}

#[test]
fn the_search_for_gpus_agrees_on_the_test_graphs() {
    if let Some(mut machine) = Machine::pretending(&[GPU]) {
        machine.searches_the_test_graphs_alike();
        assert!(machine.read(RECORD).contains("bfs opencl"));
    }
}

#[test]
fn the_search_for_fpgas_agrees_on_the_test_graphs() {
    if let Some(mut machine) = Machine::pretending(&[ACCELERATOR]) {
        machine.searches_the_test_graphs_alike();
        assert!(machine.read(RECORD).contains("bfs pipeline, on chip"));
    }
}

#[test]
fn a_board_with_no_compiler_runs_the_binary_that_the_plan_names() {
    let Some(mut machine) = Machine::pretending(&[ACCELERATOR, "-DNO_COMPILER"]) else {
        return;
    };
    let (problem, node) = (
        "kind: bfs, graph: g",
        format!("{ON_OPENCL}, fpga_binary: bfs.bin"),
    );
    machine.write_random_graph(200, 2, 8);
    let ended = machine.run(problem, ON_OPENCL).exits(2);
    ended
        .says("cannot compile kernels at run time")
        .says("`fpga_binary`");
    machine
        .run(problem, &node)
        .exits(2)
        .says("bfs.bin: No such file");
    machine.sandbox.write(
        "bfs.bin",
        "This is no binary, but only some words in its place.",
    );
    machine
        .run(problem, &node)
        .exits(2)
        .says("cannot use the `fpga_binary`");
    machine.compile_offline("", |source| source.replace("= SOURCE_ID", "= ~SOURCE_ID"));
    machine
        .run(problem, &node)
        .exits(2)
        .says("another version of hetmr");

    machine.compile_offline("--on-chip-vertices 256", |source| source);
    for (vertices, place) in [(200, "on chip"), (700, "off chip")] {
        machine.write_random_graph(vertices, 2, 8);
        machine.searches_alike("directed: true", &node);
        assert!(machine.read(RECORD).contains(place));
    }
}

#[test]
fn queens_agree_beside_a_cpu_and_are_recomputed_there() {
    let Some(mut machine) = Machine::new() else {
        return;
    };
    for node in ["gpus: none, cpus: 1, opencl: [0]", ON_OPENCL] {
        machine.agrees("kind: nqueens, size: 15", node, &["result.json"]);
    }
    assert!(machine.read(RECORD).contains("split opencl"));
    machine
        .hetmr("verify r4 --recompute 100 --set nodes.0.cpus=1")
        .exits(0);
}

#[test]
fn a_long_count_stops_on_a_signal() {
    let Some(mut machine) = Machine::new() else {
        return;
    };
    let line = machine.plan("kind: nqueens, size: 28", ON_OPENCL);
    let running = machine.sandbox.spawn(&mut machine.command(&line));
    machine.sandbox.agent_pid("r1", "local-opencl0", 0);
    running.end_by(libc::SIGINT).exits(130);
}

/// Oclgrind simulates a GPU, and writes what it finds to a log.
fn oclgrind(flags: &[&str]) -> Option<Machine> {
    if !Path::new(OCLGRIND).exists() {
        return skip("Oclgrind");
    }
    let mut machine = Machine::of(OCLGRIND);
    machine.install("oclgrind", flags);
    let log = machine.sandbox.path("oclgrind.log").display().to_string();
    machine.env.extend([
        ("OCLGRIND_LOG", log),
        ("OCLGRIND_DATA_RACES", "1".into()),
        ("OCLGRIND_UNIFORM_WRITES", "1".into()),
        ("OCLGRIND_CHECK_API", "1".into()),
        ("OCLGRIND_GLOBAL_MEM_SIZE", "1000000000".into()),
    ]);
    Some(machine)
}

#[test]
fn oclgrind_finds_no_race_in_the_queens() {
    if let Some(mut machine) = oclgrind(&[GPU]) {
        for size in [5, 8] {
            machine.agrees(
                &format!("kind: nqueens, size: {size}"),
                ON_OPENCL,
                &["result.json"],
            );
            assert_eq!(machine.sandbox.read("oclgrind.log"), "");
        }
    }
}

#[test]
fn oclgrind_finds_no_race_in_either_search() {
    for kind in [GPU, ACCELERATOR] {
        let Some(mut machine) = oclgrind(&[kind]) else {
            return;
        };
        machine.write_random_graph(200, 2, 8);
        machine.searches_alike("", ON_OPENCL);
        assert_eq!(machine.sandbox.read("oclgrind.log"), "");
    }
}
