//! Each `mpirun` that can be installed.

use crate::faults::checksum_plan;
use crate::fixtures::*;
use crate::lab::*;
use crate::sandbox::Sandbox;

on_a_cluster! {
    debians_open_mpi_carries_a_run,
    open_mpi_5_carries_a_run,
    mpich_carries_a_run,
}

/// The binary and 30 MB go to two machines and back, one is started again, and a third is refused.
fn carries_a_run(path: &str, version: &str) {
    let printed = sh(&format!("PATH={path} mpirun --version"));
    assert!(printed.contains(version), "{printed}");
    println!(
        "{}",
        printed.lines().find(|line| line.contains(version)).unwrap()
    );
    let keys = format!("gpus: none, cpus: 1, vars: {{keep: 30000000}}, env: {{PATH: '{path}'}}");
    let node = format!("{{name: m, mpi: {{hosts: [root@lab1, lab2, stranger@lab3]}}, {keys}}}");
    let sandbox = Sandbox::new("");
    let sum = checksum_plan(&sandbox, 30_000_000, &node);
    let ended = sandbox.run("run p.yaml --out whole --json").exits(0);
    let summary = ended
        .says("lab3 of node m did not start: `mpirun ")
        .says("Permission denied")
        .json();
    assert_eq!(summary["result"]["sum"], sum);
    assert_eq!(workers(&summary), ["m-lab1-cpu", "m-lab2-cpu"]);
    sh(&format!(
        "cmp {} {}",
        sandbox.path("big").display(),
        sandbox.path("whole/outputs/3").display()
    ));
    await_nothing_left();

    sandbox.write(
        "p.yaml",
        sleeping(
            crate::faults::ENDLESS,
            &node.replace(", lab2, stranger@lab3", ""),
        ),
    );
    let engine = sandbox.start("run p.yaml --out r");
    await_work(&sandbox, "r", "m-lab1-cpu");
    crate::sandbox::signal(processes(&["mpirun", "prterun"])[0], libc::SIGKILL);
    sandbox.agent_pid("r", "m-lab1-cpu", 1);
    await_work(&sandbox, "r", "m-lab1-cpu");
    engine.end_by(libc::SIGKILL);
    await_nothing_left();
}

fn debians_open_mpi_carries_a_run() {
    carries_a_run("/usr/bin:/bin", "(Open MPI)");
}

fn open_mpi_5_carries_a_run() {
    carries_a_run(&path_with("openmpi5"), "(Open MPI) 5.");
}

fn mpich_carries_a_run() {
    carries_a_run(&path_with("mpich"), " 5.0.");
}
