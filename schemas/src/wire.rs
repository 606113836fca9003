//! Messages between the engine and its agents. Both ends are one version of hetmr, which the
//! greeting checks, so these may change between releases.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::agent::Process;
use crate::device::{Cpu, Device, Gpu};
use crate::order::Order;
use crate::partial::Partial;
use crate::problem::Problem;
use crate::shape::Shape;

/// How often an agent says that it is alive, busy or not.
pub const HEARTBEAT_SECONDS: f64 = 0.5;

/// Names a lease within one engine process.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct LeaseId(pub u64);

/// A run of segments handed to one agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    /// Its name.
    pub id: LeaseId,
    /// Its first position in the run's order.
    pub start: u64,
    /// How many positions it covers.
    pub segments: u64,
}

/// What became of a lease.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// Which lease.
    pub lease: LeaseId,
    /// How many of its segments, from the first, `value` covers. Fewer than all after a cancel.
    pub done: u64,
    /// Their merged value.
    pub value: Partial,
    /// The device's time. Where two leases overlap, the time goes to the first to end.
    pub busy_seconds: f64,
}

/// What an agent needs to compute any lease of a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// What to compute.
    pub problem: Problem,
    /// The cut that the agent must arrive at too.
    pub shape: Shape,
    /// Turns positions into segments.
    pub order: Order,
}

/// What a node has.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    /// All the threads that the agent may use.
    pub cpu: Cpu,
    /// The usable GPUs.
    pub gpus: Vec<Gpu>,
    /// Why some or all GPUs are not usable.
    pub notices: Vec<String>,
}

/// From the engine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToAgent {
    /// List the machine's devices.
    Survey {
        /// Whether to start the GPU driver, which takes a moment.
        gpus: bool,
    },
    /// Become the agent of a device.
    Open {
        /// Which.
        device: Device,
        /// For what.
        job: Box<Job>,
    },
    /// Queue this work.
    Lease(Lease),
    /// Stop this work, and answer with what is done.
    Cancel(LeaseId),
    /// Send the record home and exit.
    Leave,
}

/// From an agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToEngine {
    /// The first message.
    Hello {
        /// The agent's version of hetmr.
        version: String,
    },
    /// Answers [`ToAgent::Survey`].
    Survey(Survey),
    /// The device is open.
    Ready {
        /// How many segments it takes to give each of its threads or streams one.
        width: u64,
        /// Its record so far, in case it never sends another.
        record: Box<Process>,
    },
    /// Still alive.
    Heartbeat {
        /// The leases that it has yet to answer, so that a lost message is noticed.
        holding: Vec<LeaseId>,
    },
    /// A lease has ended.
    Answer(Answer),
    /// The device cannot go on.
    Failed {
        /// Why.
        reason: String,
    },
    /// The last message.
    Farewell(Box<Process>),
}
