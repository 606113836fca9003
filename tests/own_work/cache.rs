//! `cache: true`: what is computed again, and that the answer is always a fresh run's.

use std::os::unix::fs::MetadataExt;

use super::*;

const ECHO: &str =
    r#"echo "{\"seed\": $HETMR_SEED, \"place\": \"$HETMR_START$HETMR_END$HETMR_SEGMENT\"}""#;

#[test]
fn only_files_that_are_new_or_changed_are_computed() {
    let script =
        r#"echo $ITEM >> $HERE/calls; cp $ITEM $HETMR_OUT; echo "{\"n\": $(wc -c < $ITEM)}""#;
    let sandbox = shell(
        script,
        "each: {files: 'd/*'}, cache: true, table: t.csv, reduce: {n: sum}",
        &[2],
    );
    (0..30).for_each(|at| sandbox.write(&format!("d/{at}"), "x".repeat(at)));
    assert_eq!(cached_run(&sandbox, "a", ""), (30, 0));
    ["d/0a", "d/15a", "d/z", "d/7"]
        .iter()
        .for_each(|name| sandbox.write(name, "changed"));
    fs::remove_file(sandbox.path("d/3")).unwrap();
    sandbox
        .run("plan p.yaml")
        .prints("4 items would be computed, and 28 reused (4 items: new or changed");
    sandbox
        .run("diff runs/a p.yaml")
        .prints("4 items would be computed");
    assert_eq!(cached_run(&sandbox, "b", ""), (4, 28));
    assert_eq!(notes(&sandbox, "calls").len(), 2 * 30 + 4 + 32);
    assert_eq!(
        fs::read_link(sandbox.path("runs/p-latest"))
            .unwrap()
            .to_str(),
        Some("b")
    );

    // The new run stands alone, and checking it computes for real.
    fs::remove_dir_all(sandbox.path("runs/a")).unwrap();
    fs::remove_file(sandbox.path("calls")).unwrap();
    sandbox
        .run("verify runs/p-latest --recompute 100%")
        .exits(0);
    sandbox
        .run("reproduce runs/b --outputs --out runs/again")
        .exits(0);
    assert_eq!(notes(&sandbox, "calls").len(), 2 * 32);
    fs::remove_dir_all(sandbox.path("runs/again")).unwrap();

    sandbox.write("runs/b/outputs/5", "other");
    fs::remove_file(sandbox.path("runs/b/outputs/6")).unwrap();
    sandbox
        .run("plan p.yaml")
        .prints("2 items: an output file was edited or lost");
    assert_eq!(cached_run(&sandbox, "c", ""), (2, 30));
}

#[test]
fn old_points_keep_their_seeds_and_equal_ones_get_others() {
    let sandbox = shell(
        ECHO,
        "each: {grid: {a: [1, 3, 3], b: [x, y]}}, cache: true, table: t.csv",
        &[2],
    );
    assert_eq!(cached_run(&sandbox, "a", ""), (6, 0));
    assert_eq!(
        cached_run(&sandbox, "b", "--set problem.each.grid.a=[1,2,3,3]"),
        (2, 6)
    );
    let table = sandbox.read("runs/b/outputs/t.csv");
    let seeds = table
        .lines()
        .skip(1)
        .map(|line| line.split(',').nth(2).unwrap());
    assert_eq!(std::collections::BTreeSet::from_iter(seeds).len(), 8);
    assert!(
        table.lines().skip(1).all(|line| line.ends_with(',')),
        "{table}"
    );
    sandbox
        .run("check p.yaml --set problem.env.A={start}")
        .exits(2)
        .says("position");

    let keys =
        "each: {random: {n: 200, of: {lr: {log_uniform: [1e-5, 0.1]}}}}, cache: true, table: t.csv";
    let sandbox = worker("{'seed': seed}", keys);
    assert_eq!(cached_run(&sandbox, "a", ""), (200, 0));
    assert_eq!(
        cached_run(&sandbox, "b", "--set problem.each.random.n=300"),
        (100, 200)
    );
}

