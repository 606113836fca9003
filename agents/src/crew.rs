//! The agents of one machine, as child processes on a private hub.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use hetmr_schemas::protocol::agent::{ToAgent, ToEngine};
use signal_hook::consts::SIGCHLD;
use signal_hook::{SigId, flag, low_level};

use crate::Waker;
use crate::channel::{Error, Hub, Peer};

/// How much of a dead process's output is quoted.
const FIRST_WORDS_BYTES: u64 = 300;
const LAST_WORDS_BYTES: u64 = 600;
/// A pipe, a socket and a file for its output; and what the engine needs besides.
const FILES_AN_AGENT: u64 = 3;
const FILES_RESERVED: u64 = 40;
/// The news of an orderly exit can overtake the agent's last message, and waits this long for it.
const LAST_MESSAGE: Duration = Duration::from_millis(100);
/// A crew that is dropped waits this long, and leaves the rest to the agents' keepers.
const PARTING: Duration = Duration::from_millis(10);

/// Starts agents, carries their messages, and tells when they end. Dropping it ends them all.
pub struct Crew {
    hub: Hub,
    waker: Waker,
    processes: BTreeMap<Peer, Process>,
    seats: usize,
    child_ended: Arc<AtomicBool>,
    handlers: [SigId; 2],
    /// When each is to be told.
    endings: VecDeque<(Instant, Peer, String)>,
}

/// What has happened to an agent.
#[derive(Debug)]
pub enum Heard {
    /// It has sent this.
    Message(ToEngine),
    /// It has ended so, and all that it started has too.
    Ended(String),
}

struct Process {
    /// The agent's keeper, and the pipe to it.
    child: Child,
    /// Has no name, so that nothing is left to clean up.
    output: File,
    said_farewell: bool,
    /// What it has been sent before it has connected.
    waiting: Option<Vec<ToAgent>>,
}

impl Crew {
    /// A crew of none. `waker` rings when one of them ends.
    pub fn new(waker: Waker) -> Result<Self, Error> {
        let seats = raise_file_limit().saturating_sub(FILES_RESERVED) / FILES_AN_AGENT;
        let child_ended = Arc::default();
        Ok(Self {
            hub: Hub::bind()?,
            processes: BTreeMap::new(),
            seats: seats as usize,
            handlers: [
                flag::register(SIGCHLD, Arc::clone(&child_ended))?,
                low_level::pipe::register(SIGCHLD, waker.writer()?)?,
            ],
            child_ended,
            endings: VecDeque::new(),
            waker,
        })
    }

    /// Its private folder.
    pub fn folder(&self) -> &Path {
        self.hub.folder()
    }

