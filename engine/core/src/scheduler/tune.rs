//! `gpus: auto`: finds how many segments at once make a card fastest.
//!
//! The agent opens as many lanes as its machine could feed, and all but some are *parked*. Each
//! count of lanes is timed on real work. The count halves while that costs no speed, doubles
//! while that gains some, and then the gaps beside the best are searched. Halving comes first, since
//! it starts no program and needs no more memory.

use std::collections::BTreeMap;

use hetmr_schemas::protocol::agent::Reply;
use hetmr_schemas::run::Cause;

use super::agent::{Agent, Lane};
use super::event::{LaneId, Resize};
use super::speed::Timing;
use super::{Action, AgentId, Scheduler};

/// Sharing seldom slows a card much, and each step up must wait for programs to start.
const LANES_AT_FIRST: usize = 8;
/// More lanes must be this many times as fast to be better.
const GAIN_MIN: f64 = 1.05;
/// A count is timed only if it may well be this many times as fast as the best.
const PROMISE_MIN: f64 = 1.2;
/// A count is timed until its mean is known to this part, on this many segments for each lane.
const ERROR_PART: f64 = 0.04;
const ROUNDS_MIN: f64 = 2.0;
const ROUNDS_MAX: f64 = 10.0;
/// After this many segments for each lane, a count that ran out of memory may be tried again,
/// since one large segment may have been to blame.
const FORGIVEN_ROUNDS: usize = 100;

#[derive(Debug, Clone)]
pub(super) struct Tuner {
    lanes: usize,
    /// The most that may be tried.
    ceiling: usize,
    /// The fewest to which the segments that have already begun can reduce `lanes`.
    floor: usize,
    /// Segments since memory last ran out.
    successes: usize,
    /// When `lanes` last changed, and since when just so many have been at work, past their start.
    changed_seconds: f64,
    steady_seconds: f64,
    /// How many times have been taken at this count, their sum, and the sum of their squares.
    times: [f64; 3],
    /// The card's speed at each count that has been timed.
    rates: BTreeMap<usize, f64>,
}

impl Tuner {
    fn record(&mut self, seconds: f64) -> Option<f64> {
        let [count, sum, squares] = &mut self.times;
        (*count, *sum, *squares) = (*count + 1.0, *sum + seconds, *squares + seconds * seconds);
        let (mean, rounds) = (*sum / *count, *count / self.lanes.max(2) as f64);
        let error = ((*squares / *count - mean * mean).max(0.0) / *count).sqrt();
        (rounds >= ROUNDS_MAX || (rounds >= ROUNDS_MIN && error <= ERROR_PART * mean))
            .then(|| self.lanes as f64 / mean)
    }

    /// The count to time next, or else the best.
    fn next(&self) -> usize {
        let allowed = || self.rates.range(..=self.ceiling);
        let top = allowed().fold(0.0, |top, (_, rate)| rate.max(top));
        let Some((&best, _)) = allowed().find(|(_, rate)| **rate * GAIN_MIN >= top) else {
            return self.lanes.min(self.ceiling);
        };
        let below = self
            .rates
            .range(..best)
            .next_back()
            .map(|(&lanes, _)| lanes);
        let above = allowed()
            .map(|(&lanes, _)| lanes)
            .find(|&lanes| lanes > best);
        // At best, speed grows in step with the lanes.
        let within = |(low, high): (usize, usize)| {
            let middle = low.midpoint(high);
            let bound = self.rates[&low] * middle as f64 / low as f64;
            (middle > low && bound > PROMISE_MIN * top).then_some(middle)
        };
        let is_rising = below.is_none_or(|below| top > PROMISE_MIN * self.rates[&below]);
        match (below, above) {
            (None, _) if best > 1 => best / 2,
            (_, None) if best < self.ceiling && is_rising => self.ceiling.min(2 * best),
            _ => (below.and_then(|below| within((below, best))))
                .or_else(|| within((best, above?)))
                .unwrap_or(best),
        }
    }
}

impl Scheduler {
    pub(super) fn start_tuning(&mut self, id: AgentId) {
        let now = self.now;
        let Some(agent) = self.agent(id).filter(|agent| agent.lanes.len() > 1) else {
            return;
        };
        let ceiling = agent.lanes.len();
        let count = ceiling.min(LANES_AT_FIRST);
        agent.tuner = Some(Tuner {
            lanes: count,
            ceiling,
            floor: count,
            successes: 0,
            changed_seconds: now,
            steady_seconds: now,
            times: [0.0; 3],
            rates: BTreeMap::new(),
        });
        self.resize(id, count, Resize::Trial);
    }

