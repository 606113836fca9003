//! `each` with `items`, and `until`.

use serde_json::json;

use super::*;

#[test]
fn each_point_is_reduced_by_itself() {
    let keys = "each: {grid: {k: [1, 10]}}, items: {first: 1, last: 5}, env: {X: '{k} * {start}'}, \
        reduce: {x: [count, mean, variance, {quantiles: [0.5]}]}, table: t.csv";
    let sandbox = shell(r#"echo "{\"x\": $(($X))}""#, keys, &[2]);
    let value = json!({"count": 5, "mean": 30.0, "variance": 250.0, "quantiles": [30.0]});
    assert_eq!(
        result(sandbox.run(RUN))["x"][1],
        json!({"item": {"k": 10}, "value": value})
    );
    let table =
        "k,x.count,x.mean,x.variance,x.quantiles\n1,5,3.0,2.5,[3.0]\n10,5,30.0,250.0,[30.0]\n";
    assert_eq!(sandbox.read("r/outputs/t.csv"), table);
    sandbox.run("verify r --recompute 100%").exits(0);
    let said = sandbox
        .run("check p.yaml --set problem.reduce.x=[mean,sdt]")
        .exits(2)
        .err;
    assert!(
        said.contains("`std`") && said.matches("error:").count() == 1,
        "{said}"
    );
    sandbox
        .run("try p.yaml --item 6")
        .exits(0)
        .prints("\"mean\":20.0");
}

#[test]
fn until_ends_at_the_same_count_however_the_work_is_split() {
    let answer = "{'x': random.Random(item).random(), 'file': write(out, str(item), '')}";
    let keys = "items: 1e6, segment: 5, until: {stderr: {x: 0.02}}, reduce: {x: [mean, stderr]}, table: t.csv";
    let sandbox = worker(answer, keys);
    let found = result(sandbox.run(RUN));
    let items = found["items"].as_u64().unwrap();
    assert!(
        found["reached"] == true
            && (0.017..=0.02).contains(&found["x"]["stderr"].as_f64().unwrap())
    );
    assert_eq!(answer_files(&sandbox, "r").len() as u64, items + 2);
    assert_eq!(
        sandbox.read("r/outputs/t.csv").lines().count() as u64,
        items + 1
    );
    sandbox
        .run("reproduce r --outputs")
        .exits(0)
        .prints("the digest is the same");
    sandbox.run("verify r --recompute 100%").exits(0);

    let running = sandbox.start("run p.yaml --out k --set nodes.0.cpus=5");
    sandbox.await_segments("k", 5);
    running.end_by(libc::SIGKILL);
    sandbox.run("resume k --set nodes.0.cpus=1").exits(0);
    fs::remove_file(sandbox.path("k/outputs/3")).unwrap();
    sandbox.run("resume k").exits(0);
    assert!(answer_files(&sandbox, "k") == answer_files(&sandbox, "r"));

    let short = result(sandbox.run("run p.yaml --json --set problem.items=40"));
    assert_eq!(
        (&short["items"], &short["reached"]),
        (&json!(40), &json!(false))
    );
    sandbox
        .run("check p.yaml --set problem.until.stderr.y=1")
        .exits(2)
        .says("not a field");
}

#[test]
fn until_waits_for_a_rare_event_and_a_tighter_aim_reuses_the_cache() {
    let keys =
        "items: 1e5, segment: 10, cache: true, until: {stderr: {x: 0.005}}, reduce: {x: mean}";
    let sandbox = worker("{'x': item % 100 == 99}", keys);
    let (first, _) = cached_run(&sandbox, "a", "");
    assert!(sandbox.json("runs/a/result.json")["result"]["x"].as_f64() > Some(0.005));
    let (computed, reused) = cached_run(&sandbox, "b", "--set problem.until.stderr.x=0.002");
    assert!(reused == first && computed > first);
    assert_eq!(cached_run(&sandbox, "c", ""), (0, first));
}

/// The example's `result.json` on these nodes, at a precision that a CPU reaches quickly.
fn walks(sandbox: &Sandbox, node: &str, target: &str) -> String {
    let mut command = sandbox.hetmr(&format!(
        "run --json --set problem.until.stderr.reach={target}"
    ));
    command
        .arg(crate::sandbox::project("plans/walk.yaml"))
        .arg(format!("--set=nodes=[{{{node}}}]"));
    let dir = sandbox.spawn(&mut command).wait().exits(0).json()["run_dir"].take();
    sandbox.read(&format!("{}/result.json", dir.as_str().unwrap()))
}

#[test]
fn each_point_of_a_kernel_ends_by_itself() {
    let sandbox = Sandbox::new("");
    let one = walks(&sandbox, "gpus: none, cpus: 1", "0.03");
    assert_eq!(one, walks(&sandbox, "gpus: none, cpus: 3", "0.03"));
    let found = serde_json::from_str::<Value>(&one).unwrap()["result"].take();
    assert_eq!(
        [0, 1, 2].map(|at| found["items"][at]["value"].as_u64().unwrap()),
        [10_000, 30_000, 120_000]
    );
    // The mean of the largest distance is about sigma * (sqrt(n * pi / 2) - 0.58).
    let mean = found["reach"][1]["value"]["mean"].as_f64().unwrap();
    assert!((mean - 11.95).abs() < 0.15, "{mean}");
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_and_cpus_end_at_the_same_counts() {
    let sandbox = Sandbox::new("");
    let [gpu, cpus, both] =
        ["cpus: none", "gpus: none", "gpus: all"].map(|it| walks(&sandbox, it, "0.005"));
    assert!(gpu == cpus && gpu == both, "{gpu}{cpus}{both}");
}

#[test]
fn a_failure_ends_a_run_with_until_only_if_its_segment_is_needed() {
    // The target is met at 38 items, and item 30 waits until the bad one has failed.
    let script = r#"[ $ITEM = $BAD ] && touch "$HERE/failed" && exit 1
[ $ITEM = 30 ] && until [ -e "$HERE/failed" ]; do sleep 0.02; done && sleep 1
echo "{\"x\": $((ITEM % 2))}""#;
    let keys = "items: 1000, segment: 1, retries: 0, until: {stderr: {x: 0.2}}, reduce: {x: mean}";
    let run = |bad: u32| {
        let sandbox = shell(script, &format!("{keys}, env: {{BAD: {bad}}}"), &[4]);
        (sandbox.run(RUN), sandbox)
    };
    let (ended, sandbox) = run(44);
    assert!(!ended.err.contains("retried"), "{}", ended.err);
    assert_eq!(result(ended)["items"], 38);
    sandbox.run("verify r").exits(0);
    run(37).0.exits(3).says("item 37");
}

#[test]
fn the_table_of_an_unfinished_run_does_not_say_where_until_has_ended() {
    let script = r#"[ $HETMR_START -lt 3 ] && echo '{"x": 1}'"#;
    let keys = "each: {list: [a]}, items: 99, segment: 1, retries: 0, until: {stderr: {x: 0.01}}, \
        reduce: {x: mean}, table: t.csv";
    let sandbox = shell(script, keys, &[1]);
    sandbox.run(RUN).exits(3);
    let table = sandbox.run("table r --format csv").exits(0).out;
    assert!(
        table.contains("a,1.0") && !table.contains("reached"),
        "{table}"
    );
}
