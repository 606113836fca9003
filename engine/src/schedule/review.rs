//! The periodic look at the whole fleet: forecast the end, hand on what stragglers hold, and solve
//! again if the shares no longer end together. It is the only step whose cost grows with the
//! fleet, so it runs on a timer and not for each answer.

use hetmr_schemas::dag::Phase;
use hetmr_schemas::run::Cause;
use hetmr_schemas::wire::{HEARTBEAT_SECONDS, Lease};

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
/// A straggler's lease is handed on if it overruns by this many times what redoing it adds.
const HAND_ON_RATIO: f64 = 2.0;
/// With no fit to judge by, an idle agent repeats a lease after this long.
const UNTIMED_SECONDS_MAX: f64 = 1.0;

#[derive(Default)]
pub(super) struct Reviews {
    /// When the run should end.
    pub finish_seconds: f64,
    last_seconds: f64,
    due_seconds: f64,
    requested_seconds: f64,
    /// How long work that was cancelled before may run, where it cannot be raced.
    patience_seconds: f64,
    wanted: Option<Cause>,
    /// The solve in flight: why, and whose offers it has.
    solving: Option<(Cause, Vec<AgentId>)>,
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

    /// Asks for a solve at the next review, and for that review soon.
    pub fn want(&mut self, cause: Cause) {
        if self.wanted.is_none() || cause == Cause::Loss {
            self.wanted = Some(cause);
        }
    }
}

/// A lease that should end after everything else.
struct Late {
    agent: AgentId,
    lease: Lease,
    ends_in: f64,
    /// Whether others should race it. If not it is cancelled, which keeps what is done of it.
    races: bool,
    /// How long it has run, if it is work that was cancelled before.
    spent: f64,
}

impl Scheduler {
    pub(super) fn review_deadline(&self) -> f64 {
        let reviews = &self.reviews;
        if self.stopping || reviews.solving.is_some() {
            return f64::INFINITY;
        }
        let gap = GAP_SECONDS_MIN.max(GAP_SECONDS_AN_AGENT * self.agents.len() as f64);
        let earliest = reviews.last_seconds + gap;
        match reviews.wanted {
            Some(_) => earliest,
            None => earliest.max(reviews.due_seconds),
        }
    }

    pub(super) fn review(&mut self) {
        let now = self.now;
        self.end_blockers();
        let fitted = self
            .live()
            .filter(|(_, agent)| self.phase_of(agent) == Phase::Map);
        let (ids, offers): (Vec<_>, Vec<_>) = fitted
            .filter_map(|(id, agent)| Some((id, agent.offer(now)?)))
            .unzip();
        let mut left = f64::INFINITY;
        if offers.is_empty() {
            self.repeat_untimed();
            self.forecast_from_samples();
        } else if self.progress.open(Phase::Solve).is_some() {
            if self.rebalance {
                self.hand_on_stragglers(&offers);
            }
            left = self.forecast_and_solve(ids, offers);
        }
        let gap = (LEFT_PART * left).clamp(AGE_PART_MIN * now, AGE_PART_MAX * now);
        self.reviews.due_seconds = now + gap.min(GAP_SECONDS_MAX);
        self.reviews.last_seconds = now;
        self.reviews.wanted = None;
        self.wake_all = true;
    }

