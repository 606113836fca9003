//! Copies inputs into the run directory, so that it needs nothing else to be run again.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use hetmr_schemas::digest;
use hetmr_schemas::files::{File, INCOMING};
use tempfile::NamedTempFile;
use walkdir::WalkDir;

use crate::Error;
use crate::store::SharedFiles;
use crate::store::dir::{INPUTS, RunDir};

/// Beyond this many files, one sync of the file system is quicker than one of each.
const SYNCED_SINGLY_MAX: usize = 32;

/// The folder of a run that stands for the plan's own. It lies deep enough in `inputs/` that
/// `names` which start with `../` stay inside.
pub fn base_folder<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let ups = names.map(|name| name.split('/').take_while(|part| *part == "..").count());
    INPUTS.to_owned() + &"/_".repeat(ups.max().unwrap_or(0))
}

/// The path in a run of `name` from `folder`, with no `..` left; none if that leaves `inputs/`.
pub fn place(folder: &str, name: &str) -> Option<String> {
    let mut parts = vec![INPUTS];
    for part in folder
        .strip_prefix(INPUTS)?
        .split('/')
        .chain(name.split('/'))
    {
        match part {
            "" | "." => {}
            ".." => _ = (parts.len() > 1).then(|| parts.pop())?,
            _ => parts.push(part),
        }
    }
    (!name.starts_with('/')).then(|| parts.join("/"))
}

/// Makes `inputs/` hold just `files`, each given with the folder that it is in and the folder of
/// the run that it goes in. Whatever else is there moves to `aside`.
pub fn copy_inputs<'a>(
    dir: &RunDir,
    files: impl Iterator<Item = (&'a str, &'a str, &'a File)>,
    aside: &str,
) -> Result<(), Error> {
    let mut wanted = BTreeMap::new();
    for (origin, folder, file) in files {
        let source = Path::new(origin).join(&file.name);
        let place = place(folder, &file.name)
            .map(PathBuf::from)
            .ok_or_else(|| {
                Error::reading(&source)("its path leads outside the run's `inputs` folder")
            })?;
        match wanted.insert(place, (source.clone(), file)) {
            Some((other, mirrored)) if mirrored.sha256 != file.sha256 => {
                let (one, other, name) = (source.display(), other.display(), &file.name);
                return Err(Error::Input(format!(
                    "{one} and {other} would both be the input {name}: rename one"
                )));
            }
            Some(_) => {}
            None => {
                fs::create_dir_all(dir.file(folder)).map_err(Error::writing(&dir.file(folder)))?
            }
        }
    }
    let present = WalkDir::new(dir.file(INPUTS)).into_iter().flatten();
    for entry in present
        .filter(|entry| !entry.file_type().is_dir())
        .collect::<Vec<_>>()
    {
        let place = entry
            .path()
            .strip_prefix(dir.path())
            .unwrap_or(entry.path());
        let found = fs::File::open(entry.path()).and_then(digest::measure);
        if let (Some((source, file)), Ok((_, sha256))) = (wanted.get(place), found)
            && file.sha256 == sha256
        {
            // Neither mode nor age is part of the identity, and `chmod` or `touch` often fixes a run.
            let copy = entry.metadata().ok().filter(|it| it.nlink() > 1);
            match copy.map(|copy| has_metadata(&copy, source, file)) {
                // Other runs have the same file, and must not see it change.
                Some(false) if *source != entry.path() => continue,
                Some(_) => {}
                None => {
                    _ = fs::File::open(entry.path()).map(|copy| take_metadata(&copy, source, file))
                }
            }
            wanted.remove(place);
        } else {
            let to = dir
                .file(aside)
                .join(place.strip_prefix(INPUTS).unwrap_or(place));
            create_parent(&to)
                .and_then(|()| fs::rename(entry.path(), &to))
                .map_err(Error::writing(&to))?;
        }
    }
    let singly = wanted.len() <= SYNCED_SINGLY_MAX;
    let others = SharedFiles::beside(dir);
    for (place, (source, file)) in &wanted {
        if others.link(place, file, |other| has_metadata(other, source, file)) {
            continue;
        }
        let from = fs::File::open(source).map_err(Error::reading(source))?;
        let (incoming, to) = (dir.file(INCOMING), dir.file("").join(place));
        // It gets its name only once it is whole, so that a kill leaves no partial input.
        let copied = fs::create_dir_all(&incoming).and_then(|()| {
            let copy = NamedTempFile::new_in(&incoming)?;
            let (_, sha256) = digest::copy(from, copy.as_file())?;
            take_metadata(copy.as_file(), source, file);
            if singly {
                copy.as_file().sync_data()?;
            }
            Ok((copy, sha256))
        });
        let (copy, sha256) = copied.map_err(Error::writing(&to))?;
        if sha256 != file.sha256 {
            return Err(Error::reading(source)("it changed while it was being read"));
        }
        (create_parent(&to).and_then(|()| Ok(copy.persist(&to)?))).map_err(Error::writing(&to))?;
    }
    if !singly {
        dir.sync_file_system()?;
    }
    Ok(())
}

/// Whether a copy is as [`take_metadata`] would leave it.
fn has_metadata(copy: &fs::Metadata, source: &Path, file: &File) -> bool {
    let modified = fs::metadata(source).and_then(|source| source.modified());
    modified.ok() == copy.modified().ok() && (copy.mode() & 0o100 != 0) == file.executable
}

/// Makes `copy` read-only and as old as `source`. Some shared file systems allow neither.
fn take_metadata(copy: &fs::File, source: &Path, file: &File) {
    let _ = fs::metadata(source).and_then(|source| copy.set_modified(source.modified()?));
    let _ = copy.set_permissions(Permissions::from_mode(if file.executable {
        0o555
    } else {
        0o444
    }));
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// `path` without `.` and `..`, as if it held no link.
pub fn normalize_path(path: &Path) -> PathBuf {
    let mut flat = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = flat.pop(),
            Component::CurDir => {}
            _ => flat.push(part),
        }
    }
    flat
}
