//! The foreman: runs `srun` where Slurm's commands are, and relays between its tasks and the engine.
//!
//! It is a process of its own even on the engine's machine, so that someone is left to take the job
//! out of the queue when the engine is killed. Tasks call it by TCP, so compute machines need no
//! route to the engine.

mod job;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use hetmr_agents::host::{Ending, Interrupts, Uplink};
use hetmr_agents::net::{self, Address, Door, Event, Key, LinkId, Post, Route, Secured, Stream};
use hetmr_schemas::node::Node;
use hetmr_schemas::protocol::host::{FromHost, ToHost};
use job::Job;

use crate::Error;

const TASK_TAG: u64 = Uplink::TAG + 1;
const GLANCE: Duration = Duration::from_millis(20);
/// A job that has not started after this long is not waited for, though it is welcome later.
const QUEUED: Duration = Duration::from_secs(3);
/// Nor is a task that has not called this long after its job started.
const STRAGGLING: Duration = Duration::from_secs(30);
/// Enough for the two leases, of 30 s at most, that an agent may hold.
const DRAIN_MAX: Duration = Duration::from_secs(90);
/// Slurm's controller is shared, and is asked no more often than this for long.
const ASK_MAX: Duration = Duration::from_secs(60);
/// A batch system signals a whole job at once, and the last answers must still get through.
const LINGER: Duration = Duration::from_millis(1200);

struct Foreman {
    uplink: Uplink,
    interrupts: Interrupts,
    /// How many tasks have called.
    calls: Arc<AtomicUsize>,
}

/// Serves the engine at the other end of standard input and output.
pub fn oversee(key: &Key) -> Result<Ending, Error> {
    let (interrupts, calls) = (Interrupts::install(&Arc::default())?, Arc::default());
    let mut uplink = Uplink::new(&interrupts.waker, relay(Arc::clone(&calls)))?;
    let secured = Secured::call(Stream::stdio()?, key, &uplink.post().greeting);
    let opened = secured.map_err(|refusal| refusal.to_string());
    if let Err(reason) = opened.and_then(|secured| uplink.open(secured)) {
        return Ok(Ending::Lost(reason));
    }
    let foreman = Foreman {
        uplink,
        interrupts,
        calls,
    };
    let (Ok(ending) | Err(ending)) = foreman.work();
    Ok(ending)
}

/// Passes messages on unread, on the exchange's thread, however long Slurm's commands take.
fn relay(calls: Arc<AtomicUsize>) -> impl FnMut(Event, &Post) -> Option<Event> {
    let (mut up, mut tasks) = (LinkId(0), std::collections::BTreeSet::new());
    move |event, post| {
        let behind = |link| Route {
            link: up,
            via: Some(link),
        };
        match event {
            Event::Opened(TASK_TAG, link) => {
                tasks.insert(link);
                calls.fetch_add(1, Ordering::SeqCst);
            }
            Event::Closed(TASK_TAG, link, reason) => {
                tasks.remove(&link);
                post.send(behind(link), &FromHost::Lost(reason));
            }
            Event::Packet(
                Route {
                    via: Some(link), ..
                },
                packet,
            ) => post.forward(link.into(), packet),
            Event::Packet(from, packet) if from.link != up => {
                post.forward(behind(from.link), packet)
            }
            Event::Opened(_, link) => {
                up = link;
                return Some(event);
            }
            // After its brief, the engine can only tell a foreman to go; and its tasks go too.
            Event::Packet(..) | Event::Closed(..) => {
                (tasks.iter()).for_each(|&task| post.send(task, &ToHost::Dismiss(None)));
                return Some(event);
            }
        }
        None
    }
}

impl Foreman {
    fn work(&self) -> Result<Ending, Ending> {
        let node = loop {
            if let Some(ToHost::Brief(node)) = self.listen()? {
                break node;
            }
        };
        let resign = |reason| self.uplink.resign(reason);
        let slurm = node.slurm.clone().unwrap_or_default();
        let address = Address {
            host: String::new(),
            port: slurm.port.unwrap_or(0),
        };
        let door = Door::bind(&address).map_err(|why| resign(format!("cannot listen at {why}")))?;
        let key = Key::fresh().map_err(|error| resign(error.to_string()))?;
        (door.open(key.clone(), self.uplink.post().clone(), TASK_TAG, drop))
            .map_err(|error| resign(error.to_string()))?;
        let mut renewals = slurm.renew;
        loop {
            let (reason, may_renew) = self.see_through(&node, &key, door.port)?;
            if !may_renew || renewals == 0 {
                return Ok(resign(reason));
            }
            renewals -= 1;
            self.uplink.send(&FromHost::Renewed);
            self.tell(format!(
                "{reason}; asking for another, with {renewals} more to come"
            ));
        }
    }

