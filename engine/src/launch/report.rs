//! What a launcher is given, and what it tells.

use std::path::{Path, PathBuf};

use hetmr_agents::channel::Peer;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::protocol::agent::{Hardware, ToEngine};

use crate::dag::NodeId;

/// Where a run stands on the engine's machine.
#[derive(Debug, Clone, Default)]
pub struct Setting {
    /// What the plan's paths are relative to.
    pub plan_folder: PathBuf,
    /// Absolute. It need not exist until an agent sends a file home.
    pub run_dir: PathBuf,
    /// The same in every leg of a run, and in no other run. Empty where there is no run to resume.
    pub run_id: String,
    /// Variables that `srun` and `mpirun` must not inherit, since they would send them in the clear.
    pub secrets: Vec<String>,
}

impl Setting {
    /// For a launcher that serves no run.
    pub fn of(plan: &Plan, plan_folder: &Path) -> Self {
        let secrets = plan.stages().flat_map(|stage| stage.problem.secrets());
        Self {
            plan_folder: plan_folder.into(),
            secrets: secrets.cloned().collect(),
            ..Self::default()
        }
    }
}

/// Names one machine of one node. Ids count up from zero, and a machine that comes back keeps its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SiteId(pub usize);

/// A machine that is ready to start agents.
#[derive(Debug)]
pub struct Found {
    pub node: NodeId,
    pub site: SiteId,
    /// What its agents' names start with: the node's name, and the machine's where there may be several.
    pub prefix: String,
    pub hardware: Hardware,
}

/// Something has happened. Every node is `Settled` exactly once, after its first `Found` or `Spent`
/// unless it has neither to tell yet.
#[derive(Debug)]
pub enum Report {
    /// A machine is there, or is back after `Gone`, perhaps with other devices.
    Found(Found),
    /// An agent has spoken. Its first message is `Hello`.
    Message(Peer, ToEngine),
    /// An agent's process has ended so, by itself or by `kill`, and all that it started has too.
    Ended(Peer, String),
    /// A machine is lost, for this reason, and its agents with it: they get no `Ended` of their own.
    Gone(SiteId, String),
    /// A machine's time limit is near, so its agents should get no more leases. `Gone` follows.
    Draining(SiteId),
    /// Nothing more of this node is worth waiting for now, though machines may come later.
    Settled(NodeId),
    /// The node has no machine and will never bring one. The reason is a sentence that names it.
    Spent(NodeId, String),
    /// Something that the user should know.
    Notice(String),
}
