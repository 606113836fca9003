//! The engine's end of its connection with a client: events go out, and commands come in.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Arc, OnceLock};

use hetmr_agents::Waker;

use crate::log::LogFile;
use crate::{Error, RunEvent};

/// Settings for anything that starts agents.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Setup {
    /// The `hetmr` program, of this version, that agents are started from. By default it is looked
    /// for on `PATH`.
    pub executable: Option<PathBuf>,
    /// Which lines of the log are also sent as events: 1 for info, 2 for debug, 3 for trace. With 0,
    /// the variable `HETMR_LOG` decides.
    pub verbose: u8,
}

/// What a client can ask of a live run.
#[non_exhaustive]
pub enum Command {
    /// Cancel the work in hand and end, resumable. The text is recorded as the reason.
    Stop(String),
    /// The same, once the running segments have finished.
    Finish(String),
    /// The agent or node of this name finishes what it holds, frees its devices and takes no more.
    Drain(String),
    /// The same, but what it holds is cancelled.
    DrainNow(String),
    /// It comes back.
    Undrain(String),
    /// Go on with this plan. It is refused if the result could change.
    Apply(Box<crate::Plan>),
    /// The same, for the run's present plan with these changes.
    Set(crate::Overrides),
}

/// What a command that was accepted has done.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Reply {
    /// The agents that were drained or undrained.
    pub agents: Vec<String>,
    /// How the plan has changed, if it has.
    pub diff: Option<hetmr_schemas::diff::Diff>,
}

/// A command, and where to say whether it was accepted.
pub(crate) type Request = (Command, Sender<Result<Reply, Error>>);

/// What the two ends share.
pub(crate) struct Shared {
    /// Ends the engine's wait for messages.
    pub waker: Waker,
    /// Why the run should stop. It is no request, so that it is also seen before the run's loop.
    pub stop: OnceLock<String>,
    pub has_unread_progress: AtomicBool,
}

pub(crate) struct Context {
    pub shared: Arc<Shared>,
    /// `None` ends the stream, since threads that outlive the work may hold a sender for their log.
    pub events: Sender<Option<RunEvent>>,
    pub requests: Receiver<Request>,
    pub log: Arc<LogFile>,
    pub setup: Setup,
}

impl Context {
    /// A client that no longer listens does not stop the run.
    pub fn emit(&self, event: RunEvent) {
        let _ = self.events.send(Some(event));
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.emit(RunEvent::Notice { text: text.into() });
    }

    /// Whether a `Progress` is wanted. If so, the caller must send one.
    pub fn wants_progress(&self) -> bool {
        !(self.shared.has_unread_progress).swap(true, Ordering::Relaxed)
    }

    /// Fails once there is a request to stop.
    pub fn check(&self) -> Result<(), Error> {
        self.shared
            .stop
            .get()
            .map_or(Ok(()), |_| Err(Error::Stopped))
    }

    /// The same before a run has begun, when it can take no other command.
    pub fn check_while_starting(&self) -> Result<(), Error> {
        for (command, reply) in self.requests.try_iter() {
            let _ = reply.send(match command {
                Command::Finish(reason) => {
                    let _ = self.shared.stop.set(reason);
                    Ok(Reply::default())
                }
                _ => Err(Error::Input(
                    "the run is still waiting for its nodes; try again later".into(),
                )),
            });
        }
        self.check()
    }

    /// The program that agents are started from.
    pub fn executable(&self) -> Result<PathBuf, Error> {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let mut on_path = std::env::split_paths(&folders).map(|folder| folder.join("hetmr"));
        let found = (self.setup.executable.clone()).or_else(|| on_path.find(|it| it.is_file()));
        found.ok_or_else(|| {
            Error::Input("`hetmr` is not on PATH; install it, or set `Setup::executable`".into())
        })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let _ = self.events.send(None);
    }
}
