//! A host's end of a transfer. It asks for every piece, so the engine keeps nothing in hand.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use hetmr_schemas::files::UploadedFile;
use hetmr_schemas::protocol::host::{FromHost, Reply, Request};
use sha2::{Digest, Sha256};

use super::locked;
use super::window::Window;
use crate::net::{LinkId, Post};

/// How often a transfer that is waiting asks whether it is still wanted.
pub(super) const GLANCE: Duration = Duration::from_millis(50);

/// Says whether anyone still waits for the file.
pub(super) type Wanted<'a> = &'a dyn Fn() -> bool;

type Arrival = (Reply, Vec<u8>, Instant);

pub(super) struct Courier {
    post: Post,
    link: LinkId,
    begun: AtomicU64,
    transfers: Mutex<BTreeMap<u64, Sender<Arrival>>>,
    inward: Window,
    outward: Window,
}

/// Its replies come in the order of its requests.
struct Transfer<'a> {
    courier: &'a Courier,
    id: u64,
    replies: Receiver<Arrival>,
    wanted: Wanted<'a>,
}

impl Courier {
    pub fn new(post: Post, link: LinkId) -> Self {
        Self {
            post,
            link,
            begun: AtomicU64::new(0),
            transfers: Mutex::default(),
            inward: Window::default(),
            outward: Window::default(),
        }
    }

    /// A reply to a transfer that has been given up is dropped.
    pub fn deliver(&self, transfer: u64, reply: Reply, body: Vec<u8>) {
        if let Some(sender) = locked(&self.transfers).get(&transfer) {
            let _ = sender.send((reply, body, Instant::now()));
        }
    }

    /// Gives `take` the bytes in `range` of a file, in order.
    pub fn pull(
        &self,
        sha256: &str,
        range: Range<u64>,
        wanted: Wanted,
        take: &mut dyn FnMut(&[u8]) -> Result<(), String>,
    ) -> Result<(), String> {
        let read = |offset, bytes| {
            let request = Request::Read {
                sha256: sha256.into(),
                offset,
                bytes,
            };
            Ok((request, Vec::new()))
        };
        self.begin(wanted).stream(&self.inward, range, read, take)
    }

    /// Returns when the file at `path` is durable at the engine.
    pub fn push(&self, path: &Path, wanted: Wanted) -> Result<UploadedFile, String> {
        let unread = |error| format!("cannot read {}: {error}", path.display());
        let mut file = File::open(path).map_err(unread)?;
        let (metadata, mut hash) = (file.metadata().map_err(unread)?, Sha256::new());
        let (bytes, mode) = (metadata.len(), metadata.mode());
        let write = |_, bytes| {
            let mut piece = vec![0; bytes as usize];
            file.read_exact(&mut piece).map_err(unread)?;
            hash.update(&piece);
            Ok((Request::Write, piece))
        };
        let transfer = self.begin(wanted);
        let sent = transfer.stream(&self.outward, 0..bytes, write, &mut |_| Ok(()));
        let sha256 = format!("{:x}", hash.finalize());
        let sealed = sent.and_then(|()| {
            transfer.ask(
                Request::Seal {
                    sha256: sha256.clone(),
                    mode,
                },
                Vec::new(),
            );
            match transfer.reply()? {
                (Reply::Sealed(id), ..) => Ok(UploadedFile { id, bytes, sha256 }),
                (other, ..) => Err(format!("{other:?} came out of turn")),
            }
        });
        sealed.inspect_err(|_| transfer.ask(Request::Abandon, Vec::new()))
    }

    fn begin<'a>(&'a self, wanted: Wanted<'a>) -> Transfer<'a> {
        let (id, (sender, replies)) = (self.begun.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        locked(&self.transfers).insert(id, sender);
        Transfer {
            courier: self,
            id,
            replies,
            wanted,
        }
    }
}

impl Transfer<'_> {
    fn stream(
        &self,
        window: &Window,
        mut left: Range<u64>,
        mut request: impl FnMut(u64, u64) -> Result<(Request, Vec<u8>), String>,
        take: &mut dyn FnMut(&[u8]) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut flying = VecDeque::new();
        while !(left.is_empty() && flying.is_empty()) {
            self.check()?;
            // To wait for room while holding some could be to wait for oneself.
            let patience = GLANCE * u32::from(flying.is_empty());
            if !left.is_empty()
                && let Some(slot) = window.take(left.end - left.start, patience)
            {
                let (request, body) = request(left.start, slot.bytes)?;
                self.ask(request, body);
                left.start += slot.bytes;
                flying.push_back((slot, Instant::now()));
            } else if let Some((slot, asked)) = flying.pop_front() {
                let (_, body, arrived) = self.reply()?;
                take(&body)?;
                slot.answered(arrived.saturating_duration_since(asked));
            }
        }
        Ok(())
    }

    fn ask(&self, request: Request, body: Vec<u8>) {
        let Courier { post, link, .. } = self.courier;
        post.send_with(*link, &FromHost::File(self.id, request), body);
    }

    fn reply(&self) -> Result<Arrival, String> {
        loop {
            match self.replies.recv_timeout(GLANCE) {
                Ok((Reply::Refused(reason), ..)) => return Err(reason),
                Ok(arrival) => return Ok(arrival),
                Err(_) => self.check()?,
            }
        }
    }

    fn check(&self) -> Result<(), String> {
        (self.wanted)().then_some(()).ok_or("cancelled".into())
    }
}

impl Drop for Transfer<'_> {
    fn drop(&mut self) {
        locked(&self.courier.transfers).remove(&self.id);
    }
}
