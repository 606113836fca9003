//! The agents of a run and their processes: starting them, starting them again, and ending them.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use hetmr_agents::channel::Peer;
use hetmr_kernels::own;
use hetmr_schemas::device::Device;
use hetmr_schemas::node::Node;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::protocol::agent::ToAgent;

use super::Signals;
use crate::Error;
use crate::dag::NodeId;
use crate::launch::{self, Found, Launcher, Report, Setting, SiteId};
use crate::schedule::AgentId;
use crate::voice::{notice, say};
use crate::words::in_stage;

/// An agent is started again this many times in a row, and then set aside.
const RESTARTS_MAX: u32 = 3;
/// A process that has worked for this long has broken the row.
const HEALTHY_SECONDS: f64 = 10.0;

/// One agent.
pub struct Member {
    pub name: String,
    pub node: NodeId,
    pub device: Device,
    /// Agents with one number have one model of device.
    pub model: usize,
    site: SiteId,
    /// None while it is set aside.
    process: Option<Peer>,
    /// Whether its present process can be given a job.
    pub has_greeted: bool,
    pub is_draining: bool,
    /// Whether it has been told to leave, having drained.
    pub is_leaving: bool,
    /// The time that its present process has spent on answers that counted.
    pub worked_seconds: f64,
    failures: u32,
    /// Why it last failed.
    failure: Option<String>,
    /// Why a segment last failed on it.
    pub stumble: String,
}

/// How far a node has come with bringing machines.
#[derive(Clone, Default)]
struct Prospect {
    is_settled: bool,
    /// Why it will bring no more, or why one that it brought has no agent.
    barren: Option<String>,
    is_spent: bool,
}

pub struct Fleet {
    pub launcher: Launcher,
    /// Whether agents are named after their machine's number, and not its name.
    pub hides_machines: bool,
    nodes: Vec<Node>,
    prospects: Vec<Prospect>,
    /// By id.
    pub members: Vec<Member>,
    peers: BTreeMap<Peer, AgentId>,
    /// Reports that came while the first nodes were mustered.
    backlog: VecDeque<Report>,
}

impl Fleet {
    /// Sets out for `nodes`.
    pub fn new(nodes: &[Node], setting: Setting, signals: &Signals) -> Result<Self, Error> {
        Ok(Self {
            launcher: Launcher::new(nodes, setting, signals.waker.clone())?,
            hides_machines: false,
            nodes: nodes.into(),
            prospects: vec![Prospect::default(); nodes.len()],
            members: Vec::new(),
            peers: BTreeMap::new(),
            backlog: VecDeque::new(),
        })
    }

    /// Starts the agents of the nodes that are plainly this machine or are required, so that what
    /// is not there is refused before any work. Gives what the user should know.
    pub fn muster(&mut self, signals: &Signals) -> Result<Vec<String>, Error> {
        let first: Vec<_> = (self.nodes.iter())
            .map(|node| node.is_plain() || node.required)
            .collect();
        let (mut notices, mut machines) = (Vec::new(), BTreeMap::new());
        while (first.iter().zip(&self.prospects))
            .any(|(is_first, prospect)| *is_first && !prospect.is_settled)
        {
            if let Some(stop) = signals.stop() {
                return Err(Error::Stopped(stop.exit()));
            }
            match self.launcher.next()? {
                Some(Report::Found(found)) if first[found.node.0] => {
                    drop(machines.insert((found.node, found.site), found))
                }
                Some(Report::Settled(node)) if first[node.0] => self.settle(node),
                Some(Report::Spent(node, reason)) if first[node.0] => {
                    self.spend(node, &reason);
                    notices.push(reason);
                }
                Some(Report::Notice(text)) => notices.push(text),
                Some(report) => self.backlog.push_back(report),
                None => self.launcher.wait(Duration::from_secs(1))?,
            }
        }
        for found in machines.values() {
            notices.extend(self.enrol(found).map_err(Error::Input)?.1);
        }
        let shortfall = self
            .shortfall(&BTreeMap::new())
            .filter(|_| !self.nodes.is_empty());
        let Some(shortfall) = shortfall else {
            return Ok(notices);
        };
        let untold = notices.iter().filter(|text| !shortfall.contains(*text));
        untold.for_each(|text| say(&notice(text)));
        Err(Error::Input(shortfall))
    }

