//! An answer counts whole, and only if none of its segments has counted yet.

use std::ops::Range;

use hetmr_schemas::dag::Phase;
use hetmr_schemas::protocol::agent::Reply;
use hetmr_schemas::run::{Cause, Sample};

use super::event::{KillReason, LaneId};
use super::lease::Held;
use super::speed::Timing;
use super::{Action, AgentId, Scheduler};

/// A fit forgets over this part of the run, within these bounds.
const MEMORY_PART: f64 = 0.1;
const MEMORY_SECONDS: Range<f64> = 0.01..600.0;

impl Scheduler {
    /// A failure that `is_excused` costs its segment no attempt.
    pub(super) fn take_answer(&mut self, agent: AgentId, reply: Reply, is_excused: bool) {
        self.heard(agent);
        let id = LaneId(agent, reply.lane as usize);
        // An unknown lease was answered before, given up, or belongs to an earlier process.
        let Some(lane) = self.lane(id) else { return };
        let Some(place) =
            (lane.find(reply.lease)).filter(|&at| lane.held[at].lease.start <= reply.start)
        else {
            return;
        };
        let mut held = lane.held.remove(place);
        let whole = held.range();
        let done = reply.start..reply.start.saturating_add(reply.done);
        let failed = done.end..done.end.saturating_add(reply.failed);
        let kept = failed.end..failed.end.saturating_add(reply.left);
        if kept.end > whole.end || !(0.0..f64::INFINITY).contains(&reply.busy_seconds) {
            self.release(&held, whole);
            return self.evict(agent, "its answer does not match its lease");
        }
        self.time_segments(id, &held, reply);
        self.learn(id, &mut held, reply);
        if !done.is_empty() {
            self.note_success(agent, held.retry.as_deref());
        }
        if self.counted.claim(done.clone()) {
            self.actions.push(Action::Count(done.clone(), held.phase));
            self.close(done.clone());
        }
        // With what a lost answer covered, if one did.
        self.release(&held, whole.start..done.end);
        if failed.is_empty() || is_excused {
            self.release(&held, failed);
            self.release(&held, kept.end..whole.end);
        } else {
            self.hand_back(id, &held, kept.end..whole.end);
            self.note_failure(agent, &held, failed, reply.fatal);
        }
        if let Some(lane) = self.lane(id).filter(|_| !kept.is_empty()) {
            (held.lease.start, held.lease.segments) = (kept.start, kept.end - kept.start);
            lane.held.insert(place, held);
        }
        self.advance(id);
        // A parked lane may have made room for another.
        self.wake_all |= self.lane(id).is_some_and(|lane| lane.is_parked);
        if self.free.is_empty() && self.agent(agent).is_some_and(|it| it.works_apart()) {
            self.restart_seconds = 0.0;
            self.reviews.hasten();
        }
    }

    /// Treats `range` as counted. No lease lies across its ends.
    pub(super) fn skip(&mut self, range: Range<u64>) {
        self.counted.insert(range.clone());
        self.free.remove(range.clone());
        for lane in self
            .agents
            .iter_mut()
            .flatten()
            .flat_map(|it| &mut it.lanes)
        {
            lane.reserved.remove(range.clone());
        }
        for id in self.ids() {
            self.cancel_where(id, |held| range.contains(&held.lease.start));
        }
        self.close(range);
        self.reviews.want(Cause::Drift);
        self.wake_all = true;
    }

    /// `range` has just counted, or has been given up.
    pub(super) fn close(&mut self, range: Range<u64>) {
        if self.is_complete() {
            self.progress.exhaust(self.now);
        } else if self.duplicated.overlaps(&range) {
            self.cancel_duplicates(range);
        }
    }

    /// Frees `range` of a lease, if the lease still owned it.
    pub(super) fn release(&mut self, held: &Held, range: Range<u64>) {
        if self.hand_over(held, range.clone()) {
            return;
        }
        match &held.retry {
            _ if !held.owns || range.is_empty() => {}
            Some(retry) => self.retry_later(retry.of(range)),
            None => self.offer_again(range),
        }
    }

    /// A failure ends its lease. The rest stays in the lane's share, so no solve is needed.
    fn hand_back(&mut self, id: LaneId, held: &Held, range: Range<u64>) {
        if !(self.rebalance && held.owns && held.retry.is_none() && held.phase == Phase::Map) {
            return self.release(held, range);
        }
        if let Some(lane) = self.lane(id).filter(|_| !range.is_empty()) {
            lane.share += range.end - range.start;
            self.set_free(range);
        }
    }

    fn set_free(&mut self, range: Range<u64>) {
        (self.costs.iter_mut()).for_each(|costs| costs.reopen(range.clone()));
        self.free.insert_except(range, &self.counted);
    }

