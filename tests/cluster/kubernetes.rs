//! A real control plane, kubelet and containerd. It is slow to start, so each test does much.

use crate::faults::{ENDLESS, finish};
use crate::fixtures::*;
use crate::gridengine::{self, grid};
use crate::lab::*;
use crate::sandbox::{Sandbox, binary, eventually, project, signal};

on_a_cluster! {
    one_run_over_four_kinds_survives_a_deleted_pod_and_a_cancelled_job,
    pods_say_why_they_do_not_run_and_none_outlives_a_killed_engine,
}

pub fn start() {
    sh(&format!(
        "{} {}",
        project("tests/cluster/start-kubernetes"),
        binary().display()
    ));
}

fn kubectl(line: &str) -> String {
    sh(&format!(
        r#"export KUBECONFIG="$CLUSTER/kubernetes/config" PATH={}; kubectl {line}"#,
        path_with("kubernetes")
    ))
}

/// A node with `keys`, whose template has `spec`.
pub fn node(keys: &str, spec: &str, env: &str) -> String {
    let (config, path) = (shared("kubernetes/config"), path_with("kubernetes"));
    let env = format!(
        "{{KUBECONFIG: {}, PATH: '{path}', {env}}}",
        config.display()
    );
    let keys = format!(
        "{{image: 'localhost/box:1', template: {{spec: {{hostNetwork: true, {spec}}}}}, {keys}}}"
    );
    format!("{{name: k, kubernetes: {keys}, gpus: none, cpus: 1, env: {env}}}")
        .replace("hostNetwork: true, }", "hostNetwork: true}")
}

/// The machine may have few cores.
pub const SMALL: &str = "containers: [{resources: {requests: {cpu: 10m}}}]";

pub fn await_no_pod() {
    eventually("the pods to go", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        kubectl("get jobs,pods -o name").is_empty().then_some(())
    });
}

fn one_run_over_four_kinds_survives_a_deleted_pod_and_a_cancelled_job() {
    start();
    gridengine::start();
    // Each segment is slow until this file is there. Pods see it only through the template.
    let gate = shared("gate");
    std::fs::create_dir(&gate).unwrap();
    let env = format!("GATE: {}", gate.display());
    let mount = format!(
        "volumeMounts: [{{name: gate, mountPath: {}}}], resources",
        gate.display()
    );
    let volume = format!(
        "volumes: [{{name: gate, hostPath: {{path: {}}}}}]",
        gate.display()
    );
    let nodes = [
        format!("{{gpus: none, cpus: 1, env: {{{env}}}}}"),
        SSH.replace("cpus: 1", &format!("cpus: 1, env: {{{env}}}")),
        node(
            "pods: 2",
            &format!("{}, {volume}", SMALL.replace("resources", &mount)),
            &env,
        ),
        gridengine::node("time: 1h, renew: 1", &env),
    ];
    let sandbox = with_inputs(&nodes.join(", "));
    sandbox.edit("p.yaml", "items: 60", "items: 1000");
    let (path, refusal) = (path_with("kubernetes"), sandbox.path("refuse"));
    let wrapper = format!(
        "[ $1 = create ] && rm {} && exit 1\nPATH={path} exec kubectl \"$@\"\n",
        refusal.display()
    );
    script(&sandbox.path("bin/kubectl"), &wrapper);
    let wrapped = format!("{}:{path}", sandbox.path("bin").display());
    sandbox.edit("p.yaml", &path, &wrapped);
    // BusyBox has no `cksum`.
    sandbox.edit("work.sh", "cksum", "wc -c");
    sandbox.edit("work.sh", "$1 * 5000", "$1 * 50");
    sandbox.edit(
        "work.sh",
        r#"sleep "${PAUSE:-0}""#,
        r#"cd "${GATE:-.}"; [ -z "$GATE" ] || [ -e open ] || sleep 1; cd "$OLDPWD""#,
    );
    let engine = sandbox.start("run p.yaml --out r --json");
    let agents = [
        "local-cpu",
        "s-cpu",
        "k-pod0-cpu",
        "k-pod1-cpu",
        "g-lab2-cpu",
    ];
    agents
        .iter()
        .for_each(|agent| await_work(&sandbox, "r", agent));

    let pod = sandbox.json("r/agents/k-pod0-cpu.json")["processes"]
        .as_array()
        .unwrap()
        .len();
    assert_eq!(pod, 1);
    let pods = kubectl("get pods --sort-by=.metadata.name -o 'jsonpath={.items[*].metadata.name}'");
    let (first, second) = pods.split_once(' ').unwrap();
    // One of the replacements cannot be created at the first try.
    sandbox.write("refuse", "");
    kubectl(&format!("delete pod {first} --wait=false"));
    let eviction = format!(
        r#"{{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {{"name": "{second}"}}}}"#
    );
    kubectl(&format!(
        "create --raw /api/v1/namespaces/default/pods/{second}/eviction -f - <<E\n{eviction}\nE"
    ));
    grid("qdel -u root");
    for agent in &agents[2..] {
        sandbox.agent_pid("r", agent, 1);
        await_work(&sandbox, "r", agent);
    }
    assert!(!refusal.exists());
    // A dropped `kubectl exec` costs nothing.
    processes(&["kubectl"])
        .into_iter()
        .for_each(|pid| signal(pid, libc::SIGKILL));
    (0..3).for_each(|_| await_work(&sandbox, "r", "k-pod0-cpu"));
    assert_eq!(
        sandbox.json("r/agents/k-pod0-cpu.json")["processes"]
            .as_array()
            .unwrap()
            .len(),
        2
    );

    std::fs::write(gate.join("open"), "").unwrap();
    let ended = engine
        .wait()
        .exits(0)
        .says("pod0 is being replaced")
        .says("pod1 is being replaced");
    ended.says("has ended; submitting another");
    assert_as_local(&sandbox, "r");
    await_no_pod();
    gridengine::await_no_job();
    await_nothing_left();
}

