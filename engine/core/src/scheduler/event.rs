//! What goes into the scheduler, and what comes out.

use std::ops::Range;

use hetmr_schemas::dag::Phase;
use hetmr_schemas::protocol::agent::{Layout, Lease, LeaseId, Reply};
use hetmr_schemas::run::{Cause, Fit, Sample};

use super::solve::{Request, Split};
use crate::dag::NodeId;

/// Names an agent. Ids count up from zero, and an agent that is started again keeps its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct AgentId(pub usize);

/// An agent, and one of its lanes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaneId(pub AgentId, pub usize);

/// Something has happened.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// An agent's process has been started, in place of any that it had. Agents with the same
    /// number are of one kind: one model of device, set up in one way.
    Started(AgentId, NodeId, usize),
    /// The node has started all the agents that a barrier should wait for.
    Settled(NodeId),
    /// An agent's device is open.
    Ready(AgentId, Layout),
    /// An agent is alive, and holds these leases.
    Heartbeat(AgentId, Vec<LeaseId>),
    /// An agent has answered for a lease, or for a part of one.
    Answered(AgentId, Reply),
    /// The same, where a segment has run out of memory and [`was_crowded`](super::Scheduler::was_crowded).
    /// That is not held against it.
    OutOfMemory(AgentId, Reply),
    /// An agent is waiting for files, which may take any time.
    Fetching(AgentId),
    /// A heartbeat has come, too late for its list of leases to mean anything.
    Alive(AgentId),
    /// The host of an agent on another machine has been heard. It comes after `Started`, and then
    /// as often as heartbeats do, in order with the agent's own messages.
    HostAlive(AgentId),
    /// An agent will soon be gone, and is to take no more leases.
    Draining(AgentId),
    /// It takes leases again.
    Undrained(AgentId),
    /// Take back all of an agent's leases.
    Cancel(AgentId),
    /// An agent is uploading a checkpoint, so its answer to a cancel may take long.
    Saving(AgentId),
    /// An agent is gone.
    Lost(AgentId),
    /// The answer to [`Action::Solve`].
    Solved(Split),
    /// These positions need no answer after all.
    Skip(Range<u64>),
    /// Cancel all work, and hand out no more.
    Stop,
    /// The scheduler's deadline has come. Send it only after all messages that have arrived, so
    /// that the engine's own stall is not taken for the agents' silence.
    Tick,
}

/// Something is to be done, or to be noted.
#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    /// Send a lease.
    Lease(AgentId, Lease),
    /// Send a cancel.
    Cancel(AgentId, LeaseId),
    /// The cancel that follows kills a running segment.
    Killed(Kill),
    /// Ask for whatever has not been begun of a lease.
    Recall(AgentId, LeaseId),
    /// Have this lane free its memory.
    Release(AgentId, u32),
    /// An agent now runs this many segments at once.
    Resized(AgentId, u32, Resize),
    /// The answer in the event just handled counts, for these positions.
    Count(Range<u64>, Phase),
    /// The segment at this position has failed permanently.
    GiveUp(u64),
    /// What fails on this agent succeeds on others. The scheduler already treats it as lost.
    Disable(AgentId),
    /// Solve this, and answer with [`Event::Solved`].
    Solve(Request),
    /// End an agent's process, for this reason. The scheduler already treats it as lost, unless it
    /// has a host: then it keeps its leases until [`Event::Lost`] or [`Event::Started`].
    Evict(AgentId, &'static str),
    /// An agent has timed a sample.
    Sampled(AgentId, Sample),
    /// An agent has a new fit.
    Fitted(AgentId, Fit),
    /// A split has taken effect.
    Planned(Planned),
    /// When the run should end.
    Forecast(Forecast),
}

/// Why an agent runs another number of segments at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resize {
    /// To time that number.
    Trial,
    /// It is the best of those that were timed.
    Fastest,
    /// One more did not fit.
    OutOfMemory,
}

/// When a stage should end.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Forecast {
    /// The best guess.
    pub finish_seconds: f64,
    /// The start of a range that should hold the truth eight times in ten, or more.
    pub earliest_seconds: f64,
    /// The end of that range.
    pub latest_seconds: f64,
}

impl Forecast {
    /// The earliest and the latest end.
    pub fn range(&self) -> [f64; 2] {
        [self.earliest_seconds, self.latest_seconds]
    }
}

/// The segment that a lane is at.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RunningSegment {
    /// Where it runs.
    pub agent: AgentId,
    /// Which segment. A lane with short ones may be up to half a second beyond it.
    pub position: u64,
    /// How long it has run.
    pub seconds: f64,
}

/// A running segment that is killed, though it has not failed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Kill {
    /// Which.
    pub segment: RunningSegment,
    /// Why.
    pub reason: KillReason,
}

/// Why a running segment is killed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum KillReason {
    /// It starts again on this agent, which is about this many times as fast.
    Faster(AgentId, f64),
    /// A second copy has ended first.
    Overtaken,
    /// Its agent has fallen silent.
    Silent,
}

/// A split that has taken effect.
#[derive(Debug, Clone, PartialEq)]
pub struct Planned {
    /// Why it was solved.
    pub cause: Cause,
    /// Who gets how many more segments.
    pub shares: Vec<(AgentId, u64)>,
    /// When the last share should end.
    pub finish_seconds: f64,
    /// Whether the busy time is proved least.
    pub optimal: bool,
}
