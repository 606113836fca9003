//! `checksums.txt`: the hashes of the record's own files when a leg ended, as `sha256sum -c` reads them.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use hetmr_schemas::digest;
use hetmr_schemas::files::stays_inside;

use super::{AGENTS, CHECKSUMS, JOURNAL, PLAN, RECORD, RESULT, RunDir, manifest};
use crate::Error;

/// Writes it for a `run.json` that is about to be `record`. It comes first, so that no run which
/// says that it has ended lacks it.
pub fn write<'a>(
    dir: &RunDir,
    record: &str,
    stages: impl Iterator<Item = &'a str>,
) -> Result<(), Error> {
    let agents = fs::read_dir(dir.file(AGENTS))
        .into_iter()
        .flatten()
        .flatten();
    let mut names: Vec<_> = agents
        .map(|entry| format!("{AGENTS}/{}", entry.file_name().display()))
        .collect();
    names.extend(
        [PLAN, RESULT, JOURNAL]
            .map(String::from)
            .into_iter()
            .chain(stages.map(manifest)),
    );
    names.sort();
    let mut text = format!("{}  {RECORD}\n", digest::sha256(record.as_bytes()));
    for name in names {
        text.extend(
            hash(&dir.file(&name))
                .ok()
                .map(|hash| format!("{hash}  {name}\n")),
        );
    }
    dir.write(CHECKSUMS, &text)
}

/// Each file that is not as it was, and a sentence that says so.
pub fn mismatches(dir: &RunDir) -> Vec<(String, String)> {
    let path = dir.file(CHECKSUMS);
    let text = fs::read_to_string(&path).unwrap_or_default();
    let lines: Vec<_> = (text.lines())
        .filter_map(|line| line.split_once("  ").filter(|(_, name)| stays_inside(name)))
        .collect();
    let lists = |wanted| lines.iter().any(|(_, name)| *name == wanted);
    if lines.len() != text.lines().count() || ![RECORD, JOURNAL, PLAN].into_iter().all(lists) {
        return vec![(
            CHECKSUMS.into(),
            format!("{} is missing or damaged", path.display()),
        )];
    }
    (lines.into_iter())
        .filter_map(|(hash, name)| Some((name.into(), mismatch(&dir.file(name), hash)?)))
        .collect()
}

/// A sentence, unless the file at `path` has this SHA-256.
pub fn mismatch(path: &Path, sha256: &str) -> Option<String> {
    match hash(path) {
        Ok(found) => (found != sha256).then(|| format!("{} has been changed", path.display())),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Some(format!("{} is missing", path.display()))
        }
        Err(error) => Some(Error::reading(path)(error).to_string()),
    }
}

fn hash(path: &Path) -> io::Result<String> {
    Ok(digest::measure(fs::File::open(path)?)?.1)
}
