//! Agents as child processes of the engine.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::rc::Rc;

use hetmr_agents::channel::{Hub, Peer};
use hetmr_schemas::plan::Node;

use crate::Error;

/// How much of a dead agent's standard error is quoted.
const LAST_WORDS_BYTES: u64 = 600;
/// A pipe, a socket and a file for its output; and what the engine needs besides.
const FILES_AN_AGENT: u64 = 3;
const FILES_RESERVED: u64 = 40;

/// The channel, and the means to start agents on it.
pub struct Launcher {
    pub hub: Hub,
    started: u64,
    /// Each process holds a clone, so that the count is that of the processes.
    seat: Rc<()>,
    seats: u64,
}

/// An agent's process. Dropping this kills it.
pub struct Process {
    pub peer: Peer,
    /// Holds the pipe whose closing tells the agent that the engine is gone.
    child: Child,
    /// Has no name, so that nothing is left to clean up.
    output: File,
    _seat: Rc<()>,
}

impl Launcher {
    pub fn new() -> Result<Self, Error> {
        let seats = raise_file_limit().saturating_sub(FILES_RESERVED) / FILES_AN_AGENT;
        Ok(Self {
            hub: Hub::bind()?,
            started: 0,
            seat: Rc::new(()),
            seats,
        })
    }

    /// Starts an agent with `node`'s environment. It greets the hub and waits for orders.
    pub fn start(&mut self, node: &Node) -> io::Result<Process> {
        // libzmq aborts when it runs out of descriptors, so that must not happen.
        if Rc::strong_count(&self.seat) as u64 > self.seats {
            let reason = format!(
                "the limit on open files (ulimit -n) allows only {} agents",
                self.seats
            );
            return Err(io::Error::other(reason));
        }
        self.started += 1;
        let (peer, socket) = (Peer(self.started), self.hub.path());
        let output = tempfile::tempfile_in(socket.parent().unwrap_or(Path::new(".")))?;
        let child = Command::new(this_program())
            .args(["agent", "--peer", &peer.0.to_string(), "--socket"])
            .arg(&socket)
            .envs(&node.env)
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(output.try_clone()?)
            // Ctrl-C must reach the engine alone, which then collects what the agents have done.
            .process_group(0)
            .spawn()?;
        Ok(Process {
            peer,
            child,
            output,
            _seat: Rc::clone(&self.seat),
        })
    }
}

/// Raises the limit on open files as far as it may go, and gives it.
fn raise_file_limit() -> u64 {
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
fn this_program() -> PathBuf {
    (std::env::current_exe().ok().filter(|path| path.exists()))
        .unwrap_or_else(|| "/proc/self/exe".into())
}

impl Process {
    /// How it ended, if it has, with the last of what it printed.
    pub fn ending(&mut self) -> Option<String> {
        let status = self.child.try_wait().ok()??;
        let length = self.output.metadata().map_or(0, |metadata| metadata.len());
        let mut tail = vec![0; length.min(LAST_WORDS_BYTES) as usize];
        let read = self
            .output
            .read_at(&mut tail, length.saturating_sub(LAST_WORDS_BYTES));
        let words = String::from_utf8_lossy(&tail[..read.unwrap_or(0)]);
        Some(
            match words.split_whitespace().collect::<Vec<_>>().join(" ") {
                words if words.is_empty() => format!("its process ended ({status})"),
                words => format!("its process ended ({status}): {words}"),
            },
        )
    }

    /// Does not wait, since a process inside a GPU driver can take its time to go.
    pub fn kill(&mut self) {
        // It fails only if the process has gone already.
        let _ = self.child.kill();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
