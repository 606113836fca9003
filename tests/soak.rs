//! A long run whose agents are killed at random. `HETMR_SOAK_SECONDS` says how long.

use std::fs;
use std::time::{Duration, Instant};

use rand::{Rng, SeedableRng};

use crate::sandbox::{Sandbox, signal, sleep_result};

const AGENTS: u32 = 16;
const SEGMENTS: u64 = 20_000_000;

/// Its anonymous memory in kB, and its open files.
fn usage(pid: u32) -> (u64, usize) {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let (_, rest) = status.split_once("RssAnon:").unwrap();
    let kb = rest.split_whitespace().next().unwrap().parse().unwrap();
    (kb, fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count())
}

#[test]
fn memory_and_open_files_stay_level_while_agents_are_killed() {
    let seconds = std::env::var("HETMR_SOAK_SECONDS").map_or(8, |text| text.parse().unwrap());
    let node =
        |at| format!("{{name: n{at}, gpus: none, cpus: 1, env: {{HETMR_SLEEP_SPEED: {at}}}}}");
    let nodes = Vec::from_iter((1..=AGENTS).map(node)).join(", ");
    let sandbox = Sandbox::new(&format!(
        "problem: {{kind: sleep, segments: {SEGMENTS}, mean: 50ms, costs: peaked}}\nnodes: [{nodes}]"
    ));
    let engine = sandbox.start("run p.yaml --out r");
    let (mut rng, began) = (rand_pcg::Pcg64::seed_from_u64(0), Instant::now());
    let (mut killed, mut samples) = (vec![Vec::<Instant>::new(); AGENTS as usize], Vec::new());
    while began.elapsed().as_secs() < seconds {
        std::thread::sleep(Duration::from_secs(1));
        samples.push(usage(engine.pid()));
        let at = rng.random_range(0..killed.len());
        // One that dies again and again with no work between is rightly set aside.
        if killed[at]
            .last()
            .is_none_or(|last| last.elapsed().as_secs() > 45)
        {
            signal(
                sandbox.agent_pid("r", &format!("n{}-cpu", at + 1), killed[at].len()),
                libc::SIGKILL,
            );
            killed[at].push(Instant::now());
        }
    }
    let ended = engine.end_by(libc::SIGTERM).exits(4);
    assert!(
        ended.err.contains("is started again") && !ended.err.contains("set aside"),
        "{}",
        ended.err
    );

    let most = |part: &[(u64, usize)]| {
        part.iter()
            .fold((0, 0), |x, y| (y.0.max(x.0), y.1.max(x.1)))
    };
    let quarters: Vec<_> = samples
        .chunks(samples.len().div_ceil(4))
        .map(most)
        .collect();
    println!(
        "{} kills; the most kB and open files in each quarter: {quarters:?}",
        killed.concat().len()
    );
    let (early, late) = (quarters[0], most(&quarters));
    assert!(
        late.0 < early.0 + 4096 && late.1 < early.1 + 6,
        "{quarters:?}"
    );
    let resumed = sandbox
        .run("resume r --set problem.mean=1ns --json")
        .exits(0);
    assert_eq!(resumed.json()["result"], sleep_result(SEGMENTS));
}
