//! Users' own programs, run by the real binary.

mod cache;
mod cache_edits;
mod cases;
mod costs;
mod directory;
mod examples;
mod failures;
mod items;
mod keys;
mod refusals;
mod sources;
mod statistics;
mod tables;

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

/// A plan whose persistent worker answers with an array: for each item, the Python expression
/// `answer`. That sees `item`, `seed` and `out`. Each item that is computed is noted in `calls`.
fn worker(answer: &str, keys: &str) -> Sandbox {
    let sandbox = Sandbox::new(&format!(
        "problem: {{kind: command, run: [python3, w.py], inputs: [w.py], persistent: true, {keys}}}\n\
         nodes: [{{gpus: none, cpus: 2}}]"
    ));
    let script = format!(
        r#"
import json, os, random, sys
def write(out, name, text):
    open(os.path.join(out, name), "w").write(text)
    return name
def answer(item, seed, out):
    open({:?}, "a").write(json.dumps(item) + "\n")
    return {answer}
for line in sys.stdin:
    request = json.loads(line)
    seeds = request.get("seeds") or [request["seed"]] * len(request["items"])
    answers = [answer(*it, request["out"]) for it in zip(request["items"], seeds)]
    print(json.dumps(answers), file=open(3, "w", closefd=False), flush=True)
"#,
        sandbox.path("calls")
    );
    sandbox.write("w.py", script);
    sandbox
}

/// `result.json` and every output of a run, by name.
fn answer_files(sandbox: &Sandbox, run: &str) -> std::collections::BTreeMap<String, Vec<u8>> {
    let all = crate::audit::files(&sandbox.path(run)).into_iter();
    let named = all.map(|(name, bytes)| (std::path::Path::new(&name).display().to_string(), bytes));
    named
        .filter(|(name, _)| name == "result.json" || name.starts_with("outputs/"))
        .collect()
}

/// Runs the plan into `runs/NAME`, holds that against a fresh run, and gives how many items it
/// computed and reused.
#[track_caller]
fn cached_run(sandbox: &Sandbox, name: &str, arguments: &str) -> (u64, u64) {
    let run = |out: &str, more: &str| {
        let line = format!("run p.yaml --json --out {out}/{name} {more}");
        sandbox.run(&line).exits(0).json()
    };
    let summary = run("runs", arguments);
    let sets = arguments.find("--set").map_or("", |at| &arguments[at..]);
    assert_eq!(run("fresh", &format!("--fresh {sets}"))["items_reused"], 0);
    let [cached, fresh] =
        ["runs", "fresh"].map(|it| answer_files(sandbox, &format!("{it}/{name}")));
    assert!(cached == fresh, "runs/{name} differs from a fresh run");
    let count = |key: &str| summary[key].as_u64().unwrap();
    (count("items_computed"), count("items_reused"))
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
