//! `apply` on real machines.

use crate::fixtures::*;
use crate::kubernetes;
use crate::lab::*;
use crate::sandbox::{Sandbox, eventually};

on_a_cluster! {
    a_run_moves_over_ssh_slurm_and_kubernetes_and_starts_no_segment_twice,
}

fn a_run_moves_over_ssh_slurm_and_kubernetes_and_starts_no_segment_twice() {
    kubernetes::start();
    let problem = "{kind: command, run: [./work.sh, '{item}'], inputs: [work.sh], items: 40,
  segment: 1, reduce: {n: sum}}";
    let sandbox = Sandbox::new(&format!("problem: {problem}"));
    let lines = r#"echo "began $1" >&2; sleep "${PAUSE:-0}"; echo "{\"n\": $1}""#;
    script(&sandbox.path("work.sh"), lines);
    let slow = |node: &str| node.replace("cpus: 1", "cpus: 1, env: {PAUSE: 2}");
    let other = SSH.replace("s, ssh: lab1", "t, ssh: lab2");
    sandbox.write("lab.yaml", format!("- {}", slow(SSH)));
    let engine = sandbox.start("run p.yaml --out r --json --set nodes=@lab.yaml");
    await_work(&sandbox, "r", "s-cpu");

    let slurm = SLURM.replace("nodes: 2", "args: [-w, lab1]");
    let pod = kubernetes::node("pods: 1", kubernetes::SMALL, "PAUSE: 2");
    for (node, agent) in [
        (slow(&other), "t-cpu"),
        (slow(&slurm), "q-lab1-cpu"),
        (pod, "k-pod0-cpu"),
    ] {
        sandbox.write("lab.yaml", format!("- {node}"));
        sandbox.run("apply r").exits(0).prints("were applied");
        await_work(&sandbox, "r", agent);
    }
    eventually("the job to be given back", || {
        sh("squeue -h").is_empty().then_some(())
    });
    sandbox.write("lab.yaml", "- {gpus: none, cpus: 8, env: {PAUSE: 2}}");
    sandbox.run("apply r").exits(0);
    let ended = engine.wait().exits(0);
    assert_eq!(ended.json()["result"]["n"], 39 * 40 / 2);
    let logs = sandbox.run("logs r").exits(0).out;
    assert_eq!(logs.matches("began ").count(), 40, "{}", ended.err);
    kubernetes::await_no_pod();
    await_nothing_left();
}
