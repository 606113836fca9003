//! The cluster, as a test on its head sees it. Every process in /proc there is the test's own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::fixtures::{join_line, key_of};
use crate::sandbox::{Running, Sandbox, binary, eventually, is_gone, project};

pub const SSH: &str = "{name: s, ssh: lab1, gpus: none, cpus: 1}";
pub const SLURM: &str = "{name: q, slurm: {partition: p, nodes: 2}, gpus: none, cpus: 1}";
pub const MPI: &str = "{name: m, mpi: {hosts: [lab2, lab3]}, gpus: none, cpus: 1}";
pub const JOIN: &str = "{name: j, join: {listen: 'head:7700'}, gpus: none, cpus: 1}";

/// Runs `body` if this is a cluster; otherwise starts one, and the test called `path` in it.
pub fn enter(path: &str, body: fn()) {
    if std::env::var_os("CLUSTER").is_some() {
        return body();
    }
    let mut cluster = Command::new(project("tests/cluster/with-cluster"));
    cluster.arg(std::env::current_exe().unwrap());
    cluster.args([
        path.split_once("::").unwrap().1,
        "--exact",
        "--include-ignored",
        "--nocapture",
    ]);
    cluster
        .env("CLUSTER_HIDE", binary().parent().unwrap())
        .env_remove("TMPDIR");
    let output = cluster.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    print!("{printed}{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && printed.contains(" 1 passed"));
}

/// A path in the cluster's folder, which every machine sees.
pub fn shared(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("CLUSTER").unwrap()).join(name)
}

/// A `PATH` that starts with one of the systems that `install` has installed.
pub fn path_with(system: &str) -> String {
    format!("/var/tmp/hetmr-systems/{system}/bin:/usr/bin:/bin")
}

/// The ids of the relays.
pub fn relays() -> Vec<u32> {
    let is_relay = |pid: &u32| {
        fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.contains("\0relay\0"))
    };
    processes(&["hetmr"]).into_iter().filter(is_relay).collect()
}

/// What a line of shell prints.
pub fn sh(line: &str) -> String {
    let output = Command::new("sh").args(["-ec", line]).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8_lossy(&output.stdout).trim().into()
}

/// Joins `machine` to `engine`, as someone would who had copied the binary and the key there.
pub fn guest(sandbox: &Sandbox, engine: &Running, machine: &str) -> Running {
    let line = join_line(engine);
    guest_at(
        sandbox,
        &line,
        machine,
        line.split_once(" agent ").unwrap().1,
    )
}

pub fn guest_at(sandbox: &Sandbox, line: &str, machine: &str, addresses: &str) -> Running {
    if !shared("hetmr").exists() {
        fs::copy(binary(), shared("hetmr")).unwrap();
    }
    let mut on = Command::new(shared("on"));
    on.arg(machine)
        .arg(shared("hetmr"))
        .arg("agent")
        .args(addresses.split(' '));
    sandbox.spawn(on.env("HETMR_KEY", key_of(line)).env("HOME", "/root"))
}

/// The living processes that have one of `names`.
pub fn processes(names: &[&str]) -> Vec<u32> {
    let named = |entry: fs::DirEntry| {
        let name = fs::read_to_string(entry.path().join("comm")).ok()?;
        let pid = entry.file_name().to_str()?.parse().ok()?;
        (names.contains(&name.trim()) && !is_gone(pid)).then_some(pid)
    };
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(named)
        .collect()
}

/// Returns once no launched process, no job and no scratch folder is left.
pub fn await_nothing_left() {
    let launched = [
        "hetmr",
        "ssh",
        "srun",
        "slurmstepd",
        "mpirun",
        "orted",
        "prterun",
        "prted",
        "hydra_pmi_proxy",
        "kubectl",
        "work.sh",
    ];
    eventually("launched processes to go", || {
        processes(&launched).is_empty().then_some(())
    });
    eventually("the queue to empty", || {
        sh("squeue -h").is_empty().then_some(())
    });
    assert_eq!(sh(r#"find "$CLUSTER"/lab?/tmp -name 'hetmr-*'"#), "");
}

/// How many bytes have gone down the cable to `machine`.
pub fn bytes_sent_to(machine: &str) -> u64 {
    let table = fs::read_to_string("/proc/net/dev").unwrap();
    let row = table.split_once(&format!("{machine}:")).unwrap().1;
    row.split_whitespace().nth(8).unwrap().parse().unwrap()
}
