//! Whether two complete runs have the same answer: the result, within a tolerance, and the outputs.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::path::Path;

use hetmr_schemas::diff::{FieldChange, Names, Pair};
use hetmr_schemas::files::stays_inside;
use hetmr_schemas::plan::Tolerance;
use hetmr_schemas::run::Status;
use serde_json::{Value, json};

use super::changes::find_differences;
use super::ignore::Ignore;
use super::names;
use crate::Error;
use crate::format::{counted, qualified};
use crate::plan::expect::{agree, narrow};
use crate::store::Stored;
use crate::store::dir::{self, OUTPUTS, RunDir, checksums};

/// How many fields or files of one kind are named.
const NAMED_MAX: usize = 20;

/// How the answers of two runs differ.
pub struct Comparison {
    /// The fields that differ at all.
    pub fields: Vec<FieldChange>,
    /// The outputs that differ and are not ignored.
    pub outputs: Names,
    pub same_failures: bool,
    /// Of patterns that ignore nothing.
    pub notices: Vec<String>,
    tolerance: Tolerance,
}

impl Comparison {
    pub fn of(runs: Pair<&Stored>, tolerance: Tolerance, ignore: &Ignore) -> Self {
        let mut files = runs.map(|run| outputs(run));
        let all: BTreeSet<_> = files
            .before
            .keys()
            .chain(files.after.keys())
            .copied()
            .collect();
        let notices = ignore.unused(&all);
        let (mut excluded, mut excused_fields) = (BTreeSet::new(), BTreeSet::new());
        for (id @ (stage, name), field) in collected(runs.before) {
            let hashes = files.map(|files| files.get(&id).copied());
            if ignore.matches(id)
                || (hashes.before != hashes.after
                    && rows_agree(runs, stage, name, hashes, tolerance).is_some())
            {
                excluded.insert(id);
                excused_fields.insert(field + ".sha256");
            }
        }
        for files in [&mut files.before, &mut files.after] {
            files.retain(|&id, _| !ignore.matches(id) && !excluded.contains(&id));
        }
        let paths =
            files.map(|files| Vec::from_iter(files.iter().map(|(&id, hash)| (path(id), *hash))));
        let (results, mut fields) = (runs.map(|run| json!(run.result)), Vec::new());
        find_differences("", results.map(Some), &mut |path, values| {
            let (path, both) = (
                path.strip_prefix('.').unwrap_or(path),
                values.before.zip(values.after),
            );
            let Pair { before, after } = values.map(|value| value.cloned().unwrap_or_default());
            let is_near = both.is_some_and(|(before, after)| agree(after, before, tolerance));
            fields.push(FieldChange {
                path: path.into(),
                tolerated: is_near || (both.is_some() && excused_fields.contains(path)),
                before,
                after,
            });
        });
        let failed = runs.map(|run| run.result_file().failed);
        Self {
            fields,
            outputs: names(
                &paths.map(|files| files.iter().map(|(path, hash)| (&**path, hash)).collect()),
            ),
            same_failures: failed.before == failed.after,
            notices,
            tolerance,
        }
    }

    /// Whether the results agree within the tolerance, and lack the same segments.
    pub fn same_result(&self) -> bool {
        self.same_failures && self.fields.iter().all(|field| field.tolerated)
    }

    /// A sentence for each difference in the result.
    pub fn result_changes(&self) -> Vec<String> {
        let changed = Vec::from_iter(self.fields.iter().filter(|field| !field.tolerated));
        let sentence = |field: &&FieldChange| {
            let is_near = |x: &Value, y: &Value| agree(y, x, self.tolerance);
            let [part, before, after] = narrow(&field.before, &field.after, &is_near);
            format!("{}{part} was {before} and is now {after}", field.path)
        };
        let mut sentences = Vec::from_iter(changed.iter().take(NAMED_MAX).map(sentence));
        let more = (changed.len() - sentences.len()) as u64;
        sentences.extend((more > 0).then(|| format!("and {}", counted(more, "more field"))));
        sentences
            .extend((!self.same_failures).then(|| "a different set of segments failed".into()));
        sentences
    }
}

