//! The keys of a command, when all goes well.

use serde_json::json;

use super::*;

#[test]
fn each_segment_runs_once_and_gives_the_same_result_on_any_split() {
    let script = r#"echo $HETMR_START >> "$HERE/ran"
        echo "{\"n\": $((HETMR_END - HETMR_START)), \"seed\": $HETMR_SEED}""#;
    let keys = "items: {first: 5, last: 404}, segment: 3, reduce: {n: sum, seed: collect}";
    let results = [&[1][..], &[3, 1, 2]].map(|threads| {
        let sandbox = shell(script, keys, threads);
        let result = result(sandbox.run(RUN));
        let mut starts: Vec<_> = (5..=404).step_by(3).map(|n| n.to_string()).collect();
        starts.sort();
        assert_eq!(notes(&sandbox, "ran"), starts);
        assert_eq!(result["n"], 400);
        result
    });
    assert_eq!(results[0], results[1]);
    let reseeded = shell(script, &format!("{keys}, seed: 1"), &[2]).run(RUN);
    assert_ne!(result(reseeded)["seed"], results[0]["seed"]);
}

#[test]
fn as_many_run_at_once_as_the_threads_allow() {
    for (threads, at_once, each) in [("1", 4, 1), ("2", 2, 2), ("all", 1, 4)] {
        // None ends until that many have met, and each reports how many it saw.
        let script = format!(
            r#"cd "$HERE"; mkdir -p busy; touch busy/$ITEM
            until seen=$(ls busy | wc -l); [ $seen -ge {at_once} ] || [ -e met ]; do sleep 0.01; done
            touch met; sleep 0.02; rm busy/$ITEM
            echo "{{\"seen\": $seen, \"threads\": $HETMR_THREADS}}""#
        );
        let keys = "items: 12, reduce: {seen: max, threads: min}";
        let sandbox = shell(
            &script,
            &format!("{keys}, resources: {{threads: {threads}}}"),
            &[4],
        );
        assert_eq!(
            result(sandbox.run(RUN)),
            json!({"seen": at_once, "threads": each})
        );
    }
}

#[test]
fn smaller_devices_sit_out_and_a_run_with_none_left_says_why() {
    let script = r#"echo $NODE >> "$HERE/ran""#;
    let sandbox = shell(script, "items: 6, resources: {threads: 2}", &[1, 2]);
    sandbox.run(RUN).exits(0);
    assert_eq!(notes(&sandbox, "ran"), ["n1"; 6]);
    for (keys, words) in [
        ("devices: gpu", "gpu"),
        ("resources: {gpu_memory: 1GB}", "1GB"),
    ] {
        let sandbox = shell(script, keys, &[1]);
        assert!(matches!(sandbox.run(RUN).says(words).code, Some(2 | 3)));
        assert!(!sandbox.path("ran").exists());
    }
}

#[test]
fn items_are_never_split_expanded_or_run() {
    let items = [
        "a b",
        "*",
        "$(touch x); `touch x`",
        "it's \"so\"",
        "{start} {item}",
        "-n",
        " é\\n",
    ];
    let sandbox = shell(
        r#"[ $# = 1 ] && printf %s "$1" > "$HETMR_OUT/$HETMR_START""#,
        "each: {lines: items.txt}",
        &[2],
    );
    sandbox.write(
        "p.yaml",
        sandbox
            .read("p.yaml")
            .replace("[sh, s.sh]", "[sh, s.sh, '{item}']"),
    );
    sandbox.write(
        "items.txt",
        format!("\u{feff}{}\r\n\r\n", items.join("\r\n")),
    );
    sandbox.run(RUN).exits(0);
    for (at, item) in items.iter().enumerate() {
        assert_eq!(sandbox.read(&format!("r/outputs/{at}")), *item);
    }
}

