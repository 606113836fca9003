//! The runs in `tests/golden`, which earlier builds have stored. None is ever made again.

use std::collections::BTreeSet;
use std::path::Path;

use crate::audit::{files, lay_out};
use crate::sandbox::{Sandbox, project};

const UNFINISHED: &str = "v1-unfinished";

/// A sandbox with a copy of the golden run `name`, as `r`.
pub fn copy_of(name: &str) -> Sandbox {
    let sandbox = Sandbox::new("");
    let folder = project(&format!("tests/golden/{name}"));
    lay_out(&files(Path::new(&folder)), &sandbox.path("r"));
    sandbox
}

pub fn names() -> Vec<String> {
    let entries = std::fs::read_dir(project("tests/golden")).unwrap();
    let folders = entries
        .map(Result::unwrap)
        .filter(|entry| entry.path().is_dir());
    folders
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect()
}

#[test]
fn each_opens_verifies_and_is_reproduced_on_another_number_of_agents() {
    let nodes = ["a", "b", "c"].map(|name| format!("{{name: {name}, gpus: none, cpus: 1}}"));
    let mut kinds = BTreeSet::new();
    for name in names()
        .into_iter()
        .filter(|name| !name.ends_with("unfinished"))
    {
        let sandbox = copy_of(&name);
        let shown = sandbox.run("show r --json").exits(0).json();
        assert_ne!(
            shown["agents"].as_array().unwrap().len(),
            nodes.len(),
            "{name}"
        );
        sandbox.run("verify r").exits(0);
        sandbox.run("report r --out page.html").exits(0);

        let mut again = sandbox.hetmr("reproduce r --out again --json --set");
        again.arg(format!("nodes=[{}]", nodes.join(", ")));
        let audit = sandbox.spawn(&mut again).wait().exits(0).json();
        assert!(
            shown["digest"].is_string() && audit["reproduced_digest"] == shown["digest"],
            "{name}"
        );
        sandbox.run("diff r again --fail-on result").exits(0);
        let identity = sandbox.json("r/result.json")["identity"].take();
        kinds.extend(identity["problem.kind"].as_str().map(String::from));
    }
    let schema = Sandbox::new("").run("schema").exits(0).json();
    let forms = schema["properties"]["problem"]["oneOf"]
        .as_array()
        .unwrap()
        .iter();
    let all = forms.map(|form| {
        form["properties"]["kind"]["const"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    assert_eq!(kinds, all.collect());
}

#[test]
fn the_unfinished_one_resumes_to_the_known_count() {
    let sandbox = copy_of(UNFINISHED);
    let before = sandbox.run("show r --json").exits(0).json();
    assert!(before["status"] == "stopped" && before["segments_done"] != 0);
    sandbox.run("verify r").exits(0);
    let kept = sandbox.answers("r");

    let after = sandbox.run("resume r --json").exits(0).json();
    assert_eq!(after["result"]["solutions"], 95815104);
    assert_eq!(sandbox.answers("r")[..kept.len()], kept);
    sandbox.run("verify r").exits(0);
}

/// The first release stored every number of a grid in quotes.
#[test]
fn numbers_in_a_stored_grid_resume_to_the_same_bytes() {
    let (finished, sandbox) = (copy_of("v1-grid"), copy_of("v1-grid-unfinished"));
    sandbox.run("verify r").exits(0);
    sandbox.write(
        "copy.yaml",
        sandbox
            .read("r/plan.yaml")
            .replace("base: inputs", "base: r/inputs"),
    );
    sandbox
        .run("run copy.yaml --out copy")
        .exits(0)
        .says("single quotes are read as numbers");
    sandbox.run("resume r").exits(0);
    sandbox.run("verify r").exits(0);
    for name in ["result.json", "outputs/seen.jsonl"] {
        for run in ["r", "copy"] {
            assert_eq!(
                sandbox.read(&format!("{run}/{name}")),
                finished.read(&format!("r/{name}"))
            );
        }
    }
}

#[test]
fn a_stored_checkpoint_drain_and_change_hold_in_a_resume() {
    let sandbox = copy_of("v1-checkpoint-unfinished");
    sandbox.run("verify r").exits(0);
    sandbox.run("logs r --item 2").exits(0).prints("saved at 3");
    let engine = sandbox.start("resume r");
    crate::nodes::fixtures::await_words(&engine, "a is still drained");
    sandbox.run("undrain r a").exits(0);
    engine.wait().exits(0).prints("resumed_at: 3");
    assert!(
        sandbox
            .read("r/report.html")
            .contains("problem.grace was changed")
    );
}

#[test]
fn a_stored_checkpoint_of_a_cached_run_gives_an_answer_that_is_reused() {
    let sandbox = copy_of("v1-cache-unfinished");
    sandbox.run("resume r").exits(0).prints("resumed_at: 3");
    let change = &sandbox.json("r/run.json")["legs"][0]["changes"][0];
    assert_eq!(change["key"], "nodes.b");
    let again = sandbox.run("run r/plan.yaml --from r --expect r --json");
    assert_eq!(again.exits(0).json()["items_computed"], 0);
}

/// The first release passed `{checkpoint}` on as text.
#[test]
fn the_word_checkpoint_stays_text_in_a_run_that_had_it_so() {
    let (finished, sandbox) = (copy_of("v1-text"), copy_of("v1-text-unfinished"));
    // Outside a run, nothing says that this plan is old.
    sandbox.write("p.yaml", sandbox.read("r/plan.yaml"));
    (sandbox.run("diff r p.yaml --fail-on result").exits(1)).prints("checkpoint_placeholder");
    (sandbox.run("resume r --plan p.yaml").exits(2)).says("checkpoint_placeholder");

    sandbox.run("resume r --for 200ms").exits(4);
    sandbox.run("resume r").exits(0);
    sandbox.run("verify r --recompute 100%").exits(0);
    (sandbox.run("run p.yaml --out s --set problem.checkpoint_placeholder=false")).exits(0);
    for file in ["r/result.json", "s/result.json"] {
        assert_eq!(sandbox.read(file), finished.read("r/result.json"));
    }
}

/// If a key or a seed were computed in another way, users would lose their caches.
#[test]
fn stored_answers_are_still_reused() {
    for name in ["v1-cache", "v1-folders", "v1-until"] {
        let sandbox = copy_of(name);
        let again = sandbox.run("run r/plan.yaml --from r --expect r --json");
        assert_eq!(again.exits(0).json()["items_computed"], 0, "{name}");
    }
}
