//! What commands print as JSON.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::dag::Graph;
use crate::event::RunningSegment;
use crate::journal::FailedSegment;
use crate::partial::Fields;
use crate::result::Identity;
use crate::run::{Fit, Status};

/// A run at a glance, over all of its legs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    /// The version of this format.
    pub version: u32,
    /// The plan's name.
    pub name: String,
    /// How it stands. Only `show` can say `running`.
    pub status: Status,
    /// Why it stopped or failed.
    pub reason: Option<String>,
    /// Its directory.
    pub run_dir: String,
    /// The answer, once every segment has counted; never a part of it.
    pub result: Option<Fields>,
    /// SHA-256 of `result.json`.
    pub digest: Option<String>,
    /// How the result differs from the plan's `expect`, a sentence for each field.
    pub mismatches: Vec<String>,
    /// Whether some segments were computed before a change accepted with `--accept-changes`.
    pub mixed: bool,
    /// How many segments the problem has, or the stages that have begun.
    pub segments: u64,
    /// How many have counted.
    pub segments_done: u64,
    /// How many have failed permanently.
    pub segments_failed: u64,
    /// The first hundred of those.
    pub failures: Vec<FailedSegment>,
    /// How many items were taken from earlier runs. Only with `cache` or `table`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub items_reused: Option<u64>,
    /// How many items this run has computed, in the stages that have `cache` or `table`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub items_computed: Option<u64>,
    /// The stages that have begun, in a plan that has several.
    pub stages: Vec<StageSummary>,
    /// How long engines have worked on it.
    pub wall_seconds: f64,
    /// What `wall_seconds` was predicted to come to, a tenth of the way into the last leg.
    pub predicted_seconds: Option<f64>,
    /// An estimate of the time left, on the agents of the last leg.
    pub left_seconds: Option<f64>,
    /// The range around `predicted_seconds` that should hold the truth eight times in ten.
    #[serde(default)]
    pub predicted_range_seconds: Option<[f64; 2]>,
    /// The same around `left_seconds`.
    #[serde(default)]
    pub left_range_seconds: Option<[f64; 2]>,
    /// Its agents.
    pub agents: Vec<AgentSummary>,
    /// While it is running, the segments in hand, the oldest first.
    #[serde(default)]
    pub running: Vec<RunningSegment>,
}

/// How far one stage has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StageSummary {
    /// Its name.
    pub name: String,
    /// How many segments it has.
    pub segments: u64,
    /// How many have counted.
    pub segments_done: u64,
    /// Its result, once it has ended.
    pub result: Option<Fields>,
}

/// One agent's part in a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentSummary {
    /// Its name.
    pub name: String,
    /// Its node.
    pub node: String,
    /// Its device, in words.
    pub device: String,
    /// How many of its segments counted.
    pub segments: u64,
    /// Its device's time on those.
    pub busy_seconds: f64,
    /// How long it took to be ready for work, summed over the legs.
    pub startup_seconds: f64,
    /// Its latest fit.
    pub fit: Option<Fit>,
}

/// What `hetmr plan --format json` prints.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outline {
    /// The version of this format.
    pub version: u32,
    /// The plan's name.
    pub name: String,
    /// The plan's keys of class `result`, by path.
    pub identity: Identity,
    /// How many segments the problem has. None if that depends on what a run finds.
    pub segments: Option<u64>,
    /// Its tasks and their dependencies.
    #[serde(flatten)]
    pub graph: Graph,
    /// None until this problem has run on the plan's devices.
    pub prediction: Option<Prediction>,
    /// What a run would reuse, for each stage with `cache`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cache: Vec<CacheForecast>,
}

/// How many of a stage's items a new run would compute.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CacheForecast {
    /// The stage, in a plan that has several.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stage: String,
    /// How many it would take from earlier runs. Null if that depends on a stage that must run first.
    pub items_reused: Option<u64>,
    /// How many it would compute; with `until`, at most. Null likewise.
    pub items_to_compute: Option<u64>,
    /// Why those cannot be reused.
    pub reasons: Vec<String>,
}

/// The likely split and time, from earlier runs' fits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Prediction {
    /// The time, without start-up.
    pub seconds: f64,
    /// The split.
    pub agents: Vec<PredictedAgent>,
}

/// One agent's likely share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PredictedAgent {
    /// Its name.
    pub name: String,
    /// Its device, in words.
    pub device: String,
    /// Its share.
    pub segments: u64,
}
