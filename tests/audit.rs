//! `verify`, `reproduce` and `--anonymous`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::sandbox::{Ended, Sandbox, journal_line, sleep_plan};

/// Item `$ODD` has the value `$BY` too much. A node's `env` can make its agent the one that errs.
const JOB: &str = r#"x=$1; test "$1" = "$ODD" -o "$ODD" = all && x=$1$BY
echo $1 >$2/$1.txt; echo "{\"n\": $x, \"v\": $x}""#;

fn job(reduce: &str, nodes: &str) -> Sandbox {
    let problem = format!(
        "{{kind: command, run: [sh, job.sh, '{{item}}', '{{out}}'], items: 40, inputs: [job.sh], reduce: {reduce}}}"
    );
    let sandbox = Sandbox::new(&format!("problem: {problem}\nnodes: {nodes}\n"));
    sandbox.write("job.sh", JOB);
    sandbox
}

fn with(sandbox: &Sandbox, line: &str, odd: &str, by: &str) -> Ended {
    sandbox
        .spawn(sandbox.hetmr(line).env("ODD", odd).env("BY", by))
        .wait()
}

/// Each file under `folder`, with its content.
pub fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = walkdir::WalkDir::new(folder)
        .into_iter()
        .map(Result::unwrap);
    let files = entries
        .filter(|entry| entry.file_type().is_file())
        .map(walkdir::DirEntry::into_path);
    files
        .map(|path| {
            (
                path.strip_prefix(folder).unwrap().into(),
                fs::read(&path).unwrap(),
            )
        })
        .collect()
}

/// Writes `files` afresh under `folder`.
pub fn lay_out(files: &BTreeMap<PathBuf, Vec<u8>>, folder: &Path) {
    let _ = fs::remove_dir_all(folder);
    for (name, bytes) in files {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), bytes).unwrap();
    }
}

const ONE: &str = "[{gpus: none, cpus: 1}]";

#[test]
fn a_moved_run_is_reproduced_without_its_sources_and_stays_untouched() {
    let sandbox = job(
        "{n: sum, v: collect}",
        "[{name: a, gpus: none, cpus: 1}, {name: b, gpus: none, cpus: 2}]",
    );
    let digest = sandbox.run("run p.yaml --out r --json").exits(0).json()["digest"].take();
    fs::rename(sandbox.path("r"), sandbox.path("moved")).unwrap();
    sandbox.write(
        "other.yaml",
        sandbox.read("p.yaml").replace("name: b", "name: c"),
    );
    for name in ["p.yaml", "job.sh"] {
        fs::remove_file(sandbox.path(name)).unwrap();
    }
    let before = files(&sandbox.path("moved"));

    let audit = sandbox
        .run("reproduce moved --json")
        .exits(0)
        .says("local-cpu")
        .json();
    assert_eq!(
        (&audit["reproduced_digest"], &audit["ok"]),
        (&digest, &json!(true))
    );
    assert!(
        audit["warnings"][0]
            .as_str()
            .unwrap()
            .contains("versions may differ")
    );
    sandbox
        .run("reproduce moved --plan other.yaml --out kept")
        .exits(0)
        .says("c-cpu");
    sandbox.run("verify kept").exits(0);
    sandbox
        .run("reproduce moved --plan other.yaml --set problem.items=9")
        .exits(2)
        .says("problem.items");
    assert!(before == files(&sandbox.path("moved")) && !sandbox.path("runs").exists());
}

#[test]
fn a_mismatch_is_narrowed_to_its_lease_and_where_possible_its_segment() {
    for (reduce, is_exact) in [("{n: sum}", None), ("{n: sum, v: collect}", Some(true))] {
        let sandbox = job(reduce, ONE);
        sandbox.run("run p.yaml --out r").exits(0);
        let audit = with(&sandbox, "reproduce r --json", "17", "0")
            .exits(1)
            .json();
        assert_eq!(audit["problems"][0], "n was 780 and is now 933");
        let [found] = &audit["disagreements"].as_array().unwrap()[..] else {
            panic!("{audit}");
        };
        let segments = found["segments"].as_array().unwrap();
        assert!(segments.contains(&json!(17)) && segments.len() < 40);
        assert_eq!(found["is_exact"], is_exact.unwrap_or(segments.len() == 1));
        assert!(
            Path::new(audit["reproduced_dir"].as_str().unwrap())
                .join("result.json")
                .exists()
        );
    }
}

#[test]
fn floats_may_differ_within_the_tolerance() {
    let sandbox = job("{n: sum, v: collect}", ONE);
    with(
        &sandbox,
        "run p.yaml --out r --set tolerance.abs=1e-3",
        "all",
        ".5",
    )
    .exits(0);
    with(&sandbox, "reproduce r", "all", ".500001")
        .exits(0)
        .prints("within the plan's tolerance");
    with(&sandbox, "verify r --recompute 100", "all", ".500001").exits(0);
    with(&sandbox, "reproduce r", "all", ".6").exits(1);
}