#[test]
fn whatever_the_program_can_see_is_part_of_the_key() {
    let sandbox = shell(
        ECHO,
        "each: {list: [a, b]}, cache: true, env: {A: 1}, reduce: {seed: max}",
        &[1],
    );
    sandbox.edit("p.yaml", "[s.sh]", "[s.sh, data]");
    sandbox.write("data", "1");
    let run = |sets: &str| {
        sandbox
            .run(&format!("run p.yaml --json {sets}"))
            .exits(0)
            .json()["items_computed"]
            .take()
    };
    assert_eq!(run(""), 2);
    for same in [
        "nodes.0.cpus=2",
        "problem.retries=3",
        "problem.table=t.tsv",
        "problem.reduce.place=count",
        "name=other",
    ] {
        assert_eq!(run(&format!("--set {same}")), 0, "{same}");
    }
    for other in [
        "problem.env.A=2",
        "problem.seed=1",
        "problem.run=[sh,s.sh,x]",
        "problem.resources.threads=all",
        "nodes.0.env.B=1",
        "nodes.0.setup=true",
    ] {
        assert_eq!(run(&format!("--set {other}")), 2, "{other}");
    }
    sandbox.write("data", "2");
    sandbox
        .run("plan p.yaml")
        .prints("the content of inputs[data] has changed");
    assert_eq!(run(""), 2);
    sandbox.edit("s.sh", "echo", "\necho");
    assert_eq!(run(""), 2);
    // A script that is run from a node's `cwd` is no input.
    let in_place = "--set problem.inputs=[] --set nodes.0.cwd=.";
    assert_eq!([run(in_place), run(in_place)], [2, 0]);
    sandbox.edit("s.sh", "echo", "\necho");
    assert_eq!(run(in_place), 2);
}

