//! Live control together with `gpus: auto`, and with workers that are sent many requests at once.

use super::*;
use crate::nodes::fixtures::build_driver;

#[test]
fn a_card_on_auto_can_be_drained_and_given_a_fraction_and_no_segment_starts_twice() {
    let node = "{name: a, gpus: [0], cpus: 4, env: {LD_LIBRARY_PATH: 'DRIVER'}}";
    let sandbox = job(GATED, 12, "resources: {gpus: auto}", &[node]);
    build_driver(&sandbox.path(""));
    sandbox.edit("p.yaml", "DRIVER", &sandbox.path("").display().to_string());
    let engine = sandbox.start("run p.yaml --out r");
    let finish =
        |items: Vec<u64>| (items.iter()).for_each(|it| sandbox.write(&format!("go-{it}"), ""));

    let items = await_running(&sandbox, "a-gpu0", 4);
    sandbox.run("drain r a").exits(0);
    finish(items);
    await_status(&sandbox, "r", "a-gpu0", "drained");
    sandbox.run("undrain r a").exits(0);

    let items = await_running(&sandbox, "a-gpu0", 4);
    (sandbox.run("apply r --set problem.resources.gpus=0.5")).exits(0);
    finish(items);
    await_lines(&sandbox, "starts", 10);
    await_running(&sandbox, "a-gpu0", 2);
    sandbox.write("go", "");
    engine.wait().exits(0).prints("n: 66");
    assert_started_once(&sandbox, 12);
}

/// Answers at once, except that segment 3000 does `LONG` and then waits for the file `go`.
const QUICK: &str = r#"while read -r line; do n=${line#*:}; n=${n%%,*}
  if [ "$n" = 3000 ]; then LONG; until [ -e "$HERE/go" ]; do sleep 0.02; done; fi
  echo "{\"n\": $n}" >&3
done"#;

fn quick_worker(long: &str) -> Sandbox {
    let keys = "persistent: true, segment: 1";
    let sandbox = job(&QUICK.replace("LONG", long), 6000, keys, &[A]);
    sandbox.edit("p.yaml", ", '{item}']", "]");
    sandbox
}

#[test]
fn a_long_segment_among_quick_ones_is_named_and_can_be_followed() {
    let long = r#"for i in $(seq 15); do echo "step $i"; sleep 0.2; done; echo x >>"$HERE/starts""#;
    let sandbox = quick_worker(long);
    let engine = sandbox.start("run p.yaml --out r");
    await_lines(&sandbox, "starts", 1);
    assert_eq!(await_running(&sandbox, "a-cpu", 1), [3000]);
    eventually("its log", || {
        (sandbox.run("logs r --item 3000").out.contains("step 15")).then_some(())
    });
    sandbox.write("go", "");
    engine.wait().exits(0).prints("n: 17997000");
    assert_eq!(lines(&sandbox, "starts").len(), 1);
}

#[test]
fn the_checkpoint_of_one_segment_among_quick_ones_comes_back_to_it() {
    let long = r#"if [ -e "$HETMR_CHECKPOINT/saved" ]; then touch "$HERE/go"; fi; echo x >"$HETMR_CHECKPOINT/saved""#;
    let sandbox = quick_worker(long);
    let engine = sandbox.start("run p.yaml --out r");
    let saved = sandbox.path("r/checkpoints/3000/checkpoint.json");
    eventually("its checkpoint", || saved.exists().then_some(()));
    sandbox.run("stop r --now").exits(0);
    engine.wait().exits(4);
    sandbox.run("resume r").exits(0).prints("n: 17997000");
}