    /// Fails now, and not after days of the stages before it, if no device suits a stage. That is
    /// known only where every node is this machine.
    pub fn check_later_stages(
        &self,
        plan: &Plan,
        has_ended: impl Fn(&str) -> bool,
    ) -> Result<(), Error> {
        if self.members.is_empty() || !self.nodes.iter().all(Node::is_plain) {
            return Ok(());
        }
        for stage in
            (plan.stages()).filter(|stage| !stage.needs.is_empty() && !has_ended(stage.name))
        {
            let excuse = |member: &Member| {
                let why = own::admit(stage.problem.work()?, &member.device).err()?;
                Some(format!("{}: {why}", member.name))
            };
            if let Some(excuses) = self.members.iter().map(excuse).collect::<Option<Vec<_>>>() {
                let reason = format!("there is nothing to run on: {}", excuses.join("; "));
                return Err(Error::Input(in_stage(stage.name, &reason)));
            }
        }
        Ok(())
    }

    /// Returns when there may be a report, a signal has come or `patience` is over.
    pub fn wait(&mut self, patience: Duration) -> Result<(), Error> {
        if self.backlog.is_empty() {
            self.launcher.wait(patience)?;
        }
        Ok(())
    }

    /// The next thing that has happened.
    pub fn next(&mut self) -> Result<Option<Report>, Error> {
        match self.backlog.pop_front() {
            Some(report) => Ok(Some(report)),
            None => self.launcher.next(),
        }
    }

    /// Starts an agent for each device that a machine's node asks for. Gives them, and what the
    /// user should know.
    pub fn enrol(&mut self, found: &Found) -> Result<(Vec<AgentId>, Vec<String>), String> {
        let node = &self.nodes[found.node.0].name;
        let prefix = &match self.hides_machines && found.prefix != *node {
            true => format!("{node}-{}", found.site.0),
            false => found.prefix.clone(),
        };
        let (survey, prospect) = (&found.hardware, &mut self.prospects[found.node.0]);
        let agents = launch::select(&self.nodes[found.node.0], prefix, survey)
            .inspect_err(|why| prospect.barren = Some(why.clone()))?;
        let upshot = match survey.gpus.is_empty() {
            true => "runs on its CPUs alone",
            false => "leaves out a GPU",
        };
        let notice = |why| format!("node {prefix} {upshot}: {why}");
        let mut notices: Vec<_> = survey.notices.iter().map(notice).collect();
        if agents.is_empty() {
            // Only `cpus: none` leaves no agent. An earlier `--set` may have stored it in the run.
            let mut why = format!(
                "node {prefix} has `cpus: none` and no GPU; to use its CPUs, add \
                 `--set nodes.{node}.cpus=auto`"
            );
            if !survey.notices.is_empty() {
                why += &format!(" (if it should have a GPU: {})", survey.notices.join("; "));
            }
            notices = vec![prospect.barren.insert(why).clone()];
        }
        let mut ids = Vec::new();
        for (name, device) in agents {
            let has_model = |member: &Member| member.device.model() == device.model();
            let member = Member {
                model: self
                    .members
                    .iter()
                    .position(has_model)
                    .unwrap_or(self.members.len()),
                name,
                node: found.node,
                device,
                site: found.site,
                process: None,
                has_greeted: false,
                is_draining: false,
                is_leaving: false,
                worked_seconds: 0.0,
                failures: 0,
                failure: None,
                stumble: String::new(),
            };
            // An agent whose machine has come back keeps its id.
            let id = AgentId(
                (self.members.iter().position(|old| old.name == member.name))
                    .unwrap_or(self.members.len()),
            );
            match self.members.get(id.0) {
                Some(_) => {
                    self.dismiss(id);
                    self.members[id.0] = member;
                }
                None => self.members.push(member),
            }
            (self.start(id))
                .map_err(|error| format!("cannot start {}: {error}", self.members[id.0].name))?;
            ids.push(id);
        }
        Ok((ids, notices))
    }

    fn start(&mut self, id: AgentId) -> std::io::Result<()> {
        let member = &mut self.members[id.0];
        let peer = self.launcher.start(member.site)?;
        self.peers.insert(peer, id);
        (member.process, member.has_greeted) = (Some(peer), false);
        Ok(())
    }

    pub fn settle(&mut self, node: NodeId) {
        self.prospects[node.0].is_settled = true;
    }

