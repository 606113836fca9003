//! The agents of a run and their processes: starting them, starting them again, and ending them.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use hetmr_schemas::device::Device;
use hetmr_schemas::node::Node;
use hetmr_schemas::problem::Problem;
use hetmr_schemas::protocol::agent::{Allotment, ToAgent};
use hetmr_schemas::protocol::host::Peer;
use tracing::info;

use super::allot::{Capacity, allot};
use crate::Error;
use crate::context::Context;
use crate::dag::NodeId;
use crate::format::in_stage;
use crate::launch::{self, Cluster, ClusterEvent, LaunchOptions, MachineId, MachineInfo};
use crate::scheduler::AgentId;

/// An agent is started again this many times in a row, and then disabled.
const RESTARTS_MAX: u32 = 3;
/// Failures before a process that worked for this long are not counted.
const HEALTHY_SECONDS: f64 = 10.0;

/// One agent.
pub struct Member {
    pub name: String,
    pub node: NodeId,
    pub device: Device,
    /// Agents with one number are of one kind: they have one model of device, set up in one way.
    pub model: usize,
    capacity: Capacity,
    /// Whether no stage can use it, so that it has never had a process.
    pub sits_out: bool,
    pub state: AgentState,
    /// The time that its present process has spent on answers that counted.
    pub worked_seconds: f64,
    failures: u32,
    /// Why it last failed.
    failure: Option<String>,
    /// Why a segment last failed on it.
    pub segment_error: String,
    /// Why it has no work, as last logged.
    pub idle_reason: Option<&'static str>,
}

/// Where an agent is in its life, with its present process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AgentState {
    /// It has not said `Hello` yet.
    Starting(Peer),
    Running(Peer),
    /// It finishes the leases that it holds, and gets no more.
    Draining(Peer),
    /// It has drained, and has been told to exit.
    Exiting(Peer),
    /// Its host has been told to kill it, and has yet to confirm that.
    Killing(Peer),
    Stopped,
}

impl AgentState {
    fn peer(self) -> Option<Peer> {
        use AgentState::*;
        match self {
            Starting(peer) | Running(peer) | Draining(peer) | Exiting(peer) | Killing(peer) => {
                Some(peer)
            }
            Stopped => None,
        }
    }

    /// Whether it can be sent a stage.
    pub fn has_started(self) -> bool {
        !matches!(self, Self::Starting(_) | Self::Killing(_) | Self::Stopped)
    }

    pub fn is_draining(self) -> bool {
        matches!(self, Self::Draining(_) | Self::Exiting(_))
    }
}

/// How far a node has come with bringing machines.
#[derive(Clone, Default)]
struct NodeStatus {
    is_settled: bool,
    /// Why it will bring no more, or why one that it brought has no agent.
    failure: Option<String>,
    has_failed: bool,
}

pub struct Fleet {
    pub cluster: Cluster,
    /// Whether agents are named after their machine's number, and not its name.
    pub hides_machines: bool,
    /// The problems of the stages that have not ended, by name.
    pub problems: Vec<(String, Problem)>,
    nodes: Vec<Node>,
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
            nodes: nodes.into(),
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

    /// Starts an agent for each device that a machine's node asks for. Gives them, and what the
    /// user should know.
    pub fn add_machine(
        &mut self,
        found: &MachineInfo,
    ) -> Result<(Vec<AgentId>, Vec<String>), String> {
        let node = &self.nodes[found.node.0].name;
        let prefix = &match self.hides_machines && found.prefix != *node {
            true => format!("{node}-{}", found.id.0),
            false => found.prefix.clone(),
        };
        let (hardware, status) = (&found.hardware, &mut self.statuses[found.node.0]);
        let agents = launch::select(&self.nodes[found.node.0], prefix, hardware)
            .inspect_err(|why| status.failure = Some(why.clone()))?;
        let effect = match hardware.gpus.is_empty() {
            true => "runs on its CPUs alone",
            false => "leaves out a GPU",
        };
        let notice = |why| format!("node {prefix} {effect}: {why}");
        let mut notices: Vec<_> = hardware.notices.iter().map(notice).collect();
        if agents.is_empty() {
            // Only `cpus: none` leaves no agent. An earlier `--set` may have stored it in the run.
            let mut why = format!(
                "node {prefix} has `cpus: none` and no GPU; to use its CPUs, add \
                 `--set nodes.{node}.cpus=auto`"
            );
            if !hardware.notices.is_empty() {
                why += &format!(
                    " (if it should have a GPU: {})",
                    hardware.notices.join("; ")
                );
            }
            notices = vec![status.failure.insert(why).clone()];
        }
        let mut ids = Vec::new();
        for (name, device) in agents {
            let has_model = |member: &Member| {
                let [ours, theirs] = [found.node, member.node].map(|node| {
                    let Node {
                        env,
                        vars,
                        cwd,
                        setup,
                        ..
                    } = &self.nodes[node.0];
                    (env, vars, cwd, setup)
                });
                member.device.model() == device.model() && ours == theirs
            };
            let member = Member {
                model: self
                    .members
                    .iter()
                    .position(has_model)
                    .unwrap_or(self.members.len()),
                name,
                node: found.node,
                device,
                capacity: Capacity::of(&self.nodes[found.node.0], found),
                sits_out: false,
                state: AgentState::Stopped,
                worked_seconds: 0.0,
                failures: 0,
                failure: None,
                segment_error: String::new(),
                idle_reason: None,
            };
            // An agent whose machine has come back keeps its id.
            let id = AgentId(
                (self.members.iter().position(|old| old.name == member.name))
                    .unwrap_or(self.members.len()),
            );
            match self.members.get(id.0) {
                Some(_) => {
                    self.kill(id);
                    self.members[id.0] = member;
                }
                None => self.members.push(member),
            }
            ids.push(id);
        }
        for &id in &ids {
            if (self.problems.iter()).all(|(_, problem)| self.allotment(problem, id).is_err()) {
                self.members[id.0].sits_out = true;
                continue;
            }
            (self.start(id))
                .map_err(|error| format!("cannot start {}: {error}", self.members[id.0].name))?;
        }
        Ok((ids, notices))
    }

