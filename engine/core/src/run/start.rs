//! All that comes before the first lease. A plan that cannot run leaves no directory behind.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Instant;

use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::digest::sha256;
use hetmr_schemas::event::{Live, Progress};
use hetmr_schemas::plan::Plan;
use hetmr_schemas::run::Status;

use super::{Driver, Fleet, Solver};
use crate::context::Context;
use crate::dag::Dag;
use crate::inputs::{Project, Stage};
use crate::launch::LaunchOptions;
use crate::store::dir::{LOGS, Lock, PLAN, RunDir};
use crate::store::{Redactor, Store, Stored};
use crate::{Error, RunEvent};

/// Where a run is kept.
pub enum Destination {
    /// In a new directory: this one, or one under `runs/`.
    New(Option<PathBuf>),
    /// Where it was begun.
    Resumed(Box<Stored>, Lock),
}

impl Destination {
    /// Takes the lock of the run in `dir`, and reads it.
    pub fn resume(dir: RunDir) -> Result<Self, Error> {
        let lock = Lock::take(&dir)?;
        Ok(Self::Resumed(Box::new(Stored::read(dir)?), lock))
    }
}

/// How one leg of a run is to go.
pub struct LegOptions<'a> {
    /// When the plan began to be read.
    pub epoch: Instant,
    /// The leg ends within this long since then.
    pub limit_seconds: f64,
    /// Whether a resume may keep segments of another identity.
    pub accept_changes: bool,
    /// Whether a new run keeps host names, user names and absolute paths out of its record.
    pub anonymous: bool,
    pub answer_events: bool,
    /// Whether to reuse no answer of an earlier run.
    pub fresh: bool,
    /// Runs to reuse answers of, besides those beside this one; absolute.
    pub from: Vec<PathBuf>,
    /// The run that this one will be compared with, and so must not reuse.
    pub expected: Option<PathBuf>,
    pub replay: Option<Replay<'a>>,
}

/// An earlier run that this one follows, in its order and within its answers.
pub struct Replay<'a> {
    pub run: &'a Stored,
    /// The positions of each, by stage.
    pub answers: BTreeMap<String, Vec<Range<u64>>>,
    /// Whether just those are computed. Stages then take their inputs from the earlier run, and
    /// have no result.
    pub is_sample: bool,
}

impl<'a> LegOptions<'a> {
    /// The earlier run, if this one computes a sample of it.
    pub(super) fn sampled(&self) -> Option<&'a Stored> {
        self.replay
            .as_ref()
            .filter(|replay| replay.is_sample)
            .map(|replay| replay.run)
    }
}

