//! Machines from Slurm: one [`job`] after another, with one task on each machine.

mod job;

use std::convert::Infallible;
use std::time::{Duration, Instant};

use hetmr_schemas::node::Node;
use hetmr_schemas::protocol::host::{FromHost, HostConfig};
use job::{Renewal, SlurmJob};

use super::launcher::{Access, LaunchOptions, Launcher};
use super::relay::{Callback, Countdown, DRAIN_MAX, QUERY_INTERVAL_MAX, QUEUE_WAIT, Relay, Stop};

/// A task that has not connected this long after its job started is not waited for.
const TASK_WAIT: Duration = Duration::from_secs(30);

pub(super) struct Slurm;

impl Launcher for Slurm {
    fn access(&self, node: &Node, _: &LaunchOptions) -> Result<Access, String> {
        Ok(Access::relay(node))
    }

    fn provide(&self, relay: &Relay) -> Result<Infallible, Stop> {
        let slurm = relay.node.slurm.clone().unwrap_or_default();
        let (_listener, callback) = relay.listen(slurm.port)?;
        let mut renewals = slurm.renew.saturating_sub(relay.renewed);
        loop {
            match run_job(relay, &callback)? {
                (reason, Renewal::Free) => relay.notify(format!("{reason}; asking for another")),
                (reason, Renewal::Counted) if renewals > 0 => {
                    renewals -= 1;
                    relay.send(&FromHost::Renewed);
                    relay.notify(format!(
                        "{reason}; asking for another (renewals left after it: {renewals})"
                    ));
                }
                (reason, _) => return Err(reason.into()),
            }
            relay.await_engine()?;
        }
    }

    /// Slurm numbers the cards that it grants by their bus, and CUDA otherwise by their speed.
    fn configure(&self, config: &mut HostConfig) {
        (config.default_env).insert("CUDA_DEVICE_ORDER".into(), "PCI_BUS_ID".into());
    }

    /// An allocation that was there before may be smaller than the plan would have asked for.
    fn threads(&self, asked: Option<u32>, spare: u32, offered: u32) -> u32 {
        asked.map_or(spare, |threads| threads.min(offered))
    }
}

/// Runs one job. Says how it ended, and whether that calls for another.
fn run_job(relay: &Relay, callback: &Callback) -> Result<(String, Renewal), Stop> {
    let mut job = SlurmJob::submit(relay, callback)?;
    let (submitted, mut queried, mut seen) = (Instant::now(), Instant::now(), 0);
    let (mut started, mut countdown) = (None::<Instant>, Countdown::default());
    let (mut id, mut is_queued, mut is_counted) = (String::new(), false, false);
    while !job.has_ended() {
        relay.poll()?;
        let connected = relay.tasks.connected(job.tag);
        let is_first = std::mem::replace(&mut seen, connected) == 0 && connected > 0;
        let is_time = countdown.is_due();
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
                    relay.expect(status.machines);
                }
                let is_late = started.get_or_insert(queried).elapsed() > TASK_WAIT;
                if is_late
                    && !std::mem::replace(&mut is_counted, true)
                    && connected < status.machines
                {
                    let (id, machines, errors) = (&status.id, status.machines, job.errors());
                    relay.notify(format!(
                        "only {connected} of job {id}'s {machines} machines have connected: {errors}"
                    ));
                    relay.expect(connected);
                }
                countdown.set(status.left, relay.grace);
                id = status.id;
            }
            Some(status) if started.is_none() && !std::mem::replace(&mut is_queued, true) => {
                let (id, reason) = (status.id, status.reason);
                relay.notify(format!("job {id} is waiting in the queue ({reason})"));
                relay.expect(0);
            }
            None if started.is_none() => relay.expect(connected),
            _ => {}
        }
        countdown.advance(relay, job.tag, &id);
    }
    let is_drained = countdown.has_drained();
    let has_given_up = relay.tasks.have_given_up(job.tag);
    callback.keys.remove(job.tag);
    relay.release(job.tag, "its job has ended");
    // The engine is in the same job, and is about to be told to stop, which is no failure.
    while job.is_in_allocation
        && is_drained
        && queried.elapsed() < 2 * DRAIN_MAX + relay.grace + QUERY_INTERVAL_MAX
    {
        relay.poll()?;
    }
    job.outcome(is_drained, has_given_up)
}