    /// Starts an agent, to whose command `prepare` may add. It greets, and waits for orders.
    pub fn start(&mut self, peer: Peer, prepare: impl FnOnce(&mut Command)) -> io::Result<()> {
        // libzmq aborts when it runs out of descriptors, so that must not happen.
        if self.processes.len() >= self.seats {
            return Err(io::Error::other(format!(
                "the limit on open files (ulimit -n) allows only {} agents",
                self.seats
            )));
        }
        let (name, folder) = (peer.0.to_string(), self.hub.folder());
        let output = tempfile::tempfile_in(folder)?;
        let mut command = Command::new(this_program());
        command
            .args(["device-agent", "--peer", &name, "--socket"])
            .arg(self.hub.path())
            .arg("--scratch")
            .arg(folder.join(&name))
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?)
            // Ctrl-C must reach the engine alone, which then collects what the agents have done.
            .process_group(0);
        prepare(&mut command);
        let process = Process {
            child: command.spawn()?,
            output,
            said_farewell: false,
            waiting: Some(Vec::new()),
        };
        self.processes.insert(peer, process);
        Ok(())
    }

    /// Drops the message if `peer` is gone or has stopped reading; its silence will tell.
    pub fn send(&mut self, peer: Peer, message: &ToAgent) {
        match (self.processes.get_mut(&peer)).and_then(|process| process.waiting.as_mut()) {
            Some(waiting) => waiting.push(message.clone()),
            None => _ = self.hub.send(peer, message),
        }
    }

    /// Does not wait, since a process inside a GPU driver can take its time to go.
    pub fn kill(&mut self, peer: Peer) {
        let process = self.processes.get_mut(&peer);
        if let Some(pipe) = process.and_then(|process| process.child.stdin.as_mut()) {
            // It fails only if the keeper has gone already.
            let _ = pipe.write(&[0]);
        }
    }

    /// Kills every agent, and waits at most `patience` for them to go.
    pub fn disband(&mut self, patience: Duration) {
        let peers: Vec<_> = self.processes.keys().copied().collect();
        peers.into_iter().for_each(|peer| self.kill(peer));
        let began = Instant::now();
        while !self.processes.is_empty() && began.elapsed() < patience {
            std::thread::sleep(Duration::from_micros(200));
            self.reap();
        }
    }

    /// Returns when there may be something to hear, the waker has rung or `patience` is over.
    pub fn wait(&self, patience: Duration) -> Result<(), Error> {
        let endings = self.endings.iter();
        let dues = endings.map(|(due, ..)| due.saturating_duration_since(Instant::now()));
        self.hub
            .wait(&self.waker, dues.fold(patience, Duration::min))
    }

    /// The next thing that has happened.
    pub fn hear(&mut self) -> Result<Option<(Peer, Heard)>, Error> {
        if let Some((peer, message)) = self.hub.receive()? {
            let waiting =
                (self.processes.get_mut(&peer)).and_then(|process| process.waiting.take());
            waiting
                .iter()
                .flatten()
                .for_each(|order| self.send(peer, order));
            if let ToEngine::Farewell = message {
                (self.processes.entry(peer)).and_modify(|process| process.said_farewell = true);
                let waiting = self.endings.iter_mut().filter(|ending| ending.1 == peer);
                waiting.for_each(|ending| ending.0 = Instant::now());
            }
            return Ok(Some((peer, Heard::Message(message))));
        }
        if self.child_ended.swap(false, Ordering::SeqCst) {
            self.reap();
        }
        let due = (self.endings.iter()).position(|(due, ..)| *due <= Instant::now());
        let ending = due.and_then(|at| self.endings.remove(at));
        Ok(ending.map(|(_, peer, how)| (peer, Heard::Ended(how))))
    }

    fn reap(&mut self) {
        self.processes.retain(|&peer, process| {
            let Ok(Some(status)) = process.child.try_wait() else {
                return true;
            };
            let how = format!("its process {}", ending(status, &process.output));
            let is_early = status.success() && !process.said_farewell;
            let due = Instant::now() + LAST_MESSAGE * u32::from(is_early);
            self.endings.push_back((due, peer, how));
            false
        });
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.disband(PARTING);
        (self.handlers)
            .iter()
            .for_each(|&id| _ = low_level::unregister(id));
    }
}

/// How a process ended, with the last of its `output`. It reads "ended (…): …".
pub fn ending(status: ExitStatus, output: &File) -> String {
    match last_words(output) {
        words if words.is_empty() => format!("ended ({status})"),
        words => format!("ended ({status}): {words}"),
    }
}

/// What a process has printed, on one line. Of much, it is the end, and the start too: `mpirun`
/// gives the cause first, and then a page of advice.
pub fn last_words(output: &File) -> String {
    let words = |start: u64, end: u64| {
        let mut bytes = vec![0; (end - start) as usize];
        let read = output.read_at(&mut bytes, start).unwrap_or(0);
        let text = String::from_utf8_lossy(&bytes[..read]);
        let words = text.split_whitespace();
        Vec::from_iter(words.filter(|word| !word.starts_with("-----"))).join(" ")
    };
    let length = output.metadata().map_or(0, |metadata| metadata.len());
    if length <= FIRST_WORDS_BYTES + LAST_WORDS_BYTES {
        return words(0, length);
    }
    let last = words(length - LAST_WORDS_BYTES, length);
    format!("{} … {last}", words(0, FIRST_WORDS_BYTES))
}

/// Raises the limit on open files as far as it may go, and gives it.
pub(crate) fn raise_file_limit() -> u64 {
    let mut limit = libc::rlimit {
        rlim_cur: 1024,
        rlim_max: 1024,
    };
    // SAFETY: each call gets a pointer to a live `rlimit`.
    unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit);
        let raised = libc::rlimit {
            rlim_cur: limit.rlim_max.min(1 << 16).max(limit.rlim_cur),
            ..limit
        };
        match libc::setrlimit(libc::RLIMIT_NOFILE, &raised) {
            0 => raised.rlim_cur,
            _ => limit.rlim_cur,
        }
    }
}

/// A long run can outlive its binary's file, and a restarted agent must be the same build.
pub fn this_program() -> PathBuf {
    (std::env::current_exe().ok().filter(|path| path.exists()))
        .unwrap_or_else(|| "/proc/self/exe".into())
}
