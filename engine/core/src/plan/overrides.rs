//! `--set KEY=VALUE`. The value is YAML, and is checked with the rest of the plan.

use hetmr_schemas::node;

use super::diagnostics::{Diagnostics, Place, excerpt};
use super::tree::{Entry, Kind, Node};
use super::visit::DEPTH_MAX;
use super::{text, yaml};

const SOURCE: &str = "--set";
/// No YAML value starts with `@`.
const NODES_FROM: &str = "nodes=@";

/// Changes to a plan's keys, made as it is read.
#[derive(Debug, Clone, Default, clap::Args)]
#[non_exhaustive]
pub struct Overrides {
    /// Override a key of the plan, as in problem.size=21, nodes.0.cpus=4 or nodes=@lab.yaml
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub sets: Vec<String>,
}

impl Overrides {
    /// Adds one, as `--set KEY=VALUE` does.
    pub fn set(mut self, key: &str, value: impl std::fmt::Display) -> Self {
        self.sets.push(format!("{key}={value}"));
        self
    }

    /// The same, for a process in another folder.
    pub fn with_absolute_paths(mut self) -> std::io::Result<Self> {
        for set in &mut self.sets {
            if let Some(path) = set.strip_prefix(NODES_FROM) {
                *set = format!("{NODES_FROM}{}", std::path::absolute(path)?.display());
            }
        }
        Ok(self)
    }
}

pub(super) fn apply(root: &mut Node, set: &str, diagnostics: &mut Diagnostics) {
    let key = set.split_once('=').map_or(set, |(key, _)| key);
    let place = Place {
        source: diagnostics.next_source(),
        start: 0,
        end: key.len(),
    };
    let dotted = key.replace('[', ".").replace(']', "");
    let steps: Vec<&str> = dotted.split('.').map(str::trim).collect();
    if key.len() == set.len() || steps.contains(&"") || steps.len() > DEPTH_MAX {
        diagnostics.add_source(SOURCE, set.into());
        let remedy = "expected KEY=VALUE, such as `problem.size=21`";
        return diagnostics.add(place, "this is not a valid --set argument", remedy);
    }
    let value = match set.strip_prefix(NODES_FROM) {
        Some(path) => {
            diagnostics.add_source(SOURCE, set.into());
            nodes_in(path, place, diagnostics)
        }
        None => yaml::parse(SOURCE, set.into(), key.len() + 1, diagnostics),
    };
    let Some(mut value) = value else {
        return;
    };
    if value.text().is_none() {
        value.place = place;
    }
    if let ("problem", Some([first, ..])) = (steps[0], root.get("stages").map(Node::entries)) {
        let remedy = format!(
            "name one, as in `stages.{}.{}`",
            excerpt(&first.key),
            excerpt(key)
        );
        return diagnostics.add(
            place,
            "this plan has stages, each with its own problem",
            remedy,
        );
    }
    let mut node = root;
    for (depth, step) in steps.iter().enumerate() {
        if depth == 1 && steps[0] == "nodes" && matches!(node.kind, Kind::Null(_)) {
            node.kind = Kind::List(vec![Node {
                place,
                kind: Kind::Map(Vec::new()),
            }]);
        }
        node = match descend(node, step, place) {
            Ok(inner) => inner,
            Err(remedy) => {
                let problem = format!("cannot set `{}`", excerpt(&steps[..=depth].join(".")));
                return diagnostics.add(place, problem, remedy);
            }
        };
    }
    *node = value;
}

/// The list that the file at `path` is, or has as its `nodes`.
fn nodes_in(path: &str, place: Place, diagnostics: &mut Diagnostics) -> Option<Node> {
    let remedy = "name a YAML file that has a `nodes:` list";
    let text = text::read(path.as_ref());
    let text = text.map_err(|error| diagnostics.add(place, error.to_string(), remedy));
    let root = yaml::parse_file(path, text.ok()?, diagnostics)?;
    let nodes = root.get("nodes").unwrap_or(&root);
    if nodes.items().is_empty() {
        diagnostics.add(place, "this file lists no nodes", remedy);
        return None;
    }
    Some(nodes.clone())
}

/// The part of `node` that `step` names: a key, made if need be; or an item, by number or by name.
fn descend<'a>(node: &'a mut Node, step: &str, place: Place) -> Result<&'a mut Node, String> {
    if let Kind::Null(_) = node.kind {
        node.kind = Kind::Map(Vec::new());
    }
    let found = node.describe();
    match &mut node.kind {
        Kind::Map(entries) => {
            let at = entries
                .iter()
                .position(|entry| entry.key == step)
                .unwrap_or_else(|| {
                    let value = Node {
                        place,
                        kind: Kind::Null(String::new()),
                    };
                    entries.push(Entry {
                        key: step.into(),
                        place,
                        value,
                    });
                    entries.len() - 1
                });
            Ok(&mut entries[at].value)
        }
        Kind::List(items) => {
            let unnamed = node::Node::default().name;
            let is_named =
                |item: &Node| item.get("name").and_then(Node::text).unwrap_or(&unnamed) == step;
            let at = items.iter().position(is_named).or(step.parse().ok());
            at.and_then(|at| items.get_mut(at)).ok_or_else(|| {
                format!("that is {found}: give an item's name, or its number from 0")
            })
        }
        _ => Err(format!("its parent is {found}, which has no keys")),
    }
}
