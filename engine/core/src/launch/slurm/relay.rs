//! The relay runs `srun` where Slurm's commands are, and forwards between its tasks and the engine.
//!
//! It is a process of its own even on the engine's machine, so that someone is left to take the job
//! out of the queue when the engine is killed. Tasks connect to it by TCP, so compute machines need no
//! route to the engine.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use super::job::SlurmJob;
use hetmr_agents::host::{HostExit, StopSignals, Uplink};
use hetmr_agents::transport::{
    self, Address, Key, LinkEvent, LinkId, Listener, Route, RouterHandle, SecureStream, Stream,
};
use hetmr_schemas::node::Node;
use hetmr_schemas::protocol::host::{FromHost, ToHost};

use crate::Error;

const TASK_TAG: u64 = Uplink::TAG + 1;
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A job that has not started after this long is not waited for, though it is welcome later.
const QUEUE_WAIT: Duration = Duration::from_secs(3);
/// Nor is a task that has not connected this long after its job started.
const TASK_WAIT: Duration = Duration::from_secs(30);
/// Enough for the two leases, of 30 s at most, that an agent may hold.
const DRAIN_MAX: Duration = Duration::from_secs(90);
/// Slurm's controller is shared, and is asked no more often than this for long.
const QUERY_INTERVAL_MAX: Duration = Duration::from_secs(60);
/// A batch system signals a whole job at once, and the last answers must still get through.
const SIGTERM_DELAY: Duration = Duration::from_millis(1200);

struct Relay {
    uplink: Uplink,
    signals: StopSignals,
    /// How many tasks have connected.
    connected: Arc<AtomicUsize>,
}

/// Serves the engine at the other end of standard input and output.
pub fn serve(key: &Key) -> Result<HostExit, Error> {
    let (signals, connected) = (StopSignals::install(&Arc::default())?, Arc::default());
    let mut uplink = Uplink::new(&signals.waker, forward(Arc::clone(&connected)))?;
    let secured = SecureStream::initiate(Stream::stdio()?, key, &uplink.router().greeting);
    let opened = secured.map_err(|error| error.to_string());
    if let Err(reason) = opened.and_then(|secured| uplink.open(secured)) {
        return Ok(HostExit::Lost(reason));
    }
    let relay = Relay {
        uplink,
        signals,
        connected,
    };
    let (Ok(exit) | Err(exit)) = relay.work();
    Ok(exit)
}

/// Passes messages on unread, on the router's thread, however long Slurm's commands take.
fn forward(
    connected: Arc<AtomicUsize>,
) -> impl FnMut(LinkEvent, &RouterHandle) -> Option<LinkEvent> {
    let (mut up, mut tasks) = (LinkId(0), std::collections::BTreeSet::new());
    move |event, router| {
        let behind = |link| Route {
            link: up,
            via: Some(link),
        };
        match event {
            LinkEvent::Opened(TASK_TAG, link) => {
                tasks.insert(link);
                connected.fetch_add(1, Ordering::SeqCst);
            }
            LinkEvent::Closed(TASK_TAG, link, reason) => {
                tasks.remove(&link);
                router.send(behind(link), &FromHost::Lost(reason));
            }
            LinkEvent::Packet(
                Route {
                    via: Some(link), ..
                },
                packet,
            ) => router.forward(link.into(), packet),
            LinkEvent::Packet(from, packet) if from.link != up => {
                router.forward(behind(from.link), packet)
            }
            LinkEvent::Opened(_, link) => {
                up = link;
                return Some(event);
            }
            // After `Allocate`, the engine can only tell a relay to exit; and its tasks exit too.
            LinkEvent::Packet(..) | LinkEvent::Closed(..) => {
                (tasks.iter()).for_each(|&task| router.send(task, &ToHost::Exit(None)));
                return Some(event);
            }
        }
        None
    }
}

