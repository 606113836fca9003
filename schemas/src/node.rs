//! A plan's nodes: where agents start, and on which devices.

use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::launcher::{Batch, Join, Kubernetes, Login, Mpi, Slurm, Ssh};
use crate::span::Span;

/// Where agents start. Several nodes may be this machine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Node {
    /// Letters, digits, `_`, `-` and `.`. Its agents are named after it.
    #[schemars(length(min = 1, max = 60))]
    pub name: String,
    /// The machine to log in to. With `slurm`, `mpi`, `batch` or `kubernetes`, the one that starts the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Ssh")]
    pub ssh: Option<Ssh>,
    /// A command that gives a shell on its standard input and output, such as `[docker, exec, -i, box, sh]`. It serves as `ssh` does, and after it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<String>", length(min = 1, max = 64))]
    pub exec: Option<Vec<String>>,
    /// The machines of a Slurm allocation: the present one, or else a new one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Slurm")]
    pub slurm: Option<Slurm>,
    /// Machines that `mpirun` reaches.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Mpi")]
    pub mpi: Option<Mpi>,
    /// Pods of a Kubernetes cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Kubernetes")]
    pub kubernetes: Option<Kubernetes>,
    /// Jobs of any other batch system.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Batch")]
    pub batch: Option<Batch>,
    /// Machines on which someone starts `hetmr agent`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Join")]
    pub join: Option<Join>,
    /// Lines for bash, run once on each machine. Agents get the environment that they leave.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(max = 65536))]
    pub setup: Option<String>,
    /// Which GPUs get an agent each.
    pub gpus: Gpus,
    /// Which OpenCL devices get an agent each: other makers' GPUs, and FPGAs.
    #[serde(skip_serializing_if = "OpenclDevices::is_none")]
    #[schemars(extend("default" = "none"))]
    pub opencl: OpenclDevices,
    /// A file on the node: what an FPGA's offline compiler has made of `hetmr fpga-source`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1, max = 4096))]
    pub fpga_binary: Option<String>,
    /// How many threads the CPU agent has.
    pub cpus: Cpus,
    /// Environment variables for this node's agents.
    #[schemars(schema_with = "texts_by_name")]
    pub env: BTreeMap<String, String>,
    /// Values for a command's `{node.NAME}`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "texts_by_name")]
    pub vars: BTreeMap<String, String>,
    /// The folder that commands run in, instead of a private one that contains the inputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1, max = 4096))]
    pub cwd: Option<String>,
    /// How long a machine that has lost the engine keeps working. By default as long as its oldest segment had run, from 30 s to 10 min.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Span")]
    pub patience: Option<Span>,
    /// Whether the run fails when this node has no agent left. By default the run continues without it.
    pub required: bool,
    /// When its GPUs are used.
    #[serde(skip_serializing_if = "When::is_always")]
    pub when: When,
}

/// When a node's GPUs are used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// Whoever else uses them.
    #[default]
    Always,
    /// Each only while no other compute process is on it.
    Idle,
}

impl When {
    fn is_always(&self) -> bool {
        *self == When::Always
    }
}

/// A choice of GPUs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Gpus {
    /// All or none.
    Word(GpusWord),
    /// These, each of which must be there.
    Listed(#[schemars(length(max = 64), extend("x-unordered" = true))] Vec<GpuId>),
}

/// All GPUs, or none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GpusWord {
    /// Every usable GPU; there may be none.
    All,
    /// No GPU.
    None,
}

/// One GPU, as `hetmr devices` lists it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum GpuId {
    /// CUDA's number for it.
    Index(#[schemars(range(max = 1023))] u32),
    /// Its UUID, or the start of that.
    Uuid(#[schemars(extend("x-prefixes" = ["GPU-", "MIG-"], "pattern" = "^(GPU|MIG)-."))] String),
}

/// A choice of OpenCL devices.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum OpenclDevices {
    /// All or none.
    Word(OpenclWord),
    /// These, of any type, each of which must be there.
    Listed(#[schemars(length(max = 64), extend("x-unordered" = true))] Vec<OpenclId>),
}

/// All OpenCL devices, or none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OpenclWord {
    /// Every GPU and accelerator that no other agent of the node has.
    All,
    /// No device.
    None,
}

