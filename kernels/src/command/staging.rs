//! How one agent lays out a stage's files, so that no attempt can harm the store or a later attempt.
//!
//! Each lane has its own copy of the small inputs: Python, for one, looks for a script's imports
//! beside the target of a link. Large ones, and the outputs of earlier stages, are links to the
//! store if this process cannot write there, and else to one read-only copy that the lanes share.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use hetmr_schemas::files::{Bundle, File, item_bundle};
use hetmr_schemas::own::Command;
use rustix::fs::Access;
use serde_json::Value;

use super::tree::{Entry, Layout, Tree};
use crate::verified::Verified;
use crate::{Cancel, Error, Inputs};

const SMALL_BYTES_MAX: u64 = 4 << 20;
const LANE_BYTES_MAX: u64 = 64 << 20;
/// Earlier outputs beyond this are links in any case: they can be far more than a node's disk holds.
const OUTPUTS_BYTES_MAX: u64 = 256 << 20;
/// More shared entries than this are checked only as often as a fiftieth of the time allows.
const CHECKED_ALWAYS_MAX: usize = 1000;
/// How many linked files are checked after each attempt. A move of the run shows in any one.
const LINKS_CHECKED_MAX: usize = 64;

pub(super) struct StagedInputs {
    /// What each lane has.
    pub layout: Arc<Layout>,
    /// The plan's folder in that layout, deep enough for names that start with `../`.
    pub home: PathBuf,
    /// The stored files that programs read through links.
    pub linked: Vec<Verified>,
    /// Whether programs can see the store. Those in a container cannot.
    pub may_link: bool,
    root: PathBuf,
    /// With the time of its next check.
    shared: Mutex<(Tree, Instant)>,
}

impl StagedInputs {
    /// Fetches the inputs, and what `fields` name of earlier stages. Shared files go under `root`.
    pub fn new(
        inputs: &Inputs,
        fields: &BTreeSet<(String, String)>,
        root: PathBuf,
        may_link: bool,
    ) -> Result<Self, Error> {
        let fetch = |bundle: &Bundle, file| fetch(inputs, bundle, file, &Cancel::default());
        let listed = item_bundle(&inputs.bundles).map(|(_, bundle)| bundle);
        let files = bundles(inputs).chain(listed).flat_map(|it| &it.files);
        let home = home(files);
        let (mut layout, mut shared) = (Layout::default(), Layout::default());
        layout.add(home.clone(), Entry::Folder);
        let mut linked = Vec::new();

        // Light bundles first, so that a data set does not use up the room of the scripts.
        let mut bundles: Vec<_> = bundles(inputs).collect();
        bundles.sort_by_cached_key(|it| it.files.iter().map(|file| file.bytes).sum::<u64>());
        let mut free_bytes = LANE_BYTES_MAX;
        for bundle in bundles {
            for file in &bundle.files {
                let name = join_inside(&home, &file.name);
                let mut entry = private(
                    fetch(bundle, file)?,
                    file,
                    free_bytes,
                    may_link.then_some(&mut linked),
                );
                match entry {
                    _ if layout.get(&name).is_some() => continue,
                    Entry::Copy { .. } if is_small(file, free_bytes) => free_bytes -= file.bytes,
                    Entry::Copy { of, mode } => {
                        shared.add(
                            name.clone(),
                            Entry::Copy {
                                of,
                                mode: mode & 0o555,
                            },
                        );
                        entry = Entry::Link(root.join(&name));
                    }
                    _ => {}
                }
                layout.add(name, entry);
            }
        }
        let mut free_bytes = OUTPUTS_BYTES_MAX;
        for (stage, field) in fields {
            let only = collected(inputs, stage, field);
            if field != "outputs" && only.is_none() {
                continue;
            }
            let folder = Path::new("stages").join(stage);
            shared.add(folder.clone(), Entry::Folder);
            let Some(bundle) = inputs.bundles.get(&format!("stages.{stage}.outputs")) else {
                continue;
            };
            let is_named = |file: &&File| field == "outputs" || only == Some(&file.name);
            for file in bundle.files.iter().filter(is_named) {
                let entry = match private(
                    fetch(bundle, file)?,
                    file,
                    0,
                    may_link.then_some(&mut linked),
                ) {
                    Entry::Copy { of, .. } if may_link && file.bytes > free_bytes => {
                        link(of, &mut linked)
                    }
                    Entry::Copy { of, mode } => {
                        free_bytes = free_bytes.saturating_sub(file.bytes);
                        let mode = mode & 0o555;
                        Entry::Copy { of, mode }
                    }
                    link => link,
                };
                shared.add(join_inside(&folder, &file.name), entry);
            }
        }
        let mut shared = Tree::new(root.clone(), Arc::new(shared));
        shared.restore()?;
        linked.truncate(LINKS_CHECKED_MAX);
        Ok(Self {
            linked,
            may_link,
            layout: Arc::new(layout),
            home,
            root,
            shared: Mutex::new((shared, Instant::now())),
        })
    }

