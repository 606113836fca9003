//! Moves a running segment to an idle lane, once there is nothing else for that lane to do.
//!
//! A user's segments can differ a thousandfold, so one that is late is probably just long. It is
//! killed only for a kind of device that is known to be several times as fast, and only once. With
//! `duplicates`, it is left running and raced instead, which needs no such proof.

use std::collections::BTreeMap;
use std::ops::Range;

use hetmr_schemas::dag::Phase;
use hetmr_schemas::protocol::agent::Lease;

use super::event::LaneId;
use super::event::{Kill, KillReason};
use super::lease::Held;
use super::outlook::{LaneOutlook, Outlook};
use super::{Action, AgentId, Scheduler};

/// A segment is killed only for a lane that is probably this many times as fast,
pub(super) const FASTER_RATIO: f64 = 3.0;
/// and at least this many times as fast even if both were misjudged.
const FASTER_RATIO_MIN: f64 = 2.0;
/// A program that should take less than this in all is never killed.
const KILLED_SECONDS_MIN: f64 = 1.0;
/// A running segment is judged by a time that it will more likely exceed than not.
const CAUTIOUS_CHANCE: f64 = 0.4;
/// A segment is raced anyway once it has taken this many times its device's mean.
const OVERDUE_RATIO: f64 = 2.0;
/// Unless a segment has ended, the lanes are looked at again after this part of the run.
const AGE_PART: f64 = 0.01;

/// A running segment, with times in its own device's seconds.
struct Candidate<'a> {
    lane: &'a LaneOutlook,
    lease: Lease,
    spent: f64,
    /// What it should take in all.
    total: f64,
    is_first_time: bool,
}

impl Scheduler {
    pub(super) fn restart_on_idle_lanes(&mut self) {
        let has_lanes = self.live().any(|(_, agent)| agent.works_apart());
        if !(has_lanes && self.free.is_empty()) || self.now < self.restart_seconds {
            return;
        }
        self.restart_seconds = self.now * (1.0 + AGE_PART);
        let Some(outlook) = self.outlook() else {
            return;
        };
        let mut takers: Vec<_> = outlook
            .lanes
            .iter()
            .filter(|it| self.is_spare(it.id))
            .collect();
        takers.sort_by(|x, y| x.slot.unit_seconds.total_cmp(&y.slot.unit_seconds));
        let candidates = (outlook.lanes.iter().chain(&outlook.closed))
            .filter_map(|it| self.candidate(it, &outlook));
        let mut candidates: Vec<_> = candidates.collect();
        if takers.is_empty() || candidates.is_empty() {
            return;
        }
        candidates.sort_by(|x, y| (y.total - y.spent).total_cmp(&(x.total - x.spent)));
        let bounds = outlook.speeds.bounds();
        let mut refused = None;
        for taker in takers {
            // An agent's lanes are alike.
            if refused == Some(taker.id.0) {
                continue;
            }
            let suits =
                |candidate: &Candidate| self.suits_lane(candidate, taker, &outlook, &bounds);
            match candidates.iter().position(suits) {
                Some(at) => self.restart(&candidates.remove(at), taker),
                None => refused = Some(taker.id.0),
            }
        }
    }

    fn is_spare(&self, id: LaneId) -> bool {
        let agent = self.agents[id.0.0].as_ref();
        agent.is_some_and(|agent| agent.lanes[id.1].held.is_empty() && !self.is_silent(agent))
            && !self.awaits_handover(id)
    }

    /// Whether a segment is being killed for this lane, which must be idle when it is free.
    pub(super) fn awaits_handover(&self, id: LaneId) -> bool {
        let lane = |id: LaneId| self.agents[id.0.0].as_ref()?.lanes.get(id.1);
        let giver = lane(id).and_then(|taker| lane(taker.takes_from?));
        giver.is_some_and(|giver| giver.held.iter().any(|held| held.taker == Some(id)))
    }

