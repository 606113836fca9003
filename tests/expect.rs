//! Comparing answers: `run --expect`, `diff --fail-on answer` and `reproduce --outputs`.

use crate::own_work::shell;
use crate::sandbox::Sandbox;

const SCRIPT: &str = r#"echo "model $ITEM" > "$HETMR_OUT/$ITEM.txt"
echo "{\"loss\": 0.5, \"each\": 0.25}""#;
const LOG: &str = "mkdir \"$HETMR_OUT/logs\"; echo $$ > \"$HETMR_OUT/logs/$ITEM.log\"\n";

/// A sandbox in which `script` has been run into `golden`.
fn with_golden(script: &str) -> Sandbox {
    let sandbox = shell(script, "items: 3, reduce: {loss: sum, each: collect}", &[2]);
    sandbox.run("run p.yaml --out golden").exits(0);
    sandbox
}

#[test]
fn a_changed_comment_passes_and_a_broken_script_fails_naming_fields_and_files() {
    let sandbox = with_golden(SCRIPT);
    sandbox.edit("s.sh", "HERE=", "# a comment\nHERE=");
    (sandbox.run("run p.yaml --expect golden --out a").exits(0))
        .prints("agrees with that of golden");
    sandbox.run("diff golden a --fail-on answer").exits(0);
    sandbox.run("diff golden a --fail-on result").exits(1);

    sandbox.edit("s.sh", "0.5", "0.75");
    sandbox.edit("s.sh", "model", "modle");
    let ended = sandbox
        .run("run p.yaml --expect golden --out b --json")
        .exits(1);
    let ended = ended
        .says("loss was 1.5 and is now 2.25")
        .says("3 changed output files: outputs/0.txt");
    assert_eq!(ended.json()["mismatches"].as_array().unwrap().len(), 2);
    sandbox.run("diff golden b --fail-on answer").exits(1);
    // A run that is complete already is compared too.
    sandbox
        .run("resume b --expect golden")
        .exits(1)
        .says("loss was");
}

#[test]
fn missing_and_new_files_and_fields_are_differences() {
    let sandbox = with_golden(SCRIPT);
    sandbox.edit("s.sh", "$ITEM.txt", "$ITEM.csv");
    (sandbox.run("run p.yaml --expect golden").exits(1))
        .says("3 missing output files: outputs/0.txt")
        .says("3 new output files: outputs/0.csv");
    sandbox.edit("p.yaml", "loss: sum, ", "");
    (sandbox
        .run("run p.yaml --expect golden --ignore *.{txt,csv}")
        .exits(1))
    .says("loss was 1.5 and is now null");
}

#[test]
fn tolerance_covers_fields_and_collected_values() {
    let sandbox = with_golden(SCRIPT);
    sandbox.edit("s.sh", "0.5", "0.5000001");
    sandbox.edit("s.sh", "0.25", "0.2500001");
    sandbox
        .run("run p.yaml --expect golden")
        .exits(1)
        .says("outputs/each.jsonl");
    sandbox
        .run("run p.yaml --expect golden --set tolerance.rel=1e-5 --out near")
        .exits(0);
    sandbox.run("diff near golden --fail-on answer").exits(0);
    sandbox.edit("s.sh", "0.2500001", "0.26");
    (sandbox
        .run("run p.yaml --expect golden --set tolerance.rel=1e-5")
        .exits(1))
    .says("outputs/each.jsonl");
}

#[test]
fn ignore_leaves_out_just_what_it_matches() {
    let sandbox = with_golden(&format!("{LOG}{SCRIPT}"));
    sandbox
        .run("run p.yaml --expect golden --out a")
        .exits(1)
        .says("outputs/logs/0.log");
    for glob in [
        "*.log",
        "logs",
        "logs/",
        "logs/*",
        "outputs/logs/*.log",
        "**/*.log",
    ] {
        sandbox
            .run(&format!("resume a --expect golden --ignore {glob}"))
            .exits(0);
        sandbox
            .run(&format!("diff golden a --fail-on answer --ignore {glob}"))
            .exits(0);
    }
    sandbox
        .run("resume a --expect golden --ignore o*")
        .exits(1)
        .says("`o*` matches no output");
    sandbox
        .run("resume a --expect golden --ignore [")
        .exits(2)
        .says("is not a pattern");
}

