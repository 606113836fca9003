//! The hetmr program from which agents and hosts are started.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use hetmr_schemas::digest;
use rustix::fs::{Mode, OFlags};

/// It is held open: a long run can outlive the file, and a restarted agent must be the same build.
#[derive(Clone)]
pub struct Executable {
    path: PathBuf,
    handle: Arc<OwnedFd>,
    digest: Arc<OnceLock<Result<(u64, String), String>>>,
}

impl Executable {
    /// The path of the running program.
    pub const CURRENT: &str = "/proc/self/exe";

    /// The program at `path`.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        let handle = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let missing = |error| io::Error::other(format!("cannot open {}: {error}", path.display()));
        Ok(Self {
            handle: handle.map_err(missing)?.into(),
            path: path.canonicalize().unwrap_or_else(|_| path.into()),
            digest: Arc::default(),
        })
    }

    /// Runs it by its own name, which `ps` shows, unless that file has been replaced.
    pub fn command(&self) -> Command {
        let id = |path: &Path| path.metadata().map(|it| (it.dev(), it.ino())).ok();
        let pinned = self.pinned();
        let is_replaced = id(&self.path) != id(&pinned);
        Command::new(if is_replaced { &pinned } else { &self.path })
    }

    /// Its content.
    pub fn read(&self) -> io::Result<File> {
        File::open(self.pinned())
    }

    /// Its size and SHA-256.
    pub fn digest(&self) -> io::Result<(u64, String)> {
        let unreadable = |error| format!("cannot read {}: {error}", self.path.display());
        let measure = || self.read().and_then(digest::measure).map_err(unreadable);
        (self.digest.get_or_init(measure).clone()).map_err(io::Error::other)
    }

    fn pinned(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd()).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_program_runs_after_its_file_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("program");
        let install = |from| Command::new("install").arg(from).arg(&path).status();
        install("/bin/sh").unwrap();
        let executable = Executable::open(&path).unwrap();
        install("/bin/false").unwrap();
        let status = executable.command().args(["-c", "exit 7"]).status();
        assert_eq!(status.unwrap().code(), Some(7));
    }
}
