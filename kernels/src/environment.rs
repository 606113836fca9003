//! This process's environment, as a node's agents would see it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Variables that are laid over this process's own.
#[derive(Clone, Copy)]
pub(crate) struct Environment<'a>(pub &'a BTreeMap<String, String>);

impl Environment<'_> {
    /// This process's own.
    pub const OWN: Environment<'static> = Environment(&BTreeMap::new());

    /// A variable's value, unless that is empty.
    pub fn get(self, name: &str) -> Option<OsString> {
        let value = (self.0.get(name).map(OsString::from)).or_else(|| std::env::var_os(name));
        value.filter(|value| !value.is_empty())
    }

    /// The absolute paths that a variable such as `PATH` lists.
    pub fn paths(self, name: &str) -> Vec<PathBuf> {
        let list = self.get(name).unwrap_or_default();
        let paths = std::env::split_paths(&list);
        paths.filter(|path| path.is_absolute()).collect()
    }
}

/// Text that changes when the tool at `path` is replaced.
pub(crate) fn stamp(path: &Path) -> String {
    let real = path.canonicalize().unwrap_or_else(|_| path.into());
    let facts = real.metadata().ok();
    let facts = facts.map(|facts| (facts.len(), facts.modified().ok()));
    format!("{} {facts:?}", real.display())
}
