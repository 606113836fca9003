//! Several problems in one run.

use serde_json::json;

use crate::sandbox::{Sandbox, eventually};

const NODE: &str = "nodes: [{gpus: none, cpus: 2}]\n";

/// `make` writes a file for each item, and `use` reads each of them, with a field of `make`'s.
const CHAIN: &str = r#"
stages:
  use:
    problem:
      kind: command
      run: [sh, -c, 'test ! -e "$STOP" && echo "{\"t\": $(cat $0), \"n\": {stages.make.n}, \"rows\": $(wc -l <$1)}"', "{item}", "{stages.make.v}"]
      each: {files: "{stages.make.outputs}/*.txt"}
      reduce: {t: sum, n: max, rows: min}
    expect: {t: 28}
  make:
    problem:
      kind: command
      run: [sh, -c, 'echo {item} | tee -a "$TRACE" >{out}/{item}.txt; echo "{\"n\": {item}, \"v\": 1}"']
      items: 8
      reduce: {n: sum, v: collect}
expect: {make: {n: 28}}
"#;

fn chain(sandbox: &Sandbox, line: &str) -> crate::sandbox::Ended {
    let mut command = sandbox.hetmr(line);
    command
        .env("TRACE", sandbox.path("trace"))
        .env("STOP", sandbox.path("stop"));
    sandbox.spawn(&mut command).wait()
}

#[test]
fn a_later_stage_uses_earlier_results_and_files_and_a_resume_skips_what_has_ended() {
    let sandbox = Sandbox::new(&format!("{CHAIN}{NODE}"));
    sandbox.write("stop", "");
    let failed = chain(&sandbox, "run p.yaml --out r")
        .exits(3)
        .prints("make.n: 28");
    failed
        .says("stage use: segment")
        .says("--stage use --run r");
    chain(&sandbox, "try p.yaml --stage use")
        .exits(2)
        .says("--run");
    std::fs::remove_file(sandbox.path("stop")).unwrap();
    chain(&sandbox, "try p.yaml --stage use --run r --item 5")
        .exits(0)
        .prints("t: 5");

    let summary = chain(&sandbox, "resume r --json").exits(0).json();
    assert_eq!(
        summary["result"]["use"],
        json!({"n": 28, "rows": 8, "t": 28})
    );
    assert_eq!(
        (&summary["segments"], &summary["segments_done"]),
        (&json!(16), &json!(16))
    );
    assert_eq!(sandbox.read("trace").lines().count(), 8);
    assert_eq!(sandbox.read("r/outputs/make/3.txt"), "3\n");

    chain(&sandbox, "run p.yaml --out whole --set nodes.0.cpus=1").exits(0);
    assert_eq!(
        sandbox.read("whole/result.json"),
        sandbox.read("r/result.json")
    );
    chain(&sandbox, "run p.yaml --set expect.make.n=1")
        .exits(1)
        .says("make.n is 28");
}

#[test]
fn independent_stages_run_at_once_within_the_threads_of_their_device() {
    // Each segment ends only once the other stage has begun, and notes how many run beside it.
    let stage = |own: &str, other: &str| {
        let script = format!(
            "cd $MEET; touch {own} busy/{own}{{item}}; until test -e {other}; do sleep 0.01; done; \
             n=$(ls busy | wc -l); rm busy/{own}{{item}}; echo {{\\\"n\\\": $n}}"
        );
        let items = if own == "a" { 1 } else { 6 };
        format!(
            "  {own}:\n    problem: {{kind: command, run: [sh, -c, '{script}'], items: {items}, reduce: {{n: max}}}}\n"
        )
    };
    let plan = format!(
        "stages:\n{}{}{NODE}",
        stage("a", "b"),
        stage("b", "a").replace("until test -e a", "until true")
    );
    let sandbox = Sandbox::new(&plan);
    std::fs::create_dir(sandbox.path("busy")).unwrap();
    let mut command = sandbox.hetmr("run p.yaml --json");
    let result = sandbox
        .spawn(command.env("MEET", sandbox.path("")))
        .wait()
        .exits(0)
        .json()["result"]
        .take();
    assert!(
        ["a", "b"]
            .iter()
            .all(|stage| result[stage]["n"].as_u64().unwrap() <= 2),
        "{result}"
    );
}

