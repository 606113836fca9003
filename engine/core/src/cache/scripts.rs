//! The scripts that `run` names outside `inputs`. They are run from where they lie, so nothing else
//! would notice an edit.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hetmr_schemas::digest;
use hetmr_schemas::node::Node;
use hetmr_schemas::problem::Problem;
use serde::Serialize;

use crate::inputs::shell_words;

/// A file is taken for a script if it is executable or has one of these extensions. Any other may
/// be one that the program writes.
const EXTENSIONS: [&str; 18] = [
    "py", "ipynb", "sh", "bash", "zsh", "awk", "R", "r", "Rmd", "jl", "js", "ts", "jar", "lua",
    "php", "pl", "rb", "m",
];

/// Each script's path, with the time at which it last changed.
pub struct Scripts(Vec<(PathBuf, Option<[i64; 2]>)>);

fn changed(path: &Path) -> Option<[i64; 2]> {
    let found = path.metadata().ok()?;
    Some([found.ctime(), found.ctime_nsec()])
}

impl Scripts {
    /// Those that this machine has, by an absolute path or in `cwd`.
    pub(super) fn find(problem: &Problem, node: &Node, cwd: Option<&Path>) -> Self {
        let Problem::Command(keys) = problem else {
            return Self(Vec::new());
        };
        let mut paths = BTreeSet::new();
        for argument in &keys.run {
            let argument = (node.vars.iter()).fold(argument.0.clone(), |text, (name, value)| {
                text.replace(&format!("{{node.{name}}}"), value)
            });
            paths.extend(shell_words(&argument).map(|it| cwd.unwrap_or(Path::new("")).join(it)));
        }
        let is_script = |path: &PathBuf| {
            let is_known = EXTENSIONS
                .iter()
                .any(|it| path.extension() == Some(it.as_ref()));
            path.is_absolute()
                && (path.metadata())
                    .is_ok_and(|it| it.is_file() && (is_known || it.mode() & 0o100 != 0))
        };
        let dated = |path: PathBuf| (path.clone(), changed(&path));
        Self(paths.into_iter().filter(is_script).map(dated).collect())
    }

    pub(super) fn hashes(&self) -> impl Serialize {
        let measure = |(path, _): &(PathBuf, _)| File::open(path).and_then(digest::measure).ok();
        Vec::from_iter(self.0.iter().map(measure))
    }

    /// One that has been edited since they were found.
    pub fn edited(&self) -> Option<&Path> {
        let edited = self.0.iter().find(|(path, then)| changed(path) != *then);
        edited.map(|(path, _)| &**path)
    }
}
