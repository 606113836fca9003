//! Wakes a thread that is polling a socket.

use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

/// Lets threads and signal handlers end a wait. Clones end the same wait.
#[derive(Clone)]
pub struct Waker {
    writer: Arc<UnixStream>,
    reader: Arc<UnixStream>,
}

impl Waker {
    /// One that has not been woken.
    pub fn new() -> io::Result<Self> {
        let (writer, reader) = UnixStream::pair()?;
        writer.set_nonblocking(true)?;
        reader.set_nonblocking(true)?;
        let (writer, reader) = (writer.into(), reader.into());
        Ok(Self { writer, reader })
    }

    /// Ends the current wait, or the next.
    pub fn wake(&self) {
        // A full buffer means that it has been woken already.
        let _ = (&*self.writer).write(&[0]);
    }

    /// A descriptor that wakes when written to, for signal handlers.
    pub fn writer(&self) -> io::Result<UnixStream> {
        self.writer.try_clone()
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.reader.as_raw_fd()
    }

    pub(crate) fn reset(&self) {
        while (&*self.reader).read(&mut [0; 256]).is_ok_and(|n| n == 256) {}
    }
}
