//! A folder that is put back as it was after each use.
//!
//! Building a folder anew costs more than a short command does. So every entry is dated in the past
//! (a copy as its source is) and stamped. Any write, even in the same tick of the clock, then shows in one `lstat`, and only
//! what has changed is made again.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::Error;
use crate::verified::Verified;

/// What is to be at one path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Entry {
    Folder,
    Copy { of: Verified, mode: u32 },
    Link(PathBuf),
}

/// Entries by relative path, so a folder comes before what it holds. The root's path is empty.
#[derive(Debug, Clone, Default)]
pub(super) struct Layout(BTreeMap<PathBuf, Entry>);

impl Layout {
    /// Adds the folders above it too.
    pub fn add(&mut self, path: PathBuf, entry: Entry) {
        for folder in path.ancestors().skip(1) {
            self.0.entry(folder.into()).or_insert(Entry::Folder);
        }
        self.0.insert(path, entry);
    }

    pub fn get(&self, path: &Path) -> Option<&Entry> {
        self.0.get(path)
    }
}

/// Differs after any change to an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stamp([u64; 4], [i64; 4]);

impl Stamp {
    fn of(meta: &Metadata) -> Self {
        Self(
            [meta.ino(), meta.size(), meta.nlink(), meta.mode().into()],
            [
                meta.mtime(),
                meta.mtime_nsec(),
                meta.ctime(),
                meta.ctime_nsec(),
            ],
        )
    }
}

pub(super) struct Tree {
    root: PathBuf,
    layout: Arc<Layout>,
    /// In the layout's order.
    stamps: Vec<Option<Stamp>>,
}

impl Tree {
    /// Nothing is made until [`Tree::restore`].
    pub fn new(root: PathBuf, layout: Arc<Layout>) -> Self {
        let stamps = vec![None; layout.0.len()];
        Self {
            root,
            layout,
            stamps,
        }
    }

    /// A tree of one empty folder.
    pub fn empty(root: PathBuf) -> Self {
        Self::new(
            root,
            Arc::new(Layout([(PathBuf::new(), Entry::Folder)].into())),
        )
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn entries(&self) -> usize {
        self.stamps.len()
    }

    /// Whether nothing was added to its root, or taken from it, since the last restore.
    pub fn is_untouched(&self) -> bool {
        fs::symlink_metadata(&self.root).is_ok_and(|meta| self.stamps[0] == Some(Stamp::of(&meta)))
    }

    pub fn restore(&mut self) -> Result<(), Error> {
        let mut changed = BTreeSet::new();
        for ((name, entry), stamp) in self.layout.0.iter().zip(&self.stamps) {
            let path = self.path(name);
            let found = fs::symlink_metadata(&path).ok();
            if stamp.is_some() && found.as_ref().map(Stamp::of) == *stamp {
                continue;
            }
            let made = if *entry == Entry::Folder && found.is_some_and(|it| it.is_dir()) {
                self.sweep(name, &path)
            } else {
                changed.extend(name.parent());
                make(&path, entry)
            };
            made.map_err(|error| cannot_prepare(&path, &error))?;
            changed.insert(name);
        }
        // Only now, as making an entry changes its folder.
        for (at, (name, entry)) in self.layout.0.iter().enumerate() {
            if changed.contains(name.as_path()) {
                let path = self.path(name);
                self.stamps[at] =
                    Some(stamp(&path, entry).map_err(|error| cannot_prepare(&path, &error))?);
            }
        }
        Ok(())
    }

    /// With no slash at the end, which would follow a link that has taken the root's place.
    fn path(&self, name: &Path) -> PathBuf {
        match name.as_os_str().is_empty() {
            true => self.root.clone(),
            false => self.root.join(name),
        }
    }

    /// Removes what does not belong in a folder.
    fn sweep(&self, name: &Path, path: &Path) -> io::Result<()> {
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            if self.layout.get(&name.join(entry.file_name())).is_none() {
                remove(&entry.path())?;
            }
        }
        Ok(())
    }
}

/// Replaces whatever is at `path`.
pub(super) fn make(path: &Path, entry: &Entry) -> io::Result<()> {
    remove(path)?;
    match entry {
        Entry::Folder => fs::create_dir_all(path),
        Entry::Link(to) => symlink(to, path),
        Entry::Copy { of, mode } => {
            fs::copy(&of.path, path)?;
            // Tools compare ages, as those of an index and its data.
            let modified = fs::metadata(&of.path)?.modified()?;
            of.check()?;
            File::open(path)?.set_modified(modified)?;
            fs::set_permissions(path, Permissions::from_mode(*mode))
        }
    }
}

fn stamp(path: &Path, entry: &Entry) -> io::Result<Stamp> {
    if *entry == Entry::Folder {
        File::open(path)?.set_modified(SystemTime::now() - Duration::from_secs(3600))?;
    }
    Ok(Stamp::of(&fs::symlink_metadata(path)?))
}

/// Removes `path` and all below it. It follows no link, and is not stopped by a folder that a
/// program has made read-only.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(meta) if meta.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            fs::set_permissions(path, Permissions::from_mode(0o700))?;
            fs::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))?;
            fs::remove_dir(path)
        }),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

pub(super) fn cannot_prepare(path: &Path, error: &io::Error) -> Error {
    Error::Unsupported(format!("cannot prepare {}: {error}", path.display()))
}
