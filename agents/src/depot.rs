//! Files for an agent on the engine's own machine, which can reach the run directory itself.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hetmr_kernels::{Cancel, Depot, Error, Folder};
use hetmr_schemas::digest;
use hetmr_schemas::files::{self, INCOMING, Parcel};

/// Reads and writes the run directory at this path.
pub struct Home(pub Folder);

impl Depot for Home {
    fn fetch(&self, folder: &str, file: &files::File, cancel: &Cancel) -> Result<PathBuf, Error> {
        self.0.fetch(folder, file, cancel)
    }

    fn send(&self, path: &Path, cancel: &Cancel) -> Result<Parcel, Error> {
        let incoming = self.0.0.join(INCOMING);
        let sent = deliver(path, &incoming, cancel);
        cancel.check()?;
        sent.map_err(|error| {
            Error::Unsupported(format!("cannot write {}: {error}", incoming.display()))
        })
    }
}

/// Ends early once cancelled, since a large file would outlast the engine's patience.
struct Until<'a>(File, &'a Cancel);

impl io::Read for Until<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check().map_err(io::Error::other)?;
        self.0.read(buffer)
    }
}

fn deliver(path: &Path, incoming: &Path, cancel: &Cancel) -> io::Result<Parcel> {
    // Not its parents: a run that was removed must not come back.
    let _ = fs::create_dir(incoming);
    let (source, parcel) = (
        File::open(path)?,
        tempfile::NamedTempFile::new_in(incoming)?,
    );
    let metadata = source.metadata()?;
    // A file with another name too could still be changed through that.
    let moved = metadata.nlink() == 1 && !path.is_symlink() && fs::rename(path, &parcel).is_ok();
    let (bytes, sha256) = if moved {
        source.sync_all()?;
        digest::measure(Until(source, cancel))?
    } else {
        let copied = digest::copy(Until(source, cancel), parcel.as_file())?;
        parcel.as_file().set_permissions(metadata.permissions())?;
        parcel.as_file().sync_all()?;
        copied
    };
    // Some file systems cannot sync a folder, and then there is no more to be done.
    let _ = File::open(incoming).and_then(|folder| folder.sync_all());
    let kept = parcel.keep()?.1;
    let id = kept
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into();
    Ok(Parcel { id, bytes, sha256 })
}
