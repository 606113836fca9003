//! The relay asks a cluster for machines, where that cluster's commands are, and forwards between
//! their hosts and the engine. What it asks for is up to the node's launcher.
//!
//! It is a process of its own even on the engine's machine, so that someone is left to give the
//! machines back when the engine is killed. They need no route to the engine.

mod callback;
mod command;
mod countdown;
mod tasks;

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) use callback::Callback;
pub(super) use countdown::Countdown;
use hetmr_agents::host::{HostExit, Login, StopSignals, Uplink};
use hetmr_agents::process::Executable;
use hetmr_agents::transport::{self, Address, Listener};
use hetmr_schemas::node::Node;
use hetmr_schemas::protocol::host::{Allocation, FromHost, PATIENCE_MIN, ToHost};
pub(super) use tasks::Tasks;

use super::connection::{Connection, Context};
use super::launcher::{HostCommand, LaunchOptions};
use super::launcher_for;
use crate::Error;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A batch system signals a whole job at once, and the last answers must still get through.
const SIGTERM_DELAY: Duration = Duration::from_millis(1200);
/// How long tasks get to leave by themselves.
const EXIT_WAIT: Duration = Duration::from_secs(1);
/// A job that has not started after this long is not waited for, though it is welcome later.
pub(super) const QUEUE_WAIT: Duration = Duration::from_secs(3);
/// A cluster's controller is shared, and is asked no more often than this for long.
pub(super) const QUERY_INTERVAL_MAX: Duration = Duration::from_secs(60);
/// Enough for the two leases, of 30 s at most, that an agent may hold.
pub(super) const DRAIN_MAX: Duration = Duration::from_secs(90);

/// What a launcher works with in the relay's process.
pub(super) struct Relay {
    pub node: Node,
    /// How many of the node's renewals earlier relays have used.
    pub renewed: u32,
    /// The longest `grace` of any stage.
    pub grace: Duration,
    pub tasks: Tasks,
    pub executable: Executable,
    /// For files that have no name.
    pub temp_folder: PathBuf,
    has_others: bool,
    tags_used: Cell<u64>,
    expected: Cell<Option<usize>>,
    signals: StopSignals,
    uplink: Uplink,
}

/// Serves the engine at the other end of standard input and output.
pub fn serve(login: Option<&Login>) -> Result<HostExit, Error> {
    let (signals, tasks) = (StopSignals::install(&Arc::default())?, Tasks::default());
    let mut uplink = Uplink::new(&signals.waker, tasks.forwarder())?;
    let allocation = uplink.open_stdio(login).and_then(|()| {
        loop {
            if let Some((ToHost::Allocate(allocation), _)) = uplink.receive(POLL_INTERVAL)? {
                break Ok(allocation);
            }
        }
    });
    let Allocation {
        node,
        renewed,
        has_others,
        grace,
        record,
    } = match allocation {
        Ok(allocation) => *allocation,
        Err(exit) => return Ok(exit),
    };
    let temp_folder = Some(std::env::temp_dir()).filter(|folder| folder.is_dir());
    let relay = Relay {
        node,
        renewed,
        grace,
        tasks,
        executable: Executable::open(Executable::CURRENT)?,
        temp_folder: temp_folder.unwrap_or("/tmp".into()),
        has_others,
        tags_used: Cell::new(Uplink::TAG),
        expected: Cell::default(),
        signals,
        uplink,
    };
    let exit = match launcher_for(&relay.node).provide(&relay) {
        Err(Stop::Failed(reason)) => relay.uplink.fail(reason),
        Err(Stop::Exit(exit)) => exit,
    };
    if let Some(record) = record.filter(|_| relay.tasks.is_empty()) {
        let _ = std::fs::remove_file(record);
    }
    Ok(exit)
}

/// Why a launcher provides no more machines.
pub(super) enum Stop {
    /// It cannot, for this reason.
    Failed(String),
    /// The relay is to exit.
    Exit(HostExit),
}

impl From<String> for Stop {
    fn from(reason: String) -> Self {
        Self::Failed(reason)
    }
}

