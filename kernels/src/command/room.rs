//! The folders of one lane: where its program works, and where it leaves its outputs.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hetmr_schemas::files::File;
use hetmr_schemas::problem::EACH_FILES;

use super::Stop;
use super::leftovers::Tracker;
use super::recipe::Recipe;
use super::stock::{self, beneath};
use super::tree::{self, Tree, unmade};
use crate::own::Item;
use crate::verified::Verified;
use crate::{Cancel, Error};

pub(super) struct Room {
    /// Holds the inputs.
    work: Tree,
    /// The plan's folder in it.
    pub home: PathBuf,
    pub out: Tree,
    /// Where the items of a segment can be listed. It is beside `out`.
    pub list: PathBuf,
    pub tracker: Arc<Tracker>,
    /// The files of the last segment's items.
    lent: Vec<PathBuf>,
    /// Those of them that are links to the store.
    linked: Vec<Verified>,
}

impl Room {
    pub fn new(recipe: &Recipe, lane: u32) -> Self {
        let root = recipe.place.scratch.join(lane.to_string());
        Self {
            work: Tree::new(root.join("in"), recipe.stock.layout.clone()),
            home: root.join("in").join(&recipe.stock.home),
            out: Tree::empty(root.join("out")),
            list: root.join("items.txt"),
            tracker: Arc::new(Tracker::new(root.clone())),
            lent: Vec::new(),
            linked: Vec::new(),
        }
    }

    /// Undoes the last segment. A worker that is still alive keeps its working directory.
    pub fn tidy(&mut self, recipe: &Recipe, is_occupied: bool) -> Result<(), Error> {
        if !is_occupied {
            recipe.stock.restore()?;
            self.work.restore()?;
            self.lent.clear();
        }
        for path in self.lent.drain(..) {
            tree::remove(&path).map_err(|error| unmade(&path, &error))?;
        }
        self.out.restore()
    }

    /// Fails if the last attempt may have read, through a link, another file than was checked.
    pub fn check_links(&mut self, recipe: &Recipe) -> Result<(), Error> {
        let items = std::mem::take(&mut self.linked);
        (items.iter().chain(&recipe.stock.linked))
            .try_for_each(Verified::check)
            .map_err(|error| Error::Unsupported(error.to_string()))
    }

    /// Where the program finds each of `items`, if they are files.
    pub fn lend(
        &mut self,
        recipe: &Recipe,
        items: Range<u64>,
        cancel: &Cancel,
    ) -> Result<Vec<String>, Stop> {
        let files = items.map_while(|number| match recipe.job.catalog.item(number) {
            Item::File(file) => Some(file),
            _ => None,
        });
        let path = |file| match &recipe.root {
            Some(root) => in_place(root, file),
            None => Ok(self.fetch(recipe, file, cancel)?),
        };
        files.map(path).collect()
    }

    fn fetch(&mut self, recipe: &Recipe, file: &File, cancel: &Cancel) -> Result<String, Error> {
        let (inputs, stock) = (&recipe.job.inputs, &recipe.stock);
        let has_root = (recipe.job.keys.work.each.as_ref()).is_some_and(|it| it.root.is_some());
        // A name under `root` is not relative to the plan, and could be that of an input.
        let name = match has_root {
            true => beneath(&Path::new("items").join(&stock.home), &file.name),
            false => beneath(&stock.home, &file.name),
        };
        let path = self.work.root().join(&name);
        if stock.layout.get(&name).is_none() {
            let stored = stock::fetch(inputs, &inputs.bundles[EACH_FILES], file, cancel)?;
            let entry = stock::private(stored, file, u64::MAX, &mut self.linked);
            self.lent.push(path.clone());
            (path.parent().map_or(Ok(()), fs::create_dir_all))
                .and_then(|()| tree::make(&path, &entry))
                .map_err(|error| unmade(&path, &error))?;
        }
        Ok(
            if has_root || recipe.place.cwd.is_some() || file.name.starts_with('/') {
                path.display().to_string()
            } else if file.name.starts_with('-') {
                // Or the program would take it for an option.
                format!("./{}", file.name)
            } else {
                file.name.clone()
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
