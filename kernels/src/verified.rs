//! Files of this machine, checked against their hashes before use and for changes after it.

use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hetmr_schemas::digest;
use hetmr_schemas::files::File;

use crate::Error;

/// The real path of `file`, which should be at `path`. `progress` is called as it is read, and can
/// end the reading with an error.
pub fn verify(
    path: &Path,
    file: &File,
    progress: impl FnMut() -> io::Result<()>,
) -> Result<PathBuf, Error> {
    let unreadable = |error| Error::Input(format!("cannot read the input {}: {error}", file.name));
    let path = path.canonicalize().map_err(unreadable)?;
    // A pipe in its place would block the opening.
    let is_same = path.is_file() && {
        let opened = fs::File::open(&path).map_err(unreadable)?;
        let (_, sha256) = digest::measure(Watched(opened, progress)).map_err(unreadable)?;
        sha256 == file.sha256
    };
    match is_same {
        true => Ok(path),
        false => Err(Error::Input(format!(
            "checksum mismatch: {} has changed since the run recorded it",
            path.display()
        ))),
    }
}

/// A reader that calls a function before each read.
pub struct Watched<F>(pub fs::File, pub F);

impl<F: FnMut() -> io::Result<()>> Read for Watched<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1()?;
        self.0.read(buffer)
    }
}

/// A verified file whose path will be opened again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Verified {
    pub path: PathBuf,
    stamp: Option<[u64; 5]>,
}

impl Verified {
    pub fn new(path: PathBuf) -> Self {
        Self {
            stamp: stamp(&path),
            path,
        }
    }

    /// Fails if the path now leads to another file, or the file has been written.
    pub fn check(&self) -> io::Result<()> {
        match stamp(&self.path) == self.stamp {
            true => Ok(()),
            false => Err(io::Error::other(format!(
                "the input {} was moved or changed while it was in use",
                self.path.display()
            ))),
        }
    }
}

fn stamp(path: &Path) -> Option<[u64; 5]> {
    let of = |meta: Metadata| {
        let (seconds, nanoseconds) = (meta.mtime() as u64, meta.mtime_nsec() as u64);
        [meta.dev(), meta.ino(), meta.size(), seconds, nanoseconds]
    };
    fs::metadata(path).ok().map(of)
}