    /// An agent's part of its machine in a stage, or why it sits out. That is empty if its GPU
    /// serves another agent.
    pub fn allotment(&self, problem: &Problem, id: AgentId) -> Result<Allotment, String> {
        let place =
            |it: &Member| (!self.nodes[it.node.0].is_plain()).then_some(it.capacity.machine);
        let is_beside = |other: &&Member| place(other) == place(&self.members[id.0]);
        let agents = self.members.iter().filter(is_beside);
        let agents = Vec::from_iter(agents.map(|member| (&member.device, member.capacity)));
        allot(problem.work(), &agents)
            .swap_remove(self.members[..id.0].iter().filter(is_beside).count())
    }

    fn start(&mut self, id: AgentId) -> std::io::Result<()> {
        let member = &mut self.members[id.0];
        let peer = self.cluster.start_agent(member.capacity.machine)?;
        self.peers.insert(peer, id);
        member.state = AgentState::Starting(peer);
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
        if let AgentState::Starting(peer) = self.members[id.0].state {
            self.members[id.0].state = AgentState::Running(peer);
        }
    }

    pub fn drain(&mut self, id: AgentId) {
        let member = &mut self.members[id.0];
        if let AgentState::Starting(peer) | AgentState::Running(peer) = member.state {
            info!("{}: draining", member.name);
            member.state = AgentState::Draining(peer);
        }
    }

    /// Tells an agent that has drained to exit.
    pub fn finish_draining(&mut self, id: AgentId) {
        if let AgentState::Draining(peer) = self.members[id.0].state {
            self.members[id.0].state = AgentState::Exiting(peer);
            self.cluster.send(peer, &ToAgent::Leave);
        }
    }

    /// The agent whose present process `peer` is.
    pub fn identify(&self, peer: Peer) -> Option<AgentId> {
        self.peers.get(&peer).copied()
    }

    /// The agent of this name.
    pub fn find(&self, name: &str) -> Result<AgentId, Error> {
        let found = self.members.iter().position(|member| member.name == name);
        found.map(AgentId).ok_or_else(|| {
            let names = Vec::from_iter(self.members.iter().map(|it| &*it.name)).join(", ");
            Error::Input(format!("the run has no agent `{name}`; it has {names}"))
        })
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
        if let Some(peer) = state.peer() {
            self.peers.remove(&peer);
            self.cluster.kill(peer);
        }
    }

    pub fn has_had_faults(&self) -> bool {
        self.members.iter().any(|member| member.failure.is_some())
    }

    /// Why a stage in which some agents are `excused` cannot go on, if it cannot. A required node
    /// must have an agent, though that need not take part in every stage.
    pub fn shortfall(&self, excluded: &BTreeMap<AgentId, String>) -> Option<String> {
        let all = (0..self.nodes.len()).map(|at| self.reasons(NodeId(at), excluded));
        if let Some(reasons) = all.collect::<Option<Vec<_>>>() {
            return Some(match self.has_had_faults() {
                true => format!("no agent is left ({})", reasons.join("; ")),
                false => format!("there is nothing to run on: {}", reasons.join("; ")),
            });
        }
        let mut required = (0..self.nodes.len()).filter(|&at| self.nodes[at].required);
        required.find_map(|at| {
            let reasons = self.reasons(NodeId(at), &BTreeMap::new())?;
            Some(
                match self.members.iter().any(|member| member.node.0 == at) {
                    true => format!(
                        "the required node {} has no agent left ({reasons})",
                        self.nodes[at].name
                    ),
                    false => format!("{reasons}; and it is required"),
                },
            )
        })
    }

    /// Why a node has no agent for a stage and will bring none, if that is so.
    fn reasons(&self, node: NodeId, excluded: &BTreeMap<AgentId, String>) -> Option<String> {
        let status = &self.statuses[node.0];
        if !(status.has_failed || (status.is_settled && !self.cluster.awaits(node))) {
            return None;
        }
        let members = (0..).map(AgentId).zip(&self.members);
        // One that never had a process does not keep its node alive once the others are gone.
        let has_used = (self.members.iter()).any(|member| member.node == node && !member.sits_out);
        let members = members.filter(|(_, member)| !(member.sits_out && has_used));
        let reason = |(id, member): (AgentId, &Member)| {
            let failure = member
                .failure
                .as_ref()
                .filter(|_| member.state.peer().is_none());
            Some(format!(
                "{}: {}",
                member.name,
                excluded.get(&id).or(failure)?
            ))
        };
        let mut reasons = (members
            .filter(|(_, member)| member.node == node)
            .map(reason))
        .collect::<Option<Vec<_>>>()?;
        reasons.extend(status.failure.clone());
        Some(reasons.join("; "))
    }
}
