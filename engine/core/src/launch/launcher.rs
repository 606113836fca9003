//! What differs between the kinds of node.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use hetmr_agents::transport::{Key, Listener};
use hetmr_schemas::node::Node;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::protocol::host::HostConfig;

use super::bootstrap::line;
use super::event::JoinCommand;

/// One kind of node.
pub(super) trait Launcher {
    /// How the machines of `node` are reached, or why they cannot be. It must not block.
    fn access(&self, node: &Node, options: &LaunchOptions) -> Result<Access, String>;

    /// Adapts the environment of its agents.
    fn configure(&self, _: &mut HostConfig) {}

    /// Whether a node gets no more threads than its machine offers, whatever its `cpus`.
    fn limits_cpus(&self) -> bool {
        false
    }
}

/// How a node's machines are reached.
pub(super) enum Access {
    /// It is this machine, and its agents are the engine's children.
    Direct,
    /// Each command starts the host of one machine.
    Hosts(Vec<HostCommand>),
    /// The command starts a relay, which brings any number of hosts and says how many to expect.
    Relay(HostCommand),
    /// Hosts connect by themselves, at any time.
    Port(Port),
}

/// A command that ends in `hetmr agent`, and whose standard input and output then carry a link.
#[derive(Clone)]
pub(super) struct HostCommand {
    /// The machine's name, if its node has several.
    pub machine: String,
    /// Each is run by the one before it, and ends in a shell that runs the loader. With none,
    /// hetmr is started directly.
    pub hops: Vec<Vec<String>>,
    /// The hops without their loaders, for messages.
    pub shown: String,
    pub role: Role,
    /// Added to the environment of the first hop.
    pub env: BTreeMap<String, String>,
    /// At the end of a run, how long it gets to exit before it is sent SIGTERM.
    pub exit_wait: Duration,
}

/// A port at which hosts may connect.
pub(super) struct Port {
    pub listener: Listener,
    pub key: Key,
    pub command: JoinCommand,
    /// They are removed once the run cannot be resumed.
    pub state_files: Vec<PathBuf>,
}

/// Who started `hetmr agent`, and so how it finds the engine.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Role {
    /// A person did, for a `join` node.
    Guest,
    /// The engine did, and is at the other end of standard input and output.
    Host,
    /// The same, and it runs `srun`.
    SlurmRelay,
    /// `srun` did.
    SlurmTask,
}

/// What launchers need to know of a run.
#[derive(Debug, Clone, Default)]
pub struct LaunchOptions {
    /// What the plan's paths are relative to.
    pub plan_folder: PathBuf,
    /// Absolute. It need not exist until an agent uploads a file.
    pub run_dir: PathBuf,
    /// The same in every leg of a run, and in no other run. Empty where there is no run to resume.
    pub run_id: String,
    /// Variables that `srun` and `mpirun` must not inherit, since they would send them in the clear.
    pub secrets: Vec<String>,
}

impl HostCommand {
    /// Starts `role` on this machine.
    pub fn new(node: &Node, role: Role) -> Self {
        Self {
            machine: String::new(),
            hops: Vec::new(),
            shown: "hetmr agent".into(),
            role,
            env: node.env.clone(),
            exit_wait: Duration::from_secs(1),
        }
    }

    /// The same, started by `words` followed by `loader`.
    pub fn through(mut self, words: Vec<String>, loader: Vec<String>) -> Self {
        self.shown = match self.hops.is_empty() {
            true => line(&words),
            false => format!("{} {}", line(&words), self.shown),
        };
        self.hops.insert(0, [words, loader].concat());
        self
    }
}

impl Role {
    /// The arguments that start hetmr in this role.
    pub(super) fn args(self) -> Vec<String> {
        let name = self.to_possible_value().unwrap_or_default();
        ["agent", "--role", name.get_name()]
            .map(String::from)
            .into()
    }
}

impl LaunchOptions {
    /// For a cluster that serves no run.
    pub fn of(plan: &Plan, plan_folder: &Path) -> Self {
        let secrets = plan.stages().flat_map(|stage| stage.problem.secrets());
        Self {
            plan_folder: plan_folder.into(),
            secrets: secrets.cloned().collect(),
            ..Self::default()
        }
    }
}
