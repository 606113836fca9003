//! Users' own programs, run by the real binary.

mod cases;
mod costs;
mod directory;
mod examples;
mod failures;
mod items;
mod keys;
mod refusals;

use std::fs;

use serde_json::Value;

use crate::sandbox::{Ended, Sandbox};

const RUN: &str = "run p.yaml --out r --json";

/// A plan that runs `script` with these `keys`, on one node for each number of threads. The script
/// knows its node's name as `$NODE`, the sandbox as `$HERE`, and its item as `$ITEM`.
pub fn shell(script: &str, keys: &str, threads: &[u32]) -> Sandbox {
    let node = |(at, threads)| {
        format!("  - {{name: n{at}, gpus: none, cpus: {threads}, env: {{NODE: n{at}}}}}\n")
    };
    let nodes: String = threads.iter().enumerate().map(node).collect();
    let sandbox = Sandbox::new(&format!(
        "problem: {{kind: command, run: [sh, s.sh], inputs: [s.sh], {keys}}}\nnodes:\n{nodes}"
    ));
    let here = sandbox.path("");
    let start = format!("HERE='{}' ITEM=$HETMR_ITEM\n", here.display());
    sandbox.write("s.sh", start + script);
    sandbox
}

fn result(ended: Ended) -> Value {
    ended.exits(0).json()["result"].take()
}

/// The lines that scripts have added to a file of the sandbox, sorted.
fn notes(sandbox: &Sandbox, name: &str) -> Vec<String> {
    let text = fs::read_to_string(sandbox.path(name)).unwrap_or_default();
    let mut lines: Vec<String> = text.lines().map(String::from).collect();
    lines.sort();
    lines
}

/// One member of each line of a `collect` field's file.
fn collected(sandbox: &Sandbox, field: &str, member: &str) -> Value {
    let text = sandbox.read(&format!("r/outputs/{field}.jsonl"));
    let member = |line| serde_json::from_str::<Value>(line).unwrap()[member].take();
    text.lines().map(member).collect()
}

/// The content of every file under `folder`.
fn contents(folder: &std::path::Path) -> Vec<String> {
    let content = |entry: fs::DirEntry| match entry.path() {
        path if path.is_dir() => contents(&path),
        path => vec![String::from_utf8_lossy(&fs::read(path).unwrap()).into()],
    };
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.flat_map(content).collect()
}
