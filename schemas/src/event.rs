//! What a run tells its client, and `live.json`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::dag::Phase;
use crate::device::Device;
use crate::journal::{Counted, FailedSegment};
use crate::run::{Fault, LiveChange};
use crate::summary::Summary;

/// A line of `hetmr run --events`. Later releases may add events and fields.
#[derive(Serialize, JsonSchema)]
pub struct EventLine {
    /// The version of this format.
    pub version: u32,
    /// What has happened.
    #[serde(flatten)]
    pub event: RunEvent,
}

/// The program that is to be told how a run has ended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct OnEnd {
    /// It and its arguments. Empty if there is none.
    pub words: Vec<String>,
    /// Where it runs.
    pub folder: PathBuf,
}

/// Something that has happened in a run. Text may come from users' files and programs, so it may
/// hold control characters.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "event", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum RunEvent {
    /// Processes are about to be started. From here on, a request to stop is acted on at once.
    Launching,
    /// `live.json` is there, with this `engine`. Until `Started`, the run can only be stopped.
    Live { engine: String },
    /// The run has begun. `arguments` are its plan and overrides, quoted for a shell.
    /// `is_built_in` says that no stage runs users' code.
    Started {
        name: String,
        dir: PathBuf,
        arguments: String,
        is_built_in: bool,
    },
    /// The plan's `on_end`, after `Started` and after each `apply`. The library does not run it.
    /// `--events` leaves this out, since it may hold what an anonymous run hides.
    #[schemars(skip)]
    OnEnd(OnEnd),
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
    /// Some segments have counted. It is sent only if asked for.
    Answer(Box<Counted>),
    /// An attempt at a segment has failed, and another will be made.
    AttemptFailed { failure: Box<FailedSegment> },
    /// A segment has failed after all its retries. `ends_run` says that it is one too many.
    SegmentFailed {
        failure: Box<FailedSegment>,
        ends_run: bool,
    },
    /// Sent up to ten times a second, and only once the last one has been read.
    Progress(Progress),
    /// The plan has been changed, or an agent has left a device or come back to it.
    Changed(LiveChange),
    /// The run's record has been closed.
    Ended,
    /// Something that the user should know, and that does not stop the run.
    Notice { text: String },
    /// How to add a machine to a `join` node. `text` names the key's file, and `text_with_key`,
    /// which only a terminal should get, has the key itself.
    JoinCommand {
        text: String,
        #[serde(skip)]
        text_with_key: String,
    },
    /// Text that the segment of a trial has printed.
    Output { text: String },
    /// A line of the engine's log.
    Log { text: String },
    /// The last line of `--events`, unless nothing ran.
    Summary { summary: Box<Summary> },
    /// The last line of `--events` if nothing ran.
    Error { text: String },
}

/// `live.json`: rewritten twice a second while a run is live, and removed when it ends.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Live {
    /// The version of this format.
    pub version: u32,
    /// Tells this leg's engine from every other.
    pub engine: String,
    /// The plan's name.
    pub name: String,
    /// The engine's machine. Empty in an anonymous run.
    pub host: String,
    /// The engine's process.
    pub pid: u32,
    /// How far it has come.
    pub progress: Progress,
}

/// How far a run has come.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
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
    /// The segments in hand, the oldest first. It lists at most 4,096.
    pub running: Vec<RunningSegment>,
}

/// How far an agent has come.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct AgentProgress {
    /// As in `lab1-gpu0`.
    pub name: String,
    /// What it wraps.
    pub device: Device,
    /// Whether it takes work.
    pub status: AgentStatus,
    /// That it is not answering; or while its environment is being built, the installer's latest line.
    pub note: Option<String>,
    /// None if it takes no part now.
    pub phase: Option<Phase>,
    /// Over all legs of the run.
    pub segments_done: u64,
    /// What it holds, and what is planned for it.
    pub segments_left: u64,
}

/// Whether an agent takes work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AgentStatus {
    /// It does.
    Active,
    /// It finishes what it holds.
    Draining,
    /// It has no process, and can come back.
    Drained,
    /// Someone else is using its GPU.
    Waiting,
    /// It has failed, or its machine is gone.
    Stopped,
}

/// A segment that an agent is working on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunningSegment {
    /// Empty in a plan with one `problem`.
    pub stage: String,
    /// Its number.
    pub segment: u64,
    /// The number of its first item, for `--item`.
    pub item_number: u64,
    /// That item, as results show it.
    pub item: Value,
    /// The agent's name.
    pub agent: String,
    /// How long this attempt has run.
    pub seconds: f64,
}
