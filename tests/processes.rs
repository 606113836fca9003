//! What programs leave running, and what happens when hetmr's own processes are killed or paused.

use std::fs;
use std::time::Duration;

use serde_json::json;

use crate::sandbox::{Sandbox, eventually, is_gone, signal, sleep_plan};

const RUN: &str = "run p.yaml --out r --json";
const NODE: &str = "{gpus: none, cpus: 2}";

/// A plan that runs a bash script, which knows the sandbox as `$HERE`.
fn bash(script: &str, keys: &str) -> Sandbox {
    let sandbox = Sandbox::new(&format!(
        "problem: {{kind: command, run: [bash, s.sh], inputs: [s.sh], {keys}}}\nnodes: [{NODE}]"
    ));
    let here = sandbox.path("");
    sandbox.write("s.sh", format!("HERE='{}'\n{script}", here.display()));
    sandbox
}

/// The process ids in the file `pids`, once there are `count`.
fn pids(sandbox: &Sandbox, count: usize) -> Vec<u32> {
    eventually("the programs to start", || {
        let text = fs::read_to_string(sandbox.path("pids")).ok()?;
        let pids: Vec<_> = text.lines().map(|line| line.parse().unwrap()).collect();
        (pids.len() >= count).then_some(pids)
    })
}

/// `root` and its descendants, parents first.
fn family(root: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{root}/task")).into_iter();
    let lists: String = (threads.flatten().flatten())
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    let below = (lists.split_whitespace()).flat_map(|child| family(child.parse().unwrap()));
    [root].into_iter().chain(below).collect()
}

fn arguments(pid: u32) -> String {
    fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default()
}

/// Kills `pids` so that none can react to the end of another.
fn kill_together(pids: &[u32]) {
    pids.iter().for_each(|&pid| signal(pid, libc::SIGSTOP));
    (pids.iter().rev()).for_each(|&pid| signal(pid, libc::SIGKILL));
}

fn pause(root: u32, seconds: u64) {
    let all = family(root);
    all.iter().for_each(|&pid| signal(pid, libc::SIGSTOP));
    std::thread::sleep(Duration::from_secs(seconds));
    all.iter().for_each(|&pid| signal(pid, libc::SIGCONT));
}

#[test]
fn outputs_that_are_written_in_the_background_arrive_whole() {
    let script = r#"out=$HETMR_OUT/$HETMR_ITEM late='sleep 0.5; seq 1000 >"$0"'
        case $HETMR_ITEM in
            0) seq 1000 > >(sleep 0.5; cat >"$out");;
            1) { sleep 0.5; seq 1000; } >"$out" 2>&1 & ;;
            2) nohup sh -c "$late" "$out" >/dev/null 2>&1 & ;;
            3) setsid sh -c "$late" "$out" >/dev/null 2>&1 & ;;
            4) cd /; setsid -f env -i sh -c "$late" "$out" >/dev/null 2>&1;;
            5) set -m; ( (sleep 0.5; seq 1000 >"$out") & ) >/dev/null 2>&1 & ;;
        esac"#;
    let sandbox = bash(script, "items: 6");
    let ended = sandbox.run(RUN).exits(0);
    assert!(!ended.err.contains("killed"), "{}", ended.err);
    let whole: String = (1..=1000).map(|n| format!("{n}\n")).collect();
    for item in 0..6 {
        assert_eq!(sandbox.read(&format!("r/outputs/{item}")), whole, "{item}");
    }
}

#[test]
fn a_result_passes_through_a_slow_filter_and_later_text_does_not_replace_it() {
    let script = r#"case $HETMR_ITEM in
            0) exec > >(sleep 0.5; cat);;
            1) (sleep 0.5; echo progress) & ;;
        esac
        echo '{"n": 1}'"#;
    let ended = bash(script, "items: 2, reduce: {n: sum}").run(RUN);
    assert_eq!(ended.exits(0).json()["result"], json!({"n": 2}));
}

#[test]
fn an_output_that_stays_open_fails_its_segment() {
    let script = r#"setsid sleep 600 >"$HETMR_OUT/a" 2>&1 & echo $! >"$HERE/pids""#;
    let sandbox = bash(script, "retries: 0");
    (sandbox.run(RUN).exits(3))
        .says("`sleep` still had the output `a` open for writing 10 s after the program exited");
    assert!(is_gone(pids(&sandbox, 1)[0]) && !sandbox.path("r/outputs/a").exists());
}

#[test]
fn any_other_leftover_is_killed_with_a_notice() {
    let sandbox = bash("setsid sleep 600 >/dev/null 2>&1 &", "timeout: 3s");
    (sandbox.run(RUN).exits(0)).says("segment 0 left `sleep` running, which was killed");
    assert!(sandbox.read("r/logs/segment-0.log").contains("was killed"));
}

#[test]
fn a_failed_attempt_leaves_nothing_that_could_write_into_the_next() {
    let script = r#"[ $HETMR_ATTEMPT = 1 ] || { ! kill -0 $(cat "$HERE/pids"); exit; }
        setsid sh -c 'echo $$ >"$0/pids"; exec sleep 600' "$HERE" &
        until [ -s "$HERE/pids" ]; do sleep 0.01; done; exit 1"#;
    bash(script, "retries: 1").run(RUN).exits(0);
}

