//! What segments leave besides their values: outputs and logs.
//!
//! An output is safe in `.incoming/` before its answer reaches the journal, and is moved after. So a
//! crash between the two loses nothing: the next leg does the moving.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::ops::Bound::{Included, Unbounded};
use std::path::Path;

use hetmr_schemas::batch::{Log, Output};
use hetmr_schemas::files::{File, INCOMING, stays_inside};

use super::Store;
use crate::Error;
use crate::format::in_stage;
use crate::inputs::{self, SourceType};
use crate::store::dir::{self, LOGS};

/// Many attempts, or a persistent worker, add to one log.
const LOG_BYTES_MAX: u64 = 16 << 20;

impl Store {
    /// Fails if one of `outputs` would land outside its folder, or on another.
    pub(super) fn check_outputs(&self, stage: &str, outputs: &[Output]) -> Result<(), Error> {
        let (known, mut fresh) = (
            &self.run.tally(stage).outputs,
            std::collections::BTreeMap::new(),
        );
        for output in outputs {
            let Output {
                name,
                segment,
                upload,
            } = output;
            if !stays_inside(name) || !stays_inside(&upload.id) {
                return Err(Error::Run(format!(
                    "segment {segment} cannot have the output {name:?}"
                )));
            }
            if let Some(other) = clash(known, name).or_else(|| clash(&fresh, name)) {
                let (first, name) = (other.segment, &other.name);
                return Err(Error::Run(in_stage(
                    stage,
                    &format!(
                        "segments {first} and {segment} both wrote the output {name}: give each a unique name, as in {{out}}/{{item}}.txt or {{out}}/{{start}}.txt"
                    ),
                )));
            }
            fresh.insert(name.clone(), output.clone());
        }
        Ok(())
    }

    pub(super) fn place(&self, stage: &str, output: &Output) -> Result<(), Error> {
        let from = self.dir().file(INCOMING).join(&output.upload.id);
        move_file(&from, &self.dir().outputs(stage).join(&output.name))
    }

    /// Moves the outputs that a crash left waiting, and drops those that never counted.
    pub(super) fn move_incoming(&self) -> Result<(), Error> {
        let incoming = self.dir().file(INCOMING);
        if !incoming.exists() {
            return Ok(());
        }
        for (stage, tally) in &self.run.tallies {
            let is_valid =
                |output: &&Output| stays_inside(&output.name) && stays_inside(&output.upload.id);
            let outputs = tally.outputs.values().filter(is_valid);
            for output in outputs.filter(|output| incoming.join(&output.upload.id).exists()) {
                self.place(stage, output)?;
            }
        }
        // An agent may still be writing one, which the next leg will then drop.
        let _ = fs::remove_dir_all(incoming);
        Ok(())
    }

    /// Drops the outputs of an answer that did not count.
    pub fn discard(&self, outputs: &[Output]) {
        for output in outputs
            .iter()
            .filter(|output| stays_inside(&output.upload.id))
        {
            let _ = fs::remove_file(self.dir().file(INCOMING).join(&output.upload.id));
        }
    }

    /// Moves the files that finishing a stage wrote in `made` among its outputs, and lists them all.
    pub(super) fn gather_outputs(&self, stage: &str, made: &Path) -> Result<Vec<File>, Error> {
        let (known, folder) = (&self.run.tally(stage).outputs, self.dir().outputs(stage));
        let mut files = match fs::read_dir(made)?.next() {
            Some(_) => {
                inputs::list(made, ".", SourceType::Tree)
                    .map_err(Error::Run)?
                    .bundle
                    .files
            }
            None => Vec::new(),
        };
        for File { name, .. } in &files {
            if let Some(Output { segment, .. }) = clash(known, name) {
                let reason = format!(
                    "segment {segment} wrote the output {name}, whose name is reserved for a file of the result"
                );
                return Err(Error::Run(in_stage(stage, &reason)));
            }
            fs::File::open(made.join(name))
                .and_then(|file| file.sync_data())
                .map_err(Error::writing(&folder))?;
            move_file(&made.join(name), &folder.join(name))?;
        }
        dir::sync_directory(&folder);
        files.extend(known.values().map(Output::file));
        files.sort_by(|x, y| x.name.cmp(&y.name));
        Ok(files)
    }

    /// Adds to a log, and gives its path in the run directory.
    pub fn log(&self, stage: &str, log: &Log) -> Result<String, Error> {
        let name = log_path(stage, &log.name);
        let path = self.dir().file(&name);
        let mut text = log.text.clone();
        self.redactor.redact(&mut text);
        append(&path, &text).map_err(Error::writing(&path))?;
        Ok(name)
    }

    pub fn remove_log(&self, stage: &str, name: &str) {
        let _ = fs::remove_file(self.dir().file(&log_path(stage, name)));
    }
}

fn log_path(stage: &str, name: &str) -> String {
    let parts = [LOGS, stage, name].map(|part| part.replace(['/', '\0'], "_"));
    Vec::from_iter(parts.into_iter().filter(|part| stays_inside(part))).join("/")
}

/// An output that has `name`, or has it for a folder, or has the name of one of its folders.
fn clash<'a>(
    outputs: &'a std::collections::BTreeMap<String, Output>,
    name: &str,
) -> Option<&'a Output> {
    let folder = format!("{name}/");
    let below = outputs
        .range::<str, _>((Included(&*folder), Unbounded))
        .next();
    (inputs::with_folders(name).find_map(|name| outputs.get(name))).or_else(|| {
        below
            .filter(|(name, _)| name.starts_with(&folder))
            .map(|(_, output)| output)
    })
}

fn in_a_new_folder<T>(path: &Path, act: impl Fn() -> io::Result<T>) -> io::Result<T> {
    act().or_else(|_| {
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| act())
    })
}

pub(super) fn move_file(from: &Path, to: &Path) -> Result<(), Error> {
    in_a_new_folder(to, || fs::rename(from, to)).map_err(Error::writing(to))
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    let mut file = in_a_new_folder(path, || {
        OpenOptions::new().append(true).create(true).open(path)
    })?;
    // The note takes a log past the limit, so it comes once.
    let Some(room) = LOG_BYTES_MAX.checked_sub(file.metadata()?.len()) else {
        return Ok(());
    };
    let (kept, rest) = text.split_at(text.floor_char_boundary(room as usize));
    file.write_all(kept.as_bytes())?;
    if !rest.is_empty() {
        file.write_all(b"\n[hetmr: this log has reached 16 MiB, and the rest is omitted]\n")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_takes_16_mib_and_then_one_note() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("logs/a.log");
        let most = "x".repeat(LOG_BYTES_MAX as usize - 2);
        for text in [&most, "é"] {
            append(&path, text).unwrap();
        }
        assert_eq!(path.metadata().unwrap().len(), LOG_BYTES_MAX);
        for text in ["y", "z"] {
            append(&path, text).unwrap();
        }
        assert_eq!(
            fs::read_to_string(&path).unwrap()[most.len()..],
            *"é\n[hetmr: this log has reached 16 MiB, and the rest is omitted]\n"
        );
    }
}
