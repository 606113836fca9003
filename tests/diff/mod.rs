//! `hetmr diff`.

mod base;
mod classes;
mod respell;

use serde_json::json;

use crate::sandbox::{Sandbox, sleep_plan};

const QUEENS: &str = "problem: {kind: nqueens, size: 9}\n";

#[test]
fn it_opens_with_the_verdict_and_exits_as_asked() {
    let sandbox = Sandbox::new(QUEENS);
    let cases = [
        ("# the same\n", "No change", [0, 0, 0]),
        ("solver: {seed: 1}", "Only the schedule changes", [1, 0, 1]),
        (
            "expect: {solutions: 1}",
            "Only the checks change",
            [1, 0, 0],
        ),
    ];
    let other_size = (QUEENS.replace('9', "8"), "The answer can change", [1, 1, 1]);
    let cases = cases.map(|(more, verdict, codes)| (QUEENS.to_owned() + more, verdict, codes));
    for (plan, verdict, codes) in cases.into_iter().chain([other_size]) {
        sandbox.write("q.yaml", plan);
        let ended = sandbox.run("diff p.yaml q.yaml").exits(0);
        assert_eq!(ended.out.lines().next(), Some(verdict));
        let flags = ["--exit-code", "--fail-on result", "--fail-on schedule"];
        for (flag, code) in flags.into_iter().zip(codes) {
            sandbox
                .run(&format!("diff p.yaml q.yaml {flag}"))
                .exits(code);
        }
    }
    assert_eq!(
        sandbox.run("diff p.yaml q.yaml --format json").json()["changes"],
        json!([{"path": "problem.size", "class": "result", "before": 9, "after": 8}])
    );
    let coloured = sandbox.spawn(
        sandbox
            .hetmr("diff p.yaml q.yaml")
            .env("CLICOLOR_FORCE", "1"),
    );
    coloured.wait().prints("\x1b[31m");
    sandbox
        .run("diff p.yaml absent.yaml")
        .exits(2)
        .says("absent.yaml");
    sandbox
        .run("diff p.yaml tmp")
        .exits(2)
        .says("not a run directory");
}

#[test]
fn it_lists_tasks_and_from_history_the_time() {
    let sandbox = Sandbox::new(&sleep_plan(600, &[1.0, 1.0]));
    sandbox.write("q.yaml", sleep_plan(600, &[1.0]));
    let diff = || {
        sandbox
            .run("diff p.yaml q.yaml --format json")
            .exits(0)
            .json()
    };
    let lost = ["fit@n1", "launch@n1", "map@n1", "sample@n1", "warmup@n1"];
    assert_eq!(diff()["tasks"]["removed"], json!(lost));
    assert_eq!(
        diff()["predicted_seconds"],
        json!({"before": null, "after": null})
    );

    sandbox.run("run p.yaml").exits(0);
    let diff = diff();
    let [before, after] =
        ["before", "after"].map(|side| diff["predicted_seconds"][side].as_f64().unwrap());
    assert!(before < after, "{diff}");
    sandbox
        .run("diff p.yaml q.yaml")
        .prints("Tasks lost: fit@n1")
        .prints("Predicted time");
}

#[test]
fn a_run_is_the_same_as_its_plan_until_an_input_changes() {
    let plan = "problem: {kind: command, run: [cat, '{item}'], each: {files: 'data/*'}, inputs: [tool], reduce: {n: sum}}";
    let sandbox = Sandbox::new(plan);
    std::fs::create_dir(sandbox.path("data")).unwrap();
    for name in ["tool", "data/a", "data/b"] {
        sandbox.write(name, r#"{"n": 1}"#);
    }
    sandbox.run("run p.yaml --out r").exits(0);
    for pair in [
        "p.yaml r",
        "r p.yaml",
        "r r/plan.yaml",
        "r/plan.yaml p.yaml",
    ] {
        sandbox
            .run(&format!("diff {pair} --fail-on result"))
            .exits(0);
    }
    sandbox.run("diff r p.yaml --exit-code").exits(0);
    sandbox.run("run p.yaml --out hidden --anonymous").exits(0);
    sandbox.run("diff hidden p.yaml --exit-code").exits(0);

    sandbox.write("data/b", r#"{"n": 2}"#);
    sandbox.write("data/c", r#"{"n": 3}"#);
    let diff = sandbox
        .run("diff r p.yaml --format json --fail-on result")
        .exits(1)
        .json();
    let files = json!({"added": ["data/c"], "removed": [], "changed": ["data/b"]});
    assert_eq!(
        (
            diff["changes"].as_array().unwrap().len(),
            &diff["changes"][0]["files"]
        ),
        (1, &files)
    );
}

#[test]
fn two_runs_are_compared_in_results_devices_fits_shares_and_times() {
    let run = r#"[sh, -c, 'echo "{\"x\": $X}"']"#;
    let sandbox = Sandbox::new(&format!(
        "problem: {{kind: command, run: {run}, items: 20, reduce: {{x: max}}}}\ntolerance: {{abs: 0.01}}"
    ));
    for (out, x, threads) in [("a", "1.5", 1), ("b", "1.501", 2), ("c", "2.5", 1)] {
        let line =
            format!("run p.yaml --out {out} --set nodes.0.gpus=none --set nodes.0.cpus={threads}");
        sandbox
            .spawn(sandbox.hetmr(&line).env("X", x))
            .wait()
            .exits(0);
    }
    let near = sandbox
        .run("diff a b --format json --fail-on result")
        .exits(0)
        .json()["runs"]
        .take();
    assert_eq!(
        near["results"],
        json!([{"path": "x", "before": 1.5, "after": 1.501, "tolerated": true}])
    );
    let agent = |side: &str| &near[side]["agents"]["local-cpu"];
    assert_ne!(agent("before")["device"], agent("after")["device"]);
    assert!(agent("after")["fits"][""]["a"].is_f64() && agent("after")["segments"] == 20);

    let far = sandbox.run("diff a c --fail-on result").exits(1);
    let words = [
        "The problem is the same, but the answers differ",
        "device",
        "fit",
        "share",
        "time",
    ];
    words.into_iter().fold(far, |far, words| far.prints(words));
}

#[test]
fn users_text_stays_text_in_markdown_and_the_terminal() {
    let sandbox = Sandbox::new(QUEENS);
    sandbox.write(
        "q.yaml",
        format!(r#"{QUEENS}name: "<b>`x`|@all\e[2J\n# h""#),
    );
    let markdown = sandbox.run("diff p.yaml q.yaml --format markdown").exits(0);
    markdown.prints(r#"| `` "<b>`x`\|@all\u001b[2J\n# h" `` |"#);
    assert!(
        !sandbox
            .run("diff p.yaml q.yaml")
            .exits(0)
            .out
            .contains('\x1b')
    );
}
