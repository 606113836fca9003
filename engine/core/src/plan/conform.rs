//! Checks a tree against the schema, and turns what fits into JSON of the right types. Unlike serde,
//! it continues after a mistake, leaving null in its place.

use hetmr_schemas::size::Size;
use hetmr_schemas::span::Span;
use hetmr_schemas::written::Scalar;
use serde_json::{Map, Value, json};

use super::diagnostics::{Diagnostics, excerpt, near_miss, suggest};
use super::number;
use super::schema::Schema;
use super::tree::{Entry, Kind, Node, Quotes};

/// `path` names `node` in messages, and is empty for the whole plan.
pub(super) fn conform(
    node: &Node,
    schema: Schema,
    path: &str,
    diagnostics: &mut Diagnostics,
) -> Value {
    let forms = schema.forms();
    let form = |kind| forms.iter().copied().find(|form| form.kind() == Some(kind));
    let anything = forms.iter().all(|form| form.kind().is_none());
    // Only where any text will do, as in `env`, is nothing a value.
    let takes_any_text = forms.iter().any(|form| form.0["type"].is_array());
    let quotes_matter = forms.iter().any(|form| form.0["x-quotes-matter"] == true);
    let as_json = || {
        json!(Scalar::of_value(&free_form(node, &|text| Scalar::Plain(
            text.into()
        )
        .value())))
    };
    let mut remedy = None;
    let value = match &node.kind {
        Kind::Scalar(text, _) if text.contains(char::REPLACEMENT_CHARACTER) => {
            remedy = Some("some of these bytes are not text; save the plan as UTF-8".into());
            None
        }
        _ if anything => Some(free_form(node, &number::scalar)),
        Kind::Map(_) if forms.iter().any(|form| form.tag().is_some()) => {
            Some(tagged(node, &forms, path, diagnostics))
        }
        Kind::Map(entries) => match (closest_mapping(&forms, entries), &entries[..]) {
            (Some(form), _) => Some(mapping(node, form, path, diagnostics)),
            // To YAML a placeholder with no quotes is a mapping.
            (None, [Entry { key, value, .. }])
                if form("string").is_some_and(|it| it.word().is_none())
                    && matches!(&value.kind, Kind::Null(text) if text.is_empty()) =>
            {
                Some(json!(format!("{{{key}}}")))
            }
            _ => quotes_matter.then(as_json),
        },
        Kind::List(_) if quotes_matter => Some(as_json()),
        Kind::List(items) => form("array").and_then(|form| list(items, form, path, diagnostics)),
        Kind::Null(text) => takes_any_text.then(|| json!(text)),
        Kind::Scalar(text, Quotes::Single | Quotes::Double) if quotes_matter => {
            Some(json!(Scalar::quoted(text)))
        }
        Kind::Scalar(text, _) => {
            let words: Vec<_> = forms.iter().filter_map(|form| form.word()).collect();
            remedy = match schema.0["format"].as_str() {
                Some("span") => text.parse::<Span>().err(),
                Some("size") => text.parse::<Size>().err(),
                _ if forms[0].kind() == Some("array") && words.is_empty() && text.contains(' ') => {
                    Some(format!(
                        "expected a list, as in `[{}]`",
                        excerpt(&text.split_whitespace().collect::<Vec<_>>().join(", "))
                    ))
                }
                _ => near_miss(text, &words).map(|_| suggest(text, &words)),
            };
            forms.iter().find_map(|&form| scalar(text, form))
        }
    };
    value.unwrap_or_else(|| {
        let problem = format!("{} cannot be {}", name(path), node.describe());
        let remedy = remedy.unwrap_or_else(|| match forms[0].tag() {
            Some(tag) => format!("expected a mapping, such as `kind: {tag}` and its keys"),
            None => format!("expected {}", schema.describe()),
        });
        diagnostics.add(node.place, problem, remedy);
        Value::Null
    })
}

