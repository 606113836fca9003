//! Whatever hetmr parses, spoilt from seeds: it must not panic, hang or take a gigabyte.
//!
//! `HETMR_FUZZ_SECONDS` makes each test continue for that long, from `HETMR_FUZZ_SEED`.

mod mutate;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use hetmr_kernels::own::{Piece, Template};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use crate::audit::{files, lay_out};
use crate::golden;
use crate::proxy::Proxy;
use crate::sandbox::{Ended, Running, Sandbox, journal_line, project, signal, sleep_plan};

/// Inputs for one process, where it can take several.
const BATCH: usize = 20;

/// Runs `case` for `quick` seeds, or for as long as is asked.
fn fuzz(quick: u64, mut case: impl FnMut(&mut Pcg64)) {
    let setting = |name| {
        std::env::var(name)
            .ok()
            .map(|text| text.parse::<u64>().unwrap())
    };
    let (first, began) = (setting("HETMR_FUZZ_SEED").unwrap_or(0), Instant::now());
    let seconds = setting("HETMR_FUZZ_SECONDS");
    let goes_on =
        |done: &u64| seconds.map_or(*done < quick, |most| began.elapsed().as_secs() < most);
    let run = |seed| {
        let case = std::panic::AssertUnwindSafe(|| case(&mut Pcg64::seed_from_u64(seed)));
        assert!(
            std::panic::catch_unwind(case).is_ok(),
            "HETMR_FUZZ_SEED={seed} repeats this"
        );
    };
    println!(
        "{} cases",
        (0..)
            .take_while(goes_on)
            .map(|done| first + done)
            .map(run)
            .count()
    );
}

fn start(sandbox: &Sandbox, command: &mut Command) -> Running {
    let cap = libc::rlimit {
        rlim_cur: 1 << 30,
        rlim_max: 1 << 30,
    };
    // SAFETY: `setrlimit` is safe between fork and exec, and only reads `cap`.
    unsafe { command.pre_exec(move || Ok(_ = libc::setrlimit(libc::RLIMIT_DATA, &cap))) };
    sandbox.spawn(command)
}

/// An agent's panic shows in the reason for its fault.
#[track_caller]
fn assert_calm(ended: Ended) {
    let is_calm = !["panicked", "memory allocation", "overflowed its stack"]
        .iter()
        .any(|words| ended.err.contains(words));
    assert!(
        is_calm && matches!(ended.code, Some(0..=4)),
        "{:?}\n{}",
        ended.code,
        ended.err
    );
}

#[track_caller]
fn survive(sandbox: &Sandbox, line: &str) {
    assert_calm(start(sandbox, &mut sandbox.hetmr(line)).wait());
}

/// A path that starts at the root would have this whole machine hashed.
fn confined(mut bytes: Vec<u8>) -> Vec<u8> {
    let mut last = 0u8;
    bytes.retain(|&byte| {
        std::mem::replace(&mut last, byte).is_ascii_alphanumeric() || !b"/~".contains(&byte)
    });
    bytes
}

#[test]
fn plans_and_overrides() {
    let examples = files(Path::new(&project("plans")));
    let plans = examples
        .iter()
        .filter(|(name, _)| name.extension().is_some_and(|end| end == "yaml"));
    let uncommented = |(_, plan): (_, &Vec<u8>)| {
        let lines = plan.split_inclusive(|&byte| byte == b'\n');
        lines
            .filter(|line| !line.starts_with(b"#"))
            .flatten()
            .copied()
            .collect()
    };
    let mut seeds: Vec<Vec<u8>> = plans.map(uncommented).collect();
    seeds.push(b"problem: {kind: nqueens, size: 8}\nnodes:\n  - &a {name: a, env: {A: 1}}\n  - {<<: *a, name: b}\n".into());
    seeds.push(b"problem:\n  kind: command\n  run: [echo]\n  each: {random: {n: 9, of: {a: {range: [-1.5, 2, 0.25]}, b: {log_uniform: [1e-5, 1]}, c: [[1], {d: 2}]}}}\n".into());
    let sets = [
        "problem.size=9",
        "nodes.0.gpus=[0, 1]",
        "nodes.local.env={A: 1}",
        "solver.time_limit=1m 2s",
        "problem.items=1e3",
        "expect=",
    ];
    let sets = sets.map(Vec::from);
    fuzz(15, |rng| {
        let sandbox = Sandbox::new("");
        lay_out(&examples, &sandbox.path("plans"));
        let names: Vec<_> = (0..BATCH).map(|at| format!("plans/{at}.yaml")).collect();
        names
            .iter()
            .for_each(|name| sandbox.write(name, confined(mutate::bytes(&seeds, rng))));
        survive(&sandbox, &format!("check {}", names.join(" ")));
        survive(&sandbox, "diff plans/0.yaml plans/primes.yaml");
        for _ in 0..3 {
            let set =
                String::from_utf8_lossy(&confined(mutate::bytes(&sets, rng))).replace('\0', "");
            let mut check =
                sandbox.hetmr("check plans/sleep.yaml plans/primes.yaml plans/19queens.yaml");
            assert_calm(start(&sandbox, check.arg(format!("--set={set}"))).wait());
        }
    });
}

