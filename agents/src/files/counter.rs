//! Where agents ask their host for files: one connection for each errand, and a line of JSON each
//! way. An agent that hangs up, or dies, has cancelled its errand.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use hetmr_schemas::protocol::agent::{ToAgent, ToEngine};
use hetmr_schemas::protocol::host::{Errand, Reply};
use serde_json::{Value, json};

use super::cache::CLAIM;
use super::courier::{Courier, GLANCE};
use super::pins::Pins;
use super::{Cache, locked};
use crate::net::{LinkId, Post};

/// Stops listening, and lets go of all files, when it is dropped.
pub(crate) struct Counter {
    clerk: Arc<Clerk>,
    renewed: Instant,
}

struct Clerk {
    listener: UnixListener,
    cache: Cache,
    courier: Courier,
    pins: Mutex<Pins>,
}

impl Counter {
    pub fn open(path: &Path, cache: Cache, post: Post, link: LinkId) -> io::Result<Self> {
        let clerk = Arc::new(Clerk {
            listener: UnixListener::bind(path)?,
            cache,
            courier: Courier::new(post, link),
            pins: Mutex::default(),
        });
        let shared = Arc::clone(&clerk);
        thread::Builder::new().spawn(move || {
            loop {
                let clerk = Arc::clone(&shared);
                match shared.listener.accept() {
                    // An agent whose errand is lost finds its connection closed, and says so.
                    Ok((agent, _)) => {
                        drop(thread::Builder::new().spawn(move || clerk.serve(agent)))
                    }
                    Err(error) if error.kind() == ErrorKind::InvalidInput => return,
                    Err(_) => thread::sleep(GLANCE),
                }
            }
        })?;
        let renewed = Instant::now();
        Ok(Self { clerk, renewed })
    }

    pub fn deliver(&self, transfer: u64, reply: Reply, body: Vec<u8>) {
        self.clerk.courier.deliver(transfer, reply, body);
    }

    pub fn note_start(&self, peer: u64) {
        locked(&self.clerk.pins).start(peer);
    }

    pub fn note_order(&self, peer: u64, order: &ToAgent) {
        match *order {
            ToAgent::Lease(stage, lease) => locked(&self.clerk.pins).lease(peer, (stage, lease.id)),
            ToAgent::Close(stage) => {
                (self.clerk).release(|pins| pins.answer(peer, |lease| lease.0 == stage))
            }
            _ => {}
        }
    }

    pub fn note_message(&self, peer: u64, message: &ToEngine) {
        if let ToEngine::Answer(stage, answer) = message
            && answer.reply.left == 0
        {
            (self.clerk)
                .release(|pins| pins.answer(peer, |lease| *lease == (*stage, answer.reply.lease)));
        }
    }

    pub fn note_end(&self, peer: u64) {
        self.clerk.release(|pins| pins.end(peer));
    }

    /// Renews the claims on files in use, when that is due.
    pub fn tend(&mut self) {
        if self.renewed.elapsed() > CLAIM / 5 {
            let clerk = Arc::clone(&self.clerk);
            self.renewed = Instant::now();
            // There may be thousands, on a slow disk; and four more tries before they lapse.
            let _ = thread::Builder::new().spawn(move || {
                let files = locked(&clerk.pins).all();
                files.iter().for_each(|file| clerk.cache.claim(file, CLAIM));
            });
        }
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        // SAFETY: the descriptor is open. This makes `accept` fail with EINVAL.
        unsafe { libc::shutdown(self.clerk.listener.as_raw_fd(), libc::SHUT_RDWR) };
        (self.clerk).release(|pins| std::mem::take(pins).all().into_iter().collect());
        self.clerk.cache.make_room(0);
    }
}

impl Clerk {
    fn serve(&self, mut agent: UnixStream) -> io::Result<()> {
        let mut line = String::new();
        BufReader::new(&agent).read_line(&mut line)?;
        agent.set_nonblocking(true)?;
        let wanted = || !matches!((&agent).read(&mut [0]), Ok(0));
        let outcome: Result<Value, String> = match serde_json::from_str(&line)? {
            Errand::Fetch {
                peer,
                file,
                passing,
            } => {
                locked(&self.pins).pin(peer, &file.sha256, passing);
                let pull = |range, take: &mut dyn FnMut(&[u8]) -> _| {
                    self.courier.pull(&file.sha256, range, &wanted, take)
                };
                (self.cache.fetch(&file, &wanted, &pull))
                    .map(|path| json!(path.into_os_string().into_vec()))
                    .map_err(|why| format!("cannot fetch {}: {why}", file.name))
            }
            Errand::Send(path) => {
                let parcel = self
                    .courier
                    .push(OsString::from_vec(path).as_ref(), &wanted);
                parcel.map(|parcel| json!(parcel))
            }
        };
        agent.set_nonblocking(false)?;
        agent.write_all(&serde_json::to_vec(&outcome)?)
    }

    /// The pins stay locked meanwhile, so that no file is let go just after it was pinned again.
    fn release(&self, unpin: impl FnOnce(&mut Pins) -> Vec<String>) {
        let mut pins = locked(&self.pins);
        (unpin(&mut pins).iter()).for_each(|file| self.cache.claim(file, Duration::ZERO));
    }
}
