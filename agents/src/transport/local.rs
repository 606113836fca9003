//! ZeroMQ within a machine: the engine's or host's ROUTER, and an agent's DEALER. A message
//! is one frame of JSON. The socket is a file in a folder that only this user can enter.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hetmr_schemas::protocol::agent::{ToAgent, ToEngine};
use hetmr_schemas::protocol::host::Peer;
use tempfile::TempDir;

use super::{Error, decode};
use crate::Waker;

/// The largest message is an answer with a full result line, log and list of outputs: some 13 MiB.
pub(crate) const FRAME_BYTES_MAX: i64 = 16 << 20;
/// A socket's whole path has 107 bytes.
const TEMP_DIR_BYTES_MAX: usize = 80;
const FOLDER_PREFIX: &str = "hetmr-";
const SOCKET: &str = "agents";
/// Beside a host's hub is the socket at which its agents ask for files.
pub(crate) const FILE_SERVICE: &str = "files";

/// The end at the engine or host.
pub(crate) struct Hub {
    socket: zmq::Socket,
    folder: TempDir,
}

impl Hub {
    /// Listens in a new private folder, which goes when this does.
    pub fn bind() -> Result<Self, Error> {
        let folder = private_folder()?;
        let socket = socket(zmq::ROUTER, 0)?;
        socket.set_router_mandatory(true)?;
        socket.set_backlog(1024)?;
        let hub = Self { socket, folder };
        hub.socket.bind(&endpoint(&hub.path()))?;
        Ok(hub)
    }

    /// Its private folder.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Where agents connect.
    pub fn path(&self) -> PathBuf {
        self.folder.path().join(SOCKET)
    }

    /// Sends without blocking. Fails if `peer` is gone or has stopped reading.
    pub fn send(&self, peer: Peer, message: Vec<u8>) -> Result<(), Error> {
        let frames = [peer.0.to_string().into_bytes(), message];
        Ok(uninterrupted(|| {
            self.socket.send_multipart(&frames, zmq::DONTWAIT)
        })?)
    }

    /// The next encoded message, if one has arrived.
    pub fn try_recv(&self) -> Result<Option<(Peer, Vec<u8>)>, Error> {
        while let Some(frames) = try_recv(&self.socket)? {
            if let Ok([peer, message]) = <[_; 2]>::try_from(frames)
                && let Ok(peer) = String::from_utf8_lossy(&peer).parse()
            {
                return Ok(Some((Peer(peer), message)));
            }
        }
        Ok(None)
    }

    /// Returns when a message has arrived, `waker` has been woken or `timeout` is over.
    pub fn wait(&self, waker: &Waker, timeout: Duration) -> Result<(), Error> {
        wait(&self.socket, waker, timeout)
    }
}

/// An agent's end.
pub(crate) struct HubClient(zmq::Socket);

impl HubClient {
    pub(crate) fn connect(path: &Path, peer: Peer) -> Result<Self, Error> {
        // The linger lets the last message out.
        let socket = socket(zmq::DEALER, 1000)?;
        socket.set_identity(peer.0.to_string().as_bytes())?;
        socket.connect(&endpoint(path))?;
        Ok(Self(socket))
    }

    /// Blocks while the engine is too far behind, so that no answer is dropped.
    pub(crate) fn send(&self, message: &ToEngine) -> Result<(), Error> {
        let frame = serde_json::to_vec(message)?;
        Ok(uninterrupted(|| self.0.send(&frame[..], 0))?)
    }

    pub(crate) fn try_recv(&self) -> Result<Option<ToAgent>, Error> {
        let frames = try_recv(&self.0)?;
        frames.map(|frames| decode(&frames.concat())).transpose()
    }

    pub(crate) fn wait(&self, waker: &Waker, timeout: Duration) -> Result<(), Error> {
        wait(&self.0, waker, timeout)
    }
}