#[test]
fn a_file_that_is_read_in_place_is_known_by_its_time_too() {
    let keys = "each: {files: '*', root: d, send: false}, cache: true, reduce: {n: sum}";
    let sandbox = shell(r#"echo "{\"n\": $(cat $ITEM)}""#, keys, &[1]);
    ["d/a", "d/b"]
        .iter()
        .for_each(|name| sandbox.write(name, "1"));
    assert_eq!(cached_run(&sandbox, "a", ""), (2, 0));
    sandbox.write("d/a", "2");
    assert_eq!(cached_run(&sandbox, "b", ""), (1, 1));
}

#[test]
fn a_batch_is_given_only_its_new_items_unless_it_answers_as_a_whole() {
    let answer = "{'v': [item, seed], 'file': write(out, f'{item}.txt', str(seed))}";
    let keys = "each: {lines: l}, segment: 8, cache: true, reduce: {v: [mean, {stack: v.npy}]}";
    let sandbox = worker(answer, keys);
    let lines = |step| String::from_iter((0..60).step_by(step).map(|at| format!("{at}\n")));
    sandbox.edit("w.py", "[item, seed]", "[int(item), seed]");
    // With a `setup` the node is reached as another machine is, and its files are transferred.
    sandbox.edit("p.yaml", "cpus: 2", "cpus: 2, setup: 'true'");
    sandbox.write("l", lines(2));
    assert_eq!(cached_run(&sandbox, "a", ""), (30, 0));
    sandbox.write("l", lines(1));
    assert_eq!(cached_run(&sandbox, "b", ""), (30, 30));
    assert_eq!(notes(&sandbox, "calls").len(), 30 + 30 + 30 + 60);
    sandbox.run("verify runs/b --recompute 100%").exits(0);

    let script = r#"echo "{\"n\": $(cat $HETMR_ITEMS $HETMR_SEEDS | cksum | cut -d' ' -f1)}""#;
    let sandbox = shell(
        script,
        "each: {list: [a, b, c]}, segment: 2, cache: true, reduce: {n: mean}",
        &[1],
    );
    assert_eq!(cached_run(&sandbox, "a", ""), (3, 0));
    assert_eq!(
        cached_run(&sandbox, "b", "--set problem.each.list=[a,b,c,d]"),
        (2, 2)
    );
}

#[test]
fn after_an_edit_the_item_that_was_slowest_starts_first() {
    let script = "echo $ITEM >> $HERE/calls; if [ $ITEM = $(cat $HERE/slow) ]; then sleep 2; fi";
    for slow in ["c", "f"] {
        let sandbox = shell(
            script,
            "each: {list: [a, b, c, d, e, f]}, cache: true",
            &[1],
        );
        sandbox.write("slow", slow);
        sandbox.run("run p.yaml").exits(0);
        sandbox.write("calls", "");
        sandbox.write("slow", "none");
        sandbox.run("run p.yaml --set problem.env.A=1").exits(0);
        assert_eq!(sandbox.read("calls").lines().next(), Some(slow));
    }
}

#[test]
fn a_stage_whose_inputs_are_the_same_is_not_run_again() {
    let sandbox = Sandbox::new(
        r#"
nodes: [{gpus: none, cpus: 2}]
stages:
  first:
    problem: {kind: command, each: {files: "d/*"}, cache: true, reduce: {n: [sum, max]},
      run: [sh, -c, 'head -c1 {item} > {out}/$(basename {item}); echo "{\"n\": 1}"']}
  second:
    problem: {kind: command, each: {files: "{stages.first.outputs}/*"}, cache: true, reduce: {n: sum},
      run: [sh, -c, 'echo "{\"n\": $(cat {item}){stages.first.n.max}}"']}
  third:
    problem: {kind: command, cache: true, table: t.csv, run: [echo, '{"n": {stages.second.n}}']}
"#,
    );
    ["d/a", "d/b"]
        .iter()
        .for_each(|name| sandbox.write(name, "1"));
    assert_eq!(cached_run(&sandbox, "a", ""), (5, 0));
    let forecast = sandbox.run("plan p.yaml --format json").json()["cache"].take();
    assert!(
        (0..3).all(|at| forecast[at]["items_to_compute"] == 0),
        "{forecast}"
    );
    sandbox.write("d/a", "1 and more");
    assert_eq!(cached_run(&sandbox, "b", ""), (1, 4));
    sandbox.write("d/a", "2");
    assert_eq!(cached_run(&sandbox, "c", ""), (3, 2));
    assert_eq!(sandbox.read("runs/c/outputs/third/t.csv"), "item,n\n0,32\n");
}

#[test]
fn a_damaged_run_is_passed_over_and_a_named_one_is_used() {
    let sandbox = shell(
        ECHO,
        "each: {list: [a, b, c]}, cache: true, reduce: {seed: sum}",
        &[1],
    );
    let run = |line: &str| sandbox.run(&format!("run p.yaml --json {line}")).exits(0);
    run("--out old/a");
    assert_eq!(run("--out runs/a --from old/a").json()["items_reused"], 3);
    sandbox.write("runs/a/run.json", "{");
    assert_eq!(
        run("--out runs/b").says("runs/a is damaged").json()["items_computed"],
        3
    );
    sandbox.write(
        "runs/b/journal.jsonl",
        sandbox
            .read("runs/b/journal.jsonl")
            .replace("\"seed\":", "\"seed\":1"),
    );
    let ended = run("--out runs/c").says("runs/b is damaged at line");
    assert_eq!(
        ended.json()["result"],
        sandbox.json("old/a/result.json")["result"]
    );
    sandbox
        .run("run p.yaml --from nowhere")
        .exits(2)
        .says("not a run");
}

#[test]
fn large_files_are_stored_once() {
    let sandbox = shell("cat big big > $HETMR_OUT/o", "cache: true", &[1]);
    sandbox.edit("p.yaml", "[s.sh]", "[s.sh, big]");
    sandbox.write("big", vec![7; 2 << 20]);
    for line in ["a", "b", "c --set problem.env.A=1"] {
        sandbox
            .run(&format!("run p.yaml --out runs/{line}"))
            .exits(0);
    }
    let links = |name: &str| fs::metadata(sandbox.path(name)).unwrap().nlink();
    assert_eq!(
        ["runs/c/inputs/big", "runs/c/outputs/o", "big"].map(links),
        [3, 3, 1]
    );
    fs::remove_dir_all(sandbox.path("runs/a")).unwrap();
    sandbox.run("verify runs/b").exits(0);
}

#[test]
fn a_kernel_reuses_its_items_and_its_points() {
    let sandbox = Sandbox::new(
        "problem: {kind: kernel, source: k.cu, each: {list: [1, 3]}, items: 1000, segment: 100,
           cache: true, table: t.csv, reduce: {x: [mean, stderr]}}\nnodes: [{gpus: none, cpus: 2}]",
    );
    sandbox.write(
        "k.cu",
        "struct Out { double x; };\nHETMR_FN void map(unsigned long long item, Rng &rng, Out &out) {
           out.x = rng.uniform() + value(item) / 2; }",
    );
    assert_eq!(cached_run(&sandbox, "a", ""), (2000, 0));
    let more = "--set problem.each.list=[1,2,3] --set problem.items=1500";
    assert_eq!(cached_run(&sandbox, "b", more), (2500, 2000));
    sandbox.run("verify runs/b --recompute 100%").exits(0);
    // A float makes every value a `double`, which changes the division.
    assert_eq!(
        cached_run(&sandbox, "c", "--set problem.each.list=[1,1.5]"),
        (2000, 0)
    );
    sandbox.edit("p.yaml", "items: 1000, segment: 100", "segment: 3");
    assert_eq!(cached_run(&sandbox, "d", ""), (2, 0));
    assert_eq!(
        cached_run(
            &sandbox,
            "e",
            "--set problem.each.list=[0,1,2,3] --set problem.reduce.x=max"
        ),
        (2, 2)
    );
    assert_eq!(sandbox.read("runs/e/outputs/t.csv").lines().count(), 5);
}

