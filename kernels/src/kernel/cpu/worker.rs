//! One lane's child process. `harness/worker.hpp` is the other end.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Duration;

use hetmr_schemas::batch::{Failure, Log};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tempfile::TempDir;

use super::super::launch::{Launch, Limits, Runner};
use crate::{Cancel, Error, Stopwatch, Watcher};

/// How soon a cancel or a timeout is noticed.
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The end of what a job printed is kept, in case it fails.
const PRINTED_BYTES_MAX: usize = 64 << 10;
const LAST_LINES: usize = 10;

/// What it takes to start a child.
pub struct Spawner {
    pub code: File,
    pub arguments: Vec<OsString>,
    pub description_words: usize,
    pub watcher: Option<Watcher>,
    /// Holds files that the arguments name.
    pub _folder: TempDir,
    pub _arrays: Vec<File>,
}

/// Starts a child when it needs one, and again after each failure or cancel.
pub struct Worker {
    spawner: Arc<Spawner>,
    process: Option<Process>,
}

struct Process {
    child: Child,
    socket: UnixStream,
    /// Its standard output and error, until it closes them.
    pipe: Option<PipeReader>,
    printed: Vec<u8>,
    watcher: Option<Watcher>,
}

impl Worker {
    pub fn new(spawner: &Arc<Spawner>) -> Self {
        Self {
            spawner: Arc::clone(spawner),
            process: None,
        }
    }

    /// Starts a child, and returns its description of the fields.
    pub fn describe(&mut self) -> Result<Vec<u64>, Error> {
        let limits = Limits {
            cancel: &Cancel::default(),
            timeout: None,
            segments: 0,
        };
        let (process, description) = self.spawner.start(limits)?;
        self.process = Some(process);
        Ok(description)
    }
}

impl Runner for Worker {
    fn run(&mut self, job: &Launch, starts: &[u64], limits: Limits) -> Result<Vec<u64>, Error> {
        let mut process = match self.process.take() {
            Some(process) => process,
            None => {
                self.spawner
                    .start(Limits {
                        timeout: None,
                        ..limits
                    })?
                    .0
            }
        };
        let words = job.as_words().into_iter().chain(starts.iter().copied());
        // If the child has gone, reading will tell why.
        let _ = (process.socket).write_all(&Vec::from_iter(words.flat_map(u64::to_ne_bytes)));
        let board = process.receive(job.words as usize, limits)?;
        self.process = Some(process);
        Ok(board)
    }
}

impl Spawner {
    fn start(&self, limits: Limits) -> Result<(Process, Vec<u64>), Error> {
        let mut process = self.spawn().map_err(cannot_run)?;
        let description = process.receive(self.description_words, limits)?;
        Ok((process, description))
    }

    fn spawn(&self) -> io::Result<Process> {
        let ((socket, theirs), (pipe, writer)) = (UnixStream::pair()?, io::pipe()?);
        let child = Command::new(format!("/proc/self/fd/{}", self.code.as_raw_fd()))
            .arg0("hetmr-kernel")
            .args(&self.arguments)
            .stdin(OwnedFd::from(theirs))
            .stdout(writer.try_clone()?)
            .stderr(writer)
            // Ctrl-C would otherwise look like a crash of its segment.
            .process_group(0)
            .spawn()?;
        Ok(Process {
            child,
            socket,
            pipe: Some(pipe),
            printed: Vec::new(),
            watcher: self.watcher.clone(),
        })
    }
}

fn cannot_run(error: io::Error) -> Error {
    Error::Unsupported(format!("cannot run the kernel's process: {error}"))
}

impl Process {
    /// Waits for `words`, and takes in what is printed meanwhile.
    fn receive(&mut self, words: usize, limits: Limits) -> Result<Vec<u64>, Error> {
        let (clock, mut bytes, mut filled) = (Stopwatch::start(), vec![0; 8 * words], 0);
        self.printed.clear();
        while filled < bytes.len() {
            limits.cancel.check()?;
            let [has_answered, has_printed] = self.poll();
            // Its prints come first, so that none is left behind its answer or its death.
            if has_answered && !has_printed {
                match self.socket.read(&mut bytes[filled..]) {
                    Ok(read @ 1..) => filled += read,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    _ => return Err(self.exit_error()),
                }
                continue;
            }
            if has_printed {
                self.read_output();
            }
            if limits
                .batch_timeout()
                .is_some_and(|limit| clock.elapsed() > limit)
            {
                return Err(self.failure(limits.overdue()));
            }
        }
        Ok(bytes
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u64::from_ne_bytes)
            .collect())
    }

    /// Whether the socket and the pipe can be read. An interrupted wait says neither.
    fn poll(&self) -> [bool; 2] {
        let mut fds = vec![PollFd::new(&self.socket, PollFlags::IN)];
        fds.extend(
            self.pipe
                .iter()
                .map(|pipe| PollFd::new(pipe, PollFlags::IN)),
        );
        let _ = poll(&mut fds, Timespec::try_from(POLL_INTERVAL).ok().as_ref());
        [0, 1].map(|at| fds.get(at).is_some_and(|fd| !fd.revents().is_empty()))
    }

    fn read_output(&mut self) {
        let mut chunk = [0; 16 << 10];
        let Some(Ok(read @ 1..)) = self.pipe.as_mut().map(|pipe| pipe.read(&mut chunk)) else {
            self.pipe = None;
            return;
        };
        if let Some(watcher) = &self.watcher {
            watcher(&String::from_utf8_lossy(&chunk[..read]));
        }
        self.printed.extend(&chunk[..read]);
        if self.printed.len() > 2 * PRINTED_BYTES_MAX {
            self.printed.drain(..self.printed.len() - PRINTED_BYTES_MAX);
        }
    }

    fn exit_error(&mut self) -> Error {
        // A dying process keeps its own status, and one that only closed the socket must go too.
        let _ = self.child.kill();
        match self.child.wait().map(|status| (status.code(), status)) {
            Ok((Some(code), _)) => self.failure(format!("it exited with status {code}")),
            Ok((None, status)) => self.failure(format!("it crashed with {status}")),
            Err(error) => cannot_run(error),
        }
    }

    fn failure(&self, reason: String) -> Error {
        let kept = &self.printed[self.printed.len().saturating_sub(PRINTED_BYTES_MAX)..];
        let text = String::from_utf8_lossy(kept).into_owned();
        let short = |line: &str| line.chars().take(300).collect::<String>();
        let mut last: Vec<_> = text.lines().rev().take(LAST_LINES).map(short).collect();
        last.reverse();
        Error::Failed(Box::new(Failure {
            reason,
            stderr_tail: last.join("\n"),
            log: (!text.is_empty()).then_some(Log {
                name: String::new(),
                text,
            }),
            ..Failure::default()
        }))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
