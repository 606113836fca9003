//! Agents that are started by hand, on loopback.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::fixtures::*;
use crate::sandbox::{Running, Sandbox, binary, sleep_result};

pub const GUESTS: &str = "{name: g, join: {listen: '127.0.0.1:0'}, gpus: none, cpus: 1}";

/// Runs `line` as it would be pasted, in a folder with a cache of its own.
pub fn paste(machine: &Sandbox, line: &str, more: &str) -> Running {
    let mut shell = machine.command(Path::new("sh"));
    let line = line.replace(" hetmr ", " exec \"$0\" ");
    machine.spawn(shell.args(["-c", &format!("{line} {more}")]).arg(binary()))
}

fn keys(sandbox: &Sandbox) -> Vec<u32> {
    let entries = std::fs::read_dir(sandbox.path("state/hetmr/keys")).unwrap();
    let mode = |entry: std::fs::DirEntry| entry.metadata().unwrap().permissions().mode() & 0o777;
    entries.flatten().map(mode).collect()
}

#[test]
fn agents_come_and_go_and_outlast_a_killed_engine() {
    let (sandbox, away) = (Sandbox::new(&sleeping(1_000_000, GUESTS)), Sandbox::new(""));
    let engine = sandbox.start("run p.yaml --out r");
    let line = join_line(&engine);
    let first = paste(&away, &line, "--name a");
    await_work(&sandbox, "r", "g-a-cpu");
    let second = paste(&away, &line, "--name a");
    await_work(&sandbox, "r", "g-a-2-cpu");
    first.end_by(libc::SIGINT).exits(130);
    await_words(&engine, "a of node g has been told to stop");
    assert_eq!(keys(&sandbox), [0o600; 2]);
    assert_unseen(&sandbox, &key_of(&line));

    engine.end_by(libc::SIGKILL);
    await_words(&second, "lost the engine");
    let ended = sandbox
        .run("resume r --set problem.mean=1us --json")
        .exits(0)
        .says(&line);
    assert_eq!(ended.json()["result"], sleep_result(1_000_000));
    second.wait().exits(0).says("the run is complete");
    assert!(keys(&sandbox).is_empty());
    assert_eq!(std::fs::read_dir(away.path("tmp")).unwrap().count(), 0);
}

#[test]
fn strangers_do_not_disturb_a_run() {
    let (sandbox, away) = (Sandbox::new(&sleeping(3000, GUESTS)), Sandbox::new(""));
    let mut limited = sandbox.command(Path::new("sh"));
    let script = r#"ulimit -n 200; exec "$0" run p.yaml --out r --json"#;
    let engine = sandbox.spawn(limited.args(["-c", script]).arg(binary()));
    let line = join_line(&engine);
    let address = line.rsplit(' ').next().unwrap();
    let wrong = format!("HETMR_KEY={} hetmr agent {address}", "0".repeat(64));
    paste(&away, &wrong, "")
        .wait()
        .exits(2)
        .says("wrong key for this run");
    away.run(&format!("agent {address}"))
        .exits(2)
        .says("HETMR_KEY must hold");

    let mut crowd: Vec<_> = (0..400)
        .map(|_| TcpStream::connect(address).unwrap())
        .collect();
    let guest = paste(&away, &line, "--name a");
    await_work(&sandbox, "r", "g-a-cpu");
    for stranger in &mut crowd[390..] {
        let _ = stranger.write_all(&[0xFF; 1 << 20]);
    }
    let summary = engine.wait().exits(0).json();
    assert_eq!(
        (&summary["result"], workers(&summary)),
        (&sleep_result(3000), vec!["g-a-cpu".into()])
    );
    assert_eq!(
        sandbox.json("r/run.json")["legs"][0]["faults"],
        serde_json::json!([])
    );
    guest.wait().exits(0);
}

#[test]
fn each_address_is_tried_and_all_are_listed_on_failure() {
    let (sandbox, away) = (Sandbox::new(&sleeping(10, GUESTS)), Sandbox::new(""));
    let engine = sandbox.start("run p.yaml --out r");
    let dead = "[::1]:1 127.0.0.1:1";
    let line = join_line(&engine).replace(" agent ", &format!(" agent {dead} "));
    let only_dead = line.rsplit_once(' ').unwrap().0;
    let failed = paste(&away, only_dead, "--wait 0s").wait().exits(3);
    failed
        .says("[::1]:1: ")
        .says("127.0.0.1:1: Connection refused");
    paste(&away, &line, "").wait().exits(0);
    engine.wait().exits(0);
}

#[test]
fn a_port_that_is_taken_is_explained() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let sandbox = Sandbox::new(&sleeping(
        10,
        &GUESTS.replace("127.0.0.1:0", &address.to_string()),
    ));
    (sandbox.run("run p.yaml").exits(2)).says(&format!(
        "cannot listen at {address}: Address already in use"
    ));
}

#[test]
fn a_guest_whose_setup_fails_is_told_and_the_run_waits_for_another() {
    let node = GUESTS.replace("cpus: 1", "cpus: 1, setup: 'ls ticket'");
    let (sandbox, away) = (Sandbox::new(&sleeping(10, &node)), Sandbox::new(""));
    let engine = sandbox.start("run p.yaml --out r");
    let line = join_line(&engine);
    paste(&away, &line, "--name a")
        .wait()
        .exits(2)
        .says("its `setup` ended")
        .says("ticket");
    away.write("ticket", "");
    paste(&away, &line, "--name a").wait().exits(0);
    engine
        .wait()
        .exits(0)
        .says("a of node g did not start: its `setup` ended");
}
