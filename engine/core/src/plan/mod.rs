//! Reading a plan: bytes → text → a tree that knows its places → overrides → checked against the
//! schema → typed. Every mistake is gathered on the way, and all are reported together.

mod conform;
mod diagnostics;
pub mod expect;
mod hostfile;
pub mod identity;
pub mod keys;
mod migrate;
mod nodes;
mod number;
mod overrides;
pub mod reference;
mod schema;
mod stages;
mod text;
mod tree;
mod validate;
mod visit;
mod write;
mod yaml;

use std::path::{Path, PathBuf};

use diagnostics::Diagnostics;
use hetmr_schemas::digest::sha256;
use hetmr_schemas::plan::Plan;
pub use hostfile::user_and_machine;
pub use nodes::PLACES;
pub use number::count;
pub use overrides::Overrides;
pub use stages::{OUTPUTS, analyze, is_stage_name};
pub use write::to_yaml;

use crate::Error;
use crate::store::dir::RunDir;

/// A plan, and where it came from.
pub struct Loaded {
    pub plan: Plan,
    /// Its file, as it was given.
    pub path: PathBuf,
    /// Its absolute path and the hash of its text, unless a run stored it.
    pub file: Option<(String, String)>,
    pub sets: Vec<String>,
    /// What its paths are relative to; absolute.
    pub folder: PathBuf,
    /// What is probably not as the user meant it.
    pub warnings: Vec<String>,
    /// Whether an input that cannot be found is only a warning, as it is in a plan of the past.
    pub allows_missing_inputs: bool,
    tree: tree::Node,
    sources: Diagnostics,
}

impl Loaded {
    /// The file and line of the key at `path`, or of the nearest key above it.
    pub fn place(&self, path: &str) -> String {
        self.sources.locate(self.tree.at(path).place)
    }

    /// Whether it gives a `name`, and does not take one from its file.
    pub fn is_named(&self) -> bool {
        (self.tree.get("name").and_then(tree::Node::text)).is_some_and(|name| !name.is_empty())
    }
}

/// Reads the plan at `path`, with each `KEY=VALUE` of `sets` applied.
pub fn load(path: &Path, sets: &[String]) -> Result<Loaded, Error> {
    load_as(path, &path.display().to_string(), sets)
}

/// As [`load`], with the plan called `file` in messages.
pub fn load_as(path: &Path, file: &str, sets: &[String]) -> Result<Loaded, Error> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let stem = stem.replace(char::REPLACEMENT_CHARACTER, "_");
    let whole = std::path::absolute(path)?;
    let is_stored = whole.parent().is_some_and(RunDir::holds_a_run);
    let text = text::read(path)?;
    let hash = sha256(text.as_bytes());
    let (mut plan, tree, sources) = parse(file, &stem, text, sets, is_stored)?;
    let folder: PathBuf = (whole
        .parent()
        .unwrap_or(&whole)
        .join(&plan.base)
        .components())
    .collect();
    let place = |path: &str| sources.locate(tree.at(path).place);
    hostfile::resolve(&mut plan.nodes, &folder, place)?;
    // A run keeps its plan written out in full, and must be able to read that back.
    let stored = to_yaml(&plan).map_err(std::io::Error::other)?;
    if stored.len() as u64 > text::BYTES_MAX || parse(file, &stem, stored, &[], true).is_err() {
        return Err(Error::Input(format!(
            "{file} is over the limit of 256 KiB or 50,000 values once its aliases and defaults are written out"
        )));
    }
    Ok(Loaded {
        folder,
        plan,
        path: path.into(),
        file: (!is_stored).then(|| (whole.to_string_lossy().into(), hash)),
        sets: sets.into(),
        warnings: sources.warnings(),
        allows_missing_inputs: false,
        tree,
        sources,
    })
}

/// `plan` with `sets` applied. Its paths are relative to `folder`.
pub fn with_sets(plan: &Plan, folder: &Path, sets: &[String]) -> Result<Plan, Error> {
    let text = to_yaml(plan).map_err(std::io::Error::other)?;
    let (mut plan, tree, sources) = parse("the run's plan", &plan.name, text, sets, true)?;
    hostfile::resolve(&mut plan.nodes, folder, |path: &str| {
        sources.locate(tree.at(path).place)
    })?;
    Ok(plan)
}

/// Whether the plan's file at `path` is still there, and no longer has this hash.
pub fn is_edited((path, hash): &(String, String)) -> bool {
    Path::new(path).is_file()
        && text::read(path.as_ref()).is_ok_and(|text| sha256(text.as_bytes()) != *hash)
}

fn parse(
    file: &str,
    stem: &str,
    text: String,
    sets: &[String],
    is_stored: bool,
) -> Result<(Plan, tree::Node, Diagnostics), Error> {
    let mut diagnostics = Diagnostics::default();
    let Some(mut root) = yaml::parse_file(file, text, &mut diagnostics) else {
        return Err(diagnostics.into());
    };
    migrate::migrate(&mut root, is_stored, &mut diagnostics);
    for set in sets {
        overrides::apply(&mut root, set, &mut diagnostics);
    }
    let value = conform::conform(&root, schema::plan(), "", &mut diagnostics);
    validate::validate(&value, &root, &mut diagnostics);
    if !diagnostics.is_empty() {
        return Err(diagnostics.into());
    }
    let mut plan: Plan =
        serde_json::from_value(value).map_err(|error| Error::Input(format!("{file}: {error}")))?;
    if plan.name.is_empty() {
        plan.name = stem.into();
    }
    stages::normalize(&mut plan);
    Ok((plan, root, diagnostics))
}

#[cfg(test)]
mod tests;
