//! `checkpoints/`: what segments have saved for their next attempts.
//!
//! A segment's folder holds contents named by hash, and `checkpoint.json`, which lists them. That is
//! replaced in one step, after the new contents are there and before the old ones go.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::files::{Checkpoint, INCOMING, SavedFile, UploadedFile, stays_inside};

use super::Store;
use super::dir::{self, CHECKPOINTS, checksums};
use super::outputs::move_file;
use crate::Error;

const LIST: &str = "checkpoint.json";

/// The checkpoints of one stage, by segment.
pub type Checkpoints = BTreeMap<u64, Saved>;

#[derive(Default)]
pub struct Saved {
    pub files: Vec<SavedFile>,
    /// As in [`Checkpoint`].
    pub programs: BTreeSet<String>,
    /// The contents that each agent's attempt has been given or has sent. It may yet fetch them, or
    /// list them again without sending them, while another attempt saves others.
    pub used_by: BTreeMap<usize, BTreeSet<String>>,
}

/// The folder of a segment's checkpoint, in the run directory.
pub fn folder(stage: &str, segment: u64) -> String {
    match stage {
        "" => format!("{CHECKPOINTS}/{segment}"),
        _ => format!("{CHECKPOINTS}/{stage}/{segment}"),
    }
}

pub fn hashes(files: &[SavedFile]) -> BTreeSet<String> {
    files.iter().map(|it| it.file.sha256.clone()).collect()
}

fn is_hash(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Store {
    /// Those that earlier legs have left and that have their segment's `key`; and notices.
    pub fn read_checkpoints(
        &self,
        stage: &str,
        key: impl Fn(u64) -> Option<String>,
    ) -> (Checkpoints, Vec<String>) {
        let (mut found, mut notices) = (Checkpoints::new(), Vec::new());
        let entries = fs::read_dir(self.dir().file(CHECKPOINTS).join(stage));
        for entry in entries.into_iter().flatten().flatten() {
            let (path, name) = (entry.path(), entry.file_name());
            let segment = name.to_str().and_then(|name| name.parse().ok());
            let Some(segment) = segment.filter(|_| path.join(LIST).exists()) else {
                continue;
            };
            let read = dir::read::<Checkpoint>(&path.join(LIST)).map_err(|it| it.to_string());
            let checked = read.and_then(|it| {
                let damage = |hash: &String| match is_hash(hash) {
                    true => checksums::mismatch(&path.join(hash), hash),
                    false => Some(format!("{LIST} is damaged")),
                };
                if Some(&it.key) != key(segment).as_ref() {
                    return Err(
                        "its items, its inputs or its part in the cache have changed".into(),
                    );
                }
                (hashes(&it.files).iter().find_map(damage)).map_or(Ok(it), Err)
            });
            match checked {
                Ok(read) => {
                    let saved = found.entry(segment).or_default();
                    (saved.files, saved.programs) = (read.files, read.programs);
                }
                Err(why) => notices.push(format!(
                    "segment {segment} starts without its checkpoint: {why}"
                )),
            }
        }
        (found, notices)
    }

    /// Makes `saved`, which has just got `uploads`, the checkpoint in `folder`.
    pub fn write_checkpoint(
        &self,
        folder: String,
        key: String,
        saved: &Saved,
        mut uploads: Vec<UploadedFile>,
    ) -> Result<(), Error> {
        uploads.retain(|it| stays_inside(&it.id) && is_hash(&it.sha256));
        let list = Checkpoint {
            version: FORMAT_VERSION,
            key,
            programs: saved.programs.clone(),
            files: saved.files.clone(),
        };
        let kept = BTreeSet::from_iter(saved.used_by.values().flatten().cloned());
        let run = self.dir().clone();
        self.background.add(move || {
            let path = run.file(&folder);
            fs::create_dir_all(&path).map_err(Error::writing(&path))?;
            for upload in uploads {
                move_file(
                    &run.file(INCOMING).join(upload.id),
                    &path.join(upload.sha256),
                )?;
            }
            run.write(&format!("{folder}/{LIST}"), &dir::json(&list)?)?;
            for entry in fs::read_dir(&path)?.flatten() {
                if (entry.file_name().to_str()).is_some_and(|it| it != LIST && !kept.contains(it)) {
                    let _ = fs::remove_file(entry.path());
                }
            }
            Ok(())
        })
    }

    /// Removes a checkpoint, and the folders that this leaves empty.
    pub fn remove_checkpoint(&self, folder: String) -> Result<(), Error> {
        let run = self.dir().clone();
        self.background.add(move || {
            let _ = fs::remove_dir_all(run.file(&folder));
            for (at, _) in folder.rmatch_indices('/') {
                let _ = fs::remove_dir(run.file(&folder[..at]));
            }
            Ok(())
        })
    }

    /// Returns when the checkpoints so far can be read.
    pub fn await_checkpoints(&self) -> Result<(), Error> {
        self.background.wait()
    }
}
