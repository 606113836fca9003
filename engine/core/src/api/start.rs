//! Starting and resuming a run.

use std::path::{Path, PathBuf};
use std::time::Instant;

use hetmr_schemas::span::Span;

use super::{Plan, StoredRun};
use crate::diff::{Expected, Ignore};
use crate::format::shell_word;
use crate::inputs::{Lookup, Project};
use crate::run::{self, Destination, LegOptions};
use crate::store::dir::{PLAN, RunDir};
use crate::{Error, Overrides, Run, Setup, plan};

/// How a run or a resume is to go.
#[derive(Debug, Clone, Default, clap::Args)]
#[non_exhaustive]
pub struct RunOptions {
    /// The run directory; by default, a new one under `runs/`.
    #[arg(skip)]
    pub out: Option<PathBuf>,
    /// Whether to continue the run in `out`, if there is one.
    #[arg(skip)]
    pub resume: bool,
    /// Whether to keep host names, user names and absolute paths out of the record.
    #[arg(skip)]
    pub anonymous: bool,
    /// Whether to send an event for each answer.
    #[arg(skip)]
    pub answer_events: bool,
    /// Stop within this time, such as 30s or 8h, and keep the work
    #[arg(long = "for", value_name = "DURATION")]
    pub limit: Option<Span>,
    /// When resuming, keep the finished segments even if a script or its arguments have changed
    #[arg(long)]
    pub accept_changes: bool,
    /// With `cache: true`, recompute everything instead of reusing earlier runs
    #[arg(long, conflicts_with = "from")]
    pub fresh: bool,
    /// With `cache: true`, reuse this run's answers in addition to those of neighbouring runs
    #[arg(long, value_name = "RUN")]
    pub from: Vec<PathBuf>,
    /// Exit with 1 if the result, within `tolerance`, or an output file differs from this run's
    #[arg(long, value_name = "RUN")]
    pub expect: Option<PathBuf>,
    /// Exclude matching output files, such as '*.log', from that comparison
    #[arg(long, value_name = "GLOB", requires = "expect")]
    pub ignore: Vec<String>,
}

/// Checks the runs of `--from`, and makes their paths absolute.
pub(super) fn named_runs(project: &Project, from: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let has_cache = project
        .plan
        .stages()
        .any(|it| it.problem.work().is_some_and(|work| work.cache));
    if !has_cache && !from.is_empty() {
        return Err(Error::Input(
            "--from needs a plan with `cache: true`".into(),
        ));
    }
    (from
        .iter()
        .map(|run| Ok(RunDir::open_damaged(run)?.path().canonicalize()?)))
    .collect()
}

impl Run<StoredRun> {
    /// Starts `plan`. [`Run::wait`] gives the run even if it has failed or was stopped, which its
    /// summary tells; an error means that nothing has run.
    pub fn start(plan: Plan, options: RunOptions, setup: &Setup) -> Result<Self, Error> {
        let destination = match &options.out {
            Some(out) if options.resume && RunDir::holds_a_run(out) => {
                Destination::resume(RunDir::existing(out)?)?
            }
            out => Destination::New(out.clone()),
        };
        Self::begin(plan, destination, options, None, setup)
    }

    /// Continues the run in `dir`, with its own plan unless `plan` is given.
    pub fn resume(
        dir: impl AsRef<Path>,
        plan: Option<&Path>,
        overrides: &Overrides,
        options: RunOptions,
        setup: &Setup,
    ) -> Result<Self, Error> {
        let (epoch, dir) = (Instant::now(), RunDir::existing(dir.as_ref())?);
        let own = dir.file(PLAN);
        if plan.is_none() && !own.exists() {
            return Err(Error::Input(format!(
                "{dir} has no {PLAN}: pass its plan with --plan"
            )));
        }
        let loaded = plan::load(plan.unwrap_or(&own), &overrides.sets)?;
        let destination = Destination::resume(dir)?;
        let earlier = match (&destination, plan) {
            (Destination::Resumed(run, _), None)
                if run.record.plan_is_cut && !run.is_finished() =>
            {
                let (dir, own) = (&run.dir, own.display());
                return Err(Error::Input(format!(
                    "{dir} is anonymous, so its {PLAN} omits the hosts and paths of its \
                     nodes: pass your plan with --plan, or resume without them with --plan {own}"
                )));
            }
            (Destination::Resumed(run, _), None) => run.record.legs.last().map(|it| &it.provenance),
            _ => None,
        };
        let edited = earlier.and_then(|it| it.plan.as_ref());
        let notice = edited.filter(|it| plan::is_edited(it)).map(|(path, _)| {
            format!(
                "{path} has been edited since the run read it, so the run continues with its stored \
                 copy; to use the edited plan, add `--plan {}`",
                shell_word(path)
            )
        });
        let lookup = earlier.map_or(Lookup::AsWritten, Lookup::AtOrigin);
        let project = Project::resolve(loaded, lookup)?;
        Self::begin(Plan { project, epoch }, destination, options, notice, setup)
    }

    fn begin(
        Plan { project, epoch }: Plan,
        destination: Destination,
        options: RunOptions,
        notice: Option<String>,
        setup: &Setup,
    ) -> Result<Self, Error> {
        let out = match &destination {
            Destination::Resumed(run, _) => Some(run.dir.path()),
            Destination::New(out) => out.clone(),
        };
        let open = |path| Expected::open(path, Ignore::new(&options.ignore)?, out.as_deref());
        let expected = options.expect.as_deref().map(open).transpose()?;
        let from = named_runs(&project, &options.from)?;
        Run::spawn(setup, move |context| {
            notice.into_iter().for_each(|text| context.notice(text));
            let project = project.list_on_nodes(context)?;
            let leg = LegOptions {
                epoch,
                anonymous: options.anonymous,
                fresh: options.fresh,
                from,
                expected: options.expect,
                replay: None,
                answer_events: options.answer_events,
                limit_seconds: options.limit.map_or(f64::INFINITY, |limit| limit.seconds()),
                accept_changes: options.accept_changes,
            };
            let (run, plan) = run::run(&project, destination, leg, context)?;
            let mut run = StoredRun::new(run, Some(plan));
            if let Some(expected) = expected {
                run.compare_with(&expected, context);
            }
            Ok(run)
        })
    }
}
