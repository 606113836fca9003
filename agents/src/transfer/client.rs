//! A host's end of a transfer. It asks for every piece, so the engine buffers nothing.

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
use hetmr_schemas::protocol::host::{FromHost, TransferReply, TransferRequest};
use sha2::{Digest, Sha256};

use super::window::Window;
use crate::thread::lock;
use crate::transport::{LinkId, RouterHandle};

/// How often a transfer that is waiting asks whether it is still wanted.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Says whether anyone still waits for the file.
pub(super) type IsWanted<'a> = &'a dyn Fn() -> bool;

type Arrival = (TransferReply, Vec<u8>, Instant);

pub(super) struct TransferClient {
    router: RouterHandle,
    link: LinkId,
    begun: AtomicU64,
    transfers: Mutex<BTreeMap<u64, Sender<Arrival>>>,
    downloads: Window,
    uploads: Window,
}

/// Its replies come in the order of its requests.
struct Transfer<'a> {
    client: &'a TransferClient,
    id: u64,
    replies: Receiver<Arrival>,
    wanted: IsWanted<'a>,
}

impl TransferClient {
    pub fn new(router: RouterHandle, link: LinkId) -> Self {
        Self {
            router,
            link,
            begun: AtomicU64::new(0),
            transfers: Mutex::default(),
            downloads: Window::default(),
            uploads: Window::default(),
        }
    }

    /// A reply to a transfer that has been given up is dropped.
    pub fn deliver(&self, transfer: u64, reply: TransferReply, body: Vec<u8>) {
        if let Some(sender) = lock(&self.transfers).get(&transfer) {
            let _ = sender.send((reply, body, Instant::now()));
        }
    }

    /// Gives `take` the bytes in `range` of a file, in order.
    pub fn pull(
        &self,
        sha256: &str,
        range: Range<u64>,
        wanted: IsWanted,
        take: &mut dyn FnMut(&[u8]) -> Result<(), String>,
    ) -> Result<(), String> {
        let read = |offset, bytes| {
            let request = TransferRequest::Read {
                sha256: sha256.into(),
                offset,
                bytes,
            };
            Ok((request, Vec::new()))
        };
        self.begin(wanted)
            .stream(&self.downloads, range, read, take)
    }

    /// Returns when the file at `path` is durable at the engine.
    pub fn push(&self, path: &Path, wanted: IsWanted) -> Result<UploadedFile, String> {
        let unreadable = |error| format!("cannot read {}: {error}", path.display());
        let mut file = File::open(path).map_err(unreadable)?;
        let (metadata, mut hash) = (file.metadata().map_err(unreadable)?, Sha256::new());
        let (bytes, mode) = (metadata.len(), metadata.mode());
        let write = |_, bytes| {
            let mut piece = vec![0; bytes as usize];
            file.read_exact(&mut piece).map_err(unreadable)?;
            hash.update(&piece);
            Ok((TransferRequest::Write, piece))
        };
        let transfer = self.begin(wanted);
        let sent = transfer.stream(&self.uploads, 0..bytes, write, &mut |_| Ok(()));
        let sha256 = format!("{:x}", hash.finalize());
        let committed = sent.and_then(|()| {
            transfer.send(
                TransferRequest::Commit {
                    sha256: sha256.clone(),
                    mode,
                },
                Vec::new(),
            );
            match transfer.reply()? {
                (TransferReply::Committed(id), ..) => Ok(UploadedFile { id, bytes, sha256 }),
                (other, ..) => Err(format!("unexpected reply from the engine: {other:?}")),
            }
        });
        committed.inspect_err(|_| transfer.send(TransferRequest::Abort, Vec::new()))
    }

    fn begin<'a>(&'a self, wanted: IsWanted<'a>) -> Transfer<'a> {
        let (id, (sender, replies)) = (self.begun.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        lock(&self.transfers).insert(id, sender);
        Transfer {
            client: self,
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
        mut request: impl FnMut(u64, u64) -> Result<(TransferRequest, Vec<u8>), String>,
        take: &mut dyn FnMut(&[u8]) -> Result<(), String>,
    ) -> Result<(), String> {
        let mut in_flight = VecDeque::new();
        while !(left.is_empty() && in_flight.is_empty()) {
            self.check()?;
            // To wait for room while holding some could be to wait for oneself.
            let timeout = POLL_INTERVAL * u32::from(in_flight.is_empty());
            if !left.is_empty()
                && let Some(slot) = window.take(left.end - left.start, timeout)
            {
                let (request, body) = request(left.start, slot.bytes)?;
                self.send(request, body);
                left.start += slot.bytes;
                in_flight.push_back((slot, Instant::now()));
            } else if let Some((slot, asked)) = in_flight.pop_front() {
                let (_, body, arrived) = self.reply()?;
                take(&body)?;
                slot.answered(arrived.saturating_duration_since(asked));
            }
        }
        Ok(())
    }

    fn send(&self, request: TransferRequest, body: Vec<u8>) {
        let TransferClient { router, link, .. } = self.client;
        router.send_with(*link, &FromHost::Transfer(self.id, request), body);
    }

    fn reply(&self) -> Result<Arrival, String> {
        loop {
            match self.replies.recv_timeout(POLL_INTERVAL) {
                Ok((TransferReply::Refused(reason), ..)) => return Err(reason),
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
        lock(&self.client.transfers).remove(&self.id);
    }
}
