//! The ways in which a node reaches other machines.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::span::Span;

/// The most machines that one node may have.
pub const MACHINES_MAX: usize = 1024;

/// A machine to log in to with the system's `ssh`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Ssh {
    /// `host`, `user@host`, or a name from your ssh config.
    Host(#[schemars(length(min = 1, max = 255))] String),
    /// The host, with options.
    Login(Login),
}

/// A login with options.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Login {
    /// `host`, `user@host`, or a name from your ssh config.
    #[schemars(length(min = 1, max = 255))]
    pub host: String,
    /// The port of its sshd.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u16", range(min = 1, max = 65535))]
    pub port: Option<u16>,
    /// Arguments for `ssh`, such as `[-J, bastion]`. `-o` is added before one such as `Compression=yes`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub options: Vec<String>,
    /// The path of a hetmr that is installed there. By default the engine sends its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1, max = 4096))]
    pub hetmr: Option<String>,
}

/// What to ask Slurm for. Inside an allocation nothing is asked for, and only `args` and `port` apply.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Slurm {
    /// The partition, or several with commas.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1, max = 255))]
    pub partition: Option<String>,
    /// How many machines. The default is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u32", range(min = 1, max = MACHINES_MAX))]
    pub nodes: Option<u32>,
    /// How many GPUs on each.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u32", range(max = 64))]
    pub gpus_per_node: Option<u32>,
    /// The job's time limit, which Slurm counts in whole minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Span")]
    pub time: Option<Span>,
    /// The account to charge.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1, max = 255))]
    pub account: Option<String>,
    /// More arguments for `srun`, such as `[--mem=32G]`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub args: Vec<String>,
    /// How many more jobs to ask for, each when the one before has run out of time, been
    /// preempted or lost a machine.
    #[schemars(range(max = 10_000))]
    pub renew: u32,
    /// The port on which the job's machines connect to the one that runs `srun`. By default any free one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u16", range(min = 1, max = 65535))]
    pub port: Option<u16>,
}

/// Machines for `mpirun`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mpi {
    /// A file that lists them, as for Open MPI or MPICH. A run stores its content as `hosts`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1, max = 4096))]
    pub hostfile: Option<String>,
    /// Their names, instead of a file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MACHINES_MAX))]
    pub hosts: Vec<String>,
    /// More arguments for `mpirun`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub args: Vec<String>,
    /// The port at which the machines call the one that runs `mpirun`. By default any free one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u16", range(min = 1, max = 65535))]
    pub port: Option<u16>,
}

/// What to ask Kubernetes for, through your `kubectl`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kubernetes {
    /// The pods' image. It needs `sh`, coreutils and glibc, but not hetmr.
    #[schemars(length(min = 1, max = 1024))]
    pub image: String,
    /// How many pods. The default is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u32", range(min = 1, max = MACHINES_MAX))]
    pub pods: Option<u32>,
    /// How many of `nvidia.com/gpu` each has. The default is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u32", range(max = 64))]
    pub gpus_per_pod: Option<u32>,
    /// The namespace. By default that of the context.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1, max = 63))]
    pub namespace: Option<String>,
    /// A context of your kubeconfig. By default the current one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1, max = 1024))]
    pub context: Option<String>,
    /// Is merged into each pod, for volumes, selectors and tolerations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "PodTemplate")]
    pub template: Option<PodTemplate>,
}

/// Parts of a pod, as Kubernetes has them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PodTemplate {
    /// Labels and annotations.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, Value>,
    /// The pod's spec. The container that has no name, or the name `hetmr`, is hetmr's own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub spec: BTreeMap<String, Value>,
}

/// A batch system, as three commands. Its machines must see the cache folder of the one that submits.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    /// Submits `{script}`, which is also on its standard input, and prints the job's id. It may use `{name}`, and `time` as `{time}`, `{minutes}` or `{seconds}`.
    #[schemars(length(min = 1, max = 64))]
    pub submit: Vec<String>,
    /// Cancels the job `{id}`.
    #[schemars(length(min = 1, max = 64))]
    pub cancel: Vec<String>,
    /// Prints something and succeeds while the job `{id}` is queued or running, and only then.
    #[schemars(length(min = 1, max = 64))]
    pub status: Vec<String>,
    /// How many jobs at once, each on one machine. The default is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u32", range(min = 1, max = MACHINES_MAX))]
    pub jobs: Option<u32>,
    /// A job's time limit. Its agents take no more work when that is near.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Span")]
    pub time: Option<Span>,
    /// How many times each job is submitted again, after it has worked and then ended.
    #[serde(default)]
    #[schemars(range(max = 10_000))]
    pub renew: u32,
    /// The port at which jobs call the machine that submits them. By default any free one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u16", range(min = 1, max = 65535))]
    pub port: Option<u16>,
}

impl Batch {
    /// The placeholders of `submit` that stand for `time`.
    pub const TIME_PLACEHOLDERS: [&str; 3] = ["{time}", "{minutes}", "{seconds}"];
}

/// Where agents that are started by hand find the engine.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Join {
    /// `host:port`, `[::1]:port`, or a port alone for every interface. By default any free port.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1, max = 300))]
    pub listen: Option<String>,
}
