//! Walks each agent along its node's tasks, and gives it the leases that the open one calls for.

use hetmr_schemas::dag::Phase;
use hetmr_schemas::run::Cause;
use hetmr_schemas::wire::{Lease, LeaseId};

use super::lease::{self, DEPTH, Held};
use super::sample::{Sampler, Schedule};
use super::{Action, AgentId, Scheduler};

/// An automatic sample is at most this part of an even split of the free segments, and of the
/// time left.
const SAMPLE_PARTS: u64 = 4;

/// What a task wants of an agent now.
enum Want {
    Nothing,
    Segments(u64),
    NextTask,
}

impl Scheduler {
    /// Takes an agent as far as it can go without another event.
    pub(super) fn advance(&mut self, id: AgentId) {
        while !self.stopping
            && let Some(Some(agent)) = self.agents.get(id.0)
        {
            let task = self.progress.dag().route(agent.node)[agent.step];
            if !self.progress.is_open(task) {
                return;
            }
            let what = self.progress.dag().task(task);
            let (phase, size) = (what.phase, what.segments);
            match self.want(id, phase, size).unwrap_or(Want::Nothing) {
                Want::Segments(_) if phase != Phase::Map && self.stands_back(id) => return,
                Want::Segments(most) if self.issue(id, most, phase).is_some() => {}
                Want::Nothing | Want::Segments(_) => return,
                Want::NextTask => {
                    self.progress.pass(task, self.now);
                    if let Some(agent) = self.agent(id) {
                        agent.step += 1;
                        agent.sampler = Sampler::default();
                    }
                }
            }
        }
    }

    /// The phase of the task that an agent has come to.
    pub(super) fn phase_of(&self, agent: &super::Agent) -> Phase {
        let dag = self.progress.dag();
        dag.task(dag.route(agent.node)[agent.step]).phase
    }

    /// A sampler whose lease had to be cancelled would only hold up more segments. It leaves them
    /// to agents of known speed, though not for ever, since those may be stuck.
    fn stands_back(&self, id: AgentId) -> bool {
        let cut_short = self.agents[id.0]
            .as_ref()
            .and_then(|agent| agent.cut_short_seconds);
        cut_short.is_some_and(|at| self.now < 2.0 * at)
            && self
                .live()
                .any(|(_, agent)| self.phase_of(agent) == Phase::Map)
    }

    fn want(&mut self, id: AgentId, phase: Phase, size: Option<u64>) -> Option<Want> {
        let even_split = self.free.len() / self.agents.len() as u64;
        // Sizes that suit a larger problem must not give one agent the others' work.
        let fair = if self.rebalance {
            even_split.max(1)
        } else {
            u64::MAX
        };
        let agent = self.agents.get_mut(id.0)?.as_mut()?;
        let width = agent.width?;
        let (warm_segments, warm_seconds) = agent.warmed;
        Some(match phase {
            Phase::Map if agent.held.len() >= DEPTH => Want::Nothing,
            Phase::Map if self.rebalance => {
                let run = self.reviews.finish_seconds;
                Want::Segments(lease::next_size(
                    &agent.fitter,
                    width,
                    agent.share,
                    self.now,
                    run,
                ))
            }
            Phase::Map => {
                Want::Segments(lease::next_size_in_one_shot(&agent.fitter, width).min(agent.share))
            }
            // A timed lease has the device to itself.
            _ if !agent.held.is_empty() => Want::Nothing,
            // With nothing left to sample, a rough fit still lets it help a straggler.
            Phase::Warmup | Phase::Sample
                if self.free.is_empty() && (warm_segments > 0 || agent.fitter.fit().is_some()) =>
            {
                Want::NextTask
            }
            Phase::Warmup => match size?.saturating_sub(warm_segments) {
                0 => Want::NextTask,
                left => Want::Segments(left.min(fair)),
            },
            // Asking again for a sample that was cancelled would end the same way.
            Phase::Sample if agent.cut_short_seconds.is_some() && agent.fitter.fit().is_some() => {
                Want::NextTask
            }
            Phase::Sample => {
                let schedule = Schedule {
                    size,
                    repeats: self.repeats,
                    width,
                    most: even_split / SAMPLE_PARTS,
                    seconds_max: self.reviews.left_seconds(self.now) / SAMPLE_PARTS as f64,
                };
                (agent.sampler.next(&schedule))
                    .map_or(Want::NextTask, |size| Want::Segments(size.min(fair)))
            }
            Phase::Fit => {
                if agent.fitter.fit().is_none() {
                    agent
                        .fitter
                        .observe(warm_segments, warm_seconds, f64::INFINITY);
                }
                (self.actions).extend(agent.fitter.fit().map(|fit| Action::Fitted(id, fit)));
                self.reviews.want(Cause::Fitted);
                Want::NextTask
            }
            _ => Want::NextTask,
        })
    }

    /// Leases up to `most` segments, if there are any.
    fn issue(&mut self, id: AgentId, most: u64, phase: Phase) -> Option<()> {
        let agent = self.agents.get_mut(id.0)?.as_mut()?;
        let range = match phase {
            Phase::Map if !self.rebalance => agent.reserved.take(most)?,
            _ => self.free.take(most)?,
        };
        let lease = Lease {
            id: LeaseId(self.leases_issued),
            start: range.start,
            segments: range.end - range.start,
        };
        self.leases_issued += 1;
        agent.share = agent.share.saturating_sub(lease.segments);
        agent.leased_since_request = agent.leased_since_request.saturating_add(lease.segments);
        agent.held.push(Held {
            lease,
            phase,
            issued_seconds: self.now,
            cancelled_seconds: None,
            owns: true,
            missed: 0,
        });
        self.actions.push(Action::Lease(id, lease));
        Some(())
    }
}