#[test]
fn a_killed_engine_resumes_in_the_stage_that_it_had_come_to() {
    let sleep = "{kind: sleep, segments: 1500, mean: 1ms}";
    let sandbox = Sandbox::new(&format!(
        "stages:\n  a: {{problem: {sleep}}}\n  b: {{problem: {sleep}, needs: [a]}}\n{NODE}"
    ));
    let engine = sandbox.start("run p.yaml --out r");
    eventually("stage b", || {
        sandbox
            .answers("r")
            .iter()
            .any(|answer| answer.stage == "b")
            .then_some(())
    });
    engine.end_by(libc::SIGKILL);
    let answers = sandbox.answers("r");
    assert!(
        answers
            .iter()
            .skip_while(|answer| answer.stage == "a")
            .all(|answer| answer.stage == "b")
    );
    let result = sandbox.run("resume r --json").exits(0).json()["result"].take();
    let expected = crate::sandbox::sleep_result(1500);
    assert_eq!(result, json!({"a": expected, "b": expected}));
    assert!(
        sandbox.answers("r")[answers.len()..]
            .iter()
            .all(|answer| answer.stage == "b")
    );
}

#[test]
fn mistakes_among_stages_are_refused_by_name_before_any_work() {
    let stage = |name: &str, keys: &str, needs: &str| {
        format!(
            "  {name}: {{problem: {{kind: command, reduce: {{n: sum}}, {keys}}}, needs: [{needs}]}}\n"
        )
    };
    let plain = "run: [touch, /dev/null]";
    for (stages, words) in [
        (
            [
                ("a", plain, "b"),
                ("b", plain, "c"),
                ("c", "run: [echo, '{stages.a.n}']", ""),
            ],
            "cycle: a → b → c → a",
        ),
        (
            [("a", plain, "a"), ("b", plain, ""), ("c", plain, "")],
            "cycle: a → a",
        ),
        (
            [
                ("train", plain, ""),
                ("b", plain, "trian"),
                ("c", plain, ""),
            ],
            "did you mean `train`?",
        ),
        (
            [
                ("a", plain, ""),
                ("b", "run: [echo, '{stages.z.n}']", ""),
                ("c", plain, ""),
            ],
            "there is no stage `z`",
        ),
        (
            [
                ("a", plain, ""),
                ("b", "run: [echo, '{stages.a.loss}']", ""),
                ("c", plain, ""),
            ],
            "has no field `loss`",
        ),
        (
            [("a", plain, ""), ("b/..", plain, ""), ("c", plain, "")],
            "cannot be called `b/..`",
        ),
        (
            [
                ("a", plain, ""),
                ("b", plain, "a"),
                ("c", "run: [no-such-program]", "b"),
            ],
            "stage c: ",
        ),
    ] {
        let stages: String = stages
            .iter()
            .map(|(name, keys, needs)| stage(name, keys, needs))
            .collect();
        let sandbox = Sandbox::new(&format!("stages:\n{stages}{NODE}"));
        sandbox.run("run p.yaml --out r").exits(2).says(words);
        assert!(!sandbox.path("r").exists());
    }
}

#[test]
fn the_dag_joins_each_stage_to_those_that_it_uses() {
    let outline = Sandbox::new(CHAIN)
        .run("plan p.yaml --format json")
        .exits(0)
        .json();
    let joint = json!({"from": "make/reduce", "to": "use/launch@local"});
    assert!(outline["edges"].as_array().unwrap().contains(&joint));
    assert!(outline["segments"].is_null());
}

#[test]
fn an_ended_stage_leaves_no_copies_of_its_inputs() {
    let look = "until [ -z \"$(find $TMPDIR -name big.bin)\" ]; do sleep 0.05; done";
    let sandbox = Sandbox::new(&format!(
        "stages:
  a: {{problem: {{kind: command, run: [test, -f, big.bin], inputs: [big.bin]}}}}
  b: {{problem: {{kind: command, run: [sh, -c, '{look}'], timeout: 1m, retries: 0}}, needs: [a]}}
nodes: [{{gpus: none, cpus: 1}}]"
    ));
    sandbox.write("big.bin", "data");
    sandbox.run("run p.yaml").exits(0);
}

