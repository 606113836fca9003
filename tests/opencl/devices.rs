//! Listing and choosing OpenCL devices, and what is said of those that cannot work.

use super::{ACCELERATOR, GPU, Machine, ON_OPENCL};
use crate::sandbox::{self, sleep_result};

const SLEEP: &str = "kind: sleep, segments: 20, mean: 1ms";
const RADEON: [&str; 3] = [GPU, "-DVENDOR=0x1002", "-DNAME=\"Radeon\""];

#[test]
fn all_takes_each_gpu_and_accelerator_once_and_a_list_takes_anything() {
    let Some(mut machine) = Machine::bare() else {
        return;
    };
    machine.install("amd", &RADEON);
    machine.install("board", &[ACCELERATOR, "-DNAME=\"Arria\""]);
    machine.install("host", &["-DTYPE=2", "-DNAME=\"Xeon\""]);
    machine.install("mesa", &RADEON);
    let listed = machine.hetmr("devices").exits(0).out;
    let row = listed.lines().find(|row| row.contains("opencl 1")).unwrap();
    let words = ["Arria", "unused", "accelerator", "board"];
    assert!(words.iter().all(|word| row.contains(word)), "{listed}");

    machine.run(SLEEP, "cpus: 1, opencl: all").exits(0);
    assert_eq!(
        machine.agents(),
        ["local-cpu", "local-opencl0", "local-opencl1"]
    );
    machine.run(SLEEP, "cpus: none, opencl: [xeon, 3]").exits(0);
    assert_eq!(machine.agents(), ["local-opencl2", "local-opencl3"]);
    for (ids, refusal) in [
        (
            "[radeon]",
            "matches 0 (Radeon, by amd), 3 (Radeon, by mesa); give its number",
        ),
        (
            "[7]",
            "asks for OpenCL device 7, but it has only 0 (Radeon, by amd), 1 (Arria",
        ),
        ("[1, arria]", "lists OpenCL device 1 twice"),
    ] {
        machine
            .run(SLEEP, &format!("opencl: {ids}"))
            .exits(2)
            .says(refusal);
    }
    let unused = machine.run(SLEEP, "fpga_binary: bfs.aocx").exits(2);
    unused.says("add `opencl: all`");
    let unwatched = machine.run(SLEEP, "opencl: all, when: idle").exits(2);
    unwatched.says("cannot tell whether an OpenCL device is idle");
}

#[test]
fn a_plan_without_the_key_leaves_a_gpu_alone_and_says_so() {
    let Some(mut machine) = Machine::pretending(&RADEON) else {
        return;
    };
    let notice = "node local could also use Radeon through OpenCL; add `opencl: all`";
    machine.run(SLEEP, "cpus: 1").exits(0).says(notice);
    assert!(!machine.agents().contains(&"local-opencl0".into()));
    assert!(!machine.read("plan.yaml").contains("opencl"));
    assert!(
        !machine
            .run(SLEEP, "gpus: none")
            .exits(0)
            .err
            .contains("OpenCL")
    );
}

#[test]
fn a_card_that_cuda_has_is_not_taken_again_and_all_three_kinds_of_agent_agree() {
    let Some(mut machine) = Machine::bare() else {
        return;
    };
    machine
        .env
        .extend(crate::bfs::pretend_gpu(&machine.sandbox));
    machine.install("amd", &RADEON);
    machine.install("nvidia", &[GPU, "-DVENDOR=0x10de", "-DUUID_BYTE=7"]);
    let edges = (1..3000).map(|vertex| format!("{vertex} {}\n", vertex / 7));
    machine.sandbox.write("g", edges.collect::<String>());
    machine.agrees(
        "kind: bfs, graph: g",
        "cpus: 1, opencl: all",
        &["result.json"],
    );
    assert_eq!(
        machine.agents(),
        ["local-cpu", "local-gpu0", "local-opencl0"]
    );
    machine
        .run(SLEEP, "gpus: none, cpus: none, opencl: all")
        .exits(0);
    assert_eq!(machine.agents(), ["local-opencl0", "local-opencl1"]);
}

