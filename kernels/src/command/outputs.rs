//! Uploads the files that a segment wrote under `{out}`.

use std::path::Path;
use std::{fs, io};

use hetmr_schemas::batch::Output;

use super::Stop;
use super::mask::Mask;
use crate::{Cancel, FileStore};

/// Files and folders, from one segment.
const ENTRIES_MAX: usize = 10_000;
const NAME_BYTES_MAX: usize = 1024;

/// Every file is checked before any is sent.
pub(super) fn send(
    out: &Path,
    segment: u64,
    file_store: &dyn FileStore,
    mask: &Mask,
    cancel: &Cancel,
) -> Result<Vec<Output>, Stop> {
    let mut outputs = Vec::new();
    let mut names = list(out, mask)?;
    // A file from another machine is dated by its arrival, so the older ones go first.
    names.sort_by_cached_key(|name| {
        fs::metadata(out.join(name))
            .and_then(|it| it.modified())
            .ok()
    });
    for name in names {
        let path = out.join(&name);
        // The file_store would take this for a fault of the node.
        fs::File::open(&path).map_err(|it| format!("its output `{name}` cannot be read: {it}"))?;
        let upload = file_store.send(&path, cancel)?;
        outputs.push(Output {
            name,
            segment,
            upload,
        });
    }
    outputs.sort_by(|x, y| x.name.cmp(&y.name));
    Ok(outputs)
}

/// The plain files under `out`, sorted. No link is followed.
pub(super) fn list(out: &Path, mask: &Mask) -> Result<Vec<String>, String> {
    match fs::symlink_metadata(out) {
        Err(_) => return Ok(Vec::new()),
        Ok(meta) if !meta.is_dir() => return Err("it replaced `{out}`, which is a folder".into()),
        Ok(_) => {}
    }
    let unreadable = |error: io::Error| format!("its outputs cannot be listed: {error}");
    let (mut files, mut folders, mut entries) = (Vec::new(), vec![String::new()], 0);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(out.join(&folder)).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let kind = entry.file_type().map_err(unreadable)?;
            let name = format!("{folder}{}", entry.file_name().display());
            let shown = mask.text(&name);
            let refuse = |problem: &str| Err(format!("its output {shown:.200?} {problem}"));
            entries += 1;
            if entries > ENTRIES_MAX {
                return Err(format!(
                    "it wrote more than {ENTRIES_MAX} outputs, which is the limit for a segment"
                ));
            } else if entry.file_name().to_str().is_none() || name.contains(char::is_control) {
                return refuse("has a name that is not UTF-8, or holds a control character");
            } else if name.len() > NAME_BYTES_MAX {
                return refuse("has a path of more than 1,024 bytes");
            } else if shown != name {
                return refuse("has a secret in its name");
            } else if kind.is_dir() {
                folders.push(name + "/");
            } else if kind.is_file() {
                files.push(name);
            } else if kind.is_symlink() {
                return refuse("is a link; copy the file instead");
            } else {
                return refuse("is not a plain file");
            }
        }
    }
    files.sort_unstable();
    Ok(files)
}
