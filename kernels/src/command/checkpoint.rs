//! A lane's checkpoint folder: filled before an attempt, and uploaded while it runs.
//!
//! An upload is of one instant. The files are opened, and count only if the folder then still lists
//! just those, none is open for writing, and none changes while it is copied. A program that
//! replaces a file by renaming does not disturb the copy.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant, SystemTime};

use hetmr_schemas::files::{File, SavedFile, stays_inside};
use hetmr_schemas::protocol::agent::Update;

use super::invocation::Invocation;
use super::leftovers::{Tracker, writer};
use super::tree::{Tree, cannot_prepare};
use super::{Stop, outputs};
use crate::{Cancel, Error};

/// How often the folder is looked at. After an upload it is left alone for as long again as that took.
const INTERVAL: Duration = Duration::from_millis(500);
/// A write within a tick of the clock may not change a file's time.
const CLOCK_TICK: Duration = Duration::from_millis(15);
/// How often a folder that keeps changing is tried in one interval.
const TRIES: u32 = 8;
/// The user is told once a changed folder could not be uploaded for this long.
const UNSAVED_MAX: Duration = Duration::from_secs(60);

pub(super) struct Checkpoint {
    pub path: PathBuf,
    state: Arc<Mutex<State>>,
    /// Ends an upload that is no longer needed.
    cancel: Cancel,
}

struct State {
    invocation: Arc<Invocation>,
    tracker: Arc<Tracker>,
    folder: Tree,
    is_empty: bool,
    /// None between attempts.
    attempt: Option<(u64, Cancel)>,
    /// What the engine has.
    saved: Vec<(Version, SavedFile)>,
    unsaved_since: Option<Instant>,
    has_warned: bool,
}

/// A file's name, inode, size and time.
type Version = (String, u64, u64, SystemTime);

fn version(name: &str, found: &Metadata) -> io::Result<Version> {
    Ok((name.into(), found.ino(), found.len(), found.modified()?))
}

impl Checkpoint {
    pub fn new(invocation: &Arc<Invocation>, path: PathBuf, tracker: &Arc<Tracker>) -> Self {
        let state = Arc::new(Mutex::new(State {
            invocation: Arc::clone(invocation),
            tracker: Arc::clone(tracker),
            folder: Tree::empty(path.clone()),
            is_empty: false,
            attempt: None,
            saved: Vec::new(),
            unsaved_since: None,
            has_warned: false,
        }));
        let weak = Arc::downgrade(&state);
        // Without the thread, a checkpoint is still saved when its attempt ends.
        let _ = std::thread::Builder::new().spawn(move || save_regularly(&weak));
        let cancel = Cancel::default();
        Self {
            path,
            state,
            cancel,
        }
    }

    /// Makes the folder hold what the last attempt at `segment` saved.
    pub fn begin(&mut self, segment: u64, cancel: &Cancel) -> Result<(), Stop> {
        let state = &mut *lock(&self.state);
        if !std::mem::take(&mut state.is_empty) {
            state.folder.restore()?;
        }
        state.saved.clear();
        let given = (state.invocation.place.instructions().checkpoints).remove(&segment);
        let (folder, files) = given.unwrap_or_default();
        for saved in files.into_iter().filter(|it| stays_inside(&it.file.name)) {
            let stored = File {
                name: saved.file.sha256.clone(),
                ..saved.file.clone()
            };
            let store = &state.invocation.definition.inputs.file_store;
            let from = store
                .fetch(&folder, &stored, cancel)
                .map_err(|error| match error {
                    Error::Cancelled => Stop::Error(error),
                    _ => Stop::Failed(format!("its checkpoint cannot be restored: {error}")),
                })?;
            let to = self.path.join(&saved.file.name);
            let restored = restore(&from, &to, &saved).map_err(|it| cannot_prepare(&to, &it))?;
            state.saved.push((restored, saved));
        }
        self.cancel = Cancel::default();
        (state.attempt, state.unsaved_since) = (Some((segment, self.cancel.clone())), None);
        Ok(())
    }

    /// Whether the folder is empty, and none of `segments` has anything to put in it.
    pub fn is_unused_by(&mut self, segments: &[u64]) -> bool {
        let state = &mut *lock(&self.state);
        state.is_empty = state.folder.is_untouched();
        let given = &state.invocation.place.instructions().checkpoints;
        state.is_empty && !segments.iter().any(|segment| given.contains_key(segment))
    }

