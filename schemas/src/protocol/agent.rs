//! Messages between the engine and its agents. Both ends are one version of hetmr, which the
//! greeting checks, so these may change between releases.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::agent::Process;
use crate::batch::{BatchOutput, Failure, Log};
use crate::device::{Cpu, Device, Gpu, Opencl};
use crate::files::{File, SavedFile, UploadedFile};
pub use crate::ids::{LeaseId, StageId};
use crate::order::Order;
use crate::partial::Fields;
use crate::problem::Problem;
use crate::shape::Shape;
use crate::span::Span;

/// How often an agent says that it is alive, busy or not.
pub const HEARTBEAT_SECONDS: f64 = 0.5;

/// A run of segments handed to one agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    /// Its name.
    pub id: LeaseId,
    /// Which of the agent's lanes it is for.
    pub lane: u32,
    /// Its first position in the run's order.
    pub start: u64,
    /// How many positions it covers.
    pub segments: u64,
    /// One more than the times that they have failed.
    pub attempt: u32,
}

impl Lease {
    /// A first attempt, for an agent's first lane.
    pub fn new(id: u64, start: u64, segments: u64) -> Self {
        Self {
            id: LeaseId(id),
            lane: 0,
            start,
            segments,
            attempt: 1,
        }
    }
}

/// How a lease stands. From `start` come the positions that are done, those that failed, and those
/// that the agent still holds. It has given back any that follow.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// Which lease.
    pub lease: LeaseId,
    /// Its lane.
    pub lane: u32,
    /// Its first position that no earlier reply has covered.
    pub start: u64,
    /// How many are done.
    pub done: u64,
    /// How many failed together; at least one of them is to blame.
    pub failed: u64,
    /// Whether that failure took the device down.
    pub fatal: bool,
    /// How many the agent still holds. Zero ends the lease.
    pub left: u64,
    /// The lane's time since its last reply. Where two leases overlap, it goes to the first to end.
    pub busy_seconds: f64,
}

/// A reply, with what the scheduler never sees.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// How the lease stands.
    pub reply: Reply,
    /// What the segments that are done have yielded.
    pub batch_output: BatchOutput,
    /// Why the others failed.
    pub failure: Option<Failure>,
}

/// How an agent's threads take work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// They share each lease, and it takes this many segments to give each of them one.
    Together(u64),
    /// There are this many lanes, each with leases of its own.
    Lanes(u32),
}

impl Layout {
    /// How many leases the agent works on at once.
    pub fn lanes(self) -> u32 {
        match self {
            Layout::Together(_) => 1,
            Layout::Lanes(lanes) => lanes.clamp(1, 1024),
        }
    }
}

/// What an agent needs to compute any lease of a stage.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StageSpec {
    /// The stage's name.
    pub stage: String,
    /// What to compute.
    pub problem: Problem,
    /// The cut that the agent must arrive at too.
    pub shape: Shape,
    /// Turns positions into segments.
    pub order: Order,
    /// The run directory on the engine's machine.
    pub run_dir: PathBuf,
    /// The file there that lists the stage's inputs, if it has any.
    pub manifest: Option<File>,
    /// The file there that the engine has built from the inputs, if it has.
    pub prepared: Option<File>,
    /// The results of earlier stages, as far as this one uses them.
    pub results: BTreeMap<String, Fields>,
    /// The items to leave out of segments, because earlier runs have answered them. Sorted.
    pub reused: Vec<std::ops::Range<u64>>,
    /// The agent's name.
    pub agent: String,
    /// Its part of its machine.
    pub allotment: Allotment,
    /// Its node's `vars`.
    pub vars: BTreeMap<String, String>,
    /// Its node's `cwd`.
    pub cwd: Option<PathBuf>,
    /// Its node's `fpga_binary`.
    pub fpga_binary: Option<PathBuf>,
    /// The values of the plan's secrets.
    pub secrets: Secrets,
    /// Whether to tell all that a segment does, with [`ToEngine::Trace`].
    pub watched: bool,
}

/// An agent's part of its machine in one stage.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Allotment {
    /// How many segments it runs at once, if it works in lanes. By default, as its device allows.
    pub lanes: Option<u32>,
    /// Further GPUs that each segment gets.
    pub companions: Vec<Device>,
}

/// Values by name, which no debugging output shows.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secrets(pub BTreeMap<String, String>);

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// What a node has.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hardware {
    /// All the threads that the agent may use.
    pub cpu: Cpu,
    /// The memory that its processes may use together.
    pub memory_bytes: Option<u64>,
    /// The usable GPUs.
    pub gpus: Vec<Gpu>,
    /// Why some or all GPUs are not usable.
    pub notices: Vec<String>,
    /// The OpenCL devices, some of which may be among those GPUs.
    pub opencl: Vec<Opencl>,
    /// Why some OpenCL runtimes are not usable.
    pub opencl_notices: Vec<String>,
}

