//! Messages between the engine and a *host*: the one process on another machine that starts its
//! agents, forwards their messages and keeps its cache. Where a cluster provides the machines, a *relay* stands
//! between the two.
//!
//! Each message is a header, which is one of these types, and a body of raw bytes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::files::File;
pub use crate::ids::Peer;
use crate::node::Node;
use crate::span::Span;

/// A host that has had no answer for this long has lost the engine, and its patience begins.
pub const SILENCE_MAX: Duration = Duration::from_secs(8);
/// The least patience of a node that sets none.
pub const PATIENCE_MIN: Duration = Duration::from_secs(30);
/// And the most.
pub const PATIENCE_MAX: Duration = Duration::from_secs(600);
/// A host's agents are dead this long after its permit has run out.
pub const KILL_MARGIN: Duration = Duration::from_secs(4);

/// After its `grace`, a program's checkpoint gets this long to reach the engine.
pub const SAVE_MARGIN: Duration = Duration::from_secs(5);

/// A time for which a host may work without hearing from the engine again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permit {
    /// When it begins, by the host's own clock.
    pub from: Duration,
    /// How long it lasts.
    pub span: Duration,
}

/// What each end says in the handshake. Every version of hetmr must be able to read it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    /// Its version of hetmr.
    pub version: String,
    /// The routing id of its ZeroMQ socket.
    pub routing_id: u64,
}

/// How a host makes the environment of its agents.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostConfig {
    /// Variables that are set only if the host lacks them.
    pub default_env: BTreeMap<String, String>,
    /// The host's variables whose names start with one of these are not passed on.
    pub unset_prefixes: Vec<String>,
    /// The node's `env`.
    pub env: BTreeMap<String, String>,
    /// The node's `setup`.
    pub setup: Option<String>,
    /// Whether `setup` runs in a login shell.
    pub login_shell: bool,
    /// The node's `patience`.
    pub patience: Option<Span>,
}

/// What a relay is to get machines for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    /// The node.
    pub node: Node,
    /// How many renewals earlier relays have used.
    pub renewed: u32,
    /// Whether the run has other nodes.
    pub has_others: bool,
    /// The longest `grace` of any stage.
    pub grace: Duration,
    /// A file of the engine's, to be removed when all the machines are known to have stopped.
    pub record: Option<PathBuf>,
}

/// From the engine.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToHost {
    /// The first message to a host.
    Configure(HostConfig),
    /// The first message to a relay.
    Allocate(Box<Allocation>),
    /// Grants what a heartbeat asked for.
    Permit(Permit),
    /// Start an agent.
    Start(Peer),
    /// The body is a message for this agent.
    Forward(Peer),
    /// Kill an agent.
    Kill(Peer),
    /// Answers a request of the transfer that has this number.
    Transfer(u64, TransferReply),
    /// Exit, and do not reconnect; with the reason, if something is wrong.
    Exit(Option<String>),
}

/// From a host or a relay.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromHost {
    /// A host's first message.
    Hello {
        /// What it calls its machine.
        machine: String,
    },
    /// It is alive, and asks for this.
    Heartbeat(Permit),
    /// Its `setup` is done.
    Ready,
    /// It cannot work, or can work no longer, for this reason.
    Failed(String),
    /// The body is a message from this agent.
    Forward(Peer),
    /// An agent has exited, and how.
    Exited(Peer, String),
    /// Part of the transfer that has this number.
    Transfer(u64, TransferRequest),
    /// It has been sent a signal, and will stop soon.
    Signalled,
    /// From a relay, in the name of a host whose time limit is near.
    Expiring,
    /// The same, when it is so near that programs must be stopped.
    Ending,
    /// From a relay, in the name of a host that has stopped for this reason.
    Lost(String),
    /// From a relay: it has given up the machine of this name, for this reason.
    MachineFailed(String, String),
    /// From a relay: this many hosts are worth waiting for.
    Expect(usize),
    /// From a relay: it has used one of the node's renewals.
    Renewed,
    /// From a relay, for the user.
    Notice(String),
}

/// One step in moving a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TransferRequest {
    /// Send a piece of an input.
    Read {
        /// Which file.
        sha256: String,
        /// From where.
        offset: u64,
        /// How much.
        bytes: u64,
    },
    /// Append the body to the file that is being uploaded.
    Write,
    /// That file is complete; make it durable.
    Commit {
        /// What it must hash to.
        sha256: String,
        /// Its permissions.
        mode: u32,
    },
    /// Delete that file.
    Abort,
}

/// What became of a [`TransferRequest`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TransferReply {
    /// The piece is read or written.
    Done,
    /// The file is stored under this name.
    Committed(String),
    /// It failed, for this reason.
    Refused(String),
}

/// What an agent asks of its host's file service.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileRequest {
    /// Put a file in the cache, and answer with its path.
    Fetch {
        /// The agent for which the cache must keep it.
        peer: Peer,
        /// The file.
        file: File,
        /// Whether only the agent's present leases need it.
        is_item: bool,
    },
    /// Send the engine the file whose path has these bytes.
    Upload(Vec<u8>),
}