    /// Runs one job. Says how it ended, and whether that calls for another.
    fn see_through(&self, node: &Node, key: &Key, port: u16) -> Result<(String, bool), Ending> {
        let before = self.calls.load(Ordering::SeqCst);
        let mut job = Job::submit(node, key, &net::own_addresses(port))
            .map_err(|error| self.uplink.resign(error.to_string()))?;
        let (submitted, mut asked, mut heard) = (Instant::now(), Instant::now(), 0);
        let (mut started, mut margin, mut drain) = (None::<Instant>, None, None::<Instant>);
        let (mut is_queued, mut is_counted, mut is_drained) = (false, false, false);
        while !job.has_ended() {
            self.listen()?;
            let calls = self.calls.load(Ordering::SeqCst) - before;
            let is_first_call = std::mem::replace(&mut heard, calls) == 0 && calls > 0;
            let is_time = !is_drained && drain.is_some_and(|at| at <= Instant::now());
            let pause = (submitted.elapsed() / 2).clamp(QUEUED, ASK_MAX);
            let since_asked = asked..Instant::now();
            let is_overdue = started.is_some_and(|at| since_asked.contains(&(at + STRAGGLING)));
            if !(is_first_call || is_time || is_overdue || asked.elapsed() > pause) {
                continue;
            }
            // Asked again when the time has come, since a limit can be raised.
            let standing = job.standing();
            asked = Instant::now();
            match standing {
                Some(standing) if standing.state == "RUNNING" => {
                    if started.is_none() {
                        self.uplink.send(&FromHost::Expect(standing.machines));
                    }
                    let is_late = started.get_or_insert(asked).elapsed() > STRAGGLING;
                    if is_late
                        && !std::mem::replace(&mut is_counted, true)
                        && calls < standing.machines
                    {
                        let (machines, errors) = (standing.machines, job.errors());
                        self.tell(format!(
                            "only {calls} of job {}'s {machines} machines have called: {errors}",
                            standing.id
                        ));
                        self.uplink.send(&FromHost::Expect(calls));
                    }
                    drain = (standing.left).map(|left| {
                        asked + left.saturating_sub(*margin.get_or_insert(DRAIN_MAX.min(left / 4)))
                    });
                }
                Some(standing) if started.is_none() && !std::mem::replace(&mut is_queued, true) => {
                    self.tell(format!(
                        "job {} waits in the queue ({})",
                        standing.id, standing.reason
                    ));
                    self.uplink.send(&FromHost::Expect(0));
                }
                None if started.is_none() => self.uplink.send(&FromHost::Expect(calls)),
                _ => {}
            }
            // Slurm counts in whole seconds.
            if !is_drained && drain.is_some_and(|at| at <= asked + Duration::from_secs(1)) {
                is_drained = true;
                self.tell("its job's time limit is near, so it takes no more work".into());
                self.uplink.send(&FromHost::Draining);
            }
        }
        // The engine is in the same job, and is about to be told to stop, which is no failure.
        while job.is_borrowed() && is_drained && asked.elapsed() < 2 * DRAIN_MAX + ASK_MAX {
            self.listen()?;
        }
        Ok(job.ending(is_drained))
    }

    fn listen(&self) -> Result<Option<ToHost>, Ending> {
        if let Some(signal) = self.interrupts.signal() {
            let began = Instant::now();
            while began.elapsed() < LINGER && self.uplink.receive(GLANCE).is_ok() {}
            return Err(Ending::Signalled(signal));
        }
        Ok(self.uplink.receive(GLANCE)?.map(|(message, _)| message))
    }

    fn tell(&self, text: String) {
        self.uplink.send(&FromHost::Notice(text));
    }
}
