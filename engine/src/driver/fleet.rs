//! The agents of a run and their processes: starting them, starting them again, and ending them.

use std::collections::BTreeMap;
use std::time::Duration;

use hetmr_agents::channel::Peer;
use hetmr_schemas::device::Device;
use hetmr_schemas::node::Node;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::wire::{Job, ToAgent};

use super::Signals;
use crate::Error;
use crate::dag::NodeId;
use crate::launch::{self, Launcher, Report, Setting, SiteId};
use crate::schedule::AgentId;

/// An agent is started again this many times in a row, and then set aside.
const RESTARTS_MAX: u32 = 3;
/// A process that has worked for this long has broken the row.
const HEALTHY_SECONDS: f64 = 10.0;

/// One agent.
pub struct Member {
    pub name: String,
    pub node: NodeId,
    pub device: Device,
    /// None once it is set aside.
    process: Option<Peer>,
    site: SiteId,
    /// The time that its present process has spent on answers that counted.
    worked_seconds: f64,
    failures: u32,
    /// Why it last failed.
    pub failure: Option<String>,
}

pub struct Fleet {
    pub launcher: Launcher,
    nodes: Vec<Node>,
    job: Job,
    /// By id.
    pub members: Vec<Member>,
    peers: BTreeMap<Peer, AgentId>,
}

impl Fleet {
    /// A fleet with no agents.
    pub fn new(plan: &Plan, job: Job, signals: &Signals) -> Result<Self, Error> {
        Ok(Self {
            launcher: Launcher::new(&plan.nodes, Setting::default(), signals.bell.clone())?,
            nodes: plan.nodes.clone(),
            job,
            members: Vec::new(),
            peers: BTreeMap::new(),
        })
    }

    /// Starts an agent for each device that the plan asks for. Gives what the user should know.
    pub fn muster(&mut self, signals: &Signals) -> Result<Vec<String>, Error> {
        let mut notices = Vec::new();
        let mut scouted = BTreeMap::new();
        while scouted.len() < self.nodes.len() {
            if let Some(stop) = signals.stop() {
                return Err(Error::Stopped(stop.exit()));
            }
            match self.launcher.next()? {
                Some(Report::Found(found)) => drop(scouted.insert(found.node.0, Ok(found))),
                Some(Report::Spent(node, reason)) => drop(scouted.insert(node.0, Err(reason))),
                Some(Report::Notice(text)) => notices.push(text),
                Some(_) => {}
                None => self.launcher.wait(Duration::from_secs(1))?,
            }
        }
        for (at, outcome) in scouted {
            let node = self.nodes[at].clone();
            let told = notices.len();
            let members = self.members.len();
            match outcome {
                Err(reason) => notices.push(reason),
                Ok(found) => {
                    let survey = found.survey;
                    let agents =
                        launch::select(&node, &found.prefix, &survey).map_err(Error::Input)?;
                    let upshot = match (agents.is_empty(), survey.gpus.is_empty()) {
                        (true, _) => "has no device",
                        (false, true) => "runs on its CPUs alone",
                        (false, false) => "leaves out a GPU",
                    };
                    notices.extend(
                        survey
                            .notices
                            .iter()
                            .map(|why| format!("node {} {upshot}: {why}", node.name)),
                    );
                    self.enrol(NodeId(at), agents, found.site)?;
                }
            }
            if node.required && self.members.len() == members {
                return Err(Error::Input(format!(
                    "{}; and it is required",
                    notices[told..].join("; ")
                )));
            }
        }
        if self.members.is_empty() {
            return Err(Error::Input(format!(
                "there is nothing to run on: {}",
                notices.join("; ")
            )));
        }
        Ok(notices)
    }

    fn enrol(
        &mut self,
        node: NodeId,
        agents: Vec<(String, Device)>,
        site: SiteId,
    ) -> Result<(), Error> {
        for (name, device) in agents {
            let id = AgentId(self.members.len());
            self.members.push(Member {
                name,
                node,
                device,
                process: None,
                site,
                worked_seconds: 0.0,
                failures: 0,
                failure: None,
            });
            self.start(id).map_err(|error| {
                Error::Input(format!("cannot start {}: {error}", self.members[id.0].name))
            })?;
        }
        Ok(())
    }

    fn start(&mut self, id: AgentId) -> std::io::Result<()> {
        let peer = self.launcher.start(self.members[id.0].site)?;
        self.peers.insert(peer, id);
        self.members[id.0].process = Some(peer);
        Ok(())
    }

    /// The agent whose present process `peer` is.
    pub fn identify(&self, peer: Peer) -> Option<AgentId> {
        self.peers.get(&peer).copied()
    }

    /// Tells an agent that has greeted what its device and its job are.
    pub fn open(&mut self, id: AgentId) {
        let (device, job) = (
            self.members[id.0].device.clone(),
            Box::new(self.job.clone()),
        );
        self.send(id, &ToAgent::Open { device, job });
    }

    pub fn send(&mut self, id: AgentId, message: &ToAgent) {
        if let Some(peer) = self.members[id.0].process {
            self.launcher.send(peer, message);
        }
    }

    pub fn note_work(&mut self, id: AgentId, seconds: f64) {
        self.members[id.0].worked_seconds += seconds;
    }

    /// Ends an agent's process, and says whether it has been given another.
    pub fn fail(&mut self, id: AgentId, reason: &str) -> bool {
        self.dismiss(id);
        let member = &mut self.members[id.0];
        let was_healthy = std::mem::take(&mut member.worked_seconds) >= HEALTHY_SECONDS;
        member.failures = if was_healthy { 1 } else { member.failures + 1 };
        member.failure = Some(reason.into());
        member.failures <= RESTARTS_MAX && self.start(id).is_ok()
    }

    /// Ends an agent's process.
    pub fn dismiss(&mut self, id: AgentId) {
        if let Some(peer) = self.members[id.0].process.take() {
            self.peers.remove(&peer);
            self.launcher.kill(peer);
        }
    }

    /// The agents that have a process.
    pub fn active(&self) -> impl Iterator<Item = AgentId> {
        self.peers.values().copied()
    }

    /// Why the run cannot go on with the agents that are left, if it cannot.
    pub fn shortfall(&self) -> Option<String> {
        let causes = |node: Option<usize>| {
            let members = self
                .members
                .iter()
                .filter(move |member| node.is_none_or(|at| member.node.0 == at));
            let gone = |member: &Member| {
                let reason = member
                    .failure
                    .as_ref()
                    .filter(|_| member.process.is_none())?;
                Some(format!("{}: {reason}", member.name))
            };
            Some(members.map(gone).collect::<Option<Vec<_>>>()?.join("; "))
        };
        if let Some(causes) = causes(None) {
            return Some(format!("no agent is left ({causes})"));
        }
        let mut required = self
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| node.required);
        required.find_map(|(at, node)| {
            Some(format!(
                "the required node {} has no agent left ({})",
                node.name,
                causes(Some(at))?
            ))
        })
    }
}
