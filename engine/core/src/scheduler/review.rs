//! The periodic look at the whole fleet: forecast the end, hand on what stragglers hold, and solve
//! again if the shares no longer end together. It is the only step whose cost grows with the
//! fleet, so it runs on a timer and not for each answer.

use hetmr_schemas::dag::Phase;
use hetmr_schemas::run::Cause;

use super::event::LaneId;
use super::solve::{Offer, Request, Split, estimate_seconds};
use super::{Action, AgentId, Planned, Scheduler};

/// Reviews, and solves for drift, come after this part of the time left.
const LEFT_PART: f64 = 1.0 / 16.0;
/// Reviews are no further apart than this part of the time so far, or than this many seconds.
const AGE_PART_MAX: f64 = 1.0 / 8.0;
const GAP_SECONDS_MAX: f64 = 2.0;
/// Nor closer than this part of the time so far, or than these seconds, or those for each agent.
const AGE_PART_MIN: f64 = 1.0 / 2000.0;
const GAP_SECONDS_MIN: f64 = 1e-3;
const GAP_SECONDS_AN_AGENT: f64 = 1e-5;
/// Shares have drifted when they end this many times later than the best split would; and when
/// they end this much later, the solve does not wait for its turn.
const DRIFT_RATIO: f64 = 1.01;
const URGENT_RATIO: f64 = 1.25;

#[derive(Default)]
pub(super) struct Reviews {
    /// When the run should end.
    pub finish_seconds: f64,
    last_seconds: f64,
    due_seconds: f64,
    requested_seconds: f64,
    wanted: Option<Cause>,
    /// The solve in flight: why, and whose offers it has.
    solving: Option<(Cause, Vec<LaneId>)>,
}

impl Reviews {
    /// The time left by the last forecast; endless before the first.
    pub fn left_seconds(&self, now: f64) -> f64 {
        if self.finish_seconds > 0.0 {
            self.finish_seconds - now
        } else {
            f64::INFINITY
        }
    }

    /// Has the next review come as soon as it may.
    pub fn hasten(&mut self) {
        self.due_seconds = 0.0;
    }

    /// Asks for a solve at the next review, and for that review soon.
    pub fn want(&mut self, cause: Cause) {
        if self.wanted.is_none() || cause == Cause::Loss {
            self.wanted = Some(cause);
        }
    }
}

impl Scheduler {
    pub(super) fn review_deadline(&self) -> f64 {
        let reviews = &self.reviews;
        if self.stopping || reviews.solving.is_some() {
            return f64::INFINITY;
        }
        let gap = GAP_SECONDS_MIN.max(GAP_SECONDS_AN_AGENT * self.lane_count as f64);
        let earliest = reviews.last_seconds + gap;
        match reviews.wanted {
            Some(_) => earliest,
            None => earliest.max(reviews.due_seconds),
        }
    }

    pub(super) fn review(&mut self) {
        let now = self.now;
        self.end_blockers();
        self.recheck_retries();
        if self.rebalance {
            self.restart_on_idle_lanes();
        }
        let (ids, offers): (Vec<_>, Vec<_>) = self.offers(Phase::Map).unzip();
        let mut left = f64::INFINITY;
        if offers.is_empty() {
            self.repeat_untimed();
            let rough = self.estimate_from_samples();
            self.forecast(rough);
        } else if self.progress.open(Phase::Solve).is_some() {
            if self.rebalance {
                self.reassign_stragglers(&offers, GAP_SECONDS_MIN.max(AGE_PART_MIN * now));
            }
            left = self.forecast_and_solve(ids, offers);
        }
        let gap = (LEFT_PART * left).clamp(AGE_PART_MIN * now, AGE_PART_MAX * now);
        self.reviews.due_seconds = now + gap.min(GAP_SECONDS_MAX);
        self.reviews.last_seconds = now;
        self.reviews.wanted = None;
        self.wake_all = true;
    }

    /// What more work would cost on each lane that has been timed and has come as far as `phase`.
    fn offers(&self, phase: Phase) -> impl Iterator<Item = (LaneId, Offer)> {
        (self.lanes())
            .filter(move |(_, agent, lane)| {
                agent.takes_leases(self.now) && self.phase_of(agent, lane) >= phase
            })
            .filter(|(.., lane)| !lane.is_parked)
            .filter_map(|(id, agent, lane)| Some((id, lane.offer(agent.fitter.fit()?, self.now))))
    }

