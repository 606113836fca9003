//! Outputs that have gone or changed since their segments counted, as when someone frees a disk.
//! A resume retracts the answers that wrote them, and so computes those again.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use hetmr_schemas::batch::BatchOutput;
use hetmr_schemas::files::{File, INCOMING, stays_inside};
use hetmr_schemas::journal::{Counted, Record, Retraction};
use hetmr_schemas::plan::{Plan, StageRef};
use hetmr_schemas::run::Status;

use super::outputs::move_file;
use super::{Store, Stored};
use crate::format::{counted, in_stage};
use crate::inputs::Upstream;
use crate::scheduler::Coverage;
use crate::store::dir::{OUTPUTS, checksums};
use crate::{Error, store::journal};

impl Stored {
    /// The outputs of a stage's segments. After a crash some still wait where they arrived, and those
    /// are left out.
    pub fn placed_outputs(&self, stage: &str) -> impl Iterator<Item = File> {
        let incoming = self.dir.file(INCOMING);
        let waits = move |id: &str| stays_inside(id) && incoming.join(id).exists();
        let outputs = self.tally(stage).outputs.values();
        (outputs.filter(move |output| !waits(&output.upload.id))).map(|output| output.file())
    }

    /// Hashes every output, notes those that are lost, and takes back the results that may change.
    pub fn find_losses(&mut self, plan: &Plan) {
        let mut incomplete = BTreeSet::new();
        for stage in &self.record.stages {
            let (name, folder) = (&stage.header.stage, self.dir.outputs(&stage.header.stage));
            let is_lost = |file: &File| {
                let path = folder.join(&file.name);
                !stays_inside(&file.name)
                    || !path.is_file()
                    || checksums::mismatch(&path, &file.sha256).is_some()
            };
            let lost =
                BTreeSet::from_iter(self.placed_outputs(name).filter(is_lost).map(|it| it.name));
            let is_of_result = |file: &&File| !self.tally(name).outputs.contains_key(&file.name);
            if stage.result.is_some() && stage.outputs.iter().filter(is_of_result).any(is_lost) {
                incomplete.insert(name.clone());
            }
            if let Some(first) = lost.first() {
                self.notices.push(format!(
                    "recomputing {} found to be missing or changed, such as {}",
                    counted(lost.len() as u64, "output"),
                    folder.join(first).display()
                ));
                incomplete.insert(name.clone());
                self.lost.insert(name.clone(), lost);
            }
        }
        // A program need not write the same again, and later stages may have used what it wrote.
        for stage in plan
            .stages()
            .filter(|it| !it.needs.is_empty() && !self.lost.is_empty())
            .collect::<Vec<_>>()
        {
            let digest = Upstream::of(stage, Some(self.earlier_stages())).map(|it| it.digest());
            if let Some(record) = self.stage_mut(stage.name) {
                record.built_on = record.built_on.take().or(digest.ok());
                incomplete.insert(stage.name.into());
            }
        }
        for stage in
            (self.record.stages.iter_mut()).filter(|it| incomplete.contains(&it.header.stage))
        {
            (stage.result, self.record.status) = (None, Status::Stopped);
        }
    }
}

impl Store {
    /// Retracts the answers whose outputs were found lost.
    pub(super) fn retract_losses(&mut self) -> Result<(), Error> {
        for (stage, lost) in std::mem::take(&mut self.run.lost) {
            let is_lost =
                |answer: &Counted| answer.outputs.iter().any(|it| lost.contains(&it.name));
            self.retract(&stage, Some(&is_lost))?;
        }
        Ok(())
    }

    /// Retracts all that `agent` has answered in a stage.
    pub fn retract_agent(&mut self, stage: &str, agent: &str) -> Result<(), Error> {
        (self.retract(stage, Some(&|answer| answer.agent == agent))).map(drop)
    }

    /// Retracts all of a stage if what it used of earlier stages has come out differently this time.
    /// Gives a notice if so.
    pub fn retract_if_stale(&mut self, stage: StageRef) -> Result<Option<String>, Error> {
        let Some(then) = self
            .run
            .stage(stage.name)
            .and_then(|it| it.built_on.clone())
        else {
            return Ok(None);
        };
        let is_stale = Upstream::of(stage, Some(self.run.earlier_stages()))?.digest() != then;
        if is_stale {
            self.retract(stage.name, None)?;
        }
        self.run
            .stage_mut(stage.name)
            .into_iter()
            .for_each(|it| it.built_on = None);
        self.save()?;
        let notice = "its input from an earlier stage has changed, so it is computed again";
        Ok(is_stale.then(|| in_stage(stage.name, notice)))
    }