#[test]
fn failed_items_are_tried_again_and_those_of_a_failed_run_are_kept() {
    let script = r#"[ -e $HERE/bad-$ITEM ] && exit 1; echo '{"n": 1}'"#;
    let keys = "each: {list: [a, b, c]}, cache: true, table: t.csv, retries: 0, max_failures: 1";
    let sandbox = shell(script, keys, &[1]);
    sandbox.write("bad-c", "");
    let strict = "--set problem.max_failures=0 --set solver.order=natural";
    sandbox
        .run(&format!("run p.yaml --out runs/failed {strict}"))
        .exits(3);
    assert!(!sandbox.path("runs/p-latest").exists());
    assert_eq!(cached_run(&sandbox, "a", ""), (0, 2));
    fs::remove_file(sandbox.path("bad-c")).unwrap();
    assert_eq!(cached_run(&sandbox, "b", ""), (1, 2));
}

#[test]
fn a_mixed_run_gives_only_the_answers_of_todays_program() {
    let script = r#"[ $ITEM = c ] && exit 1; echo '{"n": 1}'"#;
    let sandbox = shell(
        script,
        "each: {list: [a, b, c]}, cache: true, reduce: {n: sum}",
        &[1],
    );
    sandbox
        .run("run p.yaml --out runs/mixed --set solver.order=natural")
        .exits(3);
    sandbox.write("s.sh", r#"echo '{"n": 10}'"#);
    let mixed = sandbox.run("resume runs/mixed --accept-changes --json");
    assert_eq!(result(mixed)["n"], 12);
    assert_eq!(cached_run(&sandbox, "a", ""), (2, 1));
}

#[test]
fn a_fresh_run_stays_fresh_and_an_anonymous_one_names_no_other() {
    let script = r#"[ -e $HERE/bad ] && exit 1; echo '{"n": 1}'"#;
    let sandbox = shell(script, "each: {list: [a, b]}, cache: true", &[1]);
    sandbox.run("run p.yaml --out runs/a").exits(0);
    sandbox.write("bad", "");
    sandbox.run("run p.yaml --out runs/b --fresh").exits(3);
    sandbox.run("resume runs/b").exits(3);
    sandbox.write("runs/b/run.json", "{");
    let named = "run p.yaml --anonymous --out shown --from runs/b --from runs/a --json";
    assert_eq!(
        sandbox.run(named).exits(0).says("damaged").json()["items_reused"],
        2
    );
    let here = sandbox.path("runs").display().to_string();
    assert!(!contents(&sandbox.path("shown")).concat().contains(&here));
}

#[test]
fn two_earlier_stages_that_swap_their_files_are_told_apart() {
    let writer =
        |n| format!("{{problem: {{kind: command, run: [sh, -c, 'echo {n} >{{out}}/v']}}}}");
    let plan = |a, b| {
        let run = r#"[sh, -c, 'echo "{\"d\": $(($(cat $0/v) - $(cat $1/v)))}"', '{stages.a.outputs}', '{stages.b.outputs}']"#;
        let last = format!("{{kind: command, run: {run}, cache: true, reduce: {{d: sum}}}}");
        format!(
            "stages: {{a: {}, b: {}, c: {{problem: {last}}}}}",
            writer(a),
            writer(b)
        )
    };
    let sandbox = Sandbox::new(&plan(1, 2));
    assert_eq!(cached_run(&sandbox, "a", ""), (1, 0));
    assert_eq!(cached_run(&sandbox, "b", ""), (0, 1));
    sandbox.write("p.yaml", plan(2, 1));
    assert_eq!(cached_run(&sandbox, "c", ""), (1, 0));
}

#[test]
fn an_answer_from_the_checkpoint_of_another_program_is_not_cached() {
    let keys = "cache: true, retries: 0, reduce: {x: sum}";
    let sandbox = shell("echo 1 >$HETMR_CHECKPOINT/x; exit 1", keys, &[1]);
    sandbox.run("run p.yaml --out runs/a").exits(3);
    sandbox.write(
        "s.sh",
        r#"echo "{\"x\": $(cat $HETMR_CHECKPOINT/x || echo 2)}""#,
    );
    let resumed = sandbox.run("resume runs/a --plan p.yaml --accept-changes");
    resumed.exits(0).prints("x: 1");
    assert_eq!(cached_run(&sandbox, "b", ""), (1, 0));
}

#[test]
fn a_script_outside_the_inputs_is_found_in_a_line_of_shell_and_watched_during_the_run() {
    let sandbox = shell(
        r#"[ ! -e $HERE/edit ] || touch $0; echo '{"x": 1}'"#,
        "cache: true, reduce: {x: sum}",
        &[1],
    );
    sandbox.edit(
        "p.yaml",
        "[sh, s.sh], inputs: [s.sh]",
        "[sh, -c, 'sh {node.code}/s.sh; :']",
    );
    let vars = format!("vars: {{code: '{}'}}, env:", sandbox.path("").display());
    sandbox.edit("p.yaml", "env:", &vars);
    assert_eq!(cached_run(&sandbox, "a", ""), (1, 0));
    assert_eq!(cached_run(&sandbox, "b", ""), (0, 1));
    sandbox.edit("s.sh", ": 1", ": 2");
    sandbox.write("edit", "");
    (sandbox.run("run p.yaml").exits(0).prints("x: 2")).says("was edited during the run");
    assert_eq!(cached_run(&sandbox, "c", ""), (1, 0));
}

#[test]
fn a_kernels_reused_answers_count_and_fail_as_computed_ones_do() {
    let sandbox = Sandbox::new(
        "problem: {kind: kernel, source: k.cu, each: {list: [1, 2, 3]}, cache: true, table: t.csv}",
    );
    sandbox.write(
        "k.cu",
        "struct Out { double x, z; };
        HETMR_FN void map(unsigned long long item, Rng &, Out &out) {
          out.z = value(item);
          out.x = sqrt(out.z - 2);
        }",
    );
    sandbox.run("run p.yaml --out first").exits(0);
    for reducer in ["count", "collect"] {
        let run = format!("run p.yaml --out {reducer} --set problem.reduce.x={reducer}");
        sandbox.run(&run).exits(3).says("`x` is NaN");
    }
    let stacked = sandbox.run(&format!("{RUN} --set problem.reduce.z.stack=z.npy"));
    assert_eq!(stacked.exits(0).json()["items_computed"], 0);
    sandbox.run("verify r --recompute 100%").exits(0);
}
