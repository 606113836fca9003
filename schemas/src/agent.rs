//! `agents/NAME.json`: an agent's own account of its work.

use std::collections::VecDeque;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::device::{Device, Kernel};
use crate::ids::LeaseId;

/// An agent's own account of its work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentRecord {
    /// The version of this format.
    pub version: u32,
    /// The agent's name.
    pub name: String,
    /// Its node.
    pub node: String,
    /// One for each stage, and each time that it was started: a restart or a resume adds another.
    pub processes: Vec<Process>,
}

/// What one agent process wrote about its work on one stage.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Process {
    /// The stage, in a plan that has several.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stage: String,
    /// The machine's name.
    pub host: String,
    /// The process's id there.
    pub pid: u32,
    /// When it started, by that machine's clock (RFC 3339).
    pub started: String,
    /// Its version of hetmr.
    pub hetmr: String,
    /// What it computed on.
    pub device: Device,
    /// The code that it ran.
    pub kernel: Kernel,
    /// How many leases it answered. Zero also if it died before sending its record.
    pub leases_answered: u64,
    /// The latest of those, at most 10,000. The journal has all that counted.
    pub leases: VecDeque<LeaseEntry>,
}

impl Process {
    /// How many leases a record lists.
    pub const LEASES_MAX: usize = 10_000;
}

/// One answered lease.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LeaseEntry {
    /// Its name.
    pub id: LeaseId,
    /// Its first position in the run's order.
    pub start: u64,
    /// How many segments it asked for.
    pub segments: u64,
    /// How many were answered.
    pub done: u64,
    /// The device's time.
    pub busy_seconds: f64,
}
