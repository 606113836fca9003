//! What `hetmr verify` and `hetmr reproduce` print as JSON.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::diff::Names;

/// What was found of a stored run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Audit {
    /// The version of this format.
    pub version: u32,
    /// Whether there is no problem, and so the exit code is 0.
    pub ok: bool,
    /// The run's directory.
    pub run_dir: String,
    /// SHA-256 of its `result.json`, if it is complete.
    pub digest: Option<String>,
    /// That of the new run, after `reproduce`.
    pub reproduced_digest: Option<String>,
    /// The new run's directory, if it is kept.
    pub reproduced_dir: Option<String>,
    /// What was checked and found sound, a sentence for each.
    pub passed: Vec<String>,
    /// What is wrong, a sentence for each.
    pub problems: Vec<String>,
    /// What is not wrong, but limits what a pass proves.
    pub warnings: Vec<String>,
    /// How many answers were computed again.
    pub recomputed: u64,
    /// Those whose values differ.
    pub disagreements: Vec<Disagreement>,
    /// The files in `outputs/` that came out differently, but for those that are ignored.
    #[serde(default)]
    pub outputs: Names,
}

/// An answer in the journal that came out otherwise when it was computed again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Disagreement {
    /// The stage, in a plan that has several.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stage: String,
    /// The agent that gave the answer on record.
    pub agent: String,
    /// The lease, as that agent's record names it.
    pub lease: u64,
    /// The answer's first position in the run's order.
    pub start: u64,
    /// How many positions it covers.
    pub positions: u64,
    /// The segments among which the difference lies; at most the first hundred.
    pub segments: Vec<u64>,
    /// Whether each of `segments` is known to differ.
    pub is_exact: bool,
    /// How it differs.
    pub detail: String,
}
