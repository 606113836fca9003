//! What users of similar tools have met.

use serde_json::json;

use super::*;
use crate::sandbox::{eventually, is_gone};

#[test]
fn fifty_megabytes_before_the_result_are_cut_from_the_log_and_never_held() {
    let script = r#"yes 'a line of chatter' | head -c 50000000 >&$ITEM; echo
        awk '/VmHWM/ {print "{\"agent_kb\": " $2 "}"}' /proc/$PPID/status"#;
    let keys = "items: {first: 1, last: 2}, reduce: {agent_kb: max}";
    let sandbox = shell(script, keys, &[1]);
    assert!(result(sandbox.run(RUN))["agent_kb"].as_u64().unwrap() < 45_000);
    for segment in 0..2 {
        let log = sandbox.read(&format!("r/logs/segment-{segment}.log"));
        assert!(log.len() <= 1 << 20 && log.contains("bytes are cut here"));
        assert!(log.starts_with("a line of chatter\n") && log.contains("agent_kb"));
    }
}

#[test]
fn grandchildren_that_ignore_sigterm_go_however_the_engine_does() {
    let script = r#"trap '' TERM INT HUP
        sleep 600 & echo $! >> "$HERE/pids"
        setsid sh -c 'echo $$ >> "$0/pids"; exec sleep 600' "$HERE" &
        echo $$ >> "$HERE/pids"; wait"#;
    for (signal, code) in [(libc::SIGINT, Some(130)), (libc::SIGKILL, None)] {
        let sandbox = shell(script, "items: 1", &[1]);
        let engine = sandbox.start(RUN);
        eventually("them", || notes(&sandbox, "pids").len().checked_sub(3));
        assert_eq!(engine.end_by(signal).code, code);
        for pid in notes(&sandbox, "pids") {
            eventually("their end", || is_gone(pid.parse().unwrap()).then_some(()));
        }
    }
}

#[test]
fn a_sum_of_floats_has_the_same_bits_on_1_2_and_5_agents() {
    same_bits_on_1_2_and_5_agents(20_000, 38_000.0);
}

#[test]
#[ignore = "takes minutes"]
fn so_has_1_9_summed_two_million_times() {
    same_bits_on_1_2_and_5_agents(2_000_000, 3_800_000.0);
}

fn same_bits_on_1_2_and_5_agents(items: u64, sum: f64) {
    // Added in turn, the floats come to something else.
    assert_ne!((0..items).map(|_| 1.9).sum::<f64>(), sum);
    let keys = format!("items: {items}, segment: 1, persistent: true, reduce: {{x: sum}}");
    let files = [1, 2, 5].map(|agents| {
        let sandbox = shell("", &keys, &vec![1; agents]);
        let worker = "import os, sys\nfor _ in sys.stdin: os.write(3, b'{\"x\": 1.9}\\n')";
        sandbox.write("s.sh", worker);
        let ended = sandbox.run(&format!("{RUN} --set problem.run.0=python3"));
        assert_eq!(result(ended)["x"].as_f64(), Some(sum));
        sandbox.read("r/result.json")
    });
    assert!(files.iter().all(|file| *file == files[0]));
}

#[test]
fn a_node_that_lacks_a_library_is_set_aside_and_the_run_completes() {
    let script = r#"[ $NODE = n1 ] && { echo 'libfoo.so.1: cannot open' >&2; exit 127; }
        until [ -s "$HERE/failed" ]; do sleep 0.01; done
        sleep 0.01; echo "{\"n\": $ITEM}""#;
    let script = format!("[ $NODE = n1 ] && echo >> \"$HERE/failed\"\n{script}");
    for retries in [0, 1] {
        let keys = format!("items: 60, retries: {retries}, reduce: {{n: sum}}");
        let ended = shell(&script, &keys, &[1, 2]).run(RUN);
        let ended = ended.says("n1").says("is disabled").says("libfoo.so.1");
        assert_eq!(result(ended), json!({"n": 59 * 60 / 2}));
    }
}
