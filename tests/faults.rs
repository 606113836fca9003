//! Real processes that die, hang, slow down or fail.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::sandbox::{
    Running, Sandbox, binary, eventually, is_gone, signal, sleep_plan, sleep_result,
};

/// Waits for the right result, and gives the faults on record.
fn faults_of(sandbox: &Sandbox, engine: Running, segments: u64) -> Vec<Value> {
    assert_eq!(
        engine.wait().exits(0).json()["result"],
        sleep_result(segments)
    );
    sandbox.json("r/run.json")["legs"][0]["faults"]
        .as_array()
        .unwrap()
        .clone()
}

fn begin(segments: u64, speeds: &[f64], sets: &str) -> (Sandbox, Running) {
    let sandbox = Sandbox::new(&sleep_plan(segments, speeds));
    let engine = sandbox.start(&format!("run p.yaml --out r --json {sets}"));
    (sandbox, engine)
}

#[test]
fn a_killed_agent_comes_back_under_its_name_and_joins_the_work() {
    for sets in ["", "--set solver.rebalance=false "] {
        let (sandbox, engine) = begin(5000, &[1.0, 2.0], sets);
        let victim = sandbox.agent_pid("r", "n1-cpu", 0);
        eventually("the map", || sandbox.answers("r").len().checked_sub(6));
        signal(victim, libc::SIGKILL);
        let faults = faults_of(&sandbox, engine, 5000);
        assert_eq!((faults.len(), &faults[0]["restarted"]), (1, &json!(true)));
        assert!(faults[0]["reason"].as_str().unwrap().contains("SIGKILL"));
        let answered = &sandbox.json("r/agents/n1-cpu.json")["processes"][1]["leases_answered"];
        // One-shot may have leased all that was left before it is back.
        assert!(answered.as_u64().unwrap() > 0 || !sets.is_empty());
    }
}

#[test]
fn a_hung_agents_work_is_done_by_others() {
    for duplicates in [true, false] {
        let (sandbox, engine) = begin(
            3000,
            &[1.0, 1.0],
            &format!("--set problem.duplicates={duplicates}"),
        );
        let victim = sandbox.agent_pid("r", "n0-cpu", 0);
        sandbox.await_segments("r", 600);
        signal(victim, libc::SIGSTOP);
        let faults = faults_of(&sandbox, engine, 3000);
        // Where its segments may not run twice, they can go to others only once it is dead.
        assert!(duplicates || faults[0]["reason"].as_str().unwrap().contains("cancel"));
        eventually("the hung agent's end", || is_gone(victim).then_some(()));
    }
}

#[test]
fn an_agent_that_stutters_is_not_killed() {
    let (sandbox, engine) = begin(4000, &[1.0, 1.0], "");
    let victim = sandbox.agent_pid("r", "n0-cpu", 0);
    for _ in 0..6 {
        for (number, milliseconds) in [(libc::SIGSTOP, 200), (libc::SIGCONT, 20)] {
            signal(victim, number);
            sleep(Duration::from_millis(milliseconds));
        }
    }
    assert!(faults_of(&sandbox, engine, 4000).is_empty());
}

#[test]
fn an_engine_that_stalls_loses_no_answer_and_blames_no_agent() {
    let (sandbox, engine) = begin(3000, &[1.0, 2.0], "");
    sandbox.await_segments("r", 300);
    signal(engine.pid(), libc::SIGSTOP);
    sleep(Duration::from_secs(11));
    signal(engine.pid(), libc::SIGCONT);
    assert!(faults_of(&sandbox, engine, 3000).is_empty());
}

#[test]
fn a_device_that_keeps_failing_is_set_aside_with_the_reason() {
    let (sandbox, engine) = begin(
        2000,
        &[1.0, 1.0],
        "--set nodes.1.env.HETMR_SLEEP_FAIL_AFTER=9",
    );
    let faults = faults_of(&sandbox, engine, 2000);
    let restarts: Vec<_> = faults
        .iter()
        .map(|fault| fault["restarted"] == true)
        .collect();
    assert_eq!(restarts, [true, true, true, false]);
    assert!(
        faults[3]["reason"]
            .as_str()
            .unwrap()
            .contains("the device failed")
    );
}

