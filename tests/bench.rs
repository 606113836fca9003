//! `hetmr bench` checks answers. Nothing here depends on how long anything takes.

use crate::sandbox::{Ended, Sandbox};

const PLAN: &str =
    "problem: {kind: nqueens, size: 15}\nnodes: [{gpus: none}]\nexpect: {solutions: 2279184}\n";

fn beside(baseline: &str) -> Ended {
    let sandbox = Sandbox::new(PLAN);
    sandbox
        .spawn(sandbox.hetmr("bench p.yaml --baseline").arg(baseline))
        .wait()
}

#[test]
fn a_time_is_shown_only_with_right_answers() {
    beside("echo N=15 count 2,279,184.")
        .exits(0)
        .prints("× as fast");
    assert_eq!(
        beside("echo 12279184")
            .exits(1)
            .says("the baseline did not print 2279184")
            .out,
        ""
    );
    beside("echo broken >&2; exit 9").exits(3).says("broken");
    let sandbox = Sandbox::new(PLAN);
    sandbox
        .run("bench p.yaml --set expect.solutions=5")
        .exits(1)
        .says("the plan expects 5");
    sandbox
        .run("bench p.yaml --set expect=")
        .exits(2)
        .says("needs `expect`");
}

#[test]
fn a_sample_is_marked_as_a_projection_and_catches_a_gross_error() {
    let sandbox = Sandbox::new(PLAN);
    let ended = sandbox.run("bench p.yaml --sample 128").exits(0);
    ended
        .prints("projected time")
        .prints("not a count")
        .prints("consistent with 2279184");
    sandbox
        .run("bench p.yaml --sample 128 --set expect.solutions=22791840")
        .exits(1)
        .says("far from");
    sandbox
        .run("bench p.yaml --sample 3")
        .exits(2)
        .says("at least 16");
}

#[test]
fn a_sample_projects_only_what_adds_up() {
    let sandbox = Sandbox::new(
        "problem: {kind: bfs, graph: g}\nnodes: [{gpus: none}]\nexpect: {vertices: 9001}",
    );
    sandbox.write(
        "g",
        String::from_iter((1..=9000).map(|n| format!("0 {n}\n"))),
    );
    let ended = sandbox
        .run("bench p.yaml --sample 16")
        .exits(0)
        .prints("projected time");
    assert!(!ended.out.contains("vertices"), "{}", ended.out);
}
