//! Watching and steering a live run.

mod checkpoints;
mod idle;
mod pairs;
mod runs;
mod scheduling;
mod steer;
mod watch;

use serde_json::Value;

use crate::nodes::fixtures::script;
use crate::sandbox::{Sandbox, eventually};

const A: &str = "{name: a, gpus: none, cpus: 1}";
const B: &str = "{name: b, gpus: none, cpus: 1}";
/// Its `setup` puts a host and an encrypted link between it and the engine, as ssh would.
const FAR: &str = "{name: far, gpus: none, cpus: 1, setup: 'true'}";

/// Notes its start, and ends once the file `go` or `go-ITEM` is there.
const GATED: &str = r#"echo "$1" >>"$HERE/starts"
echo "working on $1"
until [ -e "$HERE/go" ] || [ -e "$HERE/go-$1" ]; do sleep 0.02; done
echo "{\"n\": $1}""#;

/// Sums what `lines` print for `items`, on `nodes`. `$HERE` is the sandbox.
fn job(lines: &str, items: u64, keys: &str, nodes: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new("");
    script(&sandbox.path("work.sh"), lines);
    let (here, nodes) = (sandbox.path("").display().to_string(), nodes.join(", "));
    let plan = format!(
        "problem: {{kind: command, run: [./work.sh, '{{item}}'], inputs: [work.sh], items: {items},
  env: {{HERE: '{here}'}}, reduce: {{n: sum}}, {keys}}}
solver: {{order: natural}}
nodes: [{nodes}]\n"
    );
    sandbox.write("p.yaml", plan);
    sandbox
}

fn lines(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let text = std::fs::read_to_string(sandbox.path(file)).unwrap_or_default();
    text.lines().map(String::from).collect()
}

fn await_lines(sandbox: &Sandbox, file: &str, count: usize) {
    eventually(file, || (lines(sandbox, file).len() >= count).then_some(()));
}

/// Waits until `live.json` of the run `r` gives an agent this status.
fn await_status(sandbox: &Sandbox, run: &str, agent: &str, status: &str) {
    eventually(status, || {
        let text = std::fs::read(sandbox.path(run).join("live.json")).ok()?;
        let live: Value = serde_json::from_slice(&text).ok()?;
        let mut agents = live["progress"]["agents"].as_array()?.iter();
        agents
            .find(|it| it["name"] == agent && it["status"] == status)
            .map(drop)
    });
}

/// The items that `agent` is running.
fn running_on(sandbox: &Sandbox, agent: &str) -> Vec<u64> {
    let summary = sandbox.run("show r --json").exits(0).json();
    let running = summary["running"].as_array().unwrap().iter();
    let own = running.filter(|it| it["agent"] == agent);
    own.map(|it| it["item"].as_u64().unwrap()).collect()
}

fn await_running(sandbox: &Sandbox, agent: &str, count: usize) -> Vec<u64> {
    await_status(sandbox, "r", agent, "active");
    eventually(agent, || {
        Some(running_on(sandbox, agent)).filter(|it| it.len() == count)
    })
}

/// Asserts that each of `items` was started just once.
fn assert_started_once(sandbox: &Sandbox, items: u64) {
    let mut starts = Vec::from_iter(
        lines(sandbox, "starts")
            .iter()
            .map(|it| it.parse::<u64>().unwrap()),
    );
    starts.sort_unstable();
    assert_eq!(starts, Vec::from_iter(0..items));
}
