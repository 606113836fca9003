//! Programs that run once a segment.

use std::sync::Mutex;

use hetmr_schemas::device::Gpu;

use super::*;

#[test]
fn a_program_is_told_its_segment_in_arguments_and_variables() {
    let script = r#"echo "{\"v\": \"{start} {end} {last} $HETMR_START $HETMR_END $HETMR_SEGMENT \
$HETMR_ATTEMPT $((HETMR_SEED - {seed})) $HETMR_THREADS [${CUDA_VISIBLE_DEVICES-unset}] $TO\"}""#;
    let more = json!({"items": {"first": 1, "last": 7}, "segment": 5, "env": {"TO": "to {last}"}});
    assert_eq!(
        Fixture::new(script, more).lane().value(1),
        "6 8 7 6 8 1 1 0 1 [] to 7"
    );
}

#[test]
fn a_gpu_has_one_lane_which_sees_that_card_alone() {
    let fixture = Fixture::new(r#"echo "{\"v\": \"$CUDA_VISIBLE_DEVICES\"}""#, json!({}));
    let gpu = Device::Gpu(Gpu {
        index: 3,
        uuid: "GPU-1234".into(),
        model: "gpu".into(),
        capability: [8, 0],
        multiprocessors: 100,
        memory_bytes: 8 << 30,
        driver: String::new(),
    });
    let program = Program::new(&fixture.keys, Inputs::default()).unwrap();
    let mappers = program.open_any(&gpu, &fixture.place).unwrap().mappers;
    let values: Vec<_> = mappers.into_iter().map(|it| Lane(it).value(0)).collect();
    assert_eq!(values, ["GPU-1234"]);
}

#[test]
fn stray_output_does_no_harm_and_a_result_alone_leaves_no_log() {
    let result = r#"printf '{"v": 1}\r\n \n'"#;
    assert_eq!(Fixture::new(result, json!({})).lane().output(0).logs, []);
    for stray in [
        r"\377\376h\0\n\0",
        r"caf\351\n",
        r"50%%\r",
        r"\357\273\277",
        r#"{"v": 2}\n"#,
    ] {
        let script = format!("printf '{stray}'; printf '{stray}' >&2; {result}");
        let output = Fixture::new(&script, json!({})).lane().output(0);
        assert_eq!(output.rows[0].2, 1, "{stray}");
        assert_eq!(output.logs[0].name, "segment-0.log");
    }
}

#[test]
fn a_log_keeps_its_start_and_end_within_the_limit() {
    let script = r#"echo first; head -c 5000000 /dev/zero | tr '\0' '\377'; echo; echo '{"v": 1}'"#;
    let log = Fixture::new(script, json!({}))
        .lane()
        .output(0)
        .logs
        .remove(0)
        .text;
    assert!(log.starts_with("first\n") && log.ends_with("{\"v\": 1}\n"));
    assert!(log.contains("bytes are cut here") && (1_000_000..=1 << 20).contains(&log.len()));
}

#[test]
fn a_log_is_whole_up_to_1016_kib() {
    for (bytes, is_whole) in [(1016 << 10, true), ((1016 << 10) + 1, false)] {
        let script = format!("head -c {bytes} /dev/zero | tr '\\0' x");
        let fixture = Fixture::new(&script, json!({"reduce": {}}));
        let log = fixture.lane().output(0).logs.remove(0).text;
        assert_eq!(log == "x".repeat(bytes), is_whole);
    }
}

#[test]
fn each_failure_says_what_happened_and_carries_its_log() {
    for (script, words) in [
        ("exit 7", "exited with status 7"),
        ("kill -SEGV $$", "signal 11 (SIGSEGV)"),
        ("true", "printed no result"),
        ("echo done", "not JSON (at byte 1): `done`"),
        (r#"printf '{\n"v": 1\n}\n'"#, "not JSON on one line"),
        ("echo 42", "not a JSON object"),
        (r#"echo '{"w": 1}'"#, "`v`"),
        (
            "head -c 1048577 /dev/zero | tr '\\0' 1",
            "longer than 1 MiB",
        ),
    ] {
        let failure = Fixture::new(&format!("echo oh >&2; {script}"), json!({}))
            .lane()
            .failure(0);
        assert!(
            failure.reason.contains(words) && failure.reason.len() < 300,
            "{}",
            failure.reason
        );
        assert_eq!(failure.stderr_tail, "oh\n");
        assert!(failure.log.unwrap().text.contains(words));
    }
}

#[test]
fn the_whole_group_goes_at_the_end_on_a_timeout_and_on_a_cancel() {
    let start = "trap '' TERM; sleep 600 & echo $! > {node.here}/pid";
    let fixture = Fixture::new(start, json!({"reduce": {}, "timeout": "1s"}));
    assert!(fixture.lane().output(0).logs[0].text.contains("was killed"));
    eventually(|| is_gone(&fixture.note("pid")));

    let script = format!("{start}; wait");
    let fixture = Fixture::new(&script, json!({"timeout": "1s"}));
    assert_eq!(fixture.lane().failure(0).reason, "it timed out after 1s");
    eventually(|| is_gone(&fixture.note("pid")));

    let (fixture, cancel) = (Fixture::new(&script, json!({})), Cancel::default());
    std::thread::scope(|scope| {
        let outcome = scope.spawn(|| fixture.lane().0.map(&[0], 1, &cancel));
        let pid = fixture.note("pid");
        cancel.set();
        assert!(matches!(outcome.join().unwrap(), Err(Error::Cancelled)));
        eventually(|| is_gone(&pid));
    });
}

#[test]
fn a_secret_reaches_the_program_and_nothing_that_is_kept_or_shown() {
    let script = r#"printf hun >&2; sleep 0.05; echo ter2 >&2
        case {item} in
            0) printf '{"v": {"%s": ["\\u0068unter2", %s]}}\n' "$KEY" "${#KEY}$OTHER";;
            1) echo "$KEY";;
            2) echo '{"v": 1}' | tee "{out}/$KEY";;
        esac"#;
    let mut fixture = Fixture::new(script, json!({"items": 3, "secrets": ["KEY"]}));
    let shown = Arc::new(Mutex::new(String::new()));
    let screen = shown.clone();
    fixture.place.watcher = Some(Arc::new(move |text| screen.lock().unwrap().push_str(text)));
    fixture.place.secrets.insert("KEY".into(), "hunter2".into());
    fixture
        .place
        .secrets
        .insert("OTHER".into(), "of another stage".into());
    let mut lane = fixture.lane();
    let output = lane.output(0);
    assert_eq!(output.rows[0].2, json!({"***": ["***", 7]}));
    let failures = [lane.failure(1), lane.failure(2)];
    assert!(
        failures
            .iter()
            .all(|it| it.reason.contains("***") && it.stderr_tail == "***\n")
    );
    let shown = shown.lock().unwrap();
    assert!(shown.contains("command: sh -c 'printf hun") && shown.contains("HETMR_START=2"));
    assert!(!format!("{output:?} {failures:?} {shown}").contains("hunter2"));
}

#[test]
fn a_float_with_no_value_is_null_and_the_same_word_in_text_stays() {
    let script =
        r#"printf '%s\n' '{"v": [NaN, -Infinity, -nan, Inf, -1e-3, "NaN \" inf \\", inf]}'"#;
    let rows = Fixture::new(script, json!({})).lane().output(0).rows;
    let expected = r#"[null,null,null,null,-1e-3,"NaN \" inf \\",null]"#;
    assert_eq!(rows[0].2.to_string(), expected);
}
