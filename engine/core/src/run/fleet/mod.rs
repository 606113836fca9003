//! The agents of a run and their processes: starting them, starting them again, and ending them.

mod agents;
mod changes;
mod member;
mod shortfall;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use hetmr_schemas::node::Node;
use hetmr_schemas::problem::Problem;
use hetmr_schemas::protocol::agent::ToAgent;
use hetmr_schemas::protocol::host::Peer;
pub use member::{AgentState, Member};
use tracing::info;

use crate::Error;
use crate::context::Context;
use crate::dag::NodeId;
use crate::format::in_stage;
use crate::launch::{Cluster, ClusterEvent, LaunchOptions, MachineId, MachineInfo};
use crate::scheduler::AgentId;

/// An agent is started again this many times in a row, and then disabled.
const RESTARTS_MAX: u32 = 3;
/// Failures before a process that worked for this long are not counted.
const HEALTHY_SECONDS: f64 = 10.0;

/// How far a node has come with bringing machines.
#[derive(Clone, Default)]
struct NodeStatus {
    is_settled: bool,
    /// Why it will bring no more, or why one that it brought has no agent.
    failure: Option<String>,
    has_failed: bool,
    /// Whether the plan no longer has it, and whether its machines have been given back.
    is_removed: bool,
    is_released: bool,
}

pub struct Fleet {
    pub cluster: Cluster,
    /// Whether agents are named after their machine's number, and not its name.
    pub hides_machines: bool,
    /// The problems of the stages that have not ended, by name.
    pub problems: Vec<(String, Problem)>,
    /// The names of the agents and nodes that take no work.
    pub drained: BTreeSet<String>,
    /// By id, with those that have been removed.
    pub nodes: Vec<Node>,
    /// Those that the plan has added, until they are started.
    new_nodes: Vec<Node>,
    machines: BTreeMap<MachineId, MachineInfo>,
    statuses: Vec<NodeStatus>,
    /// By id.
    pub members: Vec<Member>,
    peers: BTreeMap<Peer, AgentId>,
    /// Events that came while the first nodes started.
    backlog: VecDeque<ClusterEvent>,
}

impl Fleet {
    /// Starts `nodes`.
    pub fn new(nodes: &[Node], options: LaunchOptions, context: &Context) -> Result<Self, Error> {
        Ok(Self {
            cluster: Cluster::new(nodes, options, context)?,
            hides_machines: false,
            problems: Vec::new(),
            drained: BTreeSet::new(),
            nodes: nodes.into(),
            new_nodes: Vec::new(),
            machines: BTreeMap::new(),
            statuses: vec![NodeStatus::default(); nodes.len()],
            members: Vec::new(),
            peers: BTreeMap::new(),
            backlog: VecDeque::new(),
        })
    }

    /// Starts the agents of the nodes that are plainly this machine or are required, so that what
    /// is not there is refused before any work. Gives what the user should know.
    pub fn start_required(&mut self, context: &Context) -> Result<Vec<String>, Error> {
        let first: Vec<_> = (self.nodes.iter())
            .map(|node| node.is_plain() || node.required)
            .collect();
        let (mut notices, mut machines) = (Vec::new(), BTreeMap::new());
        while (first.iter().zip(&self.statuses))
            .any(|(is_first, status)| *is_first && !status.is_settled)
        {
            match self.cluster.recv(context)? {
                ClusterEvent::MachineReady(found) if first[found.node.0] => {
                    drop(machines.insert((found.node, found.id), found))
                }
                ClusterEvent::NodeSettled(node) if first[node.0] => self.settle(node),
                ClusterEvent::NodeFailed(node, reason) if first[node.0] => {
                    self.fail_node(node, &reason);
                    notices.push(reason);
                }
                ClusterEvent::Notice(text) => notices.push(text),
                event => self.backlog.push_back(event),
            }
        }
        for found in machines.values() {
            notices.extend(self.add_machine(found).map_err(Error::Input)?.1);
        }
        let shortfall = self
            .shortfall(&BTreeMap::new())
            .filter(|_| !self.nodes.is_empty());
        let Some(shortfall) = shortfall else {
            return Ok(notices);
        };
        let untold = notices.iter().filter(|text| !shortfall.contains(*text));
        untold.for_each(|text| context.notice(text));
        Err(Error::Input(shortfall))
    }

    /// Fails now, and not after days of the stages before it, if no device suits a stage. That is
    /// known only where every node is this machine.
    pub fn check_stages(&self) -> Result<(), Error> {
        if self.members.is_empty() || !self.nodes.iter().all(Node::is_plain) {
            return Ok(());
        }
        for (stage, problem) in &self.problems {
            let refusal = |(at, member): (usize, &Member)| {
                let why = self.allotment(problem, AgentId(at)).err()?;
                Some(format!("{}: {why}", member.name))
            };
            let refusals: Option<Vec<_>> = self.members.iter().enumerate().map(refusal).collect();
            if let Some(refusals) = refusals {
                let reason = format!("there is nothing to run on: {}", refusals.join("; "));
                return Err(Error::Input(in_stage(stage, &reason)));
            }
        }
        Ok(())
    }

    /// Returns when there may be an event, a command has come or `timeout` is over.
    pub fn wait(&mut self, timeout: Duration) -> Result<(), Error> {
        if self.backlog.is_empty() {
            self.cluster.wait(timeout)?;
        }
        Ok(())
    }

