//! The agents of one machine, as child processes on a private socket.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{ChildStdin, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use hetmr_schemas::protocol::agent::ToEngine;
use hetmr_schemas::protocol::host::Peer;

use super::{Executable, describe_exit, raise_file_limit};
use crate::transport::{Error, Hub, decode};
use crate::{Waker, thread};

/// A pipe, a socket and a file for its output; and what the engine needs besides.
const FILES_PER_AGENT: u64 = 3;
const FILES_RESERVED: u64 = 40;
/// An orderly exit can be seen before the agent's last message, and waits this long for it.
const LAST_MESSAGE_WAIT: Duration = Duration::from_millis(100);
/// A set that is dropped waits this long, and leaves the rest to the agents' supervisors.
const DROP_WAIT: Duration = Duration::from_millis(10);

type Exit = (Peer, io::Result<ExitStatus>);

/// Starts agents, carries their messages, and reports their exits. Dropping it kills them all.
pub struct AgentSet {
    hub: Hub,
    waker: Waker,
    executable: Executable,
    agents: BTreeMap<Peer, Agent>,
    capacity: usize,
    /// From one thread for each agent, since a library must not handle SIGCHLD.
    exits: (Sender<Exit>, Receiver<Exit>),
    /// Exits, and when each is to be reported.
    unreported: VecDeque<(Instant, Peer, String)>,
}

/// What has happened to an agent.
#[derive(Debug)]
pub enum AgentEvent {
    /// It has sent this message, as these bytes.
    Message(ToEngine, Vec<u8>),
    /// It has exited as described, and all that it started has too.
    Exited(String),
}

struct Agent {
    /// To its supervisor.
    pipe: Option<ChildStdin>,
    /// Has no name, so that nothing is left to clean up.
    output: File,
    has_sent_all: bool,
    /// Messages for it, until it has connected.
    queued: Option<Vec<Vec<u8>>>,
}

impl AgentSet {
    /// An empty set. `waker` ends a [`Self::wait`].
    pub fn new(executable: Executable, waker: Waker) -> Result<Self, Error> {
        let capacity = raise_file_limit().saturating_sub(FILES_RESERVED) / FILES_PER_AGENT;
        Ok(Self {
            hub: Hub::bind()?,
            waker,
            executable,
            agents: BTreeMap::new(),
            capacity: capacity as usize,
            exits: mpsc::channel(),
            unreported: VecDeque::new(),
        })
    }

    /// Its private folder.
    pub fn folder(&self) -> &Path {
        self.hub.folder()
    }

    /// Starts an agent, to whose command `prepare` may add. Its first message is `Hello`.
    pub fn start(&mut self, peer: Peer, prepare: impl FnOnce(&mut Command)) -> io::Result<()> {
        // libzmq aborts when it runs out of descriptors, so that must not happen.
        if self.agents.len() >= self.capacity {
            return Err(io::Error::other(format!(
                "the limit on open files (ulimit -n) allows only {} agents",
                self.capacity
            )));
        }
        let (name, folder) = (peer.0.to_string(), self.hub.folder());
        let output = tempfile::tempfile_in(folder)?;
        let mut command = self.executable.command();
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
        super::stubs::hide(&mut command);
        let mut child = command.spawn()?;
        let agent = Agent {
            pipe: child.stdin.take(),
            output,
            has_sent_all: false,
            queued: Some(Vec::new()),
        };
        let (exits, waker) = (self.exits.0.clone(), self.waker.clone());
        thread::spawn("wait", move || {
            let _ = exits.send((peer, child.wait()));
            waker.wake();
        })?;
        self.agents.insert(peer, agent);
        Ok(())
    }

    /// Drops the encoded `message` if `peer` is gone or has stopped reading; its silence will show.
    pub fn send(&mut self, peer: Peer, message: Vec<u8>) {
        match (self.agents.get_mut(&peer)).and_then(|agent| agent.queued.as_mut()) {
            Some(queued) => queued.push(message),
            None => _ = self.hub.send(peer, message),
        }
    }

    /// Does not wait, since a process inside a GPU driver can be slow to die.
    pub fn kill(&mut self, peer: Peer) {
        if let Some(pipe) = (self.agents.get_mut(&peer)).and_then(|agent| agent.pipe.as_mut()) {
            // It fails only if the supervisor has exited already.
            let _ = pipe.write(&[0]);
        }
    }

    /// Kills every agent, and waits at most `timeout` for them to exit.
    pub fn kill_all(&mut self, timeout: Duration) {
        let peers: Vec<_> = self.agents.keys().copied().collect();
        peers.into_iter().for_each(|peer| self.kill(peer));
        let began = Instant::now();
        while !self.agents.is_empty()
            && let Ok(exit) = (self.exits.1).recv_timeout(timeout.saturating_sub(began.elapsed()))
        {
            self.note_exit(exit);
        }
    }

    /// Returns when there may be an event, the waker has been woken or `timeout` is over.
    pub fn wait(&self, timeout: Duration) -> Result<(), Error> {
        let now = Instant::now();
        let dues = (self.unreported.iter()).map(|(due, ..)| due.saturating_duration_since(now));
        self.hub
            .wait(&self.waker, dues.fold(timeout, Duration::min))
    }

    /// The next event, if there is one. Malformed messages are dropped.
    pub fn try_recv(&mut self) -> Result<Option<(Peer, AgentEvent)>, Error> {
        while let Some((peer, bytes)) = self.hub.try_recv()? {
            let Ok(message) = decode(&bytes) else {
                continue;
            };
            let queued = (self.agents.get_mut(&peer)).and_then(|agent| agent.queued.take());
            (queued.into_iter().flatten()).for_each(|message| self.send(peer, message));
            if let ToEngine::Goodbye = message {
                (self.agents.entry(peer)).and_modify(|agent| agent.has_sent_all = true);
                let early = self.unreported.iter_mut().filter(|exit| exit.1 == peer);
                early.for_each(|exit| exit.0 = Instant::now());
            }
            return Ok(Some((peer, AgentEvent::Message(message, bytes))));
        }
        while let Ok(exit) = self.exits.1.try_recv() {
            self.note_exit(exit);
        }
        let due = (self.unreported.iter()).position(|(due, ..)| *due <= Instant::now());
        let exit = due.and_then(|at| self.unreported.remove(at));
        Ok(exit.map(|(_, peer, how)| (peer, AgentEvent::Exited(how))))
    }

    fn note_exit(&mut self, (peer, status): Exit) {
        let Some(agent) = self.agents.remove(&peer) else {
            return;
        };
        // A process that ignores SIGCHLD gets no status.
        let status = status.unwrap_or_default();
        let how = format!("its process {}", describe_exit(status, &agent.output));
        let is_early = status.success() && !agent.has_sent_all;
        let due = Instant::now() + LAST_MESSAGE_WAIT * u32::from(is_early);
        self.unreported.push_back((due, peer, how));
    }
}

impl Drop for AgentSet {
    fn drop(&mut self) {
        self.kill_all(DROP_WAIT);
    }
}
