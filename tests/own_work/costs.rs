//! Costs guide the schedule, and nothing else; and long segments are told of.

use crate::sandbox::Sandbox;

/// One lane, which notes the order in which it is given `each`.
fn sandbox(each: &str, word: &str, cost: &str) -> Sandbox {
    let sandbox = Sandbox::new("");
    let order = sandbox.path("order");
    let plan = format!(
        "problem: {{kind: command, each: {each}, {cost} reduce: {{n: collect}},
  run: [sh, -c, 'sleep 0.15; printf \"$0 \" >> {}; echo {{\\\"n\\\": 1}}', '{word}']}}
nodes: [{{gpus: none, cpus: 1}}]",
        order.display()
    );
    sandbox.write("p.yaml", plan);
    sandbox
}

#[test]
fn the_largest_files_go_first_and_the_result_has_the_same_bytes() {
    let sandbox = sandbox("{files: 'd/*'}", "{stem}", "");
    for (name, bytes) in [("a", 30), ("b", 0), ("c", 900), ("d", 70), ("e", 5)] {
        sandbox.write(&format!("d/{name}"), "x".repeat(bytes));
    }
    sandbox.run("run p.yaml --out r").exits(0);
    (sandbox.run("run p.yaml --out s --set solver.order=natural")).exits(0);
    let order = sandbox.read("order").replace("d/", "");
    assert_eq!(order, "c d a e b a b c d e ");
    assert_eq!(sandbox.read("r/result.json"), sandbox.read("s/result.json"));
    sandbox.run("verify r --recompute 100%").exits(0);
}

#[test]
fn a_number_of_the_item_is_its_cost() {
    let sandbox = sandbox("{grid: {n: [2, '30', 1e2, 4]}}", "{n}", "cost: '{n}',");
    sandbox.run("run p.yaml").exits(0);
    assert_eq!(sandbox.read("order"), "1e2 30 4 2 ");
}

#[test]
fn a_cost_that_is_no_number_is_refused() {
    for (cost, words) in [
        ("'{n}'", "the cost of item 1 is \"few\""),
        ("'{m}'", "`{m}` is not a number of the item"),
        ("size", "the items are not files"),
    ] {
        let sandbox = sandbox("{grid: {n: [2, few]}}", "{n}", &format!("cost: {cost},"));
        sandbox.run("run p.yaml").exits(2).says(words);
    }
}

#[test]
fn a_segment_is_named_while_it_is_overdue_and_when_it_is_killed() {
    let sandbox = Sandbox::new(
        "problem: {kind: command, run: [sleep, '{node.seconds}'], items: 30}
nodes:
  - {name: fast, gpus: none, cpus: 1, vars: {seconds: 0.2}}
  - {name: slow, gpus: none, cpus: 2, vars: {seconds: 600}}",
    );
    (sandbox.run("run p.yaml").exits(0))
        .says("has run for")
        .says("was killed on slow-cpu after")
        .says("it restarts on fast-cpu");
}
