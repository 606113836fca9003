//! What differs between the kinds of node.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use hetmr_agents::transport::{Key, Listener};
use hetmr_kernels::backend::cuda;
use hetmr_schemas::node::Node;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::protocol::agent::Limits;
use hetmr_schemas::protocol::host::HostConfig;

use super::bootstrap::Hop;
use super::event::JoinCommand;
use super::login::behind_login;
use super::relay::{Callback, Relay, Stop};

/// One kind of node.
pub(super) trait Launcher {
    /// How the machines of `node` are reached, or why they cannot be. It must not block.
    fn access(&self, node: &Node, options: &LaunchOptions) -> Result<Access, String>;

    /// In the process of an [`Access::Relay`]: gets machines, for as long as it can and is wanted.
    fn provide(&self, _: &Relay) -> Result<Infallible, Stop> {
        Err(Stop::Failed("this kind of node has no relay".into()))
    }

    /// Adapts the environment of its agents.
    fn configure(&self, _: &mut HostConfig) {}

    /// The threads of a CPU agent, where the node has `asked` for a number or not, and its machine
    /// has `offered` threads, of which its GPUs leave `spare`.
    fn threads(&self, asked: Option<u32>, spare: u32, _offered: u32) -> u32 {
        asked.unwrap_or(spare)
    }
}

/// How a node's machines are reached.
pub(super) enum Access {
    /// It is this machine, and its agents are the engine's children.
    Direct,
    /// The command starts the host of its one machine.
    Host(HostCommand),
    /// The command starts a relay, which brings any number of hosts and says how many to expect.
    Relay(HostCommand),
    /// Hosts connect by themselves, at any time.
    Port(Port),
}

/// A command that ends in `hetmr agent`, whose link is on its standard input and output unless it
/// calls back.
#[derive(Clone)]
pub(super) struct HostCommand {
    /// The machine's name, if its node has several.
    pub machine: String,
    /// Each is run by the one before it, and ends in a shell that runs the loader. With none,
    /// hetmr is started directly.
    pub hops: Vec<Hop>,
    /// The hops without their loaders, for messages.
    pub shown: String,
    pub role: Role,
    pub callback: Option<Callback>,
    /// Whether the first hop loses input that comes fast.
    pub is_paced: bool,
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
    /// The same, and it asks a cluster for machines.
    Relay,
    /// A relay's `srun` or `mpirun` did. It calls that relay, and stops when its input ends.
    Task,
    /// A batch system did. It calls the relay that submitted it.
    Job,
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
    /// Variables that a cluster's commands must not inherit, since they would send them in the clear.
    pub secrets: Vec<String>,
    /// Whether some segments may not run twice at once.
    pub forbids_duplicates: bool,
    /// The longest `grace` of any stage.
    pub grace: Duration,
    /// Defaults for the environment of this machine's agents.
    pub agent_env: Vec<(&'static str, &'static str)>,
}

impl Access {
    /// A relay on the machine that the node logs in to, or else on this one.
    pub fn relay(node: &Node) -> Self {
        let mut command = behind_login(node, Role::Relay);
        // It waits for its jobs to leave the queue.
        command.exit_wait = Duration::from_secs(20);
        Self::Relay(command)
    }
}

impl HostCommand {
    /// Starts `role` on this machine.
    pub fn new(node: &Node, role: Role) -> Self {
        Self {
            machine: String::new(),
            hops: Vec::new(),
            shown: "hetmr agent".into(),
            role,
            callback: None,
            is_paced: false,
            env: node.env.clone(),
            exit_wait: Duration::from_secs(1),
        }
    }

    /// The same, started by `hop`.
    pub fn through(mut self, hop: Hop) -> Self {
        self.shown = match self.hops.is_empty() {
            true => hop.shown.clone(),
            false => format!("{} {}", hop.shown, self.shown),
        };
        self.hops.insert(0, hop);
        self
    }

    /// The arguments of hetmr.
    pub fn args(&self) -> Vec<String> {
        let name = (!self.machine.is_empty()).then(|| format!("--name={}", self.machine));
        let callback = self.callback.iter().flat_map(Callback::args);
        (self.role.args().into_iter().chain(name).chain(callback)).collect()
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
        let graces = plan
            .stages()
            .filter_map(|stage| Limits::of(stage.problem).grace);
        let secrets = plan.stages().flat_map(|stage| stage.problem.secrets());
        Self {
            plan_folder: plan_folder.into(),
            secrets: secrets.cloned().collect(),
            forbids_duplicates: plan
                .stages()
                .any(|stage| !stage.problem.allows_duplicates()),
            grace: graces.max().map_or(Duration::ZERO, |grace| grace.0),
            agent_env: Vec::from_iter(cuda::work_queues(plan)),
            ..Self::default()
        }
    }
}
