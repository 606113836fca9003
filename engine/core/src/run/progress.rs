//! How far a run has come, for its client.

use hetmr_schemas::dag::Phase;
use hetmr_schemas::event::{AgentProgress, AgentStatus, Progress, RunningSegment};

use super::Driver;
use super::stage::Open;
use crate::scheduler::{self, AgentId, Forecast};

/// A run may have tens of thousands of lanes.
const RUNNING_MAX: usize = 4096;

impl Driver<'_> {
    pub(super) fn progress(&self, now: f64) -> Progress {
        let (segments, segments_done) = self.store.run().segments();
        let members = (0..).map(AgentId).zip(&self.fleet.members);
        let members = members.filter(|(_, it)| {
            !(it.sits_out || (it.is_retired && it.state.status() == AgentStatus::Stopped))
        });
        let agents = Vec::from_iter(members.map(|(id, member)| {
            let stages = || (self.open.values()).filter_map(|open| open.scheduler.standing(id));
            let is_cut_off = self.open.values().any(|open| open.scheduler.is_cut_off(id));
            AgentProgress {
                name: member.name.clone(),
                device: member.device.clone(),
                status: member.state.status(),
                note: (is_cut_off.then(|| "not answering".into())).or(member.building.clone()),
                phase: stages().map(|(phase, _)| phase).max(),
                segments_done: self.store.run().work_of(&member.name).0,
                segments_left: stages().map(|(_, left)| left).fold(0, u64::saturating_add),
            }
        }));
        let (forecast, left) = (self.forecast(), |at: f64| (at - now).max(0.0));
        let running = self.running(now);
        // The scheduler knows the lease, and the agent knows which of its segments it is on.
        let overdue = |open| {
            let guess = self.describe(open, open.scheduler.overdue()?);
            let is_same = |it: &&RunningSegment| it.agent == guess.agent && it.stage == guess.stage;
            Some(running.iter().find(is_same).cloned().unwrap_or(guess))
        };
        Progress {
            seconds: now,
            phase: (agents.iter().filter_map(|it| it.phase).max()).unwrap_or(Phase::Launch),
            segments,
            segments_done,
            left_seconds: forecast.map(|it| left(it.finish_seconds)),
            left_range_seconds: forecast.map(|it| it.range().map(left)),
            overdue: self.open.values().find_map(overdue),
            has_more_stages: self.has_more_stages(),
            agents,
            running,
        }
    }

    /// As the agents report them. The scheduler knows only which leases are out.
    fn running(&self, now: f64) -> Vec<RunningSegment> {
        let members = self.fleet.members.iter();
        let mut all = Vec::from_iter(
            members.flat_map(|it| it.running.iter().map(move |segment| (it, segment))),
        );
        all.sort_by(|x, y| x.1.2.total_cmp(&y.1.2));
        let named = all
            .into_iter()
            .filter_map(|(member, &(stage, segment, began))| {
                let open = (self.open.get(&stage)).filter(|it| segment < it.job.shape.segments)?;
                Some(open.name_segment(segment, &member.name, now - began))
            });
        named.take(RUNNING_MAX).collect()
    }

    /// Names a running segment as users know it.
    pub(super) fn describe(
        &self,
        open: &Open,
        running: scheduler::RunningSegment,
    ) -> RunningSegment {
        let segment = open.job.order.segment(&open.job.shape, running.position);
        open.name_segment(
            segment,
            &self.fleet.members[running.agent.0].name,
            running.seconds,
        )
    }

    /// When the open stages should end, once each has a forecast.
    pub(super) fn forecast(&self) -> Option<Forecast> {
        let forecasts: Option<Vec<_>> = self.open.values().map(|open| open.forecast).collect();
        forecasts?.into_iter().reduce(|x, y| Forecast {
            finish_seconds: x.finish_seconds.max(y.finish_seconds),
            earliest_seconds: x.earliest_seconds.max(y.earliest_seconds),
            latest_seconds: x.latest_seconds.max(y.latest_seconds),
        })
    }

    pub(super) fn has_more_stages(&self) -> bool {
        let stages = self.project.plan.stages();
        stages.filter(|stage| !self.has_ended(stage.name)).count() > self.open.len()
    }
}

impl Open<'_> {
    fn name_segment(&self, segment: u64, agent: &str, seconds: f64) -> RunningSegment {
        let (item_number, item) = self.workload.first_item(segment);
        RunningSegment {
            stage: self.stage.name.into(),
            segment,
            item_number,
            item,
            agent: agent.into(),
            seconds,
        }
    }
}
