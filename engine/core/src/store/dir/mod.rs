//! A run's directory: where it goes, what its files are called, and writing them whole.

pub mod checksums;
mod handle;
mod lock;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use handle::Handle;
use hetmr_agents::machine;
use hetmr_schemas::FORMAT_VERSION;
pub use lock::Lock;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// The folder of new runs, by default.
pub const RUNS: &str = "runs";
pub const PLAN: &str = "plan.yaml";
pub const RESULT: &str = "result.json";
pub const RECORD: &str = "run.json";
pub const JOURNAL: &str = "journal.jsonl";
pub const CHECKSUMS: &str = "checksums.txt";
pub const REPORT: &str = "report.html";
pub const LIVE: &str = "live.json";
pub const CHECKPOINTS: &str = "checkpoints";
pub const AGENTS: &str = "agents";
pub const INPUTS: &str = "inputs";
pub const OUTPUTS: &str = "outputs";
pub const LOGS: &str = "logs";
/// Holds the answers that are too large for a line of the journal.
pub const VALUES: &str = "values";

/// The file that lists a stage's inputs.
pub fn manifest(stage: &str) -> String {
    match stage {
        "" => "inputs.json".into(),
        _ => format!("inputs.{stage}.json"),
    }
}

/// A directory that holds a run, or is about to. It stands for the directory itself, not for its
/// path, which may come to lead to another run.
#[derive(Debug, Clone)]
pub struct RunDir {
    given: PathBuf,
    /// None if it has no journal.
    handle: Option<Arc<Handle>>,
}

impl RunDir {
    /// The run at `path`.
    pub fn existing(path: &Path) -> Result<Self, Error> {
        if !Self::holds_a_run(path) {
            let why = match path.exists() {
                true => format!("it has no {JOURNAL}"),
                false => "it does not exist".into(),
            };
            let path = path.display();
            return Err(Error::Input(format!(
                "{path} is not a run directory: {why}"
            )));
        }
        Self::open(path.into())
    }

    fn open(given: PathBuf) -> Result<Self, Error> {
        let handle = Handle::open(&given).map_err(Error::reading(&given))?;
        Ok(Self {
            given,
            handle: Some(Arc::new(handle)),
        })
    }

    /// The run at `path`, even if it has lost its journal.
    pub fn open_damaged(path: &Path) -> Result<Self, Error> {
        match [RECORD, RESULT].iter().any(|name| path.join(name).exists()) {
            true => Ok(Self {
                given: path.into(),
                handle: None,
            }),
            false => Self::existing(path),
        }
    }

    /// The run at `path`, which may be a stranger's: no part of its record may lead elsewhere.
    pub fn open_untrusted(path: &Path) -> Result<Self, Error> {
        let dir = Self::existing(path)?;
        for name in [PLAN, RESULT, RECORD, JOURNAL, VALUES] {
            dir.check_regular(name)?;
        }
        Ok(dir)
    }

    /// Fails if `name` is a link, a pipe or a device, which reading would follow or wait on.
    pub fn check_regular(&self, name: &str) -> Result<(), Error> {
        match fs::symlink_metadata(self.file(name)) {
            Ok(found) if !found.is_file() && !found.is_dir() => {
                Err(Error::reading(&self.file(name))(
                    "it is a link or a special file, which is not allowed in a run directory",
                ))
            }
            _ => Ok(()),
        }
    }

    /// Whether a run was ever begun at `path`.
    pub fn holds_a_run(path: &Path) -> bool {
        path.join(JOURNAL).is_file()
    }

    /// Fails unless `out` is absent or an empty directory.
    pub fn check_empty(out: &Path) -> Result<(), Error> {
        let problem = match fs::read_dir(out).map(|mut entries| entries.next().is_none()) {
            Ok(true) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            Err(error) => format!("cannot hold a run: {error}"),
            Ok(false) if Self::holds_a_run(out) => {
                "already holds a run: add --resume to continue it, or choose another --out".into()
            }
            Ok(false) => "is not empty: choose another --out".into(),
        };
        Err(Error::Input(format!("{} {problem}", out.display())))
    }

