//! Cut cables, killed processes and large files.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::fixtures::*;
use crate::lab::*;
use crate::sandbox::{Running, Sandbox, eventually, is_gone, signal, sleep_result};

on_a_cluster! {
    a_cable_that_is_cut_for_20_s_costs_no_answer_and_no_agent,
    launched_agents_leave_within_a_minute_of_losing_the_engine,
    a_killed_ssh_is_started_again_and_finds_its_agents,
    a_killed_engine_leaves_nothing_and_resumes,
    a_gigabyte_goes_to_two_nodes_once_in_little_memory,
    files_on_a_slow_link_hold_up_no_heartbeat,
}

/// More than any test waits for. [`finish`] does the rest quickly.
pub const ENDLESS: u64 = 2_000_000;

/// Stops `engine`, has the run finished on the head, and checks its result.
pub fn finish(sandbox: &Sandbox, engine: Option<Running>) {
    drop(engine.map(|engine| engine.end_by(libc::SIGTERM).exits(4)));
    await_nothing_left();
    let resumed = sandbox.run("resume r --set nodes= --set problem.mean=1us --json");
    assert_eq!(resumed.exits(0).json()["result"], sleep_result(ENDLESS));
}

/// Each kind, and all on lab1 but one.
const ON_LAB1: &str = "{name: s, ssh: lab1, gpus: none, cpus: 1}, {name: t, ssh: lab2, gpus: none, cpus: 1},
    {name: m, mpi: {hosts: [lab1]}, gpus: none, cpus: 1}, {name: q, slurm: {args: [-w, lab1]}, gpus: none, cpus: 1}";
const AGENTS: [&str; 4] = ["s-cpu", "m-lab1-cpu", "q-lab1-cpu", "t-cpu"];

fn a_cable_that_is_cut_for_20_s_costs_no_answer_and_no_agent() {
    let sandbox = Sandbox::new(&sleeping(ENDLESS, &format!("{ON_LAB1}, {JOIN}")));
    let engine = sandbox.start("run p.yaml --out r");
    let guest = guest(&sandbox, &engine, "lab1");
    let all_work = || {
        (AGENTS.iter().chain(&["j-lab1-cpu"])).for_each(|agent| await_work(&sandbox, "r", agent))
    };
    all_work();
    // Packets vanish, and neither end sees its interface go down.
    sh("ip link set lab1 nomaster");
    sleep(Duration::from_secs(20));
    await_words(&engine, "no data was received for 9 s");
    sh("ip link set lab1 master switch");
    all_work();
    let faults = sandbox.json("r/run.json")["legs"][0]["faults"].take();
    assert_eq!(faults, serde_json::json!([]));
    assert!(!engine.err().contains("did not answer"));
    guest.end_by(libc::SIGTERM).exits(4);
    finish(&sandbox, Some(engine));
}

