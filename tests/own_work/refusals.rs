//! What is refused before any work, and the commands that run nothing.

use super::*;

const MARK: &str = r#"touch "$HERE/ran""#;

#[test]
fn what_is_missing_is_refused_before_any_work() {
    for (keys, set, words) in [
        (
            "items: 2",
            "--set problem.run.0=no-such-program",
            "no-such-program",
        ),
        ("items: 2", "--set problem.run.0=./s.sh", "not executable"),
        (
            "items: 2",
            "--set problem.inputs=[s.sh,absent.py]",
            "absent.py",
        ),
        (
            "items: 2",
            "--set nodes.0.cwd=/no/such/folder",
            "/no/such/folder",
        ),
        ("each: {files: '*.png'}", "", "*.png"),
        ("each: {lines: absent.txt}", "", "absent.txt"),
        ("each: {lines: blank.txt}", "", "only blank lines"),
        ("env: {A: '{stages.nowhere.n}'}", "", "nowhere"),
        ("env: {A: '{node.unset}'}", "", "unset"),
        ("env: {A: '{item}'}, items: 4, segment: 2", "", "segment: 1"),
        ("secrets: [HETMR_TEST_UNSET]", "", "HETMR_TEST_UNSET"),
    ] {
        let sandbox = shell(MARK, keys, &[1]);
        sandbox.write("blank.txt", "\r\n");
        sandbox.run(&format!("{RUN} {set}")).exits(2).says(words);
        assert!(
            !sandbox.path("ran").exists() && !sandbox.path("r").exists(),
            "{keys} {set}"
        );
    }
}

#[test]
fn check_and_plan_run_no_program_and_need_no_secret() {
    let sandbox = shell(
        MARK,
        "secrets: [HETMR_TEST_UNSET], env: {A: '{strat}'}",
        &[1],
    );
    sandbox
        .run("check p.yaml")
        .exits(0)
        .says("did you mean `{start}`?");
    sandbox.run("plan p.yaml").exits(0);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_script_that_the_program_will_not_see_gets_a_warning() {
    let sandbox = shell(MARK, "items: 1", &[1]);
    let check = |set| sandbox.run(&format!("check p.yaml --set {set}")).exits(0);
    check("problem.inputs=[]").says("`s.sh` is next to the plan");
    check("nodes.0.cwd=tmp").says("node n0 runs the program in its `cwd`");
    assert_eq!(check("nodes.0.cwd=.").err, "");
    check("problem.run=[echo,'>',a]").says("there is no shell");
}
