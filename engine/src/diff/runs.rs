//! What only two runs can be compared in: results, devices, fits, shares and times.

use std::collections::BTreeMap;

use hetmr_schemas::diff::{AgentFacts, FieldChange, Names, Pair, RunFacts, Runs};
use hetmr_schemas::plan::Tolerance;
use hetmr_schemas::run::Status;
use serde_json::{Value, json};

use super::changes::narrow;
use super::names;
use super::side::Side;
use crate::plan::expect;
use crate::store::Stored;

/// None unless both sides are runs.
pub fn compare(sides: &Pair<Side>) -> Option<Runs> {
    let runs = Pair {
        before: sides.before.run.as_ref()?,
        after: sides.after.run.as_ref()?,
    };
    let Pair { before, after } = runs.map(|run| facts(run));
    let mut compared = Runs {
        same_answer: None,
        results: Vec::new(),
        outputs: Names::default(),
        before,
        after,
    };
    if [compared.before.status, compared.after.status] == [Status::Complete; 2] {
        compared.results = results(runs, sides.before.plan.as_ref()?.tolerance);
        let missing = runs.map(|run| run.result_file().failed);
        let agree = compared.results.iter().all(|field| field.tolerated);
        compared.same_answer = Some(agree && missing.before == missing.after);
        let outputs = runs.map(|run| outputs(run));
        compared.outputs =
            names(&outputs.map(|files| files.iter().map(|(name, hash)| (&**name, hash)).collect()));
    }
    Some(compared)
}

fn results(runs: Pair<&Stored>, tolerance: Tolerance) -> Vec<FieldChange> {
    let (results, mut fields) = (runs.map(|run| json!(run.result)), Vec::new());
    narrow("", results.map(Some), &mut |path, values| {
        let both = values.before.zip(values.after);
        let Pair { before, after } = values.map(|value| value.cloned().unwrap_or(Value::Null));
        fields.push(FieldChange {
            path: path.strip_prefix('.').unwrap_or(path).into(),
            tolerated: both.is_some_and(|(before, after)| expect::agree(after, before, tolerance)),
            before,
            after,
        });
    });
    fields
}

/// Each file's path under `outputs/`, and its hash.
fn outputs(run: &Stored) -> Vec<(String, &str)> {
    let files = run.record.stages.iter().flat_map(|stage| {
        stage.outputs.iter().map(|file| match &*stage.header.stage {
            "" => (file.name.clone(), &*file.sha256),
            folder => (format!("{folder}/{}", file.name), &*file.sha256),
        })
    });
    files.collect()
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
