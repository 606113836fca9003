//! The folders of one lane: where its program works, and where it leaves its outputs.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hetmr_schemas::files::{File, item_bundle};

use super::Stop;
use super::invocation::Invocation;
use super::leftovers::Tracker;
use super::staging::{self, join_inside};
use super::tree::{self, Tree, cannot_prepare};
use crate::own::Pending;
use crate::verified::Verified;
use crate::{Cancel, Error};

pub(super) struct Workdir {
    /// Holds the inputs.
    work: Tree,
    /// The plan's folder in it.
    pub home: PathBuf,
    pub out: Tree,
    /// Where the items of a segment can be listed. It is beside `out`.
    pub list: PathBuf,
    pub tracker: Arc<Tracker>,
    /// The files of the last segment's items.
    items: Vec<PathBuf>,
    /// Those of them that are links to the store.
    linked: Vec<Verified>,
}

impl Workdir {
    pub fn new(invocation: &Invocation, lane: u32) -> Self {
        let root = invocation.place.scratch.join(lane.to_string());
        Self {
            work: Tree::new(root.join("in"), invocation.staged.layout.clone()),
            home: root.join("in").join(&invocation.staged.home),
            out: Tree::empty(root.join("out")),
            list: root.join("items.txt"),
            tracker: Arc::new(Tracker::new(root.clone())),
            items: Vec::new(),
            linked: Vec::new(),
        }
    }

    /// Undoes the last segment. A worker that is still alive keeps its working directory.
    pub fn reset(&mut self, invocation: &Invocation, has_worker: bool) -> Result<(), Error> {
        if !has_worker {
            invocation.staged.restore()?;
            self.work.restore()?;
            self.items.clear();
        }
        for path in self.items.drain(..) {
            tree::remove(&path).map_err(|error| cannot_prepare(&path, &error))?;
        }
        self.out.restore()
    }

    /// Fails if the last attempt may have read, through a link, another file than was checked.
    pub fn check_links(&mut self, invocation: &Invocation) -> Result<(), Error> {
        let items = std::mem::take(&mut self.linked);
        (items.iter().chain(&invocation.staged.linked))
            .try_for_each(Verified::check)
            .map_err(|error| Error::Unsupported(error.to_string()))
    }

    /// Where the program finds each of `items`, if they are files or folders.
    pub fn place_items(
        &mut self,
        invocation: &Invocation,
        items: &Pending,
        cancel: &Cancel,
    ) -> Result<Vec<String>, Stop> {
        let catalog = &invocation.definition.catalog;
        // All the items of a point have the same file.
        let count = if catalog.is_listed() { usize::MAX } else { 1 };
        let items = items
            .numbers()
            .take(count)
            .map_while(|it| catalog.item(it).files());
        let path = |(name, files): (&str, &[File])| match (&invocation.root, files) {
            (Some(root), [file]) => in_place(root, file),
            _ => Ok(self.fetch(invocation, name, files, cancel)?),
        };
        items.map(path).collect()
    }

    /// Lays out the `files` of the item `name`, and gives its path.
    fn fetch(
        &mut self,
        invocation: &Invocation,
        name: &str,
        files: &[File],
        cancel: &Cancel,
    ) -> Result<String, Error> {
        let (inputs, staged) = (&invocation.definition.inputs, &invocation.staged);
        let has_root =
            (invocation.definition.keys.work.each.as_ref()).is_some_and(|it| it.root.is_some());
        // A name under `root` is not relative to the plan, and could be that of an input.
        let place = |name| match has_root {
            true => join_inside(&Path::new("items").join(&staged.home), name),
            false => join_inside(&staged.home, name),
        };
        let whole = self.work.root().join(place(name));
        let bundle = item_bundle(&inputs.bundles).map(|(_, bundle)| bundle);
        for (file, bundle) in files.iter().filter_map(|file| Some((file, bundle?))) {
            if staged.layout.get(&place(&file.name)).is_none() {
                let path = self.work.root().join(place(&file.name));
                let stored = staging::fetch(inputs, bundle, file, cancel)?;
                let entry = staging::private(
                    stored,
                    file,
                    u64::MAX,
                    staged.may_link.then_some(&mut self.linked),
                );
                self.items.push(path.clone());
                (path.parent().map_or(Ok(()), fs::create_dir_all))
                    .and_then(|()| tree::make(&path, &entry))
                    .map_err(|error| cannot_prepare(&path, &error))?;
            }
        }
        Ok(
            if has_root || invocation.place.cwd.is_some() || name.starts_with('/') {
                whole.display().to_string()
            } else if name.starts_with('-') {
                // Or the program would take it for an option.
                format!("./{name}")
            } else {
                name.into()
            },
        )
    }
}

fn in_place(root: &Path, file: &File) -> Result<String, Stop> {
    let path = root.join(&file.name);
    let (shown, listed) = (path.display(), file.bytes);
    match fs::metadata(&path).map(|meta| meta.len()) {
        Ok(bytes) if bytes == listed => Ok(shown.to_string()),
        Ok(bytes) => Err(format!("{shown} has {bytes} bytes, and had {listed} when listed").into()),
        Err(error) => Err(format!("{shown} cannot be read: {error}").into()),
    }
}
