//! The keys of class `result`, which alone decide the answer.

use hetmr_schemas::plan::Plan;
use hetmr_schemas::result::Identity;
use serde_json::{Value, json};

use super::schema::{self, Schema};
use crate::render::words::abridged;

/// The identity of `plan`'s problems, without the content of their inputs.
pub fn of(plan: &Plan) -> Identity {
    let mut identity = Identity::new();
    gather(&json!(plan), schema::plan(), "", &mut identity);
    identity
}

/// Each key in which two identities differ, and a phrase that says how.
pub fn changes(before: &Identity, after: &Identity) -> Vec<(String, String)> {
    let paths: std::collections::BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let show = |value: Option<&Value>| value.map_or("absent".into(), abridged);
    let phrase = |path: &String| match (before.get(path), after.get(path)) {
        (then, now) if then == now => None,
        (Some(_), Some(_)) if path.ends_with(']') => {
            Some(format!("the content of {path} has changed"))
        }
        (None, _) if path.ends_with(']') => Some(format!("{path} is new")),
        (_, None) if path.ends_with(']') => Some(format!("{path} is gone")),
        (then, now) => Some(format!(
            "{path} was {} and is now {}",
            show(then),
            show(now)
        )),
    };
    (paths
        .into_iter()
        .filter_map(|path| Some((path.clone(), phrase(path)?))))
    .collect()
}

/// A key with no class of its own holds keys that have. `kind` is a form's tag, so it cannot be
/// given one, and it decides the result.
fn gather(value: &Value, schema: Schema, path: &str, identity: &mut Identity) {
    if schema.0["x-class"] == "result" || schema.word().is_some() {
        identity.insert(path.trim_start_matches('.').into(), value.clone());
    } else if schema.0["x-class"].is_null() {
        let is_its_form = |form: &Schema| form.tag() == value["kind"].as_str();
        for form in schema.forms().into_iter().filter(is_its_form) {
            for (key, part) in value.as_object().into_iter().flatten() {
                if let Some(inner) = form.of_key(key) {
                    gather(part, inner, &format!("{path}.{key}"), identity);
                }
            }
        }
    }
}