#[test]
fn placeholders() {
    let seeds = [
        "{start}-{end} {{item}} ${seed}",
        "{node.a}/{stages.s.outputs}{lr}",
        r#"{"é": {out}}"#,
        r#"checkpoint = 1; f"{checkpoint}" \é{checkpoint} '{x}'.format("#,
    ]
    .map(Vec::from);
    fuzz(2000, |rng| {
        let text = String::from_utf8_lossy(&mutate::bytes(&seeds, rng)).into_owned();
        let keys = json!({"run": [text], "each": {"grid": {"lr": ["1"]}}});
        let keys = serde_json::from_value(keys).unwrap();
        hetmr_kernels::command::analyze(&keys);
        let template = Template::of_command(&text, &keys);
        template.analyze("run", &mut Default::default());
        // Only a known name or its escape is touched, and what goes in is not looked at again.
        let filled = template.fill(|piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Name(_) => "\u{e000}{start}".into(),
        });
        assert_eq!(
            filled.matches("\u{e000}{start}").count(),
            template.names().count(),
            "{text:?}"
        );
        assert!(
            template.names().count() > 0 || text.contains("{{") || filled == text,
            "{text:?}"
        );
    });
}

#[test]
fn graphs() {
    let seeds = [
        "# Nodes: 4 Edges: 4\n1\t2\n2\t3\n3\t4\n10\t1\n",
        "Source,Target,Weight\r\n\"a, b\",c,1.5\r\nc,\"d\"\"\",2\r\n",
        "% bip unweighted\n% 3 2 2\n1 1\n1 2\n2 2\n",
        "%%MatrixMarket matrix coordinate real symmetric\n% note\n4 4 3\n2 1 0.5\n3 2 1\n4 4 1\n",
    ];
    let mut seeds = Vec::from(seeds.map(Vec::from));
    seeds.push(
        format!("\u{feff}{}", "from;to\n1;2\n2;é\n")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
    );
    let sandbox = Sandbox::new("1 2\n2 3\n".repeat(50).as_str());
    seeds.push(
        sandbox
            .command("gzip".as_ref())
            .args(["-nc", "p.yaml"])
            .output()
            .unwrap()
            .stdout,
    );
    fuzz(15, |rng| {
        let sandbox = Sandbox::new("");
        let plan = |at| {
            let keys = [
                "",
                "directed: true",
                "sources: [1]",
                "header: true",
                "skip: 1",
            ]
            .choose(rng)
            .unwrap();
            sandbox.write(
                &format!("{at}.yaml"),
                format!("problem: {{kind: bfs, graph: {at}.txt, {keys}}}"),
            );
            sandbox.write(&format!("{at}.txt"), mutate::bytes(&seeds, rng));
            format!("{at}.yaml")
        };
        let names: Vec<_> = (0..BATCH).map(plan).collect();
        survive(&sandbox, &format!("check {}", names.join(" ")));
    });
}