/// Runs `project`, or what is left of it. Gives the run, and the plan that it has ended with.
pub fn run(
    project: &Project,
    destination: Destination,
    options: LegOptions,
    context: &Context,
) -> Result<(Stored, Plan), Error> {
    let plan = &project.plan;
    match destination {
        Destination::Resumed(mut run, lock) => {
            if options.anonymous && !run.record.anonymous && !run.record.legs.is_empty() {
                return Err(Error::Input(
                    "--anonymous cannot be added to an existing run".into(),
                ));
            }
            run.find_losses(plan);
            run.dir.remove_temporary_files();
            let is_changed = run.check_continues(project, options.accept_changes)?;
            if options.accept_changes {
                let found = if is_changed {
                    "keeps the finished segments of the changed problem"
                } else {
                    "finds no change"
                };
                // Notices are stored.
                let sources = project
                    .sources()
                    .filter(|_| !run.record.anonymous && !options.anonymous);
                let sources = sources.map(|from| format!("; {from}"));
                (run.notices).push(format!(
                    "--accept-changes {found}{}",
                    sources.unwrap_or_default()
                ));
            }
            let has_ended = |stage: &str| run.has_ended(plan, stage);
            if run.record.status == Status::Complete
                && !is_changed
                && run.dir.file(PLAN).exists()
                && plan.stages().all(|stage| has_ended(stage.name))
            {
                run.notices.iter().for_each(|text| context.notice(text));
                return Ok((*run, plan.clone()));
            }
            let stages = project.independent_stages()?;
            for stage in stages.values() {
                run.header_for(&stage.header)?;
            }
            project.preflight(has_ended)?;
            drive(project, stages, *run, lock, options, context)
        }
        Destination::New(out) => {
            let out = out.as_deref();
            out.map_or(Ok(()), RunDir::check_empty)?;
            let stages = project.independent_stages()?;
            project.preflight(|_| false)?;
            let was_there = out.is_some_and(Path::exists);
            let dir = RunDir::create(out, &plan.name)?;
            let lock = Lock::take(&dir)?;
            let outcome = Stored::read(dir.clone())
                .and_then(|run| drive(project, stages, run, lock, options, context));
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
    options: LegOptions,
    context: &Context,
) -> Result<(Stored, Plan), Error> {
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
    run.record.anonymous |= options.anonymous;
    run.record.fresh = options.fresh || (run.record.fresh && options.from.is_empty());
    for path in options.from.iter().filter(|_| !run.record.anonymous) {
        let path = path.to_string_lossy().into_owned();
        run.record.from.retain(|other| *other != path);
        run.record.from.push(path);
    }
    if options.sampled().is_none() {
        project.copy_inputs(&run.dir, run.record.legs.len())?;
    }
    // The log names machines and paths.
    if !run.record.anonymous {
        context.log.open(&run.dir.file(LOGS));
    }
    context.emit(RunEvent::Launching);
    let live = Live {
        version: FORMAT_VERSION,
        engine: format!("{:016x}", hetmr_agents::transport::random()?),
        name: plan.name.clone(),
        host: if run.record.anonymous {
            String::new()
        } else {
            hetmr_agents::machine::host()
        },
        pid: std::process::id(),
        progress: Progress::default(),
    };
    run.dir.write_live(&live);
    let engine = live.engine.clone();
    context.emit(RunEvent::Live { engine });
    let launch = LaunchOptions {
        run_dir: run.dir.anchor().into(),
        run_id: run.record.id.clone(),
        ..project.launch_options()
    };
    let has_work = |stage| {
        run.stage(stage).is_none_or(|record| {
            let may_be_retracted = run.lost.contains_key(stage) || record.built_on.is_some();
            may_be_retracted
                || record.header.shape.segments != run.done_positions(plan, stage).len()
        })
    };
    let nodes = match plan.stages().any(|stage| has_work(stage.name)) {
        true => &plan.nodes[..],
        false => &[],
    };
    let mut fleet = Fleet::new(nodes, launch, context)?;
    fleet.drained.clone_from(&run.record.drained);
    fleet.hides_machines = run.record.anonymous;
    let unended = plan
        .stages()
        .filter(|it| has_work(it.name) || !run.has_ended(plan, it.name));
    fleet.problems = unended
        .map(|it| (it.name.into(), it.problem.clone()))
        .collect();
    let mut notices = project.warnings.clone();
    let redactor = match run.record.anonymous {
        true => Redactor::over(project, &run.dir),
        false => Redactor::default(),
    };
    if redactor.is_on() {
        let telling = project
            .identity
            .iter()
            .filter(|(_, value)| redactor.would_change(&value.to_string()));
        notices.extend(telling.map(|(key, _)| {
            format!("{key} affects the result, so the name or path in it is stored unchanged")
        }));
    }
    notices.extend(fleet.start_required(context)?);
    (fleet.check_stages()).inspect_err(|_| notices.iter().for_each(|text| context.notice(text)))?;
    notices.append(&mut run.notices);
    let stays = |name| format!("{name} is still drained; `hetmr undrain` brings it back");
    notices.extend(run.record.drained.iter().map(stays));
    let mut store = Store::begin(run, lock, project, redactor)?;
    // Until this is written, the run cannot be shown.
    store.save()?;
    context.emit(RunEvent::Started {
        name: plan.name.clone(),
        dir: store.dir().path(),
        arguments: project.arguments.clone(),
        is_built_in: plan.stages().all(|stage| stage.problem.work().is_none()),
    });
    context.emit(RunEvent::OnEnd(project.on_end()));
    let projects = typed_arena::Arena::new();
    let driver = Driver {
        projects: &projects,
        live,
        finishing: None,
        saving_until_seconds: 0.0,
        solver: Solver::start(context.shared.waker.clone())?,
        dag: Dag::compile(plan),
        open: BTreeMap::new(),
        passed: BTreeSet::new(),
        project,
        prepared,
        options,
        context,
        fleet,
        store,
        stopping: None,
        caught_up_seconds: 0.0,
    };
    driver.finish(notices)
}
