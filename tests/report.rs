//! When `report.html` is written. `tests/browser` looks at it.

use crate::sandbox::{Sandbox, sleep_plan};

#[test]
fn a_killed_run_gets_its_report_on_request_and_each_leg_is_drawn_after_a_resume() {
    let sandbox = Sandbox::new(&sleep_plan(100_000, &[1.0, 2.0]));
    let engine = sandbox.start("run p.yaml --out r");
    sandbox.await_segments("r", 100);
    sandbox.run("report r --out live.html").exits(0);
    assert!(sandbox.read("live.html").contains("still running"));
    engine.end_by(libc::SIGKILL);
    sandbox.run("report r").exits(0).prints("r/report.html");
    assert!(sandbox.read("r/report.html").contains("ended unexpectedly"));

    let summary = sandbox
        .run("resume r --set problem.mean=1us --json")
        .exits(0)
        .json();
    let page = sandbox.read("r/report.html");
    assert!(page.contains(summary["digest"].as_str().unwrap()));
    assert!(page.contains("<h3>Leg 2</h3><div class='timeline"));
    // It depends on the record alone, and not on where that lies.
    std::fs::rename(sandbox.path("r"), sandbox.path("moved")).unwrap();
    sandbox.run("report moved").exits(0);
    assert!(sandbox.read("moved/report.html") == page);
}

#[test]
fn a_link_in_a_strangers_run_is_neither_read_nor_written_through() {
    let sandbox = Sandbox::new("problem: {kind: nqueens, size: 6}");
    sandbox.run("run p.yaml --out r").exits(0);
    sandbox.write("mine", "private");
    let link = |name: &str| {
        std::fs::remove_file(sandbox.path(name)).unwrap();
        std::os::unix::fs::symlink("../mine", sandbox.path(name)).unwrap();
    };
    link("r/report.html");
    sandbox.run("report r").exits(0);
    assert_eq!(sandbox.read("mine"), "private");
    link("r/plan.yaml");
    for line in ["report r", "show r", "diff r p.yaml"] {
        let ended = sandbox.run(line).exits(2).says("is a link");
        assert!(!ended.err.contains("private"));
    }
}
