//! Follows a run directory when it is moved, and tells it from another at the same path.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hetmr_kernels::folders::descriptor_path;
use rustix::fs::{Mode, OFlags};

use super::JOURNAL;

/// A run is known by its journal, since a directory can be emptied and used for another.
#[derive(Debug)]
pub(super) struct Handle {
    /// Leads to the directory while this is open.
    pub anchor: PathBuf,
    journal_id: (u64, u64),
    /// Also keeps the journal's inode number from being used again.
    _open: [File; 2],
}

impl Handle {
    pub fn open(path: &Path) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let open = |path: &Path| rustix::fs::open(path, flags, Mode::empty()).map(File::from);
        let directory = open(path)?;
        let anchor = descriptor_path(&directory)?;
        let journal = open(&anchor.join(JOURNAL))?;
        let metadata = journal.metadata()?;
        Ok(Self {
            anchor,
            journal_id: (metadata.dev(), metadata.ino()),
            _open: [directory, journal],
        })
    }

    /// `given` if that still leads to the run, or else the path that does.
    pub fn locate(&self, given: &Path) -> Option<PathBuf> {
        let holds_it = |path: &PathBuf| {
            fs::metadata(path.join(JOURNAL)).is_ok_and(|it| (it.dev(), it.ino()) == self.journal_id)
        };
        (Some(given.into()).filter(holds_it))
            .or_else(|| fs::read_link(&self.anchor).ok().filter(holds_it))
    }
}
