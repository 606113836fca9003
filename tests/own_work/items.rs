//! What a plan's items and inputs become on their way to the program.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{RUN, collected, result, shell};
use crate::sandbox::Sandbox;

const ECHO: &str = r#"import json, os, sys
with open(int(os.environ["HETMR_RESULT_FD"]), "w") as answers:
    for line in sys.stdin:
        print(json.dumps({"seen": repr(json.loads(line)["items"][0])}), file=answers, flush=True)
"#;

fn echo(each: &str) -> Sandbox {
    let sandbox = Sandbox::new(&format!(
        "problem: {{kind: command, run: [python3, w.py], inputs: [w.py], persistent: true, \
         each: {each}, reduce: {{seen: collect}}}}\nnodes: [{{gpus: none, cpus: 1}}]"
    ));
    sandbox.write("w.py", ECHO);
    sandbox
}

#[test]
fn quoted_text_stays_text_in_requests_results_and_the_stored_plan() {
    let sandbox = echo(r#"{list: ["3E2", '3.10', "12e3456", "true", !!str 7, 3.10, 007]}"#);
    sandbox.run(RUN).exits(0);
    let seen = json!([
        "'3E2'",
        "'3.10'",
        "'12e3456'",
        "'true'",
        "'7'",
        "3.1",
        "'007'"
    ]);
    assert_eq!(collected(&sandbox, "seen", "value"), seen);
    let items = collected(&sandbox, "seen", "item").to_string();
    assert_eq!(items, r#"["3E2","3.10","12e3456","true","7",3.10,"007"]"#);
    sandbox.run("verify r").exits(0);
    sandbox
        .run("reproduce r --outputs")
        .exits(0)
        .prints("the digest is the same");
    sandbox.run("diff r p.yaml --exit-code").exits(0);

    let grid = echo(r#"{grid: {v: ["1.10", 1.10]}}"#);
    grid.run(RUN).exits(0);
    assert_eq!(
        collected(&grid, "seen", "value"),
        json!(["{'v': '1.10'}", "{'v': 1.1}"])
    );
    grid.edit("p.yaml", r#""1.10""#, "1.10");
    grid.run("diff r p.yaml --fail-on result").exits(1);
}

#[test]
fn quoted_text_in_expect_is_met_by_that_text_alone() {
    let keys = "reduce: {best: {top: 1, by: n}}";
    let sandbox = shell(r#"echo '{"n": 1, "version": "3.1"}'"#, keys, &[1]);
    let best = result(sandbox.run(RUN))["best"].to_string();
    let plan = sandbox.read("p.yaml");
    for (version, code) in [("3.1", 0), ("3.10", 1)] {
        sandbox.write(
            "p.yaml",
            format!("{plan}expect: {{best: {}}}", best.replace("3.1", version)),
        );
        sandbox.run("run p.yaml").exits(code);
    }
    let count = Sandbox::new("problem: {kind: nqueens, size: 11}\nexpect: {solutions: '2,680'}");
    count.run("run p.yaml").exits(0);
}

#[test]
fn a_float_with_no_value_is_null_where_it_is_kept_and_fails_a_sum() {
    let script = r#"echo '{"loss": 0.5, "precision": NaN, "more": [-Infinity]}'"#;
    let sandbox = shell(script, "items: 2, reduce: {loss: sum, more: collect}", &[1]);
    assert_eq!(result(sandbox.run(RUN))["loss"], 1.0);
    assert_eq!(
        collected(&sandbox, "more", "value"),
        json!([[null], [null]])
    );
    (sandbox
        .run("run p.yaml --set problem.reduce.precision=sum")
        .exits(3))
    .says("NaN");
}

#[test]
fn what_a_pattern_or_a_list_skips_is_counted() {
    let sandbox = shell("true", "each: {files: 'data/*'}", &[1]);
    for name in ["data/a", "data/.b", "data/x/1", "data/y/2"] {
        sandbox.write(name, "1");
    }
    let ended = sandbox.run(RUN).exits(0);
    let ended = ended.says("`data/*` skips 2 folders (data/x, …) and 1 hidden file (data/.b)");
    assert_eq!(ended.json()["segments"], 1);

    let sandbox = shell("true", "each: {lines: a.txt}", &[1]);
    sandbox.write("a.txt", "a\n\nb\n \nc\n\n");
    sandbox
        .run(RUN)
        .exits(0)
        .says("skipped 2 blank lines in a.txt, the first at line 2");
    sandbox.write("a.txt", "a\nb\n\n");
    assert_eq!(sandbox.run("check p.yaml").exits(0).err, "");
}

#[test]
fn braces_work_in_files_and_patterns_in_inputs() {
    let script = r#"echo "{\"seen\": \"$ITEM $(echo d/* ref*/*)\"}""#;
    let sandbox = shell(
        script,
        "each: {files: '*.{fq,fastq}'}, reduce: {seen: collect}",
        &[1],
    );
    sandbox.edit("p.yaml", "[s.sh]", "[s.sh, 'd/*.bai', 'ref[12]']");
    for name in [
        "a.fq", "b.fastq", "c.fa", "d/x.bai", "d/x.bam", "ref1/g", "ref3/g",
    ] {
        sandbox.write(name, "1");
    }
    sandbox.run(RUN).exits(0);
    let seen = json!(["a.fq d/x.bai ref1/g", "b.fastq d/x.bai ref1/g"]);
    assert_eq!(collected(&sandbox, "seen", "value"), seen);
    sandbox.run("reproduce r").exits(0);
    sandbox.write("d/y.bai", "1");
    sandbox
        .run("diff r p.yaml --fail-on result")
        .exits(1)
        .prints("d/y.bai");

    // Among the run's copies this would match `a.fq` too.
    sandbox.write("d/z.fq", "1");
    let pattern = sandbox.path("d/*.fq");
    sandbox.edit("p.yaml", "d/*.bai", pattern.to_str().unwrap());
    sandbox
        .run("check p.yaml")
        .exits(2)
        .says("would also match `a.fq`");
}

#[test]
fn files_are_as_old_as_their_sources() {
    let script = r#"echo "{\"ages\": \"$(stat -L -c %Y "$ITEM" a.bai | xargs)\"}""#;
    let sandbox = shell(
        script,
        "each: {files: '*.bam'}, reduce: {ages: collect}",
        &[1],
    );
    sandbox.edit("p.yaml", "[s.sh]", "[s.sh, a.bai]");
    for (name, bytes, seconds) in [
        ("a.bam", 1, 1000),
        ("b.bam", 5 << 20, 2000),
        ("a.bai", 1, 3000),
    ] {
        sandbox.write(name, vec![0; bytes]);
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        File::open(sandbox.path(name))
            .unwrap()
            .set_modified(time)
            .unwrap();
    }
    sandbox.run(RUN).exits(0);
    assert_eq!(
        collected(&sandbox, "ages", "value"),
        json!(["1000 3000", "2000 3000"])
    );
}

#[test]
fn folders_that_a_value_needs_are_made_inside_out() {
    let sandbox = Sandbox::new(
        "problem: {kind: command, run: [touch, '{out}/{model}.txt'], \
         each: {grid: {model: [lab/small, ../../up, /abs/x]}}}",
    );
    sandbox.run(RUN).exits(0);
    for name in ["lab/small.txt", "__/__/up.txt", "abs/x.txt"] {
        assert!(
            fs::exists(sandbox.path("r/outputs").join(name)).unwrap(),
            "{name}"
        );
    }
}

#[test]
fn a_value_that_ends_in_a_slash_is_made_a_folder_only_for_a_name_that_follows() {
    for script in [
        "mkdir {out}/{item} && touch {out}/{item}/x",
        "touch {out}/{item}x",
    ] {
        let sandbox = Sandbox::new(&format!(
            "problem: {{kind: command, run: [sh, -c, '{script}'], each: {{list: [a/b/]}}}}"
        ));
        sandbox.run(RUN).exits(0);
        assert!(sandbox.path("r/outputs/a/b/x").is_file(), "{script}");
    }
}

#[test]
fn what_would_be_passed_on_unexpanded_gets_a_notice() {
    let notice = |plan: &str, words: &[&str]| {
        let sandbox = Sandbox::new(plan);
        sandbox.write("s.sh", "true");
        sandbox.write("elsewhere/s.sh", "true # an old copy");
        let said = sandbox.run("check p.yaml").exits(0).err;
        assert!(
            words.iter().all(|it| said.contains(it)) && said.is_empty() == words.is_empty(),
            "{said}"
        );
    };
    let command = |keys: &str| format!("problem: {{kind: command, inputs: [s.sh], {keys}}}\n");
    let path = "env: {PYTHONPATH: '${PYTHONPATH}:lib'}";
    notice(
        &command(&format!("run: [sh, s.sh], {path}")),
        &["$PYTHONPATH", "sh, -c"],
    );
    notice(&command("run: [sh, s.sh, '{C}']"), &["`{C}`", "`each`"]);
    notice(&command("run: [sh, s.sh, $HOME/x]"), &["$HOME"]);
    notice(
        &(command("run: [sh, s.sh]") + "nodes: [{env: {DATA: $HOME/data}}]"),
        &["$HOME", "setup"],
    );
    for run in ["run: [sh, s.sh]", "run: [sh, -c, 'sh ./s.sh 1']"] {
        notice(
            &(command(run) + "nodes: [{cwd: elsewhere}]"),
            &["s.sh", "$HETMR_INPUTS"],
        );
        notice(&(command(run) + "nodes: [{cwd: .}]"), &[]);
    }
    notice(&command("run: [awk, '{print}', s.sh]"), &[]);
    notice(
        "problem:\u{a0}{kind: nqueens, size: 8}\nname: a",
        &["no-break space"],
    );
}
