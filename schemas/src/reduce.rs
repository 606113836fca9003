//! How a plan asks for its values to be reduced.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Number;

/// The reducers of each field of the result.
pub type Reduce = BTreeMap<String, Reducers>;

/// The reducers of one field.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Reducers {
    /// Several. The field's result is an object, keyed by their names. This variant comes first
    /// because serde would also read a list as the fields of a struct.
    Several(#[schemars(length(min = 1, max = 16))] Vec<Reducer>),
    /// One.
    One(Reducer),
}

/// How one field's values become one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Reducer {
    /// A reducer that takes no settings.
    Word(Fold),
    /// The best records.
    Top(Top),
    /// Quantiles.
    Quantiles(Quantiles),
    /// A NumPy array.
    Stack(Stack),
}

/// A reducer that takes no settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fold {
    /// The exact sum: of numbers, of arrays by element, or of objects by key.
    Sum,
    /// The smallest.
    Min,
    /// The largest.
    Max,
    /// The exact sum divided by the number of values.
    Mean,
    /// Every value with its item, in item order, in a file in `outputs/`.
    Collect,
    /// The number of values that are not null.
    Count,
    /// The sample variance (n − 1), from exact sums.
    Variance,
    /// The sample standard deviation.
    Std,
    /// The standard error of the mean.
    Stderr,
}

/// Keeps the best records, each with its item. Ties go to the earlier item.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Top {
    /// How many to keep.
    #[schemars(range(min = 1, max = 10_000))]
    pub top: u32,
    /// The field that ranks them.
    #[schemars(length(min = 1))]
    pub by: String,
    /// Which end is best.
    #[serde(default)]
    pub order: Best,
    /// The fields to keep of each record. By default, all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<String>", length(min = 1, max = 1000))]
    pub keep: Option<Vec<String>>,
}

/// Estimates quantiles, within 0.8% of their value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Quantiles {
    /// Which quantiles, each from 0 to 1. The result lists them in this order.
    #[schemars(with = "Vec<f64>", length(min = 1, max = 1001))]
    pub quantiles: Vec<Number>,
}

/// Writes each item's array as one row of a NumPy file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stack {
    /// The name of the `.npy` file in `outputs/`, which has a row for each item, in item order.
    #[schemars(length(min = 1))]
    pub stack: String,
    /// The type of its elements. The default is the first of `int64`, `uint64` and `float64` that holds all values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(deserialize_with = "given")]
    #[schemars(with = "Dtype")]
    pub dtype: Option<Dtype>,
}

/// Refuses null. Or serde would take a list of two reducers, one of them misspelt, for a [`Stack`].
fn given<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Dtype>, D::Error> {
    Dtype::deserialize(input).map(Some)
}

/// A NumPy element type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Dtype {
    /// `<f2`.
    Float16,
    /// `<f4`.
    Float32,
    /// `<f8`.
    Float64,
    /// `|i1`.
    Int8,
    /// `<i2`.
    Int16,
    /// `<i4`.
    Int32,
    /// `<i8`.
    Int64,
    /// `|u1`.
    Uint8,
    /// `<u2`.
    Uint16,
    /// `<u4`.
    Uint32,
    /// `<u8`.
    Uint64,
}

/// Which end of a ranking is best.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Best {
    /// The smallest.
    Min,
    /// The largest.
    #[default]
    Max,
}

/// One reducer of one field.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Part<'a> {
    /// The field of the result.
    pub field: &'a str,
    /// The reducer.
    pub reducer: &'a Reducer,
    /// The key of its accumulator in a partial value.
    pub key: String,
    /// Whether an earlier reducer of the field has the same accumulator.
    pub is_shared: bool,
}

/// Every reducer of every field.
pub fn parts(reduce: &Reduce) -> impl Iterator<Item = Part<'_>> {
    (reduce.iter()).flat_map(|(field, reducers)| reducers.parts(field))
}

impl Part<'_> {
    /// The field of a record that it reads.
    pub fn input(&self) -> &str {
        match self.reducer {
            Reducer::Top(top) => &top.by,
            _ => self.field,
        }
    }
}

impl Reducers {
    /// Each of them.
    pub fn all(&self) -> &[Reducer] {
        match self {
            Self::One(reducer) => std::slice::from_ref(reducer),
            Self::Several(reducers) => reducers,
        }
    }

    /// Each of them, as a reducer of `field`. The first accumulator has the field's own name.
    pub fn parts<'a>(&'a self, field: &'a str) -> impl Iterator<Item = Part<'a>> {
        let all = self.all();
        all.iter().enumerate().map(move |(at, reducer)| {
            let shares = |other: &Reducer| other.needs_moments() && reducer.needs_moments();
            let first = all[..at].iter().position(shares).unwrap_or(at);
            Part {
                field,
                reducer,
                key: match first {
                    0 => field.into(),
                    _ => format!("{field}.{}", all[first].name()),
                },
                is_shared: first < at,
            }
        })
    }
}

impl From<Reducer> for Reducers {
    fn from(reducer: Reducer) -> Self {
        Self::One(reducer)
    }
}

impl Reducer {
    /// Its key in the result of a field that has several.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Word(Fold::Sum) => "sum",
            Self::Word(Fold::Min) => "min",
            Self::Word(Fold::Max) => "max",
            Self::Word(Fold::Mean) => "mean",
            Self::Word(Fold::Collect) => "collect",
            Self::Word(Fold::Count) => "count",
            Self::Word(Fold::Variance) => "variance",
            Self::Word(Fold::Std) => "std",
            Self::Word(Fold::Stderr) => "stderr",
            Self::Top(_) => "top",
            Self::Quantiles(_) => "quantiles",
            Self::Stack(_) => "stack",
        }
    }

    /// Whether it needs the sum of the squares.
    pub fn needs_moments(&self) -> bool {
        matches!(self, Self::Word(Fold::Variance | Fold::Std | Fold::Stderr))
    }

    /// Whether it writes every value to a file.
    pub fn writes_file(&self) -> bool {
        matches!(self, Self::Word(Fold::Collect) | Self::Stack(_))
    }
}