#[test]
fn with_no_agent_left_it_exits_3_and_keeps_the_work() {
    let (sandbox, engine) = begin(500, &[1.0], "--set nodes.0.env.HETMR_SLEEP_FAIL_AFTER=30");
    let summary = engine
        .wait()
        .exits(3)
        .says("no agent is left (n0-cpu: the device failed")
        .json();
    assert!(summary["status"] == "failed" && summary["segments_done"].as_u64() > Some(0));
    assert_eq!(
        sandbox.run("resume r --plan p.yaml --json").exits(0).json()["result"],
        sleep_result(500)
    );
}

#[test]
fn a_required_node_that_fails_ends_the_run() {
    let sets = "--set nodes.1.env.HETMR_SLEEP_SPEED=fast --set nodes.1.required=true";
    let (_sandbox, engine) = begin(1_000_000, &[1.0, 1.0], sets);
    engine
        .wait()
        .exits(3)
        .says("the required node n1")
        .says("must be a positive number");
}

#[test]
fn a_full_disk_exits_3_and_resume_gives_the_right_result() {
    let sandbox = Sandbox::new(&sleep_plan(3000, &[2.0, 2.0]));
    let mut limited = sandbox.command(Path::new("sh"));
    limited
        .args(["-c", r#"ulimit -f 16; exec "$0" run p.yaml --out r --json"#])
        .arg(binary());
    let summary = sandbox
        .spawn(&mut limited)
        .wait()
        .exits(3)
        .says("cannot write r/journal.jsonl")
        .json();
    assert_eq!(
        (&summary["status"], &summary["result"]),
        (&json!("failed"), &json!(null))
    );
    assert!(!sandbox.path("r/result.json").exists());
    assert_ne!(
        sandbox.run("show r --json").exits(0).json()["status"],
        "complete"
    );
    assert_eq!(
        sandbox.run("resume r --json").exits(0).json()["result"],
        sleep_result(3000)
    );
}

#[test]
fn an_agent_whose_wall_clock_is_off_and_steps_back_changes_nothing() {
    let sandbox = Sandbox::new(&sleep_plan(2000, &[1.0, 1.0]));
    let shim = "#define _GNU_SOURCE\n#include <sys/syscall.h>\n#include <time.h>\n#include <unistd.h>\n\
        int clock_gettime(clockid_t clock, struct timespec *time) {\n\
          static long steps; int status = syscall(SYS_clock_gettime, clock, time);\n\
          if (clock == CLOCK_REALTIME) time->tv_sec -= 300 * ++steps;\n\
          return status; }";
    sandbox.write("clock.c", shim);
    let mut compile = sandbox.command(Path::new("cc"));
    sandbox
        .spawn(compile.args(["-shared", "-fPIC", "-o", "clock.so", "clock.c"]))
        .wait()
        .exits(0);

    let engine = sandbox.start("run p.yaml --out r --json --set nodes.1.env.LD_PRELOAD=./clock.so");
    assert!(faults_of(&sandbox, engine, 2000).is_empty());
    let started = |agent| {
        sandbox.json(&format!("r/agents/{agent}.json"))["processes"][0]["started"].to_string()
    };
    assert!(
        started("n1-cpu") < started("n0-cpu"),
        "the clock was not moved"
    );
    assert!(
        sandbox
            .answers("r")
            .iter()
            .all(|answer| (0.0..100.0).contains(&answer.busy_seconds))
    );
}

#[test]
fn ctrl_c_does_not_wait_for_an_agent_that_reads_nothing() {
    let (sandbox, engine) = begin(10_000_000, &[1.0], "");
    let victim = sandbox.agent_pid("r", "n0-cpu", 0);
    sandbox.await_segments("r", 10);
    signal(victim, libc::SIGSTOP);
    engine.end_by(libc::SIGINT).exits(130);
    // Had the engine waited for it, it would have been ended for its silence.
    assert_eq!(sandbox.json("r/run.json")["legs"][0]["faults"], json!([]));
    eventually("the hung agent's end", || is_gone(victim).then_some(()));
}
