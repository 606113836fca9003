//! Walks each lane along its node's tasks, and gives it the leases that the open one calls for.

use std::ops::Range;

use hetmr_schemas::dag::Phase;
use hetmr_schemas::protocol::agent::{Layout, Lease, LeaseId};
use hetmr_schemas::run::{Cause, Sample};

use super::agent::{Agent, Lane};
use super::event::LaneId;
use super::lease::{self, Held, Retry};
use super::sample::{Sampler, Schedule};
use super::{Action, AgentId, Scheduler};

/// An automatic sample is at most this part of an even split of the free segments, and of the
/// time left.
const SAMPLE_PARTS: u64 = 4;

/// What a task wants of a lane now.
enum Want {
    Nothing,
    Segments(u64),
    NextTask,
}

impl Scheduler {
    pub(super) fn advance_all(&mut self, id: AgentId) {
        let lanes = self.agent(id).map_or(0, |agent| agent.lanes.len());
        (0..lanes).for_each(|at| self.advance(LaneId(id, at)));
    }

    /// Takes a lane as far as it can go without another event.
    pub(super) fn advance(&mut self, id: LaneId) {
        while !(self.stopping || self.is_complete())
            && let Some(Some(agent)) = self.agents.get(id.0.0)
            && (agent.layout.is_some() && agent.takes_leases(self.now))
            && (agent.lanes[id.1].held.len() < lease::DEPTH_MAX && self.has_room(id))
        {
            let task = self.progress.dag().route(agent.node)[agent.lanes[id.1].step];
            // A retry mends the work of a task that was open, so it waits at no barrier.
            if self.awaits_handover(id) || self.offer_retry(id) || !self.progress.is_open(task) {
                return;
            }
            let what = self.progress.dag().task(task);
            let (phase, size) = (what.phase, what.segments);
            match self.want(id, phase, size).unwrap_or(Want::Nothing) {
                Want::Segments(_) if phase != Phase::Map && self.skips_sampling(id) => return,
                Want::Segments(most) if self.issue(id, most, phase).is_some() => {}
                Want::Nothing | Want::Segments(_) => return,
                Want::NextTask => {
                    self.progress.pass(task, self.now);
                    if let Some(lane) = self.lane(id) {
                        lane.step += 1;
                        lane.sampler = Sampler::default();
                    }
                }
            }
        }
    }

    /// Whether an agent's machine has not been heard for a while.
    pub fn is_cut_off(&self, id: AgentId) -> bool {
        matches!(self.agents.get(id.0), Some(Some(it)) if it.is_cut_off(self.now))
    }

