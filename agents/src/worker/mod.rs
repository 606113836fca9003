//! The agent process. Its main thread only talks, so heartbeats go out however busy the device is.

mod open;
mod pool;
mod queue;
mod semaphore;
mod sharing;

use std::collections::{BTreeMap, VecDeque};
use std::io::PipeReader;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use hetmr_kernels::folders::from_home;
use hetmr_kernels::{FileStore, Instructions, Placement, Watcher};
use hetmr_schemas::agent::{LeaseEntry, Process};
use hetmr_schemas::device::Device;
use hetmr_schemas::files::File;
use hetmr_schemas::protocol::agent::{
    HEARTBEAT_SECONDS, Lease, LeaseId, Limits, Reply, StageId, StageSpec, ToAgent, ToEngine,
};
use hetmr_schemas::protocol::host::Peer;
pub use pool::Pool;
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use self::semaphore::Semaphore;
use crate::process::{stubs, supervisor, watchdog};
use crate::thread::lock;
use crate::transfer::{LocalStore, RemoteStore};
use crate::transport::{Error, HubClient};
use crate::{VERSION, Waker, machine};

/// How long a leaving agent waits for users' programs to end.
const EXIT_WAIT: Duration = Duration::from_millis(1500);
/// This many files fit in one message, however long their names.
const LISTED_MAX: usize = 500;
const POLL_INTERVAL: Range<Duration> = Duration::from_micros(200)..Duration::from_millis(20);

/// Whether the process has been sent SIGTERM. The handler itself sets it.
static IS_TERMINATED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// The longest `grace` of any stage so far.
static GRACE_MILLISECONDS: AtomicU64 = AtomicU64::new(0);

/// What other threads tell the main one.
enum Event {
    /// For the engine.
    Message(ToEngine),
    Opened(StageId, Pool, Box<Process>),
}

#[derive(Clone)]
struct EventSender(Sender<Event>, Waker);

impl EventSender {
    fn send(&self, event: Event) {
        // The main thread stops listening only when the process is about to end.
        let _ = self.0.send(event);
        self.1.wake();
    }
}

/// What an agent is started with.
#[derive(Clone)]
pub struct AgentOptions {
    /// The hub of the engine, or of its machine's host.
    pub socket: PathBuf,
    /// Its name there.
    pub peer: Peer,
    /// Its own folder, which goes when it does.
    pub scratch: PathBuf,
    /// Where it asks for files, if it has a host.
    pub file_service: Option<PathBuf>,
    /// Lists a pattern under a folder, just as the engine would.
    pub list: fn(&Path, &str) -> Result<Listing, String>,
}

/// The files that a pattern matches, and a phrase for what it has skipped.
pub type Listing = (Vec<File>, Option<String>);

struct Agent {
    hub: HubClient,
    events: EventSender,
    options: AgentOptions,
    /// For the watchdog, until that is started.
    lifeline: Option<PipeReader>,
    semaphore: Option<Arc<Semaphore>>,
    /// None while it is being opened.
    stages: BTreeMap<StageId, Option<(Pool, Process)>>,
    instructions: BTreeMap<StageId, Arc<Mutex<Instructions>>>,
    /// Whether the engine was last told of a segment in hand.
    was_running: bool,
    /// Each lease, and the agent's account of it so far.
    holding: BTreeMap<(StageId, LeaseId), (Lease, LeaseEntry)>,
    /// The threads of closed stages.
    closing: Vec<JoinHandle<()>>,
}

/// Works until the engine says to leave, or the agent's supervisor ends it.
///
/// # Safety
///
/// The process must have one thread, since this forks.
pub unsafe fn serve(options: AgentOptions) -> Result<(), Error> {
    // SAFETY: the caller vouches for the one thread.
    let lifeline = unsafe {
        stubs::restore();
        supervisor::fork(&options.socket, &options.scratch)
    }?;
    delay_sigterm()?;
    let (waker, (sender, received)) = (Waker::new()?, mpsc::channel());
    let mut agent = Agent {
        hub: HubClient::connect(&options.socket, options.peer)?,
        events: EventSender(sender, waker.clone()),
        options,
        lifeline: Some(lifeline),
        semaphore: None,
        stages: BTreeMap::new(),
        instructions: BTreeMap::new(),
        was_running: false,
        holding: BTreeMap::new(),
        closing: Vec::new(),
    };
    let version = VERSION.into();
    agent.hub.send(&ToEngine::Hello { version })?;
    let (interval, mut last_heartbeat) =
        (Duration::from_secs_f64(HEARTBEAT_SECONDS), Instant::now());
    loop {
        (agent.hub).wait(&waker, interval.saturating_sub(last_heartbeat.elapsed()))?;
        for event in received.try_iter() {
            agent.handle_event(event)?;
        }
        while let Some(message) = agent.hub.try_recv()? {
            if message == ToAgent::Leave {
                return agent.leave();
            }
            agent.handle(message)?;
        }
        if last_heartbeat.elapsed() >= interval {
            let holding = agent.holding.keys().copied().collect();
            agent.hub.send(&ToEngine::Heartbeat { holding })?;
            agent.report_running()?;
            last_heartbeat = Instant::now();
        }
    }
}

