//! `run.json`: how a run went.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::dag::Graph;
use crate::device::Device;
use crate::files::File;
use crate::journal::Header;
use crate::partial::Fields;
use crate::result::Identity;

/// How a run went. Rewritten every few seconds while it lasts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunRecord {
    /// The version of this format.
    pub version: u32,
    /// The plan's name.
    pub name: String,
    /// How it stood when this was written.
    pub status: Status,
    /// SHA-256 of `result.json`, once there is one.
    pub digest: Option<String>,
    /// Tells this run from every other.
    pub id: String,
    /// The plan's keys of class `result`, by path.
    pub identity: Identity,
    /// Whether `--accept-changes` kept segments that were computed under an earlier identity.
    pub mixed: bool,
    /// Whether host names, user names and absolute paths are kept out of the run.
    pub anonymous: bool,
    /// Whether that has cost `plan.yaml` something of its nodes, so that a resume must be given a plan.
    #[serde(default)]
    pub plan_is_cut: bool,
    /// The agents and nodes that have been drained. A resume leaves them so.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub drained: BTreeSet<String>,
    /// Whether it was started with `--fresh`, so that a resume reuses no earlier answers either.
    #[serde(default, skip_serializing_if = "crate::journal::is_default")]
    pub fresh: bool,
    /// The runs that were named with `--from`, as absolute paths, for a resume.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub from: Vec<String>,
    /// The stages that have begun. A lone problem is one.
    pub stages: Vec<StageRecord>,
    /// One for `hetmr run`, and one for each resume.
    pub legs: Vec<Leg>,
}

impl RunRecord {
    /// A stage that has begun.
    pub fn stage(&self, name: &str) -> Option<&StageRecord> {
        self.stages.iter().find(|stage| stage.header.stage == name)
    }
}

/// One stage of a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StageRecord {
    /// A copy of its header in the journal, which stands in if that is damaged.
    pub header: Header,
    /// Its result, once it has ended.
    pub result: Option<Fields>,
    /// The files in its folder of outputs, once it has ended. Until then the journal lists them.
    pub outputs: Vec<File>,
    /// While lost outputs are computed again: a hash of what its answers used of earlier stages.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub built_on: Option<String>,
    /// What the report shows of its points, once it has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sweep: Option<crate::sweep::Sweep>,
}

/// How a run stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// An engine is at work on it.
    Running,
    /// Every segment has counted, and there is a result.
    Complete,
    /// It was stopped or interrupted, and can be resumed.
    Stopped,
    /// It could not continue. Finished work is kept, and it can be resumed.
    Failed,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Status::Running => "running",
            Status::Complete => "complete",
            Status::Stopped => "stopped",
            Status::Failed => "failed",
        })
    }
}

/// The work of one engine process. Its times are from its own start, on a monotonic clock.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Leg {
    /// Who ran it, where and when.
    pub provenance: Provenance,
    /// How many segments had counted when it began, which tells its answers in the journal.
    #[serde(default)]
    pub segments_before: u64,
    /// Its tasks.
    pub dag: Graph,
    /// When each task that opened did so, by id.
    pub tasks: BTreeMap<String, TaskTimes>,
    /// Its agents, each once for each stage.
    pub agents: Vec<AgentRun>,
    /// Every solve.
    pub solves: Vec<SolveRecord>,
    /// What went wrong on the way.
    pub faults: Vec<Fault>,
    /// What its agents had for each `environment`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub environments: Vec<crate::environment::Installed>,
    /// What was changed while it ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<LiveChange>,
    /// What the user was told.
    pub notices: Vec<String>,
    /// Its length as predicted a tenth of the way in; by the solve, where that happens once.
    pub predicted_seconds: Option<f64>,
    /// The latest estimate of the time left, until the run is complete.
    pub left_seconds: Option<f64>,
    /// The range around `predicted_seconds` that should hold the truth eight times in ten.
    #[serde(default)]
    pub predicted_range_seconds: Option<[f64; 2]>,
    /// The same around `left_seconds`.
    #[serde(default)]
    pub left_range_seconds: Option<[f64; 2]>,
    /// Its actual length so far.
    pub wall_seconds: f64,
    /// Why it stopped or failed.
    pub ending: Option<String>,
}

/// Who ran a leg, where and when.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Provenance {
    /// The version of hetmr.
    pub hetmr: String,
    /// The engine's machine.
    pub host: String,
    /// Its processor family and operating system.
    pub platform: String,
    /// When the leg began (RFC 3339).
    pub started: String,
    /// The command line.
    pub command: Vec<String>,
    /// The folder of the plan that the run was made from.
    pub folder: String,
    /// Where each input was found, by its key. A resume looks there for changes.
    pub origins: BTreeMap<String, String>,
    /// The absolute path and the SHA-256 of the plan's file. A resume says if that has been edited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<(String, String)>,
    /// The `--set` values that have been applied to that file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sets: Vec<String>,
}

/// When a task was open.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TaskTimes {
    /// When it opened.
    pub opened_seconds: f64,
    /// When it was done.
    pub done_seconds: Option<f64>,
}

/// What the engine learnt of one agent in one stage.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentRun {
    /// The stage, in a plan that has several.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stage: String,
    /// Its name.
    pub name: String,
    /// Its node.
    pub node: String,
    /// Its device.
    pub device: Device,
    /// When its device was first open.
    pub ready_seconds: Option<f64>,
    /// How many segments it runs at once, each in a lane with leases of its own.
    pub lanes: u32,
    /// Its timed samples, each of one lane.
    pub samples: Vec<Sample>,
    /// The line through those, for all its lanes together.
    pub first_fit: Option<Fit>,
    /// That line as refined by later answers.
    pub fit: Option<Fit>,
}

/// One timed lease.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    /// Its size.
    pub segments: u64,
    /// The device's time.
    pub seconds: f64,
}

/// `T(n) = a*n + b`: the time that an agent takes for `n` segments.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fit {
    /// Seconds for each segment; always positive.
    pub a: f64,
    /// Seconds for each lease, the round trip included.
    pub b: f64,
}

impl Fit {
    /// `T(segments)`. An agent given nothing pays no `b`.
    #[inline]
    pub fn seconds(&self, segments: u64) -> f64 {
        match segments {
            0 => 0.0,
            _ => self.a * segments as f64 + self.b,
        }
    }
}

/// One solve of the integer program.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SolveRecord {
    /// The stage, in a plan that has several.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stage: String,
    /// When its split took effect.
    pub at_seconds: f64,
    /// What brought it about.
    pub cause: Cause,
    /// Each agent's segments, by name.
    pub shares: BTreeMap<String, u64>,
    /// When the last of them should end.
    pub finish_seconds: f64,
    /// Whether the split is proved to have the least busy time among the fastest splits.
    pub optimal: bool,
}

/// What brought a solve about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// An agent has its first fit.
    Fitted,
    /// Agents no longer look like finishing together.
    Drift,
    /// An agent or a message was lost.
    Loss,
    /// A straggler's segments are to be handed on.
    Straggler,
}

/// A change to a live run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LiveChange {
    /// When it was made.
    pub at_seconds: f64,
    /// What it was, such as `lab-gpu0 was drained`.
    pub text: String,
    /// The plan key that `apply` changed, such as `nodes.lab`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// Something that went wrong with an agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fault {
    /// When it was noticed.
    pub at_seconds: f64,
    /// The agent's name.
    pub agent: String,
    /// What happened.
    pub reason: String,
    /// Whether the agent was started again, or set aside.
    pub restarted: bool,
}