    /// To be called when the program has ended or answered. Unless it has `succeeded`, what it has
    /// left is uploaded.
    pub fn end(&mut self, succeeded: bool) {
        if succeeded {
            self.cancel.set();
        }
        let state = &mut *lock(&self.state);
        state.is_empty = state.folder.is_untouched();
        if !succeeded && !state.is_empty && state.attempt.is_some() {
            state.update(Update::Saving);
            state.save(Duration::ZERO);
        }
        state.attempt = None;
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

fn restore(from: &Path, to: &Path, saved: &SavedFile) -> io::Result<Version> {
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut copy = fs::File::create(to)?;
    io::copy(&mut fs::File::open(from)?, &mut copy)?;
    copy.set_modified(saved.modified)?;
    version(&saved.file.name, &copy.metadata()?)
}

fn save_regularly(state: &Weak<Mutex<State>>) {
    let mut took = Duration::ZERO;
    loop {
        std::thread::sleep(INTERVAL.max(took));
        let (Some(state), began) = (state.upgrade(), Instant::now()) else {
            return;
        };
        lock(&state).save(UNSAVED_MAX);
        took = began.elapsed();
    }
}

impl State {
    fn update(&self, update: Update) {
        if let Some(send) = &self.invocation.place.updates {
            send(update);
        }
    }

    /// Uploads the folder if it has changed, and tells the user once that has failed for `patience`.
    fn save(&mut self, patience: Duration) {
        let Some((segment, cancel)) = self.attempt.clone() else {
            return;
        };
        let mut problem = String::new();
        for _ in 0..TRIES {
            match self.try_to_save(segment, &cancel) {
                Err(why) if !cancel.is_set() => problem = why,
                _ => return self.unsaved_since = None,
            }
            std::thread::sleep(CLOCK_TICK);
        }
        let since = self.unsaved_since.get_or_insert_with(Instant::now);
        if since.elapsed() >= patience && !std::mem::replace(&mut self.has_warned, true) {
            let text = format!("the checkpoint of segment {segment} is not saved: {problem}");
            let text = self.invocation.mask.text(text);
            (self.invocation.place.notices.iter()).for_each(|tell| tell(&text));
        }
    }

    fn list(&self) -> Result<Vec<Version>, String> {
        if self.folder.is_untouched() {
            return Ok(Vec::new());
        }
        let root = self.folder.root();
        let names = outputs::list(root, &self.invocation.mask);
        let names = names.map_err(|why| {
            why.replace("output", "file")
                .replace("{out}", "{checkpoint}")
        })?;
        let of = |name: &String| version(name, &fs::symlink_metadata(root.join(name))?);
        let versions: io::Result<_> = names.iter().map(of).collect();
        versions.map_err(|error| error.to_string())
    }

    fn try_to_save(&mut self, segment: u64, cancel: &Cancel) -> Result<(), String> {
        let (listed, root) = (self.list()?, self.folder.root());
        if listed.iter().eq(self.saved.iter().map(|it| &it.0)) {
            return Ok(());
        }
        let known = |wanted: &Version| self.saved.iter().find(|it| it.0 == *wanted);
        let open = |it: &Version| Ok((it.clone(), fs::File::open(root.join(&it.0))?));
        let changed = listed.iter().filter(|it| known(it).is_none());
        let changed: io::Result<Vec<_>> = changed.map(open).collect();
        let changed = changed.map_err(|error| error.to_string())?;
        std::thread::sleep(CLOCK_TICK);
        if let Some((_, name)) = writer(&self.tracker.family(), root) {
            return Err(format!("`{}` is open for writing", name.display()));
        }
        let unsteady = "its files keep changing";
        if self.list()? != listed {
            return Err(unsteady.into());
        }
        // All are copied before any is sent, as a slow network would leave them time to change.
        let copy = |(before, mut file): (Version, fs::File)| {
            let mut copy = tempfile::NamedTempFile::new_in(root.with_file_name(""))?;
            io::copy(&mut file, &mut copy)?;
            match version(&before.0, &file.metadata()?)? == before {
                true => Ok((before, copy.into_temp_path())),
                false => Err(io::Error::other(unsteady)),
            }
        };
        let copies: io::Result<Vec<_>> = changed.into_iter().map(copy).collect();
        let mut saved = Vec::from_iter(listed.iter().filter_map(known).cloned());
        let mut uploads = Vec::new();
        for (version, copy) in copies.map_err(|error| error.to_string())? {
            let store = &self.invocation.definition.inputs.file_store;
            let upload = store.send(&copy, cancel).map_err(|it| it.to_string())?;
            let file = File {
                name: version.0.clone(),
                bytes: upload.bytes,
                sha256: upload.sha256.clone(),
                executable: false,
                modified: Default::default(),
            };
            let modified = version.3;
            saved.push((version, SavedFile { file, modified }));
            uploads.push(upload);
        }
        saved.sort_by(|x, y| x.0.cmp(&y.0));
        let files = saved.iter().map(|it| it.1.clone()).collect();
        self.saved = saved;
        self.update(Update::Checkpoint(segment, files, uploads));
        Ok(())
    }
}