#[test]
fn a_runtime_that_crashes_hangs_or_is_missing_costs_only_its_own_devices() {
    let Some(mut machine) = Machine::pretending(&RADEON) else {
        return;
    };
    machine.install("crashing", &["-DCRASH"]);
    machine.install("hanging", &["-DHANG"]);
    machine
        .sandbox
        .write("vendors/missing.icd", "libmissing.so\n");
    let ended = machine.run(SLEEP, "gpus: none, cpus: none, opencl: all");
    let ended = (ended.exits(0))
        .says("the OpenCL runtime crashing is left out: it crashed while listing its devices")
        .says("hanging is left out: it did not list its devices in 20 s")
        .says("missing is left out: libmissing.so: cannot open");
    assert_eq!(ended.json()["result"], sleep_result(20));
    let unasked = machine.run(SLEEP, "cpus: 1").exits(0);
    assert!(!unasked.err.contains("left out"), "{}", unasked.err);
}

#[test]
fn a_failed_build_shows_the_log_and_the_others_go_on() {
    let Some(mut machine) = Machine::new().filter(|it| it.library.contains("pocl")) else {
        return;
    };
    let node = "opencl: [0], gpus: none, env: {POCL_EXTRA_BUILD_FLAGS: -Dcell=mis.take}";
    let ended = machine.run("kind: nqueens, size: 8", &format!("{node}, cpus: none"));
    ended
        .exits(2)
        .says("the compiler's log:")
        .says("expected ';'");
    machine
        .run("kind: nqueens, size: 8", &format!("{node}, cpus: 1"))
        .exits(0);
}

#[test]
fn a_device_that_lacks_memory_or_a_method_sits_out() {
    let Some(mut machine) = Machine::pretending(&[GPU, "-DMEMORY=1000000"]) else {
        return;
    };
    machine.sandbox.write("g", "1 2\n2 3\n");
    let ended = machine.run("kind: bfs, graph: g", ON_OPENCL).exits(2);
    ended.says("local-opencl0: a search of this graph needs 129 MiB");
    let ended = machine.run("kind: nqueens, size: 8, method: rows", ON_OPENCL);
    ended.exits(2).says("only by `method: split`");
}

#[test]
fn a_killed_agent_is_started_again() {
    let Some(mut machine) = Machine::new() else {
        return;
    };
    let line = machine.plan("kind: sleep, segments: 3000, mean: 1ms", ON_OPENCL);
    let running = machine.sandbox.spawn(&mut machine.command(&line));
    sandbox::signal(
        machine.sandbox.agent_pid("r1", "local-opencl0", 0),
        libc::SIGKILL,
    );
    assert_eq!(running.wait().exits(0).json()["result"], sleep_result(3000));
    machine.sandbox.agent_pid("r1", "local-opencl0", 1);
}

#[test]
fn a_command_is_bound_by_its_makers_variable_and_told_the_device() {
    let script = r#"echo "{\"seen\": \"$HETMR_DEVICE $HETMR_BACKEND $HETMR_VENDOR: $(env |
        grep -E '_VISIBLE_DEVICES|_DEVICE_ORDINAL|^ZE_' | sort | xargs)\"}""#;
    let uuid = "CUDA_VISIBLE_DEVICES=GPU-01010101-0101-0101-0101-010101010101";
    let amd =
        "CUDA_VISIBLE_DEVICES= GPU_DEVICE_ORDINAL=0 HIP_VISIBLE_DEVICES=0 ROCR_VISIBLE_DEVICES";
    let intel = "gpu opencl intel: CUDA_VISIBLE_DEVICES= ZE_AFFINITY_MASK=0";
    for (flags, env, seen) in [
        (&RADEON[..], "", format!("gpu opencl amd: {amd}=0")),
        (
            &RADEON,
            "ROCR_VISIBLE_DEVICES: '5,6', GPU_DEVICE_ORDINAL: 1",
            format!("gpu opencl amd: {amd}=6"),
        ),
        (&[GPU, "-DVENDOR=0x8086"], "", intel.into()),
        (
            &[GPU, "-DVENDOR=0x10de", "-DUUID_BYTE=1"],
            "",
            format!("gpu opencl nvidia: {uuid}"),
        ),
        (
            &[ACCELERATOR, "-DVENDOR=1"],
            "",
            "accelerator opencl : CUDA_VISIBLE_DEVICES=".into(),
        ),
    ] {
        let Some(mut machine) = Machine::pretending(flags) else {
            return;
        };
        machine.sandbox.write("tell.sh", script);
        let problem = "kind: command, run: [sh, tell.sh], inputs: [tell.sh], items: 1, \
                       devices: gpu, reduce: {seen: collect}";
        machine
            .run(problem, &format!("{ON_OPENCL}, env: {{{env}}}"))
            .exits(0);
        let told = machine.read("outputs/seen.jsonl");
        assert!(told.contains(&format!("{seen:?}")), "{told}");
    }
}
