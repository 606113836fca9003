//! The graph of tasks, as `hetmr plan` prints it and `run.json` stores it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a task does.
#[derive(
    Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Start the node's agents, and load the workload on their devices.
    #[default]
    Launch,
    /// Run segments whose time is ignored.
    Warmup,
    /// Run timed segments.
    Sample,
    /// Hold every agent until all have ended a round.
    Barrier,
    /// Fit `T(n) = a*n + b` to the samples.
    Fit,
    /// Split the segments that are left.
    Solve,
    /// Run the shares.
    Map,
    /// Merge the answers into the result.
    Reduce,
    /// Check the result against `expect`.
    Check,
}

/// When a task opens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    /// When every input is done, on every agent: a barrier.
    All,
    /// When one agent is through one input.
    Any,
}

/// One phase, on one node or in the engine.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    /// Unique in its graph, such as `sample-2@desk`, `solve` or `train/solve`.
    pub id: String,
    /// Its stage, in a plan that has several.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stage: String,
    /// What it does.
    pub phase: Phase,
    /// The node over whose agents it fans out; none for the engine's own tasks.
    pub node: Option<String>,
    /// When it opens.
    pub gate: Gate,
    /// Segments for each agent, where the plan fixes them.
    pub segments: Option<u64>,
}

/// A dependency.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Edge {
    /// The input's id.
    pub from: String,
    /// The id of the task that waits for it.
    pub to: String,
}

/// A whole graph.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Graph {
    /// Each after all of its inputs.
    pub tasks: Vec<Task>,
    /// Their dependencies.
    pub edges: Vec<Edge>,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Phase::Launch => "launch",
            Phase::Warmup => "warmup",
            Phase::Sample => "sample",
            Phase::Barrier => "barrier",
            Phase::Fit => "fit",
            Phase::Solve => "solve",
            Phase::Map => "map",
            Phase::Reduce => "reduce",
            Phase::Check => "check",
        })
    }
}
