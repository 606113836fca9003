//! Carries the bytes of a local ZeroMQ connection through one secured stream after another, with a
//! thread each way. ZeroMQ never notices that a stream was replaced.
//!
//! Each record says where its bytes belong and how many the sender has received. Bytes are kept until
//! they are acknowledged, and a new stream begins with those. An idle end sends a record with no
//! bytes, so silence means that the path or the process is gone.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::RecvFlags;
use snow::StatelessTransportState as Noise;

use super::handshake::describe;
use super::stream::Reader;
use super::{SecureStream, StreamHandle, random};
use crate::thread::{self, lock};

const KEEPALIVE: Duration = Duration::from_millis(500);
/// How long ZeroMQ gets to take the last bytes, and the other end to be told of a close.
const DRAIN_WAIT: Duration = Duration::from_secs(1);
pub(super) const CLOSE_WAIT: Duration = Duration::from_millis(200);
const TAG_BYTES: usize = 16;
/// The sender's id, the offset of the bytes that follow, and how many bytes it has received. A record
/// without them closes the tunnel.
const HEADER_BYTES: usize = 24;
const CLOSED: &str = "the connection was closed";

/// Why a stream carries no more.
pub(super) enum StreamEnd {
    /// The other end has closed the tunnel.
    Closed(String),
    /// The tunnel could continue over another.
    Broken(Disconnection),
}

/// How a link lost its connection.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Disconnection {
    /// In words.
    pub reason: String,
    /// Whether the other side hung up, as it does when its process dies, and did not just fall silent.
    pub is_hangup: bool,
}

pub(super) struct Tunnel {
    shared: Arc<Shared>,
    /// The present stream, and a channel that closes when its writer has ended.
    stream: Option<(StreamHandle, Receiver<()>)>,
}

struct Shared {
    /// Tells this tunnel from an earlier one between the same routers.
    id: u64,
    local: UnixStream,
    unacknowledged: Mutex<Unacknowledged>,
    /// The other end's id. It is locked while `received` changes.
    peer: Mutex<Option<u64>>,
    received: AtomicU64,
}

#[derive(Default)]
struct Unacknowledged {
    offset: u64,
    bytes: VecDeque<u8>,
}

impl Tunnel {
    pub fn new(local: UnixStream) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            id: random()?,
            local,
            unacknowledged: Mutex::default(),
            peer: Mutex::default(),
            received: AtomicU64::new(0),
        });
        Ok(Self {
            shared,
            stream: None,
        })
    }

    /// Goes on over `secured`. `ended` is called when that stream ends, unless this end has closed it.
    pub fn attach(
        &mut self,
        secured: SecureStream,
        ended: impl FnOnce(StreamEnd) + Send + 'static,
    ) -> io::Result<()> {
        let (alive, gone) = mpsc::channel();
        let (mut reader, handle) = secured.stream.into_parts();
        if let Some((old, _)) = self.stream.replace((handle.clone(), gone)) {
            old.close("it was replaced");
        }
        let ends = Arc::new((Arc::clone(&self.shared), secured.noise, handle));
        let writing = Arc::clone(&ends);
        thread::spawn("tunnel", move || {
            let (shared, noise, handle) = &*writing;
            // The reader reports a broken stream, once it has all that came.
            let _ = shared.encrypt(noise, handle);
            drop(alive);
        })?;
        thread::spawn("tunnel", move || {
            let (shared, noise, handle) = &*ends;
            let end = (shared.decrypt(noise, &mut reader)).unwrap_or_else(|error| {
                let hangups = [ErrorKind::UnexpectedEof, ErrorKind::ConnectionReset];
                StreamEnd::Broken(Disconnection {
                    reason: describe(&error),
                    is_hangup: hangups.contains(&error.kind()),
                })
            });
            let is_news = match &end {
                // The answer to it must still get out.
                StreamEnd::Closed(_) => handle.end_reason().is_none(),
                StreamEnd::Broken(broken) => handle.close(&broken.reason),
            };
            if is_news {
                ended(end);
            }
        })?;
        Ok(())
    }

    /// Returns once ZeroMQ has taken all that came and the other end has been told, or at `deadline`.
    pub fn close(self, reason: &str, deadline: Instant) {
        let local = &self.shared.local;
        // ZeroMQ closes its end when it has read to the end of what came in.
        let _ = local.shutdown(Shutdown::Write);
        wait_for(local, PollFlags::RDHUP, DRAIN_WAIT);
        if let Some((handle, gone)) = self.stream {
            let _ = gone.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            handle.close(reason);
        }
    }
}

