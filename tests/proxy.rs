//! Stands between an engine and its agents.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::sandbox::{Sandbox, is_gone};

/// Takes the place of the engine's socket, so that agents started from now on talk through it.
pub struct Proxy {
    context: zmq::Context,
    front: zmq::Socket,
    engine: String,
    backs: BTreeMap<Vec<u8>, zmq::Socket>,
    /// When each is due, whether it is for the engine, whose it is, and its text.
    in_transit: Vec<(Instant, bool, Vec<u8>, String)>,
}

impl Proxy {
    pub fn insert(sandbox: &Sandbox) -> Self {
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

    /// Forwards messages until `pid` is gone. `fate` may change one, and gives the delay of each copy to deliver.
    pub fn serve(mut self, pid: u32, mut fate: impl FnMut(&mut String) -> Vec<u64>) {
        let began = Instant::now();
        while !is_gone(pid) && began.elapsed() < Duration::from_secs(120) {
            for (inward, peer, mut text) in self.arrivals() {
                let delays = fate(&mut text);
                let copy = |ms| {
                    (
                        Instant::now() + Duration::from_millis(ms),
                        inward,
                        peer.clone(),
                        text.clone(),
                    )
                };
                self.in_transit.extend(delays.into_iter().map(copy));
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
