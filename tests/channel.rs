//! Real agents behind a channel that loses, delays and repeats their messages.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use rand::{Rng, SeedableRng};

use crate::sandbox::{Sandbox, is_gone, signal, sleep_plan, sleep_result};

/// Takes the place of the engine's socket, so that agents started from now on talk through it.
struct Proxy {
    context: zmq::Context,
    front: zmq::Socket,
    engine: String,
    backs: BTreeMap<Vec<u8>, zmq::Socket>,
    /// When each is due, whether it is for the engine, whose it is, and its text.
    in_transit: Vec<(Instant, bool, Vec<u8>, String)>,
}

impl Proxy {
    fn insert(sandbox: &Sandbox) -> Self {
        let folder = fs::read_dir(sandbox.path("tmp"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path();
        let endpoint = |path: &Path| format!("ipc://{}", path.display());
        fs::rename(folder.join("agents"), folder.join("engine")).unwrap();
        let context = zmq::Context::new();
        let front = context.socket(zmq::ROUTER).unwrap();
        front.set_linger(0).unwrap();
        front.bind(&endpoint(&folder.join("agents"))).unwrap();
        let engine = endpoint(&folder.join("engine"));
        Self {
            context,
            front,
            engine,
            backs: BTreeMap::new(),
            in_transit: Vec::new(),
        }
    }

    /// Forwards messages until `pid` is gone. `fate` gives the delay of each copy to deliver.
    fn serve(mut self, pid: u32, mut fate: impl FnMut(&str) -> Vec<u64>) {
        let began = Instant::now();
        while !is_gone(pid) && began.elapsed() < Duration::from_secs(120) {
            for (inward, peer, text) in self.arrivals() {
                let copy = |ms| {
                    (
                        Instant::now() + Duration::from_millis(ms),
                        inward,
                        peer.clone(),
                        text.clone(),
                    )
                };
                self.in_transit.extend(fate(&text).into_iter().map(copy));
            }
            let now = Instant::now();
            for (_, inward, peer, text) in
                self.in_transit.extract_if(.., |message| message.0 <= now)
            {
                // Either end may be gone by now.
                let _ = match inward {
                    true => self.backs[&peer].send(&text, zmq::DONTWAIT),
                    false => self
                        .front
                        .send_multipart([peer, text.into()], zmq::DONTWAIT),
                };
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn arrivals(&mut self) -> Vec<(bool, Vec<u8>, String)> {
        let mut arrivals = Vec::new();
        while let Ok(frames) = self.front.recv_multipart(zmq::DONTWAIT) {
            self.backs.entry(frames[0].clone()).or_insert_with(|| {
                let back = self.context.socket(zmq::DEALER).unwrap();
                back.set_linger(0).unwrap();
                back.set_identity(&frames[0]).unwrap();
                back.connect(&self.engine).unwrap();
                back
            });
            arrivals.push((
                true,
                frames[0].clone(),
                String::from_utf8_lossy(&frames[1]).into(),
            ));
        }
        for (peer, back) in &self.backs {
            while let Ok(Ok(text)) = back.recv_string(zmq::DONTWAIT) {
                arrivals.push((false, peer.clone(), text));
            }
        }
        arrivals
    }
}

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
