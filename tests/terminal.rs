//! Progress: bars on a terminal, plain lines elsewhere.

use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::process::Stdio;
use std::ptr::{null, null_mut};

use crate::sandbox::{Sandbox, eventually, sleep_plan};

/// All that a run writes to a terminal on its standard error.
fn on_a_terminal(no_color: &str) -> String {
    let (mut ours, mut theirs) = (0, 0);
    let size = libc::winsize {
        ws_row: 24,
        ws_col: 100,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: the pointers are live or null, as `openpty` allows, and the descriptors that it
    // gives are new, so each `File` is their only owner.
    let (mut screen, terminal) = unsafe {
        assert_eq!(
            libc::openpty(&mut ours, &mut theirs, null_mut(), null(), &size),
            0
        );
        // Or the children of other tests would hold the terminal open.
        libc::fcntl(theirs, libc::F_SETFD, libc::FD_CLOEXEC);
        (File::from_raw_fd(ours), File::from_raw_fd(theirs))
    };
    let sandbox = Sandbox::new(&sleep_plan(3000, &[1.0, 2.0]));
    let mut command = sandbox.hetmr("run p.yaml");
    command
        .env("TERM", "xterm")
        .env_remove("CLICOLOR")
        .env_remove("NO_COLOR");
    command.envs((!no_color.is_empty()).then_some(("NO_COLOR", no_color)));
    let mut child = command
        .stdout(Stdio::null())
        .stderr(terminal)
        .spawn()
        .unwrap();
    drop(command);
    let mut shown = Vec::new();
    // A terminal ends with an error, not with an empty read.
    let _ = screen.read_to_end(&mut shown);
    assert!(child.wait().unwrap().success());
    String::from_utf8_lossy(&shown).into()
}

#[test]
fn a_terminal_gets_a_bar_for_each_agent_and_one_for_the_whole() {
    let (coloured, plain) = (on_a_terminal(""), on_a_terminal("1"));
    for part in ["all     map", "n0-cpu  map", "n1-cpu  map", "█", "s left"] {
        assert!(
            coloured.contains(part) && plain.contains(part),
            "no {part:?} in {plain}"
        );
    }
    assert!(coloured.contains("\x1b[32m") && !plain.contains("\x1b[3"));
}

#[test]
fn a_long_run_without_a_gpu_says_early_how_long_it_will_take_in_plain_lines() {
    let sandbox = Sandbox::new(&sleep_plan(3_600_000, &[1.0]));
    let engine = sandbox.start("run p.yaml");
    for words in ["% done, about", "with no GPU this will take about"] {
        eventually(words, || engine.err().contains(words).then_some(()));
    }
    let ended = engine.end_by(libc::SIGTERM).exits(4);
    assert!(!ended.err.contains(['\x1b', '\r']));
}