impl Relay {
    fn work(&self) -> Result<HostExit, HostExit> {
        let (node, renewed) = loop {
            if let Some(ToHost::Allocate { node, renewed }) = self.receive()? {
                break (node, renewed);
            }
        };
        let fail = |reason| self.uplink.fail(reason);
        let slurm = node.slurm.clone().unwrap_or_default();
        let address = Address {
            host: String::new(),
            port: slurm.port.unwrap_or(0),
        };
        let listener =
            Listener::bind(&address).map_err(|why| fail(format!("cannot listen at {why}")))?;
        let key = Key::generate().map_err(|error| fail(error.to_string()))?;
        (listener.accept(key.clone(), self.uplink.router().clone(), TASK_TAG, drop))
            .map_err(|error| fail(error.to_string()))?;
        let mut renewals = slurm.renew.saturating_sub(renewed);
        loop {
            let (reason, may_renew) = self.run_job(&node, &key, listener.port)?;
            if !may_renew || renewals == 0 {
                return Ok(fail(reason));
            }
            renewals -= 1;
            self.uplink.send(&FromHost::Renewed);
            self.notify(format!(
                "{reason}; asking for another (renewals left after it: {renewals})"
            ));
        }
    }

    /// Runs one job. Says how it ended, and whether that calls for another.
    fn run_job(&self, node: &Node, key: &Key, port: u16) -> Result<(String, bool), HostExit> {
        let before = self.connected.load(Ordering::SeqCst);
        let mut job = SlurmJob::submit(node, key, &transport::own_addresses(port))
            .map_err(|error| self.uplink.fail(error.to_string()))?;
        let (submitted, mut queried, mut seen) = (Instant::now(), Instant::now(), 0);
        let (mut started, mut margin, mut drain) = (None::<Instant>, None, None::<Instant>);
        let (mut is_queued, mut is_counted, mut is_drained) = (false, false, false);
        while !job.has_ended() {
            self.receive()?;
            let connected = self.connected.load(Ordering::SeqCst) - before;
            let is_first = std::mem::replace(&mut seen, connected) == 0 && connected > 0;
            let is_time = !is_drained && drain.is_some_and(|at| at <= Instant::now());
            let pause = (submitted.elapsed() / 2).clamp(QUEUE_WAIT, QUERY_INTERVAL_MAX);
            let since_query = queried..Instant::now();
            let is_overdue = started.is_some_and(|at| since_query.contains(&(at + TASK_WAIT)));
            if !(is_first || is_time || is_overdue || queried.elapsed() > pause) {
                continue;
            }
            // Asked again when the time has come, since a limit can be raised.
            let status = job.status();
            queried = Instant::now();
            match status {
                Some(status) if status.state == "RUNNING" => {
                    if started.is_none() {
                        self.uplink.send(&FromHost::Expect(status.machines));
                    }
                    let is_late = started.get_or_insert(queried).elapsed() > TASK_WAIT;
                    if is_late
                        && !std::mem::replace(&mut is_counted, true)
                        && connected < status.machines
                    {
                        let (machines, errors) = (status.machines, job.errors());
                        self.notify(format!(
                            "only {connected} of job {}'s {machines} machines have connected: {errors}",
                            status.id
                        ));
                        self.uplink.send(&FromHost::Expect(connected));
                    }
                    drain = (status.left).map(|left| {
                        queried
                            + left.saturating_sub(*margin.get_or_insert(DRAIN_MAX.min(left / 4)))
                    });
                }
                Some(status) if started.is_none() && !std::mem::replace(&mut is_queued, true) => {
                    self.notify(format!(
                        "job {} is waiting in the queue ({})",
                        status.id, status.reason
                    ));
                    self.uplink.send(&FromHost::Expect(0));
                }
                None if started.is_none() => self.uplink.send(&FromHost::Expect(connected)),
                _ => {}
            }
            // Slurm counts in whole seconds.
            if !is_drained && drain.is_some_and(|at| at <= queried + Duration::from_secs(1)) {
                is_drained = true;
                self.notify("its job's time limit is near, so it takes no more work".into());
                self.uplink.send(&FromHost::Expiring);
            }
        }
        // The engine is in the same job, and is about to be told to stop, which is no failure.
        while job.is_in_allocation()
            && is_drained
            && queried.elapsed() < 2 * DRAIN_MAX + QUERY_INTERVAL_MAX
        {
            self.receive()?;
        }
        Ok(job.outcome(is_drained))
    }

    fn receive(&self) -> Result<Option<ToHost>, HostExit> {
        if let Some(signal) = self.signals.received() {
            let began = Instant::now();
            while began.elapsed() < SIGTERM_DELAY && self.uplink.receive(POLL_INTERVAL).is_ok() {}
            return Err(HostExit::Signalled(signal));
        }
        Ok(self
            .uplink
            .receive(POLL_INTERVAL)?
            .map(|(message, _)| message))
    }

    fn notify(&self, text: String) {
        self.uplink.send(&FromHost::Notice(text));
    }
}