    /// Makes `out`, or a new directory under `runs/`, and claims it with an empty journal.
    pub fn create(out: Option<&Path>, name: &str) -> Result<Self, Error> {
        let refused = |path: &Path, error| {
            Error::Input(format!(
                "cannot create a run in {}: {error}",
                path.display()
            ))
        };
        let path = match out {
            Some(out) => fs::create_dir_all(out)
                .map(|()| out.into())
                .map_err(|e| refused(out, e)),
            None => create_unique(Path::new(RUNS), name).map_err(|e| refused(Path::new(RUNS), e)),
        }?;
        // Of two engines that race for one directory, only one can do this.
        File::create_new(path.join(JOURNAL)).map_err(|error| refused(&path, error))?;
        let parent = path.parent().filter(|parent| *parent != Path::new(""));
        sync_directory(parent.unwrap_or(Path::new(".")));
        Self::open(path)
    }

    /// Where it is now; or where it was, if it has been removed.
    pub fn path(&self) -> PathBuf {
        self.locate().unwrap_or_else(|| self.given.clone())
    }

    fn locate(&self) -> Option<PathBuf> {
        (self.handle.as_ref()).map_or(Some(self.given.clone()), |it| it.locate(&self.given))
    }

    /// Fails if it has been removed or emptied.
    pub fn check_present(&self) -> Result<(), Error> {
        self.locate().map(drop).ok_or_else(|| {
            let path = self.given.display();
            Error::Run(format!(
                "the run directory {path} was removed while the run was in progress"
            ))
        })
    }

    /// A path for those who keep one: it leads here from any process of this user on this machine,
    /// wherever the directory is moved.
    pub fn anchor(&self) -> &Path {
        self.handle.as_ref().map_or(&self.given, |it| &it.anchor)
    }

    /// The path of one of its files, for use at once. If it has been removed, any use fails.
    pub fn file(&self, name: &str) -> PathBuf {
        self.locate().unwrap_or("/dev/null".into()).join(name)
    }

    /// A stage's folder of outputs.
    pub fn outputs(&self, stage: &str) -> PathBuf {
        self.file(OUTPUTS).join(stage).components().collect()
    }

    /// Removes a run that this engine made, and in which nothing has run. `keep` spares the folder.
    pub fn discard(&self, keep: bool) {
        let Some(path) = self.locate() else {
            return;
        };
        // What stays is in nobody's way.
        for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
            let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
        }
        if !keep && fs::remove_dir(&path).is_ok() && path.parent() == Some(Path::new(RUNS)) {
            let _ = fs::remove_dir(RUNS);
        }
    }

    /// Points `NAME-latest` here, if this lies in a folder `runs`. Only a link is replaced.
    pub fn link_as_latest(&self, name: &str) -> io::Result<()> {
        let path = self.path().canonicalize()?;
        let (Some(folder), Some(own)) = (path.parent(), path.file_name()) else {
            return Ok(());
        };
        let is_in_runs = [folder, &self.path().with_file_name("")]
            .iter()
            .any(|it| it.ends_with(RUNS));
        let link = folder.join(latest(name));
        if !is_in_runs || (link.exists() && !link.is_symlink()) {
            return Ok(());
        }
        let draft = path.join("latest.tmp");
        let _ = fs::remove_file(&draft);
        std::os::unix::fs::symlink(own, &draft)?;
        fs::rename(&draft, link)
    }

    /// Removes `NAME-latest` if it points here.
    pub fn unlink_as_latest(&self, name: &str) {
        let (path, link) = (self.path(), self.path().with_file_name(latest(name)));
        if fs::read_link(&link).is_ok_and(|it| Some(it.as_os_str()) == path.file_name()) {
            let _ = fs::remove_file(link);
        }
    }

    /// Returns when all that was written is on the disk. For many files it is quicker than a sync of each.
    pub fn sync_file_system(&self) -> Result<(), Error> {
        let synced = File::open(self.path()).and_then(|it| Ok(rustix::fs::syncfs(it)?));
        synced.map_err(Error::writing(&self.path()))
    }

    /// Removes the temporary files that a killed engine has left. Only the lock's holder may.
    pub fn remove_temporary_files(&self) {
        let _ = fs::remove_file(self.file(LIVE));
        let entries = ["", AGENTS, VALUES].map(|folder| fs::read_dir(self.file(folder)));
        for path in entries
            .into_iter()
            .flatten()
            .flatten()
            .flatten()
            .map(|it| it.path())
        {
            let pid = path
                .with_extension("")
                .extension()
                .and_then(|it| it.to_str()?.parse::<u32>().ok());
            if pid.is_some() && path.extension().is_some_and(|it| it == "tmp") {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// Only those who watch the run need `live.json`, so this may fail.
    pub fn write_live(&self, live: &hetmr_schemas::event::Live) {
        let _ = replace(
            &self.file(LIVE),
            &serde_json::json!(live).to_string(),
            false,
        );
    }

    /// Replaces a file in one step, and returns when that would survive a power cut.
    pub fn write(&self, name: &str, text: &str) -> Result<(), Error> {
        let path = self.file(name);
        replace(&path, text, true).map_err(Error::writing(&path))?;
        sync_directory(path.parent().unwrap_or(&path));
        Ok(())
    }
}

impl std::fmt::Display for RunDir {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.path().display().fmt(f)
    }
}

/// A stored format as text.
pub fn json(value: &impl Serialize) -> io::Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

/// Opens a file of a run. A link in a stranger's run could lead anywhere, and a pipe never end.
pub fn open(path: &Path) -> io::Result<File> {
    match fs::symlink_metadata(path)?.is_file() {
        true => File::open(path),
        false => Err(io::Error::other("it is not a plain file")),
    }
}

/// The content of a file of a run.
pub fn bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).map(|_| bytes)
}