/// One OpenCL device, as `hetmr devices` lists it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum OpenclId {
    /// Its number.
    Index(#[schemars(range(max = 1023))] u32),
    /// A part of its name, its runtime's name or its UUID.
    Name(#[schemars(length(min = 1, max = 200))] String),
}

/// A number of CPU threads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Cpus {
    /// Automatic, or none.
    Word(CpusWord),
    /// Exactly this many.
    Threads(#[schemars(range(min = 1, max = 1024))] u32),
}

/// As many threads as suit the machine, or none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CpusWord {
    /// Every core, minus two for each of the node's GPUs; at least one.
    Auto,
    /// No CPU agent.
    None,
}

impl Default for Node {
    fn default() -> Self {
        Self {
            name: "local".into(),
            ssh: None,
            exec: None,
            slurm: None,
            mpi: None,
            kubernetes: None,
            batch: None,
            join: None,
            setup: None,
            gpus: Gpus::Word(GpusWord::All),
            opencl: OpenclDevices::Word(OpenclWord::None),
            fpga_binary: None,
            cpus: Cpus::Word(CpusWord::Auto),
            env: BTreeMap::new(),
            vars: BTreeMap::new(),
            cwd: None,
            patience: None,
            required: false,
            when: When::Always,
        }
    }
}

impl Node {
    /// Whether its agents are the engine's own children, which share its files.
    pub fn is_plain(&self) -> bool {
        self.is_here() && self.setup.is_none()
    }

    /// Whether it is the engine's own machine.
    pub fn is_here(&self) -> bool {
        !self.has_login() && !self.is_many()
    }

    /// Whether it is reached through `ssh` or `exec`.
    pub fn has_login(&self) -> bool {
        self.ssh.is_some() || self.exec.is_some()
    }

    /// The machine that it logs in to, as a node with no `setup`.
    pub fn login_node(&self) -> Self {
        Self {
            slurm: None,
            mpi: None,
            kubernetes: None,
            batch: None,
            setup: None,
            ..self.clone()
        }
    }

    /// Whether it may bring several machines.
    pub fn is_many(&self) -> bool {
        let has_jobs = self.slurm.is_some() || self.kubernetes.is_some() || self.batch.is_some();
        has_jobs || self.mpi.is_some() || self.join.is_some()
    }

    /// How to log in, if it says so.
    pub fn login(&self) -> Option<Login> {
        self.ssh.clone().map(|ssh| match ssh {
            Ssh::Host(host) => Login {
                host,
                port: None,
                options: Vec::new(),
                hetmr: None,
            },
            Ssh::Login(login) => login,
        })
    }
}

impl Gpus {
    /// Whether this asks for no GPU, so that the driver need not be started.
    pub fn is_none(&self) -> bool {
        match self {
            Gpus::Word(word) => *word == GpusWord::None,
            Gpus::Listed(ids) => ids.is_empty(),
        }
    }
}

impl OpenclDevices {
    /// Whether this asks for no device.
    pub fn is_none(&self) -> bool {
        match self {
            Self::Word(word) => *word == OpenclWord::None,
            Self::Listed(ids) => ids.is_empty(),
        }
    }
}

impl fmt::Display for GpuId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            GpuId::Index(index) => write!(f, "GPU {index}"),
            GpuId::Uuid(uuid) => f.write_str(uuid),
        }
    }
}

/// Numbers are allowed so that editors accept `SPEED: 4`; they are kept as written.
pub(crate) fn texts_by_name(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "additionalProperties": {"type": ["string", "number", "boolean"]},
    })
}
