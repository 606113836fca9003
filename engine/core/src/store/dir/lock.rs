//! Keeps a second engine out of a run directory.
//!
//! The system's lock on the journal goes when its engine does, however that ends. Where the file
//! system has no locks, a file that names the engine does the same work, less well.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use hetmr_agents::machine;

use super::{JOURNAL, RunDir};
use crate::Error;

const OWNER: &str = "engine.lock";
/// `hetmr show` holds the lock for an instant, so a refusal is believed only after this many.
const TRIES: u32 = 20;

/// The sole right to write a run directory.
pub struct Lock {
    /// The journal, open for reading and appending.
    pub journal: File,
    owner_file: Option<PathBuf>,
}

impl Lock {
    pub fn take(dir: &RunDir) -> Result<Self, Error> {
        Self::take_by(dir, File::try_lock)
    }

    fn take_by(
        dir: &RunDir,
        try_lock: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<Self, Error> {
        let path = dir.file(JOURNAL);
        let journal = (File::options().read(true).append(true).open(&path))
            .map_err(|error| Error::Input(format!("cannot write {}: {error}", path.display())))?;
        for _ in 0..TRIES {
            let owner_file = match try_lock(&journal) {
                Ok(()) => None,
                Err(TryLockError::Error(_)) => Some(own(dir.file(OWNER))?),
                Err(TryLockError::WouldBlock) => {
                    std::thread::sleep(Duration::from_millis(10));
                    continue;
                }
            };
            return Ok(Self {
                journal,
                owner_file,
            });
        }
        Err(Error::Input(format!("another hetmr is running in {dir}")))
    }

    /// Whether an engine is at work in `dir`.
    pub fn is_held(dir: &RunDir) -> bool {
        match File::open(dir.file(JOURNAL)).map(|journal| journal.try_lock_shared()) {
            Ok(Err(TryLockError::WouldBlock)) => true,
            _ => live_owner(&dir.file(OWNER)).is_some(),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough, as a thread that syncs the journal may still have it open.
        let _ = self.journal.unlock();
        if let Some(path) = &self.owner_file {
            // One that stays is recognised as stale.
            let _ = fs::remove_file(path);
        }
    }
}

/// Who the file names, unless that is a process of this machine that has ended.
fn live_owner(path: &Path) -> Option<String> {
    let owner = fs::read_to_string(path).ok()?;
    let ended = (owner.trim().split_once(' ')).is_some_and(|(pid, host)| {
        host == machine::host() && !Path::new("/proc").join(pid).exists()
    });
    (!ended).then(|| owner.trim().replacen(' ', " on ", 1))
}

/// Never takes over a stale file by itself: two engines could do so at once.
fn own(path: PathBuf) -> Result<PathBuf, Error> {
    let owner = format!("{} {}\n", std::process::id(), machine::host());
    match File::create_new(&path).and_then(|mut file| file.write_all(owner.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let state = match live_owner(&path) {
                Some(owner) => format!("names process {owner}; if that process has ended,"),
                None => "was left by a process that has ended;".into(),
            };
            Err(Error::Input(format!(
                "this file system has no locks, and {} {state} remove the file and try again",
                path.display()
            )))
        }
        made => made.map_err(Error::writing(&path)).map(|()| path.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_system_without_locks_still_keeps_a_second_engine_out() {
        let folder = tempfile::tempdir().unwrap();
        let dir = RunDir::create(Some(folder.path()), "").unwrap();
        let take = || {
            Lock::take_by(&dir, |_| {
                Err(TryLockError::Error(ErrorKind::Unsupported.into()))
            })
        };
        let refusal = || take().err().unwrap().to_string();

        let first = take().unwrap();
        assert!(Lock::is_held(&dir));
        assert!(refusal().contains(&format!("names process {}", std::process::id())));
        drop(first);
        assert!(!Lock::is_held(&dir) && take().is_ok());

        fs::write(
            dir.file(OWNER),
            format!("{} {}\n", u32::MAX, machine::host()),
        )
        .unwrap();
        assert!(!Lock::is_held(&dir));
        assert!(refusal().contains("left by a process that has ended"));
    }
}