    fn candidate<'a>(&self, lane: &'a LaneOutlook, outlook: &Outlook) -> Option<Candidate<'a>> {
        let running = lane.running?;
        // A machine that is cut off may have finished, and would hear of a kill only when it is back.
        let agent = self.agents[lane.id.0.0].as_ref();
        let agent = agent.filter(|agent| self.duplicates || !agent.is_cut_off(self.now))?;
        let (held, spent) = self.in_hand(&agent.lanes[lane.id.1])?;
        // The rest of a longer lease is recalled first.
        (held.is_needed() && held.retry.is_none() && held.lease.segments == 1).then(|| Candidate {
            lane,
            lease: held.lease,
            spent,
            total: (outlook.speeds).total_seconds(lane.pace, running.cost, spent, CAUTIOUS_CHANCE),
            is_first_time: !self.duplicated.overlaps(&held.range()),
        })
    }

    fn suits_lane(
        &self,
        candidate: &Candidate,
        taker: &LaneOutlook,
        outlook: &Outlook,
        bounds: &BTreeMap<usize, (f64, f64)>,
    ) -> bool {
        let holder = candidate.lane;
        let ends_in = |lane: &LaneOutlook| {
            let ratio = lane.slot.unit_seconds / holder.slot.unit_seconds;
            lane.slot.wait_seconds + lane.fixed_seconds + candidate.total * ratio
        };
        let saves_time = ends_in(taker) < candidate.total - candidate.spent;
        let least_ratio = (bounds[&holder.kind].0 - bounds[&taker.kind].1).exp();
        let is_faster = (holder.kind != taker.kind && least_ratio >= FASTER_RATIO_MIN)
            && holder.slot.unit_seconds >= FASTER_RATIO * taker.slot.unit_seconds;
        if self.duplicates {
            // A device may also be stuck, which no estimate of its speed would show.
            let is_overdue = candidate.spent > OVERDUE_RATIO * holder.slot.unit_seconds;
            return holder.id.0 != taker.id.0
                && match candidate.is_first_time {
                    true => saves_time || is_overdue,
                    false => saves_time && is_faster,
                };
        }
        // A busy lane that is faster still may be worth waiting for.
        let is_worse = |other: &LaneOutlook| {
            other.kind == taker.kind || other.id == holder.id || ends_in(other) >= ends_in(taker)
        };
        (candidate.is_first_time && candidate.total > KILLED_SECONDS_MIN)
            && (is_faster && saves_time && outlook.lanes.iter().all(is_worse))
    }

    fn restart(&mut self, candidate: &Candidate, taker: &LaneOutlook) {
        let (holder, lease) = (candidate.lane.id, candidate.lease);
        let (range, duplicates) = (lease.start..lease.start + 1, self.duplicates);
        self.duplicated.insert(range.clone());
        let mut held = self
            .lane(holder)
            .into_iter()
            .flat_map(|lane| &mut lane.held);
        let Some(held) = held.find(|held| held.lease.id == lease.id) else {
            return;
        };
        if duplicates {
            held.owns = false;
            return self.grant(taker.id, range, Phase::Map, None);
        }
        held.taker = Some(taker.id);
        if let Some(lane) = self.lane(taker.id) {
            lane.takes_from = Some(holder);
        }
        let times = candidate.lane.slot.unit_seconds / taker.slot.unit_seconds;
        let reason = KillReason::Faster(taker.id.0, times);
        self.kill_where(holder.0, reason, |held| held.lease.id == lease.id);
    }

    /// Gives a segment that has been killed to the lane that it was killed for, if that can be.
    pub(super) fn hand_over(&mut self, held: &Held, range: Range<u64>) -> bool {
        let Some(taker) = held.taker else {
            return false;
        };
        self.wake_all = true;
        let is_able = (self.agents[taker.0.0].as_ref()).is_some_and(|agent| {
            agent.takes_leases(self.now)
                && agent
                    .lanes
                    .get(taker.1)
                    .is_some_and(|it| it.held.is_empty() && it.takes_from.is_some())
        });
        let is_due =
            is_able && !(self.stopping || range.is_empty() || self.counted.overlaps(&range));
        if is_due {
            self.grant(taker, range, Phase::Map, None);
        }
        is_due
    }

    /// Cancels the agent's leases that `chosen` picks, and tells of each program that this kills.
    pub(super) fn kill_where(
        &mut self,
        id: AgentId,
        reason: KillReason,
        chosen: impl Fn(&Held) -> bool,
    ) {
        let running = self.running_on(id).filter(|(held, _)| chosen(held));
        let kills = running.map(|(_, segment)| Action::Killed(Kill { segment, reason }));
        let kills: Vec<_> = kills.collect();
        self.actions.extend(kills);
        self.cancel_where(id, chosen);
    }
}
