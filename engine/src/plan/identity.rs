//! The keys of class `result`, which alone decide the answer.

use hetmr_schemas::plan::Plan;
use hetmr_schemas::result::Identity;
use serde_json::{Value, json};

use super::schema::{self, Schema};

/// The identity of `plan`'s problem.
pub fn of(plan: &Plan) -> Identity {
    let mut identity = Identity::new();
    gather(&json!(plan), schema::plan(), "", &mut identity);
    identity
}

/// A phrase for each key in which two identities differ.
pub fn changes(before: &Identity, after: &Identity) -> Vec<String> {
    let paths: std::collections::BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let show = |value: Option<&Value>| value.map_or("absent".into(), Value::to_string);
    (paths
        .into_iter()
        .filter(|&path| before.get(path) != after.get(path)))
    .map(|path| {
        format!(
            "{path} was {} and is now {}",
            show(before.get(path)),
            show(after.get(path))
        )
    })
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
            for key in form.keys() {
                let inner = form.part("properties").part(key);
                gather(&value[key], inner, &format!("{path}.{key}"), identity);
            }
        }
    }
}
