//! Reading a plan: bytes → text → a tree that knows its places → overrides → checked against the
//! schema → typed. Every mistake is gathered on the way, and all are reported together.

mod conform;
pub mod expect;
pub mod identity;
mod mistake;
mod nodes;
mod number;
mod overrides;
mod schema;
mod text;
mod tree;
mod validate;
mod visit;
mod write;
mod yaml;

use std::path::Path;

use hetmr_schemas::plan::Plan;
use mistake::Mistakes;
pub use number::count;
pub use write::to_yaml;

use crate::Error;

/// Reads the plan at `path`, with each `KEY=VALUE` of `sets` applied.
pub fn load(path: &Path, sets: &[String]) -> Result<Plan, Error> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let file = path.display().to_string();
    let plan = parse(&file, &stem, text::read(path)?, sets)?;
    // A run keeps its plan written out in full, and must be able to read that back.
    let stored = to_yaml(&plan).map_err(std::io::Error::other)?;
    if stored.len() as u64 > text::BYTES_MAX || parse(&file, &stem, stored, &[]).is_err() {
        return Err(Error::Input(format!(
            "{file} is over the limit of 256 KiB or 50,000 values once its aliases and defaults are written out"
        )));
    }
    Ok(plan)
}

fn parse(file: &str, stem: &str, text: String, sets: &[String]) -> Result<Plan, Error> {
    let mut mistakes = Mistakes::default();
    let Some(mut root) = yaml::parse_file(file, text, &mut mistakes) else {
        return Err(mistakes.into());
    };
    for set in sets {
        overrides::apply(&mut root, set, &mut mistakes);
    }
    let value = conform::conform(&root, schema::plan(), "", &mut mistakes);
    validate::validate(&value, &root, &mut mistakes);
    if !mistakes.is_empty() {
        return Err(mistakes.into());
    }
    let mut plan: Plan =
        serde_json::from_value(value).map_err(|error| Error::Input(format!("{file}: {error}")))?;
    if plan.name.is_empty() {
        plan.name = stem.into();
    }
    Ok(plan)
}

#[cfg(test)]
mod tests;
