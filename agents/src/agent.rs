//! The agent process. Its main thread only talks, so heartbeats go out however busy the device is.

use std::collections::{BTreeMap, VecDeque};
use std::io::PipeReader;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use hetmr_kernels::folders::from_home;
use hetmr_kernels::{FileStore, Watcher};
use hetmr_schemas::agent::{LeaseEntry, Process};
use hetmr_schemas::device::Device;
use hetmr_schemas::files::File;
use hetmr_schemas::protocol::agent::{
    HEARTBEAT_SECONDS, Lease, LeaseId, Reply, StageId, StageSpec, ToAgent, ToEngine,
};
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use crate::channel::{Error, Link, Peer};
use crate::file_store::Home;
use crate::files::Away;
use crate::turns::Turns;
use crate::{Pool, VERSION, Waker, job, keeper, machine, watchdog};

/// How long a leaving agent waits for users' programs to end.
const CLOSING: Duration = Duration::from_millis(1500);
/// This many files fit in one message, however long their names.
const LISTED_MAX: usize = 500;
const NAP: Range<Duration> = Duration::from_micros(200)..Duration::from_millis(20);

/// What other threads tell the main one.
enum News {
    /// For the engine.
    Message(ToEngine),
    Opened(StageId, Pool, Box<Process>),
}

#[derive(Clone)]
struct Postbox(Sender<News>, Waker);

impl Postbox {
    fn post(&self, news: News) {
        // The main thread stops listening only when the process is about to end.
        let _ = self.0.send(news);
        self.1.wake();
    }
}

/// Where an agent is put to work.
#[derive(Clone)]
pub struct Station {
    /// The hub of the engine, or of its machine's host.
    pub socket: PathBuf,
    /// Its name there.
    pub peer: Peer,
    /// Its own folder, which goes when it does.
    pub scratch: PathBuf,
    /// Where it asks for files, if it has a host.
    pub counter: Option<PathBuf>,
    /// Gives the files under a folder that match a pattern, just as the engine would list them.
    pub list: fn(&Path, &str) -> Result<Vec<File>, String>,
}

struct Agent {
    link: Link,
    postbox: Postbox,
    station: Station,
    /// For the watchdog, until that is started.
    lifeline: Option<PipeReader>,
    turns: Option<Arc<Turns>>,
    /// None while it is being opened.
    stages: BTreeMap<StageId, Option<(Pool, Process)>>,
    /// Each lease, and the agent's account of it so far.
    holding: BTreeMap<(StageId, LeaseId), (Lease, LeaseEntry)>,
    /// The threads of closed stages.
    closing: Vec<JoinHandle<()>>,
}

