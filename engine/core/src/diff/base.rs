//! A plan and its inputs as they were at a commit.
//!
//! What the plan names is copied into a temporary mirror of the file system, and is then read by
//! the same code as any plan. The commit's links are followed here, not made, so no path of its
//! choosing is ever written to. What git knows nothing of is taken as it is now.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use hetmr_schemas::digest;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::problem::SourceKind;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::git::{self, Commit, Entry};
use super::side::Side;
use crate::inputs::root_on;
use crate::inputs::{self, Glob, StagePath, normalize_path};
use crate::{Error, plan};

/// As many as Linux follows for one path.
const LINKS_MAX: u32 = 40;
/// Git LFS keeps its pointers below this size.
const POINTER_BYTES_MAX: u64 = 1024;
const NAMED_MAX: usize = 5;

/// The plan at `path` as it was at `reference`.
pub fn side(reference: &str, path: &Path) -> Result<Side, Error> {
    let whole = std::path::absolute(path)?;
    let folder = whole.parent().unwrap_or(&whole).canonicalize()?;
    let file = folder.join(path.file_name().unwrap_or_default());
    let label = format!("{reference}:{}", path.display());
    let mut mirror = Mirror {
        commit: Commit::open(&folder, reference)?,
        root: tempfile::tempdir()?,
        present: BTreeSet::new(),
    };
    let unreadable = |error| Error::Input(format!("cannot read {label}: {error}"));
    mirror.fetch_file(&file).map_err(unreadable)?;
    if !mirror.mirrored(&file).is_file() {
        return Ok(Side::absent(label));
    }
    let mut loaded = plan::load_as(&mirror.mirrored(&file), &label, &[])?;
    let base = folder.join(&loaded.plan.base);
    let base = base
        .canonicalize()
        .unwrap_or_else(|_| normalize_path(&base));
    (mirror.fetch_inputs(&loaded.plan, &base)).map_err(unreadable)?;
    (loaded.folder, loaded.allows_missing_inputs) = (mirror.mirrored(&base), true);
    let mut side = Side::of_plan(label, loaded)?;
    side.notices.extend(mirror.notice(&folder));
    side.files = Some(mirror.root);
    Ok(side)
}

struct Mirror {
    commit: Commit,
    root: TempDir,
    /// What is taken from the present.
    present: BTreeSet<PathBuf>,
}

/// Where a path leads in the commit.
enum Found {
    File(String),
    /// A folder, or nothing.
    Under(PathBuf),
    /// Out of git's sight.
    Elsewhere(PathBuf),
}

impl Mirror {
    /// The place in the mirror of an absolute path.
    fn mirrored(&self, path: &Path) -> PathBuf {
        (self.root.path()).join(path.strip_prefix("/").unwrap_or(path))
    }