    /// Undoes what attempts have done to the shared files.
    pub fn restore(&self) -> Result<(), Error> {
        let (tree, due) = &mut *self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        let began = Instant::now();
        if tree.entries() <= CHECKED_ALWAYS_MAX || began >= *due {
            tree.restore()?;
            *due = began + began.elapsed() * 50;
        }
        Ok(())
    }

    /// The value of `{stages.STAGE.FIELD}`.
    pub fn stage_field(&self, inputs: &Inputs, stage: &str, field: &str) -> Result<String, Error> {
        let folder = self.root.join("stages").join(stage);
        let value = inputs.results.get(stage).and_then(|it| it.get(field));
        match (collected(inputs, stage, field), value) {
            _ if field == "outputs" => Ok(folder.display().to_string()),
            (Some(name), _) => Ok(join_inside(&folder, name).display().to_string()),
            (None, Some(Value::String(text))) => Ok(text.clone()),
            (None, Some(value)) => Ok(value.to_string()),
            (None, None) => Err(Error::Input(format!(
                "the result of stage `{stage}` has no field `{field}`"
            ))),
        }
    }
}

/// Fails if two different files would have one place in the working directory, as those of two
/// earlier stages can.
pub(super) fn check_names(keys: &Command, inputs: &Inputs) -> Result<(), Error> {
    let has_root = keys.work.each.as_ref().is_some_and(|it| it.root.is_some());
    let listed = inputs
        .bundles
        .iter()
        .filter(|(key, _)| key.starts_with("inputs."));
    let items = item_bundle(&inputs.bundles).filter(|_| !has_root);
    let mut taken = BTreeMap::new();
    for (key, bundle) in listed.chain(items) {
        for File { name, sha256, .. } in &bundle.files {
            if let Some((other, _)) = taken.get(name).filter(|(_, hash)| *hash != sha256) {
                return Err(Error::Input(format!(
                    "different files of `{other}` and `{key}` would both be the input {name}: \
                     rename one; a stage's folder can also be an argument, `{{stages.NAME.outputs}}`"
                )));
            }
            // Items cannot meet one another, and may be very many.
            taken.extend(key.starts_with("inputs.").then_some((name, (key, sha256))));
        }
    }
    Ok(())
}

/// The bundles of the key `inputs`.
pub(super) fn bundles(inputs: &Inputs) -> impl Iterator<Item = &Bundle> {
    (inputs.bundles.iter()).filter_map(|(key, bundle)| key.starts_with("inputs.").then_some(bundle))
}

/// The name of the file that holds `field` of `stage`, if it was collected.
fn collected<'a>(inputs: &'a Inputs, stage: &str, field: &str) -> Option<&'a String> {
    let value = inputs.results.get(stage)?.get(field)?;
    match (value.get("file")?, value.get("sha256")?) {
        (Value::String(name), Value::String(_)) => Some(name),
        _ => None,
    }
}

/// `file` in the store.
pub(super) fn fetch(
    inputs: &Inputs,
    bundle: &Bundle,
    file: &File,
    cancel: &Cancel,
) -> Result<Verified, Error> {
    let path = inputs.file_store.fetch(&bundle.folder, file, cancel)?;
    let path =
        std::path::absolute(&path).map_err(|error| super::tree::cannot_prepare(&path, &error))?;
    Ok(Verified::new(path))
}

/// A way to offer the stored `file` through which the store cannot be written. If that is a link,
/// the file is added to `linked`; without that, it is a copy.
pub(super) fn private(
    stored: Verified,
    file: &File,
    free_bytes: u64,
    linked: Option<&mut Vec<Verified>>,
) -> Entry {
    let path = &stored.path;
    let is_safe =
        || !may(path, Access::WRITE_OK) && (!file.executable || may(path, Access::EXEC_OK));
    if let Some(linked) = linked.filter(|_| !is_small(file, free_bytes) && is_safe()) {
        return link(stored, linked);
    }
    let mode = if file.executable { 0o755 } else { 0o644 };
    Entry::Copy { of: stored, mode }
}

fn link(stored: Verified, linked: &mut Vec<Verified>) -> Entry {
    linked.push(stored.clone());
    Entry::Link(stored.path)
}

fn is_small(file: &File, free_bytes: u64) -> bool {
    file.bytes <= SMALL_BYTES_MAX.min(free_bytes)
}

/// Whether this process has the right to write or run `path`.
pub(super) fn may(path: &Path, right: Access) -> bool {
    rustix::fs::access(path, right).is_ok()
}

/// A relative path from which none of `files` climbs out of the tree.
pub(super) fn home<'a>(files: impl Iterator<Item = &'a File>) -> PathBuf {
    let climbs = |file: &File| file.name.split('/').filter(|part| *part == "..").count();
    std::iter::repeat_n("work", files.map(climbs).max().unwrap_or(0) + 1).collect()
}

/// Joins `name` to a relative `folder`. The result is relative too, and has no `..`.
pub(super) fn join_inside(folder: &Path, name: &str) -> PathBuf {
    let mut path = folder.to_owned();
    for part in Path::new(name).components() {
        match part {
            Component::Normal(part) => path.push(part),
            Component::ParentDir => _ = path.pop(),
            _ => {}
        }
    }
    path
}
