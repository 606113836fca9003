//! Runs a plan: the IO and the clock around the scheduler.

mod actions;
mod fleet;
mod messages;
mod signals;
mod solver;
mod stage;
mod start;
pub mod trial;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleet::Fleet;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::protocol::agent::StageId;
use hetmr_schemas::run::Status;
use hetmr_schemas::summary::Summary;
pub use signals::Signals;
use signals::Stop;
use solver::Solver;
use stage::Open;
pub use start::{Destination, LegOptions, Replay, run};

use crate::dag::Dag;
use crate::display::Terminal;
use crate::error::Exit;
use crate::inputs::{Project, Stage};
use crate::scheduler::{AgentId, Event};
use crate::store::{News, Store, Stored};
use crate::voice::{notice, say};
use crate::{Error, display::report, history};

/// How long agents get to answer their cancels when a run stops.
const STOP_GRACE_SECONDS: f64 = 0.5;
/// `--for` keeps this long for writing the record.
const CLOSING_SECONDS: f64 = 0.15;
/// The driver looks up at least this often, for the terminal's sake.
const WAIT_SECONDS_MAX: f64 = 0.1;

fn write_report(run: &Stored, plan: &Plan) {
    if let (Ok(()), Err(error)) = (run.dir.check_present(), report::write(run, Some(plan))) {
        say(&notice(&format!("the run has no report: {error}")));
    }
}

fn conclude(run: &Stored, plan: &Plan, options: &LegOptions, exit: Exit) -> (Summary, Exit) {
    let mut summary = run.summary(Some(plan));
    if let (Some(expected), Status::Complete) = (options.expected, summary.status) {
        let (mismatches, notices) = expected.check(run, plan.tolerance);
        summary.mismatches.extend(mismatches);
        notices.iter().for_each(|text| say(&notice(text)));
    }
    let exit = match summary.status {
        Status::Failed => Exit::Failed,
        Status::Complete if !summary.mismatches.is_empty() => Exit::Different,
        _ => exit,
    };
    (summary, exit)
}

struct Driver<'a> {
    project: &'a Project,
    options: LegOptions<'a>,
    dag: Dag,
    /// The stages that were prepared before any work, until they open.
    prepared: BTreeMap<String, Stage>,
    open: BTreeMap<StageId, Open<'a>>,
    /// The stages that have ended with no result, as those of a sample do.
    passed: BTreeSet<&'a str>,
    signals: Signals,
    fleet: Fleet,
    solver: Solver,
    store: Store,
    terminal: Terminal,
    /// Why the run is stopping, and until when it waits for answers.
    stopping: Option<(Stop, f64)>,
    /// When no message was last waiting.
    caught_up_seconds: f64,
}

impl Driver<'_> {
    fn now(&self) -> f64 {
        self.options.epoch.elapsed().as_secs_f64()
    }

    fn open_ids(&self) -> Vec<StageId> {
        self.open.keys().copied().collect()
    }

    /// Drives the run to whatever end, and leaves it on record. Fails only where the plan turned out
    /// to be unfit before anything had run.
    fn finish(mut self, notices: Vec<String>) -> Result<(Summary, Exit), Error> {
        let told = (notices.into_iter()).try_for_each(|notice| self.tell(News::Notice(notice)));
        let mapped = told.and_then(|()| self.map());
        let dismissed = self.stop_agents();
        let outcome = mapped.and_then(|stop| dismissed.map(|()| stop));
        let outcome = outcome.and_then(|stop| match stop {
            None => self.store.write_result().map(|()| None),
            stop => Ok(stop),
        });
        // That would be the cause of whatever else went wrong.
        let outcome = self.store.dir().check_present().and(outcome);
        let (status, ending, exit) = match &outcome {
            Ok(None) => (Status::Complete, None, Exit::Done),
            Ok(Some(stop)) => (Status::Stopped, Some(stop.reason().into()), stop.exit()),
            Err(error) => (Status::Failed, Some(error.to_string()), Exit::Failed),
        };
        if status == Status::Complete {
            self.fleet.cluster.complete();
        }
        self.terminal.clear();
        self.update_times();
        history::remember(&self.project.plan, &self.store);
        let run = self.store.end(status, ending);
        write_report(&run, &self.project.plan);
        match outcome {
            Err(error @ Error::Input(_)) if run.segments().1 == 0 => Err(error),
            _ => Ok(conclude(&run, &self.project.plan, &self.options, exit)),
        }
    }

    /// Returns when every stage has ended, or with the reason for stopping short.
    fn map(&mut self) -> Result<Option<Stop>, Error> {
        let limit_seconds = self.options.limit_seconds;
        let closing = CLOSING_SECONDS.min(limit_seconds / 10.0);
        let grace = STOP_GRACE_SECONDS.min(limit_seconds / 10.0);
        let (mut time_up, mut save_due) = (limit_seconds - closing - grace, 0.0);
        loop {
            self.advance_stages()?;
            if self.open.is_empty()
                && (self.project.plan.stages()).all(|stage| self.has_ended(stage.name))
            {
                return Ok(None);
            }
            let now = self.now();
            let is_idle = || self.open.values().all(|open| open.scheduler.is_idle());
            match (
                self.stopping,
                self.signals
                    .stop()
                    .or((now >= time_up).then_some(Stop::TimeUp)),
            ) {
                (Some((stop, until)), _) if is_idle() || now >= until => return Ok(Some(stop)),
                (None, Some(stop)) => {
                    if stop == Stop::Interrupt {
                        self.terminal.freeze();
                    }
                    self.stopping = Some((stop, now + grace));
                    self.feed_all(&Event::Stop)?;
                    continue;
                }
                _ => {}
            }
            if now >= save_due {
                save_due = now + (now / 10.0).clamp(1.0, 10.0);
                self.update_times();
                self.store.save()?;
                let reporting = report::seconds_for(self.store.dir()).min(limit_seconds / 10.0);
                time_up = limit_seconds - closing - grace - reporting;
            }
            self.refresh(now);
            let deadlines = self.open.values().map(|open| open.scheduler.deadline());
            let due = deadlines.fold(self.stopping.map_or(time_up, |(_, until)| until), f64::min);
            let timeout = Duration::from_secs_f64((due - self.now()).clamp(0.0, WAIT_SECONDS_MAX));
            self.fleet.wait(timeout)?;
            self.handle_events()?;
        }
    }

    fn refresh(&mut self, now: f64) {
        self.terminal.refresh(now, self.store.run(), |name| {
            let agent = AgentId(
                self.fleet
                    .members
                    .iter()
                    .position(|member| member.name == name)?,
            );
            let standings = self
                .open
                .values()
                .filter_map(|open| open.scheduler.standing(agent));
            standings.reduce(|x, y| (x.0.max(y.0), x.1.saturating_add(y.1)))
        });
    }

    fn update_times(&mut self) {
        self.store.leg.wall_seconds = self.now();
        for open in self.open.values_mut() {
            let epoch = open.scheduler.epoch();
            self.store
                .leg
                .tasks
                .extend(open.scheduler.progress().times(epoch));
        }
    }

    fn tell(&mut self, news: News) -> Result<(), Error> {
        let now = self.now();
        self.terminal.take(&news, now);
        self.store.take(news, now)
    }
}
