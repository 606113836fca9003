//! A plan that is ready to run.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::summary::{CacheForecast, Outline};

use crate::cache::{self, EarlierRuns};
use crate::dag::Dag;
use crate::format::in_stage;
use crate::inputs::Project;
use crate::run::trial;
use crate::store::dir::RUNS;
use crate::{Error, Overrides, Run, RunOptions, Setup, Trial, TryOptions, history};

/// A valid plan whose inputs have been found and hashed.
pub struct Plan {
    pub(super) project: Project,
    /// When loading began. A run's times count from then.
    pub(super) epoch: Instant,
}

impl Plan {
    /// Reads the plan at `path`. It runs no program, and needs no GPU, node or secret.
    pub fn load(path: impl AsRef<Path>, overrides: &Overrides) -> Result<Self, Error> {
        let epoch = Instant::now();
        let project = Project::load(path.as_ref(), &overrides.sets)?;
        Ok(Self { project, epoch })
    }

    pub(crate) fn into_project(self) -> Project {
        self.project
    }

    /// Its keys, with their defaults filled in.
    pub fn keys(&self) -> &hetmr_schemas::plan::Plan {
        &self.project.plan
    }

    /// What is probably not as its author meant it.
    pub fn warnings(&self) -> &[String] {
        &self.project.warnings
    }

    /// Reads its inputs as a run would. Gives its tasks, the likely split and time, and notices.
    pub fn outline(&self) -> Result<(Outline, Vec<String>), Error> {
        let (plan, mut sizes, mut notices) = (self.keys(), BTreeMap::new(), Vec::new());
        for (name, stage) in self.project.independent_stages()? {
            notices.extend(
                stage
                    .workload
                    .notices()
                    .iter()
                    .map(|it| in_stage(&name, it)),
            );
            sizes.insert(name, stage.header.shape.segments);
        }
        let segments = |stage: &str| sizes.get(stage).copied();
        let outline = Outline {
            version: FORMAT_VERSION,
            identity: self.project.identity.clone(),
            segments: (plan.stages()).try_fold(0u64, |sum, stage| {
                Some(sum.saturating_add(segments(stage.name)?))
            }),
            graph: Dag::compile(plan).export(),
            prediction: history::predict(plan, segments),
            name: plan.name.clone(),
            cache: Vec::new(),
        };
        Ok((outline, notices))
    }

    /// How many items a run with these `options` would compute, for each stage that has `cache`.
    pub fn cache_forecast(&self, options: &RunOptions) -> Result<Vec<CacheForecast>, Error> {
        let out = options.out.clone().unwrap_or(Path::new(RUNS).join("new"));
        let from = super::start::named_runs(&self.project, &options.from)?;
        cache::forecast(
            &self.project,
            &EarlierRuns::find(&out, from, options.expect.as_deref()),
        )
    }

    /// Starts one segment on a real agent, with no run directory. Its output comes as events.
    pub fn try_segment(self, options: TryOptions, setup: &Setup) -> Result<Run<Trial>, Error> {
        Run::spawn(setup, move |context| {
            trial::run(&self.project.list_on_nodes(context)?, &options, context)
        })
    }
}
