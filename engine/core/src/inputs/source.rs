//! The paths that a problem names, before their files are found.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use hetmr_schemas::digest::sha256;
use hetmr_schemas::files::Bundle;
use hetmr_schemas::problem::{Source, SourceKind};

use super::is_pattern;

/// A stage's bundles, by key.
pub type Bundles = BTreeMap<String, Bundle>;

/// A path that starts with an earlier stage's placeholder, so that its files come later.
pub struct StagePath<'a> {
    pub stage: &'a str,
    /// `outputs`, or a field that stands for a file among them.
    pub field: &'a str,
    /// What follows the placeholder.
    pub rest: &'a str,
}

impl<'a> StagePath<'a> {
    pub fn of(path: &'a str) -> Option<Self> {
        let (name, rest) = path.strip_prefix("{stages.")?.split_once('}')?;
        let (stage, field) = name.split_once('.')?;
        let rest = rest.trim_start_matches('/');
        Some(Self { stage, field, rest })
    }
}

/// What is looked for under a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SourceType {
    File,
    Tree,
    Glob {
        hashed: bool,
    },
    /// The files in the folders that a pattern matches.
    Folders,
}

impl From<&SourceKind<'_>> for SourceType {
    fn from(kind: &SourceKind) -> Self {
        match *kind {
            SourceKind::File => SourceType::File,
            SourceKind::Tree => SourceType::Tree,
            SourceKind::Glob { folders: true, .. } => SourceType::Folders,
            SourceKind::Glob { send, .. } => SourceType::Glob { hashed: send },
        }
    }
}

/// Makes a source's path relative, so that it also suits a copy, and gives the folder that it
/// starts from if the path named one. An absolute path is known by its last part alone.
pub fn make_relative(source: &mut Source) -> Option<PathBuf> {
    let path = hetmr_kernels::folders::from_home(&source.path);
    let mut parts = Vec::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => parts.push(name.to_string_lossy().into_owned()),
            Component::ParentDir if parts.last().is_some_and(|last| last != "..") => {
                _ = parts.pop()
            }
            Component::ParentDir => parts.push("..".into()),
            _ => {}
        }
    }
    let is_glob = match source.kind {
        SourceKind::File => false,
        SourceKind::Tree => !path.exists(),
        SourceKind::Glob { .. } => true,
    };
    let kept = match path.is_absolute() {
        false => 0,
        true => (parts.iter().position(|part| is_glob && is_pattern(part)))
            .unwrap_or(parts.len().saturating_sub(1)),
    };
    *source.path = match &parts[kept..] {
        [] => ".".into(),
        rest => rest.join("/"),
    };
    (path.is_absolute()).then(|| Path::new("/").join(parts[..kept].join("/")))
}

/// Stands for the content of what `path` names: the hash of a lone file, or else of their list.
pub fn fingerprint(path: &str, bundle: &Bundle) -> String {
    match &bundle.files[..] {
        [file] if file.name == path && !file.sha256.is_empty() => format!("sha256:{}", file.sha256),
        files => {
            let line = |file: &hetmr_schemas::files::File| {
                format!("{}\0{}\0{}\n", file.name, file.bytes, file.sha256)
            };
            let list: String = files.iter().map(line).collect();
            format!("list:{}", sha256(list.as_bytes()))
        }
    }
}