    /// Why an agent holds no lease, if it holds none.
    pub fn idle_reason(&self, id: AgentId) -> Option<&'static str> {
        let agent = self.agents.get(id.0)?.as_ref()?;
        let is_blocked = |lane: &Lane| {
            let task = self.progress.dag().route(agent.node)[lane.step];
            !self.progress.is_open(task)
        };
        Some(match agent.layout {
            _ if agent.held().next().is_some() => return None,
            _ if self.stopping => "the run is stopping",
            _ if agent.draining => "it is draining",
            _ if agent.is_cut_off(self.now) => "its machine is not answering",
            None => "it is fetching inputs or opening its device",
            _ if self.awaits_retries(id) => "segments failed on it, and are being tried elsewhere",
            _ if agent.lanes.iter().all(is_blocked) => {
                "it waits for other nodes, or for the solver"
            }
            _ if self.free.is_empty() => "all remaining segments are with other agents",
            _ => "the solver gave it no segments, as other agents should finish them sooner",
        })
    }

    /// The phase of the task that a lane has come to.
    pub(super) fn phase_of(&self, agent: &Agent, lane: &Lane) -> Phase {
        let dag = self.progress.dag();
        dag.task(dag.route(agent.node)[lane.step]).phase
    }

    /// A sampler whose lease had to be cancelled would only hold up more segments. It leaves them
    /// to agents of known speed, though not for ever, since those may be stuck.
    fn skips_sampling(&self, id: LaneId) -> bool {
        let agent = self.agents[id.0.0].as_ref().filter(|it| !it.works_apart());
        let cut_short = agent.and_then(|agent| agent.lanes[id.1].cut_short_seconds);
        cut_short.is_some_and(|at| self.now < 2.0 * at)
            && (self.lanes()).any(|(_, agent, lane)| self.phase_of(agent, lane) == Phase::Map)
    }

    fn want(&mut self, id: LaneId, phase: Phase, size: Option<u64>) -> Option<Want> {
        let even_split = self.free.len() / self.lane_count;
        // Sizes that suit a larger problem must not give one agent the others' work.
        let fair = if self.rebalance {
            even_split.max(1)
        } else {
            u64::MAX
        };
        let agent = self.agents.get_mut(id.0.0)?.as_mut()?;
        let width = match agent.layout? {
            Layout::Together(width) => width,
            Layout::Lanes(_) => 1,
        };
        let is_apart = agent.works_apart();
        let singly = is_apart && lease::takes_singly(&agent.fitter);
        if phase == Phase::Map && self.rebalance {
            share_among_lanes(&mut agent.lanes, id.1);
        }
        let (lane, fitter) = (&mut agent.lanes[id.1], &mut agent.fitter);
        let (warm_segments, warm_seconds) = lane.warmed;
        Some(match phase {
            Phase::Map if singly && !lane.held.is_empty() => Want::Nothing,
            Phase::Map if singly && self.rebalance => Want::Segments(1),
            Phase::Map if self.rebalance => {
                let run = self.reviews.finish_seconds;
                let size = lease::next_size(fitter, width, lane.share, self.now, run);
                Want::Segments(size.max((is_apart && lane.held.is_empty()).into()))
            }
            Phase::Map => {
                Want::Segments(lease::next_size_in_one_shot(fitter, width).min(lane.share))
            }
            // A timed lease has the lane to itself.
            _ if !lane.held.is_empty() => Want::Nothing,
            // With nothing left to sample, a rough fit still lets it help a straggler.
            Phase::Warmup | Phase::Sample
                if self.free.is_empty() && (warm_segments > 0 || fitter.fit().is_some()) =>
            {
                Want::NextTask
            }
            Phase::Warmup => match size?.saturating_sub(warm_segments) {
                0 => Want::NextTask,
                left => Want::Segments(left.min(fair)),
            },
            // Asking again for a sample that was cancelled would end the same way.
            Phase::Sample if lane.cut_short_seconds.is_some() && fitter.fit().is_some() => {
                Want::NextTask
            }
            Phase::Sample => {
                let schedule = Schedule {
                    size,
                    repeats: self.repeats,
                    width,
                    most: if singly { 1 } else { even_split / SAMPLE_PARTS },
                    seconds_max: self.reviews.left_seconds(self.now) / SAMPLE_PARTS as f64,
                };
                (lane.sampler.next(&schedule))
                    .map_or(Want::NextTask, |size| Want::Segments(size.min(fair)))
            }
            Phase::Fit => {
                if fitter.fit().is_none() {
                    fitter.observe(warm_segments, warm_seconds, f64::INFINITY);
                }
                (self.actions).extend(agent.fit().map(|fit| Action::Fitted(id.0, fit)));
                self.reviews.want(Cause::Fitted);
                Want::NextTask
            }
            _ => Want::NextTask,
        })
    }

    /// Leases up to `most` segments, if there are any.
    fn issue(&mut self, id: LaneId, most: u64, phase: Phase) -> Option<()> {
        let is_chosen = self.rebalance && most > 0 && self.agent(id.0)?.works_apart();
        let chosen = match is_chosen {
            true => Some(self.choose(id, most)?),
            false => None,
        };
        let lane = self.agents.get_mut(id.0.0)?.as_mut()?.lanes.get_mut(id.1)?;
        let source = match phase {
            Phase::Map if !self.rebalance => &mut lane.reserved,
            _ => &mut self.free,
        };
        let first = source.start()?;
        let Range { start, end } = chosen.unwrap_or(first..first.saturating_add(most));
        let fence = self.fences.range(start + 1..).next();
        let range = source.take_from(start..fence.map_or(end, |&fence| fence.min(end)))?;
        let segments = range.end - range.start;
        lane.share = lane.share.saturating_sub(segments);
        lane.leased_since_request = lane.leased_since_request.saturating_add(segments);
        self.grant(id, range, phase, None);
        Some(())
    }

    pub(super) fn grant(
        &mut self,
        id: LaneId,
        range: Range<u64>,
        phase: Phase,
        retry: Option<Box<Retry>>,
    ) {
        let lease = Lease {
            id: LeaseId(self.leases_issued),
            lane: id.1 as u32,
            start: range.start,
            segments: range.end - range.start,
            attempt: 1 + retry.as_ref().map_or(0, |retry| retry.failures),
        };
        let held = Held {
            lease,
            phase,
            issued_seconds: self.now,
            cancelled_seconds: None,
            owns: true,
            missed: 0,
            recalled: false,
            taker: None,
            timed: Sample::default(),
            retry,
        };
        if let Some(lane) = self.lane(id) {
            lane.held.push(held);
            self.leases_issued += 1;
            self.actions.push(Action::Lease(id.0, lease));
        }
    }
}

/// An agent's lanes are equally fast, so one that has run dry need not wait for a solve.
fn share_among_lanes(lanes: &mut [Lane], dry: usize) {
    if lanes[dry].share == 0
        && lanes[dry].held.is_empty()
        && let Some(richest) = lanes.iter_mut().max_by_key(|lane| lane.share)
    {
        let half = richest.share.div_ceil(2);
        richest.share -= half;
        lanes[dry].share = half;
    }
}