/// The first of the mappings among `forms` that has the most of these keys, allowing for typos.
/// Of several, none is chosen that has no such key.
fn closest_mapping(forms: &[Schema], entries: &[Entry]) -> Option<Schema> {
    let known = |form: &&Schema| {
        let keys = form.keys();
        entries
            .iter()
            .filter(|entry| near_miss(&entry.key, &keys).is_some())
            .count()
    };
    let mappings = forms.iter().filter(|form| form.kind() == Some("object"));
    let is_alone = mappings.clone().count() == 1;
    (mappings
        .rev()
        .max_by_key(known)
        .filter(|form| is_alone || known(form) > 0))
    .copied()
}

/// Warns of `1,000` among the values of items, where the comma makes two of them.
fn check_grouped_digits(items: &[Node], diagnostics: &mut Diagnostics) {
    let gap = |pair: &[Node]| pair[1].place.start.wrapping_sub(pair[0].place.end);
    // In `[64,128]` nothing is amiss, unless other commas of the list have a space.
    let has_spaces = items.windows(2).any(|pair| gap(pair) > 1);
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let found = items.windows(2).find_map(|pair| {
        let (left, right) = (pair[0].text()?, pair[1].text()?);
        let is_grouped = (gap(pair), right.len()) == (1, 3)
            && (left.len() <= 3 && is_digits(left) && is_digits(right));
        (is_grouped && (has_spaces || right.starts_with('0'))).then_some((
            pair[0].place,
            left,
            right,
        ))
    });
    if let Some((place, left, right)) = found {
        let problem = format!("`{left},{right}` is read as two values, {left} and {right}");
        diagnostics.warn(place, problem, "write a number without commas");
    }
}

fn name(path: &str) -> String {
    match path {
        "" => "the plan".into(),
        _ => format!("`{path}`"),
    }
}

fn join(path: &str, key: &str) -> String {
    match path {
        "" => excerpt(key),
        _ => format!("{path}.{}", excerpt(key)),
    }
}

fn scalar(text: &str, form: Schema) -> Option<Value> {
    let within = |number: i128, least, most| {
        let (least, most) = form.bounds(least, most);
        (least..=most).contains(&number)
    };
    let prefixes = form.words("x-prefixes");
    let starts_well = |prefix: &&str| {
        text.strip_prefix(prefix)
            .is_some_and(|rest| !rest.is_empty())
    };
    match (form.kind()?, form.word()) {
        (_, Some(word)) => (text.trim() == word).then(|| json!(word)),
        ("boolean", _) => number::boolean(text).map(Value::from),
        ("number", _) => number::float(text).filter(|&x| x >= 0.0).map(Value::from),
        ("integer", _) => (number::integer(text))
            .filter(|&number| within(number, "minimum", "maximum"))
            .map(|number| json!(number)),
        ("string", _) if form.0["format"] == "span" => {
            text.parse::<Span>().ok().map(|span| json!(span))
        }
        ("string", _) if form.0["format"] == "size" => {
            text.parse::<Size>().ok().map(|size| json!(size))
        }
        ("string", _) if !prefixes.is_empty() => {
            prefixes.iter().any(starts_well).then(|| json!(text))
        }
        ("string", _) => {
            within(text.chars().count() as i128, "minLength", "maxLength").then(|| json!(text))
        }
        _ => None,
    }
}

fn list(items: &[Node], form: Schema, path: &str, diagnostics: &mut Diagnostics) -> Option<Value> {
    let (least, most) = form.bounds("minItems", "maxItems");
    let has_values = form
        .part("items")
        .forms()
        .iter()
        .any(|it| it.0["x-quotes-matter"] == true);
    if has_values || path.ends_with(".range") {
        check_grouped_digits(items, diagnostics);
    }
    let each = |(at, item)| {
        conform(
            item,
            form.part("items"),
            &format!("{path}[{at}]"),
            diagnostics,
        )
    };
    ((least..=most).contains(&(items.len() as i128)))
        .then(|| items.iter().enumerate().map(each).collect())
}

