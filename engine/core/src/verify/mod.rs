//! Checks a stored run: by reading it, by computing some of it again, or by running it anew.

mod compare;
mod recompute;
mod record;

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::audit::Audit;

use crate::diff::Ignore;
use crate::store::dir::RunDir;
use crate::{Error, Overrides, Run, Setup, StoredRun};

/// Where and how a run is computed again.
#[derive(Debug, Clone, Default, clap::Args)]
#[non_exhaustive]
pub struct Recompute {
    /// A plan of the same problem, whose nodes and settings are used [default: this machine]
    #[arg(long)]
    pub plan: Option<PathBuf>,
    /// Changes to those settings.
    #[command(flatten)]
    pub overrides: Overrides,
}

/// What [`verify`] does beyond reading the run.
#[derive(Debug, Clone, Default, clap::Args)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// Recompute this percentage of the answers, on another kind of device if there is one
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    pub recompute: Option<f64>,
    /// The random seed that selects those answers [default: a new one each time]
    #[arg(long, requires = "recompute")]
    pub seed: Option<u64>,
    /// Where they are computed.
    #[command(flatten)]
    pub with: Recompute,
}

/// How [`reproduce`] compares, and what it keeps.
#[derive(Debug, Clone, Default, clap::Args)]
#[non_exhaustive]
pub struct ReproduceOptions {
    /// Keep the new run here [default: keep it only if it differs, or a segment fails]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Exit with 1 if output files differ too
    #[arg(long)]
    pub outputs: bool,
    /// Ignore matching output files, such as '*.log'
    #[arg(long, value_name = "GLOB")]
    pub ignore: Vec<String>,
    /// Where it is computed.
    #[command(flatten)]
    pub with: Recompute,
}

/// A percentage, as a part of one.
fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').trim().parse::<f64>().ok();
    let number = number.filter(|&number| number > 0.0 && number <= 100.0);
    (number.map(|it| it / 100.0)).ok_or("expected more than 0% and at most 100%, such as 1%")
}

impl StoredRun {
    /// Checks its record and files, and computes nothing.
    pub fn verify(&self) -> Result<Audit, Error> {
        verify(self.path(), VerifyOptions::default(), &Setup::default())?.wait()
    }
}

/// Starts checking the run at `path`, even one that is too damaged to be opened.
pub fn verify(
    path: impl Into<PathBuf>,
    options: VerifyOptions,
    setup: &Setup,
) -> Result<Run<Audit>, Error> {
    let (path, with) = (path.into(), options.with);
    if options.recompute.is_none() && (with.plan.is_some() || !with.overrides.sets.is_empty()) {
        return Err(Error::Input(
            "--plan and --set apply only with --recompute".into(),
        ));
    }
    // Whoever made the run must not be able to foresee the sample.
    let seed = (options.seed).unwrap_or_else(|| RandomState::new().hash_one(()) >> 32);
    Run::spawn(setup, move |context| {
        let mut audit = blank(&path);
        let run = record::check(RunDir::open_damaged(&path)?, &mut audit)?;
        if let (Some(run), Some(part)) = (run, options.recompute) {
            recompute::recompute(&run, part, seed, &with, &mut audit, context)?;
        }
        audit.ok = audit.problems.is_empty();
        Ok(audit)
    })
}

/// Starts running the complete run at `path` again from its directory alone, to compare the two.
pub fn reproduce(
    path: impl Into<PathBuf>,
    options: ReproduceOptions,
    setup: &Setup,
) -> Result<Run<Audit>, Error> {
    let (path, ignore) = (path.into(), Ignore::new(&options.ignore)?);
    // Links and `..` are followed as far as the path exists.
    let real = |path: &Path| {
        let whole = std::path::absolute(path).ok()?;
        whole.ancestors().find_map(|part| part.canonicalize().ok())
    };
    if let (Some(out), Ok(run)) = (options.out.as_deref().and_then(real), path.canonicalize())
        && out.starts_with(run)
    {
        return Err(Error::Input(
            "--out must be outside the original run, which is never modified".into(),
        ));
    }
    Run::spawn(setup, move |context| {
        let mut audit = blank(&path);
        if let Some(run) = record::check(RunDir::open_damaged(&path)?, &mut audit)? {
            // The answer does not depend on whatever else was found wrong.
            audit.warnings.append(&mut audit.problems);
            audit.passed.clear();
            recompute::reproduce(&run, &options, ignore, &mut audit, context)?;
        }
        audit.ok = audit.problems.is_empty();
        Ok(audit)
    })
}

fn blank(path: &Path) -> Audit {
    Audit {
        version: FORMAT_VERSION,
        run_dir: path.display().to_string(),
        ..Audit::default()
    }
}
