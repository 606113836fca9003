//! Notices agents that have fallen silent, and leases that a lost message has stranded.

use hetmr_schemas::protocol::agent::{HEARTBEAT_SECONDS, LeaseId};
use hetmr_schemas::run::Cause;

use super::agent::Agent;
use super::lease::Held;
use super::{Action, AgentId, Scheduler};

const WATCH_SECONDS: f64 = 0.25;
const STALL_SECONDS: f64 = 1.0;
const SILENCE_SECONDS_MAX: f64 = 10.0;
const CANCEL_SECONDS_MAX: f64 = 2.0;
/// A cancel that holds up the end may go unanswered for this part of the run, or these seconds.
const BLOCKING_PART: f64 = 0.005;
const BLOCKING_SECONDS_MIN: f64 = 0.1;
/// How long the last checkpoint of an attempt may take to upload.
pub const SAVE_SECONDS_MAX: f64 = 600.0;
const OPEN_SECONDS_MAX: f64 = 300.0;
/// A lease is given up when this many heartbeats in a row have not listed it.
const MISSED_MAX: u32 = 4;

impl Scheduler {
    pub(super) fn take_heartbeat(&mut self, id: AgentId, mut holding: Vec<LeaseId>) {
        let now = self.now;
        let Some(agent) = self.heard(id) else { return };
        holding.sort_unstable();
        // After a stall, old heartbeats arrive together; so the time must have passed too.
        let is_stranded = |held: &mut Held| {
            let listed = holding.binary_search(&held.lease.id).is_ok();
            held.missed = if listed { 0 } else { held.missed + 1 };
            held.missed >= MISSED_MAX
                && now - held.issued_seconds >= f64::from(MISSED_MAX) * HEARTBEAT_SECONDS
        };
        let lanes = agent.lanes.iter_mut();
        let stranded = lanes.flat_map(|lane| lane.held.extract_if(.., is_stranded));
        for held in stranded.collect::<Vec<_>>() {
            self.actions.push(Action::Cancel(id, held.lease.id));
            self.reviews.want(Cause::Loss);
            self.release(&held, held.range());
            self.advance_all(id);
        }
    }

    /// What was sent to a machine while it was cut off has only now arrived there.
    pub(super) fn take_host_heartbeat(&mut self, id: AgentId) {
        let now = self.now;
        let Some(agent) = self.agent(id) else { return };
        let (was_cut_off, before) = (agent.is_cut_off(now), agent.clock(now));
        agent.host_seconds = Some(now);
        if !was_cut_off {
            return;
        }
        agent.heard_seconds = now;
        if agent.layout.is_none() {
            agent.started_seconds += now - before;
        }
        for held in agent.lanes.iter_mut().flat_map(|lane| &mut lane.held) {
            held.cancelled_seconds = held.cancelled_seconds.and(Some(now));
            if held.issued_seconds > before - HEARTBEAT_SECONDS {
                held.issued_seconds = now;
            }
        }
        self.advance_all(id);
    }

    /// The time that a device gets to open starts when its files are there.
    pub(super) fn take_fetching(&mut self, id: AgentId) {
        let now = self.now;
        if let Some(agent) = self.heard(id).filter(|agent| agent.layout.is_none()) {
            agent.started_seconds = now;
        }
    }

    /// A pause of the engine does not count against the agents, which may have been paused too.
    fn skip_pause(&mut self, seconds: f64) {
        let delay = |at: &mut f64| *at = self.now.min(*at + seconds);
        for agent in self.agents.iter_mut().flatten() {
            delay(&mut agent.heard_seconds);
            delay(&mut agent.started_seconds);
            agent.host_seconds.iter_mut().for_each(delay);
            for lane in &mut agent.lanes {
                delay(&mut lane.answered_seconds);
                for held in &mut lane.held {
                    delay(&mut held.issued_seconds);
                    held.cancelled_seconds.iter_mut().for_each(delay);
                }
            }
        }
    }