impl Shared {
    fn encrypt(&self, noise: &Noise, handle: &StreamHandle) -> io::Result<()> {
        let mut plain = vec![0; handle.record_bytes_max - TAG_BYTES];
        let mut record = vec![0; handle.record_bytes_max];
        let (mut offset, mut nonce, mut is_due) = (0, 0, true);
        loop {
            let length = match self.next_bytes(handle, &mut offset, &mut plain[HEADER_BYTES..])? {
                Some(0) if !is_due => {
                    is_due = !wait_for(&self.local, PollFlags::IN, KEEPALIVE);
                    continue;
                }
                Some(bytes) => {
                    let header = [self.id, offset, self.received.load(Ordering::SeqCst)];
                    plain[..HEADER_BYTES]
                        .copy_from_slice(header.map(u64::to_be_bytes).as_flattened());
                    offset += bytes as u64;
                    HEADER_BYTES + bytes
                }
                None => 0,
            };
            (nonce, is_due) = (nonce + 1, false);
            let sealed = noise.write_message(nonce, &plain[..length], &mut record);
            handle
                .record(&record[..sealed.map_err(|error| io::Error::other(error.to_string()))?])?;
            if length == 0 {
                return Ok(());
            }
        }
    }

    /// Fills `buffer` with bytes from `offset` on, and says how many; none once ZeroMQ has closed.
    fn next_bytes(
        &self,
        handle: &StreamHandle,
        offset: &mut u64,
        buffer: &mut [u8],
    ) -> io::Result<Option<usize>> {
        let mut kept = lock(&self.unacknowledged);
        // Asked under the lock, so that the writer of the next stream misses nothing.
        if handle.end_reason().is_some() {
            return Err(ErrorKind::BrokenPipe.into());
        }
        *offset = kept.offset.max(*offset);
        let sent = (*offset - kept.offset) as usize;
        if sent < kept.bytes.len() {
            let again = kept.bytes.range(sent..).zip(buffer);
            return Ok(Some(again.map(|(byte, slot)| *slot = *byte).count()));
        }
        match rustix::net::recv(&self.local, &mut *buffer, RecvFlags::DONTWAIT) {
            Err(Errno::AGAIN | Errno::INTR) => Ok(Some(0)),
            Ok((0, _)) | Err(_) => Ok(None),
            Ok((bytes, _)) => {
                kept.bytes.extend(&buffer[..bytes]);
                Ok(Some(bytes))
            }
        }
    }

    fn decrypt(&self, noise: &Noise, reader: &mut Reader) -> io::Result<StreamEnd> {
        let (mut record, mut plain) = (Vec::new(), vec![0; u16::MAX.into()]);
        let forgotten = || Ok(StreamEnd::Closed("the other side had given up".into()));
        for nonce in 1.. {
            reader.record(&mut record, plain.len())?;
            if record.is_empty() && reader.is_shared {
                return Ok(StreamEnd::Closed("its process has ended".into()));
            }
            let length = (noise.read_message(nonce, &record, &mut plain))
                .map_err(|_| io::Error::other("a record was altered or repeated in transit"))?;
            let Some((header, bytes)) = plain[..length].split_first_chunk::<HEADER_BYTES>() else {
                break;
            };
            let [id, offset, acknowledged] =
                [0, 1, 2].map(|at| u64::from_be_bytes(header.as_chunks().0[at]));
            let mut peer = lock(&self.peer);
            let received = self.received.load(Ordering::SeqCst);
            if *peer.get_or_insert(id) != id || offset > received {
                return forgotten();
            }
            {
                let mut kept = lock(&self.unacknowledged);
                let done = acknowledged.saturating_sub(kept.offset);
                if done > kept.bytes.len() as u64 {
                    return forgotten();
                }
                kept.bytes.drain(..done as usize);
                kept.offset += done;
            }
            let new = bytes
                .get((received - offset) as usize..)
                .unwrap_or_default();
            if (&self.local).write_all(new).is_err() {
                break;
            }
            self.received.fetch_add(new.len() as u64, Ordering::SeqCst);
        }
        Ok(StreamEnd::Closed(CLOSED.into()))
    }
}

/// Whether `event` came within `timeout`.
fn wait_for(socket: &UnixStream, event: PollFlags, timeout: Duration) -> bool {
    let (mut sources, timeout) = ([PollFd::new(socket, event)], Timespec::try_from(timeout));
    retry_on_intr(|| poll(&mut sources, timeout.as_ref().ok())) != Ok(0)
}
