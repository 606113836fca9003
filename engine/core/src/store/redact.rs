//! `--anonymous`: keeps host names, user names and absolute paths out of a run's record.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hetmr_agents::machine;
use hetmr_schemas::node::Node;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::problem::SourceKind;
use hetmr_schemas::run::RunRecord;
use serde_json::{Value, json};

use crate::inputs::Project;
use crate::store::dir::RunDir;

pub const HIDDEN: &str = "…";

/// An anonymous run's plan opens with one of these, so that it stays so if `run.json` is lost.
const HEADING: &str = "# From an anonymous run.\n";
const HEADING_IF_CUT: &str =
    "# From an anonymous run: the nodes lack the machines and paths that they had.\n";

/// The first line of the plan that `record` goes with.
pub(super) fn heading(record: &RunRecord) -> &'static str {
    match (record.anonymous, record.plan_is_cut) {
        (false, _) => "",
        (true, false) => HEADING,
        (true, true) => HEADING_IF_CUT,
    }
}

/// Puts back in `record` what [`heading`] tells.
pub(super) fn recall(record: &mut RunRecord, plan: &[u8]) {
    let opens_with = |heading: &str| plan.starts_with(heading.trim_end().as_bytes());
    record.plan_is_cut = opens_with(HEADING_IF_CUT);
    record.anonymous = record.plan_is_cut || opens_with(HEADING);
}

/// The default hides nothing.
#[derive(Default)]
pub struct Redactor(Option<Private>);

#[derive(Default)]
struct Private {
    names: BTreeSet<String>,
    /// Those with a space or the like in their last part, where a path would seem to end.
    folders: BTreeSet<String>,
}

impl Redactor {
    /// Hides this machine, its user, and whatever names the plan reaches its nodes by.
    pub fn over(project: &Project, run: &RunDir) -> Self {
        let plan = &project.plan;
        let mut redactor = Self(Some(Private::default()));
        let home = std::env::home_dir();
        let here = [
            home.clone(),
            std::path::absolute(run.path()).ok(),
            Some(std::env::temp_dir()),
            Some(project.folder.clone()),
        ];
        (here.into_iter().flatten()).for_each(|folder| redactor.add_folder(&folder));
        let home = home.and_then(|home| Some(home.file_name()?.to_str()?.to_owned()));
        let users = ["USER", "LOGNAME"]
            .into_iter()
            .filter_map(|name| std::env::var(name).ok());
        users
            .chain(home)
            .chain([machine::host()])
            .for_each(|name| redactor.add_name(&name));
        redactor.add_nodes(plan);
        redactor
    }

