//! Files to and from a machine that shares none with the engine.

use std::fs;

use super::fixtures::*;
use super::join::{GUESTS, paste};
use crate::sandbox::{Ended, Sandbox};

fn run_with_a_guest(sandbox: &Sandbox, away: &Sandbox, line: &str) -> Ended {
    let engine = sandbox.start(line);
    let _guest = paste(away, &join_line(&engine), "--name a");
    engine.wait()
}

fn cached_bytes(away: &Sandbox) -> u64 {
    let entries = fs::read_dir(away.path("cache/hetmr/files"))
        .unwrap()
        .flatten();
    entries.map(|entry| entry.metadata().unwrap().len()).sum()
}

#[test]
fn inputs_go_out_and_outputs_logs_and_records_come_home_but_never_the_key() {
    let (sandbox, away) = (with_inputs(GUESTS), Sandbox::new(""));
    let engine = sandbox.start("run p.yaml --out r");
    let line = join_line(&engine);
    let key = key_of(&line);
    paste(&away, &line, "--name a").wait().exits(0);
    engine.wait().exits(0);
    assert_as_local(&sandbox, "r");
    let sizes =
        ["work.sh", "my data/numbers", "r/inputs.json"].map(|name| sandbox.read(name).len() as u64);
    assert_eq!(cached_bytes(&away), sizes.iter().sum::<u64>());
    let mut grep = sandbox.command("grep".as_ref());
    sandbox
        .spawn(grep.args(["-r", "segment 59 ran on", "r/logs"]))
        .wait()
        .exits(0);
    assert!(
        sandbox
            .read("r/agents/g-a-cpu.json")
            .contains("busy_seconds")
    );
    assert_unseen(&sandbox, &key);
}

#[test]
fn a_cache_stays_within_its_limit_and_refuses_a_file_beyond_it() {
    let node = GUESTS.replace("cpus: 1", "cpus: 1, env: {HETMR_CACHE_LIMIT: 1MB}");
    let run = r#"[sh, -c, 'echo "{\"bytes\": $(wc -c <"$0")}"', '{item}']"#;
    let problem =
        format!("{{kind: command, run: {run}, each: {{files: '*.bin'}}, reduce: {{bytes: sum}}}}");
    let (sandbox, away) = (
        Sandbox::new(&format!("problem: {problem}\nnodes: [{node}]")),
        Sandbox::new(""),
    );
    (0..40).for_each(|n| sandbox.write(&format!("{n}.bin"), vec![n; 100_000]));
    let engine = sandbox.start("run p.yaml --json");
    paste(&away, &join_line(&engine), "").wait().exits(0);
    assert_eq!(engine.wait().exits(0).json()["result"]["bytes"], 4_000_000);
    assert!((100_000..=1_000_000).contains(&cached_bytes(&away)));

    sandbox.write(
        "p.yaml",
        sandbox
            .read("p.yaml")
            .replace("1MB", "50kB, HETMR_CACHE: other")
            .replace("cpus: 1", "cpus: 1, required: true"),
    );
    run_with_a_guest(&sandbox, &away, "run p.yaml")
        .exits(3)
        .says("larger than the cache");
}
