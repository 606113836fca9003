//! Real agents behind a channel that loses, delays and repeats their messages.

use rand::{Rng, SeedableRng};

use crate::proxy::Proxy;
use crate::sandbox::{Sandbox, signal, sleep_plan, sleep_result};

/// Runs two agents, of which the second is soon started again behind a proxy. Checks the result,
/// and gives how many segments that agent's later processes counted.
fn behind_a_proxy(mut fate: impl FnMut(&Sandbox, &str) -> Vec<u64>) -> u64 {
    let sandbox = Sandbox::new(&sleep_plan(8000, &[1.0, 1.0]));
    let engine = sandbox.start("run p.yaml --out r --json");
    let [_, victim] = ["n0-cpu", "n1-cpu"].map(|agent| sandbox.agent_pid("r", agent, 0));
    let proxy = Proxy::insert(&sandbox);
    signal(victim, libc::SIGKILL);
    proxy.serve(engine.pid(), |text| fate(&sandbox, text));
    assert_eq!(engine.wait().exits(0).json()["result"], sleep_result(8000));

    let killed = sandbox.json("r/run.json")["legs"][0]["faults"][0]["at_seconds"]
        .as_f64()
        .unwrap();
    let answers = sandbox.answers("r");
    assert_eq!(
        answers.iter().map(|answer| answer.segments).sum::<u64>(),
        8000
    );
    let later = answers
        .iter()
        .filter(|answer| answer.agent == "n1-cpu" && answer.at_seconds > killed);
    later.map(|answer| answer.segments).sum()
}

fn is(text: &str, kind: &str) -> bool {
    text.starts_with(&format!("{{\"{kind}\""))
}

#[test]
fn an_agent_that_joins_late_and_answers_twice_counts_once() {
    let counted = behind_a_proxy(|_, text| match text {
        _ if is(text, "hello") => vec![1000],
        _ if is(text, "answer") => vec![0, 30],
        _ => vec![0],
    });
    assert!(counted > 500, "{counted}");
}

#[test]
fn lost_and_late_messages_lose_no_segment() {
    let (mut rng, mut leases) = (rand_pcg::Pcg64::seed_from_u64(0), 0);
    let counted = behind_a_proxy(|_, text| {
        leases += u32::from(is(text, "lease"));
        match rng.random_range(0..6) {
            // Not before it is at work, so that the faults have something to bite.
            _ if leases < 10 => vec![0],
            0 => vec![],
            1 => vec![rng.random_range(0..1000)],
            _ => vec![0],
        }
    });
    assert!(leases >= 10 && counted > 0);
}

#[test]
fn an_answer_from_a_dead_process_arrives_after_its_successor_is_at_work() {
    let mut answers = 0;
    let counted = behind_a_proxy(|sandbox, text| {
        answers += u32::from(is(text, "answer"));
        if answers == 5 && is(text, "answer") {
            signal(sandbox.agent_pid("r", "n1-cpu", 1), libc::SIGKILL);
            return vec![500];
        }
        vec![0]
    });
    assert!(counted > 500, "{counted}");
}