#[test]
fn recomputing_names_the_agent_behind_a_wrong_value() {
    let nodes = "[{name: good, gpus: none, cpus: 1}, {name: bad, gpus: none, cpus: 1, env: {ODD: all, BY: .5}}]";
    let sandbox = job("{n: sum}", nodes);
    sandbox
        .run("run p.yaml --out r --set solver.rebalance=false")
        .exits(0);
    sandbox.run("verify r").exits(0);
    let audit = sandbox
        .run("verify r --recompute 100% --json")
        .exits(1)
        .json();
    let blamed = audit["disagreements"]
        .as_array()
        .unwrap()
        .iter()
        .map(|found| found["start"].as_u64().unwrap());
    let answers = sandbox.answers("r");
    let mut wrong: Vec<_> = answers
        .iter()
        .filter(|answer| answer.agent == "bad-cpu")
        .map(|answer| answer.start)
        .collect();
    wrong.sort_unstable();
    assert!(!wrong.is_empty() && blamed.eq(wrong) && audit["recomputed"] == answers.len());
    assert!(
        audit["problems"][0]
            .as_str()
            .unwrap()
            .contains("of bad-cpu")
    );
}

#[test]
fn a_sample_is_just_that_part_even_of_an_unfinished_run() {
    let sandbox = Sandbox::new(&sleep_plan(100_000, &[1.0, 2.0]));
    let engine = sandbox.start("run p.yaml --out r");
    sandbox.await_segments("r", 600);
    engine.end_by(libc::SIGKILL);
    let audit = sandbox
        .run("verify r --recompute 10% --seed 1 --json")
        .exits(0)
        .json();
    assert_eq!(audit["recomputed"], sandbox.answers("r").len().div_ceil(10));
    sandbox.run("reproduce r").exits(2).says("is not complete");
}

