//! Checks a stored run: by reading it, by computing some of it again, or by running it anew.

mod compare;
mod record;
mod redo;

use std::path::Path;

use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::audit::Audit;
pub use redo::{Elsewhere, Outputs};

use crate::Error;
use crate::run_dir::RunDir;

/// `hetmr verify`. With `recompute`, that part of the answers is computed again, chosen by the seed.
pub fn verify(
    path: &Path,
    recompute: Option<(f64, u64)>,
    elsewhere: Elsewhere,
) -> Result<Audit, Error> {
    let mut audit = blank(path);
    let run = record::check(RunDir::damaged_or_not(path)?, &mut audit)?;
    if let (Some(run), Some((part, seed))) = (run, recompute) {
        redo::recompute(&run, part, seed, elsewhere, &mut audit)?;
    }
    audit.ok = audit.problems.is_empty();
    Ok(audit)
}

/// `hetmr reproduce`. The new run is kept in `out`; without that, only if it differs or a segment fails.
pub fn reproduce(
    path: &Path,
    out: Option<&Path>,
    elsewhere: Elsewhere,
    outputs: Outputs,
) -> Result<Audit, Error> {
    let mut audit = blank(path);
    if let Some(run) = record::check(RunDir::damaged_or_not(path)?, &mut audit)? {
        // The answer does not rest on whatever else was found amiss.
        audit.warnings.append(&mut audit.problems);
        audit.passed.clear();
        redo::reproduce(&run, out, elsewhere, outputs, &mut audit)?;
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