    pub(super) fn offer_again(&mut self, range: Range<u64>) {
        let before = self.free.len();
        self.set_free(range);
        if self.free.len() > before {
            self.reviews.want(Cause::Straggler);
            self.wake_all |= before == 0;
        }
    }

    /// Cancels the agent's leases that `chosen` picks. If segments may run twice at once, theirs
    /// are free at once; otherwise only when the cancel is answered.
    pub(super) fn cancel_where(&mut self, id: AgentId, chosen: impl Fn(&Held) -> bool) {
        let Some(Some(agent)) = self.agents.get_mut(id.0) else {
            return;
        };
        let mut freed = Vec::new();
        for held in agent.lanes.iter_mut().flat_map(|lane| &mut lane.held) {
            if held.cancelled_seconds.is_none() && chosen(held) {
                held.cancelled_seconds = Some(self.now);
                self.actions.push(Action::Cancel(id, held.lease.id));
                if self.duplicates {
                    freed.push(held.clone());
                    held.owns = false;
                }
            }
        }
        for held in freed {
            self.duplicated.insert(held.range());
            self.release(&held, held.range());
        }
    }

    /// `won` has counted, so no other lease that touches it can count whole.
    fn cancel_duplicates(&mut self, won: Range<u64>) {
        self.free.remove(won.clone());
        let loses = |held: &Held| held.range().start < won.end && won.start < held.range().end;
        let losers = self.live().filter(|(_, agent)| agent.held().any(loses));
        for id in losers.map(|(id, _)| id).collect::<Vec<_>>() {
            self.kill_where(id, KillReason::Overtaken, loses);
        }
    }

    fn time_segments(&mut self, id: LaneId, held: &Held, reply: Reply) {
        let segments = reply.done.max(1);
        let timing = Timing {
            seconds: reply.busy_seconds / segments as f64,
            cost: self.mean_cost(reply.start..held.range().end.min(reply.start + segments)),
            has_ended: reply.done > 0,
            has_startup: self.has_startup(held),
        };
        let was_killed = held.cancelled_seconds.is_some() && held.lease.segments == 1;
        if let Some(agent) = self.agent(id.0)
            && (agent.works_apart() || held.phase == Phase::Map)
            && (reply.failed == 0 && reply.busy_seconds > 0.0 && (reply.done > 0 || was_killed))
        {
            agent.timings.push(timing);
            if timing.has_ended {
                self.tune(id.0, timing, reply);
            }
        }
    }

    fn learn(&mut self, id: LaneId, held: &mut Held, reply: Reply) {
        let (now, run_seconds) = (self.now, self.reviews.finish_seconds.max(self.now));
        let Some(Some(agent)) = self.agents.get_mut(id.0.0) else {
            return;
        };
        let memory = match held.phase {
            // With the dearest first, the latest segments would be no fair sample.
            Phase::Map if self.costs.is_none() || !agent.works_apart() => {
                (MEMORY_PART * run_seconds).clamp(MEMORY_SECONDS.start, MEMORY_SECONDS.end)
                    * agent.lanes.len() as f64
            }
            _ => f64::INFINITY,
        };
        let (lane, fitter) = (&mut agent.lanes[id.1], &mut agent.fitter);
        let (asked, seconds) = (held.lease.segments, reply.busy_seconds);
        let segments = reply.done + reply.failed;
        if seconds > 0.0 {
            lane.answered_seconds = now;
        }
        if reply.failed == 0 && reply.start + segments + reply.left < held.range().end {
            lane.cut_short_seconds = Some(now);
            if reply.left == 0 {
                // Its time says something only if the whole lease should have taken less.
                if fitter.fit().is_some_and(|fit| seconds > fit.seconds(asked)) {
                    fitter.observe(if segments > 0 { segments } else { asked }, seconds, memory);
                }
                return;
            }
        }
        // A device that only fails may do so at any speed.
        if reply.done == 0 {
            return;
        }
        held.timed.segments += segments;
        held.timed.seconds += seconds;
        if held.phase != Phase::Map {
            fitter.observe_round_trip(now - held.issued_seconds - held.timed.seconds);
        }
        if held.phase == Phase::Warmup {
            lane.warmed = (lane.warmed.0 + segments, lane.warmed.1 + seconds);
            return;
        }
        fitter.observe(segments, seconds, memory);
        match (held.phase, reply.left) {
            (Phase::Sample, 0) => {
                let Sample { seconds, .. } = held.timed;
                lane.sampler.record(seconds);
                self.actions.push(Action::Sampled(id.0, held.timed));
            }
            (Phase::Sample, _) => {}
            _ => (self.actions).extend(agent.fit().map(|fit| Action::Fitted(id.0, fit))),
        }
    }
}