/// The keys that bound an attempt. They can change while it runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// How long it may take.
    pub timeout: Option<Span>,
    /// From SIGTERM to SIGKILL.
    pub grace: Option<Span>,
}

impl Limits {
    /// Those of a command; other problems have none that can change.
    pub fn of(problem: &Problem) -> Self {
        match problem {
            Problem::Command(keys) => Self {
                timeout: keys.work.timeout,
                grace: keys.grace,
            },
            _ => Self::default(),
        }
    }

    /// `grace`, or zero.
    pub fn grace_seconds(self) -> f64 {
        self.grace.map_or(0.0, |grace| grace.seconds())
    }
}

/// What an agent reports of a stage, besides its answers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// Its environment is being built, and this is the installer's latest line.
    Building(String),
    /// Its environment is ready, with these versions; and whether it was built just now.
    Built(Vec<String>, bool),
    /// An attempt has printed this.
    Log(Log),
    /// This log of what it has printed so far is no longer needed.
    RemoveLog(String),
    /// Its program has ended, and its last checkpoint is being uploaded.
    Saving,
    /// A segment's checkpoint now has these files. Those that are new have just been uploaded.
    Checkpoint(u64, Vec<SavedFile>, Vec<UploadedFile>),
}

/// From the engine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToAgent {
    /// List the machine's devices.
    Probe {
        /// Whether to start the GPU driver, which takes a moment.
        gpus: bool,
        /// Whether the node asks for OpenCL devices.
        opencl: bool,
    },
    /// List the files that a pattern matches, by name and size.
    List {
        /// Where their names start from.
        folder: String,
        /// The pattern.
        glob: String,
    },
    /// Take part in a stage.
    Open {
        /// Which.
        stage: StageId,
        /// The agent's device, the same for every stage.
        device: Device,
        /// What to compute.
        job: Box<StageSpec>,
    },
    /// Say whether others are using these GPUs, now and whenever that changes.
    Watch {
        /// Those that the agent would use.
        uuids: Vec<String>,
        /// Whether it was in use a moment ago.
        was_busy: bool,
    },
    /// A stage's limits have changed.
    Limits(StageId, Limits),
    /// A segment of the next lease has a checkpoint, whose files are in this folder of the run.
    Checkpoint(StageId, u64, String, Vec<SavedFile>),
    /// Queue this work.
    Lease(StageId, Lease),
    /// Stop this work, and answer with what is done.
    Cancel(StageId, LeaseId),
    /// Give back what has not been begun of this work.
    Recall(StageId, LeaseId),
    /// Free the memory that this lane keeps between segments.
    Release(StageId, u32),
    /// Drop a stage, and send its record.
    Close(StageId),
    /// Close every stage, and exit.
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
    /// Answers [`ToAgent::Probe`].
    Hardware(Hardware),
    /// Part of the answer to [`ToAgent::List`]. An empty part is the last.
    Listed(Vec<File>),
    /// Files are arriving for a stage, which may be why it is not open yet.
    Fetching(StageId),
    /// A stage is open on the device.
    Ready {
        /// Which.
        stage: StageId,
        /// How it takes work.
        layout: Layout,
        /// Its record so far, in case it never sends another.
        record: Box<Process>,
    },
    /// The agent cannot take part in a stage, and trying again would not help.
    Declined {
        /// Which.
        stage: StageId,
        /// Why.
        reason: String,
    },
    /// Still alive.
    Heartbeat {
        /// The leases that it holds, so that a lost message is noticed.
        holding: Vec<(StageId, LeaseId)>,
    },
    /// A lease has ended, or has come some way.
    Answer(StageId, Box<Answer>),
    /// The segments in hand, each with its seconds so far. It comes with heartbeats.
    Running(Vec<(StageId, u64, f64)>),
    /// From an attempt that continues.
    Update(StageId, Update),
    /// Whether others are using the GPU of [`ToAgent::Watch`], or why that cannot be told.
    GpuBusy(Result<bool, String>),
    /// What a watched segment does and prints.
    Trace(String),
    /// For the user.
    Notice(String),
    /// The device cannot continue.
    Failed {
        /// Why.
        reason: String,
    },
    /// Its record of a stage that it has closed.
    Record(Box<Process>),
    /// The last message.
    Goodbye,
}
