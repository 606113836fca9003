//! A stored run at a glance.

use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::plan::{Plan, StageRef};
use hetmr_schemas::run::{RunRecord, StageRecord, Status};
use hetmr_schemas::summary::{AgentSummary, StageSummary, Summary};

use super::Stored;
use super::journal::Tally;
use crate::plan::expect;

const FAILURES_MAX: usize = 100;

impl Stored {
    /// The run at a glance, with its results held against `plan`'s `expect`.
    pub fn summary(&self, plan: Option<&Plan>) -> Summary {
        let RunRecord { status, legs, .. } = &self.record;
        let result = self.result.clone().filter(|_| *status == Status::Complete);
        let last = legs.last();
        let wall_seconds = legs.iter().fold(0.0, |sum, leg| sum + leg.wall_seconds);
        let (segments, segments_done) = self.segments();
        let unneeded = self
            .tallies
            .values()
            .map(Tally::unneeded_segments)
            .fold(0, u64::saturating_add);
        let lists_items = |it: StageRef| {
            it.problem
                .work()
                .is_some_and(|it| it.cache || it.table.is_some())
        };
        let none_yet = plan
            .is_some_and(|it| it.stages().any(lists_items))
            .then_some((0u64, 0u64));
        let items = (self
            .tallies
            .values()
            .filter_map(|tally| tally.items)
            .chain(none_yet))
        .reduce(|x, y| (x.0.saturating_add(y.0), x.1.saturating_add(y.1)));
        let failures = self
            .tallies
            .values()
            .flat_map(|tally| tally.failed.values());
        let mut first_failures: Vec<_> = failures.clone().collect();
        first_failures.sort_by_key(|failure| (&failure.stage, failure.segment));
        let named = (self.record.stages.iter()).filter(|stage| !stage.header.stage.is_empty());
        Summary {
            version: FORMAT_VERSION,
            name: self.record.name.clone(),
            status: *status,
            reason: last.and_then(|leg| leg.ending.clone()),
            run_dir: self.dir.to_string(),
            digest: self.record.digest.clone().filter(|_| result.is_some()),
            mismatches: plan.map_or(Vec::new(), |plan| self.mismatches(plan)),
            result,
            mixed: self.record.mixed,
            segments: segments.saturating_sub(unneeded),
            segments_done: segments_done.saturating_sub(unneeded),
            items_reused: items.map(|it| it.0),
            items_computed: items.map(|it| it.1),
            segments_failed: failures.count() as u64,
            failures: first_failures
                .into_iter()
                .take(FAILURES_MAX)
                .cloned()
                .collect(),
            stages: named.map(|stage| self.stage_summary(stage)).collect(),
            wall_seconds,
            predicted_seconds: last
                .and_then(|leg| Some(wall_seconds - leg.wall_seconds + leg.predicted_seconds?)),
            left_seconds: last.and_then(|leg| leg.left_seconds),
            predicted_range_seconds: last.and_then(|leg| {
                let before = wall_seconds - leg.wall_seconds;
                Some(leg.predicted_range_seconds?.map(|it| before + it))
            }),
            left_range_seconds: last.and_then(|leg| leg.left_range_seconds),
            agents: self.agents(),
            running: Vec::new(),
        }
    }

    fn mismatches(&self, plan: &Plan) -> Vec<String> {
        let of_stage = |stage: StageRef| {
            let result = self.stage(stage.name)?.result.as_ref()?;
            Some(expect::mismatches(stage, result, plan.tolerance))
        };
        plan.stages().filter_map(of_stage).flatten().collect()
    }

    fn stage_summary(&self, stage: &StageRecord) -> StageSummary {
        let tally = self.tally(&stage.header.stage);
        StageSummary {
            name: stage.header.stage.clone(),
            segments: stage
                .header
                .shape
                .segments
                .saturating_sub(tally.unneeded_segments()),
            segments_done: tally.counted.len() - tally.unneeded_segments(),
            result: stage.result.clone(),
        }
    }

    fn agents(&self) -> Vec<AgentSummary> {
        let mut agents: Vec<AgentSummary> = Vec::new();
        for agent in self.record.legs.iter().flat_map(|leg| &leg.agents) {
            let (segments, busy_seconds) = self.work_of(&agent.name);
            // Each stage has a fit of its own, and a later one's start is not the agent's start-up.
            let is_lone = agent.stage.is_empty();
            let mut summary = AgentSummary {
                name: agent.name.clone(),
                node: agent.node.clone(),
                device: agent.device.to_string(),
                segments,
                busy_seconds,
                startup_seconds: agent.ready_seconds.filter(|_| is_lone).unwrap_or(0.0),
                fit: agent.fit.filter(|_| is_lone),
            };
            match agents.iter_mut().find(|earlier| earlier.name == agent.name) {
                Some(earlier) => {
                    summary.fit = summary.fit.or(earlier.fit);
                    summary.startup_seconds += earlier.startup_seconds;
                    *earlier = summary;
                }
                None => agents.push(summary),
            }
        }
        agents
    }
}
