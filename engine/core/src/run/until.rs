//! `until`: finds where each point has enough items.
//!
//! The target is judged only at fixed counts of a point's first segments, and no answer lies across
//! one of those. Agents meanwhile run ahead; what they compute beyond the count at which the target is
//! first met is dropped. So the result depends on no hardware and no timing.

use std::collections::BTreeMap;
use std::ops::Range;

use hetmr_kernels::own::Catalog;
use hetmr_schemas::journal::{Counted, FailedSegment};
use hetmr_schemas::own::Until;
use hetmr_schemas::partial::Partial;
use hetmr_schemas::reduce::Reduce;

/// Follows the answers of one stage. The segments of a point have neighbouring positions, in order.
pub(super) struct Convergence {
    until: Until,
    reduce: Reduce,
    point_segments: u64,
    /// The counts of segments at which the target is judged. Each is a quarter more than the last.
    counts: Vec<u64>,
    /// By the position of its first segment.
    points: BTreeMap<u64, Point>,
    /// The positions that are not needed.
    pub unneeded: Vec<Range<u64>>,
    /// How many of those the scheduler has been told of.
    pub announced: usize,
    /// The segments that have failed all their attempts, by position. A point may yet end before them.
    pub failed: BTreeMap<u64, FailedSegment>,
}

#[derive(Default)]
struct Point {
    /// How many of its first segments are in `total`.
    merged: u64,
    total: Partial,
    /// The answers after a gap, by their first segment, each with its length.
    ahead: BTreeMap<u64, (u64, Partial)>,
    has_stopped: bool,
}

impl Convergence {
    /// Nothing, unless the problem has `until`.
    pub fn new(catalog: &Catalog) -> Option<Self> {
        let point_segments = catalog.point_segments();
        let counts =
            std::iter::successors(Some(1u64), |count| count.checked_add(count.div_ceil(4)));
        Some(Self {
            until: catalog.work.until.clone()?,
            reduce: catalog.reduce.clone(),
            counts: counts.take_while(|count| *count < point_segments).collect(),
            points: (0..catalog.points())
                .map(|at| (at * point_segments, Point::default()))
                .collect(),
            point_segments,
            unneeded: Vec::new(),
            announced: 0,
            failed: BTreeMap::new(),
        })
    }

    /// No lease may lie across the start or the end of one of these.
    pub fn fences(&self) -> Vec<Range<u64>> {
        let ends = || self.counts.iter().chain([&self.point_segments]);
        (self.points.keys())
            .flat_map(|&first| ends().map(move |count| first..first + count))
            .collect()
    }

    /// Takes the first failure of the point that has `position`, if it is known to matter.
    pub fn take_needed_failure(&mut self, position: u64) -> Option<FailedSegment> {
        let first = position - position % self.point_segments;
        let (&failed, _) = self
            .failed
            .range(first..first + self.point_segments)
            .next()?;
        self.is_needed(failed)
            .then(|| self.failed.remove(&failed))?
    }

    /// Whether the target has been missed at every count before `position`.
    fn is_needed(&self, position: u64) -> bool {
        let at = position % self.point_segments;
        self.points.get(&(position - at)).is_some_and(|point| {
            let next = self.counts.iter().find(|&&count| count > point.merged);
            !point.has_stopped && next.is_none_or(|&count| at < count)
        })
    }

    pub fn add(&mut self, answer: &Counted) {
        let first = answer.start - answer.start % self.point_segments;
        let is_open = |point: &&mut Point| !point.has_stopped && answer.agent != Counted::UNTIL;
        let Some(point) = self.points.get_mut(&first).filter(is_open) else {
            return;
        };
        let value =
            (answer.value.points().and_then(|it| it.values().next())).unwrap_or(&answer.value);
        point
            .ahead
            .insert(answer.start - first, (answer.segments, value.clone()));
        while let Some((segments, value)) = point.ahead.remove(&point.merged) {
            // The store has merged the same values, and fails the run if they do not fit.
            let _ = point.total.merge(&value);
            point.merged += segments;
            if self.counts.contains(&point.merged)
                && point.total.meets(&self.until, &self.reduce, true)
            {
                self.unneeded
                    .push(first + point.merged..first + self.point_segments);
                *point = Point {
                    has_stopped: true,
                    ..Point::default()
                };
            }
        }
    }
}