    /// Adds the names and folders of `plan`'s nodes.
    pub fn add_nodes(&mut self, plan: &Plan) {
        let there = plan.nodes.iter().flat_map(|node| {
            let values = node.vars.values().chain(node.env.values());
            values.chain(&node.cwd).map(PathBuf::from)
        });
        there.for_each(|folder| self.add_folder(&folder));
        for node in json!(plan.nodes).as_array().into_iter().flatten() {
            let addresses = [&node["ssh"], &node["ssh"]["host"], &node["join"]["listen"]];
            let names = addresses
                .into_iter()
                .filter_map(Value::as_str)
                .flat_map(|address| address.split(['@', ':']));
            names.for_each(|name| self.add_name(name));
        }
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Adds a machine's or a user's name, with and without its domain.
    pub fn add_name(&mut self, name: &str) {
        let forms = [name, name.split('.').next().unwrap_or(name)];
        if let Some(known) = &mut self.0 {
            known.names.extend(
                forms
                    .into_iter()
                    .filter(|form| form.contains(['.', '-']) || form.contains(char::is_alphabetic))
                    .map(String::from),
            );
        }
    }

    fn add_folder(&mut self, folder: &Path) {
        let Some(known) = self.0.as_mut().filter(|_| folder.is_absolute()) else {
            return;
        };
        // Without any slash at its end.
        for path in folder.components().as_path().ancestors() {
            let last = path.file_name().unwrap_or_default().to_string_lossy();
            if last.contains(ends_a_word) {
                known.folders.extend(path.to_str().map(String::from));
            }
        }
    }

    /// Cuts each absolute path to its last part, and takes out each name.
    pub fn redact(&self, text: &mut String) {
        let Some(Private { names, folders }) = &self.0 else {
            return;
        };
        // Longer ones first, since they sort after their own starts.
        for folder in folders.iter().rev() {
            *text = text.replace(folder, &format!("/{HIDDEN}"));
        }
        *text = cut_paths(text);
        for name in names.iter().rev() {
            let is_whole = |at: usize| {
                let (before, after) = (&text[..at], &text[at + name.len()..]);
                !before.ends_with(char::is_alphanumeric)
                    && !after.starts_with(char::is_alphanumeric)
            };
            let places: Vec<_> = text
                .rmatch_indices(name)
                .map(|(at, _)| at)
                .filter(|&at| is_whole(at))
                .collect();
            places
                .into_iter()
                .for_each(|at| text.replace_range(at..at + name.len(), HIDDEN));
        }
    }

    /// Whether `text` has anything to hide.
    pub fn would_change(&self, text: &str) -> bool {
        let mut redacted = text.to_owned();
        self.redact(&mut redacted);
        redacted != text
    }

    /// `plan` with every node on this machine, and nothing that says where they were.
    pub fn plan(&self, plan: &Plan) -> Plan {
        let mut plan = plan.clone();
        if !self.is_on() {
            return plan;
        }
        if plan.on_end.iter().any(|word| self.would_change(&word.0)) {
            plan.on_end.clear();
        }
        for node in &mut plan.nodes {
            node.env.retain(|_, value| !self.would_change(value));
            node.vars.values_mut().for_each(|value| self.redact(value));
            let Node {
                name,
                gpus,
                cpus,
                env,
                vars,
                required,
                when,
                ..
            } = node.clone();
            *node = Node {
                name,
                gpus,
                cpus,
                env,
                vars,
                required,
                when,
                ..Node::default()
            };
        }
        for source in plan
            .problems_mut()
            .flat_map(|(_, problem)| problem.sources())
        {
            if let SourceKind::Glob {
                root: Some(root),
                send: false,
                ..
            } = source.kind
            {
                self.redact(root);
            }
        }
        plan
    }
}

fn ends_a_word(c: char) -> bool {
    c.is_whitespace() || "\"'`=:,;()[]<>{}".contains(c)
}

/// A path ends with its word, or with its quotes if they close on the same line.
fn cut_paths(mut rest: &str) -> String {
    let mut cut = String::with_capacity(rest.len());
    while let Some(mut word) = rest.split_inclusive(ends_a_word).next() {
        let is_path = word.starts_with('/');
        if is_path
            && let Some(quote @ ('"' | '\'' | '`')) = cut.chars().next_back()
            && let Some(quoted) = rest.split_inclusive([quote, '\n']).next()
            && quoted.ends_with(quote)
        {
            word = quoted;
        }
        match word.rsplit_once('/') {
            Some((_, last)) if is_path && word.contains(char::is_alphanumeric) => {
                cut.extend([HIDDEN, "/", last]);
            }
            _ => cut.push_str(word),
        }
        rest = &rest[word.len()..];
    }
    cut
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_and_whole_names_go_and_the_rest_stays() {
        let mut redactor = Redactor(Some(Private::default()));
        ["lab2.example.org", "ann", "7700"]
            .into_iter()
            .for_each(|name| redactor.add_name(name));
        let mut text = "ann@lab2.example.org: File \"/home/ann/a.py\", x=/home/ann on lab2; planned 1/2 / 7700".to_owned();
        redactor.redact(&mut text);
        assert_eq!(text, "…@…: File \"…/a.py\", x=…/… on …; planned 1/2 / 7700");
        assert!(!Redactor::default().would_change("/home/ann"));
    }

    #[test]
    fn a_path_with_spaces_goes_whole_if_it_is_quoted_or_its_folder_is_known() {
        let mut redactor = Redactor(Some(Private::default()));
        [
            "/mnt/Lab Share/trial (2)/run",
            "not a/folder",
            "/srv/our data/",
        ]
        .into_iter()
        .for_each(|folder| redactor.add_folder(folder.as_ref()));
        for (text, redacted) in [
            ("'/x/a b/c d.py' to e/f", "'…/c d.py' to e/f"),
            ("\"/x/a b\nc/d\"", "\"…/a b\nc/d\""),
            ("/mnt/Lab Share/trial (2)/a.py: 1/2", "…/a.py: 1/2"),
            ("/srv/our data/in/x.csv", "…/x.csv"),
            ("/mnt/Lab Share/other/b is not a/c", "…/b is not a/c"),
        ] {
            let mut text = text.to_owned();
            redactor.redact(&mut text);
            assert_eq!(text, redacted);
        }
    }
}
