//! Large files that several runs have are stored once, as read-only hard links. Each run still
//! stands alone: deleting one link leaves the others.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use hetmr_schemas::digest;
use hetmr_schemas::files::{File, INCOMING};

use super::dir::{self, RunDir, checksums};

/// Smaller files are copied, so that editing one changes no other run.
const SHARED_BYTES_MIN: u64 = 1 << 20;
/// How many different files of the right name and size are hashed in search of an equal one.
const CANDIDATES_MAX: usize = 2;

/// The large files of the runs beside one.
pub struct SharedFiles<'a> {
    dir: &'a RunDir,
    others: OnceCell<Vec<PathBuf>>,
}

impl<'a> SharedFiles<'a> {
    pub fn beside(dir: &'a RunDir) -> Self {
        let others = OnceCell::new();
        Self { dir, others }
    }

    /// Makes `place` in the run a link to the same place in another run, if `file` is large, and if
    /// what is there has its content and `is_suitable`. Says whether it did.
    pub fn link(&self, place: &Path, file: &File, is_suitable: impl Fn(&Metadata) -> bool) -> bool {
        if file.bytes < SHARED_BYTES_MIN {
            return false;
        }
        let (others, mut seen) = (
            self.others
                .get_or_init(|| dir::runs_beside(&self.dir.path())),
            BTreeSet::new(),
        );
        let candidates = others.iter().map(|run| run.join(place)).filter(|path| {
            let fits =
                |it: Metadata| it.len() == file.bytes && is_suitable(&it) && seen.insert(it.ino());
            path.symlink_metadata().is_ok_and(fits)
        });
        let (draft, to) = (
            self.dir.file(INCOMING).join("link"),
            self.dir.file("").join(place),
        );
        candidates.take(CANDIDATES_MAX).any(|from| {
            let _ = [&draft, &to].map(|path| path.parent().map(fs::create_dir_all));
            let is_linked = link(&from, &draft, file)
                .and_then(|()| fs::rename(&draft, &to))
                .is_ok();
            let _ = fs::remove_file(&draft);
            is_linked
        })
    }
}

/// Makes a new file `to` with the content of `from`, which must still be `file`.
pub fn link_or_copy(from: &Path, to: &Path, file: &File) -> io::Result<()> {
    if file.bytes >= SHARED_BYTES_MIN && link(from, to, file).is_ok() {
        return Ok(());
    }
    let _ = fs::remove_file(to);
    let (source, copy) = (dir::open(from)?, fs::File::create_new(to)?);
    let metadata = source.metadata()?;
    if digest::copy(source, &copy)?.1 != file.sha256 {
        return Err(io::ErrorKind::InvalidData.into());
    }
    // Some shared file systems allow neither.
    let _ = copy.set_modified(metadata.modified()?);
    let _ = copy.set_permissions(Permissions::from_mode(metadata.mode() & 0o777));
    Ok(())
}

/// Fails unless `from` is the user's own, since its owner can change it.
fn link(from: &Path, to: &Path, file: &File) -> io::Result<()> {
    fs::hard_link(from, to)?;
    let metadata = to.symlink_metadata()?;
    if !metadata.is_file()
        || !dir::is_own(&metadata)
        || checksums::mismatch(to, &file.sha256).is_some()
    {
        return Err(io::ErrorKind::InvalidData.into());
    }
    fs::set_permissions(to, Permissions::from_mode(metadata.mode() & 0o555))
}
