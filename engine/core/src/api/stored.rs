//! A run as its directory has it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hetmr_schemas::journal::Counted;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::run::{RunRecord, Status};
use hetmr_schemas::summary::Summary;

use crate::context::Context;
use crate::diff::Expected;
use crate::format::in_stage;
use crate::store::dir::{self, Lock, PLAN, REPORT, RunDir};
use crate::store::{Stored, journal};
use crate::{Error, Exit, plan};

/// A run that is complete, live, or was cut off at any point, as it was when it was opened.
pub struct StoredRun {
    pub(super) run: Stored,
    plan: Option<Plan>,
    summary: Summary,
}

impl StoredRun {
    /// Reads the run at `path`. It runs nothing and follows no link, so the run may be a stranger's.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let run = Stored::observe(RunDir::open_untrusted(path.as_ref())?)?;
        let plan = plan::load(&run.dir.file(PLAN), &[]).ok();
        Ok(Self::new(run, plan.map(|loaded| loaded.plan)))
    }

    pub(super) fn new(run: Stored, plan: Option<Plan>) -> Self {
        let mut summary = run.summary(plan.as_ref());
        if summary.status == Status::Running {
            let live = super::peek::live(&run.dir.path());
            summary.running = live.map_or(Vec::new(), |live| live.progress.running);
        }
        Self { run, plan, summary }
    }

    /// Adds to the mismatches of a complete run.
    pub(super) fn compare_with(&mut self, expected: &Expected, context: &Context) {
        if let (Status::Complete, Some(plan)) = (self.summary.status, &self.plan) {
            let (mismatches, notices) = expected.check(&self.run, plan.tolerance);
            self.summary.mismatches.extend(mismatches);
            notices.into_iter().for_each(|text| context.notice(text));
        }
    }

    /// Its status, result and agents, as `hetmr run --json` prints them.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The exit code of a `hetmr run` that ends so.
    pub fn exit(&self) -> Exit {
        match self.summary.status {
            Status::Complete if self.summary.mismatches.is_empty() => Exit::Done,
            Status::Complete => Exit::Different,
            Status::Failed => Exit::Failed,
            Status::Running | Status::Stopped => Exit::Stopped,
        }
    }

    /// Its `run.json`.
    pub fn record(&self) -> &RunRecord {
        &self.run.record
    }

    /// Its plan, unless that cannot be read.
    pub fn plan(&self) -> Option<&Plan> {
        self.plan.as_ref()
    }

    /// What was found damaged.
    pub fn notices(&self) -> &[String] {
        &self.run.notices
    }

    /// Where it is now; or where it was, if it has been removed.
    pub fn path(&self) -> PathBuf {
        self.run.dir.path()
    }

    /// Calls `visit` with each answer in its journal, in the order in which they came.
    pub fn for_each_answer(&self, visit: impl FnMut(Counted)) -> Result<(), Error> {
        journal::read(&self.run.dir, visit).map(drop)
    }

    /// The stage and the number of each segment that has failed after all retries.
    pub fn failed_segments(&self) -> BTreeSet<(String, u64)> {
        let failures = self.run.tallies.values().flat_map(|it| it.failed.values());
        failures.map(|it| (it.stage.clone(), it.segment)).collect()
    }

    /// The segment that has `item`, in `stage` or in each stage that has such an item. With no item,
    /// this only checks that the stage has begun.
    pub fn segments_of(
        &self,
        stage: Option<&str>,
        item: Option<u64>,
    ) -> Result<BTreeSet<(String, u64)>, Error> {
        let (mut found, mut names, mut ranges) = (BTreeSet::new(), Vec::new(), Vec::new());
        for record in &self.run.record.stages {
            let (name, segments) = (&record.header.stage, record.header.shape.segments);
            names.extend((!name.is_empty()).then_some(&**name));
            if stage.is_some_and(|stage| stage != name) {
                continue;
            }
            let keys = (self.plan.iter()).find_map(|it| it.stages().find(|it| it.name == name));
            let work = keys.and_then(|keys| keys.problem.work());
            let size = work.map_or(1, |work| work.segment()).max(1);
            let items = work.and_then(|work| work.items.filter(|_| work.each.is_none()));
            let (first, count) = items.map_or((0, segments.saturating_mul(size)), |it| it.span());
            let offset = item.and_then(|it| it.checked_sub(first).filter(|&it| it < count));
            found.extend(offset.map(|offset| (name.clone(), offset / size)));
            ranges.push(in_stage(
                name,
                &format!("{first} to {}", (first + count).saturating_sub(1)),
            ));
        }
        match (stage, item) {
            (Some(stage), _) if ranges.is_empty() => Err(Error::Input(format!(
                "no stage `{stage}` has started; the run has {}",
                if names.is_empty() {
                    "no stages".into()
                } else {
                    names.join(", ")
                }
            ))),
            (_, Some(item)) if found.is_empty() => Err(Error::Input(format!(
                "there is no item {item}; the items are {}",
                ranges.join("; ")
            ))),
            _ => Ok(found),
        }
    }

    /// Deletes its directory, unless it is live. No link is followed.
    pub fn delete(self) -> Result<(), Error> {
        let (_lock, path) = (Lock::take(&self.run.dir)?, self.path());
        self.run.dir.check_present()?;
        let failed = |error| Error::Run(format!("cannot delete {}: {error}", path.display()));
        self.run.dir.unlink_as_latest(&self.run.record.name);
        std::fs::remove_dir_all(&path).map_err(failed)
    }

    /// Whether its directory is still there, and has no `report.html`.
    pub fn lacks_report(&self) -> bool {
        self.run.dir.check_present().is_ok() && !self.run.dir.file(REPORT).exists()
    }

    /// Stores `page` as its `report.html`. That is not synced, since it can be made again.
    pub fn save_report(&self, page: &str) -> Result<PathBuf, Error> {
        let path = self.run.dir.file(REPORT);
        dir::replace(&path, page, false).map_err(Error::writing(&path))?;
        Ok(path)
    }
}