    fn fetch_inputs(&mut self, plan: &Plan, base: &Path) -> io::Result<()> {
        self.create_parent(&base.join("_"))?;
        for (_, problem) in plan.clone().problems_mut() {
            let work = problem.work().cloned();
            for mut source in problem.sources() {
                if StagePath::of(source.path).is_some() {
                    continue;
                }
                if let Some(folder) = inputs::make_relative(&mut source) {
                    self.present.insert(folder.join(&*source.path));
                    continue;
                }
                let SourceKind::Glob { root, .. } = source.kind else {
                    self.fetch_tree(&normalize_path(&base.join(&*source.path)), &|_| true)?;
                    if inputs::is_pattern(source.path) {
                        self.fetch_matches(base, source.path)?;
                    }
                    continue;
                };
                let roots = plan.nodes.iter().filter_map(|node| match (&*root, &work) {
                    (Some(root), Some(work)) => root_on(node, root, work),
                    _ => Some(String::new()),
                });
                for root in roots.collect::<BTreeSet<_>>() {
                    match Path::new(&root).is_absolute() {
                        true => _ = self.present.insert(Path::new(&root).join(&*source.path)),
                        false => {
                            self.fetch_matches(&normalize_path(&base.join(root)), source.path)?
                        }
                    }
                }
            }
        }
        // A node may name a file too, such as a list of hosts.
        let mut values = vec![json!(plan.nodes)];
        while let Some(value) = values.pop() {
            match value {
                Value::Array(items) => values.extend(items),
                Value::Object(fields) => values.extend(fields.into_values()),
                Value::String(text) if Path::new(&text).is_relative() => {
                    self.fetch_file(&normalize_path(&base.join(text)))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Fetches at least what `glob` matches under `root`.
    fn fetch_matches(&mut self, root: &Path, glob: &str) -> io::Result<()> {
        let Ok(pattern) = Glob::new(glob) else {
            return Ok(());
        };
        for (start, _) in pattern.roots() {
            let folder = normalize_path(&root.join(&start));
            let is_wanted = |path: &Path| {
                let name: PathBuf = Path::new(&start)
                    .join(path.strip_prefix(&folder).unwrap_or(path))
                    .components()
                    .collect();
                inputs::with_folders(&name.to_string_lossy()).any(|it| pattern.matches(it))
            };
            self.fetch_tree(&folder, &is_wanted)?;
        }
        Ok(())
    }

    fn fetch_file(&mut self, path: &Path) -> io::Result<()> {
        match self.follow(path)? {
            Found::File(id) => self.copy(path, &id),
            Found::Elsewhere(real) if real.is_file() => self.link_current(path, &real),
            Found::Under(real) if real.is_file() && !self.commit.ignored(&real).is_empty() => {
                self.link_current(path, &real)
            }
            _ => Ok(()),
        }
    }

    /// Fetches the file at `start`, or those under it that are wanted.
    fn fetch_tree(&mut self, start: &Path, is_wanted: &dyn Fn(&Path) -> bool) -> io::Result<()> {
        // Each with the folders that led to it, since a link may lead back to one.
        let mut waiting = vec![(start.to_owned(), Vec::new())];
        while let Some((path, mut way)) = waiting.pop() {
            let folder = match self.follow(&path)? {
                Found::File(id) if is_wanted(&path) => {
                    self.copy(&path, &id)?;
                    continue;
                }
                Found::Elsewhere(real) if real.is_dir() || is_wanted(&path) => {
                    self.link_current(&path, &real)?;
                    continue;
                }
                Found::Under(folder) if !way.contains(&folder) => folder,
                _ => continue,
            };
            let moved = |real: &Path| -> PathBuf {
                let rest = real.strip_prefix(&folder).unwrap_or(real);
                path.components().chain(rest.components()).collect()
            };
            way.push(folder.clone());
            let known = self.commit.entries.range(folder.clone()..);
            let known = known.take_while(|(real, _)| real.starts_with(&folder));
            waiting.extend(known.map(|(real, _)| (moved(real), way.clone())));
            for real in self.commit.ignored(&folder) {
                let is_clutter = real
                    .components()
                    .any(|part| part.as_os_str() == "__pycache__");
                let is_unknown = !self.commit.entries.contains_key(&real) && !is_clutter;
                if is_unknown && (real.is_dir() || is_wanted(&moved(&real))) {
                    self.link_current(&moved(&real), &real)?;
                }
            }
        }
        Ok(())
    }

    /// Follows the commit's links in `path`.
    fn follow(&mut self, path: &Path) -> io::Result<Found> {
        let mut path = path.to_owned();
        for _ in 0..LINKS_MAX {
            let entry = |at: &Path| Some((at.to_owned(), self.commit.entries.get(at)?.clone()));
            match path.ancestors().find_map(entry) {
                Some((at, Entry::File(id))) if at == path => return Ok(Found::File(id)),
                Some((at, Entry::Link(id))) => {
                    let mut target = Vec::new();
                    self.commit.copy(&id, &mut target)?;
                    let rest = path.strip_prefix(&at).unwrap_or(&path);
                    let target = at.with_file_name("").join(OsString::from_vec(target));
                    path = normalize_path(&target.join(rest));
                }
                // Its files are another repository's. If that has not moved, they are the present's.
                Some((at, Entry::Submodule(id))) if git::id_of(&at, "HEAD") == Some(id.clone()) => {
                    return Ok(Found::Elsewhere(path));
                }
                Some(_) => break,
                None => {
                    let (top, entries) = (&self.commit.top, &self.commit.entries);
                    let next = entries.range(path.clone()..).next();
                    let is_ours = next.is_some_and(|(next, _)| next.starts_with(&path))
                        || (path.canonicalize().as_ref().unwrap_or(&path)).starts_with(top);
                    return Ok(match is_ours {
                        true => Found::Under(path),
                        false => Found::Elsewhere(path),
                    });
                }
            }
        }
        Ok(Found::Under(self.root.path().join("nowhere")))
    }

    /// The twin of `path`, with its folders made; none if it is there, or lies beyond a link.
    fn create_parent(&self, path: &Path) -> io::Result<Option<PathBuf>> {
        let mirrored = self.mirrored(path);
        let mut inside = mirrored
            .ancestors()
            .take_while(|at| *at != self.root.path());
        if mirrored.exists() || inside.any(Path::is_symlink) {
            return Ok(None);
        }
        fs::create_dir_all(mirrored.parent().unwrap_or(&mirrored))?;
        Ok(Some(mirrored))
    }

    fn copy(&mut self, path: &Path, id: &str) -> io::Result<()> {
        let Some(mirrored) = self.create_parent(path)? else {
            return Ok(());
        };
        self.commit.copy(id, File::create_new(&mirrored)?)?;
        if points_to(&mirrored, path).unwrap_or(false) {
            fs::remove_file(&mirrored)?;
            symlink(path, mirrored)?;
        }
        Ok(())
    }

    /// Lets the present's `real` stand for `path`.
    fn link_current(&mut self, path: &Path, real: &Path) -> io::Result<()> {
        if let (true, Some(mirrored)) = (real.exists(), self.create_parent(path)?) {
            symlink(real, mirrored)?;
            self.present.insert(path.into());
        }
        Ok(())
    }

    fn notice(&self, folder: &Path) -> Option<String> {
        let short = |path: &PathBuf| {
            path.strip_prefix(folder)
                .unwrap_or(path)
                .display()
                .to_string()
        };
        let mut names: Vec<_> = self.present.iter().take(NAMED_MAX).map(short).collect();
        names.extend((self.present.len() > NAMED_MAX).then(|| "…".into()));
        let names = (!names.is_empty()).then(|| names.join(", "))?;
        Some(format!(
            "not read from the commit, so assumed unchanged: {names}"
        ))
    }
}

/// Whether `pointer` is what Git LFS commits in place of the content of `file`.
fn points_to(pointer: &Path, file: &Path) -> Option<bool> {
    (fs::metadata(pointer).ok()?.len() < POINTER_BYTES_MAX && file.is_file()).then_some(())?;
    let text = fs::read_to_string(pointer).ok()?;
    text.lines().next()?.contains("git-lfs").then_some(())?;
    let hash = text
        .lines()
        .find_map(|line| line.strip_prefix("oid sha256:"))?;
    Some(File::open(file).and_then(digest::measure).ok()?.1 == hash)
}
