//! Which agents a machine gets, and what each may use of it.

use hetmr_schemas::device::Device;
use hetmr_schemas::node::Node;
use hetmr_schemas::problem::Problem;
use hetmr_schemas::protocol::agent::Allotment;

use super::{AgentState, Fleet, Member};
use crate::launch::{self, MachineInfo};
use crate::run::allot::{Capacity, allot};
use crate::scheduler::AgentId;

impl Fleet {
    /// Starts an agent for each device that a machine's node asks for. Gives them, and what the
    /// user should know.
    pub fn add_machine(
        &mut self,
        found: &MachineInfo,
    ) -> Result<(Vec<AgentId>, Vec<String>), String> {
        if self.statuses[found.node.0].is_removed {
            return Ok(Default::default());
        }
        self.machines.insert(found.id, found.clone());
        let (ids, notices) = self.add_agents(found, true)?;
        for &id in &ids {
            if self.members[id.0].state == AgentState::Paused && self.is_wanted(id) {
                (self.start(id)).map_err(|error| {
                    format!("cannot start {}: {error}", self.members[id.0].name)
                })?;
            }
        }
        Ok((ids, notices))
    }

    /// Gives a machine the agents that its node asks for, and starts none. Unless it `has_arrived`
    /// just now, those that it already has continue, and any others are retired.
    pub(super) fn add_agents(
        &mut self,
        found: &MachineInfo,
        has_arrived: bool,
    ) -> Result<(Vec<AgentId>, Vec<String>), String> {
        let (node, when) = (
            &self.nodes[found.node.0].name,
            self.nodes[found.node.0].when,
        );
        let prefix = &match self.hides_machines && found.prefix != *node {
            true => format!("{node}-{}", found.id.0),
            false => found.prefix.clone(),
        };
        let (hardware, status) = (&found.hardware, &mut self.statuses[found.node.0]);
        let mut agents = launch::select(&self.nodes[found.node.0], prefix, hardware)
            .inspect_err(|why| status.failure = Some(why.clone()))?;
        let mut notices = launch::unused(&self.nodes[found.node.0], prefix, hardware, &agents);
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
            notices.drain(..hardware.notices.len());
            notices.push(status.failure.insert(why).clone());
        }
        let is_present =
            |it: &&mut Member| !has_arrived && !it.is_retired && it.capacity.machine == found.id;
        for member in self.members.iter_mut().filter(is_present) {
            let may_stay = !member.sits_out
                && (member.when == when || matches!(member.device, Device::Cpu(_)));
            let same = agents
                .iter()
                .position(|(name, device)| (name, device) == (&member.name, &member.device));
            member.is_retired = same
                .filter(|_| may_stay)
                .map(|at| agents.remove(at))
                .is_none();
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
                companions: Vec::new(),
                when,
                is_retired: false,
                has_yielded: false,
                state: AgentState::Paused,
                running: Vec::new(),
                worked_seconds: 0.0,
                failures: 0,
                failure: None,
                segment_error: String::new(),
                building: None,
                idle_reason: None,
            };
            // An agent whose machine has come back keeps its id.
            let is_same =
                |old: &Member| has_arrived && (old.node, &old.name) == (member.node, &member.name);
            let id = AgentId(
                self.members
                    .iter()
                    .rposition(is_same)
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
            let allotments = self
                .problems
                .iter()
                .filter_map(|it| self.allotment(&it.1, id).ok());
            let (allotments, member) = (Vec::from_iter(allotments), &mut self.members[id.0]);
            if allotments.is_empty() {
                (member.sits_out, member.state) = (true, AgentState::Stopped);
            }
            member.companions = allotments
                .into_iter()
                .flat_map(|it| it.companions)
                .collect();
        }
        Ok((ids, notices))
    }

    /// An agent's part of its machine in a stage, or why it sits out. That is empty if its GPU
    /// serves another agent.
    pub fn allotment(&self, problem: &Problem, id: AgentId) -> Result<Allotment, String> {
        let place = |it: &Member| (!self.nodes[it.node.0].is_here()).then_some(it.capacity.machine);
        let own = &self.members[id.0];
        let is_beside =
            |other: &&Member| place(other) == place(own) && (own.is_retired || !other.is_retired);
        let agents = self.members.iter().filter(is_beside);
        let agents = Vec::from_iter(agents.map(|member| (&member.device, member.capacity)));
        allot(problem.work(), &agents)
            .swap_remove(self.members[..id.0].iter().filter(is_beside).count())
    }
}
