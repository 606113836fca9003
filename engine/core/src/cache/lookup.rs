//! Searches earlier runs for the entries that a stage can use.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use hetmr_kernels::own::{Catalog, Index};
use hetmr_schemas::batch::{BatchOutput, Entry, Output};
use hetmr_schemas::files::stays_inside;
use hetmr_schemas::journal::{Counted, Header};
use hetmr_schemas::run::RunRecord;

use super::earlier::{EarlierRuns, passed_over};
use super::key::program_identity;
use crate::Error;
use crate::plan::{identity, is_stage_name};
use crate::scheduler::Coverage;
use crate::store::dir::{CHECKPOINTS, Lock, RunDir};
use crate::store::journal;

/// One stage's search.
pub struct Lookup<'a> {
    pub catalog: &'a Catalog,
    pub header: &'a Header,
    /// The program keys that are accepted.
    pub programs: BTreeSet<String>,
    /// The positions that need no answer.
    pub done: &'a Coverage,
}

/// Takes the entries that are found.
pub(super) trait Sink {
    /// Secures `output` from the file at `path`, and says whether that still was as recorded.
    fn take_file(&mut self, path: &Path, output: &mut Output) -> Result<bool, Error>;
    fn take(&mut self, items: Range<u64>, answer: BatchOutput) -> Result<(), Error>;
}

/// What a search has found, and why it found no more.
#[derive(Default)]
pub struct Found {
    /// The items that have an answer.
    pub items: Coverage,
    /// Those whose answers were rejected, by reason. Some may have another answer.
    pub rejected: BTreeMap<&'static str, Coverage>,
    /// How the program differs from that of the latest run with another, if one came before any
    /// with the same.
    pub changes: Option<String>,
    /// About damaged runs.
    pub notices: Vec<String>,
    has_met_program: bool,
}

impl Lookup<'_> {
    /// The positions of the segments that have `items`, if they are in a row.
    pub(super) fn positions(&self, items: &Range<u64>) -> Option<Range<u64>> {
        let (first, last) = (
            self.catalog.segment_of(items.start)?,
            self.catalog.segment_of(items.end - 1)?,
        );
        let position = |segment| self.header.order.position(&self.header.shape, segment);
        (position(first) + (last - first) == position(last))
            .then(|| position(first)..position(last) + 1)
    }

    /// `name` is the plan's.
    pub(super) fn search(
        &self,
        earlier: &EarlierRuns,
        name: &str,
        sink: &mut dyn Sink,
    ) -> Result<Found, Error> {
        let (mut found, mut index) = (Found::default(), None);
        let (all, mut has_named_checkpoints) = (self.catalog.numbers(), false);
        for run in earlier.open() {
            let (dir, record) = match run {
                Ok(run) => run,
                Err(notice) => {
                    found.notices.push(notice);
                    continue;
                }
            };
            let stages = self.stages_of(&dir, &record, name, &mut found);
            if stages.is_empty() {
                continue;
            }
            let (index, mut taken) = (index.get_or_insert_with(|| self.catalog.index()), Ok(()));
            let read = journal::read(&dir, |answer| {
                if taken.is_ok() && stages.contains(&answer.stage) {
                    taken = self.take_answer(
                        &dir.outputs(&answer.stage),
                        answer,
                        index,
                        &mut found,
                        sink,
                    );
                }
            });
            taken?;
            match read.map(|it| it.damage()) {
                Err(error) => found.notices.push(passed_over(&dir.path(), &error)),
                // A live journal's last line may be half written.
                Ok(Some(places)) if !Lock::is_held(&dir) => found.notices.push(format!(
                    "the earlier run {dir} is damaged at {places} of its journal; those answers are not used"
                )),
                Ok(_) => {}
            }
            if found.items.len() == all.end - all.start {
                break;
            }
            if dir.file(CHECKPOINTS).is_dir() && !Lock::is_held(&dir) && !has_named_checkpoints {
                has_named_checkpoints = true;
                found.notices.push(format!(
                    "the earlier run {dir} has checkpoints, which this run does not use; `hetmr resume` continues from them"
                ));
            }
        }
        Ok(found)
    }

    /// The stages of an earlier run that have this program, as far as its record tells.
    fn stages_of(
        &self,
        dir: &RunDir,
        record: &RunRecord,
        name: &str,
        found: &mut Found,
    ) -> BTreeSet<String> {
        let wanted = program_identity(&self.header.identity, &self.header.stage);
        let cached =
            record
                .identity
                .keys()
                .filter_map(|key| match key.strip_suffix("problem.cache")? {
                    "" => Some(""),
                    rest => (rest.strip_prefix("stages.")?.strip_suffix('.'))
                        .filter(|it| is_stage_name(it)),
                });
        let mut stages = BTreeSet::new();
        for stage in cached {
            let changes = identity::changes(&program_identity(&record.identity, stage), &wanted);
            if changes.is_empty() {
                found.has_met_program = true;
                stages.insert(stage.into());
            } else if (&*record.name, stage) == (name, &self.header.stage) && !found.has_met_program
            {
                let phrases =
                    Vec::from_iter(changes.into_iter().map(|(_, phrase)| phrase)).join("; ");
                let run = dir
                    .path()
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned();
                found
                    .changes
                    .get_or_insert(format!("since the run {run}, {phrases}"));
            }
        }
        stages
    }

    fn take_answer(
        &self,
        folder: &Path,
        answer: Counted,
        index: &Index,
        found: &mut Found,
        sink: &mut dyn Sink,
    ) -> Result<(), Error> {
        let files = BTreeMap::from_iter(answer.outputs.iter().map(|it| (&it.name, it)));
        for entry in answer.entries {
            let is_open = |items: &Range<u64>| {
                !found.items.overlaps(items)
                    && self
                        .positions(items)
                        .is_some_and(|it| !self.done.overlaps(&it))
            };
            let Some(items) = index.locate(&entry).filter(is_open) else {
                continue;
            };
            match self.adopt(entry, &items, (folder, &files), sink)? {
                Ok(answer) => {
                    found.items.claim(items.clone());
                    sink.take(items, answer)?;
                }
                Err(reason) => _ = found.rejected.entry(reason).or_default().claim(items),
            }
        }
        Ok(())
    }

    /// `entry` as an answer for `items`, or why it cannot be one.
    fn adopt(
        &self,
        mut entry: Entry,
        items: &Range<u64>,
        (folder, files): (&Path, &BTreeMap<&String, &Output>),
        sink: &mut dyn Sink,
    ) -> Result<Result<BatchOutput, &'static str>, Error> {
        if !self.programs.contains(&entry.program) {
            return Ok(Err(match self.catalog.keeps_records {
                true => "the program's environment, devices or other files have changed",
                false => "`reduce`, the environment, the devices or other files have changed",
            }));
        }
        let Some(value) = self.catalog.adopt(&mut entry, items.clone()) else {
            return Ok(Err(
                "the earlier answer lacks what `reduce` or `table` needs",
            ));
        };
        let mut answer = BatchOutput::from(value);
        for name in &entry.outputs {
            let mut output = files
                .get(name)
                .filter(|_| stays_inside(name))
                .map(|&it| it.clone());
            let taken = output
                .as_mut()
                .map(|it| sink.take_file(&folder.join(name), it));
            if taken.transpose()? != Some(true) {
                return Ok(Err("an output file was edited or lost"));
            }
            let segment = self.catalog.segment_of(items.start).unwrap_or_default();
            answer
                .outputs
                .extend(output.map(|it| Output { segment, ..it }));
        }
        answer.entries.push(entry);
        Ok(Ok(answer))
    }
}
