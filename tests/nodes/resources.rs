//! Parts of a GPU, several GPUs and memory, against a stand-in for the driver.

use serde_json::{Value, json};

use super::fixtures::build_driver;
use crate::sandbox::Sandbox;

/// Takes one of SLOTS places on its card, or fails as PyTorch does. Tells which it got.
const JOB: &str = r#"
for slot in $(seq "$SLOTS") none; do mkdir "$HERE/$CUDA_VISIBLE_DEVICES-$slot" 2>/dev/null && break; done
[ "$slot" = none ] && { rmdir "$HERE"/*-none; echo "torch.OutOfMemoryError: CUDA out of memory" >&2; exit 1; }
sleep 0.3
rmdir "$HERE/$CUDA_VISIBLE_DEVICES-$slot"
echo "{\"slot\": $slot, \"cards\": {\"$CUDA_VISIBLE_DEVICES\": 1}}"
"#;

fn sandbox(resources: &str, gpus: &str, slots: u32) -> Sandbox {
    let sandbox = Sandbox::new("");
    let here = sandbox.path("");
    build_driver(&here);
    sandbox.write("job.sh", JOB);
    let here = here.display();
    let plan = format!(
        "problem: {{kind: command, run: [sh, job.sh], inputs: [job.sh], items: 12, retries: 0,
  reduce: {{slot: max, cards: sum}}, resources: {resources}, env: {{SLOTS: {slots}, HERE: '{here}'}}}}
nodes: [{{name: n, gpus: {gpus}, cpus: 8, env: {{LD_LIBRARY_PATH: '{here}'}}}}]"
    );
    sandbox.write("p.yaml", plan);
    sandbox
}

fn run(sandbox: &Sandbox) -> Value {
    sandbox.run("run p.yaml --out r --json").exits(0).json()
}

fn agents(summary: &Value) -> Value {
    let agents = summary["agents"].as_array().unwrap();
    agents.iter().map(|agent| agent["name"].clone()).collect()
}

#[test]
fn a_quarter_runs_four_at_once_and_the_cpus_get_no_process_or_row() {
    let sandbox = sandbox("{gpus: 0.25}", "[0]", 9);
    let summary = run(&sandbox);
    assert_eq!(summary["result"]["slot"], 4);
    assert_eq!(agents(&summary), json!(["n-gpu0"]));
    let log = sandbox.read("r/logs/engine.log");
    assert!(log.contains("n-gpu0: starting") && !log.contains("n-cpu: starting"));
    let shown = sandbox.run("show r").exits(0).out;
    assert!(
        !shown.contains(" fit ") && !shown.contains("gain"),
        "{shown}"
    );
    sandbox.run("verify r").exits(0);
}

#[test]
fn a_segment_gets_two_cards_that_no_other_uses() {
    let sandbox = sandbox("{gpus: 2}", "[0, 1, 2, 3, 4]", 1);
    let summary = run(&sandbox);
    assert_eq!(agents(&summary), json!(["n-gpu0", "n-gpu2"]));
    let short = |list: &String| Vec::from_iter(list.split(',').map(|it| &it[4..6])).join(",");
    let lists = summary["result"]["cards"].as_object().unwrap().keys();
    assert_eq!(Vec::from_iter(lists.map(short)), ["a4,a3", "a6,a5"]);
    let both = "CUDA_VISIBLE_DEVICES=GPU-a6a6a6a6-a6a6-a6a6-a6a6-a6a6a6a6a6a6,GPU-a5";
    sandbox.run("try p.yaml").exits(0).prints(both);
}

#[test]
fn auto_backs_off_at_no_cost_in_attempts_where_only_two_fit() {
    let sandbox = sandbox("{gpus: auto}", "[0]", 2);
    let ended = sandbox.run("run p.yaml --json").exits(0);
    assert_eq!(ended.json()["result"]["slot"], 2);
    ended.says("n-gpu0 runs 2 segments at once; more ran out of memory");
}

#[test]
fn a_segment_that_does_not_fit_alone_fails() {
    let sandbox = sandbox("{gpus: auto}", "[0]", 0);
    sandbox
        .run("run p.yaml")
        .exits(3)
        .says("CUDA out of memory");
}

#[test]
fn what_no_machine_has_is_refused_with_what_each_has() {
    for (resources, gpus, words) in [
        ("{gpus: 3}", "[0, 1]", "needs 3 GPUs, and its machine has 2"),
        ("{gpus: 0.5}", "none", "n-cpu: a segment needs a GPU"),
        ("{memory: 900TB}", "none", "of memory, and its machine has"),
        ("{gpus: 1.5}", "none", "cannot have 1.5 GPUs"),
        ("{gpus: 0}", "none", "cannot have 0 GPUs"),
    ] {
        let sandbox = sandbox(resources, gpus, 1);
        sandbox.run("run p.yaml --out r").exits(2).says(words);
        assert!(!sandbox.path("r").exists());
    }
}

#[test]
fn a_machine_runs_only_as_many_as_its_memory_holds() {
    let sandbox = sandbox("{memory: 100MiB}", "none", 9);
    sandbox.edit("p.yaml", "{LD_LIB", "{SLURM_MEM_PER_NODE: 350, LD_LIB");
    assert_eq!(run(&sandbox)["result"]["slot"], 3);
}
