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

/// Saves `$V` and its items at its first attempt, which fails. The next answers from those.
const FROM_CHECKPOINT: &str = r#"saved=$HETMR_CHECKPOINT/saved
[ -e "$saved" ] && exec cat "$saved"
echo "[$(sed "s/.*/{\"n\": &$V}/" "$HETMR_ITEMS" | paste -sd,)]" >"$saved"
[ -e "$HERE/go" ] && exec cat "$saved"; exit 1"#;

fn saving_batch() -> Sandbox {
    let sandbox = job(
        FROM_CHECKPOINT,
        1,
        "cache: true, segment: 3, retries: 0",
        &[A],
    );
    sandbox.edit("p.yaml", ", '{item}'", "");
    sandbox.edit("p.yaml", "items: 1", "each: {list: [1, 2, 4]}");
    sandbox.run("run p.yaml --out r").exits(3);
    sandbox.write("go", "");
    sandbox
}

#[test]
fn a_checkpoint_is_dropped_once_the_cache_has_some_items_of_its_batch() {
    let sandbox = saving_batch();
    (sandbox.run("run p.yaml --out s --set problem.each.list=[1]")).exits(0);
    let resumed = sandbox.run("resume r").exits(0);
    resumed.prints("n: 7").says("starts without its checkpoint");
}

#[test]
fn an_answer_from_the_checkpoint_of_another_program_is_not_cached() {
    let (sandbox, set) = (saving_batch(), "--set nodes.a.env.V=0");
    (sandbox.run(&format!("resume r {set}")).exits(0)).prints("n: 7\n");
    (sandbox.run(&format!("run p.yaml --out s {set}")).exits(0)).prints("n: 70");
}

#[test]
fn an_anonymous_run_calls_on_end_in_the_plans_folder_even_if_it_is_killed() {
    let sandbox = Sandbox::new("");
    let told = sandbox.path("told");
    let on_end = format!("on_end: [sh, tell.sh, '{}']\n", told.display());
    let plan = crate::sandbox::sleep_plan(1_000_000, &[100.0]) + &on_end;
    sandbox.write("sub/p.yaml", plan);
    sandbox.write("sub/tell.sh", r#"cat >>"$1""#);
    (sandbox.run("run sub/p.yaml --anonymous --for 200ms")).exits(4);
    await_lines(&sandbox, "told", 1);
    let engine = sandbox.start("run sub/p.yaml --anonymous --out r --events");
    eventually("a stage", || engine.out().find("stage_started"));
    engine.end_by(libc::SIGKILL);
    await_lines(&sandbox, "told", 2);

    sandbox.edit("sub/p.yaml", &told.display().to_string(), "../told");
    (sandbox.run("run sub/p.yaml --anonymous --out s --for 200ms")).exits(4);
    let mut resume = sandbox.hetmr("resume ../s --for 200ms");
    (sandbox
        .spawn(resume.current_dir(sandbox.path("sub")))
        .wait())
    .exits(4);
    assert_eq!(lines(&sandbox, "told").len(), 4);
}

#[test]
fn a_variable_that_an_anonymous_run_has_hidden_is_not_used_unnoticed() {
    let sandbox = job("exit 1", 1, "retries: 0", &[A]);
    sandbox.edit("p.yaml", "'{item}'", "'{node.v}'");
    let first = sandbox.run("run p.yaml --out r --anonymous --set nodes.a.vars.v=/opt/model");
    assert!(!first.exits(3).err.contains("has stored it"));
    (sandbox.run("resume r --plan r/plan.yaml").exits(3))
        .says("`nodes.a.vars.v` is `…/model`, as --anonymous has");
}

#[test]
fn clean_removes_the_link_to_a_run_that_it_deletes() {
    let sandbox = job(r#"echo '{"n": 1}'"#, 1, "cache: true", &[A]);
    sandbox.run("run p.yaml").exits(0);
    assert!(sandbox.path("runs/p-latest").is_symlink());
    sandbox.run("clean --keep 0 --yes").exits(0);
    assert!(!sandbox.path("runs/p-latest").is_symlink());
}
