//! Values of segments, and their exact merging.

mod array;
mod exact;
mod fold;
mod moments;
mod ranking;
mod sketch;
#[cfg(test)]
mod statistics_tests;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeMap;

pub use array::{shape_of, shape_text};
pub use exact::{DIGITS_MAX, Exact};
pub use fold::{Extreme, Mean};
pub use moments::Moments;
pub use ranking::Ranking;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value, json};
pub use sketch::Sketch;
use tree::Invalid;
pub use tree::{Leaf, Tree};

use crate::own::Until;
use crate::reduce::{Dtype, Fold, Part, Reduce, Reducer, Reducers, Top, parts};

/// How deep a record's arrays and objects may nest. It leaves room for the stored forms around
/// them, which are read no deeper than 128.
pub const DEPTH_MAX: usize = 64;

/// The key of [`Accumulator::Points`]. No field has an empty name.
const POINTS: &str = "";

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
    /// Exact sums of values and of their squares.
    Moments(Tree<Moments>),
    /// Histograms, for quantiles.
    Sketch(Tree<Sketch>),
    /// The shape that every array of a `stack` has.
    Shape(Vec<u64>),
    /// The value of each point, by its number, in a problem that has both `each` and `items`.
    Points(#[schemars(with = "BTreeMap<u64, Value>")] BTreeMap<u64, Partial>),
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
        for part in parts(reduce).filter(|part| !part.is_shared) {
            let field = part.input();
            let value = record.get(field).ok_or_else(|| missing(field, record))?;
            let accumulator = match part.reducer {
                Reducer::Word(Fold::Collect) => continue,
                Reducer::Word(Fold::Count) => Ok(Accumulator::Count((!value.is_null()).into())),
                Reducer::Word(Fold::Sum) => Tree::of_value(value).map(Accumulator::Sum),
                Reducer::Word(Fold::Mean) => Tree::of_value(value).map(Accumulator::Mean),
                Reducer::Word(Fold::Min) => Tree::of_value(value).map(Accumulator::Min),
                Reducer::Word(Fold::Max) => Tree::of_value(value).map(Accumulator::Max),
                Reducer::Word(Fold::Variance | Fold::Std | Fold::Stderr) => {
                    Tree::of_value(value).map(Accumulator::Moments)
                }
                Reducer::Quantiles(_) => Tree::of_value(value).map(Accumulator::Sketch),
                Reducer::Stack(stack) => {
                    let (shape, dtype) = (shape_of(value), stack.dtype.unwrap_or(Dtype::Float64));
                    let encoded = dtype.encode(value, &shape, &mut Vec::new());
                    (encoded.map(|()| Accumulator::Shape(shape))).map_err(Invalid::new)
                }
                Reducer::Top(top) => {
                    let kept = kept_fields(top, record)?;
                    (fold::number(value).and_then(Exact::of_number))
                        .map(|by| Accumulator::Top(Ranking::of_one(top, by, item, kept)))
                        .map_err(Invalid::new)
                }
            };
            let accumulator = accumulator.map_err(|it| BadValue(it.message(field)))?;
            fields.insert(part.key, accumulator);
        }
        Ok(Self(fields))
    }

    /// This value as that of one point, which is never merged with those of other points.
    pub fn into_point(self, point: u64) -> Self {
        let points = BTreeMap::from([(point, self)]);
        Self([(POINTS.into(), Accumulator::Points(points))].into())
    }

    /// The same without the shapes of its `stack` fields, as a kernel gives it.
    pub fn without_shapes(mut self) -> Self {
        self.0.retain(|_, it| !matches!(it, Accumulator::Shape(_)));
        if let Some(Accumulator::Points(points)) = self.0.get_mut(POINTS) {
            (points.values_mut()).for_each(|it| *it = std::mem::take(it).without_shapes());
        }
        self
    }

    /// The value of each point that has one, if it was made by [`Self::into_point`].
    pub fn points(&self) -> Option<&BTreeMap<u64, Partial>> {
        match self.0.get(POINTS)? {
            Accumulator::Points(points) => Some(points),
            _ => None,
        }
    }

    /// Whether each standard error that `until` names is small enough. `reduce` has its reducers.
    pub fn meets(&self, until: &Until, reduce: &Reduce, can_continue: bool) -> bool {
        until.stderr.iter().all(|(field, target)| {
            let target = target.as_f64().unwrap_or_default();
            let part = parts(reduce).find(|it| it.field == field && it.reducer.needs_moments());
            matches!(
                part.and_then(|part| self.0.get(&part.key)),
                Some(Accumulator::Moments(tree)) if tree.all(&|it| it.meets(target, can_continue))
            )
        })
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
        (self.accepts(other)).map_err(|it| MergeError(it.message("")))?;
        self.merge_accepted(other);
        Ok(())
    }

    fn accepts(&self, other: &Partial) -> Result<(), Invalid> {
        other.0.iter().try_for_each(|(field, theirs)| {
            let checked = self.0.get(field).map_or(Ok(()), |it| it.accepts(theirs));
            checked.map_err(|Invalid { place, problem }| {
                let place = format!("{field}{place}");
                Invalid { place, problem }
            })
        })
    }

    fn merge_accepted(&mut self, other: &Partial) {
        for (field, theirs) in &other.0 {
            match self.0.get_mut(field) {
                Some(ours) => ours.merge(theirs),
                None => _ = self.0.insert(field.clone(), theirs.clone()),
            }
        }
    }

    /// About how many bytes its stored form takes. It visits each number once.
    pub fn size(&self) -> usize {
        let size = |(field, kept): (&String, &Accumulator)| field.len() + 12 + kept.size();
        2 + self.0.iter().map(size).sum::<usize>()
    }

    /// Rounds every field, leaving out the reducers that write a file. `label` gives an item as
    /// results show it.
    pub fn finish(
        &self,
        reduce: &Reduce,
        label: impl Fn(u64) -> Value,
    ) -> Result<Fields, BadValue> {
        let mut fields = Fields::new();
        for part in parts(reduce).filter(|part| !part.reducer.writes_file()) {
            let value = match (part.reducer, self.0.get(&part.key)) {
                (Reducer::Word(Fold::Sum | Fold::Count), None) => Ok(0.into()),
                (Reducer::Top(_), None) => Ok(Value::Array(Vec::new())),
                (_, None) => Ok(Value::Null),
                (reducer, Some(accumulator)) => accumulator.finish(reducer, &label),
            };
            let value = value.map_err(|it| BadValue(it.message(part.field)))?;
            insert(&mut fields, reduce, &part, value);
        }
        Ok(fields)
    }
}

