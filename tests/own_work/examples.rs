//! The example plans, and those that `hetmr init` writes.

use serde_json::json;

use super::*;
use crate::sandbox::project;

/// Runs it from another folder, so that its paths must be taken from its own.
fn example(name: &str, sets: &str) -> (Sandbox, Value) {
    let sandbox = Sandbox::new("");
    let mut command = sandbox.hetmr(&format!("run --out r --json {sets}"));
    command.arg(project(&format!("plans/{name}.yaml")));
    let result = result(sandbox.spawn(&mut command).wait());
    (sandbox, result)
}

#[test]
fn primes_by_a_script() {
    assert_eq!(example("primes", "").1["primes"], 5_761_455);
}

#[test]
fn a_sweep_keeps_the_best_points_and_lists_those_that_crash() {
    let (sandbox, result) = example("sweep", "");
    let best = result["best"].as_array().unwrap();
    let points: Vec<_> = best.iter().map(|it| it["item"].to_string()).collect();
    let expected = [("0.5", "0.03"), ("0.9", "0.03"), ("0.9", "1e-2")];
    let point = |(momentum, rate)| format!(r#"{{"momentum":{momentum},"rate":{rate}}}"#);
    assert_eq!(points, expected.map(point));
    let failed = sandbox.json("r/result.json")["failed"].take();
    let failed: Vec<_> = (failed.as_array().unwrap().iter())
        .map(|it| it["item"].to_string())
        .collect();
    assert_eq!(failed, [("0", "0.07"), ("0.5", "0.07")].map(point));
}

#[test]
fn a_persistent_worker_over_files() {
    let (sandbox, result) = example("words", "");
    let texts = contents(project("plans/texts").as_ref()).concat();
    let of_length_one = texts.split_whitespace().filter(|word| word.len() == 1);
    assert_eq!(result["words"], texts.split_whitespace().count());
    assert_eq!(result["by_length"]["1"], of_length_one.count());
    let names = json!(["texts/queens.txt", "texts/shares.txt", "texts/sums.txt"]);
    assert_eq!(collected(&sandbox, "commonest", "item"), names);
    assert!(
        sandbox
            .read("r/outputs/sums.words")
            .starts_with("an\nany\nexact\n")
    );
}

#[test]
fn a_matrix_sum_keeps_every_digit() {
    let moment = |power: u32| (1..=1_000_000u128).map(|x| x.pow(power)).sum::<u128>();
    let gram = [0, 1, 2].map(|row| [0, 1, 2].map(|column| moment(row + column)));
    assert_eq!(example("matrix-sum", "").1, json!({"gram": gram}));
}

#[test]
fn a_product_of_matrices_is_taken_in_order() {
    let digits = example("product", "").1["whole"]["e_times_1e40"].to_string();
    assert_eq!(digits, "27182818284590452353602874713526624977572");
}

#[test]
fn sleeping_nodes_do_all_of_the_work_once() {
    // A twentieth of the items, whose costs have the same spread.
    let sets = "--set problem.items=60 --set problem.run.2=60 --set expect=";
    let seconds = example("unequal", sets).1["work_seconds"].as_f64().unwrap();
    assert!((seconds - 18.0 * (1.0 - 0.5 / 60f64.powi(2))).abs() < 1e-9);
}

#[test]
fn each_plan_of_init_runs_at_once() {
    let sandbox = Sandbox::new("");
    let run = |kind: &str, plan: &str| {
        let next = format!("run {plan}.yaml");
        sandbox.run(&format!("init {kind}")).exits(0).prints(&next);
        let ended = sandbox.run(&format!("{next} --json"));
        assert!(!ended.err.contains("warning"), "{}", ended.err);
        result(ended)
    };
    let near = |value: &Value, to: f64| (value.as_f64().unwrap() / to - 1.0).abs() < 0.02;
    assert!(run("", "command")["longest"].to_string().contains("77031"));
    assert!(near(
        &run("stages", "stages")["spread"]["variance"],
        1.0 / 12.0
    ));
    assert_eq!(run("nqueens", "nqueens")["solutions"], 14_772_512);
    assert_eq!(run("bfs", "bfs")["diameter"], 4);
    assert_eq!(run("sleep", "sleep"), crate::sandbox::sleep_result(1000));
    let tried = sandbox.run("try command.yaml --item 27").exits(0);
    tried
        .prints("segment 0 (items from 1)")
        .prints("python3 collatz.py 1 5001");
    sandbox
        .run("try command.yaml --item 1e9")
        .exits(2)
        .says("the last item is 100000");
}

#[test]
fn init_writes_nothing_if_any_of_its_names_is_taken() {
    let sandbox = Sandbox::new("");
    sandbox.write("collatz.py", "mine");
    sandbox
        .run("init")
        .exits(2)
        .says("collatz.py already exists");
    assert_eq!(sandbox.read("collatz.py"), "mine");
    assert!(!sandbox.path("command.yaml").exists());

    std::os::unix::fs::symlink("elsewhere", sandbox.path("sleep.yaml")).unwrap();
    sandbox
        .run("init sleep")
        .exits(2)
        .says("sleep.yaml already exists");
    assert!(!sandbox.path("elsewhere").exists());
    sandbox.run("init fortran").exits(2).says("kernel");
}
