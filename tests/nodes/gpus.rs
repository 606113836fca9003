//! How cards are named and numbered, against a stand-in for the driver.

use super::fixtures::build_driver;
use crate::sandbox::Sandbox;

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new(
        "problem: {kind: command, run: [sh, -c, 'echo \"{\\\"card\\\": {\\\"$CUDA_VISIBLE_DEVICES\\\": 1}}\"'], items: 4, reduce: {card: sum}}\n",
    );
    build_driver(&sandbox.path(""));
    sandbox
}

fn with_node(sandbox: &Sandbox, keys: &str, env: &str) {
    let (plan, folder) = (sandbox.read("p.yaml"), sandbox.path(""));
    let env = format!("{{LD_LIBRARY_PATH: '{}', {env}}}", folder.display());
    sandbox.write(
        "q.yaml",
        format!("{plan}nodes: [{{name: n, {keys}, env: {env}}}]"),
    );
}

/// The number and the start of the UUID of each card that `hetmr devices` lists.
fn listed(sandbox: &Sandbox, env: &str) -> Vec<String> {
    with_node(sandbox, "cpus: 1", env);
    let table = sandbox.run("devices q.yaml").exits(0).out;
    let card = |row: &str| {
        let words: Vec<_> = row.split_whitespace().collect();
        Some(format!(
            "{} {}",
            words[1],
            &words.iter().find(|word| word.len() == 41)?[..6]
        ))
    };
    table.lines().filter_map(card).collect()
}

#[test]
fn visible_devices_may_be_uuids_or_say_that_there_are_none() {
    let sandbox = sandbox();
    let visible = |value| listed(&sandbox, &format!("CUDA_VISIBLE_DEVICES: '{value}'"));
    assert_eq!(
        visible("GPU-a4a4a4a4,GPU-a1a1a1a1"),
        ["0 GPU-a4", "1 GPU-a1"]
    );
    assert_eq!(visible("MIG-b6b6b6b6"), ["0 MIG-b6"]);
    for none in ["NoDevFiles", ""] {
        assert!(visible(none).is_empty());
        sandbox.run("run q.yaml").exits(0).says("no GPU is visible");
    }
}

#[test]
fn a_card_is_bound_by_its_uuid_however_it_is_numbered() {
    let sandbox = sandbox();
    let (by_speed, by_bus) = (
        "CUDA_DEVICE_ORDER: FASTEST_FIRST",
        "CUDA_DEVICE_ORDER: PCI_BUS_ID",
    );
    assert_eq!(listed(&sandbox, by_speed)[1], "1 GPU-a5");
    assert_eq!(listed(&sandbox, by_bus)[1], "1 GPU-a1");
    for (gpu, order, card) in [
        ("1", by_speed, "a5"),
        ("1", by_bus, "a1"),
        ("GPU-a5", by_bus, "a5"),
    ] {
        with_node(&sandbox, &format!("cpus: none, gpus: [{gpu}]"), order);
        let result = sandbox.run("run q.yaml --json").exits(0).json()["result"]["card"].to_string();
        assert!(
            result.starts_with(&format!("{{\"GPU-{card}{card}")),
            "{result}"
        );
    }
}

#[test]
fn a_program_can_be_given_its_cards_number() {
    let sandbox = sandbox();
    let card = |visible: &str| {
        with_node(&sandbox, "cpus: none, gpus: [1]", visible);
        sandbox.run("run q.yaml --json --set problem.gpu_numbers=true")
    };
    for (visible, number) in [("", "1"), ("CUDA_VISIBLE_DEVICES: '2,5'", "5")] {
        let result = card(visible).exits(0).json()["result"]["card"].take();
        assert_eq!(Vec::from_iter(result.as_object().unwrap().keys()), [number]);
    }
    card("CUDA_VISIBLE_DEVICES: 'GPU-a4,GPU-a1'")
        .exits(2)
        .says("its card has no number");
}

#[test]
fn a_folder_of_stubs_hides_no_driver_and_stays_on_a_programs_path() {
    let sandbox = sandbox();
    std::fs::rename(sandbox.path("libcuda.so"), sandbox.path("libcuda.so.1")).unwrap();
    sandbox.write(
        "stubs/stub.c",
        "int cuDriverGetVersion() { return 34; } int cuGetErrorString() { return 34; }",
    );
    let mut compile = sandbox.command("cc".as_ref());
    assert!(
        compile
            .args("-shared stubs/stub.c -o stubs/libcuda.so".split(' '))
            .status()
            .unwrap()
            .success()
    );
    let path = format!("{0}stubs/:{0}", sandbox.path("").display());
    sandbox.edit("p.yaml", "$CUDA_VISIBLE_DEVICES", "$LD_LIBRARY_PATH");
    let mut run = sandbox.hetmr("run p.yaml --json");
    sandbox.write(
        "p.yaml",
        sandbox.read("p.yaml") + "nodes: [{cpus: none, gpus: [0]}]",
    );
    let ended = sandbox
        .spawn(run.env("LD_LIBRARY_PATH", &path))
        .wait()
        .exits(0);
    assert!(ended.json()["result"]["card"][&path].is_number());
}

#[test]
fn devices_tells_of_hidden_mig_instances_and_fails_with_no_device() {
    let sandbox = sandbox();
    let devices = |env: &str| {
        with_node(&sandbox, "cpus: none", env);
        sandbox.run("devices q.yaml")
    };
    let notice = "drivers before 570 show only one MIG instance";
    devices("OLD_DRIVER: 1, CUDA_VISIBLE_DEVICES: 'MIG-b6,MIG-b7'")
        .exits(0)
        .says(notice);
    for env in [
        "OLD_DRIVER: 1, CUDA_VISIBLE_DEVICES: MIG-b6",
        "CUDA_VISIBLE_DEVICES: 'MIG-b6,MIG-b7'",
    ] {
        assert!(!devices(env).exits(0).err.contains(notice));
    }
    devices("CUDA_VISIBLE_DEVICES: ''")
        .exits(2)
        .says("node n has no usable device");
}

#[test]
fn the_drivers_work_queues_are_limited_only_where_no_command_would_inherit_that() {
    const NAME: &str = "CUDA_DEVICE_MAX_CONNECTIONS";
    let sandbox = Sandbox::new(&crate::sandbox::sleep_plan(1_000_000, &[100.0]));
    let _engine = sandbox.spawn(sandbox.hetmr("run p.yaml --out r").env_remove(NAME));
    let agent = sandbox.agent_pid("r", "n0-cpu", 0);
    let variables = std::fs::read(format!("/proc/{agent}/environ")).unwrap();
    assert!(String::from_utf8_lossy(&variables).contains(&format!("{NAME}=4\0")));

    let plan = format!("problem: {{kind: command, run: [sh, -c, 'test -z \"${NAME}\"']}}");
    sandbox.write("q.yaml", plan);
    let engine = sandbox.spawn(sandbox.hetmr("run q.yaml").env_remove(NAME));
    engine.wait().exits(0);
}
