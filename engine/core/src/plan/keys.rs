//! The one walk over a plan. It gives each key its class from the schema, and feeds both the
//! identity and `diff`, so that the two cannot disagree.

use std::collections::BTreeMap;

use hetmr_schemas::diff::Class;
use hetmr_schemas::plan::Plan;
use serde::Deserialize;
use serde_json::{Value, json};

use super::schema::{self, Schema};

/// A key that declares a class, with all that lies under it.
#[derive(Debug, Clone, PartialEq)]
pub struct Key {
    pub class: Class,
    pub value: Value,
    pub is_default: bool,
}

/// By path, such as `problem.size`.
pub type Keys = BTreeMap<String, Key>;

/// The keys of `plan`.
pub fn of(plan: &Plan) -> Keys {
    let mut keys = Keys::new();
    gather(&json!(plan), schema::plan(), "", &mut keys);
    keys
}

/// A key with no class of its own holds keys that have. `kind` is a form's tag, so it cannot be
/// given one, and it decides the result.
fn gather(value: &Value, schema: Schema, path: &str, keys: &mut Keys) {
    let declared = Class::deserialize(&schema.0["x-class"]).ok();
    if let Some(class) = declared.or(schema.word().map(|_| Class::Result)) {
        let key = Key {
            class,
            // The identity is stored, and its problem has settled how it is written.
            value: match class {
                Class::Result => value.clone(),
                _ => canonical(value, schema),
            },
            is_default: schema.0["default"] == *value,
        };
        keys.insert(path.trim_start_matches('.').into(), key);
        return;
    }
    let is_its_form = |form: &Schema| form.tag() == value["kind"].as_str();
    for form in schema.forms().into_iter().filter(is_its_form) {
        for (key, part) in value.as_object().into_iter().flatten() {
            if let Some(inner) = form.of_key(key) {
                gather(part, inner, &format!("{path}.{key}"), keys);
            }
        }
    }
}

/// One form for all the ways of writing `value`. A list whose order means nothing is sorted, or
/// keyed by its items' names, and a shorthand becomes the mapping that it stands for.
fn canonical(value: &Value, schema: Schema) -> Value {
    let forms = schema.forms();
    let form = |kind| forms.iter().copied().find(|form| form.kind() == Some(kind));
    match (value, form("object"), form("array")) {
        (Value::Object(fields), Some(form), _) => {
            let field = |(key, part): (&String, &Value)| {
                let inner = form.of_key(key).map(|inner| canonical(part, inner));
                (key.clone(), inner.unwrap_or_else(|| part.clone()))
            };
            fields.iter().map(field).collect()
        }
        (Value::String(_), Some(form), _) => match form.words("required")[..] {
            [only] => json!({only: value}),
            _ => value.clone(),
        },
        (Value::Array(items), _, Some(form)) if form.0["x-unordered"] == true => {
            let each = form.part("items");
            let mut items: Vec<_> = items.iter().map(|item| canonical(item, each)).collect();
            let named = |item: &Value| {
                let mut fields = item.as_object()?.clone();
                let name = fields.shift_remove("name")?;
                Some((name.as_str()?.to_owned(), fields))
            };
            if items.is_empty() && forms.iter().any(|form| form.word() == Some("none")) {
                json!("none")
            } else if each.keys().contains(&"name") {
                items.iter().filter_map(named).collect()
            } else {
                items.sort_by_cached_key(Value::to_string);
                items.dedup();
                items.into()
            }
        }
        _ => value.clone(),
    }
}
