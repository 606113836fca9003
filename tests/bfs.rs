//! `kind: bfs`, from the file to `result.json`: on CPUs, on a pretended GPU, and on a real one.

use std::path::Path;
use std::process::Command;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use crate::sandbox::{Ended, Sandbox, project};

const ON_CPU: &str = "nodes: [{gpus: none, cpus: 2}]";
/// The warm-up is one lease, so the GPU meets full rows even on a small graph.
const ON_GPU: &str = "nodes: [{gpus: [0], cpus: none}]\nsampling: {warmup: 9}";
const NESTED: &str = "dynamic_parallelism: true";
const ON_BOTH: &str = "nodes: [{gpus: [0], cpus: 1}]";

struct Fixture {
    sandbox: Sandbox,
    env: Vec<(&'static str, String)>,
    runs: u32,
}

/// The variables that put `pretend_gpu.cpp` in place of the driver, with the kernels built for its
/// emulator.
pub fn pretend_gpu(sandbox: &Sandbox) -> Vec<(&'static str, String)> {
    let emulator = project("kernels/src/kernel/tests/emulator.hpp");
    let build = |source: &str, flags: &[&str]| {
        let mut build = sandbox.command(Path::new("c++"));
        build.args("-std=c++17 -O1 -shared -fPIC -pthread".split(' '));
        build.args(flags).arg(project(source));
        sandbox.spawn(&mut build).wait().exits(0);
    };
    let named = format!("-DEMULATOR={emulator:?}");
    build("tests/pretend_gpu.cpp", &["-o", "libcuda.so", &named]);
    let flags = ["-osearch.so", "-DHETMR_BLOCK=256", "-include", &emulator];
    build("kernels/src/bfs/tests/launchers.cpp", &flags);
    let path = |name| sandbox.path(name).display().to_string();
    vec![
        ("LD_LIBRARY_PATH", path("")),
        ("PRETEND_MODULE", path("search.so")),
    ]
}

impl Fixture {
    fn new() -> Self {
        Self {
            sandbox: Sandbox::new(""),
            env: Vec::new(),
            runs: 0,
        }
    }

    fn pretending() -> Self {
        let mut fixture = Self::new();
        fixture.env = pretend_gpu(&fixture.sandbox);
        fixture
    }

    fn hetmr(&self, line: &str) -> Ended {
        let mut command = self.sandbox.hetmr(line);
        self.sandbox.spawn(command.envs(self.env.clone())).wait()
    }

    /// Runs the graph in the file `g`.
    fn run(&mut self, keys: &str, rest: &str) -> Ended {
        self.runs += 1;
        let plan = format!("problem: {{kind: bfs, graph: g, {keys}}}\n{rest}");
        self.sandbox.write("p.yaml", plan);
        self.hetmr(&format!(
            "run p.yaml --json --out r{0} --set solver.seed={0}",
            self.runs
        ))
    }

    /// A file of the last run.
    fn read(&self, name: &str) -> String {
        self.sandbox.read(&format!("r{}/{name}", self.runs))
    }

    /// Asserts that each of `ways` gives the CPU's result, and its figures for every source.
    #[track_caller]
    fn agrees(&mut self, keys: &str, ways: &[&str]) {
        let files = |way: &&str| {
            self.run(&format!("centrality: true, {keys}"), way).exits(0);
            ["result.json", "outputs/centrality.csv"].map(|name| self.read(name))
        };
        let mut made: Vec<_> = [ON_CPU].iter().chain(ways).map(files).collect();
        made.dedup();
        assert!(
            made.len() == 1,
            "with {keys}: {} and {}",
            made[0][0],
            made[1][0]
        );
    }

    fn write_edges(&self, edges: impl Iterator<Item = (u32, u32)>) {
        let rows = edges.map(|(from, to)| format!("{from} {to}\n"));
        self.sandbox.write("g", rows.collect::<String>());
    }

    /// Random graphs of up to this size, with hubs and in several parts, one way and both. The
    /// engine holds each result against the reference, as it writes `distances.csv`.
    fn random_graphs(&mut self, count: u64, vertices_max: u32) {
        for seed in 0..count {
            let random = &mut Pcg64::seed_from_u64(seed);
            let vertices = random.random_range(vertices_max / 2..vertices_max);
            let skew = [1, 8][seed as usize / 2 % 2];
            let mut end = |skew| (f64::from(vertices) * random.random::<f64>().powi(skew)) as u32;
            let edges = 0..vertices * (2 + seed as u32 % 3);
            self.write_edges(edges.map(|_| (end(1), end(skew))));
            self.agrees(
                &format!("distances: true, directed: {}", seed % 2 == 1),
                &[ON_GPU],
            );
        }
    }

