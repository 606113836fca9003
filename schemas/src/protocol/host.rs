//! Messages between the engine and a *host*: the one process on another machine that starts its
//! agents, relays for them and keeps its cache. Under Slurm, a *foreman* stands between the two.

use serde::{Deserialize, Serialize};

use crate::files::File;
use crate::node::Node;
use crate::protocol::agent::{ToAgent, ToEngine};

/// What each end says in the handshake. Every version of hetmr must be able to read it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    /// Its version of hetmr.
    pub version: String,
    /// The routing id of its ZeroMQ socket.
    pub routing_id: u64,
}

/// From the engine. Numbers name agents' processes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToHost {
    /// Get ready to be a machine of this node.
    Brief(Box<Node>),
    /// Start an agent.
    Start(u64),
    /// Pass this on.
    Message(u64, ToAgent),
    /// End an agent.
    Kill(u64),
    /// Answers a [`Request`] of the transfer that has this number.
    File(u64, Reply),
    /// Go, and do not come back; with the reason, if something is wrong.
    Dismiss(Option<String>),
}

/// From a host or a foreman.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromHost {
    /// A host's first message.
    Hello {
        /// What it calls its machine.
        machine: String,
        /// Random, and the same each time that this process calls.
        instance: u64,
    },
    /// Its `setup` is done.
    Ready,
    /// It cannot work, or can work no longer, for this reason.
    Unfit(String),
    /// An agent has said this.
    Message(u64, ToEngine),
    /// An agent has ended so.
    Ended(u64, String),
    /// Part of the transfer that has this number.
    File(u64, Request),
    /// It will be ended soon. From a foreman, all its hosts will.
    Draining,
    /// From a foreman, in the name of a host that it has lost for this reason.
    Lost(String),
    /// From a foreman: this many hosts are worth waiting for.
    Expect(usize),
    /// From a foreman: it has used up one of the node's renewals.
    Renewed,
    /// From a foreman, for the user.
    Notice(String),
}

impl FromHost {
    /// Whether `json` is a [`Self::File`]. A thread that only routes need not parse the others.
    pub fn is_file(json: &[u8]) -> bool {
        json.starts_with(br#"{"file""#)
    }

    /// Likewise for [`Self::Lost`].
    pub fn is_lost(json: &[u8]) -> bool {
        json.starts_with(br#"{"lost""#)
    }
}

/// One step in moving a file. The bytes travel in a frame of their own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Send a piece of a file that is on offer.
    Read {
        /// Which file.
        sha256: String,
        /// From where.
        offset: u64,
        /// How much.
        bytes: u64,
    },
    /// Add these bytes to the file that is coming home.
    Write,
    /// That file is whole; make it durable.
    Seal {
        /// What it must hash to.
        sha256: String,
        /// Its permissions.
        mode: u32,
    },
    /// Forget that file.
    Abandon,
}

/// What became of a [`Request`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The piece is read or written.
    Done,
    /// The file is safe, under this name.
    Sealed(String),
    /// It failed so.
    Refused(String),
}

/// What an agent asks of its host.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    /// Bring a file here, and answer with its path.
    Fetch {
        /// The agent, for whose sake the cache must keep it.
        peer: u64,
        /// The file.
        file: File,
        /// Whether only the leases in hand need it, and not all that the agent will get.
        passing: bool,
    },
    /// Take home the file at the path that has these bytes, and answer with its parcel.
    Send(Vec<u8>),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_known_by_its_start() {
        let kinds = |message: FromHost| {
            let json = serde_json::to_vec(&message).unwrap();
            [FromHost::is_file(&json), FromHost::is_lost(&json)]
        };
        assert_eq!(kinds(FromHost::File(1, Request::Write)), [true, false]);
        assert_eq!(kinds(FromHost::Lost(String::new())), [false, true]);
        assert_eq!(kinds(FromHost::Notice("file".into())), [false, false]);
    }
}