/// Works until the engine says to leave, or the agent's keeper ends it.
///
/// # Safety
///
/// The process must have one thread, since this forks.
pub unsafe fn serve(station: Station) -> Result<(), Error> {
    // SAFETY: the caller vouches for the one thread.
    let lifeline = unsafe { keeper::split(&station.socket, &station.scratch) }?;
    linger_on_sigterm()?;
    let (waker, (sender, news)) = (Waker::new()?, mpsc::channel());
    let mut agent = Agent {
        link: Link::connect(&station.socket, station.peer)?,
        postbox: Postbox(sender, waker.clone()),
        station,
        lifeline: Some(lifeline),
        turns: None,
        stages: BTreeMap::new(),
        holding: BTreeMap::new(),
        closing: Vec::new(),
    };
    let version = VERSION.into();
    agent.link.send(&ToEngine::Hello { version })?;
    let (pulse, mut beaten) = (Duration::from_secs_f64(HEARTBEAT_SECONDS), Instant::now());
    loop {
        (agent.link).wait(&waker, pulse.saturating_sub(beaten.elapsed()))?;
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
        match message {
            ToAgent::Probe { gpus } => {
                self.in_background(move |_| {
                    News::Message(ToEngine::Hardware(machine::hardware(gpus)))
                })?;
            }
            ToAgent::List { folder, glob } => {
                let list = self.station.list;
                self.in_background(move |postbox| match list(&from_home(folder), &glob) {
                    Ok(files) => {
                        let parts = files
                            .chunks(LISTED_MAX)
                            .map(|part| ToEngine::Listed(part.into()));
                        parts.for_each(|part| postbox.post(News::Message(part)));
                        News::Message(ToEngine::Listed(Vec::new()))
                    }
                    Err(reason) => failed(reason),
                })?;
            }
            ToAgent::Open { stage, device, job } if !self.stages.contains_key(&stage) => {
                self.stages.insert(stage, None);
                if let Some(lifeline) = self.lifeline.take_if(|_| job.problem.work().is_some()) {
                    // A machine with no shell can still work.
                    let _ = watchdog::start(lifeline, &self.station.scratch);
                }
                let turns = Arc::clone(self.turns.get_or_insert_with(|| Pool::turns(&device)));
                let station = self.station.clone();
                self.in_background(move |postbox| {
                    open(stage, *job, device, turns, &station, postbox)
                })?;
            }
            // The scheduler notices what is dropped here, and sends nothing twice on purpose.
            ToAgent::Lease(stage, lease) if !self.holding.contains_key(&(stage, lease.id)) => {
                if let Some(Some((pool, _))) = self.stages.get(&stage) {
                    self.holding
                        .insert((stage, lease.id), (lease, entry(lease)));
                    pool.submit(lease);
                }
            }
            ToAgent::Cancel(stage, lease) => self.cut_short(stage, lease, Pool::cancel),
            ToAgent::Recall(stage, lease) => self.cut_short(stage, lease, Pool::recall),
            ToAgent::Close(stage) => self.close(stage)?,
            ToAgent::Open { .. } | ToAgent::Lease(..) | ToAgent::Leave => {}
        }
        Ok(())
    }

    fn cut_short(&self, stage: StageId, lease: LeaseId, how: fn(&Pool, Lease)) {
        if let Some(Some((pool, _))) = self.stages.get(&stage)
            && let Some(&(lease, _)) = self.holding.get(&(stage, lease))
        {
            how(pool, lease);
        }
    }

    fn in_background(
        &self,
        work: impl FnOnce(Postbox) -> News + Send + 'static,
    ) -> std::io::Result<()> {
        let postbox = self.postbox.clone();
        thread::Builder::new().spawn(move || {
            let work = std::panic::AssertUnwindSafe(|| work(postbox.clone()));
            let news = std::panic::catch_unwind(work);
            postbox.post(news.unwrap_or_else(|_| failed("opening the device panicked".into())));
        })?;
        Ok(())
    }

    fn relay(&mut self, news: News) -> Result<(), Error> {
        match news {
            News::Message(message) => {
                if let ToEngine::Answer(stage, answer) = &message {
                    self.note(*stage, answer.reply);
                }
                self.link.send(&message)
            }
            News::Opened(stage, pool, record) => {
                // Others may have finished the stage in the meantime.
                let Some(slot) = self.stages.get_mut(&stage) else {
                    return Ok(());
                };
                let layout = pool.layout;
                *slot = Some((pool, Process::clone(&record)));
                self.link.send(&ToEngine::Ready {
                    stage,
                    layout,
                    record,
                })
            }
        }
    }

    fn note(&mut self, stage: StageId, reply: Reply) {
        let key = (stage, reply.lease);
        if let Some((_, entry)) = self.holding.get_mut(&key) {
            entry.done += reply.done;
            entry.busy_seconds += reply.busy_seconds;
        }
        if reply.left == 0
            && let Some((_, entry)) = self.holding.remove(&key)
            && let Some(Some((_, record))) = self.stages.get_mut(&stage)
        {
            if record.leases.len() == Process::LEASES_MAX {
                record.leases.pop_front();
            }
            record.leases_answered += 1;
            record.leases.push_back(entry);
        }
    }

    fn close(&mut self, stage: StageId) -> Result<(), Error> {
        self.holding.retain(|key, _| key.0 != stage);
        let Some(Some((pool, record))) = self.stages.remove(&stage) else {
            return Ok(());
        };
        self.closing.extend(pool.close());
        self.link.send(&ToEngine::Record(Box::new(record)))
    }

    fn leave(mut self) -> Result<(), Error> {
        while let Some(&stage) = self.stages.keys().next() {
            self.close(stage)?;
        }
        let began = Instant::now();
        while !self.closing.iter().all(JoinHandle::is_finished) && began.elapsed() < CLOSING {
            thread::sleep((began.elapsed() / 4).clamp(NAP.start, NAP.end));
            // The engine waits only for those that it hears from.
            self.link.send(&ToEngine::Heartbeat {
                holding: Vec::new(),
            })?;
        }
        self.link.send(&ToEngine::Farewell)
    }
}

fn entry(lease: Lease) -> LeaseEntry {
    LeaseEntry {
        id: lease.id,
        start: lease.start,
        segments: lease.segments,
        done: 0,
        busy_seconds: 0.0,
    }
}

fn failed(reason: String) -> News {
    News::Message(ToEngine::Failed { reason })
}

fn open(
    stage: StageId,
    job: StageSpec,
    device: Device,
    turns: Arc<Turns>,
    station: &Station,
    postbox: Postbox,
) -> News {
    use hetmr_kernels::Error::{Input, SitsOut};
    let mouth = postbox.clone();
    let excuse = Arc::new(move || mouth.post(News::Message(ToEngine::Fetching(stage))));
    let file_store = |manifest: &_| -> Arc<dyn FileStore> {
        match &station.counter {
            Some(counter) => Arc::new(Away::new(counter, station.peer.0, manifest, excuse.clone())),
            None => Arc::new(Home {
                run_dir: job.home.clone(),
                on_progress: excuse.clone(),
            }),
        }
    };
    let scratch = station.scratch.join(stage.0.to_string());
    let relay = |wrap: fn(String) -> ToEngine| -> Watcher {
        let postbox = postbox.clone();
        Arc::new(move |text| postbox.post(News::Message(wrap(text.into()))))
    };
    let voices = [relay(ToEngine::Trace), relay(ToEngine::Notice)];
    let opened = match job::open(&job, &device, file_store, scratch, voices) {
        Ok(opened) => opened,
        Err(SitsOut(reason) | Input(reason)) => {
            return News::Message(ToEngine::Declined { stage, reason });
        }
        Err(error) => return failed(error.to_string()),
    };
    let report = move |outcome: Result<_, String>| {
        let answered = |answer| News::Message(ToEngine::Answer(stage, Box::new(answer)));
        postbox.post(outcome.map_or_else(failed, answered));
    };
    let pool = match Pool::start(opened, (job.shape, job.order), (&device, turns), report) {
        Ok(pool) => pool,
        Err(reason) => return failed(reason),
    };
    let record = Process {
        stage: job.stage,
        host: machine::host(),
        pid: std::process::id(),
        started: machine::timestamp(),
        hetmr: VERSION.into(),
        device,
        kernel: pool.kernel.clone(),
        leases_answered: 0,
        leases: VecDeque::new(),
    };
    News::Opened(stage, pool, Box::new(record))
}
