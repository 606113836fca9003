//! `hetmr diff --base`.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn git(sandbox: &Sandbox, line: &str) {
    let mut git = sandbox.command("git".as_ref());
    git.env("GIT_CONFIG_GLOBAL", "/dev/null");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.org"]);
    sandbox.spawn(git.args(line.split(' '))).wait().exits(0);
}

/// A repository whose plan lies in a folder, and has inputs beside it, above it and behind a link.
fn committed() -> Sandbox {
    let sandbox = Sandbox::new("");
    for folder in ["jobs/data", "lib"] {
        fs::create_dir_all(sandbox.path(folder)).unwrap();
    }
    let keys = "run: [cat, '{item}'], each: {files: 'data/*.txt'}, inputs: [../lib, link, big]";
    sandbox.write("jobs/p.yaml", format!("problem: {{kind: command, {keys}}}"));
    for name in [
        "jobs/data/a.txt",
        "jobs/data/b.txt",
        "lib/x",
        "real",
        "jobs/big",
    ] {
        sandbox.write(name, name);
    }
    std::os::unix::fs::symlink("../real", sandbox.path("jobs/link")).unwrap();
    sandbox.write(".gitignore", "big\n");
    for line in [
        "init -q",
        "add .gitignore jobs lib real",
        "commit -qm first",
    ] {
        git(&sandbox, line);
    }
    sandbox
}

fn paths(sandbox: &Sandbox) -> Vec<Value> {
    let diff = sandbox
        .run("diff --base HEAD jobs/p.yaml --format json")
        .exits(0)
        .json();
    diff["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| change["path"].clone())
        .collect()
}

#[test]
fn inputs_are_read_as_they_were_at_the_commit() {
    let sandbox = committed();
    let same = sandbox
        .run("diff --base HEAD jobs/p.yaml --exit-code")
        .exits(0);
    same.prints("assumed unchanged: big");
    sandbox.write("jobs/data/notes.md", "no input");
    assert_eq!(paths(&sandbox), [Value::Null; 0]);

    sandbox.write("lib/x", "edited");
    sandbox.write("real", "edited");
    fs::remove_file(sandbox.path("jobs/data/b.txt")).unwrap();
    let changed = [
        "problem.each.files[data/*.txt]",
        "problem.inputs[../lib]",
        "problem.inputs[link]",
    ];
    assert_eq!(json!(paths(&sandbox)), json!(changed));
    sandbox
        .run("diff --base HEAD jobs/p.yaml --fail-on result")
        .exits(1)
        .prints("data/b.txt");
}

#[test]
fn a_new_plan_an_unknown_ref_and_no_repository_are_each_explained() {
    let sandbox = committed();
    sandbox.write("new.yaml", "problem: {kind: nqueens, size: 9}");
    sandbox
        .run("diff --base HEAD new.yaml")
        .exits(0)
        .prints("every key is new");
    sandbox
        .run("diff --base nowhere new.yaml")
        .exits(2)
        .says("`nowhere` is not a commit");
    sandbox
        .run("diff --base=--output=x new.yaml")
        .exits(2)
        .says("is not a valid commit name");
    fs::remove_dir_all(sandbox.path(".git")).unwrap();
    sandbox
        .run("diff --base HEAD new.yaml")
        .exits(2)
        .says("needs a git repository");
}
