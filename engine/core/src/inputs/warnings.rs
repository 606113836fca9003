//! Mistakes in a plan that show only once its files have been found.

use std::collections::BTreeSet;

use hetmr_schemas::node::Node;
use hetmr_schemas::plan::problem_path;
use hetmr_schemas::problem::{Problem, SourceKind};

use super::Project;
use crate::Error;
use crate::inputs::{self, Selection, SourceType};
use crate::store::HIDDEN;

/// The argument and its words, since it may be a script for a shell, or `--option=FILE`.
pub fn shell_words(argument: &str) -> impl Iterator<Item = &str> {
    let words = argument.split(|c: char| c.is_whitespace() || "=;|&<>()'\"".contains(c));
    BTreeSet::from_iter(words.chain([argument])).into_iter()
}

impl Project {
    /// Warnings of files that `run` names and the program will not see: those left out of `inputs`,
    /// and those that a node's `cwd` hides.
    pub(super) fn missing_input_warnings(&self, stage: &str, problem: &Problem) -> Vec<String> {
        let bundles = self.bundles(stage).into_iter().flat_map(|it| it.values());
        let files: BTreeSet<_> = bundles
            .flat_map(|it| &it.files)
            .map(|it| &*it.name)
            .collect();
        let nodes = &self.plan.nodes;
        let mut warnings = Vec::new();
        for (key, argument) in hetmr_kernels::analyze(problem).words {
            for word in shell_words(&argument) {
                let (name, source) = (word.trim_start_matches("./"), self.folder.join(word));
                let is_input = files.contains(name);
                if word.starts_with('/') || !(is_input || (word == argument && source.is_file())) {
                    continue;
                }
                let real = source.canonicalize().unwrap_or(source);
                let hides = |node: &&Node| {
                    let has_it = |cwd: &String| {
                        node.is_here()
                            && self
                                .here(cwd)
                                .join(word)
                                .canonicalize()
                                .is_ok_and(|it| it == real)
                    };
                    node.cwd.as_ref().is_some_and(|cwd| !has_it(cwd))
                };
                let warning = match nodes.iter().find(hides) {
                    Some(node) if is_input => format!(
                        "is in `inputs`, but node {} runs the program in its `cwd`, and looks for it there; \
                         remove `cwd`, or use a shell and write \"$HETMR_INPUTS/{name}\"",
                        node.name
                    ),
                    Some(node)
                        if node.is_here()
                            && !node
                                .cwd
                                .iter()
                                .any(|cwd| self.here(cwd).join(word).exists()) =>
                    {
                        format!(
                            "is not in the `cwd` of node {}, where the program runs",
                            node.name
                        )
                    }
                    _ if !is_input && nodes.iter().any(|node| node.cwd.is_none()) => {
                        "is next to the plan, but the program will not see it: add it to `inputs`"
                            .into()
                    }
                    _ => continue,
                };
                let place = self.loaded.place(&format!("{}.{key}", problem_path(stage)));
                warnings.push(format!("{place}: `{word}` {warning}"));
            }
        }
        warnings
    }

    /// Warnings of variables that the program would be given as an anonymous run has stored them.
    pub(super) fn hidden_variable_warnings(&self, problem: &Problem) -> Vec<String> {
        let is_used = |name: &String| {
            let used = hetmr_kernels::analyze(problem).node_vars;
            used.iter().any(|(_, it)| it == name)
        };
        let mut warnings = Vec::new();
        for node in &self.plan.nodes {
            for (name, value) in &node.vars {
                if value.contains(HIDDEN) && is_used(name) {
                    warnings.push(format!(
                        "`nodes.{}.vars.{name}` is `{value}`, as --anonymous has stored it; give its \
                         real value with --set",
                        node.name
                    ));
                }
            }
        }
        warnings
    }

    /// Fails if a pattern in `inputs` would match more among the run's copies than it does here,
    /// because the stored plan would then be another problem.
    pub(super) fn check_patterns(&self) -> Result<(), Error> {
        let mut plan = self.plan.clone();
        let base = format!("{}/", plan.base);
        for (stage, problem) in plan.problems_mut() {
            for source in problem.sources() {
                let own = self.bundles(stage).and_then(|it| it.get(&source.key));
                let (SourceKind::Tree, Some(own), true) =
                    (&source.kind, own, inputs::is_pattern(source.path))
                else {
                    continue;
                };
                let exists = std::path::Path::new(&own.folder)
                    .join(&*source.path)
                    .exists();
                let selection =
                    Selection::new(source.path, SourceType::Tree, exists).map_err(Error::Input)?;
                let copies = self.copied().flat_map(|(_, bundle, copy)| {
                    (bundle.files.iter()).filter_map(move |file| inputs::place(copy, &file.name))
                });
                let is_stray = |name: &&str| {
                    selection.contains(name)
                        && own
                            .files
                            .binary_search_by(|it| (*it.name).cmp(name))
                            .is_err()
                };
                for copy in copies {
                    if let Some(name) = copy.strip_prefix(&base).filter(is_stray) {
                        let place =
                            self.loaded
                                .place(&format!("{}.{}", problem_path(stage), source.key));
                        return Err(Error::Input(format!(
                            "{place}: `{}` would also match `{name}`, from another folder, once the inputs \
                             are copied into the run; use a narrower pattern, or name the folder",
                            source.path
                        )));
                    }
                }
            }
        }
        Ok(())
    }
}
