//! Wakes a thread that is polling a socket.

use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

/// Lets threads and signal handlers end a wait on the channel. Clones ring the same waker.
#[derive(Clone)]
pub struct Waker(Arc<Ends>);

struct Ends {
    rope: UnixStream,
    ear: UnixStream,
}

impl Waker {
    /// A silent waker.
    pub fn new() -> io::Result<Self> {
        let (rope, ear) = UnixStream::pair()?;
        rope.set_nonblocking(true)?;
        ear.set_nonblocking(true)?;
        Ok(Self(Arc::new(Ends { rope, ear })))
    }

    /// Ends the current wait, or the next.
    pub fn wake(&self) {
        // A full buffer means that it is ringing already.
        let _ = (&self.0.rope).write(&[0]);
    }

    /// A descriptor that rings the waker when written to, for signal handlers.
    pub fn writer(&self) -> io::Result<UnixStream> {
        self.0.rope.try_clone()
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.0.ear.as_raw_fd()
    }

    pub(crate) fn silence(&self) {
        while (&self.0.ear).read(&mut [0; 256]).is_ok_and(|n| n == 256) {}
    }
}

/// Whether this process was started with `signal` ignored, so that it should ring no waker.
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with a null new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