    /// Gives the seconds left until every segment is leased and the last to be leased has ended.
    fn forecast_and_solve(&mut self, ids: Vec<AgentId>, offers: Vec<Offer>) -> f64 {
        let (mut shared, mut reserved, mut as_shared, mut in_flight) = (0u64, 0, 0.0f64, 0.0f64);
        for (id, offer) in ids.iter().zip(&offers) {
            let Some(agent) = &self.agents[id.0] else {
                continue;
            };
            shared = shared.saturating_add(agent.share);
            reserved += agent.reserved.len();
            if agent.share > 0 {
                as_shared = as_shared.max(offer.finish_seconds(agent.share));
            } else if agent.held.iter().any(|held| held.is_needed()) {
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
        self.forecast(left);
        if solve && segments > 0 {
            for agent in self.agents.iter_mut().flatten() {
                agent.leased_since_request = 0;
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
        for agent in self.agents.iter_mut().flatten() {
            agent.reserved.give(u64::MAX, &mut self.free);
        }
        let shares: Vec<_> = ids.into_iter().zip(split.shares.iter().copied()).collect();
        for &(id, share) in &shares {
            // One that was started again in the meantime has no fit, and gets nothing yet.
            let Some(Some(agent)) = self.agents.get_mut(id.0) else {
                continue;
            };
            if agent.started_seconds <= self.reviews.requested_seconds {
                agent.share = share.saturating_sub(agent.leased_since_request);
                if !self.rebalance {
                    self.free.give(agent.share, &mut agent.reserved);
                    agent.share = agent.reserved.len();
                }
            }
        }
        self.actions.push(Action::Planned(Planned {
            cause,
            shares,
            finish_seconds: self.reviews.requested_seconds + split.finish_seconds,
            optimal: split.optimal,
        }));
        if let Some(solve) = self.progress.open(Phase::Solve) {
            self.progress.pass(solve, self.now);
        }
        self.wake_all = true;
    }

    /// Finds the leases that the fleet could redo well before their holders end them.
    fn hand_on_stragglers(&mut self, offers: &[Offer]) {
        let (now, free) = (self.now, self.free.len());
        let base = estimate_seconds(offers, free);
        let worth = base + GAP_SECONDS_MIN.max(AGE_PART_MIN * now);
        let mut late = Vec::new();
        for (id, agent) in self.live() {
            let is_mapping = self.phase_of(agent) == Phase::Map;
            let is_silent = now - agent.heard_seconds > 2.0 * HEARTBEAT_SECONDS;
            for (place, (held, ends_in)) in agent.outlook(now).enumerate() {
                // Work that is late for the second time probably holds a long segment, which would
                // never end if it were cancelled again and again.
                let is_long = place == 0
                    && is_mapping
                    && !is_silent
                    && self.contested.overlaps(&held.range());
                let races = self.duplicates && (is_long || held.lease.segments == 1);
                // With no race, each try gets longer than the last.
                let spent = if is_long && !races {
                    agent.spent_on(held, now)
                } else {
                    0.0
                };
                let is_spared = is_long && !races && spent < self.reviews.patience_seconds;
                if held.is_needed() && ends_in > worth && !is_spared {
                    late.push(Late {
                        agent: id,
                        lease: held.lease,
                        ends_in,
                        races,
                        spent,
                    });
                }
            }
        }
        late.sort_by(|x, y| y.ends_in.total_cmp(&x.ends_in));
        // Each further lease is less late and makes the redoing longer, so there is one cut-off.
        let mut segments = free;
        let totals: Vec<_> = (late.iter())
            .map(|late| {
                segments += late.lease.segments;
                (late.ends_in, segments)
            })
            .collect();
        let chosen = totals.partition_point(|&(ends_in, segments)| {
            ends_in - base > HAND_ON_RATIO * (estimate_seconds(offers, segments) - base)
        });
        for late in &late[..chosen] {
            let patience = &mut self.reviews.patience_seconds;
            *patience = patience.max(HAND_ON_RATIO * late.spent);
            self.hand_on(late.agent, late.lease, late.races);
        }
    }

    /// Where segments are long, the user should not have to wait for a fit to hear of the time.
    fn forecast_from_samples(&mut self) {
        let rough: Vec<_> = self
            .live()
            .filter_map(|(_, agent)| agent.offer(self.now))
            .collect();
        if self.rebalance && !rough.is_empty() {
            self.forecast(estimate_seconds(&rough, self.free.len()));
        }
    }

    fn forecast(&mut self, left_seconds: f64) {
        self.reviews.finish_seconds = self.now + left_seconds;
        self.actions.push(Action::Forecast(self.now + left_seconds));
    }

    /// A run of very few segments can reach its tail before anyone has a fit.
    fn repeat_untimed(&mut self) {
        let idle = |agent: &super::Agent| agent.width.is_some() && agent.held.is_empty();
        if !(self.rebalance && self.duplicates && self.live().any(|(_, agent)| idle(agent))) {
            return;
        }
        let all = self
            .live()
            .flat_map(|(id, agent)| agent.held.iter().map(move |held| (id, held)));
        let mut old = all.filter(|(_, held)| {
            held.is_needed() && self.now - held.issued_seconds > UNTIMED_SECONDS_MAX
        });
        let first = old.next().map(|(id, held)| (id, held.lease));
        drop(old);
        if let Some((id, lease)) = first {
            self.hand_on(id, lease, true);
        }
    }

    fn hand_on(&mut self, id: AgentId, lease: Lease, races: bool) {
        let range = lease.start..lease.start + lease.segments;
        self.contested.insert(range.clone());
        if !races {
            return self.cancel_where(id, |held| held.lease.id == lease.id);
        }
        if let Some(agent) = self.agent(id)
            && let Some(place) = agent.find(lease.id)
        {
            agent.held[place].owns = false;
            self.offer_again(range);
        }
    }
}
