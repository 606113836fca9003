//! Which agents and nodes are wanted, as that changes in a live run.

use hetmr_schemas::device::Device;
use hetmr_schemas::node::{Node, When};
use hetmr_schemas::plan::Plan;

use super::{Fleet, Member, NodeStatus};
use crate::Error;
use crate::context::Context;
use crate::dag::NodeId;
use crate::launch::{MachineId, select};
use crate::scheduler::AgentId;

impl Fleet {
    /// Whether an agent should have a process.
    pub fn is_wanted(&self, id: AgentId) -> bool {
        let is_drained = |it: &Member| {
            self.drained.contains(&it.name) || self.drained.contains(&self.nodes[it.node.0].name)
        };
        !self.members[id.0].is_retired
            && (self.drained.is_empty() || !self.group(id).any(is_drained))
    }

    /// An agent, and those whose GPUs it uses beside its own.
    fn group(&self, id: AgentId) -> impl Iterator<Item = &Member> {
        let own = &self.members[id.0];
        self.members.iter().filter(move |other| {
            other.capacity.machine == own.capacity.machine
                && (std::ptr::eq(*other, own) || own.companions.contains(&other.device))
        })
    }

    /// The GPUs that an agent may use only while they are idle.
    pub fn watched_gpus(&self, id: AgentId) -> Vec<String> {
        let uuid = |member: &Member| match (&member.device, member.when) {
            (Device::Gpu(gpu), When::Idle) => Some(gpu.uuid.clone()),
            _ => None,
        };
        self.group(id).filter_map(uuid).collect()
    }

    /// A GPU may not have the memory for two agents, so one waits for the one that it replaces.
    pub fn may_start(&self, id: AgentId) -> bool {
        let own = &self.members[id.0];
        let is_ahead =
            |it: &Member| it.is_retired && it.name == own.name && it.state.peer().is_some();
        matches!(own.device, Device::Cpu(_)) || !self.members.iter().any(is_ahead)
    }

    pub fn is_all_drained(&self) -> bool {
        let mut ids = (0..self.members.len()).filter(|&at| !self.members[at].sits_out);
        !self.drained.is_empty() && ids.all(|at| !self.is_wanted(AgentId(at)))
    }

    /// Drains or undrains the agent or node of this name, and gives the agents that this concerns.
    pub fn set_drained(&mut self, name: &str, is_drained: bool) -> Result<Vec<AgentId>, Error> {
        let nodes =
            (self.nodes.iter().zip(&self.statuses)).filter(|(_, status)| !status.is_released);
        let nodes = nodes.map(|(node, _)| node).chain(&self.new_nodes);
        let members =
            (self.members.iter()).filter(|it| !it.is_retired || it.state.peer().is_some());
        let mut names =
            Vec::from_iter(members.map(|it| &*it.name).chain(nodes.map(|it| &*it.name)));
        names.dedup();
        if !names.contains(&name) && !self.drained.contains(name) {
            return Err(Error::Input(format!(
                "the run has no agent or node `{name}`; it has {}",
                names.join(", ")
            )));
        }
        let is_named = |it: &Member| it.name == name || self.nodes[it.node.0].name == name;
        let ids = (0..self.members.len()).map(AgentId);
        let ids = Vec::from_iter(ids.filter(|&id| self.group(id).any(is_named)));
        if is_drained {
            self.drained.insert(name.into());
            return Ok(ids);
        }
        self.drained.remove(name);
        for member in ids.iter().map(|id| &self.members[id.0]) {
            // The node's other agents stay drained.
            if self.drained.remove(&self.nodes[member.node.0].name) {
                let others = self.members.iter().filter(|it| it.node == member.node);
                self.drained.extend(others.map(|it| it.name.clone()));
            }
            self.drained.remove(&member.name);
        }
        Ok(ids)
    }

    fn present_nodes(&self) -> impl Iterator<Item = usize> {
        (0..self.nodes.len()).filter(|&at| !self.statuses[at].is_removed)
    }

