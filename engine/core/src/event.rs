//! What a run tells its client.

use std::path::PathBuf;

use hetmr_schemas::dag::Phase;
use hetmr_schemas::device::Device;
use hetmr_schemas::journal::FailedSegment;
use hetmr_schemas::run::Fault;

use crate::JoinCommand;

/// Something that has happened in a [`Run`](crate::Run). Text may come from users' files and
/// programs: pass it through [`printable`](crate::format::printable) before it reaches a terminal.
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum RunEvent {
    /// Processes are about to be started. From here on, a request to stop is acted on at once.
    Launching,
    /// The run has a directory. `arguments` are its plan and overrides, quoted for a shell.
    /// `is_built_in` says that no stage runs users' code.
    Started {
        name: String,
        dir: PathBuf,
        arguments: String,
        is_built_in: bool,
    },
    /// A stage has begun. `stage` is empty in a plan with one `problem`.
    StageStarted {
        stage: String,
        segments: u64,
        segments_done: u64,
    },
    /// An agent takes part for the first time.
    AgentJoined { name: String, device: Device },
    /// An agent's process or machine has failed.
    AgentFailed(Fault),
    /// An attempt at a segment has failed, and another will be made.
    AttemptFailed(Box<FailedSegment>),
    /// A segment has failed after all its retries. `ends_run` says that it is one too many.
    SegmentFailed {
        failure: Box<FailedSegment>,
        ends_run: bool,
    },
    /// Sent up to ten times a second, and only once the last one has been read.
    Progress(Progress),
    /// The run's record has been closed.
    Ended,
    /// Something that the user should know, and that does not stop the run.
    Notice(String),
    /// How to add a machine to a `join` node.
    JoinCommand(JoinCommand),
    /// Text that the segment of a trial has printed.
    Output(String),
    /// A line of the engine's log; see [`Setup::verbose`](crate::Setup::verbose).
    Log(String),
}

/// How far a run has come.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Progress {
    /// Since the run or resume began.
    pub seconds: f64,
    /// The latest phase that any agent is in.
    pub phase: Phase,
    /// Of the stages that have begun.
    pub segments: u64,
    /// How many of those have counted.
    pub segments_done: u64,
    /// The forecast for the open stages, once there is one.
    pub left_seconds: Option<f64>,
    /// The range around that which should hold the truth eight times in ten.
    pub left_range_seconds: Option<[f64; 2]>,
    /// A segment that has run for far longer than the rest.
    pub overdue: Option<RunningSegment>,
    /// Whether stages come after the open ones.
    pub has_more_stages: bool,
    /// In the order in which they joined.
    pub agents: Vec<AgentProgress>,
}

/// A segment that an agent is working on.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RunningSegment {
    /// Empty in a plan with one `problem`.
    pub stage: String,
    /// Its number.
    pub segment: u64,
    /// Its first item, as results show it.
    pub item: serde_json::Value,
    /// The agent's name.
    pub agent: String,
    /// How long it has run.
    pub seconds: f64,
}

/// How far an agent has come.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AgentProgress {
    /// As in `lab1-gpu0`.
    pub name: String,
    /// What it wraps.
    pub device: Device,
    /// None if it takes no part now.
    pub phase: Option<Phase>,
    /// Over all legs of the run.
    pub segments_done: u64,
    /// What it holds, and what is planned for it.
    pub segments_left: u64,
}