#[test]
fn a_later_stage_reads_just_what_the_earlier_one_wrote() {
    let sandbox = Sandbox::new(&format!("{CHAIN}{NODE}"));
    sandbox.write("stop", "");
    chain(&sandbox, "run p.yaml --out r").exits(3);
    std::fs::remove_file(sandbox.path("stop")).unwrap();
    sandbox.write("r/outputs/make/3.txt", "9\n");
    sandbox.write("r/outputs/make/notes.txt", "100");
    chain(&sandbox, "resume r")
        .exits(0)
        .says("make/3.txt")
        .prints("use.t: 28");

    let collected = sandbox.read("r/outputs/make/v.jsonl");
    for name in ["r/outputs/make/v.jsonl", "r/outputs/make/5.txt"] {
        std::fs::remove_file(sandbox.path(name)).unwrap();
    }
    chain(&sandbox, "resume r").exits(0).says("make/5.txt");
    assert_eq!(sandbox.read("r/outputs/make/v.jsonl"), collected);
    sandbox.run("verify r").exits(0);
}

#[test]
fn a_script_of_two_stages_can_be_mended_for_the_second_but_not_once_both_have_ended() {
    let stage =
        |name| format!("problem: {{kind: command, run: [sh, s.sh, {name}], inputs: [s.sh]}}");
    let (a, b) = (stage("a"), stage("b"));
    let sandbox = Sandbox::new(&format!(
        "stages: {{a: {{{a}}}, b: {{{b}, needs: [a]}}}}\n{NODE}"
    ));
    sandbox.write("s.sh", "test $1 = a");
    sandbox.run("run p.yaml --out r").exits(3);
    sandbox
        .run("resume r --accept-changes")
        .exits(3)
        .says("finds no change; the inputs were read from /");
    sandbox.write("s.sh", "true");
    sandbox.run("resume r --accept-changes").exits(0);
    sandbox.write("s.sh", ":");
    (sandbox
        .run("run p.yaml --out r --resume --accept-changes")
        .exits(2))
    .says("nothing left to compute");
    sandbox.run("verify r").exits(0);
    sandbox.run("report r --out r/result.json").exits(2);
    assert_eq!(
        sandbox.run("diff r r --json").exits(0).json()["same_result"],
        true
    );
}

#[test]
fn a_kernel_reads_an_earlier_stages_file_and_a_stage_with_no_device_is_refused_at_once() {
    let sandbox = Sandbox::new(&format!(
        "stages:
  a: {{problem: {{kind: command, run: [sh, -c, 'echo 7 >{{out}}/t.csv']}}}}
  b:
    problem:
      kind: kernel
      source: k.cu
      each: {{lines: '{{stages.a.outputs}}/t.csv'}}
      inputs: ['{{stages.a.outputs}}/t.csv']
      reduce: {{y: sum}}\n{NODE}"
    ));
    let map = "HETMR_FN void map(unsigned long long item, Rng &rng, Out &out)";
    sandbox.write(
        "k.cu",
        format!("struct Out {{ long y; }};\n{map} {{ out.y = t[0] * value(item); }}"),
    );
    sandbox.run("run p.yaml").exits(0).prints("b.y: 49");
    let crowded = "run p.yaml --out r --set stages.b.problem.resources.threads=64";
    sandbox
        .run(crowded)
        .exits(2)
        .says("stage b: there is nothing to run on");
    assert!(!sandbox.path("r").exists());
}

#[test]
fn a_program_that_one_stage_builds_can_be_run_by_the_next() {
    let plan = r#"stages:
  build: {problem: {kind: command, run: [cp, /bin/true, "{out}/program"]}}
  use: {problem: {kind: command, run: ["{stages.build.outputs}/program"]}}
"#;
    let sandbox = Sandbox::new(&format!("{plan}{NODE}"));
    sandbox.run("run p.yaml --out r").exits(0);
    sandbox.run("reproduce r").exits(0);
}

#[test]
fn max_failures_cannot_fall_below_the_failures_that_a_later_stage_has_built_on() {
    let plan = r#"stages:
  a: {problem: {kind: command, run: [test, "{item}", "=", "0"], items: 2, retries: 0, max_failures: 1}}
  b: {needs: [a], problem: {kind: command, run: [test, "{item}", "=", "0"], items: 2, retries: 0}}
solver: {order: natural}
nodes: [{gpus: none, cpus: 1}]
"#;
    let sandbox = Sandbox::new(plan);
    sandbox.run("run p.yaml --out r").exits(3);
    let resumed = sandbox.run("resume r --accept-changes --set stages.a.problem.max_failures=0");
    (resumed.exits(2)).says("`max_failures` of stage a must be at least 1");
}