/// Puts the result of one reducer in its place among `fields`.
pub fn insert(fields: &mut Fields, reduce: &Reduce, part: &Part, value: Value) {
    let field = fields.entry(part.field.into()).or_default();
    match reduce.get(part.field) {
        Some(Reducers::Several(_)) => field[part.reducer.name()] = value,
        _ => *field = value,
    }
}

/// The field `name` of a result, where `loss.mean` is one reducer's part of `loss`.
pub fn field<'a>(fields: &'a Fields, name: &str) -> Option<&'a Value> {
    fields.get(name).or_else(|| {
        let (field, reducer) = name.rsplit_once('.')?;
        fields.get(field)?.get(reducer)
    })
}

fn kept_fields(top: &Top, record: &Map<String, Value>) -> Result<Map<String, Value>, BadValue> {
    let Some(names) = &top.keep else {
        return Ok(record.clone());
    };
    let entry = |name: &String| {
        let value = record.get(name).ok_or_else(|| missing(name, record))?;
        Ok((name.clone(), value.clone()))
    };
    names.iter().map(entry).collect()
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
            (Self::Moments(ours), Self::Moments(theirs)) => ours.accepts(theirs),
            (Self::Sketch(ours), Self::Sketch(theirs)) => ours.accepts(theirs),
            (Self::Shape(ours), Self::Shape(theirs)) if ours == theirs => Ok(()),
            (Self::Shape(ours), Self::Shape(theirs)) => Err(Invalid::new(format!(
                "has the shape {} here and {} for other items, but `stack` needs one shape",
                shape_text(theirs),
                shape_text(ours)
            ))),
            (Self::Points(ours), Self::Points(theirs)) => (theirs.iter())
                .try_for_each(|(at, value)| ours.get(at).map_or(Ok(()), |it| it.accepts(value))),
            _ => Err(Invalid::new(OTHER_REDUCER)),
        }
    }

    fn finish(&self, reducer: &Reducer, label: &impl Fn(u64) -> Value) -> Result<Value, Invalid> {
        let number = |number: Option<Number>| number.map(Value::Number);
        match (reducer, self) {
            (Reducer::Word(Fold::Count), Self::Count(count)) => Ok(json!(count)),
            (Reducer::Word(Fold::Sum), Self::Sum(tree)) => tree.finish(&|it| number(it.rounded())),
            (Reducer::Word(Fold::Mean), Self::Mean(tree)) => {
                tree.finish(&|it| number(it.rounded()))
            }
            (Reducer::Word(Fold::Min), Self::Min(tree)) => tree.finish(&|it| number(it.rounded())),
            (Reducer::Word(Fold::Max), Self::Max(tree)) => tree.finish(&|it| number(it.rounded())),
            (Reducer::Word(fold), Self::Moments(tree)) if reducer.needs_moments() => {
                tree.finish(&|it| it.rounded(*fold))
            }
            (Reducer::Quantiles(wanted), Self::Sketch(tree)) => tree.finish(&|sketch| {
                let each =
                    |part: &Number| number(Number::from_f64(sketch.quantile(part.as_f64()?)));
                wanted.quantiles.iter().map(each).collect()
            }),
            (Reducer::Top(_), Self::Top(ranking)) => Ok(ranking.finish(label)),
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
            (Self::Moments(ours), Self::Moments(theirs)) => ours.merge(theirs),
            (Self::Sketch(ours), Self::Sketch(theirs)) => ours.merge(theirs),
            (Self::Shape(_), Self::Shape(_)) => {}
            (Self::Points(ours), Self::Points(theirs)) => {
                for (point, value) in theirs {
                    ours.entry(*point).or_default().merge_accepted(value);
                }
            }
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
            Self::Moments(tree) => tree.size(),
            Self::Sketch(tree) => tree.size(),
            Self::Shape(shape) => 8 * shape.len(),
            Self::Points(points) => points.values().map(|it| 10 + it.size()).sum(),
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
