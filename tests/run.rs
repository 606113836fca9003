//! `hetmr run`: answers, the summary and the run directory.

use std::fs;

use hetmr_schemas::digest::sha256;
use hetmr_schemas::run::RunRecord;
use serde_json::json;

use crate::sandbox::{Sandbox, project, sleep_plan};

const TWELVE: &str =
    "problem: {kind: nqueens, size: 12}\nnodes: [{gpus: none}]\nexpect: {solutions: 14200}\n";

#[test]
fn small_boards_have_their_known_counts_by_both_methods() {
    let sandbox = Sandbox::new(TWELVE);
    for (size, count) in (1..).zip([1, 0, 0, 2, 10, 4, 40, 92, 352, 724, 2680]) {
        for method in ["split", "rows"] {
            let sets =
                format!("--set problem.size={size} --set problem.method={method} --set expect=");
            let summary = sandbox
                .run(&format!("run p.yaml --json {sets}"))
                .exits(0)
                .json();
            assert_eq!(summary["result"], json!({"solutions": count}), "{sets}");
        }
    }
}

#[test]
fn the_result_has_the_same_bytes_on_any_split_and_order() {
    let sandbox = Sandbox::new(TWELVE);
    let three = "nodes=[{name: a, cpus: 1}, {name: b, cpus: 2}, {name: c, cpus: 1}]";
    let variants: [&[&str]; 5] = [
        &["nodes.0.cpus=1"],
        &[three, "name=other"],
        &["solver.seed=99", "nodes.0.env.HETMR_SIMD=portable"],
        &[three, "sampling={warmup: 0, sizes: [3, 1e2], repeats: 2}"],
        &[
            three,
            "sampling.sizes=[1, 2]",
            "solver={rebalance: false, order: natural}",
        ],
    ];
    let expected = r#"{
  "version": 1,
  "identity": {
    "problem.kind": "nqueens",
    "problem.method": "split",
    "problem.size": 12
  },
  "result": {
    "solutions": 14200
  }
}
"#;
    for (at, sets) in variants.iter().enumerate() {
        let mut command = sandbox.hetmr(&format!("run p.yaml --json --out r{at}"));
        command.args(sets.iter().flat_map(|set| ["--set", set]));
        let summary = sandbox.spawn(&mut command).wait().exits(0).json();
        assert_eq!(
            sandbox.read(&format!("r{at}/result.json")),
            expected,
            "{sets:?}"
        );
        assert_eq!(summary["digest"], sha256(expected.as_bytes()));
    }
}

#[test]
fn the_summary_the_journal_and_the_records_agree() {
    let sandbox = Sandbox::new(&sleep_plan(4000, &[4.0, 1.0]));
    let summary = sandbox.run("run p.yaml --json --out r").exits(0).json();
    assert_eq!(
        (&summary["status"], &summary["run_dir"]),
        (&json!("complete"), &json!("r"))
    );
    assert_eq!(
        (&summary["segments"], &summary["segments_done"]),
        (&json!(4000), &json!(4000))
    );
    assert!(summary["wall_seconds"].is_f64() && summary["predicted_seconds"].is_f64());
    assert_eq!(sandbox.run("show r --json").exits(0).json(), summary);

    let answers = sandbox.answers("r");
    for agent in summary["agents"].as_array().unwrap() {
        let name = agent["name"].as_str().unwrap();
        let own: Vec<_> = answers
            .iter()
            .filter(|answer| answer.agent == name)
            .collect();
        assert_eq!(
            agent["segments"],
            own.iter().map(|answer| answer.segments).sum::<u64>()
        );
        assert!(
            agent["node"].is_string()
                && agent["device"].is_string()
                && agent["busy_seconds"].is_f64()
        );
        let record = sandbox.json(&format!("r/agents/{name}.json"));
        let leases = record["processes"][0]["leases"].as_array().unwrap();
        assert!(
            own.iter()
                .all(|answer| leases.iter().any(|lease| lease["id"] == answer.lease.0))
        );
    }
    let [fast, slow] = [0, 1].map(|at| summary["agents"][at]["segments"].as_u64().unwrap());
    assert!(fast > 2 * slow && slow > 0, "{fast} and {slow}");

    let record: RunRecord = serde_json::from_str(&sandbox.read("r/run.json")).unwrap();
    let leg = &record.legs[0];
    assert!(
        leg.agents
            .iter()
            .all(|agent| agent.samples.len() >= 2 && agent.fit.is_some())
    );
    assert!(
        !leg.solves.is_empty()
            && leg
                .dag
                .tasks
                .iter()
                .all(|task| leg.tasks[&task.id].done_seconds.is_some())
    );
}

