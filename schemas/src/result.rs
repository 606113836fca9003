//! `result.json`: the same bytes on any hardware, split or order.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::partial::Fields;

/// The plan's keys of class `result`, by path, such as `problem.size`. They alone decide the answer.
/// The content of an input stands under its key and name, as in `problem.inputs[primes.py]`.
pub type Identity = BTreeMap<String, serde_json::Value>;

/// A problem and its answer. It holds no time, host, path or version of hetmr.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResultFile {
    /// The version of this format.
    pub version: u32,
    /// The plan's keys of class `result`, by path.
    pub identity: Identity,
    /// The answer, keyed by stage if there are several. Whole numbers are written in full, and may
    /// exceed 64 bits.
    pub result: Fields,
    /// The segments that failed permanently, and are missing from the answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<Missing>,
    /// Whether some segments were computed under an earlier identity.
    #[serde(default, skip_serializing_if = "crate::journal::is_default")]
    pub mixed: bool,
}

/// A segment that is missing from an answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Missing {
    /// The stage, in a plan that has several.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stage: String,
    /// Its number.
    pub segment: u64,
    /// Its first item.
    pub item: serde_json::Value,
}
