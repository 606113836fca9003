//! A program in a process group of its own, and the pipes from it.
//!
//! One `poll` waits for its output and for its exit, on the lane's own thread.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, WaitIdStatus};

use super::leftovers::{Tracker, has_one_thread};
use crate::Stopwatch;

/// The longest that a cancel goes unnoticed.
const TICK: Duration = Duration::from_millis(20);
/// From SIGTERM to SIGKILL, by default.
pub(super) const GRACE: Duration = Duration::from_millis(300);
/// What a pipe holds by default, so that one read empties it.
const READ_BYTES: usize = 64 << 10;
/// Enough reads to empty the largest pipe that a program can ask for.
const LAST_READS: usize = 17;

/// What a thread is doing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Activity {
    /// It waits for its input in `read`.
    Reading,
    /// It runs, writes or sleeps.
    Working,
    /// It waits for something else, such as a child or another thread; or Linux does not tell.
    Other,
}

/// Where some bytes came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pipe {
    Answers,
    Out,
    Err,
}

/// Takes what a process prints.
pub(super) trait Sink {
    fn take(&mut self, pipe: Pipe, bytes: &[u8]);

    /// Is called at least once a tick while the process runs.
    fn tick(&mut self) {}
}

pub(super) struct Process {
    child: Child,
    tracker: Arc<Tracker>,
    /// Readable once it has exited. Linux before 5.3 has none.
    pidfd: Option<OwnedFd>,
    has_exited: bool,
    /// How long to wait for something that `poll` cannot see. It doubles up to a tick.
    backoff: Duration,
    /// Those still open. Answers come first: what was printed before one is then ready in the
    /// same round.
    pipes: Vec<(Pipe, File)>,
    buffer: Vec<u8>,
    status: Option<ExitStatus>,
}

impl Process {
    /// Without `pre_exec`, the standard library uses `posix_spawn` wherever libc can.
    pub fn spawn(
        command: &mut Command,
        answers: Option<OwnedFd>,
        tracker: &Arc<Tracker>,
    ) -> io::Result<Self> {
        (command.process_group(0).stdout(Stdio::piped())).stderr(Stdio::piped());
        let mut tries = 0..;
        let mut child = loop {
            match command.spawn() {
                // Another lane's child, not yet through `exec`, can hold a fresh copy open.
                Err(error)
                    if error.kind() == io::ErrorKind::ExecutableFileBusy
                        && tries.next() < Some(50) =>
                {
                    std::thread::sleep(TICK);
                }
                spawned => break spawned?,
            }
        };
        let pid = Pid::from_child(&child);
        tracker.record(Some(pid));
        let pipes = [
            answers.map(|fd| (Pipe::Answers, fd)),
            child.stdout.take().map(|fd| (Pipe::Out, fd.into())),
            child.stderr.take().map(|fd| (Pipe::Err, fd.into())),
        ];
        Ok(Self {
            tracker: Arc::clone(tracker),
            pidfd: process::pidfd_open(pid, PidfdFlags::empty()).ok(),
            has_exited: false,
            backoff: TICK / 256,
            pipes: (pipes.into_iter().flatten())
                .map(|(name, fd)| (name, fd.into()))
                .collect(),
            buffer: vec![0; READ_BYTES],
            status: None,
            child,
        })
    }

    /// Also the id of its group.
    fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Waits a tick at most for output, or for room in `feed`. True once the process has exited.
    pub fn pump(&mut self, feed: Option<BorrowedFd>, sink: &mut impl Sink) -> bool {
        // Pipes close as a process exits, just before the exit can be seen.
        let is_blind = self.has_exited || (self.pidfd.is_none() && self.pipes.is_empty());
        self.poll(if is_blind { self.backoff } else { TICK }, feed, sink);
        sink.tick();
        if is_blind {
            self.backoff = (self.backoff * 2).min(TICK);
        }
        self.has_exited = self.has_exited || (self.pidfd.is_none() && self.peek().is_some());
        self.has_exited
    }

    pub fn has_exited(&self) -> bool {
        self.has_exited || self.peek().is_some()
    }

    /// Whether it has exited with status 0.
    pub fn has_succeeded(&self) -> bool {
        self.peek().is_some_and(|it| it.exit_status() == Some(0))
    }

    /// Whether any process can still print to it.
    pub fn has_open_pipes(&self) -> bool {
        !self.pipes.is_empty()
    }

    /// The processes that it started and that have lost their parent, with their descendants.
    pub fn orphans(&self) -> Vec<Pid> {
        self.tracker.orphans(self.pid())
    }

    /// Itself first, and then all that it has started.
    pub fn family(&self) -> Vec<Pid> {
        self.tracker.family()
    }

    pub fn has_unread_answers(&self) -> bool {
        matches!(self.pipes.first(), Some((Pipe::Answers, pipe)) if unread(pipe) > 0)
    }

    /// Whether its first thread is blocked in a read of `pipe`, as far as Linux tells.
    pub fn awaits(&self, pipe: impl AsFd) -> bool {
        self.activity(pipe) == Activity::Reading
    }

