//! One lane's child process. `harness/worker.hpp` is the other end.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;

use hetmr_schemas::batch::{Failure, Log};
use tempfile::TempDir;

use super::super::job::{Job, Runner, Terms};
use crate::{Cancel, Error, Stopwatch, Watcher};

/// How soon a cancel or a timeout is noticed.
const POLL_MILLISECONDS: i32 = 20;
/// The end of what a job printed is kept, in case it fails.
const PRINTED_BYTES_MAX: usize = 64 << 10;
const LAST_LINES: usize = 10;

/// What it takes to start a child.
pub struct Launcher {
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
    launcher: Arc<Launcher>,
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
    pub fn new(launcher: &Arc<Launcher>) -> Self {
        Self {
            launcher: Arc::clone(launcher),
            process: None,
        }
    }

    /// Starts a child, and returns its description of the fields.
    pub fn describe(&mut self) -> Result<Vec<u64>, Error> {
        let terms = Terms {
            cancel: &Cancel::default(),
            timeout: None,
            segments: 0,
        };
        let (process, description) = self.launcher.start(terms)?;
        self.process = Some(process);
        Ok(description)
    }
}

impl Runner for Worker {
    fn run(&mut self, job: &Job, starts: &[u64], terms: Terms) -> Result<Vec<u64>, Error> {
        let mut process = match self.process.take() {
            Some(process) => process,
            None => {
                self.launcher
                    .start(Terms {
                        timeout: None,
                        ..terms
                    })?
                    .0
            }
        };
        let words = job.as_words().into_iter().chain(starts.iter().copied());
        // If the child has gone, reading will tell why.
        let _ = (process.socket).write_all(&Vec::from_iter(words.flat_map(u64::to_ne_bytes)));
        let board = process.receive(job.words as usize, terms)?;
        self.process = Some(process);
        Ok(board)
    }
}

impl Launcher {
    fn start(&self, terms: Terms) -> Result<(Process, Vec<u64>), Error> {
        let mut process = self.spawn().map_err(trouble)?;
        let description = process.receive(self.description_words, terms)?;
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

fn trouble(error: io::Error) -> Error {
    Error::Unsupported(format!("cannot run the kernel's process: {error}"))
}

impl Process {
    /// Waits for `words`, and takes in what is printed meanwhile.
    fn receive(&mut self, words: usize, terms: Terms) -> Result<Vec<u64>, Error> {
        let (clock, mut bytes, mut filled) = (Stopwatch::start(), vec![0; 8 * words], 0);
        self.printed.clear();
        while filled < bytes.len() {
            terms.cancel.check()?;
            let [has_answered, has_printed] = self.poll();
            // Its prints come first, so that none is left behind its answer or its death.
            if has_answered && !has_printed {
                match self.socket.read(&mut bytes[filled..]) {
                    Ok(read @ 1..) => filled += read,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    _ => return Err(self.death()),
                }
                continue;
            }
            if has_printed {
                self.listen();
            }
            if terms
                .patience()
                .is_some_and(|limit| clock.elapsed() > limit)
            {
                return Err(self.failure(terms.overdue()));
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
        let pipe = self.pipe.as_ref().map_or(-1, AsRawFd::as_raw_fd);
        let mut both = [self.socket.as_raw_fd(), pipe].map(|fd| libc::pollfd {
            fd,
            events: libc::POLLIN,
            revents: 0,
        });
        // SAFETY: the pointer is to two live entries, and a negative descriptor is ignored.
        unsafe { libc::poll(both.as_mut_ptr(), 2, POLL_MILLISECONDS) };
        both.map(|entry| entry.revents != 0)
    }

    fn listen(&mut self) {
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

    fn death(&mut self) -> Error {
        // A dying process keeps its own status, and one that only closed the socket must go too.
        let _ = self.child.kill();
        match self.child.wait().map(|status| (status.code(), status)) {
            Ok((Some(code), _)) => self.failure(format!("it exited with status {code}")),
            Ok((None, status)) => self.failure(format!("it crashed with {status}")),
            Err(error) => trouble(error),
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
            last_words: last.join("\n"),
            log: (!text.is_empty()).then_some(Log {
                name: String::new(),
                text,
            }),
            fatal: false,
        }))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
