//! `stop`, `drain`, `undrain` and `apply`, and the channel that they use.

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use super::*;
use crate::sandbox::is_gone;

#[test]
fn stop_lets_running_segments_finish_and_returns_when_the_run_has_stopped() {
    let sandbox = job(GATED, 6, "", &[A, FAR]);
    let engine = sandbox.start("run p.yaml --out r");
    await_lines(&sandbox, "starts", 2);
    let stop = sandbox.start("stop");
    for agent in ["a-cpu", "far-cpu"] {
        await_status(&sandbox, "r", agent, "draining");
    }
    sandbox.write("go", "");
    stop.wait()
        .exits(0)
        .prints("has stopped, with 2 of 6 segments done");
    sandbox.run("stop r").exits(2).says("is not live");
    engine.wait().exits(4);
    sandbox.run("resume r").exits(0).prints("n: 15");
    assert_started_once(&sandbox, 6);
}

#[test]
fn a_drained_agent_has_no_process_until_it_is_undrained_even_after_a_resume() {
    let sandbox = job(GATED, 6, "", &[A, FAR]);
    let engine = sandbox.start("run p.yaml --out r");
    let item = await_running(&sandbox, "far-cpu", 1)[0];
    let pid = sandbox.agent_pid("r", "far-cpu", 0);
    (sandbox.run("drain r near").exits(2)).says("it has a-cpu, far-cpu, a, far");
    sandbox.run("drain far").exits(0);
    sandbox.write(&format!("go-{item}"), "");
    await_status(&sandbox, "r", "far-cpu", "drained");
    eventually("its process to end", || is_gone(pid).then_some(()));
    assert_eq!(
        (sandbox.answers("r").len(), lines(&sandbox, "starts").len()),
        (1, 2)
    );

    sandbox.run("stop r --now").exits(0);
    engine.wait().exits(4);
    let engine = sandbox.start("resume r");
    await_status(&sandbox, "r", "far-cpu", "drained");
    sandbox.run("undrain r far-cpu").exits(0);
    await_running(&sandbox, "far-cpu", 1);
    sandbox.write("go", "");
    engine
        .wait()
        .exits(0)
        .prints("n: 15")
        .says("far is still drained");
    let report = sandbox.read("r/report.html");
    assert!(report.contains("far was drained") && report.contains("far-cpu was undrained"));
}

#[test]
fn a_run_waits_while_all_is_drained_and_a_cancel_costs_no_attempt() {
    let sandbox = job(GATED, 2, "retries: 0", &[A]);
    let engine = sandbox.start("run p.yaml --out r");
    await_lines(&sandbox, "starts", 1);
    sandbox
        .run("drain r a-cpu --now")
        .exits(0)
        .prints("is drained");
    sandbox.write("go", "");
    assert!(sandbox.answers("r").is_empty());
    sandbox.run("undrain r a").exits(0);
    engine
        .wait()
        .exits(0)
        .prints("n: 1")
        .says("waits for `hetmr undrain`");
}

#[test]
fn apply_adds_removes_and_resizes_nodes_and_starts_no_segment_again() {
    let sandbox = job(GATED, 12, "", &[A, B]);
    let engine = sandbox.start("run p.yaml --out r");
    let item = await_running(&sandbox, "b-cpu", 1)[0];
    sandbox.edit("p.yaml", B, FAR);
    sandbox
        .run("apply")
        .exits(0)
        .prints("nodes.far")
        .prints("nodes.b");
    await_running(&sandbox, "far-cpu", 1);
    await_status(&sandbox, "r", "b-cpu", "draining");
    sandbox.write(&format!("go-{item}"), "");
    sandbox.run("apply r --set nodes.a.cpus=3").exits(0);
    await_running(&sandbox, "a-cpu", 4);
    sandbox
        .run("apply r")
        .exits(0)
        .prints("already has this plan");
    sandbox.write("go", "");
    engine.wait().exits(0).prints("n: 66");
    assert_started_once(&sandbox, 12);
    let (plan, record) = (sandbox.read("r/plan.yaml"), sandbox.json("r/run.json"));
    assert!(plan.contains("cpus: 3") && plan.contains("name: far") && !plan.contains("name: b"));
    assert_eq!(
        record["legs"][0]["changes"][2]["text"],
        "nodes.a.cpus was changed from 1 to 3"
    );
    let changes = record["legs"][0]["changes"].as_array().unwrap();
    assert!(changes.iter().any(|it| it["key"] == "nodes.far"));
    sandbox.run("verify r").exits(0);
}

