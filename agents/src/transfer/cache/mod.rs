//! A machine's copies of inputs, by hash. Hosts of several runs may share the folder, even over NFS,
//! so all that they need to know is in the files themselves:
//!
//! - `HASH.part` is on its way. Whoever has it locked adds to it, and a later run continues with it.
//! - `HASH` is whole if it has the time of modification that was set when its hash was checked.
//! - Its time of access says when it was last needed, and lies in the future while it is in use.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, FileTimes, Permissions, TryLockError};
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use hetmr_schemas::files;
use hetmr_schemas::size::Size;
use sha2::{Digest, Sha256};

use super::client::{IsWanted, POLL_INTERVAL};
use crate::thread::lock;

const LIMIT_DEFAULT: Size = Size(50_000_000_000);
/// Any write to a file changes its time from this, which is in 2020.
const CHECKED: Duration = Duration::from_secs(1_600_000_000);
/// A claim lapses after this long, in case its host has died.
pub(super) const CLAIM: Duration = Duration::from_secs(300);

/// Gives its second argument the bytes in a range of the file that is wanted.
pub(super) type Source<'a> =
    &'a dyn Fn(Range<u64>, &mut dyn FnMut(&[u8]) -> Result<(), String>) -> Result<(), String>;

pub(crate) struct Cache {
    folder: PathBuf,
    limit: Size,
    /// As last counted, with what this host has added since.
    bytes: Mutex<Option<u64>>,
}

impl Cache {
    /// The cache that `env` asks for. Nothing is made until a file is fetched.
    pub fn new(env: &BTreeMap<OsString, OsString>) -> Result<Self, String> {
        let var = |name: &str| {
            env.get(&OsString::from(name))
                .filter(|value| !value.is_empty())
        };
        let limit = var("HETMR_CACHE_LIMIT").map(|text| text.to_string_lossy().parse());
        let limit = limit.unwrap_or(Ok(LIMIT_DEFAULT));
        let folder = (var("HETMR_CACHE").map(PathBuf::from))
            .or_else(|| hetmr_kernels::folders::cache(|name| var(name).cloned()))
            .ok_or("HOME is not set there; set HETMR_CACHE in the node's `env` to a folder for the cache")?;
        Ok(Self {
            folder: std::path::absolute(folder.join("files")).map_err(|error| error.to_string())?,
            limit: limit.map_err(|why| format!("HETMR_CACHE_LIMIT is invalid: {why}"))?,
            bytes: Mutex::new(None),
        })
    }

