//! What a workload is given besides its keys: its files, and the place where it runs.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hetmr_schemas::files::{Bundle, File, SavedFile, UploadedFile};
use hetmr_schemas::partial::Fields;
use hetmr_schemas::protocol::agent::Allotment;
use hetmr_schemas::protocol::agent::{Limits, Update};

use crate::{Cancel, Error};

/// Brings files to this machine, and takes them home. Both calls block.
pub trait FileStore: Send + Sync {
    /// The path of `file` of a bundle's `folder`, checked against its hash. It must not be written,
    /// and its name may be any.
    fn fetch(&self, folder: &str, file: &File, cancel: &Cancel) -> Result<PathBuf, Error>;

    /// The content of such a file. It may be checked only when it has been read to its end.
    fn open(&self, folder: &str, file: &File) -> Result<Box<dyn Read + Send>, Error> {
        let opened = std::fs::File::open(self.fetch(folder, file, &Cancel::default())?);
        let failed = |error| Error::Input(format!("cannot read {}: {error}", file.name));
        Ok(Box::new(opened.map_err(failed)?))
    }

    /// Returns when the file is safe at the engine. It may have been moved away.
    fn send(&self, path: &Path, cancel: &Cancel) -> Result<UploadedFile, Error>;
}

/// A store that only reads, from a folder of this machine.
pub struct Folder(pub PathBuf);

impl FileStore for Folder {
    fn fetch(&self, folder: &str, file: &File, _: &Cancel) -> Result<PathBuf, Error> {
        crate::verified::verify(&self.0.join(folder).join(&file.name), file, || Ok(()))
    }

    fn open(&self, folder: &str, file: &File) -> Result<Box<dyn Read + Send>, Error> {
        let path = self.0.join(folder).join(&file.name);
        Ok(Box::new(crate::verified::Checked::open(&path, file)?))
    }

    fn send(&self, _: &Path, _: &Cancel) -> Result<UploadedFile, Error> {
        Err(Error::Unsupported("no run is here to take outputs".into()))
    }
}

/// What one stage reads.
#[derive(Clone)]
pub struct Inputs {
    /// By the key or placeholder that names them.
    pub bundles: Arc<BTreeMap<String, Bundle>>,
    /// The results of the stages that it needs, by name.
    pub results: BTreeMap<String, Fields>,
    /// Has the bundles' files.
    pub file_store: Arc<dyn FileStore>,
}

impl Default for Inputs {
    fn default() -> Self {
        Self {
            bundles: Arc::default(),
            results: BTreeMap::new(),
            file_store: Arc::new(Folder(PathBuf::new())),
        }
    }
}

impl Inputs {
    /// The one file that `key` names, and its path on this machine.
    pub fn file(&self, key: &str) -> Result<(&File, PathBuf), Error> {
        let (folder, file) = self.find(key)?;
        let path = self.file_store.fetch(folder, file, &Cancel::default())?;
        Ok((file, path))
    }

    /// The one file that `key` names, and its content, which must be read to its end.
    pub fn open(&self, key: &str) -> Result<(&File, Box<dyn Read + Send>), Error> {
        let (folder, file) = self.find(key)?;
        Ok((file, self.file_store.open(folder, file)?))
    }

    fn find(&self, key: &str) -> Result<(&str, &File), Error> {
        (self.bundles.get(key))
            .and_then(|bundle| Some((&*bundle.folder, bundle.files.first()?)))
            .ok_or_else(|| Error::Unsupported(format!("no file is on record for `{key}`")))
    }
}

/// Is told, as it happens, all that a segment does and prints.
pub type Watcher = Arc<dyn Fn(&str) + Send + Sync>;

/// Where a workload runs.
#[derive(Clone, Default)]
pub struct Placement {
    /// The agent's name.
    pub agent: String,
    /// Its part of its machine.
    pub allotment: Allotment,
    /// The node's `vars`.
    pub vars: BTreeMap<String, String>,
    /// The node's `cwd`.
    pub cwd: Option<PathBuf>,
    /// The node's `fpga_binary`.
    pub fpga_binary: Option<PathBuf>,
    /// The values of the plan's secrets, by name.
    pub secrets: BTreeMap<String, String>,
    /// An absolute path for this stage on this agent alone. It may not exist yet, and it goes when
    /// the agent does, at the latest.
    pub scratch: PathBuf,
    /// The items to leave out of segments, because earlier runs have answered them. Sorted.
    pub reused: Vec<std::ops::Range<u64>>,
    /// Set by `hetmr try`.
    pub watcher: Option<Watcher>,
    /// Takes what the user should know while the work continues.
    pub notices: Option<Watcher>,
    /// Takes what an attempt reports before its answer.
    pub updates: Option<Updates>,
    /// What the engine has said since.
    pub instructions: Arc<Mutex<Instructions>>,
}

/// Sends an update to the engine.
pub type Updates = Arc<dyn Fn(Update) + Send + Sync>;

/// What the engine says of a stage after it has opened.
#[derive(Default)]
pub struct Instructions {
    /// In place of the problem's own.
    pub limits: Option<Limits>,
    /// By segment: the folder of the run that holds its checkpoint, and the files.
    pub checkpoints: BTreeMap<u64, (String, Vec<SavedFile>)>,
}

impl Placement {
    pub(crate) fn instructions(&self) -> MutexGuard<'_, Instructions> {
        (self.instructions.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}

impl Placement {
    pub(crate) fn notify(&self, text: &str) {
        self.notices.iter().for_each(|notices| notices(text));
    }
}