/// A batch system signals a whole job at once. The engine then cancels the leases, and the agent
/// must live long enough to answer with what it has done.
fn delay_sigterm() -> std::io::Result<()> {
    signal_hook::flag::register(SIGTERM, Arc::clone(&IS_TERMINATED))?;
    let mut signals = Signals::new([SIGTERM])?;
    thread::Builder::new().spawn(move || {
        if let Some(signal) = signals.forever().next() {
            let grace = Duration::from_millis(GRACE_MILLISECONDS.load(Ordering::Relaxed));
            thread::sleep(Duration::from_secs(1) + grace);
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

fn note_grace(limits: Limits) {
    GRACE_MILLISECONDS.fetch_max((limits.grace_seconds() * 1e3) as u64, Ordering::Relaxed);
}

impl Agent {
    fn report_running(&mut self) -> Result<(), Error> {
        let mut running = Vec::new();
        for (&stage, open) in &self.stages {
            let segments = open.iter().flat_map(|(pool, _)| pool.running());
            running.extend(segments.map(|(segment, seconds)| (stage, segment, seconds)));
        }
        let is_running = !running.is_empty();
        match std::mem::replace(&mut self.was_running, is_running) || is_running {
            true => self.hub.send(&ToEngine::Running(running)),
            false => Ok(()),
        }
    }

    fn handle(&mut self, message: ToAgent) -> Result<(), Error> {
        match message {
            ToAgent::Probe { gpus, opencl } => {
                self.in_background(move |_| {
                    let hardware = hetmr_kernels::backend::list(gpus, opencl);
                    Event::Message(ToEngine::Hardware(hardware))
                })?;
            }
            ToAgent::List { folder, glob } => {
                let list = self.options.list;
                self.in_background(move |events| match list(&from_home(folder), &glob) {
                    Ok((files, skipped)) => {
                        if let Some(phrase) = skipped {
                            events.send(Event::Message(ToEngine::Notice(phrase)));
                        }
                        let parts = files
                            .chunks(LISTED_MAX)
                            .map(|part| ToEngine::Listed(part.into()));
                        parts.for_each(|part| events.send(Event::Message(part)));
                        Event::Message(ToEngine::Listed(Vec::new()))
                    }
                    Err(reason) => failed(reason),
                })?;
            }
            ToAgent::Open { stage, device, job } if !self.stages.contains_key(&stage) => {
                self.stages.insert(stage, None);
                if let Some(lifeline) = self.lifeline.take_if(|_| job.problem.work().is_some()) {
                    // A machine with no shell can still work.
                    let _ = watchdog::start(lifeline, &self.options.scratch);
                }
                let semaphore = Arc::clone(
                    self.semaphore
                        .get_or_insert_with(|| Pool::semaphore(&device)),
                );
                note_grace(Limits::of(&job.problem));
                let options = self.options.clone();
                let place = Placement {
                    instructions: Arc::clone(self.instructions.entry(stage).or_default()),
                    scratch: options.scratch.join(stage.0.to_string()),
                    ..Placement::default()
                };
                self.in_background(move |events| {
                    open_stage((stage, *job), (device, semaphore), place, &options, events)
                })?;
            }
            ToAgent::Limits(stage, limits) => {
                note_grace(limits);
                lock(self.instructions.entry(stage).or_default()).limits = Some(limits);
            }
            ToAgent::Checkpoint(stage, segment, folder, files) => {
                let mut instructions = lock(self.instructions.entry(stage).or_default());
                instructions.checkpoints.insert(segment, (folder, files));
            }
            ToAgent::Watch { uuids, was_busy } => self.in_background(move |events| {
                let is_busy = |outcome| Event::Message(ToEngine::GpuBusy(outcome));
                let on_free = || events.send(is_busy(Ok(false)));
                is_busy(sharing::watch(&uuids, was_busy, on_free).map(|()| true))
            })?,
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
            ToAgent::Release(stage, lane) => {
                if let Some(Some((pool, _))) = self.stages.get(&stage) {
                    pool.release(lane);
                }
            }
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
        work: impl FnOnce(EventSender) -> Event + Send + 'static,
    ) -> std::io::Result<()> {
        let events = self.events.clone();
        thread::Builder::new().spawn(move || {
            let work = std::panic::AssertUnwindSafe(|| work(events.clone()));
            let event = std::panic::catch_unwind(work);
            events.send(event.unwrap_or_else(|_| failed("opening the device panicked".into())));
        })?;
        Ok(())
    }

    fn handle_event(&mut self, event: Event) -> Result<(), Error> {
        match event {
            Event::Message(message) => {
                if let ToEngine::Answer(stage, answer) = &message {
                    self.note_reply(*stage, answer.reply);
                }
                self.hub.send(&message)
            }
            Event::Opened(stage, pool, record) => {
                // Others may have finished the stage in the meantime.
                let Some(slot) = self.stages.get_mut(&stage) else {
                    return Ok(());
                };
                let layout = pool.layout;
                *slot = Some((pool, Process::clone(&record)));
                self.hub.send(&ToEngine::Ready {
                    stage,
                    layout,
                    record,
                })
            }
        }
    }

    fn note_reply(&mut self, stage: StageId, reply: Reply) {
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
        self.instructions.remove(&stage);
        let Some(Some((pool, record))) = self.stages.remove(&stage) else {
            return Ok(());
        };
        self.closing.extend(pool.close());
        self.hub.send(&ToEngine::Record(Box::new(record)))
    }

    fn leave(mut self) -> Result<(), Error> {
        while let Some(&stage) = self.stages.keys().next() {
            self.close(stage)?;
        }
        let began = Instant::now();
        while !self.closing.iter().all(JoinHandle::is_finished) && began.elapsed() < EXIT_WAIT {
            thread::sleep((began.elapsed() / 4).clamp(POLL_INTERVAL.start, POLL_INTERVAL.end));
            // The engine waits only for those that it hears from.
            self.hub.send(&ToEngine::Heartbeat {
                holding: Vec::new(),
            })?;
        }
        self.hub.send(&ToEngine::Goodbye)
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

fn failed(reason: String) -> Event {
    Event::Message(ToEngine::Failed { reason })
}

fn open_stage(
    (stage, job): (StageId, StageSpec),
    (device, semaphore): (Device, Arc<Semaphore>),
    mut place: Placement,
    options: &AgentOptions,
    events: EventSender,
) -> Event {
    use hetmr_kernels::Error::{Ineligible, Input};
    let progress = events.clone();
    let on_progress = Arc::new(move || progress.send(Event::Message(ToEngine::Fetching(stage))));
    let file_store = |manifest: &_| -> Arc<dyn FileStore> {
        match &options.file_service {
            Some(file_service) => Arc::new(RemoteStore::new(
                file_service,
                options.peer,
                manifest,
                on_progress.clone(),
            )),
            None => Arc::new(LocalStore {
                run_dir: job.run_dir.clone(),
                on_progress: on_progress.clone(),
            }),
        }
    };
    let watcher = |wrap: fn(String) -> ToEngine| -> Watcher {
        let events = events.clone();
        Arc::new(move |text| events.send(Event::Message(wrap(text.into()))))
    };
    place.watcher = job.watched.then(|| watcher(ToEngine::Trace));
    place.notices = Some(watcher(ToEngine::Notice));
    let updates = events.clone();
    place.updates = Some(Arc::new(move |update| {
        updates.send(Event::Message(ToEngine::Update(stage, update)))
    }));
    let opened = match open::open(&job, &device, file_store, place) {
        Ok(opened) => opened,
        Err(Ineligible(reason) | Input(reason)) => {
            return Event::Message(ToEngine::Declined { stage, reason });
        }
        Err(error) => return failed(error.to_string()),
    };
    let report = move |outcome: Result<_, String>| {
        let answered = |answer| Event::Message(ToEngine::Answer(stage, Box::new(answer)));
        events.send(outcome.map_or_else(failed, answered));
    };
    let pool = match Pool::start(opened, (job.shape, job.order), (&device, semaphore), report) {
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
    Event::Opened(stage, pool, Box::new(record))
}
