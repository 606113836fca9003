//! Segments that fail, and what becomes of the run.

use serde_json::json;

use super::*;

#[test]
fn a_failing_segment_is_reported_with_all_that_it_takes_to_repeat_it() {
    for (fault, reason) in [
        ("exit 9", "status 9"),
        ("echo done; exit", "not JSON"),
        (r#"echo '{"m": 1}'; exit"#, "`n`"),
        (r#"echo '{"n": NaN}'; exit"#, "NaN"),
        (r#"echo '[{"n": 1, "hetmr_error": "soft"}]'; exit"#, "soft"),
    ] {
        let script = format!(
            r#"if [ $ITEM = pear ]; then echo 'it is rotten' >&2; {fault}; fi; echo '{{"n": 1}}'"#
        );
        let keys = "each: {list: [apple, pear, plum]}, reduce: {n: sum}";
        let sandbox = shell(&script, keys, &[1]);
        let ended = sandbox.run("run p.yaml --out r").exits(3).says(reason);
        let ended = ended.says("pear").says("n0").says("it is rotten");
        let ended = ended.says("r/logs/segment-1.log").says("hetmr try ");
        assert!(
            sandbox
                .read("r/logs/segment-1.log")
                .contains("it is rotten")
        );
        assert!(!sandbox.path("r/result.json").exists());

        let line = ended.err.split("hetmr try ").nth(1).unwrap().lines().next();
        let again = sandbox.run(&format!("try {}", line.unwrap())).exits(3);
        again.says(reason).prints("it is rotten");
    }
}

#[test]
fn a_segment_is_tried_as_often_as_retries_allows_and_only_its_success_counts() {
    let script = r#"echo $ITEM.$HETMR_ATTEMPT >> "$HERE/ran"
        echo $HETMR_ATTEMPT > "$HETMR_OUT/$ITEM"; touch "$HETMR_OUT/$ITEM.$HETMR_ATTEMPT"
        echo '{"n": 1}'; [ $ITEM != 2 ] || [ $HETMR_ATTEMPT = 3 ]"#;
    let sandbox = shell(script, "items: 4, retries: 2, reduce: {n: sum}", &[2]);
    assert_eq!(result(sandbox.run(RUN)), json!({"n": 4}));
    assert_eq!(
        notes(&sandbox, "ran"),
        ["0.1", "1.1", "2.1", "2.2", "2.3", "3.1"]
    );
    assert_eq!(sandbox.read("r/outputs/2"), "3\n");
    assert_eq!(contents(&sandbox.path("r/outputs")).len(), 8);

    let sandbox = shell(script, "items: 4, retries: 1, reduce: {n: sum}", &[2]);
    sandbox.run(RUN).exits(3);
    assert!(!notes(&sandbox, "ran").contains(&"2.3".into()));
}

#[test]
fn max_failures_lets_so_many_fail_and_resume_tries_them_again() {
    let script = r#"[ -e "$HERE/mended" ] || [ $((ITEM % 10)) != 3 ] || exit 1
        echo $ITEM >> "$HERE/ran"; echo '{"n": 1}'"#;
    let keys = |most| format!("items: 30, max_failures: {most}, reduce: {{n: sum}}");
    shell(script, &keys(2), &[2])
        .run(RUN)
        .exits(3)
        .says("max_failures");

    let sandbox = shell(script, &keys(3), &[1, 1]);
    assert_eq!(result(sandbox.run(RUN)), json!({"n": 27}));
    let failed = [3, 13, 23].map(|n| json!({"segment": n, "item": n}));
    assert_eq!(sandbox.json("r/result.json")["failed"], json!(failed));
    sandbox.write("mended", "");
    assert_eq!(result(sandbox.run("resume r --json")), json!({"n": 30}));
    assert_eq!(notes(&sandbox, "ran").len(), 30);
}

#[test]
fn a_segment_that_hangs_times_out_whether_or_not_its_program_persists() {
    let once = r#"[ $ITEM != 1 ] || sleep 600; echo '{"n": 1}'"#;
    let worker = r#"while read -r line; do
        case $line in *'"start":1,'*) sleep 600; esac; echo '{"n": 1}' >&$HETMR_RESULT_FD; done"#;
    for (script, persistent) in [(once, false), (worker, true)] {
        let keys = "items: 4, timeout: 2s, retries: 0, max_failures: 1, reduce: {n: sum}";
        let sandbox = shell(script, &format!("{keys}, persistent: {persistent}"), &[1]);
        assert_eq!(
            result(sandbox.run(RUN).says("timed out after 2s")),
            json!({"n": 3})
        );
    }
}

#[test]
fn a_mended_script_keeps_the_finished_segments_only_if_that_is_asked_for() {
    let script = r#"[ $ITEM != 5 ] || exit 1; echo $ITEM >> "$HERE/ran"; echo '{"n": 1}'"#;
    let sandbox = shell(script, "items: 8, reduce: {n: sum}", &[1]);
    sandbox
        .run(&format!("{RUN} --set solver.order=natural"))
        .exits(3);
    sandbox.write("s.sh", sandbox.read("s.sh").replace("exit 1", "true"));
    sandbox.run("resume r --plan p.yaml").exits(2).says("s.sh");
    let resume = "resume r --plan p.yaml --accept-changes --json";
    sandbox
        .run(&format!("{resume} --set problem.segment=2"))
        .exits(2);
    assert_eq!(result(sandbox.run(resume)), json!({"n": 8}));
    assert_eq!(notes(&sandbox, "ran").len(), 8);
    assert_eq!(sandbox.json("r/result.json")["mixed"], true);
}

#[test]
fn outputs_that_clash_or_point_outside_fail_the_run() {
    let sandbox = shell(r#"echo $ITEM > "$HETMR_OUT/same.txt""#, "items: 2", &[1]);
    sandbox.run(RUN).exits(3).says("same.txt");

    let sandbox = shell(r#"ln -s "$HERE" "$HETMR_OUT/door""#, "items: 1", &[1]);
    sandbox.run(RUN).exits(3).says("is a link");
    assert!(!sandbox.path("r/outputs/door").exists());
}

#[test]
fn a_worker_that_answers_in_the_wrong_place_is_pointed_out() {
    let script = r#"while read -r line; do echo '{"n": 1}'; done"#;
    let sandbox = shell(script, "items: 9, persistent: true, reduce: {n: sum}", &[1]);
    let engine = sandbox.start(RUN);
    let notice = "n0-cpu: a worker waits for its second request, and has not answered its first";
    crate::sandbox::eventually("a notice", || engine.err().contains(notice).then_some(()));
    engine.end_by(libc::SIGINT).exits(130);
}

#[test]
fn a_workers_late_extra_line_fails_its_own_segment_and_shifts_no_answer() {
    for (item, work, pause) in [(0, 0.5, 0.05), (2, 1.5, 0.8)] {
        let sandbox = worker("[]", "items: 4, max_failures: 1, reduce: {n: sum}");
        let script = format!(
            r#"
import json, os, sys, time
for line in sys.stdin:
    n = json.loads(line)["start"]
    for seconds in [{work}, {pause}] if n == {item} else [0]:
        end = time.monotonic() + seconds
        while time.monotonic() < end: pass
        os.write(3, b'{{"n": %d}}\n' % n)
"#
        );
        sandbox.write("w.py", script);
        assert_eq!(result(sandbox.run(RUN)), json!({"n": 6 - item}));
        let failed = &sandbox.json("r/result.json")["failed"];
        assert_eq!(failed.as_array().unwrap().len(), 1, "{failed}");
    }
}

#[test]
fn behind_a_wrapper_it_fails_the_run_and_the_earlier_answers_are_dropped() {
    let script = r#"while read -r line; do n=${line#*:}; n=${n%%,*}
          echo "{\"n\": $n}" >&3
          [ $n != 5 ] || [ -e "$HERE/mended" ] || { sleep 0.1; printf '{}\n{}\n' >&3; }
        done | cat"#;
    let keys = "items: 10, persistent: true, cache: true, max_failures: 1, reduce: {n: sum}";
    let sandbox = shell(script, keys, &[1]);
    sandbox.edit("p.yaml", "nodes:", "solver: {order: natural}\nnodes:");
    (sandbox.run(RUN).exits(3)).says("may belong to other items");
    assert_eq!(sandbox.run("show r --json").json()["segments_done"], 0);
    sandbox.write("mended", "");
    let again = sandbox
        .run("run p.yaml --out s --from r --json")
        .exits(0)
        .json();
    assert!(again["result"]["n"] == 45 && again["items_computed"] == 10);
    assert_eq!(result(sandbox.run("resume r --json")), json!({"n": 45}));
    sandbox.run("verify r").exits(0);
}
