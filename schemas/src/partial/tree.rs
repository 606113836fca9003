//! Arrays that merge by element and objects that merge by key, with one reducer at their leaves.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

/// What a reducer keeps for one number.
pub trait Leaf: Clone {
    /// Reads one value of a record. The error continues from the value's name.
    fn of_value(value: &Value) -> Result<Self, String>;
    /// Merges `other` into this.
    fn merge(&mut self, other: &Self);
    /// Its stored form: a number or a string.
    fn stored(&self) -> Value;
    /// Reads its stored form.
    fn of_stored(value: &Value) -> Option<Self>;
    /// About how many bytes that takes.
    fn size(&self) -> usize;
}

/// A number, or nested arrays and objects of them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Tree<L> {
    /// A number.
    Leaf(L),
    /// Merges with arrays of its own length.
    Array(Vec<Tree<L>>),
    /// Merges with any object.
    Object(BTreeMap<String, Tree<L>>),
}

/// What is wrong, and where below the field, as in `[2].loss`.
pub(super) struct Invalid {
    pub place: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(problem: impl Into<String>) -> Self {
        let (place, problem) = (String::new(), problem.into());
        Self { place, problem }
    }

    fn in_array(mut self, at: usize) -> Self {
        self.place.insert_str(0, &format!("[{at}]"));
        self
    }

    fn in_object(mut self, key: &str) -> Self {
        let short: String = key.escape_debug().take(60).collect();
        self.place.insert_str(0, &format!(".{short}"));
        self
    }
}

impl<L: Leaf> Tree<L> {
    pub(super) fn of_value(value: &Value) -> Result<Self, Invalid> {
        Self::read(value, &L::of_value)
    }

    fn read(value: &Value, leaf: &impl Fn(&Value) -> Result<L, String>) -> Result<Self, Invalid> {
        match value {
            Value::Array(values) => (values.iter().enumerate())
                .map(|(at, value)| Self::read(value, leaf).map_err(|it| it.in_array(at)))
                .collect::<Result<_, _>>()
                .map(Self::Array),
            Value::Object(values) => (values.iter())
                .map(|(key, value)| match Self::read(value, leaf) {
                    Ok(tree) => Ok((key.clone(), tree)),
                    Err(error) => Err(error.in_object(key)),
                })
                .collect::<Result<_, _>>()
                .map(Self::Object),
            scalar => leaf(scalar).map(Self::Leaf).map_err(Invalid::new),
        }
    }

    /// Whether [`Self::merge`] can take all of `other`.
    pub(super) fn accepts(&self, other: &Self) -> Result<(), Invalid> {
        match (self, other) {
            (Self::Leaf(_), Self::Leaf(_)) => Ok(()),
            (Self::Array(ours), Self::Array(theirs)) if ours.len() == theirs.len() => {
                let mut pairs = ours.iter().zip(theirs).enumerate();
                pairs.try_for_each(|(at, (a, b))| a.accepts(b).map_err(|it| it.in_array(at)))
            }
            (Self::Object(ours), Self::Object(theirs)) => (theirs.iter())
                .filter_map(|(key, b)| Some((key, ours.get(key)?, b)))
                .try_for_each(|(key, a, b)| a.accepts(b).map_err(|it| it.in_object(key))),
            _ => Err(Invalid::new(format!(
                "is {} here, and {} in other segments",
                other.form(),
                self.form()
            ))),
        }
    }

    fn form(&self) -> String {
        match self {
            Self::Leaf(_) => "a number".into(),
            Self::Array(elements) => format!("an array of {}", elements.len()),
            Self::Object(_) => "an object".into(),
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        match (self, other) {
            (Self::Leaf(ours), Self::Leaf(theirs)) => ours.merge(theirs),
            (Self::Array(ours), Self::Array(theirs)) => {
                ours.iter_mut().zip(theirs).for_each(|(a, b)| a.merge(b));
            }
            (Self::Object(ours), Self::Object(theirs)) => {
                for (key, tree) in theirs {
                    match ours.get_mut(key) {
                        Some(found) => found.merge(tree),
                        None => _ = ours.insert(key.clone(), tree.clone()),
                    }
                }
            }
            _ => debug_assert!(false, "`accepts` lets no other pair through"),
        }
    }

    /// Replaces each leaf by what `round` gives, which is `None` if no float can hold it.
    pub(super) fn finish(&self, round: &impl Fn(&L) -> Option<Value>) -> Result<Value, Invalid> {
        match self {
            Self::Leaf(leaf) => {
                round(leaf).ok_or_else(|| Invalid::new("is too large for a 64-bit float"))
            }
            Self::Array(trees) => (trees.iter().enumerate())
                .map(|(at, tree)| tree.finish(round).map_err(|it| it.in_array(at)))
                .collect(),
            Self::Object(trees) => (trees.iter())
                .map(|(key, tree)| Ok((key, tree.finish(round).map_err(|it| it.in_object(key))?)))
                .collect(),
        }
    }

    /// Whether `test` holds for every leaf.
    pub(super) fn all(&self, test: &impl Fn(&L) -> bool) -> bool {
        match self {
            Self::Leaf(leaf) => test(leaf),
            Self::Array(trees) => trees.iter().all(|tree| tree.all(test)),
            Self::Object(trees) => trees.values().all(|tree| tree.all(test)),
        }
    }

    pub(super) fn size(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.size(),
            Self::Array(trees) => trees.iter().fold(2, |sum, tree| sum + tree.size()),
            Self::Object(trees) => {
                (trees.iter()).fold(2, |sum, (key, tree)| sum + key.len() + 3 + tree.size())
            }
        }
    }
}

impl<L: Leaf> Serialize for Tree<L> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Leaf(leaf) => leaf.stored().serialize(serializer),
            Self::Array(trees) => trees.serialize(serializer),
            Self::Object(trees) => trees.serialize(serializer),
        }
    }
}

impl<'de, L: Leaf> Deserialize<'de> for Tree<L> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let leaf = |value: &Value| L::of_stored(value).ok_or_else(|| "is malformed".into());
        Self::read(&Value::deserialize(deserializer)?, &leaf)
            .map_err(|it| de::Error::custom(format!("a stored value{} {}", it.place, it.problem)))
    }
}

impl<L> JsonSchema for Tree<L> {
    fn schema_name() -> Cow<'static, str> {
        "Tree".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let tree = generator.subschema_for::<Self>();
        json_schema!({
            "description": "A number, or nested arrays and objects of them. An exact float is a \
                string such as `-1fp-3`: hexadecimal, times that power of two. A mean ends in \
                `/COUNT`, moments are `SUM/SQUARES/COUNT`, and a sketch is `BUCKET:COUNT,…`.",
            "type": ["number", "string", "array", "object"],
            "items": tree,
            "additionalProperties": tree,
        })
    }
}