    /// Records that the `unneeded` positions of a stage take no part in its result, and drops
    /// whatever had been computed of them.
    pub fn drop_unneeded(
        &mut self,
        stage: &str,
        unneeded: &[Range<u64>],
        now: f64,
    ) -> Result<(), Error> {
        let mut all = Coverage::default();
        unneeded
            .iter()
            .for_each(|range| _ = all.claim(range.clone()));
        if unneeded
            .iter()
            .any(|range| self.run.tally(stage).counted.overlaps(range))
        {
            let is_unneeded = |answer: &Counted| all.overlaps(&(answer.start..answer.start + 1));
            for path in self.retract(stage, Some(&is_unneeded))? {
                let _ = fs::remove_file(&path);
                let folders = path.ancestors().skip(1);
                let _ = folders.map(fs::remove_dir).find(Result::is_err);
            }
        }
        for range in unneeded {
            let nothing = BatchOutput::default();
            self.count(Counted::without_agent(
                (stage, Counted::UNTIL),
                range.clone(),
                nothing,
                now,
            ))?;
        }
        Ok(())
    }

    /// Retracts the chosen answers of a stage, or everything of it. Their files are moved aside first,
    /// so that after a crash here the next resume finds them lost. Gives the files' new paths.
    fn retract(
        &mut self,
        stage: &str,
        is_chosen: Option<&dyn Fn(&Counted) -> bool>,
    ) -> Result<Vec<PathBuf>, Error> {
        self.save()?;
        let (mut ranges, mut files, mut places, mut before) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        journal::read(self.dir(), |answer| {
            if answer.stage == stage && is_chosen.is_none_or(|it| it(&answer)) {
                ranges.push((answer.start, answer.segments));
                places.push((before, answer.segments));
                files.extend(answer.outputs.into_iter().map(|it| it.name));
            }
            before += answer.segments;
        })?;
        if is_chosen.is_none() {
            ranges = vec![(0, u64::MAX)];
        }
        let (folder, aside) = (
            self.dir().outputs(stage),
            self.dir().file(&self.aside()).join(stage),
        );
        files.retain(|name| stays_inside(name));
        for name in &files {
            if folder.join(name).symlink_metadata().is_ok() {
                move_file(&folder.join(name), &aside.join(name))?;
            }
        }
        for (start, segments) in ranges {
            let stage = stage.into();
            self.append(&Record::Retract(Retraction {
                stage,
                start,
                segments,
            }))?;
        }
        self.sync()?;
        for leg in self.run.record.legs.iter_mut().chain([&mut self.leg]) {
            let earlier = places
                .iter()
                .filter(|(place, _)| *place < leg.segments_before);
            leg.segments_before = leg
                .segments_before
                .saturating_sub(earlier.map(|it| it.1).sum());
        }
        let tally = journal::read(self.dir(), drop)?
            .tallies
            .remove(stage)
            .unwrap_or_default();
        self.inherited.insert(stage.into(), tally.by_agent.clone());
        self.run.tallies.insert(stage.into(), tally);
        self.save()?;
        Ok(files.iter().map(|name| aside.join(name)).collect())
    }

    /// The folder for the files of the answers that this leg retracts.
    fn aside(&self) -> String {
        format!("{OUTPUTS}.leg-{}", self.run.record.legs.len())
    }

    /// Fails if one of a stage's outputs has gone since it arrived.
    pub(super) fn check_outputs_present(&self, stage: &str) -> Result<(), Error> {
        let folder = self.dir().outputs(stage);
        let is_lost = |file: &File| {
            !folder
                .join(&file.name)
                .metadata()
                .is_ok_and(|it| it.len() == file.bytes)
        };
        match self.run.placed_outputs(stage).find(is_lost) {
            Some(file) => Err(Error::Run(format!(
                "the output {} was removed or changed during the run; `hetmr resume` computes it again",
                folder.join(file.name).display()
            ))),
            None => Ok(()),
        }
    }

    /// Removes the files that were moved aside and have now been written again just the same.
    pub(super) fn remove_duplicates(&self, stage: &str) {
        let folders = (1..=self.run.record.legs.len())
            .map(|leg| self.dir().file(&format!("{OUTPUTS}.leg-{leg}")));
        for aside in folders.filter(|folder| folder.is_dir()) {
            for file in self.run.placed_outputs(stage) {
                let path = aside.join(stage).join(&file.name);
                if path.is_file()
                    && checksums::mismatch(&path, &file.sha256).is_none()
                    && fs::remove_file(&path).is_ok()
                {
                    let folders = path
                        .ancestors()
                        .skip(1)
                        .take_while(|it| it.starts_with(&aside));
                    folders.for_each(|folder| _ = fs::remove_dir(folder));
                }
            }
        }
    }
}
