//! The host: the one process on a machine that talks to the engine. It starts that machine's agents
//! and forwards their messages, so an agent is the same wherever it runs. When the link ends, so do they.

mod session;
mod setup;
mod uplink;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use hetmr_schemas::protocol::host::FromHost;
use session::Prepared;
pub use uplink::{HostExit, StopSignals, Uplink};

use crate::process::supervisor;
use crate::transport::{self, Address, Error, Key, SecureStream, Stream};
use crate::{machine, thread};

/// With the 8 s that it takes to notice, and the 10 s that connecting may take, this is under a minute.
const LAUNCHED_WAIT: Duration = Duration::from_secs(40);
const REDIAL: Duration = Duration::from_secs(1);

/// Kills all that it has started, however indirectly, when it is dropped.
pub struct Host {
    machine: String,
    instance: u64,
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
            instance: transport::random()?,
            signals: StopSignals::install(&idle)?,
            idle,
            prepared: None,
        })
    }

    /// Works for the engine that is at the other end of standard input and output.
    pub fn serve_stdio(&mut self, key: &Key) -> Result<HostExit, Error> {
        let uplink = Uplink::new(&self.signals.waker, |event, _| Some(event))?;
        match SecureStream::initiate(Stream::stdio()?, key, &uplink.router().greeting) {
            Ok(secured) => self.work(uplink, secured),
            Err(error) => Ok(HostExit::Refused(format!("the engine: {error}"))),
        }
    }

    /// Works as a task of `srun`, for the relay at one of `addresses`.
    pub fn serve_task(&mut self, key: &Key, addresses: &[Address]) -> Result<HostExit, Error> {
        // Every task is sent the binary if one needs it; and when the input ends, `srun` is gone.
        thread::spawn("stdin", || {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            let _ = signal_hook::low_level::raise(signal_hook::consts::SIGTERM);
        })?;
        self.serve_at(key, addresses, LAUNCHED_WAIT, &|_| {})
    }

    /// Works for the engine at one of `addresses`. Whenever that is away, reconnects for `wait`.
    pub fn serve_at(
        &mut self,
        key: &Key,
        addresses: &[Address],
        wait: Duration,
        notify: &dyn Fn(&str),
    ) -> Result<HostExit, Error> {
        let (mut since, mut has_worked, mut last_reason) = (Instant::now(), false, String::new());
        loop {
            let uplink = Uplink::new(&self.signals.waker, |event, _| Some(event))?;
            let reason = match transport::dial(addresses, key, &uplink.router().greeting) {
                Ok(secured) => {
                    notify("connected to the engine");
                    let reason = match self.work(uplink, secured)? {
                        HostExit::Lost(reason) => reason,
                        exit => return Ok(exit),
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

    fn work(&mut self, mut uplink: Uplink, secured: SecureStream) -> Result<HostExit, Error> {
        if let Err(reason) = uplink.open(secured) {
            return Ok(HostExit::Lost(reason));
        }
        self.idle.store(false, Ordering::SeqCst);
        let (machine, instance) = (self.machine.clone(), self.instance);
        uplink.send(&FromHost::Hello { machine, instance });
        let exit = session::run(&uplink, &self.signals, &mut self.prepared);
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