    /// Gives the seconds left until every segment is leased and the last to be leased has ended.
    fn forecast_and_solve(&mut self, ids: Vec<LaneId>, offers: Vec<Offer>) -> f64 {
        let (mut shared, mut reserved, mut as_shared, mut in_flight) = (0u64, 0, 0.0f64, 0.0f64);
        for (id, offer) in ids.iter().zip(&offers) {
            let Some(lane) = self.lane(*id) else { continue };
            shared = shared.saturating_add(lane.share);
            reserved += lane.reserved.len();
            if lane.share > 0 {
                as_shared = as_shared.max(offer.finish_seconds(lane.share));
            } else if lane.held.iter().any(|held| held.is_needed()) {
                in_flight = in_flight.max(offer.wait_seconds);
            }
        }
        let segments = self.free.len() + reserved;
        let best = estimate_seconds(&offers, segments);
        let its_turn = self.now >= self.reviews.requested_seconds + LEFT_PART * best;
        let tolerated = if its_turn { DRIFT_RATIO } else { URGENT_RATIO };
        let unshared = shared < segments;
        let drifted = self.rebalance && as_shared > tolerated * best;
        let solve = unshared || drifted || self.reviews.wanted.is_some();

        let left = match (self.rebalance, segments) {
            (true, 1..) => best,
            _ => best.max(as_shared).max(in_flight),
        };
        self.reviews.finish_seconds = self.now + left;
        self.forecast(Some(left));
        if solve && segments > 0 {
            for lane in self
                .agents
                .iter_mut()
                .flatten()
                .flat_map(|agent| &mut agent.lanes)
            {
                lane.leased_since_request = 0;
            }
            self.reviews.requested_seconds = self.now;
            self.reviews.solving = Some((self.reviews.wanted.unwrap_or(Cause::Drift), ids));
            self.actions.push(Action::Solve(Request {
                offers,
                segments,
                time_limit_seconds: self.time_limit_seconds,
            }));
        }
        if self.rebalance { best } else { left }
    }

    pub(super) fn take_split(&mut self, split: &Split) {
        let Some((cause, ids)) = self.reviews.solving.take() else {
            return;
        };
        for lane in self
            .agents
            .iter_mut()
            .flatten()
            .flat_map(|agent| &mut agent.lanes)
        {
            lane.reserved.give(u64::MAX, &mut self.free);
        }
        let mut shares: Vec<(AgentId, u64)> = Vec::new();
        for (LaneId(id, at), &share) in ids.into_iter().zip(&split.shares) {
            match shares.last_mut() {
                Some((last, sum)) if *last == id => *sum += share,
                _ => shares.push((id, share)),
            }
            // One that was started again in the meantime has no fit, and gets nothing yet.
            if let Some(Some(agent)) = self.agents.get_mut(id.0)
                && (agent.started_seconds <= self.reviews.requested_seconds && !agent.draining)
                && let Some(lane) = agent.lanes.get_mut(at)
            {
                lane.share = share.saturating_sub(lane.leased_since_request);
                if !self.rebalance {
                    self.free.give(lane.share, &mut lane.reserved);
                    lane.share = lane.reserved.len();
                }
            }
        }
        self.actions.push(Action::Planned(Planned {
            cause,
            shares,
            finish_seconds: self.epoch + self.reviews.requested_seconds + split.finish_seconds,
            optimal: split.optimal,
        }));
        if let Some(solve) = self.progress.open(Phase::Solve) {
            self.progress.pass(solve, self.now);
        }
        self.wake_all = true;
    }

    /// Where segments are long, the user should not have to wait for a fit to hear of the time.
    fn estimate_from_samples(&mut self) -> Option<f64> {
        let rough: Vec<_> = self.offers(Phase::Launch).map(|(_, offer)| offer).collect();
        let left = (self.rebalance && !rough.is_empty())
            .then(|| estimate_seconds(&rough, self.free.len()))?;
        self.reviews.finish_seconds = self.now + left;
        Some(left)
    }
}