impl From<std::io::Error> for Stop {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Relay {
    /// Waits a moment, and fails if the relay is to exit. Its tasks have then been told to as well.
    pub fn poll(&self) -> Result<(), Stop> {
        let patience = self
            .node
            .patience
            .map_or(PATIENCE_MIN, |patience| patience.0);
        self.uplink
            .set_patience(patience.max(self.tasks.patience()));
        self.tasks.close_expired(self.uplink.router());
        let outcome = match self.signals.received() {
            None => self.uplink.receive(POLL_INTERVAL).map(drop),
            Some(signal) => {
                let began = Instant::now();
                while began.elapsed() < SIGTERM_DELAY + self.grace
                    && self.uplink.receive(POLL_INTERVAL).is_ok()
                {}
                Err(HostExit::Signalled(signal))
            }
        };
        outcome.map_err(|exit| {
            self.tasks.dismiss(self.uplink.router());
            wait_until(EXIT_WAIT, || self.tasks.is_empty());
            Stop::Exit(exit)
        })
    }

    /// Returns once the engine answers. A job that started without it would only give up.
    pub fn await_engine(&self) -> Result<(), Stop> {
        while !self.uplink.is_heard() {
            self.poll()?;
        }
        Ok(())
    }

    /// A tag for the links of one job or command.
    pub fn new_tag(&self) -> u64 {
        self.tags_used.update(|tag| tag + 1);
        self.tags_used.get()
    }

    /// Opens a port for tasks to call, for as long as the listener is kept.
    pub fn listen(&self, port: Option<u16>) -> Result<(Listener, Callback), Stop> {
        let address = Address {
            host: String::new(),
            port: port.unwrap_or(0),
        };
        let listener = Listener::bind(&address).map_err(|why| format!("cannot listen at {why}"))?;
        let callback = Callback::new(transport::own_addresses(listener.port))?;
        listener.accept(callback.keys.clone(), self.uplink.router().clone(), drop)?;
        Ok((listener, callback))
    }

    /// A way to run `command` again and again, with [`Self::check`].
    pub fn connection(&self, command: HostCommand) -> Result<Connection, Stop> {
        let session = format!("{:016x}", transport::random()?);
        Ok(Connection::new(self.new_tag(), command, session))
    }

    /// Keeps `connection` running. If an attempt has just ended, says why.
    pub fn check(&self, connection: &mut Connection) -> Option<String> {
        let link = self.tasks.link(connection.tag);
        let has_closed = std::mem::replace(&mut connection.link, link).is_some() && link.is_none();
        if let Some(attempt) = connection.attempt()
            && (has_closed || attempt.has_exited() && link.is_none())
        {
            attempt.stream.close("its host has stopped");
        }
        connection.has_worked |= self.tasks.has_worked(connection.tag);
        let reason = connection.check(&Context {
            node: &self.node,
            options: &LaunchOptions::default(),
            executable: &self.executable,
            router: self.uplink.router(),
            private_folder: &self.temp_folder,
        })?;
        let others_work = self.has_others || !self.tasks.is_empty();
        connection.retry(&reason, others_work && !self.node.required);
        Some(reason)
    }

    /// The job that has `tag` has ended. Hosts of it that are only silent may be cut off and still
    /// working, so those are kept until their permits run out.
    pub fn release(&self, tag: u64, reason: &str) {
        wait_until(EXIT_WAIT, || {
            self.uplink.beat();
            self.tasks.close_hung_up(self.uplink.router(), tag, reason);
            self.tasks.link(tag).is_none()
        });
    }

    /// The hosts that have `tag` are known to be dead.
    pub fn forget(&self, tag: u64, reason: &str) {
        self.tasks.close(self.uplink.router(), tag, reason);
    }

    /// This many machines are worth waiting for.
    pub fn expect(&self, machines: usize) {
        if self.expected.replace(Some(machines)) != Some(machines) {
            self.send(&FromHost::Expect(machines));
        }
    }

    pub fn notify(&self, text: String) {
        self.send(&FromHost::Notice(text));
    }

    pub fn send(&self, message: &FromHost) {
        self.uplink.send(message);
    }
}

pub(super) fn wait_until(timeout: Duration, mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() && began.elapsed() < timeout {
        std::thread::sleep(Duration::from_millis(2));
    }
}
