//! The keys of class `result`, which alone decide the answer.

use hetmr_schemas::diff::Class;
use hetmr_schemas::own::Each;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::problem::Problem;
use hetmr_schemas::result::Identity;
use serde_json::Value;

use super::keys;
use crate::format::{abridged, as_written};

/// The identity of `plan`'s problems, without the content of their inputs.
pub fn of(plan: &Plan) -> Identity {
    let mut plan = plan.clone();
    for (_, problem) in plan.problems_mut() {
        let Problem::Command(keys) = problem else {
            continue;
        };
        if !keys.depends_on_quotes() {
            keys.work.each.iter_mut().for_each(Each::drop_quotes);
        }
        // `false` is the meaning in the first release, whose identities lack the key.
        keys.checkpoint_placeholder.take_if(|it| !*it);
    }
    let keys = keys::of(&plan).into_iter();
    keys.filter(|(_, key)| key.class == Class::Result)
        .map(|(path, key)| (path, key.value))
        .collect()
}

/// Each key in which two identities differ, and a phrase that says how.
pub fn changes(before: &Identity, after: &Identity) -> Vec<(String, String)> {
    let paths: std::collections::BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let show = |path: &str, value: Option<&Value>| {
        value.map_or("absent".into(), |it| abridged(&as_written(path, it)))
    };
    let phrase = |path: &String| match (before.get(path), after.get(path)) {
        (then, now) if then == now => None,
        (Some(_), Some(_)) if path.ends_with(']') => {
            Some(format!("the content of {path} has changed"))
        }
        (None, _) if path.ends_with(']') => Some(format!("{path} is new")),
        (_, None) if path.ends_with(']') => Some(format!("{path} was removed")),
        (then, now) => Some(format!(
            "{path} was {} and is now {}",
            show(path, then),
            show(path, now)
        )),
    };
    (paths
        .into_iter()
        .filter_map(|path| Some((path.clone(), phrase(path)?))))
    .collect()
}
