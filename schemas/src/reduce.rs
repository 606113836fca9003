//! How a plan asks for its values to be reduced.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The reducer of each field of the result.
pub type Reduce = BTreeMap<String, Reducer>;

/// How one field's values become one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Reducer {
    /// A reducer that takes no settings.
    Word(Fold),
    /// The best whole records.
    Top(Top),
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
}

/// Keeps the best whole records, each with its item. Ties go to the earlier item.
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
