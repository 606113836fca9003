//! Segments that fail: finding them, trying them again, and telling their fault from an agent's.
//!
//! An agent is *trusted* if it has had a success, and has not failed several times since. A segment
//! fails permanently once it has used up its retries, and either it has failed on a trusted agent or
//! none is left to try. An agent whose failures keep succeeding elsewhere is set aside.

use std::collections::VecDeque;
use std::ops::Range;

use hetmr_schemas::dag::Phase;

use super::event::LaneId;
use super::lease::{GROWTH_MAX, Held, Retry};
use super::{Action, AgentId, Scheduler};

/// This many failures in a row make an agent suspect; if as many succeed elsewhere, it is set aside.
const FAILURES_MAX: u32 = 3;
/// A segment that has failed on this many agents need not fail on a trusted one.
const AGENTS_TRIED_MAX: usize = 8;
/// A retry waits for another device for these seconds, or this part of the run so far.
const OTHER_DEVICE_WAIT_SECONDS: f64 = 10.0;
const OTHER_DEVICE_WAIT_PART: f64 = 0.1;
/// How many waiting retries a lane looks at.
const LOOK_AHEAD: usize = 64;

/// An agent's record, which outlives its processes.
#[derive(Debug, Clone, Copy, Default)]
struct Health {
    has_succeeded: bool,
    /// Failures since its last success, and how many of those then succeeded elsewhere.
    streak: u32,
    succeeded_elsewhere: u32,
}

impl Health {
    fn is_trusted(self) -> bool {
        self.has_succeeded && self.streak < FAILURES_MAX
    }
}

#[derive(Default)]
pub(super) struct Retries {
    /// How often a segment is tried again.
    pub allowed: u32,
    waiting: VecDeque<Retry>,
    health: Vec<Health>,
}

impl Retries {
    pub fn new(allowed: u32) -> Self {
        Self {
            allowed,
            ..Self::default()
        }
    }

    #[cfg(test)]
    pub fn waiting(&self) -> impl Iterator<Item = Range<u64>> {
        self.waiting.iter().map(|retry| retry.range.clone())
    }

    fn health(&self, id: AgentId) -> Health {
        self.health.get(id.0).copied().unwrap_or_default()
    }

    fn health_mut(&mut self, id: AgentId) -> &mut Health {
        (self.health).resize(self.health.len().max(id.0 + 1), Health::default());
        &mut self.health[id.0]
    }
}

impl Scheduler {
    pub(super) fn note_success(&mut self, id: AgentId, retry: Option<&Retry>) {
        *self.retries.health_mut(id) = Health {
            has_succeeded: true,
            ..Health::default()
        };
        for &(other, _) in retry.iter().flat_map(|retry| &retry.tried) {
            let health = self.retries.health_mut(other);
            health.succeeded_elsewhere = (health.succeeded_elsewhere + 1).min(health.streak);
            if health.succeeded_elsewhere >= FAILURES_MAX && self.agent(other).is_some() {
                self.actions.push(Action::Disable(other));
                self.lose(other);
            }
        }
    }

    pub(super) fn note_failure(
        &mut self,
        id: AgentId,
        held: &Held,
        range: Range<u64>,
        fatal: bool,
    ) {
        // Others may be racing it, and it may be on offer to more.
        self.free.remove(range.clone());
        let mut retry = (held.retry.as_deref().cloned().unwrap_or_default()).of(range.clone());
        retry.since_seconds = self.now;
        if range.end - range.start > 1 {
            let middle = range.start.midpoint(range.end);
            self.retry_later(retry.of(range.start..middle));
            return self.retry_later(retry.of(middle..range.end));
        }
        // What takes a device down fails whatever ran beside it. A retry runs alone.
        if !fatal || held.retry.is_some() {
            retry.failures += 1;
            if !retry.failed_on(id) {
                retry
                    .tried
                    .extend(self.agent(id).map(|agent| (id, agent.model)));
            }
            retry.is_confirmed |= self.retries.health(id).is_trusted();
            self.retries.health_mut(id).streak += 1;
        }
        self.retry_later(retry);
    }

