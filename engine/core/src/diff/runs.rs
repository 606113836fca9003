//! What only two runs can be compared in: results, devices, fits, shares and times.

use std::collections::BTreeMap;

use hetmr_schemas::diff::{AgentFacts, Names, Pair, RunFacts, Runs};
use hetmr_schemas::run::Status;

use super::Ignore;
use super::answer::Comparison;
use super::side::Side;
use crate::store::Stored;

/// None unless both sides are runs.
pub fn compare(sides: &Pair<Side>, ignore: &Ignore, notices: &mut Vec<String>) -> Option<Runs> {
    let runs = Pair {
        before: sides.before.run.as_ref()?,
        after: sides.after.run.as_ref()?,
    };
    let Pair { before, after } = runs.map(|run| facts(run));
    let mut compared = Runs {
        same_answer: None,
        same_outputs: None,
        results: Vec::new(),
        outputs: Names::default(),
        before,
        after,
    };
    if [compared.before.status, compared.after.status] == [Status::Complete; 2] {
        let comparison = Comparison::of(runs, sides.before.plan.as_ref()?.tolerance, ignore);
        compared.same_answer = Some(comparison.same_result());
        compared.same_outputs = Some(comparison.outputs.is_empty());
        (compared.results, compared.outputs) = (comparison.fields, comparison.outputs);
        notices.extend(comparison.notices);
    }
    Some(compared)
}

fn facts(run: &Stored) -> RunFacts {
    let (summary, legs, mut agents) = (run.summary(None), &run.record.legs, BTreeMap::new());
    for agent in legs.iter().flat_map(|leg| &leg.agents) {
        let (segments, busy_seconds) = run.work_of(&agent.name);
        let facts = agents.entry(agent.name.clone()).or_insert(AgentFacts {
            device: agent.device.clone(),
            fits: BTreeMap::new(),
            segments,
            busy_seconds,
        });
        facts.device = agent.device.clone();
        (facts.fits).extend(agent.fit.map(|fit| (agent.stage.clone(), fit)));
    }
    RunFacts {
        status: summary.status,
        digest: summary.digest,
        hetmr: (legs.last().map(|leg| leg.provenance.hetmr.clone())).unwrap_or_default(),
        segments: summary.segments,
        segments_done: summary.segments_done,
        wall_seconds: summary.wall_seconds,
        predicted_seconds: summary.predicted_seconds,
        agents,
    }
}
