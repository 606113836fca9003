//! `{checkpoint}` and `grace`.

use super::*;

/// Counts up from its checkpoint, in a file that must be whole, until the file `go` is there.
const TRAINING: &str = r#"cd "$HETMR_CHECKPOINT"
step=0
[ ! -e state ] || { step=$(head -n1 state); [ "$(sort -u state)" = "$step" ] && [ "$(wc -l <state)" = 20000 ] || step=torn; }
echo "$step" >>"$HERE/starts"
until [ -e "$HERE/go" ]; do
  step=$((step + 1))
  yes $step | head -n 20000 >new && mv new state
  sleep 0.1
done
echo '{"n": 1}'"#;

fn saved_step(sandbox: &Sandbox) -> Option<u64> {
    let read =
        |name: &str| std::fs::read_to_string(sandbox.path("r/checkpoints/0").join(name)).ok();
    let list: Value = serde_json::from_str(&read("checkpoint.json")?).ok()?;
    let state = list["files"]
        .as_array()?
        .iter()
        .find(|it| it["file"]["name"] == "state")?;
    read(state["file"]["sha256"].as_str()?)?
        .lines()
        .next()?
        .parse()
        .ok()
}

#[test]
fn a_checkpoint_survives_a_stop_a_kill_and_a_move_and_goes_when_its_segment_succeeds() {
    let sandbox = job(TRAINING, 1, "", &[A]);
    let (mut floor, mut attempts) = (0, 0);
    // Each attempt starts no earlier than what was seen saved, and then gets further.
    let mut await_more = || {
        attempts += 1;
        await_lines(&sandbox, "starts", attempts);
        let start: u64 = lines(&sandbox, "starts")[attempts - 1].parse().unwrap();
        assert!(start >= floor, "{start} < {floor}");
        floor = eventually("a save", || saved_step(&sandbox).filter(|&it| it > start));
    };
    let engine = sandbox.start("run p.yaml --out r");
    await_more();
    engine.end_by(libc::SIGTERM).exits(4);
    let engine = sandbox.start("resume r");
    await_more();
    engine.end_by(libc::SIGKILL);
    sandbox.edit("p.yaml", A, &format!("{A}, {FAR}"));
    let engine = sandbox.start("resume r");
    await_more();
    sandbox.run("apply r p.yaml").exits(0);
    sandbox.run("drain r a --now").exits(0);
    await_more();
    crate::sandbox::signal(sandbox.agent_pid("r", "far-cpu", 0), libc::SIGKILL);
    await_more();
    sandbox.run("undrain r a").exits(0);
    sandbox.run("drain r far --now").exits(0);
    await_more();
    sandbox.write("go", "");
    engine.wait().exits(0);
    assert!(!sandbox.path("r/checkpoints").exists());
    sandbox.run("verify r").exits(0);
}

#[test]
fn a_retry_gets_its_own_checkpoint_and_no_other_segments() {
    let lines = r#"[ -e "$2/sub/mine" ] && echo "{\"n\": $(cat "$2"/sub/*)}" && exit
[ -z "$(ls -A "$2")" ] && mkdir "$2/sub" && echo "$1" >"$2/sub/mine" && kill -9 $$"#;
    let sandbox = job(lines, 5, "", &[FAR]);
    sandbox.edit("p.yaml", "'{item}'", "'{item}', '{checkpoint}'");
    sandbox.run("run p.yaml --out r").exits(0).prints("n: 10");
}

/// Takes 3 s to save when it is told to end, behind a shell that ends at once.
const SLOW_TO_SAVE: &str = r#"[ -e "$HETMR_CHECKPOINT/saved" ] && echo '{"n": 7}' && exit
[ "$1" = 1 ] && { until [ -e "$HERE/starts" ]; do sleep 0.02; done; exit 1; }
sh -c 'trap "sleep 3; touch \"\$HETMR_CHECKPOINT/saved\"; exit 1" TERM
echo 0 >>"$HERE/starts"; while :; do sleep 0.05; done'
exit 1"#;

#[test]
fn grace_gives_a_program_time_to_save_when_it_is_stopped_or_drained() {
    let sandbox = job(SLOW_TO_SAVE, 1, "grace: 60s, retries: 0", &[FAR]);
    let engine = sandbox.start("run p.yaml --out r");
    await_lines(&sandbox, "starts", 1);
    engine.end_by(libc::SIGINT).exits(130);
    sandbox.run("resume r").exits(0).prints("n: 7");

    let engine = sandbox.start("run p.yaml --out s");
    await_lines(&sandbox, "starts", 2);
    sandbox.run("drain s far --now").exits(0);
    sandbox.run("undrain s far").exits(0);
    engine.wait().exits(0).prints("n: 7");
}

#[test]
fn so_it_does_when_another_segment_fails_the_run_and_a_damaged_checkpoint_is_not_handed_over() {
    let sandbox = job(
        SLOW_TO_SAVE,
        2,
        "grace: 60s, retries: 0",
        &["{name: a, gpus: none, cpus: 2}"],
    );
    sandbox.run("run p.yaml --out r").exits(3);
    let list = sandbox.json("r/checkpoints/0/checkpoint.json");
    assert_eq!(list["files"][0]["file"]["name"], "saved");
    let hash = list["files"][0]["file"]["sha256"].as_str().unwrap();
    sandbox.write(&format!("r/checkpoints/0/{hash}"), "rot");
    let ended = sandbox.run("resume r --set problem.grace=1ms").exits(3);
    ended.says("segment 0 starts without its checkpoint");
}

#[test]
fn a_checkpoint_is_dropped_when_its_item_has_changed() {
    let lines = r#"[ -e "$HETMR_CHECKPOINT/read" ] || { cp "$1" "$HETMR_CHECKPOINT/read"; exit 1; }
echo "{\"n\": $(cat "$HETMR_CHECKPOINT/read")}""#;
    let sandbox = job(lines, 1, "", &[A]);
    sandbox.edit("p.yaml", "items: 1", "each: {files: 'd/*'}");
    sandbox.write("d/a", "1");
    sandbox
        .run("run p.yaml --out r --set problem.retries=0")
        .exits(3);
    sandbox.write("d/a", "500");
    let resumed = sandbox
        .run("run p.yaml --out r --resume --accept-changes")
        .exits(0);
    resumed
        .prints("n: 500")
        .says("starts without its checkpoint");
}
