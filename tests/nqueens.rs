//! The methods of `nqueens`, and their GPU kernels on an emulator.

use std::path::Path;

use serde_json::json;

use crate::sandbox::{Ended, Sandbox, project};

const TWELVE: &str = "
problem: {kind: nqueens, size: 12, method: torus}
nodes: [{gpus: none}]
expect: {solutions: 14200}
";

#[test]
fn torus_gives_the_known_counts_of_even_boards() {
    let sandbox = Sandbox::new(TWELVE);
    for (size, count) in (2..).step_by(2).zip([0, 2, 4, 92, 724, 14_200, 365_596]) {
        let line = format!("run p.yaml --json --set problem.size={size} --set expect=");
        let summary = sandbox.run(&line).exits(0).json();
        assert_eq!(summary["result"], json!({"solutions": count}), "N = {size}");
    }
}

#[test]
fn torus_refuses_an_odd_board() {
    let sandbox = Sandbox::new(&TWELVE.replace("12", "13"));
    for command in ["check", "run"] {
        let refusal = sandbox.run(&format!("{command} p.yaml")).exits(2);
        refusal
            .says("`torus` needs an even size, and this one is 13")
            .says("use `method: split`");
    }
}

#[test]
fn only_a_long_even_run_by_split_mentions_torus() {
    let sandbox = Sandbox::new("problem: {kind: nqueens, size: 8}\nnodes: [{gpus: none, cpus: 1}]");
    let cases = [
        (24, "split", true),
        (24, "torus", false),
        (25, "split", false),
        (8, "split", false),
    ];
    for (size, method, mentions) in cases {
        let sets = format!("--set problem.size={size} --set problem.method={method}");
        let said = sandbox.run(&format!("run p.yaml --for 1s {sets}")).err;
        assert_eq!(said.contains("`method: torus`"), mentions, "{sets}: {said}");
    }
}

/// Runs the plan with `pretend_gpu.cpp` in place of the driver, and the kernel of `method` built for
/// its emulator.
fn emulate(method: &str, size: u32, counter_mask: u32) -> Ended {
    let problem = format!("{{kind: nqueens, size: {size}, method: {method}}}");
    let sandbox = Sandbox::new(&format!("problem: {problem}\nnodes: [{{cpus: none}}]"));
    let build = |source: &str, library: &str, defined: &[String]| {
        let mut build = sandbox.command(Path::new("c++"));
        build.args("-std=c++17 -O1 -shared -fPIC -pthread -x c++ -o".split(' '));
        build.arg(library).args(defined).arg(project(source));
        sandbox.spawn(&mut build).wait().exits(0);
    };
    build(
        "tests/pretend_gpu.cpp",
        "libcuda.so",
        &["-DEMULATOR=\"\"".into()],
    );
    let kernel = project(&format!("kernels/src/nqueens/{method}/gpu/count.cu"));
    let defined = [
        format!("-DKERNEL={kernel:?}"),
        format!("-DCOUNTER_MASK={counter_mask}"),
    ];
    build(
        "kernels/src/nqueens/colour/gpu/emulator.hpp",
        "count.so",
        &defined,
    );

    let mut run = sandbox.hetmr("run p.yaml --json");
    run.env("LD_LIBRARY_PATH", sandbox.path(""));
    run.env("PRETEND_MODULE", sandbox.path("count.so"));
    sandbox.spawn(&mut run).wait()
}

#[test]
fn the_gpu_kernels_give_the_known_counts_on_an_emulator() {
    for (method, size, count) in [
        ("split", 11, 2680),
        ("split", 10, 724),
        ("torus", 12, 14_200),
    ] {
        let summary = emulate(method, size, 0xffff).exits(0).json();
        assert_eq!(summary["result"], json!({"solutions": count}), "{method}");
    }
}

#[test]
fn a_gpu_counter_that_overflows_fails_the_run() {
    for method in ["split", "torus"] {
        let ended = emulate(method, 10, 1).says("overflow");
        assert_ne!(ended.code, Some(0), "{method}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn the_example_of_24_queens_gives_the_known_count() {
    let sandbox = Sandbox::new(&std::fs::read_to_string(project("plans/24queens.yaml")).unwrap());
    sandbox.run("run p.yaml").exits(0).prints("227514171973736");
}
