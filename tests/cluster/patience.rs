//! Machines that lose the engine.

use std::thread::sleep;
use std::time::Duration;

use crate::fixtures::*;
use crate::lab::*;
use crate::sandbox::{Running, Sandbox, eventually, signal};

on_a_cluster! {
    long_tasks_run_once_through_a_stall_of_15_s,
    long_tasks_run_once_through_a_stall_of_60_s_with_patience,
    long_tasks_run_once_while_the_engine_is_paused_for_30_s,
    a_task_goes_to_another_machine_only_when_the_first_has_stopped_it,
    a_resume_waits_for_a_machine_that_missed_the_end_of_the_engine,
    a_slurm_job_that_has_given_up_is_asked_for_again,
}

/// Two tasks, each of which takes the `PAUSE` of its node, and leaves an output. It fails if it is
/// running already, and notes each start in a file.
fn two_tasks(nodes: &[String]) -> (Sandbox, Running) {
    let lines = r#"set -e
exec 9>"$1/lock-$2"
flock -n 9 || echo overlap >>"$1/starts"
echo "$2" >>"$1/starts"
sleep "${PAUSE:-0}"
seq 100000 >"$3/numbers-$2"
echo '{"n": 1}'"#;
    let run = format!(
        "[./task.sh, {}, '{{start}}', '{{out}}']",
        shared("").display()
    );
    let keys = "inputs: [task.sh], items: 2, segment: 1, reduce: {n: sum}";
    let nodes = nodes.join(", ");
    let sandbox = Sandbox::new(&format!(
        "problem: {{kind: command, run: {run}, {keys}}}\nnodes: [{nodes}]"
    ));
    script(&sandbox.path("task.sh"), lines);
    let engine = sandbox.start("run p.yaml --out r --json");
    eventually("two starts", || (starts().len() == 2).then_some(()));
    (sandbox, engine)
}

fn starts() -> Vec<String> {
    let text = std::fs::read_to_string(shared("starts")).unwrap_or_default();
    text.lines().map(String::from).collect()
}

fn node(machine: &str, seconds: u32, keys: &str) -> String {
    format!(
        "{{name: {machine}, ssh: {machine}, gpus: none, cpus: 1, required: true, env: {{PAUSE: {seconds}}}, {keys}}}"
    )
}

fn assert_once_through(keys: &str, outage: impl Fn(&Running)) {
    let (sandbox, engine) = two_tasks(&[node("lab1", 40, keys), node("lab2", 40, keys)]);
    outage(&engine);
    let ended = engine.wait().exits(0);
    assert_eq!(ended.json()["result"]["n"], 2);
    assert_eq!(starts().len(), 2, "{}", ended.err);
    assert_eq!(
        sandbox.json("r/run.json")["legs"][0]["faults"],
        serde_json::json!([])
    );
    assert_eq!(
        sandbox.read("r/outputs/numbers-0"),
        sandbox.read("r/outputs/numbers-1")
    );
    await_nothing_left();
}

/// Packets vanish, and neither end sees its interface go down.
fn stall(seconds: u64, engine: &Running) {
    sh("ip link set lab1 nomaster");
    sleep(Duration::from_secs(seconds));
    sh("ip link set lab1 master switch");
    await_words(engine, "node lab1 is not answering");
}

fn long_tasks_run_once_through_a_stall_of_15_s() {
    assert_once_through("", |engine| stall(15, engine));
}

fn long_tasks_run_once_through_a_stall_of_60_s_with_patience() {
    assert_once_through("patience: 10m", |engine| stall(60, engine));
}

fn long_tasks_run_once_while_the_engine_is_paused_for_30_s() {
    assert_once_through("", |engine| {
        signal(engine.pid(), libc::SIGSTOP);
        sleep(Duration::from_secs(30));
        signal(engine.pid(), libc::SIGCONT);
    });
}

fn a_task_goes_to_another_machine_only_when_the_first_has_stopped_it() {
    let (sandbox, engine) = two_tasks(&[node("lab1", 600, "patience: 5s"), node("lab2", 3, "")]);
    // The machine still hears the engine, and is not heard.
    sh(r#""$CLUSTER/on" lab1 tc qdisc add dev eth0 root tbf rate 8bit burst 1 limit 1"#);
    eventually("`show` to say so", || {
        (sandbox
            .run("show r")
            .err
            .contains("lab1-cpu is not answering"))
        .then_some(())
    });
    let ended = engine.wait().exits(0).says("it did not answer for 17 s");
    assert_eq!(
        (&ended.json()["result"]["n"], starts().len()),
        (&2.into(), 3)
    );
}

fn a_resume_waits_for_a_machine_that_missed_the_end_of_the_engine() {
    let (sandbox, engine) = two_tasks(&[
        node("lab1", 600, "patience: 5s"),
        node("lab2", 600, "patience: 5s"),
    ]);
    sleep(Duration::from_secs(1));
    sh("ip link set lab1 nomaster");
    engine.end_by(libc::SIGKILL);
    let resumed = sandbox.run("resume r --set nodes=").exits(0);
    resumed.says("machines may still be working for the last engine");
    assert_eq!(starts().len(), 4, "{:?}", starts());
}

fn a_slurm_job_that_has_given_up_is_asked_for_again() {
    let node = SLURM.replace("cpus: 1", "cpus: 1, patience: 1s, env: {PAUSE: 15}");
    let (_sandbox, engine) = two_tasks(&[node]);
    signal(engine.pid(), libc::SIGSTOP);
    eventually("the job to end", || {
        sh("squeue -h").is_empty().then_some(())
    });
    signal(engine.pid(), libc::SIGCONT);
    engine
        .wait()
        .exits(0)
        .says("job 1 lost the engine for longer than its patience");
    assert_eq!(starts().len(), 4, "{:?}", starts());
    await_nothing_left();
}
