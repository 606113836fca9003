//! Leases: how large the next one is, and the state of those that are out.

use std::ops::Range;

use hetmr_schemas::dag::Phase;
use hetmr_schemas::protocol::agent::Lease;
use hetmr_schemas::run::Sample;

use super::event::{AgentId, LaneId};
use super::fit::Fitter;

/// The most leases that a lane holds.
pub(super) const DEPTH_MAX: usize = 2;
/// A lane whose segments take this many round trips, and these seconds, gains nothing by a queued
/// lease, which could be left waiting behind a long one.
const UNQUEUED_ROUND_TRIPS: f64 = 200.0;
const UNQUEUED_SECONDS: f64 = 0.1;
/// A crash loses no more than this much of each lease.
const SECONDS_MAX: f64 = 30.0;
/// The largest lease, and the smallest worth cutting, as parts of the whole run.
const RUN_PART_MAX: f64 = 0.02;
const RUN_PART_MIN: f64 = 0.001;
/// The same, as multiples of the device's fixed cost, where that needs more.
const FIXED_TIMES_MAX: f64 = 200.0;
const FIXED_TIMES_MIN: f64 = 8.0;
/// Shorter leases mostly exercise the engine.
const SECONDS_MIN: f64 = 0.002;
/// Toward the end a lease is this part of the share that is left; one part fewer where each
/// lease has a fixed cost that shows.
const SHARE_PARTS: f64 = 3.0;
/// A fit is trusted for leases up to this many times the largest that it has seen.
pub(super) const GROWTH_MAX: u64 = 8;

/// What is left of a lease that has not ended.
#[derive(Debug, Clone)]
pub(super) struct Held {
    pub lease: Lease,
    pub phase: Phase,
    pub issued_seconds: f64,
    pub cancelled_seconds: Option<f64>,
    /// False once its segments are on offer to others too. Every position that has not counted
    /// is free, reserved, waiting for a retry, or in exactly one lease that owns it.
    pub owns: bool,
    /// Heartbeats in a row that did not list it.
    pub missed: u32,
    pub recalled: bool,
    /// The lane that it has been cancelled for.
    pub taker: Option<LaneId>,
    /// What has been answered of it so far.
    pub timed: Sample,
    /// How its positions have failed before.
    pub retry: Option<Box<Retry>>,
}

/// Positions that have failed: one, or a range that holds at least one.
#[derive(Debug, Clone, Default)]
pub(super) struct Retry {
    pub range: Range<u64>,
    pub failures: u32,
    /// Where it has failed, with the model of each.
    pub tried: Vec<(AgentId, usize)>,
    pub is_confirmed: bool,
    pub since_seconds: f64,
}

impl Retry {
    /// The same history, for a part of its positions.
    pub fn of(&self, range: Range<u64>) -> Self {
        Self {
            range,
            ..self.clone()
        }
    }

    pub fn failed_on(&self, id: AgentId) -> bool {
        self.tried.iter().any(|&(tried, _)| tried == id)
    }
}

impl Held {
    pub fn range(&self) -> Range<u64> {
        self.lease.start..self.lease.start + self.lease.segments
    }

    /// Whether the run is still counting on it.
    pub fn is_needed(&self) -> bool {
        self.owns && self.cancelled_seconds.is_none()
    }
}

/// Whether a lane of an agent that works apart should hold one segment, and nothing behind it.
pub(super) fn takes_singly(fitter: &Fitter) -> bool {
    let long = UNQUEUED_SECONDS.max(UNQUEUED_ROUND_TRIPS * fitter.round_trip_seconds());
    fitter.fit().is_some_and(|fit| fit.a >= long)
}

/// The next lease out of `share`, at time `now` of a run that should last `run_seconds`.
pub(super) fn next_size(
    fitter: &Fitter,
    width: u64,
    share: u64,
    now: f64,
    run_seconds: f64,
) -> u64 {
    let Some(fit) = fitter.fit() else { return 0 };
    let (fixed, round_trip) = (fitter.fixed_seconds(), fitter.round_trip_seconds());
    // Uneven segments can pass for a fixed cost, so it may not coarsen the tail without limit.
    let shortest = (RUN_PART_MIN * run_seconds)
        .min(now / 8.0)
        .clamp(SECONDS_MIN, SECONDS_MAX / 2.0)
        .max(
            (FIXED_TIMES_MIN * fixed)
                .min(RUN_PART_MAX / 2.0 * run_seconds)
                .max(2.0 * fixed),
        )
        .max(round_trip);
    // Early on, faster agents may be yet to show how short the run is; hence `now`.
    let longest = (RUN_PART_MAX * run_seconds)
        .min(now / 2.0)
        .min(SECONDS_MAX)
        .max(FIXED_TIMES_MAX * fixed)
        .max(2.0 * round_trip);
    let parts = if fixed > RUN_PART_MIN * run_seconds {
        SHARE_PARTS - 1.0
    } else {
        SHARE_PARTS
    };
    let seconds = (share as f64 * fit.a / parts).min(longest).max(shortest);
    let trusted = fitter.largest().saturating_mul(GROWTH_MAX);
    let size = ((seconds / fit.a) as u64).min(trusted).max(width).max(1);
    // A crumb left over would pay the fixed cost again.
    if share.saturating_sub(size) < size / 2 {
        share
    } else {
        size.min(share)
    }
}

/// The next lease out of a share that is solved once: all of it, if a crash would not lose much.
pub(super) fn next_size_in_one_shot(fitter: &Fitter, width: u64) -> u64 {
    let seconds = SECONDS_MAX.max(FIXED_TIMES_MAX * fitter.fixed_seconds());
    (fitter.fit()).map_or(0, |fit| ((seconds / fit.a) as u64).max(width).max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitter(fixed: f64) -> Fitter {
        let mut fitter = Fitter::default();
        for n in [1 << 10, 1 << 20] {
            fitter.observe(n, fixed + n as f64 / 1024.0, f64::INFINITY);
        }
        fitter
    }

    #[test]
    fn a_lease_is_at_most_2_percent_or_30_seconds_unless_the_fixed_cost_needs_more() {
        let seconds =
            |fixed, run: f64| next_size(&fitter(fixed), 1, 1 << 40, run / 2.0, run) / 1024;
        assert_eq!(seconds(0.0, 100.0), 2);
        assert_eq!(seconds(0.0, 1e6), 30);
        assert_eq!(seconds(1.0, 1e6), FIXED_TIMES_MAX as u64);
    }

    #[test]
    fn leases_shrink_toward_the_end_and_use_up_the_share() {
        let (mut share, mut sizes) = (20_000, Vec::new());
        while share > 0 {
            sizes.push(next_size(&fitter(0.0), 1, share, 80.0, 100.0));
            share -= sizes[sizes.len() - 1];
        }
        assert!(sizes[0] > 10 * sizes[sizes.len() - 1], "{sizes:?}");
        assert!(!sizes.contains(&0) && sizes.len() < 25, "{sizes:?}");
    }

    #[test]
    fn the_tail_is_cut_in_thirds_or_halves_and_leaves_no_crumb() {
        let size = |fixed, share| next_size(&fitter(fixed), 1, share, 900.0, 1000.0);
        // With no fixed cost a lease lasts at least a second here, which is 1,024 segments.
        assert_eq!(
            [30_720, 1600, 1500].map(|share| size(0.0, share)),
            [10_240, 1024, 1500]
        );
        assert_eq!(size(2.0, 30_720), 15_360);
    }
}
