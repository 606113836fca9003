//! A run's directory and inputs, when they are moved, edited or lost.

use std::fs;

use serde_json::json;

use super::{RUN, notes, result, shell};
use crate::sandbox::{Running, Sandbox, eventually};

/// Adds up `data/*`. Under `$HOLD` the first item waits for the file `go`.
const SUM: &str = r#"if [ -n "$HOLD" ]; then touch "$HERE/held"; until [ -e "$HERE/go" ]; do sleep 0.01; done; fi
cp "$ITEM" "$HETMR_OUT/$HETMR_SEGMENT"; echo "{\"n\": $(cat "$ITEM")}""#;

fn fill(sandbox: &Sandbox, value: &str) {
    (0..6).for_each(|at| sandbox.write(&format!("data/{at}"), value));
}

/// A run of six ones, held at its first item.
fn held() -> (Sandbox, Running) {
    let sandbox = shell(SUM, "each: {files: 'data/*'}, reduce: {n: sum}", &[1]);
    fill(&sandbox, "1");
    let first = sandbox.spawn(sandbox.hetmr(RUN).env("HOLD", "1"));
    eventually("the first item", || {
        sandbox.path("held").exists().then_some(())
    });
    (sandbox, first)
}

fn run_another_in_its_place(sandbox: &Sandbox) {
    fill(sandbox, "7");
    assert_eq!(result(sandbox.run(RUN))["n"], 42);
    sandbox.write("go", "");
}

fn assert_the_other_is_untouched(sandbox: &Sandbox) {
    assert_eq!(sandbox.json("r/result.json")["result"]["n"], 42);
    sandbox.run("verify r").exits(0);
}

#[test]
fn a_moved_run_goes_on_where_it_is() {
    let (sandbox, first) = held();
    fs::rename(sandbox.path("r"), sandbox.path("moved")).unwrap();
    run_another_in_its_place(&sandbox);
    let summary = first.wait().exits(0).json();
    assert_eq!(summary["result"]["n"], 6);
    assert!(summary["run_dir"].as_str().unwrap().ends_with("/moved"));
    sandbox.run("verify moved").exits(0);
    assert_the_other_is_untouched(&sandbox);
}

#[test]
fn a_removed_or_emptied_run_fails_and_leaves_its_successor_alone() {
    for script in ["rm -rf r", "find r -mindepth 1 -delete"] {
        let (sandbox, first) = held();
        sandbox
            .spawn(sandbox.command("sh".as_ref()).args(["-c", script]))
            .wait()
            .exits(0);
        run_another_in_its_place(&sandbox);
        first
            .wait()
            .exits(3)
            .says("the run directory r was removed");
        assert_the_other_is_untouched(&sandbox);
    }
}

#[test]
fn a_copy_that_is_edited_in_the_run_is_not_used() {
    let (sandbox, first) = held();
    for at in 0..6 {
        fs::remove_file(sandbox.path(&format!("r/inputs/data/{at}"))).unwrap();
        sandbox.write(&format!("r/inputs/data/{at}"), "7");
    }
    sandbox.write("go", "");
    first.wait().exits(3).says("checksum mismatch");
    assert_eq!(result(sandbox.run("resume r --json"))["n"], 6);
}

#[test]
fn a_later_stage_reads_the_inputs_that_the_run_began_with() {
    let sandbox = Sandbox::new(
        r#"stages:
  a: {problem: {kind: command, run: [sh, -c, 'echo 9 > "$LINES"; echo {\"n\": 1}'], reduce: {n: sum}}}
  b:
    problem: {kind: command, each: {lines: n.txt}, run: [echo, '{"n": {item}, "a": {stages.a.n}}'], reduce: {n: sum}}
"#,
    );
    sandbox.write("n.txt", "1\n2\n");
    let ended = sandbox
        .spawn(sandbox.hetmr(RUN).env("LINES", sandbox.path("n.txt")))
        .wait();
    assert_eq!(result(ended)["b"]["n"], 3);
    assert_eq!(sandbox.read("n.txt"), "9\n");
}

#[test]
fn a_resume_says_that_the_plans_file_was_edited() {
    let sandbox = shell("true", "items: 2", &[1]);
    sandbox.run(RUN).exits(0);
    assert_eq!(sandbox.run("resume r").exits(0).err, "");
    sandbox.edit("p.yaml", "items: 2", "items: 3");
    sandbox
        .run("resume r")
        .exits(0)
        .says("p.yaml has been edited")
        .says("add `--plan /");
}