#[test]
fn tables() {
    let seeds = [
        "id,dose,\"a b\"\n007,1.5,\"x, \"\"y\"\"\"\n8,2,z\n",
        "\u{feff}Plate\r\nid;dose;;\r\n1;1,5;;\r\n;;;\r\n2;é;;\r\n",
        "id\tdose\n1\t2\n",
        "{\"id\": 1, \"dose\": [1, {\"a\": null}]}\n\n{\"dose\": 1e3, \"id\": \"x\"}\n",
    ];
    let seeds = seeds.map(Vec::from);
    fuzz(15, |rng| {
        let sandbox = Sandbox::new("");
        let plan = |at| {
            let keys = ["", "", "skip: 1", "separator: space", "columns: [id, dose]"]
                .choose(rng)
                .unwrap();
            let file = format!(
                "{at}.{}",
                ["csv", "csv", "tsv", "jsonl"].choose(rng).unwrap()
            );
            let each = format!("each: {{table: {file}, {keys}}}, cost: '{{id}}', cache: true");
            let problem = format!("problem: {{kind: command, run: [echo, '{{dose}}'], {each}}}");
            sandbox.write(&format!("{at}.yaml"), problem);
            sandbox.write(&file, mutate::bytes(&seeds, rng));
            format!("{at}.yaml")
        };
        let names: Vec<_> = (0..BATCH).map(plan).collect();
        survive(&sandbox, &format!("check {}", names.join(" ")));
    });
}

#[test]
fn journals_and_records() {
    let names = golden::names();
    fuzz(40, |rng| {
        let name = names.choose(rng).unwrap();
        let sandbox = golden::copy_of(name);
        let journal = sandbox.read("r/journal.jsonl");
        match rng.random_range(0..5) {
            0 => sandbox.write("r/journal.jsonl", mutate::bytes(&[journal.into()], rng)),
            1 | 2 => {
                let line = *journal.lines().collect::<Vec<_>>().choose(rng).unwrap();
                let mut record = serde_json::from_str::<Value>(line).unwrap()["record"].take();
                mutate::json(&mut record, rng);
                let forged = journal_line(&record);
                sandbox.write("r/journal.jsonl", journal.replace(line, &forged));
            }
            _ => {
                let mut record = sandbox.json("r/run.json");
                (0..rng.random_range(1..4)).for_each(|_| mutate::json(&mut record, rng));
                sandbox.write("r/run.json", record.to_string());
            }
        }
        for line in [
            "show r",
            "verify r",
            "report r",
            "diff r r",
            "table r --times",
            "plan r/plan.yaml --from r",
            "resume r --for 100ms",
        ] {
            survive(&sandbox, line);
        }
    });
}

#[test]
fn wire_messages() {
    fuzz(2, |rng| {
        let sandbox = Sandbox::new(&sleep_plan(1_000_000, &[1000.0, 100.0]));
        let engine = start(
            &sandbox,
            &mut sandbox.hetmr("run p.yaml --out r --for 1500ms"),
        );
        let victims = ["n0-cpu", "n1-cpu"].map(|agent| sandbox.agent_pid("r", agent, 0));
        let proxy = Proxy::insert(&sandbox);
        victims
            .into_iter()
            .for_each(|victim| signal(victim, libc::SIGKILL));
        proxy.serve(engine.pid(), |text| {
            let mut message: Value = serde_json::from_str(text).unwrap();
            // The engine is trusted: an order to open may name any folder, and any number of threads.
            match rng.random_range(0..16) {
                _ if message.get("open").is_some() => {}
                0 => {
                    *text =
                        String::from_utf8_lossy(&mutate::bytes(&[text.clone().into()], rng)).into()
                }
                1..4 => {
                    mutate::json(&mut message, rng);
                    *text = message.to_string();
                }
                _ => {}
            }
            vec![0]
        });
        assert_calm(engine.wait());
        survive(&sandbox, "show r");
    });
}

#[test]
fn result_lines() {
    let reduce = "{a: sum, b: sum, c: sum, d: min, e: max, f: mean, g: collect, best: {top: 3, by: d}, \
        h: [count, std, {quantiles: [0.5]}], i: {stack: i.npy}}";
    let sound = json!({"a": 1, "b": [1.5, 2], "c": {"x": 1, "y": [2]}, "d": 0.25, "e": 7, "f": 3, "g": "text", "h": 2.5, "i": [1, 2]});
    fuzz(10, |rng| {
        let sandbox = Sandbox::new(&format!(
            "problem: {{kind: command, run: [cat, '{{item}}'], each: {{files: '*.json'}}, reduce: {reduce}, table: t.csv, retries: 0, max_failures: 99}}"
        ));
        for at in 0..BATCH {
            let mut record = sound.clone();
            mutate::json(&mut record, rng);
            let line = record.to_string().into_bytes();
            let line = if rng.random() {
                line
            } else {
                mutate::bytes(&[line], rng)
            };
            sandbox.write(&format!("{at}.json"), line);
        }
        survive(&sandbox, "run p.yaml --out r");
        // Whatever it has taken, it can read back.
        sandbox.run("verify r").exits(0);
    });
}
