//! The library, driven from this process.

use hetmr::schemas::run::Status;
use hetmr::{Command, DiffOptions, Overrides, Plan, Run, RunEvent, RunOptions, Setup, StoredRun};
use serde_json::json;

use crate::sandbox::{Sandbox, binary, sleep_plan, sleep_result};

#[allow(dead_code)]
#[path = "../engine/examples/queens.rs"]
mod example;

fn setup() -> Setup {
    let mut setup = Setup::default();
    setup.executable = Some(binary());
    setup
}

fn start(sandbox: &Sandbox, out: &str, overrides: Overrides) -> Run<StoredRun> {
    let mut options = RunOptions::default();
    options.out = Some(sandbox.path(out));
    let plan = Plan::load(sandbox.path("p.yaml"), &overrides).unwrap();
    Run::start(plan, options, &setup()).unwrap()
}

fn await_work(run: &Run<StoredRun>) {
    let has_work = |event| matches!(event, RunEvent::Progress(it) if it.segments_done > 0);
    assert!(run.events().any(has_work));
}

fn caught_signals() -> u32 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let mask = status.lines().find_map(|it| it.strip_prefix("SigCgt:\t"));
    // The C library keeps those from 32 up for its threads.
    u64::from_str_radix(mask.unwrap(), 16).unwrap() as u32 & !(1 << 31)
}

#[test]
fn the_example_counts_queens_in_two_legs() {
    let sandbox =
        Sandbox::new("problem: {kind: nqueens, size: 15}\nnodes: [{name: a, gpus: none}]");
    let [plan, out] = ["p.yaml", "r"].map(|name| sandbox.path(name).display().to_string());
    let run = example::count(&plan, &out, &setup()).unwrap();
    assert_eq!(json!(run.summary().result)["solutions"], 2_279_184);
    assert!(run.verify().unwrap().ok);
}

#[test]
fn two_runs_live_in_one_process_and_install_no_handler() {
    let (sandbox, before) = (Sandbox::new(&sleep_plan(300, &[1.0])), caught_signals());
    let long = start(
        &sandbox,
        "long",
        Overrides::default().set("problem.segments", "1e6"),
    );
    await_work(&long);
    let short = start(&sandbox, "short", Overrides::default())
        .wait()
        .unwrap();
    assert_eq!(json!(short.summary().result), sleep_result(300));
    let status = || {
        StoredRun::open(sandbox.path("long"))
            .unwrap()
            .summary()
            .status
    };
    assert_eq!((status(), caught_signals()), (Status::Running, before));
    drop(long);
    assert_eq!(status(), Status::Stopped);

    let mut options = DiffOptions::default();
    (options.first, options.second) = (sandbox.path("long"), Some(sandbox.path("short")));
    assert!(!hetmr::diff(&options).unwrap().same_result);
}

#[test]
fn a_drained_agent_leaves_and_the_others_finish() {
    let sandbox = Sandbox::new(&sleep_plan(3000, &[1.0, 1.0]));
    let run = start(&sandbox, "r", Overrides::default());
    await_work(&run);
    let refusal = run.send(Command::Drain("n2-cpu".into())).unwrap_err();
    assert!(refusal.to_string().contains("n0-cpu, n1-cpu"), "{refusal}");
    run.send(Command::Drain("n1-cpu".into())).unwrap();
    let controller = run.controller();
    let run = run.wait().unwrap();
    assert_eq!(json!(run.summary().result), sleep_result(3000));
    assert!(run.summary().agents[1].segments < 1000);
    assert!(controller.send(Command::Drain("n0-cpu".into())).is_err());
}
