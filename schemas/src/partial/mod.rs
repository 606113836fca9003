//! Values of segments, and their exact merging.

mod exact;
mod fold;
mod ranking;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeMap;

pub use exact::{DIGITS_MAX, Exact};
pub use fold::{Extreme, Mean};
pub use ranking::Ranking;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tree::Invalid;
pub use tree::{Leaf, Tree};

use crate::reduce::{Fold, Reduce, Reducer};

/// How deep a record's arrays and objects may nest. It leaves room for the stored forms around
/// them, which are read no deeper than 128.
pub const DEPTH_MAX: usize = 64;

/// The fields of a finished result. Numbers keep every digit.
pub type Fields = BTreeMap<String, Value>;

/// The value of some segments. Merging is exact, so neither order nor grouping can matter.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Partial(BTreeMap<String, Accumulator>);

/// One field of a [`Partial`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Accumulator {
    /// A sum of natural numbers, in 128 bits.
    Count(u128),
    /// Sums that have not been rounded.
    Sum(Tree<Exact>),
    /// Such sums, each with the number of its values.
    Mean(Tree<Mean>),
    /// The least values.
    Min(Tree<Extreme<false>>),
    /// The greatest values.
    Max(Tree<Extreme<true>>),
    /// The best records.
    Top(Ranking),
}

/// Two values cannot be merged.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct MergeError(String);

/// A value does not suit its reducer. The text names the field, and the place in it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadValue(String);

impl Invalid {
    fn message(self, field: &str) -> String {
        format!("`{field}{}` {}", self.place, self.problem)
    }
}

impl Partial {
    /// A value with one counted field.
    pub fn of_count(field: &str, count: u128) -> Self {
        Self(BTreeMap::from([(field.into(), Accumulator::Count(count))]))
    }

    /// The value of one record, which belongs to `item`. A `collect` field must be there, and is
    /// left out: it travels as a row.
    pub fn of_record(
        reduce: &Reduce,
        record: &Map<String, Value>,
        item: u64,
    ) -> Result<Self, BadValue> {
        if let Some((field, _)) = record.iter().find(|(_, value)| too_deep(value, DEPTH_MAX)) {
            let problem = format!("is nested more than {DEPTH_MAX} deep");
            return Err(BadValue(Invalid::new(problem).message(field)));
        }
        let mut fields = BTreeMap::new();
        for (name, reducer) in reduce {
            let field = match reducer {
                Reducer::Top(top) => &top.by,
                Reducer::Word(_) => name,
            };
            let value = record.get(field).ok_or_else(|| missing(field, record))?;
            let accumulator = match reducer {
                Reducer::Word(Fold::Collect) => continue,
                Reducer::Word(Fold::Sum) => Tree::of_value(value).map(Accumulator::Sum),
                Reducer::Word(Fold::Mean) => Tree::of_value(value).map(Accumulator::Mean),
                Reducer::Word(Fold::Min) => Tree::of_value(value).map(Accumulator::Min),
                Reducer::Word(Fold::Max) => Tree::of_value(value).map(Accumulator::Max),
                Reducer::Top(top) => (fold::number(value).and_then(Exact::of_number))
                    .map(|by| Accumulator::Top(Ranking::of_one(top, by, item, record)))
                    .map_err(Invalid::new),
            };
            let accumulator = accumulator.map_err(|error| BadValue(error.message(field)))?;
            fields.insert(name.clone(), accumulator);
        }
        Ok(Self(fields))
    }

    /// The count in `field`, which is zero until something is merged into it.
    pub fn count(&self, field: &str) -> u128 {
        match self.0.get(field) {
            Some(Accumulator::Count(count)) => *count,
            _ => 0,
        }
    }

    /// The fields that are counts, with their names.
    pub fn counts(&self) -> impl Iterator<Item = (&String, u128)> {
        self.0.iter().filter_map(|(field, kept)| match kept {
            Accumulator::Count(count) => Some((field, *count)),
            _ => None,
        })
    }

    /// Adds the value of other segments to this one, which is unchanged after an error.
    pub fn merge(&mut self, other: &Partial) -> Result<(), MergeError> {
        for (field, theirs) in &other.0 {
            let checked = self
                .0
                .get(field)
                .map_or(Ok(()), |ours| ours.accepts(theirs));
            checked.map_err(|error| MergeError(error.message(field)))?;
        }
        for (field, theirs) in &other.0 {
            match self.0.get_mut(field) {
                Some(ours) => ours.merge(theirs),
                None => _ = self.0.insert(field.clone(), theirs.clone()),
            }
        }
        Ok(())
    }

