//! Runs a plan: the IO and the clock around the scheduler.

mod fleet;
mod relay;
mod signals;
mod solver;

use std::path::Path;
use std::time::{Duration, Instant};

use fleet::Fleet;
use hetmr_schemas::dag::Phase;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::run::{AgentRun, Status};
use hetmr_schemas::shape::Shape;
use hetmr_schemas::summary::Summary;
use hetmr_schemas::wire::Job;
pub use signals::Signals;
use signals::Stop;
use solver::Solver;

use crate::dag::NodeId;
use crate::error::Exit;
use crate::plan::expect;
use crate::render::Terminal;
use crate::run_dir::{Lock, RunDir};
use crate::schedule::{AgentId, Event, Scheduler};
use crate::store::{News, Store, Stored, header_for};
use crate::{Error, history};

/// How long agents get to answer their cancels when a run stops.
const STOP_GRACE_SECONDS: f64 = 0.5;
/// `--for` keeps this long for writing the record.
const CLOSING_SECONDS: f64 = 0.15;
/// The driver looks up at least this often, for the terminal's sake.
const NAP_SECONDS_MAX: f64 = 0.1;

/// Where a run is kept.
pub enum Home<'a> {
    /// In a new directory: this one, or one under `runs/`.
    New(Option<&'a Path>),
    /// Where it was begun.
    Resumed(RunDir),
}

/// Runs `plan`, or what is left of it, for at most `limit_seconds` since `epoch`.
pub fn run(
    plan: &Plan,
    home: Home,
    epoch: Instant,
    limit_seconds: f64,
) -> Result<(Summary, Exit), Error> {
    let (out, earlier) = match home {
        Home::New(out) => (
            out.map(|out| RunDir::check_vacant(out).map(|()| out))
                .transpose()?,
            None,
        ),
        Home::Resumed(dir) => {
            let lock = Lock::take(&dir)?;
            let run = Stored::read(dir, Some(plan))?;
            run.check_continues(plan)?;
            if run.record.status == Status::Complete {
                return Ok(conclude(&run, plan, Exit::Done));
            }
            (None, Some((run, lock)))
        }
    };
    let fresh = header_for(plan)?;
    let pinned = earlier
        .as_ref()
        .map_or(&fresh, |(run, _)| &run.record.header);
    let job = Job {
        problem: plan.problem.clone(),
        // Whether segments may run twice is the plan's to change; the rest gives positions their meaning.
        shape: Shape {
            duplicates: fresh.shape.duplicates,
            ..pinned.shape.clone()
        },
        order: pinned.order,
    };
    let counted = earlier.as_ref().map(|(run, _)| run.tally.counted.clone());
    let scheduler = Scheduler::new(plan, &job.shape, counted.unwrap_or_default());

    // Agents come first, so that a plan which this machine cannot run leaves no directory behind.
    let signals = Signals::install()?;
    let mut fleet = Fleet::new(plan, job, &signals)?;
    let mut notices = if scheduler.is_complete() {
        Vec::new()
    } else {
        fleet.muster(&signals)?
    };
    let (mut run, lock) = match earlier {
        Some(earlier) => earlier,
        None => {
            let dir = RunDir::create(out, &plan.name)?;
            let lock = Lock::take(&dir)?;
            (Stored::read(dir, Some(plan))?, lock)
        }
    };
    notices.append(&mut run.notices);
    let store = Store::begin(run, lock, plan)?;
    let driver = Driver {
        terminal: Terminal::new(&plan.name, &store),
        solver: Solver::start(signals.bell.clone())?,
        plan,
        epoch,
        limit_seconds,
        signals,
        fleet,
        scheduler,
        store,
        stopping: None,
    };
    Ok(driver.finish(notices))
}

fn conclude(run: &Stored, plan: &Plan, exit: Exit) -> (Summary, Exit) {
    let summary = run.summary(Some(plan));
    let exit = match summary.status {
        Status::Failed => Exit::Failed,
        Status::Complete if !summary.mismatches.is_empty() => Exit::Different,
        _ => exit,
    };
    (summary, exit)
}

struct Driver<'a> {
    plan: &'a Plan,
    epoch: Instant,
    limit_seconds: f64,
    signals: Signals,
    fleet: Fleet,
    scheduler: Scheduler,
    solver: Solver,
    store: Store,
    terminal: Terminal,
    /// Why the run is stopping, and until when it waits for answers.
    stopping: Option<(Stop, f64)>,
}

