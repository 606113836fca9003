//! Lists the files that a path or a pattern names.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use hetmr_schemas::digest;
use hetmr_schemas::files::{Bundle, File};
use walkdir::WalkDir;

use super::SourceType;
use super::pattern::{Glob, is_pattern, with_folders};
use crate::format::counted;
use crate::store::dir::RunDir;

const FILES_MAX: usize = 500_000;
/// Folders that change by themselves.
const IGNORED: [&str; 2] = [".git", "__pycache__"];

/// Which paths under a folder a source names.
pub struct Selection<'a> {
    path: &'a str,
    glob: Option<Glob>,
    /// Whether a folder stands for the files in it.
    recursive: bool,
    /// Whether the pattern names only folders.
    folders: bool,
}

impl<'a> Selection<'a> {
    /// `exists` says whether something has just the name `path`, which then is no pattern in `inputs`.
    pub fn new(path: &'a str, wanted: SourceType, exists: bool) -> Result<Self, String> {
        let is_glob = match wanted {
            SourceType::File => false,
            SourceType::Tree => !exists && is_pattern(path),
            SourceType::Glob { .. } | SourceType::Folders => true,
        };
        Ok(Self {
            path,
            glob: is_glob.then(|| Glob::new(path)).transpose()?,
            recursive: matches!(wanted, SourceType::Tree | SourceType::Folders),
            folders: wanted == SourceType::Folders,
        })
    }

    /// Whether it names the file `name`.
    pub fn contains(&self, name: &str) -> bool {
        if self.folders {
            return self.folder_of(name).is_some();
        }
        let is_named = |path: &str| match &self.glob {
            Some(glob) => glob.matches(path),
            None => path == self.path || self.path == ".",
        };
        let is_ignored = |folder: &str| {
            folder.len() > self.path.len()
                && folder != name
                && IGNORED.iter().any(|it| Path::new(folder).ends_with(it))
        };
        let is_ignored = self.glob.is_none() && with_folders(name).any(is_ignored);
        !is_ignored
            && with_folders(name).any(|path| (self.recursive || path == name) && is_named(path))
    }

    /// The outermost folder above `name` that the pattern matches.
    fn folder_of<'n>(&self, name: &'n str) -> Option<&'n str> {
        let glob = self.glob.as_ref().filter(|_| self.folders)?;
        with_folders(name).find(|path| *path != name && glob.matches(path))
    }

    /// The bundle of `files`, which it names.
    pub fn bundle(&self, folder: String, files: Vec<File>) -> Bundle {
        let folders = BTreeSet::from_iter(files.iter().filter_map(|it| self.folder_of(&it.name)));
        Bundle {
            folders: folders.into_iter().map(String::from).collect(),
            folder,
            files,
        }
    }

    /// The folders to search, each with how many levels.
    fn roots(&self) -> Vec<(String, usize)> {
        self.glob
            .as_ref()
            .map_or(vec![(self.path.into(), usize::MAX)], Glob::roots)
    }
}

/// What a path or a pattern names.
pub struct Listing {
    pub bundle: Bundle,
    /// What it seems to name as well, but was left out; a phrase to follow the path.
    pub skipped: Option<String>,
}

/// The files that `path` names from `folder`; or why there are none, to follow the path.
pub fn list(folder: &Path, path: &str, wanted: SourceType) -> Result<Listing, String> {
    let found = fs::metadata(folder.join(path));
    let selection = Selection::new(path, wanted, found.is_ok())?;
    let mut search = Search::default();
    match found {
        _ if selection.glob.is_some() => search.walk(folder, &selection)?,
        Ok(found) if found.is_file() => _ = search.names.insert(path.into()),
        Ok(found) if found.is_dir() && selection.recursive => search.walk(folder, &selection)?,
        Ok(found) if found.is_dir() => return Err("is a folder, and a file is needed".into()),
        Ok(_) => return Err("is neither a file nor a folder".into()),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Err(format!("does not exist in {}", folder.display()));
        }
        Err(error) => return Err(format!("cannot be read: {error}")),
    }
    let skipped = search.skipped();
    if search.names.is_empty() {
        let none = match selection.glob {
            Some(_) if selection.folders => {
                format!("matches no folder with files in {}", folder.display())
            }
            Some(_) => format!("matches no file in {}", folder.display()),
            None => "contains no files".into(),
        };
        return Err(none + &skipped.map_or(String::new(), |it| format!("; it {it}")));
    }
    let hashed = wanted != SourceType::Glob { hashed: false };
    let describe = |name: String| {
        describe(folder, &name, hashed).map_err(|error| format!("cannot be read: {name}: {error}"))
    };
    let home = (folder.to_str()).ok_or("is in a folder whose name is not UTF-8")?;
    let files = search.names.into_iter().map(describe);
    let bundle = selection.bundle(home.into(), files.collect::<Result<_, _>>()?);
    Ok(Listing { bundle, skipped })
}

