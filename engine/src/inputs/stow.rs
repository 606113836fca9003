//! Copies inputs into the run directory, so that it needs nothing else to be run again.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use hetmr_schemas::digest;
use hetmr_schemas::files::File;
use walkdir::WalkDir;

use crate::Error;
use crate::run_dir::{INPUTS, RunDir};

/// Beyond this many files, one sync of the file system is quicker than one of each.
const SYNCED_SINGLY_MAX: usize = 32;

/// The folder of a run that stands for the plan's own. It lies deep enough in `inputs/` that
/// `names` which start with `../` stay inside.
pub fn nest<'a>(names: impl Iterator<Item = &'a str>) -> String {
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
pub fn stow<'a>(
    dir: &RunDir,
    files: impl Iterator<Item = (&'a str, &'a str, &'a File)>,
    aside: &str,
) -> Result<(), Error> {
    let mut wanted = BTreeMap::new();
    for (origin, folder, file) in files {
        let source = Path::new(origin).join(&file.name);
        let place = place(folder, &file.name)
            .map(PathBuf::from)
            .ok_or_else(|| Error::reading(&source)("it has no place in the run"))?;
        match wanted.insert(place, (source.clone(), file)) {
            Some((other, twin)) if twin.sha256 != file.sha256 => {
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
        if let (Some((_, file)), Ok((_, sha256))) = (wanted.get(place), found)
            && file.sha256 == sha256
        {
            // Making a script executable changes no identity, and is often what mends it.
            let _ = fs::set_permissions(entry.path(), read_only(file));
            wanted.remove(place);
        } else {
            let to = dir
                .file(aside)
                .join(place.strip_prefix(INPUTS).unwrap_or(place));
            make_room(&to)
                .and_then(|()| fs::rename(entry.path(), &to))
                .map_err(Error::writing(&to))?;
        }
    }
    let singly = wanted.len() <= SYNCED_SINGLY_MAX;
    for (place, (source, file)) in &wanted {
        let (from, to) = (
            fs::File::open(source).map_err(Error::reading(source))?,
            dir.path().join(place),
        );
        if copy(from, &to, file, singly).map_err(Error::writing(&to))? != file.sha256 {
            return Err(Error::reading(source)("it changed while it was being read"));
        }
    }
    if !singly && let Ok(folder) = fs::File::open(dir.path()) {
        // SAFETY: the descriptor is open for the length of the call.
        unsafe { libc::syncfs(folder.as_raw_fd()) };
    }
    Ok(())
}

fn read_only(file: &File) -> Permissions {
    Permissions::from_mode(if file.executable { 0o555 } else { 0o444 })
}

fn make_room(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Gives the hash of what it copied.
fn copy(from: fs::File, to: &Path, file: &File, durable: bool) -> io::Result<String> {
    make_room(to)?;
    let copy = fs::File::create(to)?;
    let (_, sha256) = digest::copy(from, &copy)?;
    // Some shared file systems have no modes.
    let _ = copy.set_permissions(read_only(file));
    if durable {
        copy.sync_data()?;
    }
    Ok(sha256)
}

/// `path` without `.` and `..`, as if it held no link.
pub fn flattened(path: &Path) -> PathBuf {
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