    /// About how many bytes its stored form takes. It visits each number once.
    pub fn size(&self) -> usize {
        let size = |(field, kept): (&String, &Accumulator)| field.len() + 12 + kept.size();
        2 + self.0.iter().map(size).sum::<usize>()
    }

    /// Rounds every field but those of `collect`. `label` gives an item as results show it.
    pub fn finish(
        &self,
        reduce: &Reduce,
        label: impl Fn(u64) -> Value,
    ) -> Result<Fields, BadValue> {
        let mut fields = Fields::new();
        for (field, reducer) in reduce {
            let value = match (reducer, self.0.get(field)) {
                (Reducer::Word(Fold::Collect), _) => continue,
                (Reducer::Word(Fold::Sum), None) => Ok(0.into()),
                (Reducer::Word(_), None) => Ok(Value::Null),
                (Reducer::Top(_), None) => Ok(Value::Array(Vec::new())),
                (Reducer::Word(Fold::Sum), Some(Accumulator::Sum(tree))) => tree.finish(),
                (Reducer::Word(Fold::Mean), Some(Accumulator::Mean(tree))) => tree.finish(),
                (Reducer::Word(Fold::Min), Some(Accumulator::Min(tree))) => tree.finish(),
                (Reducer::Word(Fold::Max), Some(Accumulator::Max(tree))) => tree.finish(),
                (Reducer::Top(_), Some(Accumulator::Top(ranking))) => Ok(ranking.finish(&label)),
                _ => Err(Invalid::new(OTHER_REDUCER)),
            };
            let value = value.map_err(|error| BadValue(error.message(field)))?;
            fields.insert(field.clone(), value);
        }
        Ok(fields)
    }
}

impl FromIterator<(String, Accumulator)> for Partial {
    fn from_iter<I: IntoIterator<Item = (String, Accumulator)>>(fields: I) -> Self {
        Self(fields.into_iter().collect())
    }
}

const OTHER_REDUCER: &str = "was stored by a different reducer";

impl Accumulator {
    fn accepts(&self, other: &Self) -> Result<(), Invalid> {
        match (self, other) {
            (Self::Count(ours), Self::Count(theirs)) => (ours.checked_add(*theirs).map(drop))
                .ok_or_else(|| Invalid::new("has a sum that does not fit in 128 bits")),
            (Self::Sum(ours), Self::Sum(theirs)) => ours.accepts(theirs),
            (Self::Mean(ours), Self::Mean(theirs)) => ours.accepts(theirs),
            (Self::Min(ours), Self::Min(theirs)) => ours.accepts(theirs),
            (Self::Max(ours), Self::Max(theirs)) => ours.accepts(theirs),
            (Self::Top(ours), Self::Top(theirs)) if ours.keep == theirs.keep => Ok(()),
            _ => Err(Invalid::new(OTHER_REDUCER)),
        }
    }

    fn merge(&mut self, other: &Self) {
        match (self, other) {
            (Self::Count(ours), Self::Count(theirs)) => *ours += theirs,
            (Self::Sum(ours), Self::Sum(theirs)) => ours.merge(theirs),
            (Self::Mean(ours), Self::Mean(theirs)) => ours.merge(theirs),
            (Self::Min(ours), Self::Min(theirs)) => ours.merge(theirs),
            (Self::Max(ours), Self::Max(theirs)) => ours.merge(theirs),
            (Self::Top(ours), Self::Top(theirs)) => ours.merge(theirs),
            _ => debug_assert!(false, "`accepts` lets no other pair through"),
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::Count(_) => 20,
            Self::Sum(tree) => tree.size(),
            Self::Mean(tree) => tree.size(),
            Self::Min(tree) => tree.size(),
            Self::Max(tree) => tree.size(),
            Self::Top(ranking) => ranking.size(),
        }
    }
}

fn too_deep(value: &Value, room: usize) -> bool {
    match value {
        Value::Array(values) => room == 0 || values.iter().any(|one| too_deep(one, room - 1)),
        Value::Object(values) => room == 0 || values.values().any(|one| too_deep(one, room - 1)),
        _ => false,
    }
}

fn missing(field: &str, record: &Map<String, Value>) -> BadValue {
    let name = |key: &String| format!("`{}`", key.escape_debug().take(40).collect::<String>());
    let names: Vec<_> = record.keys().take(12).map(name).collect();
    let has = match record.len() {
        0 => "no fields".into(),
        1..=12 => names.join(", "),
        _ => names.join(", ") + " and more",
    };
    BadValue(format!(
        "`{field}` is missing from the record, which has {has}"
    ))
}
