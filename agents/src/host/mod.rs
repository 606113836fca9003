//! The host: the one process on a machine that talks to the engine. It starts that machine's agents
//! and forwards their messages, so an agent is the same wherever it runs. When the link ends, or the engine has
//! been out of reach for the node's patience, so do they.

mod ages;
mod handover;
mod session;
mod setup;
mod signals;
mod uplink;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use hetmr_schemas::protocol::host::FromHost;
use session::Prepared;
pub use signals::StopSignals;
use uplink::REDIAL;
pub use uplink::{HostExit, Login, Uplink};

use crate::process::supervisor;
use crate::transport::{self, Address, Error, Key};
use crate::{machine, thread};

/// How long a task tries to reach its relay at first. That may have yet to read the task's key.
const TASK_WAIT: Duration = Duration::from_secs(60);
const FIRST_REDIAL: Duration = Duration::from_millis(20);

/// Kills all that it has started, however indirectly, when it is dropped.
pub struct Host {
    machine: String,
    signals: StopSignals,
    /// Whether a signal may end the process at once.
    idle: Arc<AtomicBool>,
    /// Kept, so that `setup` is not run again after a lost connection.
    prepared: Prepared,
}

impl Host {
    /// A host whose machine has `name`, or else its own.
    pub fn new(name: Option<String>) -> Result<Self, Error> {
        supervisor::adopt_orphans()?;
        let own = || machine::host().split('.').next().unwrap_or_default().into();
        let idle = Arc::new(AtomicBool::new(true));
        Ok(Self {
            machine: name.unwrap_or_else(own),
            signals: StopSignals::install(&idle)?,
            idle,
            prepared: None,
        })
    }

    /// Works for the engine that is at the other end of standard input and output.
    pub fn serve_stdio(&mut self, login: Option<&Login>) -> Result<HostExit, Error> {
        let mut uplink = self.uplink()?;
        let exit = match uplink.open_stdio(login) {
            Ok(()) => self.work(&uplink),
            Err(exit) => Ok(exit),
        };
        // Once the link has closed, this process may be killed.
        supervisor::kill_descendants();
        exit
    }

    /// Works as a task of a job, for the relay at one of `addresses`. It prints a new key for that,
    /// sealed to the relay's `public` key.
    pub fn serve_task(&mut self, public: &Key, addresses: &[Address]) -> Result<HostExit, Error> {
        let (key, began, mut pause) = (Key::generate()?, Instant::now(), FIRST_REDIAL);
        io::stdout().write_all(key.seal(public)?.as_bytes())?;
        let mut uplink = self.uplink()?;
        let secured = loop {
            match transport::dial(addresses, &key, &uplink.router().greeting) {
                Ok(secured) => break secured,
                Err(_) if began.elapsed() < TASK_WAIT => std::thread::sleep(pause),
                Err(reason) => {
                    return Ok(HostExit::Lost(format!("cannot reach hetmr at {reason}")));
                }
            }
            pause = REDIAL.min(2 * pause);
        };
        match uplink.open_dialled(secured, addresses, &key) {
            Ok(()) => self.work(&uplink),
            Err(exit) => Ok(exit),
        }
    }

    /// Stops this host when its standard input ends, since the command that started it has then gone.
    pub fn stop_with_input(&self) -> Result<(), Error> {
        thread::spawn("stdin", || {
            // Every task of `srun` is sent the binary if one needs it.
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            let _ = signal_hook::low_level::raise(signal_hook::consts::SIGTERM);
        })?;
        Ok(())
    }

    /// Works for the engine at one of `addresses`. After giving one up, calls the next for `wait`.
    pub fn serve_at(
        &mut self,
        key: &Key,
        addresses: &[Address],
        wait: Duration,
        notify: &dyn Fn(&str),
    ) -> Result<HostExit, Error> {
        let (mut since, mut has_worked, mut last_reason) = (Instant::now(), false, String::new());
        loop {
            let mut uplink = self.uplink()?;
            let reason = match transport::dial(addresses, key, &uplink.router().greeting) {
                Ok(secured) => {
                    notify("connected to the engine");
                    let exit = match uplink.open_dialled(secured, addresses, key) {
                        Ok(()) => self.work(&uplink)?,
                        Err(exit) => exit,
                    };
                    let HostExit::Lost(reason) = exit else {
                        return Ok(exit);
                    };
                    (since, has_worked, last_reason) = (Instant::now(), true, String::new());
                    format!("lost the engine: {reason}")
                }
                // Later on it may be another run that has the port for a while.
                Err(reason) if reason.was_refused && !has_worked => {
                    return Ok(HostExit::Refused(format!(
                        "cannot join the engine at {reason}"
                    )));
                }
                Err(reason) => format!("cannot reach the engine at {reason}"),
            };
            drop(uplink);
            if since.elapsed() + REDIAL > wait {
                return Ok(HostExit::Lost(reason));
            }
            if reason != last_reason {
                notify(&format!("{reason}; trying again"));
                last_reason = reason;
            }
            std::thread::sleep(REDIAL);
        }
    }

    fn uplink(&self) -> Result<Uplink, Error> {
        Uplink::new(&self.signals.waker, |event, _| Some(event))
    }

    fn work(&mut self, uplink: &Uplink) -> Result<HostExit, Error> {
        self.idle.store(false, Ordering::SeqCst);
        let machine = self.machine.clone();
        uplink.send(&FromHost::Hello { machine });
        let exit = session::run(uplink, &self.signals, &mut self.prepared);
        self.idle.store(true, Ordering::SeqCst);
        self.signals
            .received()
            .map_or(exit, |signal| Ok(HostExit::Signalled(signal)))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        supervisor::kill_descendants();
    }
}