    /// The next thing that has happened.
    pub fn try_recv(&mut self) -> Result<Option<ClusterEvent>, Error> {
        match self.backlog.pop_front() {
            Some(event) => Ok(Some(event)),
            None => self.cluster.try_recv(),
        }
    }

    pub fn start(&mut self, id: AgentId) -> std::io::Result<()> {
        let must_wait = !self.watched_gpus(id).is_empty();
        let member = &mut self.members[id.0];
        let peer = self.cluster.start_agent(member.capacity.machine)?;
        self.peers.insert(peer, id);
        member.state = if must_wait {
            AgentState::Watching(peer)
        } else {
            AgentState::Starting(peer)
        };
        info!("{}: starting on {}", member.name, member.device);
        Ok(())
    }

    pub fn settle(&mut self, node: NodeId) {
        self.statuses[node.0].is_settled = true;
    }

    pub fn fail_node(&mut self, node: NodeId, reason: &str) {
        let status = &mut self.statuses[node.0];
        (status.has_failed, status.failure) = (true, Some(reason.into()));
    }

    /// The nodes that a barrier need wait for no longer.
    pub fn settled(&self) -> impl Iterator<Item = NodeId> {
        (0..self.nodes.len())
            .filter(|&at| self.statuses[at].is_settled)
            .map(NodeId)
    }

    pub fn note_hello(&mut self, id: AgentId) {
        match self.members[id.0].state {
            AgentState::Starting(peer) => self.members[id.0].state = AgentState::Running(peer),
            AgentState::Watching(_) => {
                let (uuids, was_busy) = (self.watched_gpus(id), self.members[id.0].has_yielded);
                self.send(id, &ToAgent::Watch { uuids, was_busy });
            }
            _ => {}
        }
    }

    /// An agent has exited, as it was told to. One that has only drained can come back.
    pub fn note_goodbye(&mut self, id: AgentId) {
        let member = &self.members[id.0];
        match matches!(member.state, AgentState::Exiting(_)) && !member.is_retired {
            true => {
                self.kill(id);
                self.members[id.0].state = AgentState::Paused;
            }
            false => self.disable(id, "it was told to stop"),
        }
    }

    /// The agent whose present process `peer` is.
    pub fn identify(&self, peer: Peer) -> Option<AgentId> {
        self.peers.get(&peer).copied()
    }

    /// The agents that have a process.
    pub fn active(&self) -> impl Iterator<Item = AgentId> {
        (0..self.members.len())
            .filter(|&at| self.members[at].state.peer().is_some())
            .map(AgentId)
    }

    /// Those on one machine.
    pub fn at(&self, machine: MachineId) -> Vec<AgentId> {
        self.active()
            .filter(|id| self.members[id.0].capacity.machine == machine)
            .collect()
    }

    pub fn send(&mut self, id: AgentId, message: &ToAgent) {
        if let Some(peer) = self.members[id.0].state.peer() {
            self.cluster.send(peer, message);
        }
    }

    /// Ends an agent's process, and says whether it has been given another.
    pub fn fail(&mut self, id: AgentId, reason: &str, may_restart: bool) -> bool {
        self.disable(id, reason);
        let member = &mut self.members[id.0];
        let was_healthy = std::mem::take(&mut member.worked_seconds) >= HEALTHY_SECONDS;
        member.failures = if was_healthy { 1 } else { member.failures + 1 };
        may_restart && member.failures <= RESTARTS_MAX && self.start(id).is_ok()
    }

    pub fn has_host(&self, id: AgentId) -> bool {
        self.cluster.has_host(self.members[id.0].capacity.machine)
    }

    /// Has an agent's host kill it, and says whether there is an `AgentExited` to wait for. Until
    /// then its programs may be running, so its work is not free.
    pub fn kill_through_host(&mut self, id: AgentId, reason: &str) -> bool {
        let Some(peer) = self.members[id.0]
            .state
            .peer()
            .filter(|_| self.has_host(id))
        else {
            return false;
        };
        let member = &mut self.members[id.0];
        if member.state != AgentState::Killing(peer) {
            (member.state, member.failure) = (AgentState::Killing(peer), Some(reason.into()));
            self.cluster.kill(peer);
        }
        true
    }

    /// Why an agent is being killed, if it is.
    pub fn kill_reason(&self, id: AgentId) -> Option<String> {
        let member = &self.members[id.0];
        (member.failure.clone()).filter(|_| matches!(member.state, AgentState::Killing(_)))
    }

    /// Forgets an agent's failures so far.
    pub fn reset_failures(&mut self, id: AgentId) {
        self.members[id.0].failures = 0;
    }

    pub fn disable(&mut self, id: AgentId, reason: &str) {
        info!("{}: stopped: {reason}", self.members[id.0].name);
        self.kill(id);
        self.members[id.0].failure = Some(reason.into());
    }

    /// Ends an agent's process.
    pub fn kill(&mut self, id: AgentId) {
        let state = std::mem::replace(&mut self.members[id.0].state, AgentState::Stopped);
        self.members[id.0].running.clear();
        if let Some(peer) = state.peer() {
            self.peers.remove(&peer);
            self.cluster.kill(peer);
        }
    }
}
