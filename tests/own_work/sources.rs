//! Items from tables, ranges, random draws and folders.

use serde_json::json;

use super::*;

/// The items of `each`, as a persistent worker gets them. The run's own plan must give the same.
fn items(each: &str) -> Value {
    let sandbox = worker(
        "{'v': item}",
        &format!("each: {each}, segment: 50, reduce: {{v: collect}}"),
    );
    sandbox.run(RUN).exits(0);
    sandbox.run("verify r").exits(0);
    collected(&sandbox, "v", "value")
}

#[test]
fn a_grid_takes_ranges_lists_and_mappings() {
    let column = |each: &str| {
        Value::from_iter(
            items(each)
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["a"].clone()),
        )
    };
    assert_eq!(column("{grid: {a: {range: [1, 3]}}}"), json!([1, 2, 3]));
    assert_eq!(
        column("{grid: {a: {range: [0.3, -0.15, -0.1]}}}"),
        json!([0.3, 0.2, 0.1, 0, -0.1])
    );
    assert_eq!(
        column("{grid: {a: {range: [1e3, 2e3], step: 500}}}"),
        json!([1000, 1500, 2000])
    );
    assert_eq!(
        column(r#"{grid: {a: [[64, "64"], {k: [1.0]}]}}"#),
        json!([[64, "64"], {"k": [1.0]}])
    );

    assert_eq!(
        column(r#"{grid: {a: [["a: b #\x7f\x85"]]}}"#),
        json!([["a: b #\u{7f}\u{85}"]])
    );

    let keys = "each: {grid: {l: [[64, 64]], seed: [1,000]}}, env: {A: '{l} {seed}'}";
    let sandbox = shell("echo $A >> $HERE/seen", keys, &[1]);
    sandbox
        .run(RUN)
        .exits(0)
        .says("`1,000` is read as two values");
    assert_eq!(notes(&sandbox, "seen"), ["[64,64] 000", "[64,64] 1"]);
    for (range, words) in [
        ("[1,2,0]", "step is zero"),
        ("[8,1]", "leads away"),
        ("[1,x]", "not a number"),
        ("[1,1e9]", "the limit"),
    ] {
        sandbox
            .run(&format!(
                "check p.yaml --set problem.each.grid.l= --set problem.each.grid.l.range={range}"
            ))
            .exits(2)
            .says(words);
    }
}

#[test]
fn more_points_or_names_keep_the_earlier_draws() {
    let of = "lr: {log_uniform: [1e-5, 0.1]}, depth: {range: [1, 8]}, act: [relu, '1']";
    let few = items(&format!("{{random: {{n: 200, of: {{{of}}}}}}}"));
    let mut more = items(&format!(
        "{{random: {{n: 300, of: {{b: {{uniform: [-1, 0.5]}}, {of}}}}}}}"
    ));
    let more = more.as_array_mut().unwrap();
    let share = |test: &dyn Fn(&Value) -> bool| more.iter().filter(|it| test(it)).count();
    assert!((120..180).contains(&share(&|it| it["lr"].as_f64() < Some(1e-3))));
    assert!((170..230).contains(&share(&|it| it["b"].as_f64() < Some(0.0))));
    assert!((120..180).contains(&share(&|it| it["act"] == "1")));
    assert!(
        [1, 8]
            .iter()
            .all(|end| (20..60).contains(&share(&|it| it["depth"] == *end)))
    );
    more.iter_mut()
        .for_each(|point| _ = point.as_object_mut().unwrap().shift_remove("b"));
    assert_eq!(few.as_array().unwrap()[..], more[..200]);
}

#[test]
fn the_columns_of_a_table_are_placeholders() {
    let keys =
        "each: {table: t.csv}, env: {A: '{Sample ID} {start} {dose}'}, cache: true, table: o.csv";
    let sandbox = shell("echo $A >> $HERE/seen", keys, &[1]);
    sandbox.write(
        "t.csv",
        "\u{feff}start;Sample ID;dose\r\n1,5;007;2\r\n;;\r\n",
    );
    sandbox.run(RUN).exits(0);
    assert_eq!(notes(&sandbox, "seen"), ["007 1,5 2"]);
    assert_eq!(
        sandbox.read("r/outputs/o.csv"),
        "start,Sample ID,dose\n\"1,5\",007,2\n"
    );
    sandbox.run("verify r").exits(0);
    sandbox
        .run("check p.yaml --set problem.env.A={dosr}")
        .exits(0)
        .says("did you mean `{dose}`?");
    sandbox
        .run("check p.yaml --set problem.segment=2")
        .exits(2)
        .says("segment: 1");
    sandbox.write("t.csv", "Plate 7\ndose,start\n1,2\n");
    sandbox
        .run("check p.yaml")
        .exits(2)
        .says("p.yaml:1: t.csv:2: ")
        .says("`skip: 1`");
    sandbox
        .run("check p.yaml --set problem.each.skip=1")
        .exits(0);
    sandbox.write("t.csv", "Plate 7\ndose\n1\n");
    sandbox
        .run("check p.yaml")
        .exits(2)
        .says("`dose` is a cell");
}

#[test]
fn a_folder_comes_with_all_that_is_in_it() {
    let script = r#"echo "{\"files\": \"$(find d -type f | sort | xargs)\"}""#;
    let sandbox = shell(
        script,
        "each: {folders: 'd/*/'}, cache: true, table: t.csv",
        &[1],
    );
    sandbox.edit("p.yaml", "cpus: 1", "cpus: 1, setup: 'true'");
    for name in ["d/a/x", "d/a/deep/.y", "d/a.b/x", "d/loose"] {
        sandbox.write(name, "1");
    }
    fs::create_dir(sandbox.path("d/empty")).unwrap();
    sandbox
        .run("check p.yaml")
        .exits(0)
        .says("1 empty folder (d/empty/)");
    assert_eq!(cached_run(&sandbox, "a", ""), (2, 0));
    assert_eq!(
        sandbox.read("runs/a/outputs/t.csv"),
        "item,files\nd/a,d/a/deep/.y d/a/x\nd/a.b,d/a.b/x\n"
    );
    sandbox.run("reproduce runs/a --outputs").exits(0);
    sandbox.write("d/a/deep/.y", "2");
    assert_eq!(cached_run(&sandbox, "b", ""), (1, 1));
}

#[test]
fn each_limit_is_met_from_both_sides() {
    let sandbox = Sandbox::new("");
    let check = |keys: String| {
        sandbox.write(
            "p.yaml",
            format!("problem: {{kind: command, run: [echo], {keys}}}"),
        );
        sandbox.run("check p.yaml")
    };
    let until = "items: 9, reduce: {x: mean}, until: {stderr: {x: 1}},";
    for (most, keys) in [
        (10_000_000u64, "each: {grid: {a: {range: [1, N]}}}"),
        (10_000_000, "each: {random: {n: N, of: {a: [1]}}}"),
        (100_000, "items: 9, each: {grid: {a: {range: [1, N]}}}"),
        (
            10_000,
            &format!("{until} each: {{grid: {{a: {{range: [1, N]}}}}}}"),
        ),
        (1 << 62, "items: N, each: {list: [a, b]}"),
        (10u64.pow(18) - 1, "each: {grid: {a: {range: [N, N]}}}"),
    ] {
        check(keys.replace('N', &most.to_string())).exits(0);
        check(keys.replace('N', &(most + 1).to_string())).exits(2);
    }
    for (columns, code) in [(10_000, 0), (10_001, 2)] {
        let header = Vec::from_iter((0..columns).map(|at| format!("c{at}"))).join(",");
        sandbox.write(
            "t.csv",
            format!("{header}\n{}1\n", "1,".repeat(columns - 1)),
        );
        check("each: {table: t.csv}".into()).exits(code);
    }
    let large = fs::File::create(sandbox.path("t.csv")).unwrap();
    large.set_len((256 << 20) + 1).unwrap();
    check("each: {table: t.csv}".into()).exits(2).says("256MiB");

    let answer = |bytes: usize| {
        let sandbox = worker(
            &format!("{{'x': 'a' * {}}}", bytes - r#"[{"x": ""}]"#.len()),
            "table: t.csv",
        );
        sandbox.run(RUN)
    };
    answer(12 << 20).exits(0);
    answer((12 << 20) + 1).exits(3).says("longer than 12 MiB");
}