/// A sentence for each way in which outputs differ.
pub fn output_changes(outputs: &Names) -> Vec<String> {
    let kinds = [
        (&outputs.changed, "changed"),
        (&outputs.removed, "missing"),
        (&outputs.added, "new"),
    ];
    let sentence = |(names, how): (&Vec<String>, &str)| {
        let listed = Vec::from_iter(
            names
                .iter()
                .take(NAMED_MAX)
                .map(|name| format!("{OUTPUTS}/{name}")),
        );
        let more = if names.len() > NAMED_MAX { ", …" } else { "" };
        let many = counted(names.len() as u64, &format!("{how} output file"));
        (!names.is_empty()).then(|| format!("{many}: {}{more}", listed.join(", ")))
    };
    kinds.into_iter().filter_map(sentence).collect()
}

/// A run whose answer another must give.
pub struct Expected {
    run: Stored,
    ignore: Ignore,
}

impl Expected {
    /// Fails unless the run at `path` is complete, and is not the one at `out`.
    pub fn open(path: &Path, ignore: Ignore, out: Option<&Path>) -> Result<Self, Error> {
        let run = Stored::observe(RunDir::open_untrusted(path)?)?;
        let real = path.canonicalize()?;
        if out.is_some_and(|out| out.canonicalize().is_ok_and(|out| out == real)) {
            let path = path.display();
            return Err(Error::Input(format!(
                "--expect {path} would compare the run with itself; use another --out"
            )));
        }
        check_complete(&run)?;
        Ok(Self { run, ignore })
    }

    /// A sentence for each way in which the answer of `run` differs; and notices.
    pub fn check(&self, run: &Stored, tolerance: Tolerance) -> (Vec<String>, Vec<String>) {
        let runs = Pair {
            before: &self.run,
            after: run,
        };
        let comparison = Comparison::of(runs, tolerance, &self.ignore);
        let changes = comparison
            .result_changes()
            .into_iter()
            .chain(output_changes(&comparison.outputs));
        let located = |change| format!("compared with {}: {change}", self.run.dir);
        (changes.map(located).collect(), comparison.notices)
    }
}

/// Fails unless `run` has an answer.
pub fn check_complete(run: &Stored) -> Result<(), Error> {
    if run.record.status == Status::Complete {
        return Ok(());
    }
    let why = run
        .notices
        .first()
        .map_or("it is not complete", String::as_str);
    Err(Error::Input(format!(
        "{} has no answer to compare: {why}",
        run.dir
    )))
}

/// Each file's hash, by stage and name.
fn outputs(run: &Stored) -> BTreeMap<(&str, &str), &str> {
    let stages = run.record.stages.iter();
    let files = stages.flat_map(|stage| {
        stage
            .outputs
            .iter()
            .map(|file| ((&*stage.header.stage, &*file.name), &*file.sha256))
    });
    files.collect()
}

/// A file's path under `outputs/`.
pub fn path((stage, name): (&str, &str)) -> String {
    Path::new(stage).join(name).display().to_string()
}

/// The stage and name of each file that a field of the result stands for, and that field's path.
pub fn collected(run: &Stored) -> impl Iterator<Item = ((&str, &str), String)> {
    run.record.stages.iter().flat_map(|stage| {
        let name = &*stage.header.stage;
        stage
            .result
            .iter()
            .flatten()
            .filter_map(move |(field, value)| {
                let file = value["file"]
                    .as_str()
                    .filter(|it| stays_inside(it) && value["sha256"].is_string())?;
                Some(((name, file), qualified(name, field)))
            })
    })
}

/// Some if a `collect` field's file has the same items in both runs, and values within `tolerance`.
fn rows_agree(
    runs: Pair<&Stored>,
    stage: &str,
    name: &str,
    hashes: Pair<Option<&str>>,
    tolerance: Tolerance,
) -> Option<()> {
    let rows = |run: &Stored, hash: Option<&str>| {
        let path = run.dir.outputs(stage).join(name);
        let file = dir::open(&path).ok()?;
        let parse = |line: std::io::Result<String>| serde_json::from_str::<Value>(&line.ok()?).ok();
        checksums::mismatch(&path, hash?)
            .is_none()
            .then(|| BufReader::new(file).lines().map(parse))
    };
    (tolerance != Tolerance::default()).then_some(())?;
    let (before, mut after) = (
        rows(runs.before, hashes.before)?,
        rows(runs.after, hashes.after)?,
    );
    for row in before {
        let (then, now) = (row?, after.next()??);
        (then["item"] == now["item"] && agree(&now["value"], &then["value"], tolerance))
            .then_some(())?;
    }
    after.next().is_none().then_some(())
}
