//! Outputs that have gone or changed since their segments counted, as when someone frees a disk.

use hetmr_schemas::files::{File, INCOMING, stays_inside};
use hetmr_schemas::plan::StageRef;
use hetmr_schemas::run::Status;

use super::Stored;
use crate::Error;
use crate::plan::{self, OUTPUTS};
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
            self.notices.extend(self.losses(name, By::Size));
            if has_lost {
                self.record.stages[at].result = None;
                self.record.status = Status::Stopped;
            }
        }
    }

    /// Fails if `stage` would read outputs that are not as they were.
    pub fn check_outputs_for(&self, stage: StageRef, by: By) -> Result<(), Error> {
        let used = plan::outlook(&mut stage.problem.clone()).stage_fields;
        let is_read = |name: &&String| {
            used.iter()
                .any(|(_, of, field)| of == *name && field == OUTPUTS)
        };
        let mut read = stage.needs.iter().filter(is_read);
        match read.find_map(|name| self.losses(name, by)) {
            Some(losses) => Err(Error::Input(format!(
                "stage {} cannot go on: {losses}",
                stage.name
            ))),
            None => Ok(()),
        }
    }

    fn losses(&self, stage: &str, by: By) -> Option<String> {
        let mut lost = (self.placed_outputs(stage)).filter(|file| self.is_lost(stage, file, by));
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