    pub(super) fn watch(&mut self) {
        // If the engine itself stood still, the agents' messages are only now on their way.
        if self.now > self.watch_seconds + STALL_SECONDS {
            self.skip_pause(self.now - self.watch_seconds);
            self.watch_seconds = self.now + STALL_SECONDS;
            return;
        }
        self.watch_seconds = self.now + WATCH_SECONDS;
        let verdict = |(id, agent): (_, &Agent)| {
            Some((
                id,
                eviction_reason(agent, agent.clock(self.now), self.grace_seconds)?,
            ))
        };
        for (id, reason) in self.live().filter_map(verdict).collect::<Vec<_>>() {
            self.evict(id, reason);
        }
    }

    /// Where a segment may not run twice at once, a cancelled lease is stuck until its agent answers
    /// or dies. Once there is no other work to hand out, a short run cannot wait the usual 2 s.
    pub(super) fn end_blockers(&mut self) {
        if self.duplicates || !self.free.is_empty() {
            return;
        }
        let patience = BLOCKING_SECONDS_MIN.max(BLOCKING_PART * self.now);
        let blocks = |agent: &Agent| {
            // A program gets a moment to die, and other lanes' work would go with the agent.
            if agent.works_apart() && !self.is_silent(agent) {
                return false;
            }
            let due = agent.clock(self.now) - patience - agent.fitter.round_trip_seconds();
            agent
                .held()
                .any(|held| held.cancelled_seconds.is_some_and(|at| at < due))
        };
        let blockers = self.live().filter(|(_, agent)| blocks(agent));
        for id in blockers.map(|(id, _)| id).collect::<Vec<_>>() {
            self.evict(
                id,
                "it did not respond to a cancel while the run waited for it",
            );
        }
    }

    pub(super) fn evict(&mut self, id: AgentId, reason: &'static str) {
        let Some(agent) = self.agent(id).filter(|agent| !agent.evicted) else {
            return;
        };
        agent.evicted = true;
        // The order to kill it might not get through, and its segments would then run twice at once.
        let has_host = agent.host_seconds.is_some();
        self.actions.push(Action::Evict(id, reason));
        if !has_host {
            self.lose(id);
        }
    }
}

fn eviction_reason(agent: &Agent, now: f64, grace_seconds: f64) -> Option<&'static str> {
    let is_late = |cancelled: f64| match agent.saved_seconds.filter(|&at| at >= cancelled) {
        Some(at) => now - at > SAVE_SECONDS_MAX + grace_seconds,
        None => now - cancelled > CANCEL_SECONDS_MAX + grace_seconds,
    };
    let mut cancels = agent.held().filter_map(|held| held.cancelled_seconds);
    if now - agent.heard_seconds > SILENCE_SECONDS_MAX {
        Some("it sent no heartbeat for 10 s")
    } else if cancels.any(is_late) {
        Some("it did not respond to a cancel for 2 s")
    } else if agent.layout.is_none() && now - agent.started_seconds > OPEN_SECONDS_MAX {
        Some("its device did not open in 5 minutes")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use hetmr_schemas::plan::Plan;

    use super::super::{Coverage, Event};
    use super::*;
    use crate::dag::NodeId;

    #[test]
    fn the_time_to_open_starts_when_the_files_have_come() {
        let problem = serde_json::from_str(r#"{"kind": "nqueens", "size": 8}"#).unwrap();
        let shape = hetmr_kernels::workload(&problem, Default::default())
            .unwrap()
            .shape();
        let (plan, id) = (Plan::new("", problem), AgentId(0));
        let stage = plan.stages().next().unwrap();
        let mut scheduler = Scheduler::new(&plan, stage, &shape, Coverage::default(), 0.0);
        scheduler.handle(Event::Started(id, NodeId(0), 0), 0.0);
        let evicted = (1..9000).map(f64::from).find(|&now| {
            let sign = if now <= 3600.0 {
                Event::Fetching(id)
            } else {
                Event::Heartbeat(id, Vec::new())
            };
            scheduler.handle(sign, now);
            (scheduler.handle(Event::Tick, now).iter())
                .any(|action| matches!(action, Action::Evict(..)))
        });
        assert_eq!(evicted, Some(3901.0));
    }
}
