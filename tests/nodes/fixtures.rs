//! What the tests of nodes share, with and without a cluster.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::sandbox::{Running, Sandbox, eventually, project};

/// A problem that reads inputs, writes outputs, and says where it ran. See [`with_inputs`].
pub const COMMAND: &str = "problem:
  kind: command
  run: [./work.sh, '{start}', '{out}']
  items: 60
  segment: 1
  inputs: [work.sh, my data]
  reduce: {total: sum}
";

/// The one-shot method waits for every launched machine, so that none is left out by chance.
pub const WAIT_FOR_ALL: &str = "solver: {rebalance: false}\nsampling: {sizes: [1]}\n";

/// A plan that sleeps for `segments` milliseconds, on `nodes`.
pub fn sleeping(segments: u64, nodes: &str) -> String {
    format!("problem: {{kind: sleep, segments: {segments}, mean: 1ms}}\nnodes: [{nodes}]\n")
}

pub fn script(path: &Path, lines: &str) {
    use std::os::unix::fs::PermissionsExt;
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, format!("#!/bin/sh\n{lines}\n")).unwrap();
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// A sandbox with [`COMMAND`] on `nodes`, and its files. Each segment takes `$PAUSE` seconds.
pub fn with_inputs(nodes: &str) -> Sandbox {
    let sandbox = Sandbox::new(&format!("{COMMAND}nodes: [{nodes}]\n"));
    let lines = r#"set -e
sleep "${PAUSE:-0}"
echo "segment $1 ran on $(uname -n)" >&2
env >&2
tail -c "$(($1 * 5000))" 'my data/numbers' >"$2/tail $1"
echo "{\"total\": $(($1 * $(cksum <'my data/numbers' | cut -d' ' -f1)))}""#;
    script(&sandbox.path("work.sh"), lines);
    std::fs::create_dir(sandbox.path("my data")).unwrap();
    let numbers: String = (0..100_000).map(|n| format!("{n}\n")).collect();
    sandbox.write("my data/numbers", numbers);
    sandbox
}

/// Asserts that `run` has the result and the outputs of the same plan on this machine alone.
pub fn assert_as_local(sandbox: &Sandbox, run: &str) {
    if !sandbox.path("local").exists() {
        sandbox.run("run p.yaml --out local --set nodes=").exits(0);
    }
    assert_eq!(
        sandbox.read(&format!("{run}/result.json")),
        sandbox.read("local/result.json")
    );
    if sandbox.path("local/outputs").exists() {
        let mut diff = sandbox.command(Path::new("diff"));
        diff.args(["-r", "local/outputs", &format!("{run}/outputs")]);
        sandbox.spawn(&mut diff).wait().exits(0);
    }
}

/// The agents of a summary that have had segments counted, sorted.
pub fn workers(summary: &Value) -> Vec<String> {
    let agents = summary["agents"].as_array().unwrap().iter();
    let busy = agents.filter(|agent| agent["segments"] != 0);
    let mut names: Vec<_> = busy
        .map(|agent| agent["name"].as_str().unwrap().to_owned())
        .collect();
    names.sort();
    names
}

/// Returns once more of `agent`'s answers have counted in `run` than had when it was called.
pub fn await_work(sandbox: &Sandbox, run: &str, agent: &str) {
    let count = || {
        (sandbox.answers(run).iter())
            .filter(|answer| answer.agent == agent)
            .count()
    };
    let before = count();
    eventually(agent, || (count() > before).then_some(()));
}

/// Returns once `process` has printed `words`.
pub fn await_words(process: &Running, words: &str) {
    eventually(words, || process.err().contains(words).then_some(()));
}

/// The line that an engine prints for joining it.
pub fn join_line(engine: &Running) -> String {
    eventually("the line to paste", || {
        let text = engine.err();
        let (_, rest) = text.split_once("  HETMR_KEY=")?;
        Some(format!("HETMR_KEY={}", rest.split_once('\n')?.0))
    })
}

/// The key in the file that such a line names.
pub fn key_of(line: &str) -> String {
    let path = line
        .split_once("$(cat ")
        .unwrap()
        .1
        .split_once(')')
        .unwrap()
        .0;
    std::fs::read_to_string(path).unwrap()
}

/// Asserts that `key` is in no process's arguments, and in no file of the sandbox but its own.
pub fn assert_unseen(sandbox: &Sandbox, key: &str) {
    for process in std::fs::read_dir("/proc").unwrap().flatten() {
        let arguments = std::fs::read(process.path().join("cmdline")).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&arguments).contains(key));
    }
    let mut grep = sandbox.command(Path::new("sh"));
    let line = r#"echo "$KEY" | grep -rlFs -D skip -f - --exclude-dir=state ."#;
    let found = grep.args(["-c", line]).env("KEY", key).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
}

/// Builds the stand-in for NVIDIA's driver in `folder`.
pub fn build_driver(folder: &Path) {
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", &project("tests/nodes/cuda.c"), "-o"]);
    assert!(
        compile
            .arg(folder.join("libcuda.so"))
            .status()
            .unwrap()
            .success()
    );
}
