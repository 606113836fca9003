//! `result.json`: the same bytes on any hardware, split or order.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::partial::Fields;

/// The plan's keys of class `result`, by path, such as `problem.size`. They alone decide the answer.
pub type Identity = BTreeMap<String, serde_json::Value>;

/// A problem and its answer. It holds no time, host, path or version of hetmr.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResultFile {
    /// The version of this format.
    pub version: u32,
    /// The plan's keys of class `result`, by path.
    pub identity: Identity,
    /// The answer. Whole numbers are written in full, and may exceed 64 bits.
    pub result: Fields,
}
