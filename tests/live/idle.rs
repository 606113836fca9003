//! `when: idle`, against stand-ins for the driver and its management library.

use std::path::Path;

use super::*;
use crate::nodes::fixtures::build_driver;
use crate::sandbox::project;

/// Each test has a card of its own, since runs claim one for the whole machine.
fn on_card(card: u32) -> Sandbox {
    let sandbox = job(
        &format!("echo $$ >>\"$ON_CARD\"\n{GATED}"),
        1,
        "retries: 0",
        &["NODE"],
    );
    let here = sandbox.path("").display().to_string();
    let env = format!("{{LD_LIBRARY_PATH: '{here}', ON_CARD: '{here}card'}}");
    let node = format!("{{name: n, gpus: [{card}], cpus: none, when: idle, env: {env}}}");
    sandbox.edit("p.yaml", "NODE", &node);
    build_driver(&sandbox.path(""));
    let mut compile = sandbox.command(Path::new("cc"));
    compile.args([
        "-shared",
        "-fPIC",
        &project("tests/live/nvml.c"),
        "-o",
        "libnvidia-ml.so.1",
    ]);
    sandbox.spawn(&mut compile).wait().exits(0);
    sandbox
}

#[test]
fn it_waits_for_the_card_leaves_it_to_others_and_comes_back() {
    let (sandbox, other) = (on_card(0), format!("{}\n", std::process::id()));
    sandbox.write("card", &other);
    let engine = sandbox.start("run p.yaml --out r");
    await_status(&sandbox, "r", "n-gpu0", "waiting");
    assert!(lines(&sandbox, "starts").is_empty());
    sandbox.write("card", "");
    await_running(&sandbox, "n-gpu0", 1);
    let own = lines(&sandbox, "card")[0].parse().unwrap();
    sandbox.write("card", &other);
    await_status(&sandbox, "r", "n-gpu0", "waiting");
    assert!(crate::sandbox::is_gone(own));
    for name in ["card", "go"] {
        sandbox.write(name, "");
    }
    engine
        .wait()
        .exits(0)
        .says("released its GPU")
        .says("resumed work");
    assert_eq!(lines(&sandbox, "starts").len(), 2);
}

#[test]
fn two_runs_that_wait_for_one_card_take_turns() {
    let sandbox = on_card(1);
    let engines = ["r", "s"].map(|out| sandbox.start(&format!("run p.yaml --out {out}")));
    await_lines(&sandbox, "starts", 1);
    // Long enough for either to have noticed the other.
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(lines(&sandbox, "starts").len(), 1);
    sandbox.write("go", "");
    for engine in engines {
        assert!(!engine.wait().exits(0).err.contains("released its GPU"));
    }
}