#[test]
fn a_run_with_no_answer_is_refused_before_any_work() {
    let sandbox = with_golden(SCRIPT);
    sandbox
        .run("run p.yaml --expect nowhere --out a")
        .exits(2)
        .says("nowhere");
    (sandbox
        .run("run p.yaml --out golden --resume --expect golden")
        .exits(2))
    .says("with itself");
    sandbox
        .run("diff golden p.yaml --fail-on answer")
        .exits(2)
        .says("p.yaml is a plan");
    sandbox.write("golden/result.json", "{}");
    sandbox
        .run("run p.yaml --expect golden --out a")
        .exits(2)
        .says("no answer to compare");
    sandbox.run("diff golden golden --fail-on answer").exits(2);
    assert!(!sandbox.path("a").exists());
}

#[test]
fn no_headline_claims_agreement_while_files_differ() {
    let sandbox = shell(LOG, "items: 3", &[1]);
    for out in ["a", "b"] {
        sandbox.run(&format!("run p.yaml --out {out}")).exits(0);
    }
    let headline = |line: &str, code| {
        sandbox
            .run(line)
            .exits(code)
            .out
            .lines()
            .next()
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        headline("diff a b --exit-code", 1),
        "The problem is the same, but 3 output files differ"
    );
    assert_eq!(
        headline("diff a b --exit-code --ignore *.log", 0),
        "No change; the answers agree"
    );
    assert_eq!(
        sandbox.run("diff a b --json").json()["runs"]["same_outputs"],
        false
    );
    for line in ["reproduce a", "verify a --recompute 100%"] {
        assert_eq!(
            headline(line, 0),
            "a gives the same values, but 3 output files differ"
        );
    }
    assert_eq!(headline("reproduce a --outputs", 1), "a is NOT reproduced");
    assert_eq!(
        headline("reproduce a --outputs --ignore logs", 0),
        "a is reproduced"
    );
}

#[test]
fn reproduce_says_when_the_plans_inputs_are_not_the_runs() {
    let sandbox = with_golden(SCRIPT);
    assert!(
        !sandbox
            .run("reproduce golden --plan p.yaml")
            .exits(0)
            .out
            .contains("differ from the run's")
    );
    sandbox.edit("s.sh", "0.5", "0.75");
    (sandbox.run("reproduce golden --plan p.yaml").exits(0))
        .prints("the inputs of p.yaml differ from the run's")
        .prints("problem.inputs[s.sh]");
}

/// Its answers come from the file `library`, which hetmr cannot see.
fn with_changed_library(keys: &str) -> Sandbox {
    let script = r#"echo "{\"n\": $(cat "$HERE/library")}""#;
    let sandbox = shell(script, &format!("items: 2, {keys}"), &[1]);
    sandbox.write("library", "1");
    sandbox.run("run p.yaml --out golden").exits(0);
    sandbox.write("library", "2");
    sandbox
}

#[test]
fn the_expected_run_is_not_used_as_a_cache() {
    let sandbox = with_changed_library("cache: true, reduce: {n: sum}");
    (sandbox.run("run p.yaml --expect golden --out a").exits(1)).says("n was 2 and is now 4");
}

#[test]
fn a_run_is_not_reproduced_if_the_rows_of_its_table_differ() {
    let sandbox = with_changed_library("table: t.csv");
    (sandbox.run("reproduce golden --out a").exits(1)).prints("is NOT");
    (sandbox.run("reproduce golden --out b --ignore t.csv")).exits(0);
}

#[test]
fn ignore_takes_the_name_of_a_stage() {
    let stage = "{kind: command, run: [sh, -c, 'echo $$ >{out}/pid']}";
    let sandbox = Sandbox::new(&format!("stages: {{a: {{problem: {stage}}}}}"));
    sandbox.run("run p.yaml --out golden").exits(0);
    sandbox.run("run p.yaml --expect golden").exits(1);
    (sandbox.run("run p.yaml --expect golden --ignore a")).exits(0);
}
