//! The reference of a plan's keys, as Markdown, from the schema that plans are checked against.

use super::schema::{self, Schema};

const HEAD: &str = "| Key | Class | Takes | Default | Meaning |\n|---|---|---|---|---|\n";

/// The whole page.
pub fn markdown() -> String {
    let plan = schema::plan();
    let mut page = format!(
        "# Plan keys\n\n`hetmr schema --markdown` prints this page. [plans.md](plans.md) explains \
        the classes, and how values are written.\n\n## The plan\n\n{HEAD}{}",
        rows(plan, "", "").concat()
    );
    // Rows that an earlier kind has too stand once.
    let mut earlier: Vec<(&str, Vec<String>)> = Vec::new();
    for form in plan.part("properties").part("problem").forms() {
        let (kind, mut rows) = (form.tag().unwrap_or_default(), rows(form, "", ""));
        page += &format!("\n## `kind: {kind}`\n\n{}", meaning(form));
        for (other, theirs) in &earlier {
            let shared = rows.extract_if(.., |row| theirs.contains(row));
            let keys = shared.filter_map(|row| row.split('`').nth(1).map(|key| format!("`{key}`")));
            let keys: Vec<_> = keys.filter(|key| !key.contains('.')).collect();
            if !keys.is_empty() {
                page += &format!(" As `{other}` does, it has {}.", keys.join(", "));
            }
        }
        page += &format!("\n\n{HEAD}{}", rows.concat());
        earlier.push((kind, rows));
    }
    page
}

/// One for each key under `schema`, which lies at `path` and has `class`.
fn rows(schema: Schema, path: &str, class: &str) -> Vec<String> {
    let mut found = Vec::new();
    for form in schema.forms() {
        for key in form.keys().into_iter().filter(|key| *key != "kind") {
            let (inner, path) = (form.part("properties").part(key), format!("{path}.{key}"));
            let class = inner.0["x-class"].as_str().unwrap_or(class);
            let default = match inner.0.get("default") {
                _ if form.words("required").contains(&key) => "required".into(),
                Some(word) if word.is_string() => {
                    format!("`{}`", word.as_str().unwrap_or_default())
                }
                Some(value) if value.is_number() || value.is_boolean() => format!("`{value}`"),
                _ => String::new(),
            };
            let (name, takes, meaning) = (&path[1..], takes(inner), meaning(inner));
            found.push(format!(
                "| `{name}` | {class} | {takes} | {default} | {meaning} |\n"
            ));
            if key != "problem" {
                found.extend(rows(inner, &path, class));
            }
        }
        for (keyword, step) in [("items", "[]"), ("additionalProperties", ".NAME")] {
            // A list of reducers has the keys of one.
            let is_repeat =
                keyword == "items" && schema.forms().iter().any(|it| !it.keys().is_empty());
            if form.0[keyword].is_object() && !is_repeat {
                found.extend(rows(form.part(keyword), &format!("{path}{step}"), class));
            }
        }
    }
    found
}

/// A mapping's keys have rows of their own.
fn takes(schema: Schema) -> String {
    let brief = |form: Schema| match (form.tag(), form.kind()) {
        (Some(kind), _) => format!("`kind: {kind}`"),
        (_, Some("object")) => "a mapping".into(),
        (_, Some("integer")) => match form.bounds("minimum", "maximum") {
            (least, most) if most >= i64::MAX.into() => format!("a whole number from {least}"),
            _ => form.describe(),
        },
        _ => form
            .describe()
            .replace(" in brackets,", "")
            .replace(" in brackets", ""),
    };
    let mut forms = Vec::from_iter(schema.forms().into_iter().map(brief));
    forms.dedup();
    super::diagnostics::either(&forms)
}

fn meaning(schema: Schema) -> String {
    let text = |schema: Schema| {
        schema.0["description"]
            .as_str()
            .unwrap_or_default()
            .replace('\n', " ")
    };
    let words = (schema.forms().into_iter())
        .filter_map(|form| Some(format!(" `{}`: {}", form.word()?, text(form))));
    // Even between backquotes, a bar would end the table's cell.
    (text(schema) + &words.collect::<String>()).replace('|', "\\|")
}
