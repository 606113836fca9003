//! A run's files: copying inputs, noticing that they have changed, and keeping outputs safe.

use std::fs;

use serde_json::json;

use crate::sandbox::Sandbox;

const NODE: &str = "nodes: [{gpus: none, cpus: 1}]\nsolver: {order: natural}\n";

/// A run whose script has failed at item 3 of 6.
fn broken_off() -> Sandbox {
    let problem = "{kind: command, run: [sh, job.sh, '{item}'], items: 6, inputs: [job.sh, data], reduce: {n: sum}}";
    let sandbox = Sandbox::new(&format!("problem: {problem}\n{NODE}"));
    fs::create_dir(sandbox.path("data")).unwrap();
    ["data/a", "data/b"]
        .into_iter()
        .for_each(|name| sandbox.write(name, "1"));
    sandbox.write("job.sh", "test $1 != 3 && echo '{\"n\": 1}'");
    sandbox
        .run("run p.yaml --out r")
        .exits(3)
        .says("hetmr try p.yaml --item 3");
    sandbox
}

#[test]
fn an_edited_input_is_refused_by_name_until_the_change_is_accepted() {
    let sandbox = broken_off();
    let kept: u64 = sandbox
        .answers("r")
        .iter()
        .map(|answer| answer.segments)
        .sum();
    assert!((3..6).contains(&kept));
    sandbox.write("job.sh", "echo '{\"n\": 100}'");
    sandbox.write("data/b", "2");
    for line in ["resume r", "run p.yaml --out r --resume"] {
        let refused = sandbox
            .run(line)
            .exits(2)
            .says("inputs[job.sh] has changed");
        refused.says("look at data/b").says("--accept-changes");
    }
    let recut = "resume r --accept-changes --set problem.items=7";
    sandbox.run(recut).exits(2).says("start a new run");

    let summary = sandbox
        .run("resume r --accept-changes --json")
        .exits(0)
        .json();
    assert_eq!(summary["result"]["n"], kept + 100 * (6 - kept));
    for said in [
        summary,
        sandbox.json("r/run.json"),
        sandbox.json("r/result.json"),
    ] {
        assert_eq!(said["mixed"], true);
    }
    assert!(sandbox.read("r/inputs.leg-1/job.sh").starts_with("test"));
    sandbox.run("verify r").exits(0).prints("the run is mixed");
}

#[test]
fn allowing_more_failures_does_not_make_a_run_mixed() {
    let sandbox = broken_off();
    sandbox
        .run("resume r --set problem.max_failures=1 --accept-changes")
        .exits(0);
    sandbox
        .run("run p.yaml --set problem.max_failures=1 --out whole")
        .exits(0);
    assert_eq!(
        sandbox.read("r/result.json"),
        sandbox.read("whole/result.json")
    );
    assert_eq!(
        sandbox.json("r/result.json")["failed"],
        json!([{"segment": 3, "item": 3}])
    );
}

#[test]
fn inputs_from_above_and_from_anywhere_are_kept_so_that_the_stored_plan_runs_alone() {
    let sandbox = Sandbox::new("");
    for (name, text) in [
        ("lib/a", "1"),
        ("far/b", "20"),
        ("far/x.in", "300"),
        ("far/.y.in", "9"),
        ("job/c", "4000"),
    ] {
        fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
        sandbox.write(name, text);
    }
    let far = sandbox.path("far").display().to_string();
    let script = r#"echo "{\"n\": $(( $(cat ../lib/a) + $(cat b) + $(cat $0) + $(cat c) ))}""#;
    let plan = format!(
        "problem:\n  kind: command\n  run: [sh, -c, '{script}', {{item}}]\n  each: {{files: {far}/*.in}}\n  \
         inputs: [../lib, {far}/b, ./c]\n  reduce: {{n: sum}}\nexpect: {{n: 4321}}\n{NODE}"
    );
    sandbox.write("job/p.yaml", plan);
    sandbox.run("run job/p.yaml --out r").exits(0);
    assert!(!sandbox.read("r/result.json").contains(&far));
    ["lib", "far", "job"]
        .into_iter()
        .for_each(|name| fs::remove_dir_all(sandbox.path(name)).unwrap());
    sandbox.run("run r/plan.yaml --out again").exits(0);
    assert_eq!(
        sandbox.read("again/result.json"),
        sandbox.read("r/result.json")
    );
    sandbox.run("resume r").exits(0);
    sandbox.run("verify r").exits(0).prints("4 inputs");
}

#[test]
fn a_folder_of_inputs_does_not_take_in_the_runs_that_lie_in_it() {
    let sandbox = Sandbox::new("");
    fs::create_dir(sandbox.path("job")).unwrap();
    sandbox.write(
        "job/p.yaml",
        format!("problem: {{kind: command, run: [cat, p.yaml], inputs: [.]}}\n{NODE}"),
    );
    for out in ["r", "s"] {
        sandbox
            .run(&format!("run job/p.yaml --out job/{out}"))
            .exits(0);
    }
    assert_eq!(
        sandbox.read("job/r/result.json"),
        sandbox.read("job/s/result.json")
    );
}

#[test]
fn an_output_that_a_crash_left_on_its_way_is_put_in_its_place() {
    let problem =
        "{kind: command, run: [sh, -c, 'test {item} = 0 && echo kept >{out}/f'], items: 2}";
    let sandbox = Sandbox::new(&format!("problem: {problem}\n{NODE}"));
    sandbox.run("run p.yaml --out r").exits(3);
    let upload = &sandbox.answers("r")[0].outputs[0].upload;
    fs::create_dir(sandbox.path("r/.incoming")).unwrap();
    fs::rename(
        sandbox.path("r/outputs/f"),
        sandbox.path("r/.incoming").join(&upload.id),
    )
    .unwrap();
    sandbox.write("r/.incoming/stray", "never counted");
    sandbox.run("verify r").exits(0);
    sandbox.run("resume r").exits(3);
    assert_eq!(sandbox.read("r/outputs/f"), "kept\n");
    assert!(!sandbox.path("r/.incoming").exists());
}

#[test]
fn a_large_value_is_a_hashed_file_whose_damage_is_made_good() {
    let script = r#"printf "{\"v\": [%s1]}" "$(yes 1.1, | head -n 200000 | tr -d "\n")""#;
    let sandbox = Sandbox::new(&format!(
        "problem: {{kind: command, run: [sh, -c, '{script}'], items: 2, reduce: {{v: sum}}}}\n{NODE}"
    ));
    sandbox.run("run p.yaml --out r").exits(0);
    let result = sandbox.read("r/result.json");
    let value = fs::read_dir(sandbox.path("r/values"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    fs::write(value.path(), "{}").unwrap();
    sandbox
        .run("verify r")
        .exits(1)
        .prints("no valid answer for 1 segment");
    sandbox.run("resume r").exits(0);
    assert_eq!(sandbox.read("r/result.json"), result);
}

#[test]
fn values_that_cannot_be_added_fail_the_run_and_leave_its_journal_readable() {
    let script = r#"test {item} = 0 && echo "{\"v\": [1]}" || echo "{\"v\": [1, 2]}""#;
    let sandbox = Sandbox::new(&format!(
        "problem: {{kind: command, run: [sh, -c, '{script}'], items: 2, reduce: {{v: sum}}}}\n{NODE}"
    ));
    sandbox
        .run("run p.yaml --out r")
        .exits(3)
        .says("segment 1")
        .says("does not fit the earlier values, such as that of segment ");
    assert_eq!(
        sandbox.run("show r --json").exits(0).json()["segments_done"],
        1
    );
}
