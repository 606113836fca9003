//! `--ignore`: the outputs that a comparison of answers leaves out.

use std::collections::BTreeSet;

use super::answer::path;
use crate::Error;
use crate::inputs::{Glob, with_folders};

/// Patterns, much as `.gitignore` has them. One with no `/` matches a file's or a folder's name at any
/// depth. Any other matches a path from `outputs/`, or from a stage's folder there.
#[derive(Default)]
pub struct Ignore {
    patterns: Vec<(String, Glob)>,
    /// Files that are left out whatever the patterns say, by stage and name.
    pub files: BTreeSet<(String, String)>,
}

impl Ignore {
    pub fn new(patterns: &[String]) -> Result<Self, Error> {
        let compile =
            |text: &String| match Glob::new(text.trim_start_matches("./").trim_end_matches('/')) {
                Ok(glob) => Ok((text.clone(), glob)),
                Err(why) => Err(Error::Input(format!("--ignore `{text}` {why}"))),
            };
        Ok(Self {
            patterns: patterns.iter().map(compile).collect::<Result<_, _>>()?,
            files: BTreeSet::new(),
        })
    }

    /// Whether the output with this stage and name is left out.
    pub fn matches(&self, file: (&str, &str)) -> bool {
        self.files.contains(&(file.0.into(), file.1.into()))
            || self.patterns.iter().any(|it| matches(it, file))
    }

    /// A notice for each pattern that matches none of `files`.
    pub fn unused(&self, files: &BTreeSet<(&str, &str)>) -> Vec<String> {
        let unused =
            (self.patterns.iter()).filter(|it| !files.iter().any(|&file| matches(it, file)));
        unused
            .map(|(text, _)| format!("--ignore `{text}` matches no output"))
            .collect()
    }
}

fn matches((text, glob): &(String, Glob), file @ (_, name): (&str, &str)) -> bool {
    if !text.trim_end_matches('/').contains('/') {
        return path(file)
            .split('/')
            .any(|part| glob.matches_hidden_too(part));
    }
    let paths = [name.into(), path(file), format!("outputs/{}", path(file))];
    let from_run = usize::from(text.trim_start_matches("./").starts_with("outputs/"));
    let mut paths = paths[..2 + from_run].iter().flat_map(|it| with_folders(it));
    paths.any(|it| glob.matches_hidden_too(it))
}
