//! How many items a run would compute, and why: the cache's own search, which here keeps nothing.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use hetmr_schemas::batch::{BatchOutput, Output};
use hetmr_schemas::plan::StageRef;
use hetmr_schemas::summary::CacheForecast;

use super::lookup::Sink;
use super::{EarlierRuns, Lookup, ProgramKeys};
use crate::Error;
use crate::format::counted;
use crate::inputs::{Project, Stage};
use crate::scheduler::Coverage;
use crate::store::dir::checksums;

struct Discard;

impl Sink for Discard {
    fn take_file(&mut self, path: &Path, output: &mut Output) -> Result<bool, Error> {
        Ok(path.is_file() && checksums::mismatch(path, &output.upload.sha256).is_none())
    }

    fn take(&mut self, _: Range<u64>, _: BatchOutput) -> Result<(), Error> {
        Ok(())
    }
}

/// One for each stage that has `cache`.
pub fn forecast(project: &Project, earlier: &EarlierRuns) -> Result<Vec<CacheForecast>, Error> {
    let mut known = BTreeMap::new();
    for stage in project.plan.stages() {
        of_stage(project, stage, earlier, &mut known)?;
    }
    Ok(known.into_values().collect())
}

fn of_stage<'a>(
    project: &'a Project,
    stage: StageRef<'a>,
    earlier: &EarlierRuns,
    known: &mut BTreeMap<&'a str, CacheForecast>,
) -> Result<(), Error> {
    if known.contains_key(stage.name) || !stage.problem.work().is_some_and(|work| work.cache) {
        return Ok(());
    }
    let before = ancestors(project, stage);
    for &needed in &before {
        of_stage(project, needed, earlier, known)?;
    }
    let mut prepared = project
        .is_independent(stage)
        .then(|| project.stage(stage, None))
        .transpose()?;
    // If nothing before it would run, it would get what an earlier run of those same stages gave it.
    let is_reused = |it: &StageRef| {
        known
            .get(it.name)
            .is_some_and(|it| it.items_to_compute == Some(0))
    };
    if prepared.is_none() && before.iter().all(is_reused) {
        prepared = earlier.open().flatten().find_map(|(dir, record)| {
            let is_same = |it: &StageRef| {
                let then = record.stage(it.name).filter(|then| then.result.is_some());
                let now = project.stage(*it, Some((&dir, &record)));
                then.zip(now.ok())
                    .is_some_and(|(then, now)| then.header.identity == now.header.identity)
            };
            before
                .iter()
                .all(is_same)
                .then(|| project.stage(stage, Some((&dir, &record))).ok())?
        });
    }
    let mut forecast = CacheForecast {
        stage: stage.name.into(),
        items_reused: None,
        items_to_compute: None,
        reasons: Vec::new(),
    };
    match prepared {
        Some(prepared) => search(project, &prepared, earlier, &mut forecast)?,
        None => forecast
            .reasons
            .push("its items or inputs are not known until the run".into()),
    }
    known.insert(stage.name, forecast);
    Ok(())
}

/// The stages that `stage` needs, directly or not.
fn ancestors<'a>(project: &'a Project, stage: StageRef<'a>) -> Vec<StageRef<'a>> {
    let (mut found, mut open) = (BTreeMap::new(), vec![stage]);
    while let Some(next) = open.pop() {
        let needed = project
            .plan
            .stages()
            .filter(|it| next.needs.iter().any(|name| name == it.name));
        open.extend(needed.filter(|it| found.insert(it.name, *it).is_none()));
    }
    found.into_values().collect()
}

fn search(
    project: &Project,
    stage: &Stage,
    earlier: &EarlierRuns,
    forecast: &mut CacheForecast,
) -> Result<(), Error> {
    let Some((catalog, keys)) = stage.workload.catalog().zip(ProgramKeys::of(stage)) else {
        return Ok(());
    };
    let lookup = Lookup {
        catalog,
        header: &stage.header,
        programs: keys.all(project, &stage.problem),
        done: &Coverage::default(),
    };
    let found = lookup.search(earlier, &project.plan.name, &mut Discard)?;
    let (all, mut explained) = (catalog.numbers(), found.items.clone());
    let left = all.end - all.start - found.items.len();
    (forecast.items_reused, forecast.items_to_compute) = (Some(found.items.len()), Some(left));
    let may_end_early = catalog.work.until.is_some() && left > 0;
    (forecast.reasons).extend(may_end_early.then(|| "`until` may need far fewer".into()));
    for (reason, items) in &found.rejected {
        let before = explained.len();
        explained.union(items);
        let count = explained.len() - before;
        forecast
            .reasons
            .extend((count > 0).then(|| format!("{}: {reason}", counted(count, "item"))));
    }
    let rest = all.end - all.start - explained.len();
    let reason =
        (found.changes).unwrap_or("new or changed, or not finished by an earlier run".into());
    forecast
        .reasons
        .extend((rest > 0).then(|| format!("{}: {reason}", counted(rest, "item"))));
    forecast.reasons.extend(found.notices);
    Ok(())
}
