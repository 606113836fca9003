//! Holds each answer of one run against what a second run has for the same positions.

use std::collections::{BTreeMap, BTreeSet};

use hetmr_kernels::Workload;
use hetmr_schemas::audit::Disagreement;
use hetmr_schemas::batch::Row;
use hetmr_schemas::journal::{Counted, Header};
use hetmr_schemas::partial::Partial;
use hetmr_schemas::plan::{StageRef, Tolerance};
use hetmr_schemas::reduce::Reducer;
use serde_json::{Value, json};

use crate::Error;
use crate::format::abridged;
use crate::plan::expect::agree;
use crate::store::Stored;
use crate::store::journal;

const SEGMENTS_LISTED_MAX: usize = 100;

/// An answer on record, and what the second run has for it.
pub(super) struct Pair {
    pub then: Counted,
    value: Partial,
    rows: BTreeMap<(String, u64), Value>,
    positions: u64,
}

/// The answers of one stage, by first position. No answer of the second run lies across two.
pub(super) type Pairs = BTreeMap<u64, Pair>;

impl From<Counted> for Pair {
    fn from(then: Counted) -> Self {
        Self {
            then,
            value: Partial::default(),
            rows: BTreeMap::new(),
            positions: 0,
        }
    }
}

/// Adds the answers of `again` to the pairs that they belong to.
pub(super) fn match_up(stages: &mut BTreeMap<String, Pairs>, again: &Stored) -> Result<(), Error> {
    journal::read(&again.dir, |answer| {
        let pair = (stages.get_mut(&answer.stage))
            .and_then(|pairs| pairs.range_mut(..=answer.start).next_back());
        if let Some((_, pair)) =
            pair.filter(|(start, pair)| answer.start - **start < pair.then.segments)
            && pair.value.merge(&answer.value).is_ok()
        {
            pair.positions += answer.segments;
            let rows =
                rows(&answer).map(|(field, item, value)| ((field.clone(), item), value.clone()));
            pair.rows.extend(rows);
        }
    })?;
    Ok(())
}

/// Every value that an answer keeps one by one, with its field and item.
fn rows(answer: &Counted) -> impl Iterator<Item = (&String, u64, &Value)> {
    let records = answer
        .entries
        .iter()
        .flat_map(|entry| entry.records.iter().zip(entry.item..u64::MAX));
    let fields =
        records.flat_map(|(record, item)| record.iter().map(move |(field, it)| (field, item, it)));
    (answer
        .rows
        .iter()
        .map(|Row(field, item, value)| (field, *item, value)))
    .chain(fields)
}

/// How one stage's answers are judged.
pub(super) struct Checker<'a> {
    pub stage: StageRef<'a>,
    pub header: &'a Header,
    pub workload: &'a dyn Workload,
    pub tolerance: Tolerance,
    pub again: &'a Stored,
}

impl Checker<'_> {
    pub fn disagreement(&self, pair: &Pair) -> Option<Disagreement> {
        let Counted {
            start, segments, ..
        } = pair.then;
        let (detail, differing_segments) = (self.failures(pair))
            .or_else(|| self.rows(pair))
            .or_else(|| self.value(pair))?;
        let all =
            (start..start + segments).map(|at| self.header.order.segment(&self.header.shape, at));
        let is_exact = !differing_segments.is_empty() || segments == 1;
        let listed: BTreeSet<_> = match differing_segments.is_empty() {
            true => all.take(SEGMENTS_LISTED_MAX).collect(),
            false => differing_segments,
        };
        Some(Disagreement {
            stage: self.stage.name.into(),
            agent: pair.then.agent.clone(),
            lease: pair.then.lease.0,
            start,
            positions: segments,
            segments: listed.into_iter().take(SEGMENTS_LISTED_MAX).collect(),
            is_exact,
            detail,
        })
    }

    /// The outputs of an answer that the second run has otherwise, or not at all.
    pub fn other_outputs<'a>(&self, pair: &'a Pair) -> impl Iterator<Item = &'a str> {
        let now = &self.again.tally(self.stage.name).outputs;
        let differing = (pair.then.outputs.iter()).filter(|then| {
            now.get(&then.name)
                .is_none_or(|now| now.upload.sha256 != then.upload.sha256)
        });
        differing.map(|output| &*output.name)
    }

    fn failures(&self, pair: &Pair) -> Option<(String, BTreeSet<u64>)> {
        let Counted {
            start, segments, ..
        } = pair.then;
        let failed = self
            .again
            .tally(self.stage.name)
            .failed
            .range(start..start + segments);
        let reason = failed
            .clone()
            .next()
            .map_or("its values cannot be combined", |(_, failure)| {
                &failure.reason
            });
        (pair.positions != segments).then(|| {
            (
                format!("it now fails: {reason}"),
                failed.map(|(_, failure)| failure.segment).collect(),
            )
        })
    }

    /// Values that are kept one by one tell just which segments differ.
    fn rows(&self, pair: &Pair) -> Option<(String, BTreeSet<u64>)> {
        let (mut detail, mut differing_segments) = (None, BTreeSet::new());
        // A record may have a timing, which `reduce` would not name.
        let work = self.stage.problem.work();
        let is_judged = |field: &String| {
            work.is_none_or(|work| match work.reduce.get(field) {
                Some(reducers) => reducers.all().iter().any(Reducer::writes_file),
                None => work.reduce.is_empty() && work.table.is_some(),
            })
        };
        for (field, item, then) in rows(&pair.then).filter(|(field, ..)| is_judged(field)) {
            let now = pair
                .rows
                .get(&(field.clone(), item))
                .unwrap_or(&Value::Null);
            if !agree(now, then, self.tolerance) {
                detail.get_or_insert_with(|| change(&format!("{field} of item {item}"), then, now));
                differing_segments.extend(self.workload.segment_of(item));
            }
        }
        Some((detail?, differing_segments))
    }

    fn value(&self, pair: &Pair) -> Option<(String, BTreeSet<u64>)> {
        if pair.value == pair.then.value {
            return None;
        }
        let rounded =
            |value: &Partial| match self.stage.problem.work() {
                Some(work) => {
                    let points = value.points().into_iter().flatten();
                    let points = points.map(|(point, it)| (format!(" of point {point}"), it));
                    let each = [(String::new(), value)].into_iter().chain(points).flat_map(
                        |(place, it)| {
                            let fields = it.finish(&work.reduce, Value::from).unwrap_or_default();
                            fields
                                .into_iter()
                                .map(move |(field, it)| (field + &place, it))
                        },
                    );
                    each.collect::<BTreeMap<_, _>>()
                }
                None => value
                    .counts()
                    .map(|(field, count)| (field.clone(), json!(count)))
                    .collect(),
            };
        let (then, now) = (rounded(&pair.then.value), rounded(&pair.value));
        let differing = now.iter().find_map(|(field, now)| {
            let then = then.get(field).unwrap_or(&Value::Null);
            (!agree(now, then, self.tolerance)).then(|| change(field, then, now))
        });
        let detail = differing.or_else(|| match self.stage.problem.work() {
            // A built-in workload's values are whole numbers, to which no tolerance applies.
            None => Some("its value differs".into()),
            Some(_) => (self.tolerance == Tolerance::default())
                .then(|| "its exact value differs, though it rounds the same".into()),
        });
        Some((detail?, BTreeSet::new()))
    }
}

fn change(what: &str, then: &Value, now: &Value) -> String {
    format!("{what} was {} and is now {}", abridged(then), abridged(now))
}
