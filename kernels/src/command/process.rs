//! A program in a process group of its own, and the pipes from it.
//!
//! One `poll` waits for its output and for its end, on the lane's own thread. The end of the first
//! process is what counts, never that of the pipes, which a background grandchild may hold.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// The longest that a cancel goes unnoticed.
const TICK: Duration = Duration::from_millis(20);
/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_millis(300);
/// What a pipe holds by default, so that one read empties it.
const READ_BYTES: usize = 64 << 10;
/// Enough reads to empty the largest pipe that a program can ask for.
const LAST_READS: usize = 17;

/// Where some bytes came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pipe {
    Answers,
    Out,
    Err,
}

/// Answers are polled first: what was printed before one is then ready in the same round.
const PIPES: [Pipe; 3] = [Pipe::Answers, Pipe::Out, Pipe::Err];

/// Takes what a process prints.
pub(super) trait Sink {
    fn take(&mut self, pipe: Pipe, bytes: &[u8]);
}

pub(super) struct Process {
    child: Child,
    /// Readable once it has ended. Linux before 5.3 has none.
    pidfd: Option<OwnedFd>,
    /// Without one, how long to wait before asking again whether it has ended.
    patience: Duration,
    pipes: [Option<File>; 3],
    buffer: Vec<u8>,
    status: Option<ExitStatus>,
}