    /// Queues a retry, unless it has had its chances.
    pub(super) fn retry_later(&mut self, mut retry: Retry) {
        let is_trusted = |&(id, _): &(AgentId, usize)| self.retries.health(id).is_trusted();
        retry.is_confirmed |=
            retry.tried.len() >= AGENTS_TRIED_MAX || retry.tried.iter().any(is_trusted);
        let is_final = retry.is_confirmed
            || (self.live().next().is_some() && self.available().all(|id| retry.failed_on(id)));
        if self.counted.overlaps(&retry.range) {
            self.offer_again(retry.range);
        } else if retry.failures > self.retries.allowed && is_final {
            self.counted.insert(retry.range.clone());
            self.actions.push(Action::GiveUp(retry.range.start));
            self.close(retry.range);
        } else {
            self.retries.waiting.push_back(retry);
        }
        self.wake_all = true;
    }

    /// Agents have come, gone or proved themselves since the waiting retries were judged.
    pub(super) fn recheck_retries(&mut self) {
        for retry in std::mem::take(&mut self.retries.waiting) {
            self.retry_later(retry);
        }
    }

    /// Gives a lane a retry that it should take. Says whether it must keep off other work: a retry
    /// runs alone, and a suspect waits to hear what became of its failures.
    pub(super) fn offer_retry(&mut self, id: LaneId) -> bool {
        let Some(Some(agent)) = self.agents.get(id.0.0) else {
            return false;
        };
        let held = &agent.lanes[id.1].held;
        if held.iter().any(|held| held.retry.is_some()) {
            return true;
        }
        let mut waiting = self.retries.waiting.iter().take(LOOK_AHEAD);
        let Some(at) = waiting.position(|retry| self.suits(retry, id.0)) else {
            return self.awaits_retries(id.0);
        };
        let most = agent.fitter.largest().saturating_mul(GROWTH_MAX).max(1);
        if held.is_empty()
            && let Some(retry) = self.retries.waiting.remove(at)
        {
            let Range { start, end } = retry.range;
            if self.counted.overlaps(&retry.range) {
                self.offer_again(retry.range);
                return self.offer_retry(id);
            }
            let cut = end.min(start.saturating_add(most));
            if cut < end {
                self.retries.waiting.push_front(retry.of(cut..end));
            }
            self.grant(id, start..cut, Phase::Map, Some(Box::new(retry)));
            // Others may have held back for it.
            self.wake_all = true;
        }
        true
    }

    /// Whether no agent would be a better next try.
    fn suits(&self, retry: &Retry, id: AgentId) -> bool {
        let patience = OTHER_DEVICE_WAIT_SECONDS.max(OTHER_DEVICE_WAIT_PART * self.now);
        if retry.tried.is_empty()
            || (retry.is_confirmed && self.now > retry.since_seconds + patience)
        {
            return true;
        }
        let merit = |id: AgentId| {
            let model = self.agents[id.0].as_ref().map(|agent| agent.model);
            let is_new_model = retry.tried.iter().all(|tried| Some(tried.1) != model);
            let health = self.retries.health(id);
            (
                !retry.failed_on(id),
                health.streak == 0 || health.is_trusted(),
                is_new_model,
            )
        };
        self.available().all(|other| merit(other) <= merit(id))
    }

    pub(super) fn awaits_retries(&self, id: AgentId) -> bool {
        if self.retries.health(id).streak < FAILURES_MAX {
            return false;
        }
        let running = self.live().flat_map(|(_, agent)| agent.held());
        let open =
            (self.retries.waiting.iter()).chain(running.filter_map(|held| held.retry.as_deref()));
        self.available().any(|other| other != id)
            && open
                .filter(|retry| retry.failed_on(id))
                .nth(FAILURES_MAX as usize - 1)
                .is_some()
    }

    /// The agents that take leases, or will once their devices are open.
    fn available(&self) -> impl Iterator<Item = AgentId> {
        let available = self.live().filter(|(_, it)| it.takes_leases(self.now));
        available.map(|(id, _)| id)
    }
}
