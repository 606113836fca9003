//! What `hetmr diff --format json` prints.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::device::Device;
use crate::run::{Fit, Status};

/// What a key of the plan can affect.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// The answer. These keys are the problem's identity.
    Result,
    /// Where the work is done, and how long it takes.
    Schedule,
    /// What the answer is checked against.
    Check,
}

/// How two plans or runs differ in meaning.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diff {
    /// The version of this format.
    pub version: u32,
    /// What was compared: paths as they were given, or `GITREF:PATH`.
    pub sides: Pair<String>,
    /// Whether the identity is unchanged, so that the answer cannot change.
    pub same_result: bool,
    /// By class, then by path.
    pub changes: Vec<Change>,
    /// The ids of the tasks that the DAG gains or loses, or that open or are sized otherwise.
    pub tasks: Names,
    /// From earlier runs' fits, without start-up. Null with no history, and between two runs.
    pub predicted_seconds: Pair<Option<f64>>,
    /// Null unless both sides are runs.
    pub runs: Option<Runs>,
    /// What a run of the second side would reuse, if that is a plan with `cache`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cache: Vec<crate::summary::CacheForecast>,
    /// What could not be compared, and why.
    pub notices: Vec<String>,
}

/// One thing on both sides.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pair<T> {
    /// On the first side.
    pub before: T,
    /// On the second.
    pub after: T,
}

/// One key that differs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// Such as `problem.size`, `nodes.desk.cpus`, or `problem.inputs[data]` for an input's content.
    pub path: String,
    /// What it can affect.
    pub class: Class,
    /// Null where the key is absent.
    pub before: Value,
    /// Null where the key is absent.
    pub after: Value,
    /// For a folder or a pattern, the files that differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Names>,
}

/// How two sets of named things differ.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Names {
    /// On the second side alone.
    pub added: Vec<String>,
    /// On the first side alone.
    pub removed: Vec<String>,
    /// On both, and unlike.
    pub changed: Vec<String>,
}

/// How two runs went.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Runs {
    /// Whether the results agree within the first plan's `tolerance`, and lack the same segments.
    /// Null unless both runs are complete.
    pub same_answer: Option<bool>,
    /// Whether the files in `outputs/` agree, but for those that are ignored. Null likewise.
    #[serde(default)]
    pub same_outputs: Option<bool>,
    /// The fields of the result that differ at all, if both runs are complete.
    pub results: Vec<FieldChange>,
    /// The files in `outputs/` that differ, if both runs are complete.
    pub outputs: Names,
    /// The first run.
    pub before: RunFacts,
    /// The second.
    pub after: RunFacts,
}

/// One field of the result that differs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FieldChange {
    /// Its name, after that of its stage.
    pub path: String,
    /// Null where the field is absent.
    pub before: Value,
    /// Null where the field is absent.
    pub after: Value,
    /// Whether the difference is only in floats, and within `tolerance`.
    pub tolerated: bool,
}

/// One run, over all of its legs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunFacts {
    /// How it stands.
    pub status: Status,
    /// SHA-256 of `result.json`.
    pub digest: Option<String>,
    /// The version of hetmr in its last leg.
    pub hetmr: String,
    /// How many segments it has.
    pub segments: u64,
    /// How many have counted.
    pub segments_done: u64,
    /// How long engines have worked on it.
    pub wall_seconds: f64,
    /// What that was predicted to come to.
    pub predicted_seconds: Option<f64>,
    /// By name.
    pub agents: BTreeMap<String, AgentFacts>,
}

/// One agent's part in a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentFacts {
    /// Its latest device, with a GPU's driver.
    pub device: Device,
    /// Its latest fit in each stage. A lone problem's name is empty.
    pub fits: BTreeMap<String, Fit>,
    /// How many of its segments counted.
    pub segments: u64,
    /// Its device's time on those.
    pub busy_seconds: f64,
}

impl<T> Pair<T> {
    /// What `of` makes of each side.
    pub fn map<'a, U>(&'a self, mut of: impl FnMut(&'a T) -> U) -> Pair<U> {
        Pair {
            before: of(&self.before),
            after: of(&self.after),
        }
    }
}

impl Names {
    /// How many names differ.
    pub fn len(&self) -> usize {
        self.added.len() + self.removed.len() + self.changed.len()
    }

    /// Whether none does.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl fmt::Display for Class {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Class::Result => "result",
            Class::Schedule => "schedule",
            Class::Check => "check",
        })
    }
}
