//! `hetmr diff`: compares plans and runs by meaning. It runs no program of a plan's, starts no
//! agent, and knows no key by name beyond those that storing a plan rewrites.

mod changes;
mod git;
mod past;
mod runs;
mod side;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::diff::{Class, Diff, Names, Pair};
use side::Side;

use crate::error::Exit;
use crate::voice::print;
use crate::{Error, render, run_dir};

#[derive(clap::Args)]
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
    /// Compare the plan A, and its inputs, with what they were at this commit
    #[arg(long, value_name = "GITREF")]
    pub base: Option<String>,
    #[arg(long, value_enum, default_value_t = DiffFormat::Text)]
    pub format: DiffFormat,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
    /// Exit with 1 if anything has changed
    #[arg(long)]
    pub exit_code: bool,
    /// Exit with 1 on a change of this class, or if the answer can change
    #[arg(long, value_name = "CLASS", value_parser = ["result", "schedule", "check"])]
    pub fail_on: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum DiffFormat {
    Text,
    Json,
    Markdown,
}

/// Prints the comparison that `options` ask for.
pub fn diff(options: &DiffOptions) -> Result<Exit, Error> {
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
            before: past::side(reference, first)?,
        },
        (None, second) => Pair {
            before: Side::open(first)?,
            after: Side::open(second.as_ref().unwrap_or(first))?,
        },
    };
    let diff = compare(&sides);
    let format = if options.json {
        DiffFormat::Json
    } else {
        options.format
    };
    print(&match format {
        DiffFormat::Text => render::diff::text(&diff),
        DiffFormat::Json => run_dir::json(&diff)?,
        DiffFormat::Markdown => render::diff::markdown(&diff),
    })?;
    Ok(match fails(&diff, options) {
        true => Exit::Different,
        false => Exit::Done,
    })
}

fn compare(sides: &Pair<Side>) -> Diff {
    let runs = runs::compare(sides);
    let notices = [&sides.before, &sides.after].map(|side| side.notices.clone());
    Diff {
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
        notices: notices.concat(),
    }
}

/// Whoever watches a lesser class would not want another answer to pass.
fn fails(diff: &Diff, options: &DiffOptions) -> bool {
    let is_watched = |class: Class| {
        let named = options.fail_on.as_deref();
        options.exit_code || named.is_some_and(|named| named == class.to_string())
    };
    let disagree = (diff.runs.as_ref()).is_some_and(|runs| runs.same_answer == Some(false));
    let is_guarded = options.exit_code || options.fail_on.is_some();
    (is_guarded && (disagree || !diff.same_result))
        || diff.changes.iter().any(|change| is_watched(change.class))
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