    /// The path of `file`, which is claimed. It is taken from `source` unless it is here.
    pub(super) fn fetch(
        &self,
        file: &files::File,
        is_wanted: IsWanted,
        source: Source,
    ) -> Result<PathBuf, String> {
        if file.sha256.len() != 64 || !file.sha256.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err("it has no hash".into());
        }
        let path = self.folder.join(&file.sha256);
        while !self.holds(file) {
            if file.bytes > self.limit.0 {
                let limit = self.limit;
                return Err(format!(
                    "it is larger than the cache limit of {limit}; raise HETMR_CACHE_LIMIT in the node's `env`"
                ));
            }
            match self
                .lock_part(&path)
                .map_err(|error| self.unwritable(error))?
            {
                Some((part, at)) if self.holds(file) => drop((fs::remove_file(at), part)),
                Some((part, at)) => return self.fill(file, part, &at, source).map(|()| path),
                None if is_wanted() => std::thread::sleep(POLL_INTERVAL),
                None => return Err("cancelled".into()),
            }
        }
        Ok(path)
    }

    /// Keeps a file from being evicted for `span`, and counts it as used until then.
    pub(super) fn claim(&self, sha256: &str, span: Duration) {
        // A file that is not here needs no claim.
        let _ = File::open(self.folder.join(sha256)).and_then(|file| claim(&file, span));
    }

    /// Evicts the least recently used, until `more` bytes fit or all that is left is in use.
    pub(super) fn make_room(&self, more: u64) {
        let mut total = lock(&self.bytes);
        if let Some(total) = total
            .as_mut()
            .filter(|total| **total + more <= self.limit.0)
        {
            return *total += more;
        }
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.accessed().ok()?, metadata.len(), entry.path()))
        };
        let mut entries: Vec<_> = entries.filter_map(describe).collect();
        entries.sort();
        let mut bytes = more + entries.iter().map(|entry| entry.1).sum::<u64>();
        // A tenth more than is needed, or each of many small files would cost a count.
        let (is_over, goal) = (bytes > self.limit.0, self.limit.0 / 10 * 9);
        for (used, length, path) in entries {
            if is_over && bytes > goal && used <= SystemTime::now() && fs::remove_file(path).is_ok()
            {
                bytes -= length;
            }
        }
        *total = Some(bytes);
    }

    fn holds(&self, file: &files::File) -> bool {
        let check = || {
            let held = File::open(self.folder.join(&file.sha256))?;
            let metadata = held.metadata()?;
            let is_whole = metadata.len() == file.bytes
                && metadata.modified()? == SystemTime::UNIX_EPOCH + CHECKED;
            if is_whole {
                claim(&held, CLAIM)?;
                let mode = metadata.mode() & 0o111 | mode(file);
                if metadata.mode() & 0o777 != mode {
                    held.set_permissions(Permissions::from_mode(mode))?;
                }
            }
            io::Result::Ok(is_whole)
        };
        check().unwrap_or(false)
    }

    /// The part for `path` and where it is, unless someone else is adding to it.
    fn lock_part(&self, path: &Path) -> io::Result<Option<(File, PathBuf)>> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.folder)?;
        let at = path.with_extension("part");
        let part = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&at)?;
        match part.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            // Without locks, each takes a copy of its own, and the last to end replaces an equal one.
            Err(TryLockError::Error(_)) => {
                let _ = fs::remove_file(at);
                Ok(Some(tempfile::NamedTempFile::new_in(&self.folder)?.keep()?))
            }
            Ok(()) => {
                // The one who had it before may have finished it between the opening and the lock.
                let inode = part.metadata()?.ino();
                let is_current = fs::metadata(&at).is_ok_and(|there| there.ino() == inode);
                Ok(is_current.then_some((part, at)))
            }
        }
    }

    fn fill(
        &self,
        file: &files::File,
        mut part: File,
        at: &Path,
        source: Source,
    ) -> Result<(), String> {
        let unwritable = |error| self.unwritable(error);
        let mut hash = Sha256::new();
        let have = io::copy(&mut part, &mut hash).map_err(unwritable)?;
        claim(&part, CLAIM).map_err(unwritable)?;
        self.make_room(file.bytes.saturating_sub(have));
        source(have..file.bytes, &mut |piece| {
            hash.update(piece);
            (part.write_all(piece).and_then(|()| claim(&part, CLAIM))).map_err(unwritable)
        })?;
        if format!("{:x}", hash.finalize()) != file.sha256 {
            if have > 0 {
                // What an earlier try left may have been cut short by a power cut.
                part.set_len(0)
                    .and_then(|()| io::Seek::rewind(&mut part))
                    .map_err(unwritable)?;
                return self.fill(file, part, at, source);
            }
            let _ = fs::remove_file(at);
            return Err("the engine's copy has changed since it was hashed".into());
        }
        let finish = || {
            part.sync_data()?;
            part.set_modified(SystemTime::UNIX_EPOCH + CHECKED)?;
            fs::rename(at, self.folder.join(&file.sha256))?;
            // Only now, since a part must open for writing.
            part.set_permissions(Permissions::from_mode(mode(file)))
        };
        finish().map_err(unwritable)
    }

    fn unwritable(&self, error: io::Error) -> String {
        let folder = self.folder.display();
        format!(
            "cannot write in the cache {folder}: {error}; HETMR_CACHE in the node's `env` can name another folder"
        )
    }
}

fn mode(file: &files::File) -> u32 {
    if file.executable { 0o555 } else { 0o444 }
}

fn claim(file: &File, span: Duration) -> io::Result<()> {
    file.set_times(FileTimes::new().set_accessed(SystemTime::now() + span))
}

#[cfg(test)]
mod tests;
