//! All that comes before the first lease. A plan that cannot run leaves no directory behind.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use hetmr_schemas::digest::sha256;
use hetmr_schemas::run::Status;
use hetmr_schemas::summary::Summary;

use super::{Driver, Fleet, Signals, Solver, conclude};
use crate::Error;
use crate::dag::Dag;
use crate::error::Exit;
use crate::launch::Setting;
use crate::project::{Project, Stage};
use crate::render::Terminal;
use crate::run_dir::{Lock, RunDir};
use crate::store::{Store, Stored};

/// Where a run is kept.
pub enum Home<'a> {
    /// In a new directory: this one, or one under `runs/`.
    New(Option<&'a Path>),
    /// Where it was begun.
    Resumed(Box<Stored>, Lock),
}

impl Home<'_> {
    /// Takes the lock of the run in `dir`, and reads it.
    pub fn resume(dir: RunDir) -> Result<Self, Error> {
        let lock = Lock::take(&dir)?;
        Ok(Self::Resumed(Box::new(Stored::read(dir)?), lock))
    }
}

/// How one leg of a run is to go.
pub struct Terms {
    /// When the process began.
    pub epoch: Instant,
    /// The leg ends within this long since then.
    pub limit_seconds: f64,
    /// Whether a resume may keep segments of another identity.
    pub accept_changes: bool,
}

/// Runs `project`, or what is left of it.
pub fn run(project: &Project, home: Home, terms: Terms) -> Result<(Summary, Exit), Error> {
    let plan = &project.plan;
    match home {
        Home::Resumed(run, lock) => {
            let is_changed = run.check_continues(project, terms.accept_changes)?;
            let has_ended = |stage: &str| run.has_ended(plan, stage);
            if run.record.status == Status::Complete
                && !is_changed
                && plan.stages().all(|stage| has_ended(stage.name))
            {
                return Ok(conclude(&run, plan, Exit::Done));
            }
            let stages = project.lone_stages()?;
            for stage in stages.values() {
                run.header_for(&stage.header)?;
            }
            project.preflight(has_ended)?;
            drive(project, stages, *run, lock, terms)
        }
        Home::New(out) => {
            out.map_or(Ok(()), RunDir::check_vacant)?;
            let stages = project.lone_stages()?;
            project.preflight(|_| false)?;
            let was_there = out.is_some_and(Path::exists);
            let dir = RunDir::create(out, &plan.name)?;
            let lock = Lock::take(&dir)?;
            let outcome =
                Stored::read(dir.clone()).and_then(|run| drive(project, stages, run, lock, terms));
            outcome.inspect_err(|_| dir.discard(was_there))
        }
    }
}

/// Fails only if nothing has run.
fn drive(
    project: &Project,
    prepared: BTreeMap<String, Stage>,
    mut run: Stored,
    lock: Lock,
    terms: Terms,
) -> Result<(Summary, Exit), Error> {
    let plan = &project.plan;
    if run.record.id.is_empty() {
        let seed = format!(
            "{:?} {} {:?}",
            std::time::SystemTime::now(),
            std::process::id(),
            run.dir.path()
        );
        run.record.id = sha256(seed.as_bytes())[..32].into();
    }
    // Before signals are caught, so that Ctrl-C ends a long copy.
    project.stow(&run.dir, run.record.legs.len())?;
    let signals = Signals::install()?;
    let setting = Setting {
        run_dir: std::path::absolute(run.dir.path())?,
        run_id: run.record.id.clone(),
        ..project.setting()
    };
    let has_work = |stage| {
        let segments = run.stage(stage).map(|record| record.header.shape.segments);
        segments != Some(run.needless(plan, stage).len())
    };
    let nodes = match plan.stages().any(|stage| has_work(stage.name)) {
        true => &plan.nodes[..],
        false => &[],
    };
    let mut fleet = Fleet::new(nodes, setting, &signals)?;
    let mut notices = project.warnings.clone();
    notices.extend(fleet.muster(&signals)?);
    notices.append(&mut run.notices);
    let store = Store::begin(run, lock, project)?;
    let driver = Driver {
        terminal: Terminal::new(project, store.dir()),
        solver: Solver::start(signals.bell.clone())?,
        dag: Dag::compile(plan),
        open: BTreeMap::new(),
        project,
        prepared,
        terms,
        signals,
        fleet,
        store,
        stopping: None,
    };
    driver.finish(notices)
}
