//! Files for an agent on the engine's own machine, which can reach the run directory itself.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hetmr_kernels::verified::{Watched, verify};
use hetmr_kernels::{Cancel, Error, FileStore};
use hetmr_schemas::digest;
use hetmr_schemas::files::{self, INCOMING, UploadedFile};

/// How often the engine is told that a large file is still being checked.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// Reads and writes the run directory.
pub struct LocalStore {
    pub run_dir: PathBuf,
    /// Keeps the engine from taking a long check for a hang.
    pub on_progress: Arc<dyn Fn() + Send + Sync>,
}

impl FileStore for LocalStore {
    fn fetch(&self, folder: &str, file: &files::File, cancel: &Cancel) -> Result<PathBuf, Error> {
        let (path, mut told) = (self.run_dir.join(folder).join(&file.name), Instant::now());
        let verified = verify(&path, file, || {
            if told.elapsed() > PROGRESS_INTERVAL {
                told = Instant::now();
                (self.on_progress)();
            }
            cancel.check().map_err(io::Error::other)
        });
        cancel.check().and(verified)
    }

    fn send(&self, path: &Path, cancel: &Cancel) -> Result<UploadedFile, Error> {
        let sent = upload(path, &self.run_dir.join(INCOMING), cancel);
        cancel.check()?;
        sent.map_err(|error| {
            Error::Unsupported(format!(
                "cannot write an output to the run directory: {error}"
            ))
        })
    }
}

fn upload(path: &Path, incoming: &Path, cancel: &Cancel) -> io::Result<UploadedFile> {
    // Not its parents: a run that was removed must not come back.
    let _ = fs::create_dir(incoming);
    let (source, upload) = (
        File::open(path)?,
        tempfile::NamedTempFile::new_in(incoming)?,
    );
    let metadata = source.metadata()?;
    // A file with another name too could still be changed through that.
    let moved = metadata.nlink() == 1 && !path.is_symlink() && fs::rename(path, &upload).is_ok();
    let source = Watched(source, || cancel.check().map_err(io::Error::other));
    let (bytes, sha256) = if moved {
        source.0.sync_all()?;
        digest::measure(source)?
    } else {
        let copied = digest::copy(source, upload.as_file())?;
        upload.as_file().set_modified(metadata.modified()?)?;
        upload.as_file().set_permissions(metadata.permissions())?;
        upload.as_file().sync_all()?;
        copied
    };
    // Some file systems cannot sync a folder, and then there is no more to be done.
    let _ = File::open(incoming).and_then(|folder| folder.sync_all());
    let kept = upload.keep()?.1;
    let id = kept
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into();
    Ok(UploadedFile { id, bytes, sha256 })
}