#[test]
fn nodes_from_a_file_of_their_own_are_read_again() {
    let sandbox = job(GATED, 2, "", &[B]);
    sandbox.write("lab.yaml", format!("nodes:\n- {A}"));
    let engine = sandbox.start("run p.yaml --out r --set nodes=@lab.yaml");
    await_running(&sandbox, "a-cpu", 1);
    sandbox.write("lab.yaml", format!("- {A}\n- {{name: far, cpu: 1}}"));
    sandbox.run("apply").exits(2).says("lab.yaml:2");
    (sandbox.run("apply --set nodes=@p.yml").exits(2)).says("p.yml: No such file");
    sandbox.write("lab.yaml", format!("- {A}\n- {FAR}"));
    let applied = sandbox.run("apply").exits(0).prints("nodes.far");
    assert!(!applied.out.contains("required"), "{}", applied.out);
    await_running(&sandbox, "far-cpu", 1);
    sandbox.write("go", "");
    engine.wait().exits(0).prints("n: 1");
    sandbox.run("verify p").exits(0).prints("r is valid");
    sandbox.run("diff p r --exit-code").exits(0);
}

#[test]
fn a_new_timeout_and_retries_hold_for_the_segment_that_is_running() {
    let sandbox = job(GATED, 1, "timeout: 1h, retries: 5", &[FAR]);
    let engine = sandbox.start("run p.yaml --out r");
    await_running(&sandbox, "far-cpu", 1);
    (sandbox.run("apply r --set problem.timeout=100ms --set problem.retries=0")).exits(0);
    engine.wait().exits(3).says("timed out");
    assert_started_once(&sandbox, 1);
}

#[test]
fn a_bad_plan_or_a_bad_client_leaves_the_run_unharmed() {
    let sandbox = job(GATED, 3, "", &[A]);
    let engine = sandbox.start("run p.yaml --out r");
    await_running(&sandbox, "a-cpu", 1);
    let name = format!(
        "hetmr/engine/{}",
        sandbox.json("r/live.json")["engine"].as_str().unwrap()
    );
    let connect =
        || UnixStream::connect_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let (_silent, mut rude, mut reply) = (connect(), connect(), String::new());
    rude.write_all(b"{\"stop\": 7}\n").unwrap();
    rude.read_to_string(&mut reply).unwrap();
    assert!(reply.contains("cannot read the request"), "{reply}");
    let _ = connect().write_all(&vec![0xff; 4 << 20]);

    sandbox.write("bad.yaml", "problem: [");
    for (arguments, words) in [
        (
            "--set problem.items=4",
            "problem.items was changed from 3 to 4",
        ),
        ("--set problem.retrys=4", "retries"),
        ("--set problem.devices=gpu", "leaves no device"),
        ("--set problem.secrets=[UNSET_SECRET]", "needs the secret"),
        ("bad.yaml", "bad.yaml"),
    ] {
        sandbox
            .run(&format!("apply r {arguments}"))
            .exits(2)
            .says(words);
    }
    sandbox.edit("work.sh", "working", "busy");
    sandbox.run("apply r p.yaml").exits(2).says("work.sh");
    sandbox.write("go", "");
    engine.wait().exits(0).prints("n: 3");
    assert_started_once(&sandbox, 3);
    assert_eq!(
        sandbox.json("r/run.json")["legs"][0]["changes"],
        Value::Null
    );
}

#[test]
fn a_run_that_waits_for_a_required_node_can_be_stopped() {
    let sandbox = job(
        GATED,
        1,
        "",
        &["{name: slow, required: true, setup: 'sleep 600'}"],
    );
    let engine = sandbox.start("run p.yaml --out r");
    await_lines(&sandbox, "r/live.json", 1);
    eventually("the refusal", || {
        sandbox
            .run("drain p slow")
            .err
            .contains("still waiting")
            .then_some(())
    });
    sandbox.run("stop p").exits(0).prints("before it had begun");
    engine.wait().exits(4);
}

#[test]
fn the_overrides_of_earlier_legs_hold_when_the_plans_file_is_applied() {
    let sandbox = job(GATED, 1, "timeout: 10s", &[A]);
    let engine = sandbox.start("run p.yaml --out r --set problem.timeout=1h");
    await_running(&sandbox, "a-cpu", 1);
    engine.end_by(libc::SIGTERM).exits(4);
    let _engine = sandbox.start("resume r");
    await_running(&sandbox, "a-cpu", 1);
    sandbox
        .run("apply r")
        .exits(0)
        .prints("already has this plan");
}
