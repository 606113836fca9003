//! The rules for nodes that a schema cannot state.

use std::collections::BTreeSet;

use serde_json::Value;

use super::mistake::{Mistakes, excerpt};
use super::tree::Node;

pub(super) fn validate(plan: &Value, root: &Node, mistakes: &mut Mistakes) {
    if let (Some(tree), Some(nodes)) = (root.get("nodes"), plan["nodes"].as_array()) {
        let mut names = BTreeSet::new();
        for (tree, node) in tree
            .items()
            .iter()
            .zip(nodes)
            .filter(|(_, node)| node.is_object())
        {
            check_name(tree, node, &mut names, mistakes);
            check_devices(tree, node, mistakes);
            check_env(tree, mistakes);
        }
    }
}

/// Names become file names and parts of task ids.
fn check_name(tree: &Node, node: &Value, names: &mut BTreeSet<String>, mistakes: &mut Mistakes) {
    let place = tree.get("name").unwrap_or(tree).place;
    let name = match node.get("name") {
        Some(Value::String(name)) => name.clone(),
        Some(_) => return,
        None => hetmr_schemas::node::Node::default().name,
    };
    let fits = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    if !name.chars().all(fits) || name.starts_with(['.', '-']) {
        let remedy = "use letters, digits, `_`, `-` and `.`, and start with a letter or a digit";
        mistakes.add(
            place,
            format!("a node cannot be called `{}`", excerpt(&name)),
            remedy,
        );
    } else if !names.insert(name.clone()) {
        let problem = format!("two nodes are called `{name}`");
        mistakes.add(place, problem, "give each node a `name` of its own");
    }
}

fn check_devices(tree: &Node, node: &Value, mistakes: &mut Mistakes) {
    let listed = node["gpus"].as_array();
    if node["cpus"] == "none" && (node["gpus"] == "none" || listed.is_some_and(Vec::is_empty)) {
        let place = tree.get("cpus").unwrap_or(tree).place;
        mistakes.add(
            place,
            "this node has no device",
            "give it `cpus` or `gpus`, or remove it",
        );
    }
    let (Some(gpus), Some(tree)) = (listed, tree.get("gpus")) else {
        return;
    };
    for (at, (gpu, tree)) in gpus.iter().zip(tree.items()).enumerate() {
        if !gpu.is_null() && gpus[..at].contains(gpu) {
            let remedy = "list it once; for two agents on one card, use two nodes";
            mistakes.add(tree.place, "this GPU is listed twice", remedy);
        }
    }
}

fn check_env(tree: &Node, mistakes: &mut Mistakes) {
    for entry in tree.get("env").map_or(&[][..], Node::entries) {
        let holds_nul = entry.value.text().is_some_and(|text| text.contains('\0'));
        if entry.key.is_empty() || entry.key.contains(['=', '\0']) || holds_nul {
            let problem = format!("`{}` cannot be put in an environment", excerpt(&entry.key));
            let remedy = "write `NAME: value`, with no `=` in the name and no zero byte";
            mistakes.add(entry.place, problem, remedy);
        }
    }
}
