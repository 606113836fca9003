//! Keeps the meaning of plans that the first release stored.

use super::diagnostics::Diagnostics;
use super::tree::{Entry, Kind, Node, Quotes};

/// A stored plan, or a copy of one, is known by these keys: hetmr writes them all, and few people do.
const WRITTEN: [&str; 6] = [
    "version",
    "name",
    "nodes",
    "sampling",
    "solver",
    "tolerance",
];

/// `is_stored` says whether the plan is in a run's directory.
pub(super) fn migrate(root: &mut Node, is_stored: bool, diagnostics: &mut Diagnostics) {
    if !WRITTEN.iter().all(|key| root.get(key).is_some()) {
        return;
    }
    unquote_numbers(root, is_stored, diagnostics);
    if is_stored {
        for path in ["problem", "stages.*.problem"] {
            root.visit(path, &mut keep_checkpoint_as_text);
        }
    }
}

/// That release stored every number of `each` and the longest of `expect` in single quotes.
fn unquote_numbers(root: &mut Node, is_stored: bool, diagnostics: &mut Diagnostics) {
    let mut first = None;
    for path in [
        "problem.each",
        "expect",
        "stages.*.problem.each",
        "stages.*.expect",
    ] {
        root.visit(path, &mut |node| {
            first = first.or(node.drop_single_quotes())
        });
    }
    if let Some(place) = first.filter(|_| !is_stored) {
        let problem = "this plan looks like one that a run stored, so numbers in single quotes are read as numbers";
        diagnostics.warn(
            place,
            problem,
            "remove the quotes, or use double quotes for text",
        );
    }
}

/// That release had no `{checkpoint}`. Later ones store `checkpoint_placeholder` wherever it matters.
fn keep_checkpoint_as_text(problem: &mut Node) {
    const KEY: &str = "checkpoint_placeholder";
    let run = problem.get("run").into_iter().flat_map(Node::items);
    let env = problem.get("env").into_iter().flat_map(Node::entries);
    let mut texts = run.chain(env.map(|it| &it.value)).filter_map(Node::text);
    let is_old = texts.any(|text| text.contains("{checkpoint}")) && problem.get(KEY).is_none();
    if let (true, Kind::Map(entries)) = (is_old, &mut problem.kind) {
        let (place, kind) = (problem.place, Kind::Scalar("false".into(), Quotes::None));
        entries.push(Entry {
            key: KEY.into(),
            place,
            value: Node { place, kind },
        });
    }
}
