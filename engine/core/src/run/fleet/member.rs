//! One agent, and where it is in its life.

use hetmr_schemas::device::Device;
use hetmr_schemas::event::AgentStatus;
use hetmr_schemas::node::When;
use hetmr_schemas::protocol::agent::StageId;
use hetmr_schemas::protocol::host::Peer;

use crate::dag::NodeId;
use crate::run::allot::Capacity;

/// One agent.
pub struct Member {
    pub name: String,
    pub node: NodeId,
    pub device: Device,
    /// Agents with one number are of one kind: they have one model of device, set up in one way.
    pub model: usize,
    pub(super) capacity: Capacity,
    /// Whether no stage can use it, so that it has never had a process.
    pub sits_out: bool,
    /// The other GPUs that its segments use.
    pub(super) companions: Vec<Device>,
    pub(super) when: When,
    /// Whether it gets no more work: the plan has changed, or its machine is about to go.
    pub is_retired: bool,
    /// Whether it has ever left its GPU to another process.
    pub has_yielded: bool,
    pub state: AgentState,
    /// The segments in hand as it last reported them, each with the time at which it began.
    pub running: Vec<(StageId, u64, f64)>,
    /// The time that its present process has spent on answers that counted.
    pub worked_seconds: f64,
    pub(super) failures: u32,
    /// Why it last failed.
    pub(super) failure: Option<String>,
    /// Why a segment last failed on it.
    pub segment_error: String,
    /// While its environment is being built, the installer's latest line.
    pub building: Option<String>,
    /// Why it has no work, as last logged.
    pub idle_reason: Option<&'static str>,
}

/// Where an agent is in its life, with its present process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AgentState {
    /// It has not said `Hello` yet.
    Starting(Peer),
    /// It waits until its GPU is idle.
    Watching(Peer),
    Running(Peer),
    /// It finishes the leases that it holds, and gets no more.
    Draining(Peer),
    /// Its leases have been cancelled, as someone else has come to its GPU.
    Yielding(Peer),
    /// It has drained, and has been told to exit.
    Exiting(Peer),
    /// Its host has been told to kill it, and has yet to confirm that.
    Killing(Peer),
    /// It has no process, and gets one when it is wanted.
    Paused,
    Stopped,
}

impl AgentState {
    pub(super) fn peer(self) -> Option<Peer> {
        use AgentState::*;
        match self {
            Starting(peer) | Watching(peer) | Running(peer) | Draining(peer) | Yielding(peer)
            | Exiting(peer) | Killing(peer) => Some(peer),
            Paused | Stopped => None,
        }
    }

    /// Whether the schedulers know of it.
    pub fn takes_part(self) -> bool {
        !matches!(self, Self::Watching(_) | Self::Paused | Self::Stopped)
    }

    /// Whether it can be sent a stage.
    pub fn has_started(self) -> bool {
        matches!(self, Self::Running(_)) || self.is_draining()
    }

    pub fn is_draining(self) -> bool {
        matches!(
            self,
            Self::Draining(_) | Self::Yielding(_) | Self::Exiting(_)
        )
    }

    pub fn status(self) -> AgentStatus {
        use AgentState::*;
        match self {
            Starting(_) | Running(_) => AgentStatus::Active,
            Watching(_) => AgentStatus::Waiting,
            Draining(_) | Yielding(_) | Exiting(_) | Killing(_) => AgentStatus::Draining,
            Paused => AgentStatus::Drained,
            Stopped => AgentStatus::Stopped,
        }
    }
}
