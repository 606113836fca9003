//! What a cluster reports.

use std::path::PathBuf;

use hetmr_agents::transport::{Address, KEY_VARIABLE, Key};
use hetmr_schemas::protocol::agent::{Hardware, ToEngine};
use hetmr_schemas::protocol::host::Peer;

use super::bootstrap::line;
use crate::dag::NodeId;

/// Names one machine of one node. Ids count up from zero, and a machine that comes back keeps its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct MachineId(pub usize);

/// A machine that is ready to start agents.
#[derive(Debug, Clone)]
pub struct MachineInfo {
    pub node: NodeId,
    pub id: MachineId,
    /// What its agents' names start with: the node's name, and the machine's where there may be several.
    pub prefix: String,
    pub hardware: Hardware,
}

/// Something has happened.
#[derive(Debug)]
pub enum ClusterEvent {
    /// A machine is there, or is back after `MachineLost`, perhaps with other devices.
    MachineReady(MachineInfo),
    /// A machine's host has been heard. While it is not, its agents may be working unheard.
    HostAlive(MachineId),
    /// A machine's time limit is near, so its agents should drain. `MachineLost` follows.
    MachineExpiring(MachineId),
    /// After that: its end is so near that its agents' work should be cancelled.
    MachineEnding(MachineId),
    /// A machine is lost, for this reason, and its agents with it: they get no `AgentExited`.
    MachineLost(MachineId, String),
    /// From an agent. Its first message is `Hello`.
    Message(Peer, ToEngine),
    /// An agent's process has ended as described, and all that it started has too.
    AgentExited(Peer, String),
    /// No more machines of this node are worth waiting for, though some may come later. It comes
    /// once for each node, after that node's first `MachineReady` or `NodeFailed` if it has any yet.
    NodeSettled(NodeId),
    /// The node has no machine and will never bring one. The reason is a sentence that names it.
    NodeFailed(NodeId, String),
    /// Something that the user should know.
    Notice(String),
}

/// How to add a machine to a `join` node. Unlike a notice, it must not be stored.
#[derive(Clone)]
pub struct JoinCommand {
    pub(super) node: String,
    pub(super) addresses: Vec<Address>,
    pub(super) key: Key,
    pub(super) key_file: PathBuf,
}

impl JoinCommand {
    /// The command, with instructions. Unless `show_key`, which only a terminal should get, it
    /// names the key's file.
    pub fn text(&self, show_key: bool) -> String {
        let addresses: Vec<_> = self.addresses.iter().map(Address::to_string).collect();
        let (node, addresses) = (&self.node, line(&addresses));
        let (hint, key) = match show_key {
            true => ("", self.key.reveal()),
            false => (
                " (the key is in this file on the engine's machine)",
                format!("$(cat {})", line(&[self.key_file.display().to_string()])),
            ),
        };
        format!(
            "To join node {node}, run this on any machine{hint}:\n  \
             {KEY_VARIABLE}={key} hetmr agent {addresses}"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_shown_only_when_asked_for() {
        let command = JoinCommand {
            node: "n".into(),
            addresses: vec!["[::1]:7700".parse().unwrap()],
            key: Key::generate().unwrap(),
            key_file: "/my keys/k".into(),
        };
        for (show_key, key) in [
            (true, &*command.key.reveal()),
            (false, "$(cat '/my keys/k')"),
        ] {
            let line = format!("HETMR_KEY={key} hetmr agent '[::1]:7700'");
            assert!(command.text(show_key).ends_with(&line));
        }
    }
}