    pub fn spend(&mut self, node: NodeId, reason: &str) {
        let prospect = &mut self.prospects[node.0];
        (prospect.is_spent, prospect.barren) = (true, Some(reason.into()));
    }

    /// The nodes that a barrier need wait for no longer.
    pub fn settled(&self) -> impl Iterator<Item = NodeId> {
        (0..self.nodes.len())
            .filter(|&at| self.prospects[at].is_settled)
            .map(NodeId)
    }

    /// The agent whose present process `peer` is.
    pub fn identify(&self, peer: Peer) -> Option<AgentId> {
        self.peers.get(&peer).copied()
    }

    /// The agents that have a process.
    pub fn active(&self) -> impl Iterator<Item = AgentId> {
        (0..self.members.len())
            .filter(|&at| self.members[at].process.is_some())
            .map(AgentId)
    }

    /// Those on one machine.
    pub fn at(&self, site: SiteId) -> Vec<AgentId> {
        self.active()
            .filter(|id| self.members[id.0].site == site)
            .collect()
    }

    pub fn send(&mut self, id: AgentId, message: &ToAgent) {
        if let Some(peer) = self.members[id.0].process {
            self.launcher.send(peer, message);
        }
    }

    /// Ends an agent's process, and says whether it has been given another.
    pub fn fail(&mut self, id: AgentId, reason: &str, may_restart: bool) -> bool {
        self.set_aside(id, reason);
        let member = &mut self.members[id.0];
        let was_healthy = std::mem::take(&mut member.worked_seconds) >= HEALTHY_SECONDS;
        member.failures = if was_healthy { 1 } else { member.failures + 1 };
        may_restart && member.failures <= RESTARTS_MAX && self.start(id).is_ok()
    }

    /// Forgets an agent's failures so far.
    pub fn pardon(&mut self, id: AgentId) {
        self.members[id.0].failures = 0;
    }

    pub fn set_aside(&mut self, id: AgentId, reason: &str) {
        self.dismiss(id);
        self.members[id.0].failure = Some(reason.into());
    }

    /// Ends an agent's process.
    pub fn dismiss(&mut self, id: AgentId) {
        if let Some(peer) = self.members[id.0].process.take() {
            self.peers.remove(&peer);
            self.launcher.kill(peer);
        }
    }

    pub fn has_had_faults(&self) -> bool {
        self.members.iter().any(|member| member.failure.is_some())
    }

    /// Why a stage in which some agents are `excused` cannot go on, if it cannot. A required node
    /// must have an agent, but that may sit a stage out.
    pub fn shortfall(&self, excused: &BTreeMap<AgentId, String>) -> Option<String> {
        let all = (0..self.nodes.len()).map(|at| self.causes(NodeId(at), excused));
        if let Some(causes) = all.collect::<Option<Vec<_>>>() {
            return Some(match self.has_had_faults() {
                true => format!("no agent is left ({})", causes.join("; ")),
                false => format!("there is nothing to run on: {}", causes.join("; ")),
            });
        }
        let mut required = (0..self.nodes.len()).filter(|&at| self.nodes[at].required);
        required.find_map(|at| {
            let causes = self.causes(NodeId(at), &BTreeMap::new())?;
            Some(
                match self.members.iter().any(|member| member.node.0 == at) {
                    true => format!(
                        "the required node {} has no agent left ({causes})",
                        self.nodes[at].name
                    ),
                    false => format!("{causes}; and it is required"),
                },
            )
        })
    }

    /// Why a node has no agent for a stage and will bring none, if that is so.
    fn causes(&self, node: NodeId, excused: &BTreeMap<AgentId, String>) -> Option<String> {
        let prospect = &self.prospects[node.0];
        if !(prospect.is_spent || (prospect.is_settled && !self.launcher.awaits(node))) {
            return None;
        }
        let members = (0..).map(AgentId).zip(&self.members);
        let cause = |(id, member): (AgentId, &Member)| {
            let failure = member.failure.as_ref().filter(|_| member.process.is_none());
            Some(format!(
                "{}: {}",
                member.name,
                excused.get(&id).or(failure)?
            ))
        };
        let mut causes = (members.filter(|(_, member)| member.node == node).map(cause))
            .collect::<Option<Vec<_>>>()?;
        causes.extend(prospect.barren.clone());
        Some(causes.join("; "))
    }
}