    /// Two hubs, and a road of this length away from one.
    fn hubs_and_road(&self, spokes: u32, road: u32) {
        let star = (2..spokes).map(|spoke| (spoke % 2, spoke));
        let road = (spokes..spokes + road).map(|vertex| (vertex - 1, vertex));
        self.write_edges(star.chain([(0, 1)]).chain(road));
    }
}

#[test]
fn the_example_is_met_verified_and_tried() {
    let fixture = Fixture::new();
    for name in ["knight.yaml", "knight.csv"] {
        (fixture.sandbox).write(
            name,
            std::fs::read(project(&format!("plans/{name}"))).unwrap(),
        );
    }
    let said = "knight.csv: read 64 vertices and 168 undirected edges (comma-separated, header";
    fixture.hetmr("check knight.yaml").exits(0).says(said);
    fixture.hetmr("run knight.yaml --out r").exits(0).says(said);
    fixture.hetmr("verify r --recompute 100").exits(0);
    fixture.hetmr("reproduce r").exits(0);
    fixture
        .hetmr("try knight.yaml")
        .exits(0)
        .prints("diameter: 6");
}

#[test]
fn listed_sources_get_distances_parents_and_centrality() {
    let mut fixture = Fixture::new();
    let graph = "from,to\n007,z\n007,=1+1\nz,\"x, \"\"y\"\"\"\n=1+1,\"x, \"\"y\"\"\"\n9,9\nz,007\n";
    fixture.sandbox.write("g", graph);
    let ended = fixture
        .run("sources: [007, 9, 007], centrality: true", ON_CPU)
        .exits(0);
    assert_eq!(
        ended.says("dropped 1 self-loop and 1 repeated edge").json()["result"],
        json!({"diameter": 2, "edges": 4, "hops": [2, 2, 1], "mean_distance": 4.0 / 3.0, "vertices": 5})
    );
    let distances = r#"source,vertex,distance,parent
"007",9,,
"007","007",0,
"007","'=1+1",1,"007"
"007","x, ""y""",2,"'=1+1"
"007","z",1,"007"
9,9,0,
9,"007",,
9,"'=1+1",,
9,"x, ""y""",,
9,"z",,
"#;
    assert_eq!(fixture.read("outputs/distances.csv"), distances);
    assert_eq!(
        fixture.read("outputs/centrality.csv"),
        "vertex,closeness,harmonic,eccentricity,reached\n9,,0,0,0\n\"007\",0.75,2.5,2,3\n"
    );

    let result = fixture
        .run("sources: [=1+1], directed: true", ON_CPU)
        .exits(0)
        .json();
    assert_eq!(
        (&result["result"]["edges"], &result["result"]["hops"]),
        (&json!(5), &json!([1, 1]))
    );
    let result = fixture.run("sources: [9]", ON_CPU).exits(0).json();
    assert_eq!(result["result"]["mean_distance"], Value::Null);
}

#[test]
fn a_ring_has_two_vertices_at_each_distance_on_every_vector_path() {
    let mut fixture = Fixture::new();
    fixture.write_edges((0..1501).map(|vertex| (vertex, (vertex + 1) % 1501)));
    let summary = fixture.run("", ON_CPU).exits(0).json();
    let hops: Vec<_> = (0..=750)
        .map(|d| if d == 0 { 1501 } else { 3002 })
        .collect();
    assert_eq!(
        (&summary["segments"], &summary["result"]["hops"]),
        (&json!(3), &json!(hops))
    );
    assert_eq!(summary["result"]["mean_distance"], 375.5);
    fixture.agrees(
        "",
        &["nodes: [{gpus: none, cpus: 1, env: {HETMR_SIMD: portable}}]"],
    );
    assert!(
        fixture
            .read("agents/local-cpu.json")
            .contains("bfs portable")
    );
}

#[test]
fn bad_input_exits_2_with_its_file_and_line() {
    let mut fixture = Fixture::new();
    fixture.sandbox.write("g", "1 2\n2 3\n4\n");
    fixture
        .run("", "")
        .exits(2)
        .says("g:3: `4` has nothing in column 2");
    assert!(!fixture.sandbox.path("r1").exists());
    fixture.write_edges((0..20_000).map(|vertex| (vertex, vertex + 1)));
    let unknown = fixture.run("sources: [1,\n  77777]", "").exits(2);
    unknown.says("p.yaml:2: the source `77777` is not a vertex of g");
    fixture
        .run("distances: true", "")
        .exits(2)
        .says("`distances: false`");
}

/// The numbers of vertices and edges that a run finds in `graph`.
fn size_of(graph: &str, keys: &str) -> [Value; 2] {
    let mut fixture = Fixture::new();
    fixture.sandbox.write("g", graph);
    let summary = fixture.run(keys, ON_CPU).exits(0).json();
    ["vertices", "edges"].map(|field| summary["result"][field].clone())
}

#[test]
fn a_road_network_with_an_empty_first_column_is_read_by_its_names() {
    let rows = "\t1\t2\t900\t;\n\t2\t3\t900\t;\n\t3\t1\t900\t;\n";
    let graph = format!("~\tinit_node\tterm_node\tcapacity\t;\n{rows}");
    for keys in ["", "columns: [init_node, term_node]", "columns: [2, 3]"] {
        assert_eq!(size_of(&graph, keys), [3, 3], "{keys}");
    }
}

#[test]
fn a_header_that_starts_like_a_comment_costs_no_edge() {
    for header in ["#node1\tnode2\tscore", "% this\tthat\tscore"] {
        let graph = format!("{header}\nA\tB\t0.9\nB\tC\t0.8\nC\tD\t0.7\n");
        assert_eq!(size_of(&graph, "header: true"), [4, 3], "{header}");
    }
}

#[test]
fn a_missing_value_is_no_vertex_unless_the_plan_says_so() {
    let graph = "\"from\",\"to\"\n\"birch\",NA\n\"elm\",NA\n";
    let mut fixture = Fixture::new();
    fixture.sandbox.write("g", graph);
    let ended = fixture.run("", ON_CPU).exits(2);
    ended
        .says("g:2: `NA` may be a missing value")
        .says("`ids: names`");
    assert_eq!(size_of(graph, "ids: names"), [3, 2]);
}

#[test]
fn a_relation_is_not_taken_for_a_vertex() {
    let graph = "1000\tpart_of\t1001\n1001\tkind_of\t1002\n1002\tpart_of\t1003\n";
    let mut fixture = Fixture::new();
    fixture.sandbox.write("g", graph);
    fixture.run("", ON_CPU).exits(2).says("set `columns`");
    assert_eq!(size_of(graph, "columns: [1, 3]"), [4, 3]);
}

#[test]
fn a_stored_run_of_an_ambiguous_file_keeps_its_reading_and_its_segments() {
    let sandbox = crate::golden::copy_of("v1-bfs-ambiguous");
    sandbox.run("verify r --recompute 100").exits(0);
    let ended = sandbox.run("reproduce r").exits(0);
    ended.says("`NA` may be a missing value");
}

#[test]
fn a_pretended_gpu_agrees_on_random_graphs() {
    Fixture::pretending().random_graphs(4, 300);
}

#[test]
fn a_pretended_gpu_agrees_on_hubs_long_roads_and_no_edges() {
    let mut fixture = Fixture::pretending();
    fixture.hubs_and_road(600, 130);
    fixture.agrees("sources: [0, 2, 729]", &[ON_GPU]);
    // Counting so many pairs by source would take the emulator a minute.
    fixture.hubs_and_road(4200, 0);
    let [on_cpu, on_gpu] = [ON_CPU, ON_GPU].map(|way| fixture.run("", way).exits(0).json());
    assert_eq!(on_gpu["result"], on_cpu["result"]);
    assert!(
        fixture
            .read("agents/local-gpu0.json")
            .contains("4096 sources a pass")
    );
    fixture.sandbox.write("g", "1 1\n2 2\n");
    fixture.agrees("directed: true", &[ON_GPU]);
}

#[test]
fn a_pretended_gpu_launches_its_own_levels_or_else_has_them_queued() {
    let mut fixture = Fixture::pretending();
    fixture.hubs_and_road(300, 270);
    let (keys, record) = (
        format!("sources: [0, 2, 569], {NESTED}"),
        "agents/local-gpu0.json",
    );
    fixture.agrees(&keys, &[ON_GPU]);
    assert!(fixture.read(record).contains("bfs nested sm_90"));
    let result = fixture.read("result.json");

    fixture.env.push(("PRETEND_MAJOR", "6".into()));
    let ended = fixture
        .run(&format!("centrality: true, {keys}"), ON_GPU)
        .exits(0);
    ended.says("local-gpu0 cannot use Dynamic Parallelism, so the host queues its levels");
    assert!(fixture.read(record).contains("bfs ptx"));
    assert_eq!(fixture.read("result.json"), result);
}

#[test]
fn agents_get_the_built_graph_and_the_run_does_not_keep_it() {
    let mut fixture = Fixture::new();
    fixture.write_edges((0..600).map(|vertex| (vertex, vertex / 3)));
    // This agent has a host, whose cache shows what it was sent.
    fixture.agrees(
        "directed: true",
        &["nodes: [{gpus: none, cpus: 1, setup: 'true'}]"],
    );
    let (graph, cache) = (fixture.sandbox.read("g"), fixture.sandbox.path("cache"));
    let sent = walkdir::WalkDir::new(cache).into_iter();
    let sent = Vec::from_iter(sent.filter_map(|entry| std::fs::read(entry.ok()?.path()).ok()));
    assert!(
        sent.iter()
            .any(|file| file.starts_with(&601u64.to_le_bytes()))
    );
    assert!(!sent.contains(&graph.into_bytes()));
    assert!(!fixture.sandbox.path("r2/.incoming").exists());
}

#[test]
fn a_small_gpu_takes_narrower_rows_or_sits_out() {
    let mut fixture = Fixture::pretending();
    fixture.hubs_and_road(600, 0);
    let free = |bytes: u32| ("PRETEND_FREE_BYTES", ((128 << 20) + bytes).to_string());
    fixture.env.push(free(80_000));
    fixture.agrees("", &[ON_GPU]);
    assert!(
        fixture
            .read("agents/local-gpu0.json")
            .contains("256 sources a pass")
    );
    fixture.env.push(free(0));
    let refusal = "a search of this graph needs 129 MiB of GPU memory";
    assert_ne!(fixture.run("", ON_GPU).says(refusal).code, Some(0));
    fixture.run("", ON_BOTH).exits(0);
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_agrees_on_random_graphs_hubs_and_long_roads() {
    let mut fixture = Fixture::new();
    fixture.random_graphs(6, 300);
    fixture.random_graphs(4, 3000);
    fixture.hubs_and_road(60_000, 1500);
    let by_ptx = "nodes: [{gpus: [0], cpus: none, env: {CUDA_FORCE_PTX_JIT: 1}}]";
    fixture.agrees("", &[ON_GPU, ON_BOTH, by_ptx]);
    fixture.agrees(NESTED, &[ON_GPU, by_ptx]);
    fixture.sandbox.write("g", "1 1\n2 2\n");
    fixture.agrees("directed: true", &[ON_GPU]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_searches_from_each_of_a_million_vertices() {
    let mut fixture = Fixture::new();
    let mut generator = Command::new("python3");
    generator.args([&project("plans/preferential.py"), "1000000", "10"]);
    let graph = std::fs::File::create(fixture.sandbox.path("g")).unwrap();
    assert!(generator.stdout(graph).status().unwrap().success());
    let on_gpu = "nodes: [{gpus: [0], cpus: none}]";

    let began = std::time::Instant::now();
    let result = fixture.run("", on_gpu).exits(0).json()["result"].take();
    println!("all sources, as a whole process: {:.1?}", began.elapsed());
    let hops: Vec<u64> = serde_json::from_value(result["hops"].clone()).unwrap();
    assert_eq!((hops[1], hops.iter().sum()), (2 * 9_999_945, 10u64.pow(12)));
    assert_eq!(
        fixture.run("centrality: true", on_gpu).exits(0).json()["result"],
        result
    );
    let of_all = fixture.read("outputs/centrality.csv");

    // These are also searched by the reference.
    let sample: Vec<_> = (0..16).map(|n| n * 62_501).collect();
    fixture
        .run(&format!("centrality: true, sources: {sample:?}"), ON_CPU)
        .exits(0);
    for row in fixture.read("outputs/centrality.csv").lines().skip(1) {
        assert!(of_all.contains(&format!("\n{row}\n")), "{row}");
    }
}
