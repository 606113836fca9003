//! Hands on the work of stragglers, so that a slow or stuck device cannot hold up the end.

use hetmr_schemas::dag::Phase;
use hetmr_schemas::protocol::agent::{HEARTBEAT_SECONDS, Lease};

use super::agent::{Agent, Lane};
use super::event::{KillReason, LaneId};
use super::lease::Held;
use super::solve::{Offer, estimate_seconds};
use super::{Action, Scheduler};

/// A straggler's lease is handed on if it overruns by this many times what redoing it adds.
const REASSIGN_RATIO: f64 = 2.0;
/// With no fit to judge by, an idle agent repeats a lease after this long.
const UNTIMED_SECONDS_MAX: f64 = 1.0;

/// What is done about a late lease.
#[derive(Clone, Copy)]
enum Remedy {
    /// Others run it too.
    Race,
    /// It is stopped, which keeps what is done of it.
    Cancel,
    /// Its lane ends the segment in hand, and gives back the rest.
    Recall,
}

/// A lease that should end after everything else.
struct Late {
    lane: LaneId,
    lease: Lease,
    ends_in: f64,
    remedy: Remedy,
    /// If it is work that was cancelled before, how long it has run, in the quickest device's time.
    spent: f64,
}

impl Scheduler {
    /// Finds the leases that the fleet could redo well before their holders end them. Those that
    /// are late by less than `slack_seconds` are left alone.
    pub(super) fn reassign_stragglers(&mut self, offers: &[Offer], slack_seconds: f64) {
        let (now, free) = (self.now, self.free.len());
        let base = estimate_seconds(offers, free);
        let quickest = offers
            .iter()
            .fold(f64::INFINITY, |a, offer| a.min(offer.fit.a));
        let mut late = Vec::new();
        for (id, agent, lane) in self.lanes() {
            let is_mapping = self.phase_of(agent, lane) == Phase::Map;
            let relative_speed =
                (agent.fitter.best_pace_seconds).map_or(1.0, |pace| (quickest / pace).min(1.0));
            for (place, (held, ends_in)) in lane.expected_ends(agent.fitter.fit(), now).enumerate()
            {
                if !held.is_needed() || ends_in <= base + slack_seconds {
                    continue;
                }
                let in_hand = (place == 0 && is_mapping).then(|| lane.spent_on(held, now));
                let verdict = match agent.works_apart() {
                    true => (self.remedy_for_lanes(agent, lane, held, place)).zip(Some(0.0)),
                    false => self.remedy(agent, held, in_hand),
                };
                late.extend(verdict.map(|(remedy, spent)| Late {
                    lane: id,
                    lease: held.lease,
                    ends_in,
                    remedy,
                    spent: spent * relative_speed,
                }));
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
            ends_in - base > REASSIGN_RATIO * (estimate_seconds(offers, segments) - base)
        });
        // A slow device's long wait says little of how long the segment is.
        let spent = (late[..chosen].iter()).fold(0.0, |most, late| late.spent.max(most));
        self.limit_seconds = spent + self.limit_seconds.max(spent);
        for late in &late[..chosen] {
            self.reassign(late.lane, late.lease, late.remedy);
        }
    }

    pub(super) fn is_silent(&self, agent: &Agent) -> bool {
        agent.clock(self.now) - agent.heard_seconds > 2.0 * HEARTBEAT_SECONDS
    }

    /// `in_hand` is the time spent on it, if it is a lease of the map that has begun.
    fn remedy(&self, agent: &Agent, held: &Held, in_hand: Option<f64>) -> Option<(Remedy, f64)> {
        // Work that is late for the second time probably holds a long segment, which would never
        // end if it were cancelled again and again.
        let long =
            in_hand.filter(|_| !self.is_silent(agent) && self.duplicated.overlaps(&held.range()));
        match long {
            _ if held.retry.is_some() => None,
            _ if self.duplicates && (long.is_some() || held.lease.segments == 1) => {
                Some((Remedy::Race, 0.0))
            }
            // With no race, each try gets longer than the last.
            Some(spent) if spent < self.limit_seconds => None,
            _ => Some((Remedy::Cancel, long.unwrap_or(0.0))),
        }
    }

    /// A lane gives back what it has not begun. What it is at is left to `restart`, unless its agent
    /// has been silent for longer than it had worked on that.
    fn remedy_for_lanes(
        &self,
        agent: &Agent,
        lane: &Lane,
        held: &Held,
        place: usize,
    ) -> Option<Remedy> {
        let silence = agent.clock(self.now) - agent.heard_seconds;
        if self.is_silent(agent) && (place > 0 || lane.spent_on(held, self.now) < 2.0 * silence) {
            return Some(Remedy::Cancel);
        }
        (!held.recalled && (place > 0 || held.lease.segments > 1)).then_some(Remedy::Recall)
    }

    /// A run of very few segments can reach its tail before anyone has a fit.
    pub(super) fn repeat_untimed(&mut self) {
        let idle = |agent: &Agent| agent.layout.is_some() && agent.held().next().is_none();
        if !(self.rebalance && self.duplicates && self.live().any(|(_, agent)| idle(agent))) {
            return;
        }
        let is_old = |held: &&Held| {
            let is_late = self.now - held.issued_seconds > UNTIMED_SECONDS_MAX;
            held.is_needed() && held.retry.is_none() && is_late
        };
        let first = (self.lanes())
            .find_map(|(id, _, lane)| Some((id, lane.held.iter().find(is_old)?.lease)));
        if let Some((id, lease)) = first {
            self.reassign(id, lease, Remedy::Race);
        }
    }

    fn reassign(&mut self, id: LaneId, lease: Lease, remedy: Remedy) {
        let range = lease.start..lease.start + lease.segments;
        let (duplicates, is_cut_off) = (self.duplicates, self.is_cut_off(id.0));
        let mut held = self.lane(id).into_iter().flat_map(|lane| &mut lane.held);
        let Some(held) = held.find(|held| held.lease.id == lease.id) else {
            return;
        };
        // A cancel would arrive only when the machine is back, and kill work that it had kept.
        let remedy = match is_cut_off {
            true if duplicates && held.retry.is_none() => Remedy::Race,
            true => return,
            false => remedy,
        };
        match remedy {
            Remedy::Recall => {
                held.recalled = true;
                return self.actions.push(Action::Recall(id.0, lease.id));
            }
            Remedy::Race => {
                held.owns = false;
                self.offer_again(range.clone());
            }
            // Only silence gets a lane's lease cancelled here.
            Remedy::Cancel => {
                self.kill_where(id.0, KillReason::Silent, |held| held.lease.id == lease.id)
            }
        }
        self.duplicated.insert(range);
    }
}
