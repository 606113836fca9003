//! Finding a run by name, `ls` and `clean`.

use std::os::unix::fs::symlink;

use super::*;

#[test]
fn a_run_is_found_by_name_and_an_unknown_one_lists_the_real_ones() {
    let sandbox = job(GATED, 1, "", &[A]);
    sandbox.run("watch").exits(2).says("no run is live here");
    let _engines = ["runs/x", "y"].map(|out| {
        let engine = sandbox.start(&format!("run p.yaml --out {out}"));
        await_status(&sandbox, out, "a-cpu", "active");
        engine
    });
    sandbox
        .run("stop")
        .exits(2)
        .says("several runs are live")
        .says("runs/x");
    sandbox
        .run("logs q")
        .exits(2)
        .says("no run here has that name")
        .says("runs/x");
    sandbox.run("stop x --now").exits(0);
    assert_eq!(sandbox.run("show p --json").json()["run_dir"], "y");
    let listed = sandbox.run("ls --json").exits(0).json();
    let status = |dir| {
        listed
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["run_dir"] == dir)
            .unwrap()["status"]
            .clone()
    };
    assert_eq!(["runs/x", "y"].map(status), ["stopped", "running"]);
}

#[test]
fn clean_deletes_only_runs_that_are_over_and_follows_no_link() {
    let sandbox = job(GATED, 1, "", &[A]);
    sandbox.write(
        "q.yaml",
        "name: \"\\e]0;title\\a\"\nproblem: {kind: nqueens, size: 4}",
    );
    let _engine = sandbox.start("run p.yaml --out runs/live");
    await_status(&sandbox, "runs/live", "a-cpu", "active");
    for out in ["kept", "runs/old", "runs/new"] {
        sandbox.run(&format!("run q.yaml --out {out}")).exits(0);
    }
    sandbox.write("runs/notes/journal.jsonl", "mine\n");
    symlink("../kept", sandbox.path("runs/link")).unwrap();
    symlink("../../kept", sandbox.path("runs/old/link")).unwrap();
    assert!(
        !sandbox
            .run("ls")
            .exits(0)
            .prints("runs/old")
            .out
            .contains('\x1b')
    );

    let left = || {
        ["kept", "runs/live", "runs/notes", "runs/old", "runs/new"]
            .map(|it| sandbox.path(it).join("journal.jsonl").exists())
    };
    sandbox.run("clean").exits(0).prints("would delete 2 runs");
    sandbox
        .run("clean --older-than 1d --yes")
        .exits(0)
        .prints("nothing to delete");
    assert_eq!(left(), [true; 5]);
    sandbox
        .run("clean --keep 1 --yes")
        .exits(0)
        .prints("runs/old");
    assert_eq!(left(), [true, true, true, false, true]);
    sandbox.run("clean --yes").exits(0);
    assert_eq!(left(), [true, true, true, false, false]);
}