fn launched_agents_leave_within_a_minute_of_losing_the_engine() {
    let sandbox = Sandbox::new(&sleeping(ENDLESS, ON_LAB1));
    let engine = sandbox.start("run p.yaml --out r");
    AGENTS
        .iter()
        .for_each(|agent| await_work(&sandbox, "r", agent));
    let network = |pid: &u32| std::fs::read_link(format!("/proc/{pid}/ns/net")).ok();
    let lab1 = network(&sh(r#"cat "$CLUSTER/lab1/pid""#).parse().unwrap());
    let mut there = processes(&["hetmr"]);
    there.retain(|pid| network(pid) == lab1);
    assert_eq!(there.len(), 9);
    sh("ip link set lab1 nomaster");
    let cut = Instant::now();
    eventually("lab1 to empty", || {
        there.iter().all(|&pid| is_gone(pid)).then_some(())
    });
    println!("the last left after {:.0?}", cut.elapsed());
    assert!(cut.elapsed() < Duration::from_secs(60));
    sh("ip link set lab1 master switch");
    finish(&sandbox, Some(engine));
}

fn a_killed_ssh_is_started_again_and_finds_its_agents() {
    let by_ssh = "{name: q, ssh: lab2, slurm: {args: [-w, lab3]}, gpus: none, cpus: 1}";
    let sandbox = Sandbox::new(&sleeping(ENDLESS, &[SSH, by_ssh].join(", ")));
    let engine = sandbox.start("run p.yaml --out r");
    let agents = ["s-cpu", "q-lab3-cpu"];
    let before = agents.map(|agent| sandbox.agent_pid("r", agent, 0));
    (processes(&["ssh"]).into_iter()).for_each(|ssh| signal(ssh, libc::SIGKILL));
    await_words(&engine, "node s is unreachable");
    await_words(&engine, "node q is unreachable");
    for agent in agents {
        (0..5).for_each(|_| await_work(&sandbox, "r", agent));
    }
    assert!(!before.into_iter().any(is_gone));
    assert_eq!(sh("squeue -h -o %i"), "1");
    finish(&sandbox, Some(engine));
}

fn a_killed_engine_leaves_nothing_and_resumes() {
    let queued = "{name: w, ssh: lab2, slurm: {args: [--begin=now+1hour]}}";
    let sandbox = with_inputs(
        &[SSH, SLURM, MPI, queued]
            .join(", ")
            .replace("cpus: 1", "cpus: 1, env: {PAUSE: 1}"),
    );
    let engine = sandbox.start("run p.yaml --out r");
    await_words(&engine, "is waiting in the queue");
    sandbox.await_segments("r", 10);
    engine.end_by(libc::SIGKILL);
    await_nothing_left();
    sandbox.run("resume r").exits(0);
    assert_eq!(sh("squeue -h"), "");
    await_nothing_left();
    assert_as_local(&sandbox, "r");
}

pub fn checksum_plan(sandbox: &Sandbox, bytes: u64, nodes: &str) -> u64 {
    let run = r#"[sh, -c, 'head -c "$2" big >"$0/$1"; echo "{\"sum\": $(cksum <big | cut -d" " -f1)}"', '{out}', '{start}', '{node.keep}']"#;
    let problem = format!(
        "{{kind: command, run: {run}, items: 4, segment: 1, inputs: [big], reduce: {{sum: sum}}}}"
    );
    sandbox.write(
        "p.yaml",
        format!("problem: {problem}\nnodes: [{nodes}]\n{WAIT_FOR_ALL}"),
    );
    let big = sandbox.path("big");
    4 * sh(&format!(
        "head -c {bytes} /dev/urandom | tee {} | cksum | cut -d' ' -f1",
        big.display()
    ))
    .parse::<u64>()
    .unwrap()
}

fn a_gigabyte_goes_to_two_nodes_once_in_little_memory() {
    let nodes = [
        SSH,
        "{name: q, slurm: {args: [-w, lab2]}, gpus: none, cpus: 1}",
    ]
    .join(", ");
    let sandbox = Sandbox::new("");
    let sum = checksum_plan(
        &sandbox,
        1_000_000_000,
        &nodes.replace("cpus: 1", "cpus: 1, vars: {keep: 0}"),
    );
    for expected in [1_000_000_000..1_200_000_000, 0..1_000_000] {
        let before = ["lab1", "lab2"].map(bytes_sent_to);
        let (engine, mut peaks_kb) = (sandbox.start("run p.yaml --out r --json"), BTreeMap::new());
        while !is_gone(engine.pid()) {
            for pid in processes(&["hetmr", "ssh", "srun"]) {
                let status =
                    std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
                let peak = status
                    .split_once("VmHWM:")
                    .and_then(|(_, rest)| rest.split_whitespace().next());
                peaks_kb.extend(peak.map(|kb| (pid, kb.parse::<u64>().unwrap())));
            }
            sleep(Duration::from_millis(20));
        }
        let summary = engine.wait().exits(0).json();
        assert_eq!(
            (&summary["result"]["sum"], workers(&summary).len()),
            (&sum.into(), 2)
        );
        let sent = [
            bytes_sent_to("lab1") - before[0],
            bytes_sent_to("lab2") - before[1],
        ];
        let peak_mb = peaks_kb.values().max().unwrap() * 1024 / 1_000_000;
        println!(
            "sent {sent:?} bytes; the largest of {} processes took {peak_mb} MB",
            peaks_kb.len()
        );
        assert!(sent.iter().all(|bytes| expected.contains(bytes)) && peak_mb < 128);
        std::fs::remove_dir_all(sandbox.path("r")).unwrap();
    }
}

fn files_on_a_slow_link_hold_up_no_heartbeat() {
    let sandbox = Sandbox::new("");
    let sum = checksum_plan(
        &sandbox,
        12_000_000,
        &SSH.replace("cpus: 1", "cpus: 4, vars: {keep: 4000000}"),
    );
    sandbox.run("devices p.yaml").exits(0);
    // 1 MB/s each way, behind a queue that could hold every byte.
    let slow = "root tbf rate 8mbit burst 32k limit 50m";
    sh(&format!(
        r#"tc qdisc add dev lab1 {slow}; "$CLUSTER/on" lab1 tc qdisc add dev eth0 {slow}"#
    ));
    assert_eq!(
        sandbox.run("run p.yaml --out r --json").exits(0).json()["result"]["sum"],
        sum
    );
    assert_eq!(
        sandbox.json("r/run.json")["legs"][0]["faults"],
        serde_json::json!([])
    );
}
