//! `batch`, with Grid Engine as the manual has it.

use crate::faults::{ENDLESS, finish};
use crate::fixtures::*;
use crate::lab::*;
use crate::sandbox::{Sandbox, eventually, project, signal};

on_a_cluster! {
    jobs_wait_work_drain_and_are_renewed,
    a_rejected_job_is_reported_and_none_outlives_a_killed_engine,
}

pub fn start() {
    sh(&project("tests/cluster/start-gridengine"));
}

/// A node with the commands from the manual, and `keys` beside them.
pub fn node(keys: &str, env: &str) -> String {
    let manual = std::fs::read_to_string(project("docs/batch.md")).unwrap();
    let command = |key| {
        manual
            .lines()
            .find(|line| line.trim().starts_with(key))
            .unwrap()
            .trim()
    };
    let commands = ["submit:", "cancel:", "status:"].map(command).join(", ");
    let env = format!(
        "SGE_ROOT: /var/lib/gridengine, HETMR_CACHE: {}, {env}",
        shared("cache").display()
    );
    format!("{{name: g, batch: {{{commands}, {keys}}}, gpus: none, env: {{{env}}}}}")
}

pub fn grid(line: &str) -> String {
    sh(&format!("SGE_ROOT=/var/lib/gridengine {line}"))
}

pub fn await_no_job() {
    eventually("the queue to empty", || {
        grid("qstat").is_empty().then_some(())
    });
}

fn jobs_wait_work_drain_and_are_renewed() {
    start();
    grid("qmod -d all.q");
    let sandbox = Sandbox::new(&sleeping(ENDLESS / 100, &node("time: 16s, renew: 3", "")));
    // A busy server fails more often than would end a running job, and the queued one keeps its place.
    let status = format!(
        r#"echo >>{0}; [ "$(wc -l <{0})" -gt 4 ] && exec qstat "$@""#,
        sandbox.path("queries").display()
    );
    sandbox.write("status.sh", status);
    let script = sandbox.path("status.sh");
    sandbox.edit("p.yaml", "[qstat,", &format!("[sh, {},", script.display()));
    let engine = sandbox.start("run p.yaml --out r --json");
    await_words(&engine, "is waiting in the queue");
    assert!(sandbox.read("queries").len() > 4);
    grid("qmod -e all.q");
    let ended = engine
        .wait()
        .exits(0)
        .says("reached its time limit; submitting another");
    assert_eq!(
        ended.json()["result"],
        crate::sandbox::sleep_result(ENDLESS / 100)
    );
    assert_eq!(
        sandbox.json("r/run.json")["legs"][0]["faults"],
        serde_json::json!([])
    );
    await_no_job();
    assert_eq!(sh(r#"ls "$CLUSTER/cache/jobs""#), "");
}

fn a_rejected_job_is_reported_and_none_outlives_a_killed_engine() {
    start();
    let rejected = node("time: 1h", "").replace("[qsub,", "[qsub, -q, absent,");
    let sandbox = Sandbox::new(&(sleeping(100, &format!("{rejected}, {SSH}")) + WAIT_FOR_ALL));
    let ended = sandbox.run("run p.yaml").exits(0);
    ended
        .says("node g did not start: `qsub ")
        .says(r#"unknown queue "absent""#);

    // One more than there are slots, so one is still queued.
    sandbox.write("p.yaml", sleeping(ENDLESS, &node("time: 1h, jobs: 5", "")));
    let engine = sandbox.start("run p.yaml --out r");
    await_work(&sandbox, "r", "g-lab2-4-cpu");
    engine.end_by(libc::SIGKILL);
    await_no_job();
    await_nothing_left();

    // With the relay killed too, jobs end when their patience does.
    sandbox.write(
        "p.yaml",
        sleeping(
            ENDLESS,
            &node("time: 1h", "").replace("gpus:", "patience: 2s, gpus:"),
        ),
    );
    let engine = sandbox.start("resume r --plan p.yaml");
    await_work(&sandbox, "r", "g-lab2-cpu");
    relays()
        .into_iter()
        .for_each(|relay| signal(relay, libc::SIGKILL));
    engine.end_by(libc::SIGKILL);
    await_no_job();
    finish(&sandbox, None);
}
