//! A run as its directory has it.

use std::path::{Path, PathBuf};

use hetmr_schemas::journal::Counted;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::run::{RunRecord, Status};
use hetmr_schemas::summary::Summary;

use crate::context::Context;
use crate::diff::Expected;
use crate::store::dir::{self, PLAN, REPORT, RunDir};
use crate::store::{Stored, journal};
use crate::{Error, Exit, plan};

/// A run that is complete, live, or was cut off at any point, as it was when it was opened.
pub struct StoredRun {
    run: Stored,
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
        let summary = run.summary(plan.as_ref());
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