    /// The keys that `plan` has for a node, if the node can continue with its present machines.
    fn successor<'a>(&self, at: usize, plan: &'a Plan) -> Option<&'a Node> {
        let old = &self.nodes[at];
        let new = plan.nodes.iter().find(|new| new.name == old.name)?;
        let unchanged = Node {
            gpus: old.gpus.clone(),
            cpus: old.cpus,
            vars: old.vars.clone(),
            cwd: old.cwd.clone(),
            required: old.required,
            when: old.when,
            ..new.clone()
        };
        // Its machines were not asked for GPUs that it did not want.
        let lacks_gpus = old.gpus.is_none() && !new.gpus.is_none();
        (unchanged == *old && !lacks_gpus).then_some(new)
    }

    /// Fails if `plan` asks a machine for what it lacks, or leaves nothing to run on.
    pub fn check(&self, plan: &Plan) -> Result<(), String> {
        let mut kept = 0;
        for at in self.present_nodes() {
            let Some(node) = self.successor(at, plan) else {
                continue;
            };
            let mut machines = self
                .machines
                .values()
                .filter(|it| it.node.0 == at)
                .peekable();
            let mut is_useless = machines.peek().is_some();
            for machine in machines {
                let agents = select(node, &machine.prefix, &machine.hardware)?;
                let suits = |(_, device): &(_, Device)| {
                    let mut works = plan.stages().map(|stage| stage.problem.work());
                    works.any(|work| {
                        work.is_none_or(|it| hetmr_kernels::own::threads_on(it, device).is_ok())
                    })
                };
                is_useless &= !agents.iter().any(suits);
            }
            kept += usize::from(is_useless);
        }
        match kept == plan.nodes.len() {
            true => Err("nothing was applied, because that plan leaves no device to run on".into()),
            false => Ok(()),
        }
    }

    /// Retires the agents that `plan` no longer asks for, and adds those that it does. Gives notices.
    pub fn apply(&mut self, plan: &Plan, must_restart: bool) -> Vec<String> {
        for (name, problem) in &mut self.problems {
            if let Some(stage) = plan.stages().find(|stage| stage.name == name) {
                *problem = stage.problem.clone();
            }
        }
        let mut notices = Vec::new();
        for at in Vec::from_iter(self.present_nodes()) {
            let new = self.successor(at, plan);
            if new == Some(&self.nodes[at]) && !must_restart {
                continue;
            }
            let of_agents = |node: &Node| (node.vars.clone(), node.cwd.clone());
            let may_stay = !must_restart && new.map(of_agents) == Some(of_agents(&self.nodes[at]));
            match new {
                Some(new) => self.nodes[at] = new.clone(),
                None => (self.statuses[at].is_removed, self.nodes[at].required) = (true, false),
            }
            let members = self.members.iter_mut().filter(|it| it.node.0 == at);
            members.for_each(|member| member.is_retired |= !may_stay);
            let machines = self
                .machines
                .values()
                .filter(|it| it.node.0 == at && new.is_some());
            for machine in Vec::from_iter(machines.cloned()) {
                notices.extend(self.add_agents(&machine, false).err());
            }
        }
        let is_new = |new: &&Node| {
            self.present_nodes()
                .all(|at| self.nodes[at].name != new.name)
        };
        self.new_nodes = plan.nodes.iter().filter(is_new).cloned().collect();
        notices
    }

    /// Gives back the machines of the removed nodes whose agents have finished, and names those nodes.
    pub fn release_nodes(&mut self) -> Vec<NodeId> {
        let is_due = |&at: &usize| {
            let has_process = |it: &Member| it.node.0 == at && it.state.peer().is_some();
            let status = &self.statuses[at];
            status.is_removed && !status.is_released && !self.members.iter().any(has_process)
        };
        let nodes = Vec::from_iter((0..self.nodes.len()).filter(is_due).map(NodeId));
        for &node in &nodes {
            self.cluster.remove_node(node);
            self.fail_node(
                node,
                &format!("node {} was removed", self.nodes[node.0].name),
            );
            (
                self.statuses[node.0].is_settled,
                self.statuses[node.0].is_released,
            ) = (true, true);
        }
        nodes
    }

    /// Starts the nodes that a plan has added, and names them. One that replaces another waits for
    /// that, whose port or GPUs it may need.
    pub fn start_new_nodes(&mut self, context: &Context) -> Vec<String> {
        let mut known = self
            .nodes
            .iter()
            .zip(&self.statuses)
            .filter(|_| !self.new_nodes.is_empty());
        let in_use = Vec::from_iter(
            known
                .by_ref()
                .filter(|it| !it.1.is_released)
                .map(|it| it.0.name.clone()),
        );
        let due = Vec::from_iter(
            self.new_nodes
                .extract_if(.., |it| !in_use.contains(&it.name)),
        );
        for node in &due {
            self.cluster.add_node(node.clone(), context);
            // A mistake in the new plan must not end the run.
            self.nodes.push(Node {
                required: false,
                ..node.clone()
            });
            self.statuses.push(NodeStatus::default());
        }
        due.into_iter().map(|node| node.name).collect()
    }

    /// `plan` with every node that this leg has had, by id; or with `unique`, each name once.
    pub fn with_all_nodes(&self, plan: &Plan, unique: bool) -> Plan {
        let (mut nodes, mut seen) = (self.nodes.clone(), std::collections::BTreeSet::new());
        nodes.retain(|node| !unique || seen.insert(node.name.clone()));
        Plan {
            nodes,
            ..plan.clone()
        }
    }

    /// A machine is gone, or its time is nearly up.
    pub fn retire_machine(&mut self, machine: MachineId) {
        self.machines.remove(&machine);
        let members = self
            .members
            .iter_mut()
            .filter(|it| it.capacity.machine == machine);
        members.for_each(|member| member.is_retired = true);
    }
}