#[derive(Default)]
struct Search {
    names: BTreeSet<String>,
    /// The folders that are items, each with a `/` at its end.
    folders: BTreeSet<String>,
    /// By what they are.
    skipped: BTreeMap<&'static str, BTreeSet<String>>,
}

impl Search {
    fn walk(&mut self, folder: &Path, selection: &Selection) -> Result<(), String> {
        let name_of = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_owned();
        let is_hidden_match = |name: &str| {
            selection
                .glob
                .as_ref()
                .is_some_and(|it| it.matches_hidden_too(name))
        };
        for (root, depth) in selection.roots() {
            let root = folder.join(root);
            if !root.exists() {
                continue;
            }
            let mut entries = WalkDir::new(root).follow_links(true).into_iter();
            while let Some(entry) = entries.next() {
                let entry = match entry {
                    Ok(entry) => entry,
                    Err(error) => {
                        let name = error.path().map(name_of).unwrap_or_default();
                        // A broken link, or a folder that is too deep to match, matters only if it is named.
                        let is_aside = error.depth() >= depth || !folder.join(&name).exists();
                        if is_aside && !selection.contains(&name.to_string_lossy()) {
                            continue;
                        }
                        return Err(format!("cannot be read: {error}"));
                    }
                };
                let (path, kind) = (name_of(entry.path()), entry.file_type());
                let name = path.to_string_lossy();
                let name = name.trim_start_matches("./");
                let is_item_folder =
                    kind.is_dir() && selection.folder_of(&format!("{name}/")) == Some(name);
                if is_item_folder {
                    self.folders.insert(format!("{name}/"));
                }
                let is_named = is_item_folder || selection.contains(name);
                let skipped = if kind.is_dir() {
                    let is_inside = entry.depth() > 0;
                    let is_ignored = is_inside && IGNORED.iter().any(|it| entry.file_name() == *it);
                    // Runs would come to hold copies of one another.
                    let is_run = is_inside && RunDir::holds_a_run(entry.path());
                    let is_too_deep = entry.depth() >= depth && !(is_named && selection.recursive);
                    if !(is_ignored || is_run || is_too_deep) {
                        continue;
                    }
                    entries.skip_current_dir();
                    match (is_run, is_named) {
                        (true, _) if is_named || !is_too_deep => "stored run",
                        (false, true) if !is_ignored => "folder",
                        _ => continue,
                    }
                } else if !is_named {
                    match is_hidden_match(name) && !selection.folders {
                        true => "hidden file",
                        false => continue,
                    }
                } else if !kind.is_file() {
                    "special file"
                } else if path.to_str().is_none() {
                    return Err(format!("contains {path:?}, whose name is not UTF-8"));
                } else if self.names.insert(name.into()) && self.names.len() > FILES_MAX {
                    return Err(format!(
                        "has more than {FILES_MAX} files, which is the limit"
                    ));
                } else {
                    continue;
                };
                self.skipped.entry(skipped).or_default().insert(name.into());
            }
        }
        for folder in &self.folders {
            if !(self.names.range(folder.clone()..).next()).is_some_and(|it| it.starts_with(folder))
            {
                self.skipped
                    .entry("empty folder")
                    .or_default()
                    .insert(folder.clone());
            }
        }
        Ok(())
    }

    fn skipped(&self) -> Option<String> {
        let phrase = |(kind, names): (&&str, &BTreeSet<String>)| {
            let (first, more) = (names.first()?, if names.len() > 1 { ", …" } else { "" });
            Some(format!(
                "{} ({first}{more})",
                counted(names.len() as u64, kind)
            ))
        };
        let phrases: Vec<_> = self.skipped.iter().filter_map(phrase).collect();
        let hint = match self.skipped.contains_key("folder") {
            true => "; `**/*` matches the files inside folders too",
            false => "",
        };
        (!phrases.is_empty()).then(|| format!("skips {}{hint}", phrases.join(" and ")))
    }
}

fn describe(folder: &Path, name: &str, hashed: bool) -> io::Result<File> {
    let path = folder.join(name);
    let metadata = fs::metadata(&path)?;
    let (bytes, sha256) = match hashed {
        true => digest::measure(fs::File::open(&path)?)?,
        false => (metadata.len(), String::new()),
    };
    Ok(File {
        name: name.into(),
        bytes,
        sha256,
        executable: hashed && metadata.mode() & 0o100 != 0,
        modified: (!hashed).then(|| (metadata.mtime(), metadata.mtime_nsec())),
    })
}

pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| it.permissions().mode() & 0o100 != 0)
}
