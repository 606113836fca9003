//! Runs on a real GPU: `cargo test --release -- --ignored --test-threads 1`.

use crate::sandbox::{Sandbox, signal};

const TWO_ON_ONE_CARD: &str = "
problem: {kind: nqueens, size: 23}
nodes: [{name: a, gpus: [0], cpus: none}, {name: b, gpus: [0]}]
expect: {solutions: 24233937684440}
";

#[test]
#[ignore = "needs a GPU"]
fn gpu_cpu_and_both_write_the_same_result() {
    let sandbox =
        Sandbox::new("problem: {kind: nqueens, size: 18}\nexpect: {solutions: 666090624}");
    let ways = ["nodes.0.gpus=none", "nodes.0.cpus=none", "nodes.0.gpus=[0]"];
    for (at, set) in ways.iter().enumerate() {
        sandbox
            .run(&format!(
                "run p.yaml --out r{at} --set {set} --set solver.seed={at}"
            ))
            .exits(0);
        assert_eq!(
            sandbox.read(&format!("r{at}/result.json")),
            sandbox.read("r0/result.json")
        );
    }
    let process = &sandbox.json("r1/agents/local-gpu0.json")["processes"][0];
    let uuid = process["device"]["gpu"]["uuid"].as_str().unwrap();
    assert_eq!(process["kernel"]["sha256"].as_str().unwrap().len(), 64);
    sandbox.run("devices").exits(0).prints(uuid);

    let by_rows = "--set problem.method=rows --set nodes.0.cpus=none --set solver.rebalance=false";
    sandbox
        .run(&format!("run p.yaml {by_rows} --set nodes.0.gpus=[{uuid}]"))
        .exits(0);
    sandbox
        .run("run p.yaml --set nodes.0.gpus=[99]")
        .exits(2)
        .says("it has only GPU 0");
}

#[test]
#[ignore = "needs a GPU"]
fn twenty_three_queens_survive_a_killed_gpu_agent() {
    let sandbox = Sandbox::new(TWO_ON_ONE_CARD);
    let engine = sandbox.start("run p.yaml --out r");
    let victim = sandbox.agent_pid("r", "a-gpu0", 0);
    await_a_third(&sandbox);
    signal(victim, libc::SIGKILL);
    engine.wait().exits(0).says("a-gpu0 is started again");
}

#[test]
#[ignore = "needs a GPU"]
fn twenty_three_queens_survive_a_killed_engine() {
    let sandbox = Sandbox::new(TWO_ON_ONE_CARD);
    let engine = sandbox.start("run p.yaml --out r");
    await_a_third(&sandbox);
    assert_eq!(engine.end_by(libc::SIGKILL).code, None);
    sandbox.run("resume r").exits(0).says("of them done");
}

fn await_a_third(sandbox: &Sandbox) {
    let outline = sandbox.run("plan p.yaml --format json").exits(0).json();
    sandbox.await_segments("r", outline["segments"].as_u64().unwrap() / 3);
}
