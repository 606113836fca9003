//! Where agents ask their host for files: one connection for each request, and a line of JSON each
//! way. An agent that hangs up, or dies, has cancelled its request.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};

use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex};

use std::time::{Duration, Instant};

use hetmr_schemas::protocol::agent::{ToAgent, ToEngine};
use hetmr_schemas::protocol::host::{FileRequest, Peer, TransferReply};
use serde_json::{Value, json};

use super::Cache;
use super::cache::CLAIM;
use super::client::{POLL_INTERVAL, TransferClient};
use super::pins::Pins;
use crate::thread::{self, lock};
use crate::transport::{LinkId, RouterHandle};

/// Stops listening, and lets go of all files, when it is dropped.
pub(crate) struct FileService {
    shared: Arc<Shared>,
    renewed: Instant,
}

struct Shared {
    listener: UnixListener,
    cache: Cache,
    client: TransferClient,
    pins: Mutex<Pins>,
}

impl FileService {
    pub fn start(
        path: &Path,
        cache: Cache,
        router: RouterHandle,
        link: LinkId,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            listener: UnixListener::bind(path)?,
            cache,
            client: TransferClient::new(router, link),
            pins: Mutex::default(),
        });
        let listening = Arc::clone(&shared);
        thread::spawn("files", move || {
            loop {
                let shared = Arc::clone(&listening);
                match listening.listener.accept() {
                    // An agent whose request is lost finds its connection closed, and says so.
                    Ok((agent, _)) => drop(thread::spawn("files", move || shared.serve(agent))),
                    Err(error) if error.kind() == ErrorKind::InvalidInput => return,
                    Err(_) => std::thread::sleep(POLL_INTERVAL),
                }
            }
        })?;
        let renewed = Instant::now();
        Ok(Self { shared, renewed })
    }

    pub fn deliver(&self, transfer: u64, reply: TransferReply, body: Vec<u8>) {
        self.shared.client.deliver(transfer, reply, body);
    }

    pub fn note_start(&self, peer: Peer) {
        lock(&self.shared.pins).start(peer);
    }

    pub fn note_to_agent(&self, peer: Peer, message: &ToAgent) {
        match *message {
            ToAgent::Lease(stage, lease) => lock(&self.shared.pins).lease(peer, (stage, lease.id)),
            ToAgent::Close(stage) => {
                (self.shared).release(|pins| pins.answer(peer, |lease| lease.0 == stage))
            }
            _ => {}
        }
    }

    pub fn note_from_agent(&self, peer: Peer, message: &ToEngine) {
        if let ToEngine::Answer(stage, answer) = message
            && answer.reply.left == 0
        {
            (self.shared)
                .release(|pins| pins.answer(peer, |lease| *lease == (*stage, answer.reply.lease)));
        }
    }

    pub fn note_exit(&self, peer: Peer) {
        self.shared.release(|pins| pins.end(peer));
    }

    /// Renews the claims on files in use, when that is due.
    pub fn renew_claims(&mut self) {
        if self.renewed.elapsed() > CLAIM / 5 {
            let shared = Arc::clone(&self.shared);
            self.renewed = Instant::now();
            // There may be thousands, on a slow disk; and four more tries before they lapse.
            let _ = thread::spawn("files", move || {
                let files = lock(&shared.pins).all();
                files
                    .iter()
                    .for_each(|file| shared.cache.claim(file, CLAIM));
            });
        }
    }
}

impl Drop for FileService {
    fn drop(&mut self) {
        // This makes `accept` fail with EINVAL.
        let _ = rustix::net::shutdown(&self.shared.listener, rustix::net::Shutdown::Both);
        (self.shared).release(|pins| std::mem::take(pins).all().into_iter().collect());
        self.shared.cache.make_room(0);
    }
}

impl Shared {
    fn serve(&self, mut agent: UnixStream) -> io::Result<()> {
        let mut line = String::new();
        BufReader::new(&agent).read_line(&mut line)?;
        agent.set_nonblocking(true)?;
        let is_wanted = || !matches!((&agent).read(&mut [0]), Ok(0));
        let outcome: Result<Value, String> = match serde_json::from_str(&line)? {
            FileRequest::Fetch {
                peer,
                file,
                is_item,
            } => {
                lock(&self.pins).pin(peer, &file.sha256, is_item);
                let pull = |range, take: &mut dyn FnMut(&[u8]) -> _| {
                    self.client.pull(&file.sha256, range, &is_wanted, take)
                };
                (self.cache.fetch(&file, &is_wanted, &pull))
                    .map(|path| json!(path.into_os_string().into_vec()))
                    .map_err(|why| format!("cannot fetch {}: {why}", file.name))
            }
            FileRequest::Upload(path) => {
                let upload = self
                    .client
                    .push(OsString::from_vec(path).as_ref(), &is_wanted);
                upload.map(|upload| json!(upload))
            }
        };
        agent.set_nonblocking(false)?;
        agent.write_all(&serde_json::to_vec(&outcome)?)
    }

    /// The pins stay locked meanwhile, so that no file is let go just after it was pinned again.
    fn release(&self, unpin: impl FnOnce(&mut Pins) -> Vec<String>) {
        let mut pins = lock(&self.pins);
        (unpin(&mut pins).iter()).for_each(|file| self.cache.claim(file, Duration::ZERO));
    }
}