#[test]
fn values_go_in_as_they_were_written() {
    let keys =
        "each: {grid: {v: [3.10, 1e-4, 007, no]}}, env: {V: '{v}', W: 1.50}, reduce: {v: collect}";
    let sandbox = shell(r#"echo "{\"v\": \"$V $W\"}""#, keys, &[1]);
    sandbox.run(RUN).exits(0);
    let values = json!(["3.10 1.50", "1e-4 1.50", "007 1.50", "no 1.50"]);
    assert_eq!(collected(&sandbox, "v", "value"), values);
}

#[test]
fn a_program_sees_its_inputs_alone_and_python_finds_its_imports() {
    let sandbox = Sandbox::new("");
    for folder in ["job/lib", "common"] {
        fs::create_dir_all(sandbox.path(folder)).unwrap();
    }
    let main = "import json, os, lib.six\n\
        print(json.dumps({'v': [lib.six.N, open('../common/n').read(), os.path.exists('other')]}))";
    sandbox.write("job/main.py", main);
    sandbox.write("job/lib/six.py", "N = 6");
    sandbox.write("job/other", "");
    sandbox.write("common/n", "7");
    let keys = "run: [python3, main.py], inputs: [main.py, lib, ../common/n], reduce: {v: collect}";
    sandbox.write("job/p.yaml", format!("problem: {{kind: command, {keys}}}"));
    sandbox.run("run job/p.yaml --out r").exits(0);
    assert_eq!(collected(&sandbox, "v", "value"), json!([[6, "7", false]]));
}

#[test]
fn files_are_sent_or_read_in_place_and_a_nodes_cwd_is_obeyed() {
    let script = r#"echo "{\"v\": \"$(cat "$ITEM") ${PWD##*/}\"}""#;
    for each in [
        "files: 'data/*.txt'",
        "files: '*.txt', root: '{node.data}', send: false",
    ] {
        let sandbox = shell(
            script,
            &format!("each: {{{each}}}, reduce: {{v: collect}}"),
            &[2],
        );
        fs::create_dir(sandbox.path("data")).unwrap();
        for name in ["b", "B", "a b"] {
            sandbox.write(&format!("data/{name}.txt"), name);
        }
        let node = "nodes:\n  - {cwd: data, vars: {data: data}, ";
        let plan = sandbox.read("p.yaml").replace("nodes:\n  - {", node);
        let run = r#"[sh, -c, '. "$HETMR_INPUTS/s.sh"']"#;
        sandbox.write("p.yaml", plan.replace("[sh, s.sh]", run));
        sandbox.run(RUN).exits(0);
        assert_eq!(
            collected(&sandbox, "v", "value"),
            json!(["B data", "a b data", "b data"])
        );
        let is_copied = contents(&sandbox.path("r")).contains(&"a b".into());
        assert_eq!(is_copied, !each.contains("send"));
    }
}

#[test]
fn outputs_come_home_with_their_hashes_on_record_and_not_in_the_result() {
    let script = r#"mkdir "$HETMR_OUT/frames"; echo "frame $ITEM" > "$HETMR_OUT/frames/$ITEM""#;
    let sandbox = shell(script, "items: {first: 1, last: 5}", &[1, 2]);
    sandbox.run(RUN).exits(0);
    for frame in 1..=5 {
        let content = sandbox.read(&format!("r/outputs/frames/{frame}"));
        assert_eq!(content, format!("frame {frame}\n"));
        let hash = hetmr_schemas::digest::sha256(content.as_bytes());
        assert!(sandbox.read("r/run.json").contains(&hash));
        assert!(!sandbox.read("r/result.json").contains(&hash));
    }
}

#[test]
fn a_secret_reaches_the_program_and_no_file_of_the_run() {
    let script = r#"echo "using $TOKEN" >&2; [ $ITEM = 0 ] && echo "{\"n\": ${#TOKEN}}""#;
    let keys = "items: 2, max_failures: 1, secrets: [TOKEN], reduce: {n: sum}";
    let sandbox = shell(script, keys, &[1]);
    let run = |line| {
        sandbox
            .spawn(sandbox.hetmr(line).env("TOKEN", "hunter2"))
            .wait()
    };
    let (tried, ended) = (run("try p.yaml").exits(0), run(RUN).says("using ***"));
    assert!(!format!("{tried:?} {ended:?}").contains("hunter2"));
    assert_eq!(result(ended), json!({"n": 7}));
    assert!(sandbox.read("r/logs/segment-0.log").contains("using ***"));
    assert!(!contents(&sandbox.path("r")).concat().contains("hunter2"));
}

#[test]
fn a_persistent_program_starts_once_a_lane_and_may_print_what_it_likes() {
    let script = r#"echo $$ >> "$HERE/started"
        while read -r line; do echo '{"n": 1000}'; echo '{"n": 1}' >&$HETMR_RESULT_FD; done"#;
    let sandbox = shell(
        script,
        "items: 200, persistent: true, reduce: {n: sum}",
        &[2],
    );
    assert_eq!(result(sandbox.run(RUN)), json!({"n": 200}));
    assert!(notes(&sandbox, "started").len() <= 2);
    assert_eq!(
        sandbox.read("r/logs/worker-n0-cpu.log").lines().count(),
        200
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_gpu_agents_commands_see_its_card_and_a_cpu_agents_see_none() {
    // The first segments wait for each other, so that both agents have one.
    let script = r#"echo "[${CUDA_VISIBLE_DEVICES-unset}]" >> "$HERE/seen"
        until [ $(sort -u "$HERE/seen" | wc -l) -ge 2 ]; do sleep 0.01; done"#;
    let sandbox = shell(script, "items: 20", &[1]);
    sandbox
        .run(&format!("{RUN} --set nodes.0.gpus=[0]"))
        .exits(0);
    let agent = sandbox.json("r/agents/n0-gpu0.json");
    let uuid = agent["processes"][0]["device"]["gpu"]["uuid"]
        .as_str()
        .unwrap();
    let mut seen = notes(&sandbox, "seen");
    seen.dedup();
    assert_eq!(seen, [format!("[{uuid}]"), "[]".into()]);
}

#[test]
fn a_folder_is_converted_into_one_of_the_same_shape() {
    let sandbox = Sandbox::new("");
    fs::create_dir_all(sandbox.path("my songs/live")).unwrap();
    let stems = ["my songs/a.b", "my songs/live/a.b", "my songs/-{item}"];
    stems
        .iter()
        .for_each(|stem| sandbox.write(&format!("{stem}.wav"), stem));
    let keys = "run: [cp, '{item}', '{out}/{stem}.mp3'], each: {files: '../my songs/**/*.wav'}";
    sandbox.write("tmp/p.yaml", format!("problem: {{kind: command, {keys}}}"));
    sandbox.run("run tmp/p.yaml --out r").exits(0);
    for stem in stems {
        assert_eq!(sandbox.read(&format!("r/outputs/{stem}.mp3")), stem);
    }
}