impl Driver<'_> {
    fn now(&self) -> f64 {
        self.epoch.elapsed().as_secs_f64()
    }

    /// Drives the run to whatever end, and leaves it on record.
    fn finish(mut self, notices: Vec<String>) -> (Summary, Exit) {
        let mapped = self.begin(notices).and_then(|()| self.map());
        let dismissed = self.send_agents_home();
        let (status, ending, exit) = match mapped.and_then(|stop| dismissed.map(|()| stop)) {
            Ok(Some(stop)) => (Status::Stopped, Some(stop.reason().into()), stop.exit()),
            outcome => match outcome.and_then(|_| self.reduce_and_check()) {
                Ok(()) => (Status::Complete, None, Exit::Done),
                Err(error) => (Status::Failed, Some(error.to_string()), Exit::Failed),
            },
        };
        self.terminal.clear();
        self.stamp();
        history::remember(self.plan, &self.store);
        conclude(&self.store.end(status, ending), self.plan, exit)
    }

    fn begin(&mut self, notices: Vec<String>) -> Result<(), Error> {
        for notice in notices {
            self.tell(News::Notice(notice))?;
        }
        for at in 0..self.fleet.members.len() {
            let member = &self.fleet.members[at];
            let node = member.node;
            self.tell(News::Joined(Box::new(AgentRun {
                name: member.name.clone(),
                node: self.plan.nodes[node.0].name.clone(),
                device: member.device.clone(),
                ready_seconds: None,
                samples: Vec::new(),
                first_fit: None,
                fit: None,
            })))?;
            self.feed(Event::Started(AgentId(at), node))?;
        }
        (0..self.plan.nodes.len()).try_for_each(|at| self.feed(Event::Settled(NodeId(at))))
    }

    /// Returns when every segment has counted, or with the reason for stopping short.
    fn map(&mut self) -> Result<Option<Stop>, Error> {
        let closing = CLOSING_SECONDS.min(self.limit_seconds / 10.0);
        let grace = STOP_GRACE_SECONDS.min(self.limit_seconds / 10.0);
        let (time_up, mut save_due) = (self.limit_seconds - closing - grace, 0.0);
        while !self.scheduler.is_complete() {
            let now = self.now();
            match (
                self.stopping,
                self.signals
                    .stop()
                    .or((now >= time_up).then_some(Stop::TimeUp)),
            ) {
                (Some((stop, until)), _) if self.scheduler.is_idle() || now >= until => {
                    return Ok(Some(stop));
                }
                (None, Some(stop)) => {
                    if stop == Stop::Interrupt {
                        self.terminal.freeze();
                    }
                    self.stopping = Some((stop, now + grace));
                    self.feed(Event::Stop)?;
                    continue;
                }
                _ => {}
            }
            if now >= save_due {
                save_due = now + (now / 10.0).clamp(1.0, 10.0);
                self.stamp();
                self.store.save()?;
            }
            self.terminal
                .refresh(now, &self.store, |id| self.scheduler.standing(id));
            let due = self
                .scheduler
                .deadline()
                .min(self.stopping.map_or(time_up, |(_, until)| until));
            let nap = Duration::from_secs_f64((due - self.now()).clamp(0.0, NAP_SECONDS_MAX));
            self.fleet.launcher.wait(nap)?;
            self.relay()?;
        }
        Ok(None)
    }

    /// The engine's own tasks, as the DAG opens them.
    fn reduce_and_check(&mut self) -> Result<(), Error> {
        self.store.leg.left_seconds = None;
        let Some(reduce) = self.scheduler.progress().open(Phase::Reduce) else {
            return Err(Error::Run("the reduce never opened".into()));
        };
        let result =
            hetmr_kernels::workload(&self.plan.problem)?.finish(&self.store.tally().total)?;
        self.store.write_result(result.clone())?;
        let now = self.now();
        self.scheduler.progress().complete(reduce, now);
        if let Some(check) = self.scheduler.progress().open(Phase::Check) {
            self.store
                .leg
                .notices
                .extend(expect::mismatches(self.plan, &result));
            self.scheduler.progress().complete(check, now);
        }
        Ok(())
    }

    fn stamp(&mut self) {
        self.store.leg.wall_seconds = self.now();
        self.store.leg.tasks = self.scheduler.progress().times();
    }

    fn tell(&mut self, news: News) -> Result<(), Error> {
        let now = self.now();
        self.terminal.take(&news, now);
        self.store.take(news, now)
    }
}
