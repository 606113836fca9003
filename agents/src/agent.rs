//! The agent process. Its main thread only talks, so heartbeats go out however busy the device is.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use hetmr_schemas::agent::{LeaseEntry, Process};
use hetmr_schemas::device::Device;
use hetmr_schemas::wire::{
    Answer, HEARTBEAT_SECONDS, Job, Lease, LeaseId, Survey, ToAgent, ToEngine,
};

use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use crate::channel::{Error, Link, Peer};
use crate::{Bell, Pool, VERSION, keeper, machine};

/// What other threads tell the main one.
enum News {
    Surveyed(Survey),
    Opened(Pool, Device),
    Answered(Answer),
    Failed(String),
}

#[derive(Clone)]
struct Postbox(Sender<News>, Bell);

impl Postbox {
    fn post(&self, news: News) {
        // The main thread stops listening only when the process is about to end.
        let _ = self.0.send(news);
        self.1.ring();
    }
}

struct Agent {
    link: Link,
    postbox: Postbox,
    open: Option<(Pool, Process)>,
    holding: BTreeMap<LeaseId, Lease>,
}

/// Works for the engine at `socket` until it says to leave, or the agent's keeper ends it. The
/// folder `scratch` is the agent's own, and goes when it does. Call this before starting a thread.
pub fn serve(socket: &Path, peer: Peer, scratch: &Path) -> Result<(), Error> {
    keeper::split(socket, scratch)?;
    linger_on_sigterm()?;
    let (bell, (sender, news)) = (Bell::new()?, mpsc::channel());
    let mut agent = Agent {
        link: Link::connect(socket, peer)?,
        postbox: Postbox(sender, bell.clone()),
        open: None,
        holding: BTreeMap::new(),
    };
    let version = VERSION.into();
    agent.link.send(&ToEngine::Hello { version })?;
    let (pulse, mut beaten) = (Duration::from_secs_f64(HEARTBEAT_SECONDS), Instant::now());
    loop {
        (agent.link).wait(&bell, pulse.saturating_sub(beaten.elapsed()))?;
        for news in news.try_iter() {
            agent.relay(news)?;
        }
        while let Some(message) = agent.link.receive()? {
            if message == ToAgent::Leave {
                return agent.leave();
            }
            agent.obey(message)?;
        }
        if beaten.elapsed() >= pulse {
            let holding = agent.holding.keys().copied().collect();
            agent.link.send(&ToEngine::Heartbeat { holding })?;
            beaten = Instant::now();
        }
    }
}

/// A batch system signals a whole job at once. The engine then cancels the leases, and the agent
/// must live long enough to answer with what it has done.
fn linger_on_sigterm() -> std::io::Result<()> {
    let mut signals = Signals::new([SIGTERM])?;
    thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            thread::sleep(Duration::from_secs(1));
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

impl Agent {
    fn obey(&mut self, message: ToAgent) -> Result<(), Error> {
        match (message, &self.open) {
            (ToAgent::Survey { gpus }, _) => {
                self.in_background(move |_| News::Surveyed(machine::survey(gpus)))?;
            }
            (ToAgent::Open { device, job }, None) => {
                self.in_background(move |postbox| open(*job, device, postbox))?;
            }
            (ToAgent::Lease(lease), Some((pool, _))) => {
                if self.holding.insert(lease.id, lease).is_none() {
                    pool.submit(lease);
                }
            }
            (ToAgent::Cancel(lease), Some((pool, _))) => pool.cancel(lease),
            (message, _) => self.relay(News::Failed(format!("{message:?} came out of turn")))?,
        }
        Ok(())
    }

    fn in_background(
        &self,
        work: impl FnOnce(Postbox) -> News + Send + 'static,
    ) -> std::io::Result<()> {
        let postbox = self.postbox.clone();
        thread::Builder::new().spawn(move || {
            let work = std::panic::AssertUnwindSafe(|| work(postbox.clone()));
            let news = std::panic::catch_unwind(work);
            postbox
                .post(news.unwrap_or_else(|_| News::Failed("opening the device panicked".into())));
        })?;
        Ok(())
    }

    fn relay(&mut self, news: News) -> Result<(), Error> {
        let message = match news {
            News::Surveyed(survey) => ToEngine::Survey(survey),
            News::Failed(reason) => ToEngine::Failed { reason },
            News::Answered(answer) => {
                self.note(&answer);
                ToEngine::Answer(answer)
            }
            News::Opened(pool, device) => {
                let record = Process {
                    host: machine::host(),
                    pid: std::process::id(),
                    started: machine::timestamp(),
                    hetmr: VERSION.into(),
                    device,
                    kernel: pool.kernel.clone(),
                    leases_answered: 0,
                    leases: VecDeque::new(),
                };
                let (width, copy) = (pool.width, Box::new(record.clone()));
                self.open = Some((pool, record));
                ToEngine::Ready {
                    width,
                    record: copy,
                }
            }
        };
        self.link.send(&message)
    }

    fn note(&mut self, answer: &Answer) {
        let (Some(lease), Some((_, record))) = (self.holding.remove(&answer.lease), &mut self.open)
        else {
            return;
        };
        if record.leases.len() == Process::LEASES_MAX {
            record.leases.pop_front();
        }
        record.leases_answered += 1;
        record.leases.push_back(LeaseEntry {
            id: lease.id,
            start: lease.start,
            segments: lease.segments,
            done: answer.done,
            busy_seconds: answer.busy_seconds,
        });
    }

    fn leave(self) -> Result<(), Error> {
        match self.open {
            Some((_, record)) => self.link.send(&ToEngine::Farewell(Box::new(record))),
            None => Ok(()),
        }
    }
}

fn open(job: Job, device: Device, postbox: Postbox) -> News {
    let report = move |outcome: Result<Answer, String>| {
        postbox.post(outcome.map_or_else(News::Failed, News::Answered));
    };
    match Pool::open(job, &device, report) {
        Ok(pool) => News::Opened(pool, device),
        Err(reason) => News::Failed(reason),
    }
}
