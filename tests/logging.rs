//! The engine's log.

use crate::nodes::fixtures::{join_line, key_of};
use crate::nodes::join::{GUESTS, paste};
use crate::sandbox::Sandbox;

#[test]
fn it_says_why_an_agent_is_idle_when_asked() {
    let plan = "problem: {kind: command, run: [sleep, '2'], items: 1}
nodes: [{name: a, gpus: none, cpus: 1}, {name: b, gpus: none, cpus: 1}]";
    let sandbox = Sandbox::new(plan);
    let quiet = sandbox.run("run p.yaml --out r").exits(0);
    assert!(!quiet.err.contains(" is idle: "), "{}", quiet.err);
    assert!(sandbox.read("r/logs/engine.log").contains("-cpu is idle: "));
    sandbox.run("run p.yaml -v").exits(0).says("-cpu is idle: ");
    let mut misspelt = sandbox.hetmr("run p.yaml");
    let ended = sandbox.spawn(misspelt.env("HETMR_LOG", "a=b")).wait();
    ended.exits(2).says("HETMR_LOG is `a=b`");
}

#[test]
fn it_holds_no_secret_and_no_key() {
    let problem =
        "problem: {kind: command, run: [sh, -c, 'echo $TOKEN'], items: 2, secrets: [TOKEN]}";
    let sandbox = Sandbox::new(&format!("{problem}\nnodes: [{GUESTS}]"));
    let mut run = sandbox.hetmr("run p.yaml --out r");
    let engine = sandbox.spawn(run.env("HETMR_LOG", "trace").env("TOKEN", "open-sesame"));
    let line = join_line(&engine);
    let (key, away) = (key_of(&line), Sandbox::new(""));
    let _guest = paste(&away, &line, "");
    let said = engine.wait().exits(0).says("INFO").err + &sandbox.read("r/logs/engine.log");
    assert!(
        !said.contains("open-sesame") && !said.contains(&key),
        "{said}"
    );
}
