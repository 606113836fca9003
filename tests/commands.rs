//! `check`, `plan`, `show`, `devices` and `schema`, and what every command does with bad input.

use std::fs;

use crate::sandbox::{Sandbox, project, sleep_plan};

#[test]
fn every_example_plan_is_valid_and_points_editors_at_the_schema() {
    let sandbox = Sandbox::new("");
    let plans: Vec<_> = fs::read_dir(project("plans"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "yaml"))
        .collect();
    let ended = sandbox
        .spawn(sandbox.hetmr("check").args(&plans))
        .wait()
        .exits(0);
    assert_eq!(ended.out.matches(": ok").count(), plans.len());
    for plan in plans {
        let comment = "# yaml-language-server: $schema=../schemas/plan.schema.json\n";
        assert!(fs::read_to_string(plan).unwrap().starts_with(comment));
    }
    let schema = fs::read_to_string(project("schemas/plan.schema.json")).unwrap();
    assert_eq!(sandbox.run("schema").exits(0).out, schema);
}

#[test]
fn a_bad_plan_exits_2_and_nothing_runs() {
    let sandbox = Sandbox::new("problem: {kind: nqueens, size: 99}\nsolvr: {}\n");
    sandbox.write("good.yaml", "problem: {kind: nqueens, size: 9}");
    for command in ["run", "plan", "check", "devices", "bench"] {
        let ended = sandbox.run(&format!("{command} p.yaml")).exits(2);
        assert_eq!(ended.says("p.yaml:1:32").says("p.yaml:2:1").out, "");
    }
    sandbox
        .run("check absent.yaml p.yaml good.yaml")
        .exits(2)
        .says("absent.yaml")
        .prints("good.yaml: ok");
    assert!(!sandbox.path("runs").exists());
}

#[test]
fn a_plan_may_be_256_kib_and_no_more() {
    let plan = "problem: {kind: nqueens, size: 9}\n#";
    let sandbox = Sandbox::new(&(plan.to_owned() + &"x".repeat((256 << 10) - plan.len())));
    sandbox.run("check p.yaml").exits(0);
    sandbox.write("p.yaml", sandbox.read("p.yaml") + "x");
    sandbox.run("check p.yaml").exits(2).says("256 KiB");
    sandbox.run("check /dev/zero").exits(2).says("256 KiB");
}

#[test]
fn a_plan_that_could_not_be_read_back_from_its_run_is_refused() {
    let env = "x".repeat(100_000);
    let nodes =
        format!("[&n {{name: a, env: {{V: {env}}}}}, {{<<: *n, name: b}}, {{<<: *n, name: c}}]");
    let sandbox = Sandbox::new(&format!(
        "problem: {{kind: nqueens, size: 9}}\nnodes: {nodes}"
    ));
    sandbox.run("run p.yaml").exits(2).says("written out");
}

#[test]
fn bad_usage_exits_2() {
    let sandbox = Sandbox::new("problem: {kind: nqueens, size: 9}");
    for line in [
        "diff p.yaml",
        "verify r",
        "run p.yaml --for 5",
        "run p.yaml --resume",
        "show .",
    ] {
        sandbox.run(line).exits(2);
    }
}

#[test]
fn the_dag_is_the_same_in_every_format() {
    let sandbox = Sandbox::new(&sleep_plan(10, &[1.0, 1.0]));
    let outline = sandbox.run("plan p.yaml --format json").exits(0).json();
    let (tasks, edges) = (
        outline["tasks"].as_array().unwrap(),
        outline["edges"].as_array().unwrap(),
    );
    assert_eq!((tasks.len(), edges.len()), (12, 12));
    let [text, dot, mermaid] = ["text", "dot", "mermaid"].map(|format| {
        sandbox
            .run(&format!("plan p.yaml --format {format}"))
            .exits(0)
            .out
    });
    for id in tasks.iter().map(|task| task["id"].as_str().unwrap()) {
        assert!(
            text.contains(id) && dot.contains(id) && mermaid.contains(&id.replace('@', " on "))
        );
    }
    assert_eq!(
        [dot.matches("->").count(), mermaid.matches("->").count()],
        [edges.len(); 2]
    );
    assert!(text.contains("after any of fit@n0, fit@n1"));
    sandbox
        .run("plan p.yaml --set solver.rebalance=no")
        .exits(0)
        .prints("after all of fit@n0, fit@n1");
}

#[test]
fn history_predicts_the_split_and_damage_to_it_costs_no_answer() {
    let sandbox = Sandbox::new(&sleep_plan(3000, &[5.0, 1.0]));
    sandbox
        .run("plan p.yaml")
        .exits(0)
        .prints("No prediction yet");
    let first = sandbox.run("run p.yaml --json").exits(0).json();
    let prediction = &sandbox.run("plan p.yaml --format json").exits(0).json()["prediction"];
    let [fast, slow] = [0, 1].map(|at| prediction["agents"][at]["segments"].as_u64().unwrap());
    assert!(fast + slow == 3000 && fast > 2 * slow && prediction["seconds"].is_f64());

    let file = fs::read_dir(sandbox.path("cache/hetmr/fits"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let sound = fs::read_to_string(&file).unwrap();
    for damaged in [
        &sound[..sound.len() / 2],
        &sound.replace("\"a\": ", "\"a\": -"),
    ] {
        fs::write(&file, damaged).unwrap();
        sandbox
            .run("plan p.yaml")
            .exits(0)
            .prints("No prediction yet");
        assert_eq!(
            sandbox.run("run p.yaml --json").exits(0).json()["digest"],
            first["digest"]
        );
    }
}

#[test]
fn devices_lists_what_a_run_would_use() {
    let sandbox = Sandbox::new("problem: {kind: nqueens, size: 9}\nnodes: [{name: desk, cpus: 3}]");
    sandbox.run("devices").exits(0).prints("local-cpu");
    sandbox
        .run("devices p.yaml")
        .exits(0)
        .prints("desk-cpu")
        .prints("3 of ");
}

#[test]
fn a_fault_schedule_replays_from_its_seed() {
    let sandbox = Sandbox::new("");
    let [first, again] =
        [(); 2].map(|()| sandbox.run("simulate faults --seed 7 --cases 2").exits(0));
    assert_eq!(first.prints("2 of 2").out, again.out);
}
