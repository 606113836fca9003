//! YAML with its places, and its scalars as they were written: `1.10` is not `1.1`.

use super::diagnostics::{Diagnostics, Place, excerpt, near_miss};
use super::number;

#[derive(Debug, Clone)]
pub(super) struct Node {
    /// A scalar's own place; for a list or a mapping, that of its key or its first part.
    pub place: Place,
    pub kind: Kind,
}

#[derive(Debug, Clone)]
pub(super) enum Kind {
    /// Nothing, `~` or `null`, as written.
    Null(String),
    Scalar(String, Quotes),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

/// Quotes make a scalar text where the schema leaves its type open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Quotes {
    None,
    Single,
    /// Or any other way to say that it is text.
    Double,
}

#[derive(Debug, Clone)]
pub(super) struct Entry {
    pub key: String,
    pub place: Place,
    pub value: Node,
}

impl Node {
    pub fn entries(&self) -> &[Entry] {
        match &self.kind {
            Kind::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn items(&self) -> &[Node] {
        match &self.kind {
            Kind::List(items) => items,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let entry = self.entries().iter().find(|entry| entry.key == key)?;
        Some(&entry.value)
    }

    /// The part at a dotted path of keys and numbers, or the nearest one above it.
    pub fn at(&self, path: &str) -> &Node {
        let (step, rest) = path.split_once('.').unwrap_or((path, ""));
        match self
            .get(step)
            .or_else(|| self.items().get(step.parse::<usize>().ok()?))
        {
            Some(inner) if rest.is_empty() => inner,
            Some(inner) => inner.at(rest),
            None => self.get(path).unwrap_or(self),
        }
    }

    /// Whether it has a key that is a typo for one of `keys`.
    pub fn resembles(&self, keys: &[&str]) -> bool {
        let is_typo =
            |entry: &Entry| !keys.contains(&&*entry.key) && near_miss(&entry.key, keys).is_some();
        self.entries().iter().any(is_typo)
    }

    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar(text, _) => Some(text),
            _ => None,
        }
    }

    /// What it is, for a message.
    pub fn describe(&self) -> String {
        match &self.kind {
            Kind::Null(_) => "empty".into(),
            Kind::Scalar(text, _) => format!("`{}`", excerpt(text)),
            Kind::List(items) if items.is_empty() => "an empty list".into(),
            Kind::List(items) => format!("a list of {}", items.len()),
            Kind::Map(_) => "a mapping".into(),
        }
    }

    /// Reports repeated keys and applies `<<` merges, at every depth.
    pub fn resolve(&mut self, diagnostics: &mut Diagnostics) {
        match &mut self.kind {
            Kind::List(items) => items.iter_mut().for_each(|item| item.resolve(diagnostics)),
            Kind::Map(entries) => *entries = resolve(std::mem::take(entries), diagnostics),
            Kind::Null(_) | Kind::Scalar(..) => {}
        }
    }

    /// Shows `visit` each part at a dotted path of keys, in which `*` stands for any.
    pub fn visit(&mut self, path: &str, visit: &mut dyn FnMut(&mut Node)) {
        let (step, rest) = path.split_once('.').unwrap_or((path, ""));
        match &mut self.kind {
            _ if path.is_empty() => visit(self),
            Kind::Map(entries) => (entries.iter_mut())
                .filter(|entry| step == "*" || entry.key == step)
                .for_each(|entry| entry.value.visit(rest, visit)),
            _ => {}
        }
    }

    /// Ignores single quotes at every depth, and says where one was around a number.
    pub fn drop_single_quotes(&mut self) -> Option<Place> {
        match &mut self.kind {
            Kind::Scalar(text, quotes @ Quotes::Single) => {
                *quotes = Quotes::None;
                (!number::scalar(text).is_string()).then_some(self.place)
            }
            Kind::List(items) => {
                (items.iter_mut().map(Node::drop_single_quotes)).fold(None, Option::or)
            }
            Kind::Map(entries) => (entries
                .iter_mut()
                .map(|entry| entry.value.drop_single_quotes()))
            .fold(None, Option::or),
            Kind::Null(_) | Kind::Scalar(..) => None,
        }
    }
}

fn resolve(written: Vec<Entry>, diagnostics: &mut Diagnostics) -> Vec<Entry> {
    let mut seen = std::collections::BTreeSet::new();
    let (mut entries, mut merged) = (Vec::new(), Vec::new());
    for mut entry in written {
        entry.value.resolve(diagnostics);
        if !seen.insert(entry.key.clone()) {
            let problem = format!("the key `{}` is repeated", excerpt(&entry.key));
            diagnostics.add(entry.place, problem, "keep only one of the two");
        } else if entry.key != "<<" {
            entries.push(entry);
        } else if let Kind::List(parents) = entry.value.kind {
            merged.extend(parents.into_iter().map(|parent| (entry.place, parent)));
        } else {
            merged.push((entry.place, entry.value));
        }
    }
    // A mapping's own keys win, and then earlier parents.
    for (place, parent) in merged {
        if let Kind::Map(inherited) = parent.kind {
            entries.extend(
                inherited
                    .into_iter()
                    .filter(|entry| seen.insert(entry.key.clone())),
            );
        } else {
            let problem = format!("`<<` cannot merge {}", parent.describe());
            diagnostics.add(place, problem, "expected a mapping, as in `<<: *anchor`");
        }
    }
    entries
}
