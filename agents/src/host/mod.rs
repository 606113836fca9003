//! The host: the one process on a machine that talks to the engine. It starts that machine's agents
//! and relays for them, so an agent is the same wherever it runs. When the link ends, so do they.

mod session;
mod setup;
mod uplink;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use setup::Prepared;
pub use uplink::{Interrupts, Uplink};

use crate::channel::Error;
use crate::net::{self, Address, Key, Secured, Stream};
use crate::{keeper, machine};

/// With the 8 s that it takes to notice, and the 10 s that a call may take, this is under a minute.
const LAUNCHED_WAIT: Duration = Duration::from_secs(40);
const REDIAL: Duration = Duration::from_secs(1);

/// Why a host has stopped.
#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    /// The engine has no more use for it.
    Dismissed,
    /// The engine would not have it, for this reason.
    Refused(String),
    /// It lost the engine so, or never found it.
    Lost(String),
    /// It was sent this signal.
    Signalled(i32),
}

/// Kills all that it has started, however indirectly, when it is dropped.
pub struct Host {
    machine: String,
    instance: u64,
    interrupts: Interrupts,
    /// Whether a signal may end the process at once.
    idle: Arc<AtomicBool>,
    /// Kept, so that `setup` is not run again after a lost connection.
    prepared: Option<Prepared>,
}

impl Host {
    /// A host whose machine has `name`, or else its own.
    pub fn new(name: Option<String>) -> Result<Self, Error> {
        keeper::adopt_orphans()?;
        let own = || machine::host().split('.').next().unwrap_or_default().into();
        let idle = Arc::new(AtomicBool::new(true));
        Ok(Self {
            machine: name.unwrap_or_else(own),
            instance: net::random()?,
            interrupts: Interrupts::install(&idle)?,
            idle,
            prepared: None,
        })
    }

    /// Works for the engine that is at the other end of standard input and output.
    pub fn serve_stdio(&mut self, key: &Key) -> Result<Ending, Error> {
        let uplink = Uplink::new(&self.interrupts.waker, |event, _| Some(event))?;
        match Secured::call(Stream::stdio()?, key, &uplink.post().greeting) {
            Ok(secured) => self.work(uplink, secured),
            Err(refusal) => Ok(Ending::Refused(format!("the engine: {refusal}"))),
        }
    }

    /// Works as a task of `srun`, for the foreman at one of `addresses`.
    pub fn serve_task(&mut self, key: &Key, addresses: &[Address]) -> Result<Ending, Error> {
        // Every task is sent the binary if one needs it; and when the input ends, `srun` is gone.
        std::thread::Builder::new().spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            let _ = signal_hook::low_level::raise(libc::SIGTERM);
        })?;
        self.serve_at(key, addresses, LAUNCHED_WAIT, &|_| {})
    }

    /// Works for the engine at one of `addresses`. Whenever that is away, calls again for `wait`.
    pub fn serve_at(
        &mut self,
        key: &Key,
        addresses: &[Address],
        wait: Duration,
        tell: &dyn Fn(&str),
    ) -> Result<Ending, Error> {
        let (mut since, mut has_worked, mut told) = (Instant::now(), false, String::new());
        loop {
            let uplink = Uplink::new(&self.interrupts.waker, |event, _| Some(event))?;
            let reason = match net::dial(addresses, key, &uplink.post().greeting) {
                Ok(secured) => {
                    tell("connected to the engine");
                    let reason = match self.work(uplink, secured)? {
                        Ending::Lost(reason) => reason,
                        ending => return Ok(ending),
                    };
                    (since, has_worked, told) = (Instant::now(), true, String::new());
                    format!("lost the engine: {reason}")
                }
                // Later on it may be another run that has the port for a while.
                Err((reason, true)) if !has_worked => {
                    return Ok(Ending::Refused(format!(
                        "cannot join the engine at {reason}"
                    )));
                }
                Err((reason, _)) => format!("cannot reach the engine at {reason}"),
            };
            if since.elapsed() + REDIAL > wait {
                return Ok(Ending::Lost(reason));
            }
            if reason != told {
                tell(&format!("{reason}; trying again"));
                told = reason;
            }
            std::thread::sleep(REDIAL);
        }
    }

    fn work(&mut self, mut uplink: Uplink, secured: Secured) -> Result<Ending, Error> {
        if let Err(reason) = uplink.open(secured) {
            return Ok(Ending::Lost(reason));
        }
        self.idle.store(false, Ordering::SeqCst);
        let ending = session::hold(self, &uplink);
        self.idle.store(true, Ordering::SeqCst);
        self.interrupts
            .signal()
            .map_or(ending, |signal| Ok(Ending::Signalled(signal)))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        keeper::kill_descendants();
    }
}