#[test]
fn a_resume_clears_up_after_a_kill_and_writes_the_report() {
    let sandbox = shell("true", "items: 2", &[1]);
    sandbox.run(RUN).exits(0);
    let left = ["r/run.123.tmp", "r/agents/n0.cpu.123.tmp"];
    left.iter().for_each(|name| sandbox.write(name, "{"));
    sandbox.write("r/notes.tmp", "mine");
    fs::remove_file(sandbox.path("r/report.html")).unwrap();
    sandbox.run("resume r").exits(0);
    assert!(left.iter().all(|name| !sandbox.path(name).exists()));
    assert!(sandbox.path("r/report.html").exists() && sandbox.path("r/notes.tmp").exists());
    sandbox.run("verify r").exits(0);
}

#[test]
fn a_kill_while_inputs_are_copied_leaves_no_partial_copy() {
    let sandbox = shell("true", "each: {files: 'data/*'}", &[1]);
    (0..3).for_each(|at| sandbox.write(&format!("data/{at}"), vec![at; 30 << 20]));
    let first = sandbox.start(RUN);
    eventually("a copy", || {
        sandbox.path("r/inputs/data/0").exists().then_some(())
    });
    first.end_by(libc::SIGKILL);
    sandbox.run("run p.yaml --out r --resume").exits(0);
    assert!(!sandbox.path("r/inputs.leg-0").exists() && !sandbox.path("r/.incoming").exists());
}

#[test]
fn a_resume_computes_lost_outputs_again_and_keeps_an_edited_one() {
    let script = r#"echo $ITEM >> "$HERE/ran"; cd "$HETMR_OUT"; echo a > $ITEM.a; echo b > $ITEM.b; echo '{"n": 1}'"#;
    let sandbox = shell(script, "items: 4, reduce: {n: sum}", &[1]);
    let digest = sandbox.run(RUN).exits(0).json()["digest"].take();
    fs::remove_file(sandbox.path("r/outputs/1.a")).unwrap();
    sandbox.write("r/outputs/3.b", "c\n");
    sandbox.write("ran", "");
    let ended = sandbox
        .run("resume r --json")
        .exits(0)
        .says("recomputing 2 outputs");
    assert_eq!(ended.json()["digest"], digest);
    let ran = notes(&sandbox, "ran");
    assert!(
        ran.contains(&"1".into()) && ran.contains(&"3".into()) && ran.len() < 4,
        "{ran:?}"
    );
    assert_eq!(
        sandbox.read("r/outputs/1.a") + &sandbox.read("r/outputs/3.b"),
        "a\nb\n"
    );
    assert_eq!(super::contents(&sandbox.path("r/outputs.leg-1")), ["c\n"]);
    sandbox.run("verify r").exits(0);
    sandbox.run("reproduce r --outputs").exits(0);
}

#[test]
fn an_output_that_goes_during_the_run_is_no_success() {
    let script = r#"touch "$HETMR_OUT/$ITEM"; [ $ITEM = 1 ] && [ ! -e "$HERE/once" ] || exit 0
touch "$HERE/once"; until rm "$HERE/r/outputs/0"; do sleep 0.01; done"#;
    let sandbox = shell(script, "items: 2", &[1]);
    (sandbox
        .run("run p.yaml --out r --set solver.order=natural")
        .exits(3))
    .says("outputs/0 was removed");
    sandbox.run("resume r").exits(0);
    sandbox.run("verify r").exits(0);
}

#[test]
fn a_later_stage_is_computed_again_only_if_what_it_read_has_changed() {
    let sandbox = Sandbox::new(
        r#"stages:
  a: {problem: {kind: command, run: [sh, -c, 'echo $N > {out}/n.txt; echo $$ > {out}/log']}}
  b:
    problem:
      kind: command
      each: {files: "{stages.a.outputs}/*.txt"}
      run: [sh, -c, 'echo b >> "$RAN"; echo "{\"n\": $(cat "$HETMR_ITEM")}"']
      reduce: {n: sum}
"#,
    );
    let run = |line: &str, n: &str| {
        let ended = sandbox
            .spawn(
                sandbox
                    .hetmr(line)
                    .env("N", n)
                    .env("RAN", sandbox.path("ran")),
            )
            .wait();
        let n = result(ended)["b"]["n"].take();
        sandbox.run("verify r").exits(0);
        fs::remove_file(sandbox.path("r/outputs/a/n.txt")).unwrap();
        json!([n, notes(&sandbox, "ran").len()])
    };
    assert_eq!(run(RUN, "1"), json!([1, 1]));
    assert_eq!(run("resume r --json", "1"), json!([1, 1]));
    assert_eq!(run("resume r --json", "2"), json!([2, 2]));
}