#[test]
fn a_workers_answer_waits_for_its_open_outputs() {
    for last in ["", "exit"] {
        let script = format!(
            r#"while read -r line; do n=${{line#*:}}; n=${{n%%,*}}
                exec 4>"$HETMR_OUT/$n"; (sleep 0.5; echo whole >&4) & exec 4>&-
                echo '{{}}' >&3; {last}
            done"#
        );
        let sandbox = bash(&script, "items: 3, persistent: true");
        sandbox.run(RUN).exits(0);
        sandbox.run("verify r").exits(0);
        (0..3).for_each(|n| assert_eq!(sandbox.read(&format!("r/outputs/{n}")), "whole\n"));
    }
    let script = r#"while read -r _; do exec 4>"$HETMR_OUT/a"; echo '{}' >&3; done"#;
    let ended = bash(script, "persistent: true, timeout: 2s, retries: 0").run(RUN);
    ended.exits(3).says("`bash` still had the output `a` open");
}

#[test]
fn a_workers_answer_waits_for_its_background_jobs_but_not_for_idle_helpers() {
    let script = r#"exec 5> >(cat >/dev/null)
        while read -r line; do n=${line#*:}; n=${n%%,*}
            case $n in
                0) echo whole > >(sleep 0.5; cat >"$HETMR_OUT/$n");;
                1) (sleep 0.5; echo whole >"$HETMR_OUT/$n") & ;;
                2) setsid -f sh -c 'sleep 0.5; echo whole >"$0"' "$HETMR_OUT/$n";;
            esac
            echo '{}' >&3
        done"#;
    let sandbox = bash(script, "items: 3, persistent: true");
    let ended = sandbox.run(RUN).exits(0);
    assert!(!ended.err.contains("still running"), "{}", ended.err);
    (0..3).for_each(|n| assert_eq!(sandbox.read(&format!("r/outputs/{n}")), "whole\n"));

    let script = "while read -r _; do sleep 600 & echo '{}' >&3; done";
    (bash(script, "persistent: true, timeout: 2s")
        .run(RUN)
        .exits(0))
    .says("`sleep`, which a worker started for segment 0, was still running");
}

#[test]
fn commands_end_when_every_process_of_hetmr_is_killed_at_once() {
    let script = r#"sleep 150 & echo $! >>"$HERE/pids"
        setsid sh -c 'echo $$ >>"$0/pids"; exec sleep 150' "$HERE" &
        echo $$ >>"$HERE/pids"; exec env -i sleep 150"#;
    for keys in ["items: 2", "items: 2, persistent: true"] {
        let sandbox = bash(script, keys);
        let engine = sandbox.start(RUN);
        let programs = pids(&sandbox, 6);
        let scratch = fs::read_link(format!("/proc/{}/cwd", programs[0])).unwrap();
        // As `pkill -9 -f hetmr` would choose them.
        let mut own = family(engine.pid());
        own.retain(|&pid| arguments(pid).contains("hetmr"));
        kill_together(&own);
        eventually("the programs to end, and their folder to go", || {
            (programs.iter().all(|&pid| is_gone(pid)) && !scratch.exists()).then_some(())
        });
    }
}

#[test]
fn a_pause_does_not_count_against_a_timeout() {
    let work = r#"echo $$ >>"$HERE/pids"; until [ -e "$HERE/go" ]; do sleep 0.05; done"#;
    let worker = format!("while read -r _; do {work}; echo '{{}}' >&3; done");
    // With `setup`, the agent is behind a link, which allows 8 s of silence.
    for (script, keys, set, seconds) in [
        (work, "", "", 5),
        (&worker, "persistent: true", "--set nodes.0.setup=pwd", 10),
    ] {
        let sandbox = bash(script, &format!("timeout: 4s, retries: 0, {keys}"));
        let engine = sandbox.start(&format!("{RUN} {set}"));
        pids(&sandbox, 1);
        pause(engine.pid(), seconds);
        std::thread::sleep(Duration::from_millis(300));
        sandbox.write("go", "");
        engine.wait().exits(0);
        assert_eq!(sandbox.json("r/run.json")["legs"][0]["faults"], json!([]));
        assert_eq!(pids(&sandbox, 1).len(), 1);
    }
}

#[test]
fn a_resume_names_the_cpus_none_that_an_earlier_one_stored() {
    let plan = sleep_plan(1500, &[1.0, 1.0]).replace("n1, gpus: none", "b");
    let sandbox = Sandbox::new(&plan.replace("{HETMR", "{CUDA_VISIBLE_DEVICES: '', HETMR"));
    sandbox.run("run p.yaml --out r --for 200ms").exits(4);
    (sandbox.run("resume r --for 200ms --set nodes.b.cpus=none")).exits(4);
    (sandbox.run("resume r --for 200ms").exits(4))
        .says("node b has `cpus: none`")
        .says("`--set nodes.b.cpus=auto`");
    (sandbox.run("resume r --set nodes.b.cpus=auto").exits(0)).prints("b-cpu");
}
