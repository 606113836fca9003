//! `show`, `watch`, `logs`, `--detach`, `--events` and `on_end`.

use std::os::unix::process::CommandExt;

use super::*;
use crate::nodes::fixtures::await_words;

#[test]
fn a_segment_that_hangs_is_named_and_its_output_is_there_after_a_stop_or_a_kill() {
    let sandbox = job(GATED, 3, "", &[FAR]);
    for name in ["go-0", "go-1"] {
        sandbox.write(name, "");
    }
    for (command, signal) in [
        ("run p.yaml --out r", libc::SIGTERM),
        ("resume r", libc::SIGKILL),
    ] {
        let engine = sandbox.start(command);
        await_status(&sandbox, "r", "far-cpu", "active");
        eventually("item 2", || {
            (running_on(&sandbox, "far-cpu") == [2]).then_some(())
        });
        sandbox
            .run("show")
            .exits(0)
            .prints("running: item 2 (--item 2) on far-cpu for");
        // A suite that a script started with `&` inherits SIGINT as ignored, and so would `watch`.
        let mut watch = sandbox.hetmr("watch p");
        // SAFETY: `signal` may be called between fork and exec.
        unsafe {
            watch.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            })
        };
        let watch = sandbox.spawn(&mut watch);
        await_words(&watch, "running: item 2");
        watch.end_by(libc::SIGINT);
        let attempts = 1 + usize::from(signal == libc::SIGKILL);
        let count = || {
            sandbox
                .run("logs r --item 2")
                .exits(0)
                .out
                .matches("working on 2")
                .count()
        };
        eventually("its output", || (count() == attempts).then_some(()));
        engine.end_by(signal);
        assert_eq!(count(), attempts);
    }
    sandbox
        .run("logs r --item 3")
        .exits(2)
        .says("the items are 0 to 2");
    assert_eq!(
        sandbox.run("show r --json").json()["running"],
        serde_json::json!([])
    );
}

#[test]
fn following_logs_prints_each_line_once_and_ends_with_the_run() {
    let fails = format!("{GATED}\n[ $1 = 0 ] || {{ echo broken >&2; exit 1; }}");
    let sandbox = job(&fails, 2, "retries: 0, max_failures: 1", &[FAR]);
    let engine = sandbox.start("run p.yaml --out r");
    await_running(&sandbox, "far-cpu", 1);
    let logs = sandbox.start("logs -f");
    eventually("a line", || {
        logs.out().contains("working on 0").then_some(())
    });
    sandbox.write("go", "");
    engine.wait().exits(0);
    let out = logs.wait().exits(0).prints("==> segment 1 <==").out;
    for line in ["working on 0", "{\"n\": 0}", "working on 1", "broken"] {
        assert_eq!(out.matches(line).count(), 1, "{line} in:\n{out}");
    }
    let failed = sandbox.run("logs r --failed").exits(0).prints("broken");
    assert!(!failed.out.contains("working on 0"));
    assert_eq!(
        std::fs::read_dir(sandbox.path("r/logs")).unwrap().count(),
        3
    );
}

#[test]
fn a_detached_run_holds_no_pipe_of_its_caller_and_is_in_a_session_of_its_own() {
    let sandbox = job(GATED, 2, "", &[A, FAR]);
    let refused = sandbox.run("run p.yaml --detach --set problem.run=[./missing]");
    assert_eq!(refused.exits(2).says("missing").out, "");
    // This returns only when both pipes are closed.
    let output = sandbox.hetmr("run p.yaml --detach").output().unwrap();
    let dir = String::from_utf8(output.stdout).unwrap();
    await_status(&sandbox, dir.trim(), "a-cpu", "active");
    let pid = sandbox.json(&format!("{}/live.json", dir.trim()))["pid"]
        .as_i64()
        .unwrap() as i32;
    // SAFETY: `getsid` touches no memory.
    assert_eq!(unsafe { libc::getsid(pid) }, pid);
    let watch = sandbox.start("watch");
    await_words(&watch, "% done");
    sandbox.write("go", "");
    watch.wait().exits(0).prints("n: 1");
}

#[test]
fn events_are_lines_of_json_that_end_with_the_summary_or_an_error() {
    let sandbox = job(GATED, 3, "", &[A]);
    sandbox.write("go", "");
    let events = |line: &str, code| {
        let out = sandbox.run(line).exits(code).out;
        Vec::from_iter(
            out.lines()
                .map(|it| serde_json::from_str::<Value>(it).unwrap()),
        )
    };
    let all = events("run p.yaml --events", 0);
    assert!(all.iter().all(|it| it["version"] == 1));
    let answers = all.iter().filter(|it| it["event"] == "answer");
    assert_eq!(
        answers
            .map(|it| it["segments"].as_u64().unwrap())
            .sum::<u64>(),
        3
    );
    assert_eq!(all.last().unwrap()["summary"]["result"]["n"], 3);
    assert_eq!(events("run q.yaml --events", 2)[0]["event"], "error");
}

#[test]
fn on_end_gets_the_summary_however_the_run_ends() {
    let sandbox = job(GATED, 1, "", &[A]);
    let hook = "on_end: [sh, -c, 'cat >>ends; echo noise; exit 9']\n";
    sandbox.write("p.yaml", sandbox.read("p.yaml") + hook);
    for (command, signal) in [
        ("run p.yaml --out r", libc::SIGTERM),
        ("resume r", libc::SIGKILL),
    ] {
        let engine = sandbox.start(command);
        await_running(&sandbox, "a-cpu", 1);
        engine.end_by(signal);
    }
    await_lines(&sandbox, "ends", 2);
    sandbox.write("go", "");
    let ended = sandbox
        .run("resume r --json")
        .exits(0)
        .says("on_end: `sh` failed");
    assert_eq!(ended.json()["status"], "complete");
    sandbox.run("reproduce r").exits(0);
    let status = |line: &String| serde_json::from_str::<Value>(line).unwrap()["status"].clone();
    let statuses = Vec::from_iter(lines(&sandbox, "ends").iter().map(status));
    assert_eq!(statuses, ["stopped", "stopped", "complete"]);
}

#[test]
fn an_on_end_that_never_ends_is_killed() {
    let sandbox = Sandbox::new("problem: {kind: nqueens, size: 8}\non_end: [sleep, 1000]");
    sandbox
        .run("run p.yaml")
        .exits(0)
        .says("killed at its time limit of 30 s");
}
