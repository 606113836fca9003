//! How far a run has come, for its client.

use hetmr_schemas::dag::Phase;

use super::Driver;
use crate::scheduler::AgentId;
use crate::{AgentProgress, Progress};

impl Driver<'_> {
    pub(super) fn progress(&self, now: f64) -> Progress {
        let (segments, segments_done) = self.store.run().segments();
        let members = (0..).map(AgentId).zip(&self.fleet.members);
        let agents = Vec::from_iter(members.map(|(id, member)| {
            let stages = || (self.open.values()).filter_map(|open| open.scheduler.standing(id));
            AgentProgress {
                name: member.name.clone(),
                device: member.device.clone(),
                phase: stages().map(|(phase, _)| phase).max(),
                segments_done: self.store.run().work_of(&member.name).0,
                segments_left: stages().map(|(_, left)| left).fold(0, u64::saturating_add),
            }
        }));
        Progress {
            seconds: now,
            phase: (agents.iter().filter_map(|it| it.phase).max()).unwrap_or(Phase::Launch),
            segments,
            segments_done,
            left_seconds: self.finish_seconds().map(|finish| (finish - now).max(0.0)),
            has_more_stages: self.has_more_stages(),
            agents,
        }
    }

    /// When the open stages should end.
    pub(super) fn finish_seconds(&self) -> Option<f64> {
        let forecasts = self.open.values().filter_map(|open| open.finish_seconds);
        forecasts.reduce(f64::max)
    }

    pub(super) fn has_more_stages(&self) -> bool {
        let stages = self.project.plan.stages();
        stages.filter(|stage| !self.has_ended(stage.name)).count() > self.open.len()
    }
}
