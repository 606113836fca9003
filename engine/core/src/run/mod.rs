//! Runs a plan: the IO and the clock around the scheduler.

mod actions;
mod allot;
mod apply;
mod commands;
mod environments;
mod fleet;
mod messages;
mod progress;
mod reuse;
mod solver;
mod stage;
mod start;
pub mod trial;
mod until;
mod updates;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fleet::Fleet;
use hetmr_schemas::event::Live;
use hetmr_schemas::plan::{Plan, StageRef};
use hetmr_schemas::protocol::agent::{Limits, StageId};
use hetmr_schemas::run::Status;
use solver::Solver;
use stage::Open;
pub use start::{Destination, LegOptions, Replay, run};

use crate::context::Context;
use crate::dag::Dag;
use crate::inputs::{Project, Stage};
use crate::scheduler::Event;
use crate::store::dir::JOURNAL;
use crate::store::{Store, Stored};
use crate::{Error, RunEvent, history};

/// How long agents get to answer their cancels when a run stops.
const STOP_GRACE_SECONDS: f64 = 0.5;
/// `--for` keeps this long for writing the record.
const CLOSING_SECONDS: f64 = 0.15;
/// And time for the client to read the journal for its report, as slowly as this.
const JOURNAL_BYTES_PER_SECOND: f64 = 20e6;
const PROGRESS_INTERVAL_SECONDS: f64 = 0.1;
const LIVE_INTERVAL_SECONDS: f64 = 0.5;

