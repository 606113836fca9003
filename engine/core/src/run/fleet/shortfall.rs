//! Whether enough agents are left for a stage to continue.

use std::collections::BTreeMap;

use super::{AgentState, Fleet, Member};
use crate::dag::NodeId;
use crate::scheduler::AgentId;

impl Fleet {
    pub fn has_had_faults(&self) -> bool {
        self.members.iter().any(|member| member.failure.is_some())
    }

    /// Why a stage in which some agents are `excused` cannot continue, if it cannot. A required node
    /// must have an agent, though that need not take part in every stage.
    pub fn shortfall(&self, excluded: &BTreeMap<AgentId, String>) -> Option<String> {
        let all = (0..self.nodes.len()).map(|at| self.reasons(NodeId(at), excluded));
        if let Some(reasons) = all
            .collect::<Option<Vec<_>>>()
            .filter(|_| self.new_nodes.is_empty())
        {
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
                .filter(|_| member.state == AgentState::Stopped);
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