impl Process {
    /// Without `pre_exec`, the standard library uses `posix_spawn` wherever libc can.
    pub fn spawn(command: &mut Command, answers: Option<OwnedFd>) -> io::Result<Self> {
        (command.process_group(0).stdout(Stdio::piped())).stderr(Stdio::piped());
        let mut tries = 0..;
        let mut child = loop {
            match command.spawn() {
                // Another lane's child, not yet through `exec`, can hold a fresh copy open.
                Err(error)
                    if error.raw_os_error() == Some(libc::ETXTBSY) && tries.next() < Some(50) =>
                {
                    std::thread::sleep(TICK);
                }
                spawned => break spawned?,
            }
        };
        // SAFETY: the call takes two integers.
        let pidfd = unsafe { libc::syscall(libc::SYS_pidfd_open, child.id(), 0) };
        let (out, err) = (child.stdout.take(), child.stderr.take());
        Ok(Self {
            // SAFETY: the descriptor is new, and has no other owner.
            pidfd: (pidfd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(pidfd as RawFd) }),
            patience: TICK / 256,
            pipes: [answers, out.map(Into::into), err.map(Into::into)].map(|fd| fd.map(File::from)),
            buffer: vec![0; READ_BYTES],
            status: None,
            child,
        })
    }

    /// Waits a tick at most for output, or for room in `feed`. True once the process has ended.
    pub fn pump(&mut self, feed: Option<RawFd>, sink: &mut impl Sink) -> bool {
        if self.pidfd.is_some() {
            return self.poll(TICK, feed, sink).1;
        }
        // Pipes close as a process ends, which wakes this just before the end can be seen.
        let is_closing = self.pipes.iter().all(Option::is_none);
        self.poll(if is_closing { self.patience } else { TICK }, feed, sink);
        if is_closing {
            self.patience = (self.patience * 2).min(TICK);
        }
        self.has_ended()
    }

    pub fn has_unread_answers(&self) -> bool {
        self.pipes[0].as_ref().is_some_and(|pipe| unread(pipe) > 0)
    }

    /// Whether its first thread is blocked in a read of standard input, as far as Linux tells.
    pub fn awaits_input(&self) -> bool {
        let call = std::fs::read_to_string(format!("/proc/{}/syscall", self.child.id()));
        call.is_ok_and(|call| call.starts_with(&format!("{} 0x0 ", libc::SYS_read)))
    }

    /// Pumps until the process has ended or `time` is up.
    pub fn linger(&mut self, time: Duration, sink: &mut impl Sink) {
        let began = Instant::now();
        while !self.pump(None, sink) && began.elapsed() < time {}
    }

    /// Asks the group to end, and then ends it.
    pub fn stop(&mut self, sink: &mut impl Sink) {
        self.signal(libc::SIGTERM);
        self.linger(GRACE, sink);
        let _ = self.end(sink);
    }

    /// Kills what is left of the group, and reads what is left in the pipes.
    pub fn end(&mut self, sink: &mut impl Sink) -> io::Result<ExitStatus> {
        let status = self.reap()?;
        for _ in 0..LAST_READS {
            if self.pipes.iter().all(Option::is_none) || !self.poll(Duration::ZERO, None, sink).0 {
                break;
            }
        }
        Ok(status)
    }

    fn reap(&mut self) -> io::Result<ExitStatus> {
        self.signal(libc::SIGKILL);
        // It may have moved itself to another group.
        let _ = self.child.kill();
        Ok(*self.status.insert(self.child.wait()?))
    }

    /// Until the first process is reaped, its id cannot pass to another group.
    fn signal(&self, signal: libc::c_int) {
        if self.status.is_none() {
            // SAFETY: the call takes two integers.
            unsafe { libc::killpg(self.child.id() as libc::pid_t, signal) };
        }
    }

    /// Whether any bytes came, and whether `pidfd` is readable.
    fn poll(&mut self, time: Duration, feed: Option<RawFd>, sink: &mut impl Sink) -> (bool, bool) {
        let watch = |fd: Option<RawFd>, events| libc::pollfd {
            fd: fd.unwrap_or(-1),
            events,
            revents: 0,
        };
        let pipe = |at: usize| watch(self.pipes[at].as_ref().map(File::as_raw_fd), libc::POLLIN);
        let end = watch(self.pidfd.as_ref().map(OwnedFd::as_raw_fd), libc::POLLIN);
        let mut fds = [pipe(0), pipe(1), pipe(2), end, watch(feed, libc::POLLOUT)];
        let time = libc::timespec {
            tv_sec: 0,
            tv_nsec: time.subsec_nanos().into(),
        };
        // SAFETY: the pointers are to live values, the count is the array's, and no mask is given.
        // After an error, such as a signal, no event is set, and the caller comes again.
        unsafe { libc::ppoll(fds.as_mut_ptr(), fds.len() as _, &time, std::ptr::null()) };
        let mut has_read = false;
        for ((slot, name), fd) in self.pipes.iter_mut().zip(PIPES).zip(&fds) {
            let read = match slot {
                Some(pipe) if fd.revents & libc::POLLIN != 0 => pipe.read(&mut self.buffer),
                Some(_) if fd.revents != 0 => Ok(0),
                _ => continue,
            };
            match read {
                Ok(count @ 1..) => {
                    sink.take(name, &self.buffer[..count]);
                    has_read = true;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => has_read = true,
                _ => *slot = None,
            }
        }
        (has_read, fds[3].revents != 0)
    }

    /// Does not reap it.
    fn has_ended(&self) -> bool {
        let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        // SAFETY: all zeros is a valid `siginfo_t`, whose id stays zero unless the child has ended.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            libc::waitid(libc::P_PID, self.child.id(), &mut info, options) != 0
                || info.si_pid() != 0
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.status.is_none() {
            let _ = self.reap();
        }
    }
}

/// How many bytes wait in a pipe, given either of its ends.
pub(super) fn unread(pipe: &impl AsRawFd) -> usize {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the call writes one integer, through a pointer to a live one.
    unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut bytes) };
    bytes as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Sink for Vec<u8> {
        fn take(&mut self, _: Pipe, bytes: &[u8]) {
            self.extend(bytes);
        }
    }

    #[test]
    fn the_end_is_seen_without_a_pidfd_whoever_holds_the_pipes() {
        for script in [
            "echo hi; exit 3",
            "sleep 600 & echo hi; exit 3",
            "echo hi; exec >&- 2>&-; sleep 0.1; exit 3",
        ] {
            let mut process =
                Process::spawn(Command::new("sh").args(["-c", script]), None).unwrap();
            process.pidfd = None;
            let mut printed = Vec::new();
            while !process.pump(None, &mut printed) {}
            assert_eq!(process.end(&mut printed).unwrap().code(), Some(3));
            assert_eq!(printed, b"hi\n");
        }
    }
}