struct Driver<'a> {
    project: &'a Project,
    /// Holds those that `apply` has brought.
    projects: &'a typed_arena::Arena<Project>,
    /// What `live.json` first held.
    live: Live,
    options: LegOptions<'a>,
    dag: Dag,
    /// The stages that were prepared before any work, until they open.
    prepared: BTreeMap<String, Stage>,
    open: BTreeMap<StageId, Open<'a>>,
    /// The stages that have ended with no result, as those of a sample do.
    passed: BTreeSet<&'a str>,
    context: &'a Context,
    fleet: Fleet,
    solver: Solver,
    store: Store,
    /// Why the run is stopping, and until when it waits for answers.
    stopping: Option<(String, f64)>,
    /// Why the run stops once its running segments have finished.
    finishing: Option<String>,
    /// A stop waits until then for checkpoints that are being uploaded.
    saving_until_seconds: f64,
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
    fn finish(mut self, notices: Vec<String>) -> Result<(Stored, Plan), Error> {
        let told = (notices.into_iter()).try_for_each(|notice| self.notice(notice));
        let mapped = told.and_then(|()| self.map());
        if mapped.is_err() {
            // The run has failed already, so this may fail too.
            let _ = self.let_programs_save();
        }
        let dismissed = self.stop_agents();
        let outcome = mapped.and_then(|stop| dismissed.map(|()| stop));
        let outcome = outcome.and_then(|stop| match stop {
            None => self.store.write_result().map(|()| None),
            stop => Ok(stop),
        });
        // That would be the cause of whatever else went wrong.
        let outcome = self.store.dir().check_present().and(outcome);
        let (status, ending) = match &outcome {
            Ok(None) => (Status::Complete, None),
            Ok(Some(reason)) => (Status::Stopped, Some(reason.clone())),
            Err(error) => (Status::Failed, Some(error.to_string())),
        };
        if status == Status::Complete {
            self.fleet.cluster.complete();
        }
        self.update_times();
        history::remember(&self.project.plan, &self.store);
        let run = self.store.end(status, ending);
        let is_repeated = |it: StageRef| {
            it.problem
                .work()
                .is_some_and(|it| it.cache || it.table.is_some())
        };
        if run.record.status == Status::Complete
            && (self.options.replay.is_none() && self.project.plan.stages().any(is_repeated))
            && let Err(error) = run.dir.link_as_latest(&run.record.name)
        {
            self.context
                .notice(format!("cannot link to this run as the latest: {error}"));
        }
        self.context.emit(RunEvent::Ended);
        match outcome {
            Err(error @ Error::Input(_)) if run.segments().1 == 0 => Err(error),
            _ => Ok((run, self.project.plan.clone())),
        }
    }

    /// The longest `grace` of the open stages.
    fn grace_seconds(&self) -> f64 {
        let limits = self.open.values().map(|open| Limits::of(&open.job.problem));
        limits.map(Limits::grace_seconds).fold(0.0, f64::max)
    }

    fn is_idle(&self) -> bool {
        self.open.values().all(|open| open.scheduler.is_idle())
    }

    /// One segment's failure must not cost the others what they could save.
    fn let_programs_save(&mut self) -> Result<(), Error> {
        if self.grace_seconds() == 0.0 && self.open.values().all(|it| it.checkpoints.is_empty()) {
            return Ok(());
        }
        let until = self.now() + STOP_GRACE_SECONDS + self.grace_seconds();
        self.stopping = Some((String::new(), until));
        self.feed_all(&Event::Stop)?;
        while !self.is_idle() && self.now() < until.max(self.saving_until_seconds) {
            (self.fleet).wait(Duration::from_secs_f64(PROGRESS_INTERVAL_SECONDS))?;
            self.handle_events()?;
        }
        Ok(())
    }

    fn save_live(&self, now: f64) -> Result<(), Error> {
        self.store.save_live(Live {
            progress: self.progress(now),
            ..self.live.clone()
        })
    }

    /// Returns when every stage has ended, or with the reason for stopping short.
    fn map(&mut self) -> Result<Option<String>, Error> {
        let limit_seconds = self.options.limit_seconds;
        let closing = CLOSING_SECONDS.min(limit_seconds / 10.0);
        let grace = STOP_GRACE_SECONDS.min(limit_seconds / 10.0);
        let (mut time_up, mut save_due) = (limit_seconds - closing - grace, 0.0);
        let (mut progress_due, mut live_due) = (0.0, 0.0);
        loop {
            self.advance_stages()?;
            if self.open.is_empty()
                && (self.project.plan.stages()).all(|stage| self.has_ended(stage.name))
            {
                return Ok(None);
            }
            let now = self.now();
            let programs_grace = self.grace_seconds();
            let is_time_up = now >= time_up - programs_grace.min(limit_seconds / 2.0);
            let reason = (self.context.shared.stop.get().cloned())
                .or_else(|| is_time_up.then(|| "the time given by --for is up".into()))
                .or_else(|| self.finishing.clone().filter(|_| self.is_idle()));
            let end = |until: f64| until.max(self.saving_until_seconds).min(time_up + grace);
            match (&self.stopping, reason) {
                (Some((reason, until)), _) if self.is_idle() || now >= end(*until) => {
                    return Ok(Some(reason.clone()));
                }
                (None, Some(reason)) => {
                    self.stopping = Some((reason, now + grace + programs_grace));
                    self.feed_all(&Event::Stop)?;
                    continue;
                }
                _ => {}
            }
            if now >= save_due {
                self.update_times();
                self.store.save_in_background()?;
                save_due = now + (now / 10.0).clamp(1.0, 10.0);
                let journal = self.store.dir().file(JOURNAL).metadata();
                let reading = journal.map_or(0.0, |it| it.len() as f64 / JOURNAL_BYTES_PER_SECOND);
                time_up = limit_seconds - closing - grace - reading.min(limit_seconds / 10.0);
            }
            if now >= progress_due && self.context.wants_progress() {
                progress_due = now + PROGRESS_INTERVAL_SECONDS;
                self.context.emit(RunEvent::Progress(self.progress(now)));
            }
            if now >= live_due {
                live_due = now + LIVE_INTERVAL_SECONDS;
                self.save_live(now)?;
            }
            self.take_commands()?;
            let deadlines = self.open.values().map(|open| open.scheduler.deadline());
            let end = time_up + if self.stopping.is_some() { grace } else { 0.0 };
            let wait_seconds = deadlines.fold(end, f64::min) - self.now();
            let timeout =
                Duration::from_secs_f64(wait_seconds.clamp(0.0, PROGRESS_INTERVAL_SECONDS));
            self.fleet.wait(timeout)?;
            self.handle_events()?;
        }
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

    /// The record and the client get the same events, so they cannot disagree.
    fn emit(&mut self, event: RunEvent) -> Result<(), Error> {
        let recorded = self.store.record(&event);
        self.context.emit(event);
        recorded
    }

    fn notice(&mut self, text: String) -> Result<(), Error> {
        self.emit(RunEvent::Notice { text })
    }
}