    /// Takes the time of the segments of an answer.
    pub(super) fn tune(&mut self, id: AgentId, timing: Timing, reply: Reply) {
        let (now, is_full) = (self.now, !self.free.is_empty());
        let Some(Agent {
            tuner: Some(tuner),
            lanes,
            ..
        }) = self.agent(id)
        else {
            return;
        };
        let is_changing = |lane: &Lane| match lane.is_parked {
            true => !lane.held.is_empty(),
            false => lane.answered_seconds == 0.0,
        };
        if lanes.iter().any(is_changing) {
            tuner.steady_seconds = now;
        }
        tuner.successes += reply.done as usize;
        if tuner.ceiling < lanes.len() && tuner.successes > FORGIVEN_ROUNDS * tuner.lanes {
            (tuner.ceiling, tuner.successes) = (tuner.ceiling + 1, 0);
        }
        let is_timed = tuner.rates.contains_key(&tuner.lanes);
        if !is_timed {
            let is_fair = is_full && now - reply.busy_seconds >= tuner.steady_seconds;
            let seconds = timing.seconds / timing.cost.max(0.1);
            let Some(rate) = is_fair.then(|| tuner.record(seconds)).flatten() else {
                return;
            };
            tuner.rates.insert(tuner.lanes, rate);
        }
        let next = tuner.next();
        if !(is_timed && next == tuner.lanes) {
            let why = match tuner.rates.contains_key(&next) {
                true => Resize::Fastest,
                false => Resize::Trial,
            };
            tuner.floor = next;
            self.resize(id, next, why);
            if why == Resize::Fastest {
                self.release_parked(id);
            }
        }
    }

    /// Whether a segment that has run out of memory may have done so for want of a card to itself.
    pub fn was_crowded(&self, id: AgentId, reply: &Reply) -> bool {
        let agent = self.agents.get(id.0).and_then(Option::as_ref);
        let Some(Agent {
            tuner: Some(tuner),
            lanes,
            ..
        }) = agent
        else {
            return false;
        };
        let Some(own) = agent.and_then(|it| it.held().find(|held| held.lease.id == reply.lease))
        else {
            return false;
        };
        let was_beside = |(at, lane): (usize, &Lane)| {
            at != reply.lane as usize
                && (!lane.held.is_empty() || lane.answered_seconds > own.issued_seconds)
        };
        tuner.lanes > 1
            || own.issued_seconds < tuner.changed_seconds
            || lanes.iter().enumerate().any(was_beside)
    }

    /// Runs one fewer at once. Segments that grow together may all fail together, so those that began
    /// at one count can at most halve it.
    pub(super) fn back_off(&mut self, id: AgentId, reply: Reply) {
        let Some(Agent {
            tuner: Some(tuner),
            lanes,
            ..
        }) = self.agent(id)
        else {
            return;
        };
        let own = lanes
            .iter()
            .flat_map(|lane| &lane.held)
            .find(|it| it.lease.id == reply.lease);
        if own.is_some_and(|held| held.issued_seconds >= tuner.changed_seconds) {
            tuner.floor = tuner.lanes.div_ceil(2);
        }
        if own.is_some() && tuner.lanes > tuner.floor {
            (tuner.ceiling, tuner.successes) = (tuner.lanes - 1, 0);
            let ceiling = tuner.ceiling;
            // This lane's program has ended, while those of the others hold their memory.
            lanes[reply.lane as usize].is_parked = true;
            self.resize(id, ceiling, Resize::OutOfMemory);
        }
        self.release_parked(id);
    }

    /// Ends the persistent workers of parked lanes, which hold memory.
    fn release_parked(&mut self, id: AgentId) {
        let lanes = self.agents[id.0].iter().flat_map(|agent| &agent.lanes);
        let parked = (0..).zip(lanes).filter(|(_, lane)| lane.is_parked);
        (self.actions).extend(parked.map(|(at, _)| Action::Release(id, at)));
    }

    fn resize(&mut self, id: AgentId, count: usize, why: Resize) {
        let now = self.now;
        let Some(Agent {
            tuner: Some(tuner),
            lanes,
            ..
        }) = self.agent(id)
        else {
            return;
        };
        (tuner.lanes, tuner.times) = (count, [0.0; 3]);
        (tuner.changed_seconds, tuner.steady_seconds) = (now, now);
        let mut order: Vec<_> = (0..lanes.len()).collect();
        // The lane that answered last is the likeliest to have a worker, which holds its memory.
        let last = |at: usize| {
            lanes[at]
                .is_parked
                .then(|| std::cmp::Reverse(lanes[at].answered_seconds.to_bits()))
        };
        order.sort_by_key(|&at| last(at));
        let mut recalls = Vec::new();
        for (rank, at) in order.into_iter().enumerate() {
            let lane = &mut lanes[at];
            lane.is_parked = rank >= count;
            if lane.is_parked {
                lane.share = 0;
                recalls.extend(lane.held.iter().map(|it| Action::Recall(id, it.lease.id)));
            }
        }
        self.actions.extend(recalls);
        self.actions.push(Action::Resized(id, count as u32, why));
        self.reviews.want(Cause::Drift);
        self.wake_all = true;
    }

    /// Whether a lane may start a segment. Parked lanes that have yet to finish theirs count too.
    pub(super) fn has_room(&self, id: LaneId) -> bool {
        let Some(Agent {
            tuner: Some(tuner),
            lanes,
            ..
        }) = &self.agents[id.0.0]
        else {
            return true;
        };
        let busy = lanes.iter().filter(|lane| !lane.held.is_empty());
        !lanes[id.1].is_parked && (!lanes[id.1].held.is_empty() || busy.count() < tuner.lanes)
    }
}
