//! Checks a stored run: by reading it, by computing some of it again, or by running it anew.

mod compare;
mod recompute;
mod record;

use std::path::Path;

use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::audit::Audit;
pub use recompute::{Outputs, Overrides};

use crate::Error;
use crate::store::dir::RunDir;

/// `hetmr verify`. With `recompute`, that part of the answers is computed again, chosen by the seed.
pub fn verify(
    path: &Path,
    recompute: Option<(f64, u64)>,
    overrides: Overrides,
) -> Result<Audit, Error> {
    let mut audit = blank(path);
    let run = record::check(RunDir::open_damaged(path)?, &mut audit)?;
    if let (Some(run), Some((part, seed))) = (run, recompute) {
        recompute::recompute(&run, part, seed, overrides, &mut audit)?;
    }
    audit.ok = audit.problems.is_empty();
    Ok(audit)
}

/// `hetmr reproduce`. The new run is kept in `out`; without that, only if it differs or a segment fails.
pub fn reproduce(
    path: &Path,
    out: Option<&Path>,
    overrides: Overrides,
    outputs: Outputs,
) -> Result<Audit, Error> {
    let mut audit = blank(path);
    if let Some(run) = record::check(RunDir::open_damaged(path)?, &mut audit)? {
        // The answer does not rest on whatever else was found amiss.
        audit.warnings.append(&mut audit.problems);
        audit.passed.clear();
        recompute::reproduce(&run, out, overrides, outputs, &mut audit)?;
    }
    audit.ok = audit.problems.is_empty();
    Ok(audit)
}

fn blank(path: &Path) -> Audit {
    Audit {
        version: FORMAT_VERSION,
        run_dir: path.display().to_string(),
        ..Audit::default()
    }
}
