//! Live control together with other features.

use super::*;

#[test]
fn no_file_or_event_of_a_live_anonymous_run_has_a_secret_a_host_or_a_path() {
    let lines =
        r#"echo "$TOKEN in $PWD on $(uname -n)"; echo 1 >"$HETMR_CHECKPOINT/state"; sleep 600"#;
    let sandbox = job(lines, 1, "secrets: [TOKEN]", &[FAR]);
    let here = sandbox.path("").display().to_string();
    sandbox.edit("p.yaml", &format!("env: {{HERE: '{here}'}},"), "");
    sandbox.edit(
        "p.yaml",
        "solver:",
        &format!("on_end: ['{here}absent']\nsolver:"),
    );
    let mut command = sandbox.hetmr("run p.yaml --out r --anonymous --events -vv");
    let engine = sandbox.spawn(command.env("TOKEN", "open-sesame"));
    await_running(&sandbox, "far-cpu", 1);
    await_lines(&sandbox, "r/checkpoints/0/checkpoint.json", 1);
    eventually("output", || {
        sandbox.run("logs r").out.contains("*** in").then_some(())
    });
    sandbox
        .run(&format!("apply r --set nodes.far.vars.data={here}data"))
        .exits(0);
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let assert_clean = || {
        let mut grep = sandbox.command("grep".as_ref());
        grep.args([
            "-rlwF",
            "-e",
            "open-sesame",
            "-e",
            host.trim(),
            "-e",
            here.trim_end_matches('/'),
            "r",
        ]);
        assert_eq!(sandbox.spawn(&mut grep).wait().out, "");
    };
    assert_clean();
    sandbox.run("stop r --now").exits(0);
    assert!(!engine.wait().exits(4).out.contains("open-sesame"));
    assert_clean();
}

#[test]
fn a_checkpoint_stays_with_its_run_and_an_answer_made_from_one_is_cached() {
    let lines = r#"echo "$1" >>"$HERE/starts"
[ -e "$HETMR_CHECKPOINT/saved" ] && echo "{\"n\": $1}" && exit
touch "$HETMR_CHECKPOINT/saved"; exit 1"#;
    let sandbox = job(lines, 3, "cache: true, segment: 1", &[A]);
    sandbox.run("run p.yaml --set problem.retries=0").exits(3);
    let again = sandbox.run("run p.yaml --set problem.retries=0");
    again
        .exits(3)
        .says("has checkpoints, which this run does not use");
    sandbox.write("starts", "");
    for computed in [3, 0] {
        let summary = sandbox.run("run p.yaml --json").exits(0).json();
        assert!(summary["items_computed"] == computed && summary["result"]["n"] == 3);
        assert_eq!(super::lines(&sandbox, "starts").len(), 6);
    }
}

#[test]
fn an_answer_is_cached_under_the_variables_that_its_agent_had_before_an_apply() {
    let sandbox = job(
        &GATED.replace(r#"": $1}"#, r#"": $2}"#),
        1,
        "cache: true",
        &[A],
    );
    sandbox.edit("p.yaml", "'{item}'", "'{item}', '{node.n}'");
    let engine = sandbox.start("run p.yaml --out r --set nodes.a.vars.n=1");
    await_running(&sandbox, "a-cpu", 1);
    sandbox.run("apply r --set nodes.a.vars.n=2").exits(0);
    (sandbox
        .run("apply r --set problem.resources.threads=all")
        .exits(2))
    .says("the cache depends on");
    sandbox.write("go", "");
    engine.wait().exits(0).prints("n: 1");
    sandbox
        .run("run p.yaml --out s --set nodes.a.vars.n=2")
        .exits(0)
        .prints("n: 2");
}