/// Reads a stored format, unless it is newer than this program.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: u64,
    }
    let bytes = bytes(path).map_err(Error::reading(path))?;
    let Versioned { version } = serde_json::from_slice(&bytes).map_err(Error::reading(path))?;
    if version > u64::from(FORMAT_VERSION) {
        return Err(Error::Newer(path.into(), version));
    }
    serde_json::from_slice(&bytes).map_err(Error::reading(path))
}

/// Writes beside `path` and renames, so that a reader sees the old file or the new, whole.
pub fn replace(path: &Path, text: &str, durable: bool) -> io::Result<()> {
    let draft = path.with_extension(format!("{}.tmp", rustix::thread::gettid().as_raw_pid()));
    // Whatever lies there may be a link, which must not be written through.
    let _ = fs::remove_file(&draft);
    let written = File::create_new(&draft).and_then(|mut file| {
        file.write_all(text.as_bytes())?;
        if durable {
            file.sync_data()?;
        }
        fs::rename(&draft, path)
    });
    written.inspect_err(|_| _ = fs::remove_file(&draft))
}

/// Some file systems cannot sync a directory, and then there is no more to be done.
pub fn sync_directory(directory: &Path) {
    let _ = File::open(directory).and_then(|directory| directory.sync_all());
}

fn create_unique(parent: &Path, name: &str) -> io::Result<PathBuf> {
    fs::create_dir_all(parent)?;
    let name = file_name(name);
    let time = machine::timestamp()
        .replace(['-', ':', 'Z'], "")
        .replace('T', "-");
    let (mut path, mut copy) = (parent.join(format!("{name}-{time}")), 1);
    loop {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => copy += 1,
            made => return made.map(|()| path),
        }
        path = parent.join(format!("{name}-{time}-{copy}"));
    }
}

fn latest(name: &str) -> String {
    file_name(name) + "-latest"
}

/// A plan's name as the start of a directory's.
fn file_name(name: &str) -> String {
    let safe = |c: char| {
        if c.is_alphanumeric() || "_-".contains(c) {
            c
        } else {
            '_'
        }
    };
    name.chars().take(48).map(safe).collect()
}

/// Whether the user owns a file.
pub fn is_own(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

/// The user's own runs in the folder that has `path`, other than `path`; the latest first.
pub fn runs_beside(path: &Path) -> Vec<PathBuf> {
    let path = path.canonicalize().unwrap_or(path.into());
    let parent = path.parent().filter(|parent| *parent != Path::new(""));
    let entries = fs::read_dir(parent.unwrap_or(Path::new(".")))
        .into_iter()
        .flatten()
        .flatten();
    let dated = |entry: fs::DirEntry| {
        (entry.metadata().ok()).filter(|it| it.is_dir() && is_own(it) && entry.path() != path)?;
        let own = |name| {
            entry
                .path()
                .join(name)
                .symlink_metadata()
                .ok()
                .filter(is_own)
        };
        let journal = own(JOURNAL).or_else(|| own(RECORD))?;
        Some((journal.modified().ok()?, entry.path()))
    };
    let mut runs = Vec::from_iter(entries.filter_map(dated));
    runs.sort();
    runs.into_iter().rev().map(|(_, path)| path).collect()
}