/// Removes what a killed engine could not. Touches nothing but a hub's sockets and empty folder.
pub(crate) fn remove_sockets(path: &Path) {
    let ours = |folder: &&Path| {
        (folder.file_name()).is_some_and(|name| name.to_string_lossy().starts_with(FOLDER_PREFIX))
    };
    if let Some(folder) = path.parent().filter(ours) {
        // Every agent tries, so all but one find it gone.
        let _ = std::fs::remove_file(folder.join(SOCKET));
        let _ = std::fs::remove_file(folder.join(FILE_SERVICE));
        let _ = std::fs::remove_dir(folder);
    }
}

/// A new folder that only this user can enter, with a path short enough for a socket.
pub(crate) fn private_folder() -> std::io::Result<TempDir> {
    let private_in = |parent: &Path| {
        (tempfile::Builder::new().prefix(FOLDER_PREFIX))
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)
    };
    let preferred = std::path::absolute(std::env::temp_dir()).unwrap_or_default();
    let fits = (preferred.to_str()).is_some_and(|path| path.len() <= TEMP_DIR_BYTES_MAX);
    match fits.then(|| private_in(&preferred)) {
        Some(Ok(folder)) => Ok(folder),
        _ => private_in(Path::new("/tmp")),
    }
}

pub(crate) fn endpoint(path: &Path) -> String {
    format!("ipc://{}", path.display())
}

pub(crate) fn socket(kind: zmq::SocketType, linger_ms: i32) -> zmq::Result<zmq::Socket> {
    let socket = zmq::Context::new().socket(kind)?;
    socket.set_linger(linger_ms)?;
    socket.set_maxmsgsize(FRAME_BYTES_MAX)?;
    Ok(socket)
}

pub(crate) fn uninterrupted<T>(mut call: impl FnMut() -> zmq::Result<T>) -> zmq::Result<T> {
    loop {
        match call() {
            Err(zmq::Error::EINTR) => {}
            outcome => return outcome,
        }
    }
}

pub(crate) fn try_recv(socket: &zmq::Socket) -> zmq::Result<Option<Vec<Vec<u8>>>> {
    match uninterrupted(|| socket.recv_multipart(zmq::DONTWAIT)) {
        Err(zmq::Error::EAGAIN) => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub(crate) fn wait(socket: &zmq::Socket, waker: &Waker, timeout: Duration) -> Result<(), Error> {
    let mut sources = [
        socket.as_poll_item(zmq::POLLIN),
        zmq::PollItem::from_fd(waker.descriptor(), zmq::POLLIN),
    ];
    // Rounded up, or the last millisecond would be spent spinning.
    let milliseconds = timeout.as_micros().div_ceil(1000).min(60_000) as i64;
    let outcome = zmq::poll(&mut sources, milliseconds);
    waker.reset();
    match outcome {
        Ok(_) | Err(zmq::Error::EINTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use hetmr_schemas::protocol::agent::{LeaseId, StageId};

    use super::*;

    #[test]
    fn none_of_5000_messages_is_dropped_while_the_engine_stalls() {
        let (hub, waker) = (Hub::bind().unwrap(), Waker::new().unwrap());
        let numbered = |n| ToEngine::Heartbeat {
            holding: vec![(StageId(0), LeaseId(n)); 100],
        };
        let link = HubClient::connect(&hub.path(), Peer(7)).unwrap();
        let sender = thread::spawn(move || {
            (0..5000).for_each(|n| link.send(&numbered(n)).unwrap());
            link
        });
        thread::sleep(Duration::from_millis(300));
        for n in 0..5000 {
            hub.wait(&waker, Duration::from_secs(20)).unwrap();
            let (peer, bytes) = hub.try_recv().unwrap().unwrap();
            assert_eq!((peer, decode(&bytes).unwrap()), (Peer(7), numbered(n)));
        }
        sender.join().unwrap();
    }

    #[test]
    fn the_socket_is_private_and_goes_with_the_hub() {
        let hub = Hub::bind().unwrap();
        let folder = hub.path().parent().unwrap().to_owned();
        assert_eq!(
            folder.metadata().unwrap().permissions().mode() & 0o777,
            0o700
        );
        assert!(hub.send(Peer(1), Vec::new()).is_err());
        drop(hub);
        assert!(!folder.exists());
    }
}
