//! `hetmr diff`: compares plans and runs by meaning. It runs no program of a plan's, starts no
//! agent, and knows no key by name beyond those that storing a plan rewrites.

pub mod answer;
mod base;
mod changes;
mod git;
mod ignore;
mod runs;
mod side;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub use answer::Expected;
use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::diff::{Diff, Names, Pair};
pub use ignore::Ignore;
use side::Side;

use crate::Error;
use crate::cache::{self, EarlierRuns};
use crate::inputs::Project;
use crate::store::dir::RUNS;

/// What [`diff`] compares, and what counts as a failure.
#[derive(Debug, Clone, Default, clap::Args)]
#[non_exhaustive]
pub struct DiffOptions {
    /// A plan or a run directory
    #[arg(value_name = "A")]
    pub first: PathBuf,
    /// The plan or run directory to compare it with
    #[arg(
        value_name = "B",
        required_unless_present = "base",
        conflicts_with = "base"
    )]
    pub second: Option<PathBuf>,
    /// Compare plan A and its inputs with their versions at this commit
    #[arg(long, value_name = "GITREF")]
    pub base: Option<String>,
    /// Exit with 1 if anything has changed
    #[arg(long)]
    pub exit_code: bool,
    /// Exit with 1 on a change of this class, or if the answer can change; with `answer`, only if
    /// the results or the output files of two runs differ
    #[arg(long, value_name = "CLASS", value_parser = ["answer", "result", "schedule", "check"])]
    pub fail_on: Option<String>,
    /// Ignore matching output files, such as '*.log'
    #[arg(long, value_name = "GLOB")]
    pub ignore: Vec<String>,
}

/// Compares two plans or runs by meaning.
pub fn diff(options: &DiffOptions) -> Result<Diff, Error> {
    let first = &options.first;
    let sides = match (&options.base, &options.second) {
        (Some(_), _) if first.is_dir() => {
            let first = first.display();
            return Err(Error::Input(format!(
                "--base takes a plan, and {first} is a folder"
            )));
        }
        (Some(reference), _) => Pair {
            after: Side::open(first)?,
            before: base::side(reference, first)?,
        },
        (None, second) => Pair {
            before: Side::open(first)?,
            after: Side::open(second.as_ref().unwrap_or(first))?,
        },
    };
    if options.fail_on.as_deref() == Some("answer") {
        for side in [&sides.before, &sides.after] {
            answer::check_complete(side.run.as_ref().ok_or_else(|| {
                Error::Input(format!(
                    "--fail-on answer compares two runs, and {} is a plan; \
                     `hetmr run PLAN --expect RUN` runs a plan and compares its answer",
                    side.label
                ))
            })?)?;
        }
    }
    Ok(compare(&sides, &Ignore::new(&options.ignore)?))
}

/// How a live run would change.
pub(crate) fn of_projects(before: &Project, after: &Project) -> Diff {
    let sides = Pair {
        before: Side::of_project("the run", before),
        after: Side::of_project("the new plan", after),
    };
    Diff {
        version: FORMAT_VERSION,
        sides: sides.map(|side| side.label.clone()),
        same_result: before.identity == after.identity,
        changes: changes::of_keys(&sides),
        tasks: Names::default(),
        predicted_seconds: Pair::default(),
        runs: None,
        cache: Default::default(),
        notices: Vec::new(),
    }
}

fn compare(sides: &Pair<Side>, ignore: &Ignore) -> Diff {
    let mut notices = [&*sides.before.notices, &sides.after.notices].concat();
    let runs = runs::compare(sides, ignore, &mut notices);
    let named = sides.before.run.iter().map(|run| run.dir.path());
    let earlier = EarlierRuns::find(&Path::new(RUNS).join("new"), named, None);
    let forecast = (sides.after.project.as_ref()).map(|it| cache::forecast(it, &earlier));
    let cache = forecast.unwrap_or(Ok(Vec::new())).unwrap_or_else(|error| {
        notices.push(format!(
            "cannot tell which items would be computed: {error}"
        ));
        Vec::new()
    });
    Diff {
        cache,
        version: FORMAT_VERSION,
        sides: sides.map(|side| side.label.clone()),
        same_result: sides.before.identity == sides.after.identity,
        changes: changes::of_keys(sides),
        tasks: changes::of_tasks(sides.map(Side::graph)),
        predicted_seconds: match runs {
            None => sides.map(Side::predicted_seconds),
            Some(_) => Pair::default(),
        },
        runs,
        notices,
    }
}

impl DiffOptions {
    /// Whether `diff` has a change that `exit_code` or `fail_on` watches for.
    pub fn fails(&self, diff: &Diff) -> bool {
        let answers = diff
            .runs
            .as_ref()
            .map(|runs| (runs.same_answer, runs.same_outputs));
        let (results_differ, outputs_differ) = answers.map_or((false, false), |it| {
            (it.0 == Some(false), it.1 == Some(false))
        });
        let can_differ = results_differ || !diff.same_result;
        (self.exit_code && (can_differ || outputs_differ || !diff.changes.is_empty()))
            || match self.fail_on.as_deref() {
                Some("answer") => results_differ || outputs_differ,
                // Whoever watches a lesser class would not want another result to pass.
                Some(class) => {
                    can_differ || diff.changes.iter().any(|it| it.class.to_string() == class)
                }
                None => false,
            }
    }
}

/// The names that only one side has, and those whose things are unlike.
fn names<T: PartialEq>(sides: &Pair<BTreeMap<&str, T>>) -> Names {
    let mut names = Names::default();
    for &name in BTreeSet::from_iter(sides.before.keys().chain(sides.after.keys())) {
        match (sides.before.get(name), sides.after.get(name)) {
            (None, _) => names.added.push(name.into()),
            (_, None) => names.removed.push(name.into()),
            (before, after) if before != after => names.changed.push(name.into()),
            _ => {}
        }
    }
    names
}