    /// What its first thread is doing, where `pipe` is its input.
    pub fn activity(&self, pipe: impl AsFd) -> Activity {
        let folder = format!("/proc/{}", self.child.id());
        let call = std::fs::read_to_string(format!("{folder}/syscall")).unwrap_or_default();
        let mut words = call.split_whitespace();
        let is_pipe = |word: &str| {
            let descriptor = u32::from_str_radix(word.strip_prefix("0x")?, 16).ok()?;
            let identity = |found: rustix::fs::Stat| (found.st_dev, found.st_ino);
            let read = rustix::fs::stat(format!("{folder}/fd/{descriptor}")).ok()?;
            Some(rustix::fs::fstat(&pipe).map(identity) == Ok(identity(read)))
        };
        match words.next().map(str::parse) {
            Some(Ok(libc::SYS_read)) if words.next().and_then(is_pipe) == Some(true) => {
                Activity::Reading
            }
            // Linux writes `running`, or -1 for a page fault.
            Some(
                Err(_) | Ok(-1 | libc::SYS_write | libc::SYS_nanosleep | libc::SYS_clock_nanosleep),
            ) => Activity::Working,
            _ => Activity::Other,
        }
    }

    /// Whether it has one thread and no children.
    pub fn is_lone_thread(&self) -> bool {
        has_one_thread(self.pid()) && self.family().len() == 1
    }

    /// Pumps until the process has exited or `time` is up.
    pub fn wait_for_exit(&mut self, time: Duration, sink: &mut impl Sink) {
        let clock = Stopwatch::start();
        while !self.pump(None, sink) && clock.elapsed() < time {}
    }

    /// Sends the group SIGTERM, and kills what is left of it after `grace`. A shell may exit at once,
    /// while the program that it started is still saving.
    pub fn stop(&mut self, grace: Duration, sink: &mut impl Sink) {
        if self.status.is_none() {
            let _ = process::kill_process_group(self.pid(), Signal::TERM);
            let clock = Stopwatch::start();
            while !(self.pump(None, sink) && self.orphans().is_empty()) && clock.elapsed() < grace {
            }
        }
        let _ = self.end(sink);
    }

    /// Kills all that is left of it, and reads what is left in the pipes.
    pub fn end(&mut self, sink: &mut impl Sink) -> io::Result<ExitStatus> {
        let status = self.kill()?;
        self.drain(sink);
        Ok(status)
    }

    /// Reads what is in the pipes now.
    pub fn drain(&mut self, sink: &mut impl Sink) {
        for _ in 0..LAST_READS {
            if self.pipes.is_empty() || !self.poll(Duration::ZERO, None, sink) {
                break;
            }
        }
    }

    fn kill(&mut self) -> io::Result<ExitStatus> {
        if self.status.is_none() {
            // Until the first process is reaped, its id cannot pass to another group.
            let _ = process::kill_process_group(self.pid(), Signal::KILL);
            // It may have moved itself to another group.
            let _ = self.child.kill();
            self.tracker.record(None);
            self.status = Some(self.child.wait()?);
            // A survivor could write into the next attempt's `{out}`.
            let clock = Stopwatch::start();
            while let orphans @ [_, ..] = &self.orphans()[..]
                && clock.elapsed() < GRACE
            {
                (orphans.iter()).for_each(|&pid| _ = process::kill_process(pid, Signal::KILL));
                std::thread::sleep(TICK / 20);
            }
        }
        self.child.wait()
    }

    /// Whether any bytes came.
    fn poll(&mut self, time: Duration, feed: Option<BorrowedFd>, sink: &mut impl Sink) -> bool {
        let pidfd = self.pidfd.as_ref().filter(|_| !self.has_exited);
        let pipes = self.pipes.iter().map(|(_, pipe)| pipe.as_fd());
        let mut fds: Vec<_> = (pipes.chain(pidfd.map(AsFd::as_fd)))
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .chain(feed.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::OUT)))
            .collect();
        // After an error, such as a signal, no event is set, and the caller comes again.
        let _ = rustix::event::poll(&mut fds, Timespec::try_from(time).ok().as_ref());
        let events: Vec<_> = fds.iter().map(PollFd::revents).collect();
        self.has_exited |= pidfd.is_some() && !events[self.pipes.len()].is_empty();
        let (mut events, mut has_read) = (events.into_iter(), false);
        self.pipes.retain_mut(|(name, pipe)| {
            let event = events.next().unwrap_or(PollFlags::empty());
            if !event.contains(PollFlags::IN) {
                return event.is_empty();
            }
            match pipe.read(&mut self.buffer) {
                Ok(count @ 1..) => sink.take(*name, &self.buffer[..count]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => return false,
            }
            has_read = true;
            true
        });
        has_read
    }

    /// How it has exited, if it has. Does not reap it.
    fn peek(&self) -> Option<WaitIdStatus> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        process::waitid(WaitId::Pid(self.pid()), options).ok()?
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}

/// How many bytes wait in a pipe, given either of its ends.
pub(super) fn unread(pipe: impl AsFd) -> usize {
    rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize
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
            let folder = tempfile::tempdir().unwrap();
            let tracker = Tracker::new(folder.path().into()).into();
            let mut process =
                Process::spawn(Command::new("sh").args(["-c", script]), None, &tracker).unwrap();
            process.pidfd = None;
            let mut printed = Vec::new();
            while !process.pump(None, &mut printed) {}
            assert_eq!(process.end(&mut printed).unwrap().code(), Some(3));
            assert_eq!(printed, b"hi\n");
        }
    }
}