/// `journal` with one answer's sum raised, under a checksum that holds.
fn forged(journal: &str) -> String {
    let line = journal
        .lines()
        .find(|line| line.contains(r#"{"answer""#))
        .unwrap();
    let mut record = serde_json::from_str::<Value>(line).unwrap()["record"].take();
    let other = journal
        .lines()
        .last()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    record["answer"]["value"] = other.unwrap()["record"]["answer"]["value"].take();
    journal.replace(line, &journal_line(&record))
}

#[test]
fn every_missing_truncated_or_edited_file_is_named() {
    let sandbox = job("{n: sum, v: collect}", ONE);
    sandbox.run("run p.yaml --out sound").exits(0);
    let sound = files(&sandbox.path("sound"));
    let spoil = |name: &str, edit: &dyn Fn(String) -> Option<String>| {
        lay_out(&sound, &sandbox.path("r"));
        let path = format!("r/{name}");
        match edit(sandbox.read(&path)) {
            Some(text) => sandbox.write(&path, text),
            None => fs::remove_file(sandbox.path(&path)).unwrap(),
        }
        sandbox
            .run("verify r")
            .exits(1)
            .prints(name.rsplit('/').next().unwrap())
    };
    let names = "result.json run.json journal.jsonl plan.yaml inputs.json inputs/job.sh outputs/7.txt outputs/v.jsonl agents/local-cpu.json checksums.txt";
    for name in names.split(' ') {
        spoil(name, &|_| None);
        spoil(name, &|text| Some(text[..text.len() / 4].into()));
    }
    spoil("result.json", &|text| Some(text.replace("780", "781")));
    spoil("run.json", &|text| Some(text.replace("780", "781")));
    spoil("journal.jsonl", &|text| {
        Some(text.replacen(r#""start":0"#, r#""start":1"#, 1))
    });
    spoil("journal.jsonl", &|text| {
        Some(format!("{text}{}\n", text.lines().last().unwrap()))
    });
    spoil("journal.jsonl", &|text| Some(forged(&text))).prints("reduces n to");
    spoil("plan.yaml", &|text| {
        Some(text.replace("items: 40", "items: 41"))
    })
    .prints("problem.items was 40");
    sandbox
        .run("reproduce r")
        .exits(1)
        .prints("problem.items was 40");

    lay_out(&sound, &sandbox.path("r"));
    sandbox.write(
        "r/run.json",
        sandbox
            .read("r/run.json")
            .replacen(r#""version": 1"#, r#""version": 99"#, 1),
    );
    sandbox.run("verify r").exits(2).says("needs a newer hetmr");
}

#[test]
fn a_strangers_run_reaches_nothing_outside_and_plain_checks_run_nothing() {
    let sandbox = job("{n: sum}", ONE);
    sandbox.write("job.sh", "echo ran >>$TRACE; echo '{\"n\": 1}'");
    let traced = |line| {
        sandbox
            .spawn(sandbox.hetmr(line).env("TRACE", sandbox.path("trace")))
            .wait()
    };
    traced("run p.yaml --out sound").exits(0);
    fs::remove_file(sandbox.path("trace")).unwrap();
    for line in [
        "verify sound",
        "show sound",
        "check sound/plan.yaml",
        "plan sound/plan.yaml",
    ] {
        traced(line).exits(0);
    }
    assert!(!sandbox.path("trace").exists());

    let sound = files(&sandbox.path("sound"));
    let outside = sandbox.path("job.sh").display().to_string();
    for (from, to) in [
        ("base: inputs", "base: .."),
        ("  - job.sh\n  reduce", "  - ../../job.sh\n  reduce"),
        ("  - job.sh\n  reduce", &format!("  - {outside}\n  reduce")),
    ] {
        lay_out(&sound, &sandbox.path("r"));
        sandbox.write("r/plan.yaml", sandbox.read("r/plan.yaml").replace(from, to));
        for line in ["verify r", "reproduce r"] {
            traced(line).exits(1).prints("names files outside the run");
        }
    }
    lay_out(&sound, &sandbox.path("r"));
    fs::remove_file(sandbox.path("r/inputs/job.sh")).unwrap();
    std::os::unix::fs::symlink(&outside, sandbox.path("r/inputs/job.sh")).unwrap();
    traced("verify r").exits(1).prints("is a link");
    assert!(!sandbox.path("trace").exists());
}

#[test]
fn an_anonymous_run_names_no_host_user_or_path_even_after_a_resume() {
    let sandbox = job(
        "{n: sum}",
        "[{gpus: none, cpus: 1, env: {DATA: /srv/our secret-place/x}}]",
    );
    sandbox.write(
        "job.sh",
        "echo $USER at $(uname -n) in $PWD on $DATA >&2; test $1 != 3 && echo '{\"n\": 1}'",
    );
    fs::set_permissions(sandbox.path("job.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    let run = sandbox.path("r").display().to_string();
    for line in [
        format!("run p.yaml --anonymous --set problem.max_failures=1 --out {run}"),
        format!("resume {run} --plan p.yaml --set problem.max_failures=1"),
    ] {
        sandbox
            .spawn(sandbox.hetmr(&line).env("USER", "qzuser"))
            .wait()
            .exits(0);
    }
    // Its own plan has lost `DATA`, without which a segment might give another value.
    sandbox
        .run("resume r")
        .exits(2)
        .says("pass your plan with --plan");
    // Nor does either fact go with the record.
    fs::remove_file(sandbox.path("r/run.json")).unwrap();
    sandbox.run("resume r").exits(2).says("is anonymous");
    let mut resume = sandbox.hetmr("resume r --plan p.yaml --set problem.max_failures=1");
    sandbox.spawn(resume.env("USER", "qzuser")).wait().exits(0);
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let telling = [
        sandbox.path("").display().to_string(),
        "secret-place".into(),
        "qzuser".into(),
        format!("\"{}\"", host.trim()),
        format!("at {}", host.trim()),
    ];
    for (name, bytes) in files(&sandbox.path("r")) {
        let text = String::from_utf8_lossy(&bytes);
        assert_eq!(
            telling.iter().find(|word| text.contains(*word)),
            None,
            "{name:?}"
        );
    }
    assert!(
        sandbox
            .read("r/logs/segment-3.log")
            .contains("… at … in …/")
    );
    sandbox.run("verify r").exits(0);
    sandbox
        .run("run p.yaml --out open --set problem.max_failures=1")
        .exits(0);
    assert_eq!(
        sandbox.read("open/result.json"),
        sandbox.read("r/result.json")
    );
    sandbox
        .run("run p.yaml --out open --set problem.max_failures=1 --resume --anonymous")
        .exits(2);
}

#[test]
fn a_tolerance_excuses_no_wrong_value_of_a_built_in_workload() {
    let sandbox = Sandbox::new(
        "problem: {kind: bfs, graph: g}\nnodes: [{gpus: none}]\ntolerance: {rel: 1e-9}",
    );
    sandbox.write("g", "1 2\n2 3\n3 4\n");
    sandbox.run("run p.yaml --out r").exits(0);
    let forged = |line: &str| {
        let edited: Value = serde_json::from_str(&line.replace("[4,6,4,", "[4,6,40,")).unwrap();
        journal_line(&edited["record"]) + "\n"
    };
    sandbox.write(
        "r/journal.jsonl",
        String::from_iter(sandbox.read("r/journal.jsonl").lines().map(forged)),
    );
    for name in ["r/run.json", "r/result.json"] {
        fs::remove_file(sandbox.path(name)).unwrap();
    }
    sandbox.run("resume r").exits(0).prints("[4,6,40,");
    sandbox.run("verify r").exits(0);
    sandbox
        .run("verify r --recompute 100%")
        .exits(1)
        .prints("its value differs");

    std::os::unix::fs::symlink("r", sandbox.path("latest")).unwrap();
    sandbox
        .run("reproduce latest --out r/again")
        .exits(2)
        .says("must be outside the original run");
}

#[test]
fn the_log_of_a_segment_that_now_fails_is_there_to_be_read() {
    let sandbox = job("{n: sum}", ONE);
    sandbox.run("run p.yaml --out r").exits(0);
    for (line, code) in [("reproduce r", 3), ("verify r --recompute 100%", 1)] {
        let err = with(&sandbox, line, "7", "oops").exits(code).err;
        let log = err
            .lines()
            .find_map(|line| line.trim().strip_prefix("log: "));
        assert!(sandbox.read(log.unwrap()).contains("7oops"));
    }
}