/// A mapping whose `kind` says which keys it has.
fn tagged(node: &Node, forms: &[Schema], path: &str, diagnostics: &mut Diagnostics) -> Value {
    let tags: Vec<_> = forms.iter().filter_map(|form| form.tag()).collect();
    let kind = node.get("kind");
    let written = kind.and_then(Node::text).unwrap_or_default().trim();
    let chosen = |tag| forms.iter().copied().find(|form| form.tag() == Some(tag));
    // Where the kind is misspelt, the mapping's own check says so, and finds its other mistakes.
    let has_its_keys = |form: &Schema| {
        node.entries()
            .iter()
            .any(|e| e.key != "kind" && form.keys().contains(&&*e.key))
    };
    let guess = || {
        forms
            .iter()
            .copied()
            .find(has_its_keys)
            .filter(|_| written.is_empty())
    };
    if let Some(form) = near_miss(written, &tags).and_then(chosen).or_else(guess) {
        return mapping(node, form, path, diagnostics);
    }
    let problem = match kind {
        Some(kind) => format!("`{path}.kind` cannot be {}", kind.describe()),
        None => format!("`{path}` has no `kind`"),
    };
    diagnostics.add(kind.unwrap_or(node).place, problem, suggest(written, &tags));
    Value::Null
}

fn mapping(node: &Node, form: Schema, path: &str, diagnostics: &mut Diagnostics) -> Value {
    let (keys, mut fields, mut meant) = (form.keys(), Map::new(), Vec::new());
    for entry in node.entries() {
        let Some(schema) = form.of_key(&entry.key) else {
            let problem = format!("{} has no key `{}`", name(path), excerpt(&entry.key));
            diagnostics.add(entry.place, problem, misplaced(&entry.key, &keys));
            meant.extend(near_miss(&entry.key, &keys));
            continue;
        };
        // A known key with nothing after it, as when its lines are commented out, is its default.
        if !(matches!(entry.value.kind, Kind::Null(_)) && keys.contains(&&*entry.key)) {
            let value = conform(&entry.value, schema, &join(path, &entry.key), diagnostics);
            fields.insert(entry.key.clone(), value);
        }
    }
    for key in form.words("required") {
        if !fields.contains_key(key) && !meant.contains(&key) {
            let schema = form.part("properties").part(key);
            let remedy = match schema.forms()[0].tag() {
                Some(tag) => format!("add `{key}:`, with `kind: {tag}` and its keys below it"),
                None => match schema.word() {
                    Some(word) => format!("add `{key}: {word}`"),
                    None => format!("add `{key}:` and {}", schema.describe()),
                },
            };
            diagnostics.add(node.place, format!("{} needs `{key}`", name(path)), remedy);
        }
    }
    Value::Object(fields)
}

/// The remedy for an unknown key.
fn misplaced(key: &str, keys: &[&str]) -> String {
    match key.split_once([':', '=']) {
        Some((start, rest)) if keys.contains(&start.trim()) => {
            format!(
                "write `{}: {}`, with a colon and a space",
                start.trim(),
                excerpt(rest.trim())
            )
        }
        _ if key.len() == 3 && key.bytes().all(|c| c.is_ascii_digit()) => {
            "inside `{ }` a comma ends a value, so group digits as in `1_000_000`".into()
        }
        _ => suggest(key, keys),
    }
}

/// A value that the schema leaves open, as in `expect`. `plain` reads a scalar without quotes.
fn free_form(node: &Node, plain: &dyn Fn(&str) -> Value) -> Value {
    match &node.kind {
        Kind::Null(_) => Value::Null,
        Kind::List(items) => items.iter().map(|it| free_form(it, plain)).collect(),
        Kind::Map(entries) => (entries
            .iter()
            .map(|e| (e.key.clone(), free_form(&e.value, plain))))
        .collect(),
        Kind::Scalar(text, Quotes::None) => plain(text),
        Kind::Scalar(text, _) => json!(text),
    }
}
