//! `report.html` in a real browser: `chromium` on the path, or the one that `CHROMIUM` names.

// Helpers of tests may panic as tests do.
#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../sandbox.rs"]
mod sandbox;

use sandbox::{Sandbox, signal, sleep_plan, sleep_result};
use serde_json::{Value, json};

const QUIET: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --allow-file-access-from-files --user-data-dir=profile --dump-dom";

/// What the report of the run `r` shows: dark and light, each narrow and wide. All must read well.
fn views(sandbox: &Sandbox) -> Vec<Value> {
    // Away from its run, as when someone has been sent the file.
    sandbox.write("report.html", sandbox.read("r/report.html"));
    sandbox.write("probe.html", include_str!("probe.html"));
    let mut views = Vec::new();
    for (scheme, is_dark) in [(0, true), (1, false)] {
        let program = std::env::var("CHROMIUM").unwrap_or("chromium".into());
        let mut browser = sandbox.command(program.as_ref());
        // SAFETY: `geteuid` touches no memory.
        let is_root = unsafe { libc::geteuid() } == 0;
        (browser.args(QUIET.split_whitespace()))
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--blink-settings=preferredColorScheme={scheme}"))
            .arg(format!("file://{}", sandbox.path("probe.html").display()));
        let page = sandbox.spawn(&mut browser).wait().exits(0).out;
        let (_, rest) = page.rsplit_once("<output>").unwrap();
        for view in
            serde_json::from_str::<[Value; 2]>(rest.split_once("</output>").unwrap().0).unwrap()
        {
            assert_eq!([&view["overflow_px"], &view["foreign"]], [0, 0], "{view}");
            assert!(
                view["is_dark"] == is_dark && view["least_contrast"].as_f64() >= Some(4.5),
                "{view}"
            );
            views.push(view);
        }
    }
    views
}

#[track_caller]
fn assert_shows(view: &Value, words: &[&str]) {
    let text = view["text"].as_str().unwrap();
    assert_eq!(
        words.iter().find(|word| !text.contains(**word)),
        None,
        "{text}"
    );
}

#[test]
fn a_complete_run_shows_its_answer_its_agents_and_its_fault() {
    let sandbox = Sandbox::new(&sleep_plan(12_000, &[3.0, 2.0, 1.0]));
    let engine = sandbox.start("run p.yaml --out r");
    sandbox.await_segments("r", 1000);
    signal(sandbox.agent_pid("r", "n1-cpu", 0), libc::SIGKILL);
    engine.wait().exits(0);
    let sections = [
        "answer",
        "troubles",
        "timeline",
        "shares",
        "times",
        "fits",
        "dag",
        "provenance",
    ];
    for view in views(&sandbox) {
        assert_eq!(view["sections"], json!(sections));
        assert_eq!([&view["rows"], &view["faults"]], [3, 1]);
        let answer = sleep_result(12_000)["checksum"].to_string();
        assert_shows(
            &view,
            &[
                &answer,
                "started again",
                "planned",
                "predicted",
                "× n +",
                "reduce",
            ],
        );
    }
}

#[test]
fn a_stopped_run_shows_how_far_it_came_and_no_part_of_a_sum() {
    let sandbox = Sandbox::new(&sleep_plan(10_000_000, &[1.0; 20]));
    let engine = sandbox.start("run p.yaml --out r");
    sandbox.await_segments("r", 1000);
    engine.end_by(libc::SIGTERM).exits(4);
    for view in views(&sandbox) {
        assert_shows(&view, &["stopped", "No answer yet", "hetmr resume"]);
        assert!(!view["text"].as_str().unwrap().contains("checksum"));
    }
}

#[test]
fn a_failed_run_shows_names_items_and_logs_as_text() {
    let markup = "</pre></title><img src=x><script>document.write(1)</script><marquee>";
    let long = "w".repeat(150);
    let sandbox = Sandbox::new(&format!(
        r#"name: "name {markup}{long}"
problem: {{kind: command, run: [sh, -c, 'echo "log $0" >&2; exit 1', '{{item}}'], each: {{list: ["{markup}{long}"]}}}}"#
    ));
    sandbox.run("run p.yaml --out r").exits(3);
    for view in views(&sandbox) {
        assert_shows(
            &view,
            &[
                "failed",
                &format!("name {markup}"),
                &format!("log {markup}"),
            ],
        );
    }
}

#[test]
fn the_last_label_of_the_time_axis_stays_on_a_narrow_page() {
    let sandbox = Sandbox::new(&sleep_plan(1, &[1.0]));
    sandbox.run("run p.yaml --out r").exits(0);
    for (days, label) in [(104.5, "80 days"), (118.0, "100 days")] {
        let mut run = sandbox.json("r/run.json");
        run["legs"][0]["wall_seconds"] = json!(days * 86_400.0);
        sandbox.write("r/run.json", run.to_string());
        sandbox.run("report r").exits(0);
        for view in views(&sandbox) {
            assert_shows(&view, &[label]);
        }
    }
}
