//! Persistent programs.

use super::*;

/// A worker that runs `body` for each `$line`, where `$n` is the segment and `answer X` answers.
fn worker(before: &str, body: &str, mut more: Value) -> Fixture {
    more["persistent"] = true.into();
    let script = format!(
        r#"answer() {{ printf '{{"v": %s}}\n' "$1" >&$HETMR_RESULT_FD; }}; {before}
        while read -r line; do n=${{line#*:}}; n=${{n%%,*}}; {body}; done
        echo bye > {{node.here}}/end"#
    );
    Fixture::new(&script, more)
}

#[test]
fn one_worker_answers_every_line_and_is_told_when_they_end() {
    let more = json!({"each": {"list": ["a\n\"", "1e-4", "c"]}, "segment": 2});
    let fixture = worker("", r#"echo "stray $n"; answer "[$$, $line]""#, more);
    let mut lane = fixture.lane();
    let (first, second) = (lane.output(0), lane.value(1));
    let (pid, request) = (&first.rows[0].2[0], &first.rows[0].2[1]);
    assert_eq!(request["items"].to_string(), r#"["a\n\"",1e-4]"#);
    assert_eq!(
        ["segment", "start", "end"].map(|key| second[1][key].clone()),
        [1, 2, 3]
    );
    assert!(request["seed"].is_u64() && request["out"].is_string() && *pid == second[0]);
    assert_eq!(
        (&*first.logs[0].name, &*first.logs[0].text),
        ("worker-desk-cpu.log", "stray 0\n")
    );
    drop(lane);
    assert_eq!(fixture.note("end"), "bye");
}

#[test]
fn a_worker_is_started_again_after_each_way_of_failing() {
    let body = r#"case $n in
        0) echo oh >&2; exit 4;;
        1) printf '{"v": 1}\n{"v": 2}\n' >&3;;
        2) echo '{' >&3; read -r line; echo '"v": 0}' >&3;;
        3) answer 3; exit;;
        *) answer $n;;
    esac"#;
    let fixture = worker("", body, json!({"items": 5}));
    let mut lane = fixture.lane();
    for (words, segment) in [
        "before it answered, it exited with status 4",
        "not asked for",
        "not JSON",
    ]
    .into_iter()
    .zip(0..)
    {
        assert!(lane.failure(segment).reason.contains(words), "{words}");
        assert_eq!(lane.value(4), 4);
    }
    // One that retires between segments costs no attempt.
    assert_eq!([3, 3, 4].map(|segment| lane.value(segment)), [3, 3, 4]);
}

#[test]
fn no_answer_counts_of_a_worker_that_answers_for_each_item() {
    let body = "for item in 1 2; do sleep 0.1; answer $item; done";
    let fixture = worker("", body, json!({"items": 4, "segment": 2}));
    assert!(fixture.lane().failure(0).reason.contains("not asked for"));
}

#[test]
fn a_slow_start_does_not_count_against_the_timeout() {
    let body = "[ $n = 0 ] || sleep 600; answer $n";
    let fixture = worker("sleep 2.2", body, json!({"items": 2, "timeout": "2s"}));
    let mut lane = fixture.lane();
    assert_eq!(lane.value(0), 0);
    assert_eq!(lane.failure(1).reason, "it timed out after 2s");
}

#[test]
fn the_workers_log_is_cut_once_and_only_at_its_limit() {
    // The last bytes are kept for the note.
    for (bytes, is_whole) in [(524_240, true), (524_288, false)] {
        let body = format!("head -c {bytes} /dev/zero | tr '\\0' x; answer 1");
        let fixture = worker("", &body, json!({}));
        let mut lane = fixture.lane();
        let logs = [0; 2].into_iter().flat_map(|at| lane.output(at).logs);
        let log: String = logs.map(|log| log.text).collect();
        assert_eq!(log == "x".repeat(2 * bytes), is_whole);
        assert!(log.len() <= 1 << 20 && log.matches("is cut").count() == usize::from(!is_whole));
    }
}

#[test]
fn a_request_larger_than_a_pipe_meets_a_worker_that_prints_first() {
    let script =
        r#"head -c 3000000 /dev/zero; echo "{\"v\": $(head -n 1 | tr -cd , | wc -c)}" >&3"#;
    let fixture = Fixture::new(
        script,
        json!({"items": 100_000, "segment": 100_000, "persistent": true}),
    );
    let mut lane = fixture.lane();
    let harvests = [lane.output(0), lane.output(0), lane.output(0)];
    assert_eq!(harvests[2].rows[0].2, 99_999 + 5);
    let logs = harvests.iter().flat_map(|output| &output.logs);
    let log: String = logs.map(|log| &*log.text).collect();
    assert!(log.len() <= 1 << 20 && log.ends_with("a log holds 1 MiB]\n"));
}
