//! The end of a lease. An answer counts whole, and only if none of its segments has counted yet.

use std::ops::Range;

use hetmr_schemas::dag::Phase;
use hetmr_schemas::run::{Cause, Sample};

use super::lease::Held;
use super::{Action, AgentId, Reply, Scheduler};

/// A fit forgets over this part of the run, within these bounds.
const MEMORY_PART: f64 = 0.1;
const MEMORY_SECONDS: Range<f64> = 0.01..600.0;

impl Scheduler {
    pub(super) fn take_answer(&mut self, id: AgentId, reply: Reply) {
        // An unknown lease was answered before, given up, or belongs to an earlier process.
        let Some(agent) = self.heard(id) else { return };
        let Some(place) = agent.find(reply.lease) else {
            return;
        };
        let held = agent.held.remove(place);
        if reply.done > held.lease.segments || !(0.0..f64::INFINITY).contains(&reply.busy_seconds) {
            self.retire(&held);
            return self.evict(id, "its answer makes no sense");
        }
        self.learn(id, &held, reply);
        let range = held.lease.start..held.lease.start + reply.done;
        if self.counted.claim(range.clone()) {
            self.actions.push(Action::Count(range.clone(), held.phase));
            if self.is_complete() {
                return self.progress.exhaust(self.now);
            }
            if self.contested.overlaps(&range) {
                self.end_contest(range);
            }
        }
        self.retire(&held);
        self.advance(id);
    }

    /// Frees whatever a lease that has ended still owned.
    pub(super) fn retire(&mut self, held: &Held) {
        if held.owns {
            self.offer_again(held.range());
        }
    }

    pub(super) fn offer_again(&mut self, range: Range<u64>) {
        let before = self.free.len();
        self.free.insert_except(range, &self.counted);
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
        for held in &mut agent.held {
            if held.cancelled_seconds.is_none() && chosen(held) {
                held.cancelled_seconds = Some(self.now);
                self.actions.push(Action::Cancel(id, held.lease.id));
                if self.duplicates && std::mem::take(&mut held.owns) {
                    freed.push(held.range());
                }
            }
        }
        for range in freed {
            self.contested.insert(range.clone());
            self.offer_again(range);
        }
    }

    /// `won` has counted, so no other lease that touches it can count whole.
    fn end_contest(&mut self, won: Range<u64>) {
        self.free.remove(won.clone());
        let loses = |held: &Held| held.range().start < won.end && won.start < held.range().end;
        let losers = self
            .live()
            .filter(|(_, agent)| agent.held.iter().any(loses));
        for id in losers.map(|(id, _)| id).collect::<Vec<_>>() {
            self.cancel_where(id, loses);
        }
    }

    fn learn(&mut self, id: AgentId, held: &Held, reply: Reply) {
        let (now, run_seconds) = (self.now, self.reviews.finish_seconds.max(self.now));
        let Some(Some(agent)) = self.agents.get_mut(id.0) else {
            return;
        };
        let (segments, seconds) = (held.lease.segments, reply.busy_seconds);
        let memory = match held.phase {
            Phase::Map => {
                (MEMORY_PART * run_seconds).clamp(MEMORY_SECONDS.start, MEMORY_SECONDS.end)
            }
            _ => f64::INFINITY,
        };
        if seconds > 0.0 {
            agent.answered_seconds = now;
        }
        if reply.done < segments {
            agent.cut_short_seconds = Some(now);
            // Its time says something only if the whole lease should have taken less.
            if agent
                .fitter
                .fit()
                .is_some_and(|fit| seconds > fit.seconds(segments))
            {
                let done = if reply.done > 0 { reply.done } else { segments };
                agent.fitter.observe(done, seconds, memory);
            }
            return;
        }
        if held.phase != Phase::Map {
            (agent.fitter).observe_round_trip(now - held.issued_seconds - seconds);
        }
        match held.phase {
            Phase::Warmup => agent.warmed = (agent.warmed.0 + segments, agent.warmed.1 + seconds),
            Phase::Sample => {
                agent.sampler.record(seconds);
                agent.fitter.observe(segments, seconds, memory);
                (self.actions).push(Action::Sampled(id, Sample { segments, seconds }));
            }
            _ => {
                agent.fitter.observe(segments, seconds, memory);
                (self.actions).extend(agent.fitter.fit().map(|fit| Action::Fitted(id, fit)));
            }
        }
    }
}
