//! Outputs that have gone or changed since their segments counted, as when someone frees a disk.

use std::path::Path;

use glob::Pattern;
use hetmr_schemas::files::{File, INCOMING, stays_inside};
use hetmr_schemas::plan::StageRef;
use hetmr_schemas::run::Status;

use super::Stored;
use crate::Error;
use crate::inputs::Later;
use crate::plan::OUTPUTS;
use crate::run_dir::{JOURNAL, seal};
use crate::words::counted;

/// How closely files are looked at.
#[derive(Clone, Copy)]
pub enum By {
    Size,
    Hash,
}

impl Stored {
    /// The outputs of a stage's segments. After a crash some still wait where they arrived, and those
    /// are left out.
    pub fn placed_outputs(&self, stage: &str) -> impl Iterator<Item = File> {
        let waits = |id: &str| stays_inside(id) && self.dir.file(INCOMING).join(id).exists();
        let outputs = self.tally(stage).outputs.values();
        (outputs.filter(move |output| !waits(&output.parcel.id))).map(|output| output.file())
    }

    /// Takes back the result of each stage that has lost a file which its reduction wrote, so that
    /// a resume writes that again. Tells of the segments' own, which it cannot.
    pub fn note_losses(&mut self) {
        for at in 0..self.record.stages.len() {
            let stage = &self.record.stages[at];
            let (name, tally) = (&stage.header.stage, self.tally(&stage.header.stage));
            let mut made = stage
                .outputs
                .iter()
                .filter(|file| !tally.outputs.contains_key(&file.name));
            let has_lost = made.any(|file| self.is_lost(name, file, By::Hash));
            self.notices.extend(self.losses(name, By::Size, |_| true));
            if has_lost {
                self.record.stages[at].result = None;
                self.record.status = Status::Stopped;
            }
        }
    }

    /// Fails if `stage` would read outputs that are not as they were. With no segment left, it only
    /// lists those that its paths name.
    pub fn check_outputs_for(&self, stage: StageRef, by: By) -> Result<(), Error> {
        let counted = self.tally(stage.name).counted.len();
        let is_through =
            (self.stage(stage.name)).is_some_and(|it| it.header.shape.segments == counted);
        let (folders, mut problem) = (
            hetmr_kernels::outlook(stage.problem).stage_fields,
            stage.problem.clone(),
        );
        let sources = problem.sources();
        for earlier in stage.needs {
            let reads_all = !is_through
                && (folders.iter()).any(|(_, of, field)| of == earlier && field == OUTPUTS);
            let paths = sources.iter().filter_map(|source| Later::of(source.path));
            let paths = paths.filter(|path| path.stage == earlier && path.field == OUTPUTS);
            let paths = Vec::from_iter(paths.map(|path| (path.rest, Pattern::new(path.rest).ok())));
            let names = |name: &str, (path, pattern): &(&str, Option<Pattern>)| {
                Path::new(name).starts_with(path.trim_start_matches("./"))
                    || pattern.as_ref().is_some_and(|it| it.matches(name))
            };
            let is_read = |name: &str| reads_all || paths.iter().any(|path| names(name, path));
            if let Some(losses) = self.losses(earlier, by, is_read) {
                let stage = stage.name;
                return Err(Error::Input(format!(
                    "stage {stage} cannot go on: {losses}"
                )));
            }
        }
        Ok(())
    }

    fn losses(&self, stage: &str, by: By, matters: impl Fn(&str) -> bool) -> Option<String> {
        let outputs = self.placed_outputs(stage);
        let mut lost = outputs.filter(|file| matters(&file.name) && self.is_lost(stage, file, by));
        let first = self.dir.outputs(stage).join(lost.next()?.name);
        Some(format!(
            "finished segments have lost {}, such as {}, which is missing or changed; put them \
             back, or delete the lines of {JOURNAL} that name them to have them made again",
            counted(1 + lost.count() as u64, "output"),
            first.display()
        ))
    }

    fn is_lost(&self, stage: &str, file: &File, by: By) -> bool {
        let path = self.dir.outputs(stage).join(&file.name);
        !(stays_inside(&file.name)
            && path
                .metadata()
                .is_ok_and(|it| it.is_file() && it.len() == file.bytes))
            || (matches!(by, By::Hash) && seal::flaw(&path, &file.sha256).is_some())
    }
}
