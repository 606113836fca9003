//! `hetmr verify` and `hetmr reproduce`.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use hetmr_schemas::audit::Audit;

use super::args::AuditOptions;
use crate::error::Exit;
use crate::verify::{self, Outputs, Overrides};
use crate::voice::print;
use crate::{Error, display, store::dir};

pub(super) fn verify(
    part: Option<f64>,
    seed: Option<u64>,
    options: &AuditOptions,
) -> Result<Exit, Error> {
    if part.is_none() && (options.plan.is_some() || !options.sets.all.is_empty()) {
        return Err(Error::Input(
            "--plan and --set say where to --recompute, so they need it".into(),
        ));
    }
    // Whoever made the run must not be able to foresee the sample.
    let seed = seed.unwrap_or_else(|| RandomState::new().hash_one(()) >> 32);
    let audit = verify::verify(&options.run, part.zip(Some(seed)), overrides(options))?;
    conclude(&audit, ["is sound", "is NOT sound"], options)
}

pub(super) fn reproduce(
    out: Option<&Path>,
    outputs: Outputs,
    options: &AuditOptions,
) -> Result<Exit, Error> {
    // Links and `..` are followed as far as the path exists.
    let real = |path: &Path| {
        std::path::absolute(path)
            .ok()?
            .ancestors()
            .find_map(|part| part.canonicalize().ok())
    };
    if let (Some(out), Ok(run)) = (out.and_then(real), options.run.canonicalize())
        && out.starts_with(run)
    {
        return Err(Error::Input(
            "the original is left untouched, so --out must lie outside it".into(),
        ));
    }
    let audit = verify::reproduce(&options.run, out, overrides(options), outputs)?;
    conclude(&audit, ["is reproduced", "is NOT reproduced"], options)
}

fn overrides(options: &AuditOptions) -> Overrides<'_> {
    Overrides {
        plan: options.plan.as_deref(),
        sets: &options.sets.all,
    }
}

fn conclude(audit: &Audit, verdicts: [&str; 2], options: &AuditOptions) -> Result<Exit, Error> {
    print(&match options.json {
        true => dir::json(audit)?,
        false => display::audit::text(audit, verdicts),
    })?;
    Ok(if audit.ok {
        Exit::Done
    } else {
        Exit::Different
    })
}