fn pods_say_why_they_do_not_run_and_none_outlives_a_killed_engine() {
    start();
    let sandbox = Sandbox::new("");
    let usual = node("", SMALL, "");
    let cases = [
        (
            usual.replace(&path_with("kubernetes"), "/absent"),
            "did not start: cannot run `kubectl`: No such file",
        ),
        (
            node("context: stranger", SMALL, ""),
            r#"User "stranger" cannot create resource "jobs""#,
        ),
        (
            node("namespace: '--all; reboot'", SMALL, ""),
            "--all; reboot",
        ),
        (
            usual.replace("localhost/box", "localhost:1/absent"),
            "connection refused",
        ),
        (
            node("", "nodeSelecter: {}", ""),
            r#"unknown field "nodeSelecter""#,
        ),
        (
            node("gpus_per_pod: 1", SMALL, ""),
            "pod0 is pending: Unschedulable: 0/1 nodes are available: 1 Insufficient nvidia.com/gpu",
        ),
        (node("namespace: full", SMALL, ""), "exceeded quota"),
    ];
    kubectl("create namespace full; kubectl create quota none -n full --hard=pods=0");
    for (node, words) in cases {
        sandbox.write(
            "p.yaml",
            sleeping(100, &format!("{node}, {{gpus: none, cpus: 1}}")) + WAIT_FOR_ALL,
        );
        sandbox.run("run p.yaml").exits(0).says(words);
    }
    await_no_pod();

    let pending = node("gpus_per_pod: 1", SMALL, "").replace("name: k", "name: w");
    sandbox.write("p.yaml", sleeping(ENDLESS, &format!("{usual}, {pending}")));
    let engine = sandbox.start("run p.yaml --out r");
    await_work(&sandbox, "r", "k-pod0-cpu");
    assert_eq!(sh("ss -Hltnp | grep -c hetmr || :"), "0");
    engine.end_by(libc::SIGKILL);
    await_no_pod();

    // With the relay killed too, and no word of that, a pod ends when its patience does.
    sandbox.write(
        "p.yaml",
        sleeping(ENDLESS, &usual.replace("gpus:", "patience: 2s, gpus:")),
    );
    let engine = sandbox.start("resume r --plan p.yaml");
    await_work(&sandbox, "r", "k-pod0-cpu");
    signal(engine.pid(), libc::SIGSTOP);
    let relay = relays();
    relay.iter().for_each(|&pid| signal(pid, libc::SIGSTOP));
    (processes(&["kubectl"]).into_iter().chain(relay)).for_each(|pid| signal(pid, libc::SIGKILL));
    engine.end_by(libc::SIGKILL);
    await_no_pod();
    finish(&sandbox, None);
}
