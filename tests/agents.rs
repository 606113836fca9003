//! Agents as processes: how they start, what they see, and how they go.

use std::fs;
use std::process::Command;

use crate::sandbox::{Sandbox, eventually, is_gone, sleep_plan, sleep_result};

#[test]
fn agents_get_their_nodes_env_open_no_port_and_leave_when_the_engine_is_killed() {
    let sandbox = Sandbox::new(&sleep_plan(10_000_000, &[1.0, 2.0]));
    let engine = sandbox.start("run p.yaml --out r --set nodes.n1.env.NOTE=1.10");
    let pids = ["n0-cpu", "n1-cpu"].map(|agent| sandbox.agent_pid("r", agent, 0));
    let has_note = |pid| {
        fs::read_to_string(format!("/proc/{pid}/environ"))
            .unwrap()
            .contains("NOTE=1.10\0")
    };
    assert_eq!(pids.map(has_note), [false, true]);

    let tcp = ["tcp", "tcp6"]
        .map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    for entry in fs::read_dir(format!("/proc/{}/fd", engine.pid()))
        .unwrap()
        .flatten()
    {
        let target = fs::read_link(entry.path())
            .unwrap_or_default()
            .display()
            .to_string();
        if let Some(inode) = target
            .strip_prefix("socket:[")
            .and_then(|rest| rest.strip_suffix(']'))
        {
            let has_it = |line: &str| line.split_whitespace().nth(9) == Some(inode);
            assert!(!tcp.concat().lines().any(has_it));
        }
    }

    engine.end_by(libc::SIGKILL);
    eventually("the agents to leave", || {
        pids.into_iter().all(is_gone).then_some(())
    });
    eventually("their supervisors to clean up", || {
        (fs::read_dir(sandbox.path("tmp")).unwrap().count() == 0).then_some(())
    });
}

#[test]
fn an_agent_that_is_busy_for_longer_than_silence_is_borne_stays() {
    let sandbox =
        Sandbox::new("problem: {kind: sleep, segments: 1, mean: 11s}\nnodes: [{gpus: none}]");
    assert_eq!(
        sandbox.run("run p.yaml --out r --json").exits(0).json()["result"],
        sleep_result(1)
    );
    assert_eq!(
        sandbox.json("r/run.json")["legs"][0]["faults"],
        serde_json::json!([])
    );
}

#[test]
fn a_missing_gpu_is_explained() {
    let sandbox = Sandbox::new(
        "problem: {kind: nqueens, size: 8}\nnodes: [{env: {CUDA_VISIBLE_DEVICES: ''}}]",
    );
    sandbox
        .run("run p.yaml --set nodes.0.gpus=[0]")
        .exits(2)
        .says("asks for GPU 0, but no ");
    sandbox
        .run("run p.yaml --set nodes.0.cpus=none")
        .exits(2)
        .says("nothing to run on");
    assert!(!sandbox.path("runs").exists());
    sandbox
        .run("run p.yaml")
        .exits(0)
        .says("runs on its CPUs alone: no ")
        .prints("solutions: 92");
}

/// A plan whose node has a stand-in for libcuda that has `body` as its one function.
fn with_driver(body: &str) -> Sandbox {
    let sandbox =
        Sandbox::new("problem: {kind: nqueens, size: 8}\nnodes: [{env: {LD_LIBRARY_PATH: .}}]");
    sandbox.write(
        "cuda.c",
        format!("int cuDriverGetVersion(int *version) {{ {body} }}"),
    );
    let mut compile = Command::new("cc");
    compile
        .current_dir(sandbox.path(""))
        .args(["-shared", "-fPIC", "-o", "libcuda.so", "cuda.c"]);
    assert!(compile.status().unwrap().success());
    sandbox
}

#[test]
fn an_old_driver_is_explained_and_the_cpus_go_on() {
    let sandbox = with_driver("*version = 11040; return 0;");
    sandbox
        .run("run p.yaml")
        .exits(0)
        .says("too old: it supports CUDA 11.4")
        .prints("solutions: 92");
}

#[test]
fn a_driver_that_crashes_costs_only_the_gpus() {
    let sandbox = with_driver("__builtin_trap();");
    sandbox
        .run("run p.yaml")
        .exits(0)
        .says("the search for GPUs failed")
        .prints("solutions: 92");
}

#[test]
fn a_temporary_folder_that_cannot_hold_a_socket_does_no_harm() {
    let sandbox = Sandbox::new(&sleep_plan(5, &[1.0]));
    let long = sandbox.path(&"x".repeat(120));
    fs::create_dir(&long).unwrap();
    for folder in [long, sandbox.path("absent")] {
        sandbox
            .spawn(sandbox.hetmr("run p.yaml").env("TMPDIR", folder))
            .wait()
            .exits(0);
    }
}

#[test]
fn nodes_beyond_the_limit_on_open_files_are_explained() {
    let sandbox = Sandbox::new(&sleep_plan(50, &[1.0; 24]));
    let mut limited = sandbox.command(std::path::Path::new("sh"));
    limited
        .args(["-c", r#"ulimit -n 64; exec "$0" run p.yaml"#])
        .arg(crate::sandbox::binary());
    sandbox
        .spawn(&mut limited)
        .wait()
        .exits(0)
        .says("(ulimit -n) allows only 8 agents");
}
