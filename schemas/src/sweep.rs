//! What the report shows of a sweep.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::reduce::Best;

/// One field of a sweep against its axes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sweep {
    /// The field that ranks the points, or else the first numeric field.
    pub field: String,
    /// Which end of it is best, if the plan says so.
    pub order: Option<Best>,
    /// The names of a point's values.
    pub axes: Vec<String>,
    /// How many points have the field.
    pub points: u64,
    /// A sample of them: each with its value on every axis, and then the field.
    pub sample: Vec<Vec<Value>>,
    /// The best rows of the table, best first.
    pub best: Vec<Map<String, Value>>,
}