#[test]
fn one_shot_keeps_its_barriers_and_solves_once() {
    let keys = "sampling: {sizes: [1, 2]}\nsolver: {rebalance: false, order: natural}\n";
    let sandbox = Sandbox::new(&(sleep_plan(300, &[2.0, 0.1, 1.0]) + keys));
    sandbox.run("run p.yaml --out r").exits(0);
    let answers = sandbox.answers("r");
    let rounds: Vec<_> = answers
        .iter()
        .map(|answer| format!("{} {}", answer.phase, answer.segments))
        .collect();
    assert_eq!(
        rounds[..9],
        [["warmup 1"; 3], ["sample 1"; 3], ["sample 2"; 3]].concat()
    );

    let solves = &sandbox.json("r/run.json")["legs"][0]["solves"];
    assert_eq!(solves.as_array().unwrap().len(), 1);
    for share in &answers[9..] {
        assert_eq!(solves[0]["shares"][&share.agent], share.segments);
    }
}

#[test]
fn the_stored_plan_is_complete_and_runs() {
    let sandbox = Sandbox::new(TWELVE);
    sandbox
        .run("run p.yaml --out a --set problem.size=9 --set expect.solutions=352")
        .exits(0);
    let stored = sandbox.read("a/plan.yaml");
    for key in [
        "name: p",
        "size: 9",
        "method: split",
        "time_limit: 1s",
        "cpus: auto",
    ] {
        assert!(stored.contains(key), "{stored}");
    }
    sandbox.run("run a/plan.yaml --out b").exits(0);
    assert_eq!(sandbox.read("a/result.json"), sandbox.read("b/result.json"));
}

#[test]
fn a_wrong_expectation_exits_1_and_keeps_the_result() {
    let sandbox = Sandbox::new(TWELVE);
    let ended = sandbox
        .run("run p.yaml --out r --set problem.size=8")
        .exits(1);
    ended
        .says("solutions is 92, but the plan expects 14200")
        .says("--set expect=");
    assert_eq!(sandbox.json("r/result.json")["result"]["solutions"], 92);
}

#[test]
fn an_earlier_run_is_never_overwritten() {
    let sandbox = Sandbox::new(&format!("{TWELVE}name: ../a b\n"));
    for running in [(); 3].map(|()| sandbox.start("run p.yaml")) {
        running.wait().exits(0);
    }
    assert_eq!(fs::read_dir(sandbox.path("runs")).unwrap().count(), 3);

    sandbox.run("run p.yaml --out r").exits(0);
    let journal = sandbox.read("r/journal.jsonl");
    sandbox
        .run("run p.yaml --out r")
        .exits(2)
        .says("already holds a run");
    sandbox
        .run("run p.yaml --out .")
        .exits(2)
        .says("is not empty");
    sandbox
        .run("run p.yaml --out p.yaml")
        .exits(2)
        .says("cannot hold a run");
    assert_eq!(sandbox.read("r/journal.jsonl"), journal);
}

#[test]
fn the_closing_summary_tells_the_whole_story() {
    let sandbox = Sandbox::new(&fs::read_to_string(project("plans/one-shot.yaml")).unwrap());
    let ended = sandbox
        .run("run p.yaml")
        .exits(0)
        .prints("solutions: 2279184");
    ended
        .prints("second-cpu")
        .prints("× n +")
        .prints("predicted")
        .prints("alone")
        .prints("(an estimate)");
}

#[test]
fn the_largest_plans_start_work_and_stop_with_no_result() {
    for size in [27, 28] {
        let sandbox = Sandbox::new(
            &fs::read_to_string(project(&format!("plans/{size}queens.yaml"))).unwrap(),
        );
        let summary = sandbox
            .run("run p.yaml --out r --for 1s --json")
            .exits(4)
            .json();
        assert_eq!(
            (&summary["status"], &summary["result"]),
            (&json!("stopped"), &json!(null))
        );
        assert!(
            !sandbox.path("r/result.json").exists() && sandbox.path("r/journal.jsonl").exists()
        );
        assert!(sandbox.json("r/run.json")["legs"][0]["tasks"]["warmup@local"].is_object());
    }
}
