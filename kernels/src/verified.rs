//! Files of this machine, checked against their hashes before use and for changes after it.

use std::fs::{self, Metadata};
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hetmr_schemas::files::File;
use sha2::{Digest, Sha256};

use crate::Error;

/// The real path of `file`, which should be at `path`. `progress` is called as it is read, and can
/// end the reading with an error.
pub fn verify(
    path: &Path,
    file: &File,
    progress: impl FnMut() -> io::Result<()>,
) -> Result<PathBuf, Error> {
    let mut checked = Checked::open(path, file)?;
    let mut watched = BufReader::with_capacity(1 << 16, Watched(&mut checked, progress));
    match io::copy(&mut watched, &mut io::sink()) {
        Ok(_) => Ok(checked.path),
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            Err(Error::Input(error.to_string()))
        }
        Err(error) => Err(unreadable(file, error)),
    }
}

fn unreadable(file: &File, error: io::Error) -> Error {
    Error::Input(format!("cannot read the input {}: {error}", file.name))
}

fn mismatch(path: &Path) -> String {
    let path = path.display();
    format!("checksum mismatch: {path} has changed since the run recorded it")
}

/// A file that is hashed as it is read. At its end, reading fails unless the hash is right.
pub(crate) struct Checked {
    path: PathBuf,
    opened: fs::File,
    hash: Sha256,
    expected: String,
}

impl Checked {
    pub fn open(path: &Path, file: &File) -> Result<Self, Error> {
        let path = (path.canonicalize()).map_err(|error| unreadable(file, error))?;
        // A pipe in its place would block the opening.
        if !path.is_file() {
            return Err(Error::Input(mismatch(&path)));
        }
        Ok(Self {
            opened: fs::File::open(&path).map_err(|error| unreadable(file, error))?,
            path,
            hash: Sha256::new(),
            expected: file.sha256.clone(),
        })
    }
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.opened.read(buffer)?;
        self.hash.update(&buffer[..count]);
        let is_over = count == 0 && !buffer.is_empty();
        if is_over && format!("{:x}", self.hash.clone().finalize()) != self.expected {
            return Err(io::Error::new(ErrorKind::InvalidData, mismatch(&self.path)));
        }
        Ok(count)
    }
}

/// A reader that calls a function before each read.
pub struct Watched<R, F>(pub R, pub F);

impl<R: Read, F: FnMut() -> io::Result<()>> Read for Watched<R, F> {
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
