//! Which segment an idle lane gets, where it takes one at a time: the dearest that the assignment
//! gives it, and none that would end after the other lanes could have done it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use hetmr_schemas::run::Fit;

use super::assign::{Slot, assign};
use super::costs::Costs;
use super::event::LaneId;
use super::outlook::Outlook;
use super::solve::{Offer, estimate_seconds};
use super::{AgentId, Scheduler};

/// This many of the dearest free segments are assigned; or twice the lanes, if that is more.
const ASSIGNED_MIN: usize = 200;
const ASSIGNED_MAX: usize = 2000;
/// A lane is taken to be this many standard deviations faster than it seems, so that one which has
/// met long segments by chance is not left idle.
const DOUBT: f64 = 0.5;
/// The longest that a segment is kept for an agent that is starting.
const OPENING_SECONDS: f64 = 0.5;
/// A schedule is kept for this long for each lane, which bounds the time spent on making them.
const KEPT_SECONDS_A_LANE: f64 = 5e-5;

/// How the free segments should be done.
#[derive(Default)]
pub(super) struct Schedule {
    expires_seconds: f64,
    /// When the last of them should end.
    finish_seconds: f64,
    /// The weight of a segment that costs nothing.
    overhead: f64,
    lanes: BTreeMap<LaneId, LaneSchedule>,
}

struct LaneSchedule {
    /// For a unit of weight, with the benefit of the doubt.
    least_unit_seconds: f64,
    idle_seconds: f64,
    /// Positions, dearest first.
    assigned: Vec<u64>,
}

impl Scheduler {
    /// What a lane of an agent that works apart should take, if its share allows `most` segments.
    pub(super) fn choose(&mut self, id: LaneId, most: u64) -> Option<Range<u64>> {
        let first = self.free.start()?;
        if let Some(costs) = &mut self.costs {
            costs.trim(&self.free);
        }
        let dearest = (self.costs.as_ref()).and_then(|it| it.ranked(&self.free).next());
        let cost = |position| self.mean_cost(position..position + 1);
        // A segment that would be half of a lease by itself goes alone.
        if most > 1 && dearest.is_none_or(|dearest| cost(dearest) < most as f64 / 2.0) {
            return Some(first..first.saturating_add(most));
        }
        if self.leaves_the_last(id.0) {
            return None;
        }
        if self.now >= self.schedule.expires_seconds {
            self.schedule = self.make_schedule();
        }
        let position = match (&self.costs, self.schedule.lanes.get(&id)) {
            (Some(costs), _) if self.needs_probe(id.0) => costs.ranked(&self.free).next_back()?,
            (_, None) => dearest.unwrap_or(first),
            (None, Some(lane)) => self.ends_in_time(lane, 1.0).then_some(first)?,
            (Some(costs), Some(lane)) => {
                let mut own = lane.assigned.iter().copied();
                own.find(|&position| self.free.contains(position))
                    .or_else(|| {
                        let cheapest = costs.ranked(&self.free).next_back()?;
                        self.ends_in_time(lane, costs.of(cheapest))
                            .then_some(cheapest)
                    })?
            }
        };
        Some(position..position + 1)
    }

    /// Whether the last free segments are for kinds of device that have had none. A GPU that is
    /// never timed could not take over from the many CPU lanes that were ready just before it.
    fn leaves_the_last(&self, id: AgentId) -> bool {
        if self.free.len() >= self.agents.len() as u64 {
            return false;
        }
        let (mut tried, mut waiting) = (BTreeSet::new(), BTreeSet::new());
        for (_, agent) in self.live() {
            if agent.held().next().is_some() || agent.timings.iter().next().is_some() {
                tried.insert(agent.model);
            } else if self.now < agent.started_seconds + OPENING_SECONDS {
                waiting.insert(agent.model);
            }
        }
        let own = self.agents[id.0].as_ref();
        own.is_some_and(|own| tried.contains(&own.model))
            && waiting.difference(&tried).count() as u64 >= self.free.len()
    }

    /// Whether an agent should first be timed on a cheap segment, lest a dear one go to a device
    /// that turns out slow.
    fn needs_probe(&self, id: AgentId) -> bool {
        let Some(agent) = &self.agents[id.0] else {
            return false;
        };
        !agent.timings.iter().any(|timing| timing.has_ended)
            && self.live().any(|(_, other)| other.model != agent.model)
    }

    fn ends_in_time(&self, lane: &LaneSchedule, cost: f64) -> bool {
        let seconds = lane.least_unit_seconds * (cost + self.schedule.overhead);
        let left = self.schedule.finish_seconds - self.now;
        (lane.idle_seconds - self.now).max(0.0) + seconds <= left
    }

    fn make_schedule(&self) -> Schedule {
        let Some(mut outlook) = self.outlook() else {
            return Schedule::default();
        };
        // Other agents take only what the solver gives them. If it has given an idle one nothing,
        // each side would leave the last segments to the other.
        outlook.lanes.retain(|it| {
            (self.agents[it.id.0.0].as_ref()).is_some_and(|agent| {
                let lane = &agent.lanes[it.id.1];
                agent.works_apart() || lane.share > 0 || !lane.held.is_empty()
            })
        });
        if outlook.lanes.is_empty() {
            return Schedule::default();
        }
        let (speeds, count) = (&outlook.speeds, outlook.lanes.len());
        let (left_seconds, assigned) = match &self.costs {
            Some(costs) => self.assign_dearest(costs, &outlook),
            None => (self.even_seconds(&outlook), vec![Vec::new(); count]),
        };
        let lanes = outlook.lanes.iter().zip(assigned).map(|(lane, assigned)| {
            let schedule = LaneSchedule {
                least_unit_seconds: speeds.mean_seconds(lane.pace.at(-DOUBT)),
                idle_seconds: self.now + lane.slot.wait_seconds,
                assigned,
            };
            (lane.id, schedule)
        });
        Schedule {
            expires_seconds: self.now + KEPT_SECONDS_A_LANE * count as f64,
            finish_seconds: self.now + left_seconds,
            overhead: speeds.weight(0.0),
            lanes: lanes.collect(),
        }
    }

    /// The time for the free segments, if all cost the same.
    fn even_seconds(&self, outlook: &Outlook) -> f64 {
        let offers = outlook.lanes.iter().map(|lane| Offer {
            fit: Fit {
                a: lane.slot.unit_seconds * outlook.speeds.weight(1.0),
                b: lane.fixed_seconds,
            },
            wait_seconds: lane.slot.wait_seconds,
        });
        estimate_seconds(&offers.collect::<Vec<_>>(), self.free.len())
    }

    /// The time for the free segments, and each lane's part of the dearest.
    fn assign_dearest(&self, costs: &Costs, outlook: &Outlook) -> (f64, Vec<Vec<u64>>) {
        let most = (2 * outlook.lanes.len()).clamp(ASSIGNED_MIN, ASSIGNED_MAX);
        let dearest: Vec<_> = costs.ranked(&self.free).take(most).collect();
        let weights = dearest
            .iter()
            .map(|&it| outlook.speeds.weight(costs.of(it)));
        let weights: Vec<_> = weights.collect();
        // The others cost between nothing and the last of these, and on average less than the mean.
        let others = (self.free.len() - dearest.len() as u64) as f64;
        let rest = others * weights.last().map_or(0.0, |last| last.min(1.0)) / 2.0;
        let slots: Vec<_> = (outlook.lanes.iter())
            .map(|lane| Slot {
                wait_seconds: lane.slot.wait_seconds + lane.fixed_seconds,
                unit_seconds: outlook.speeds.mean_seconds(lane.pace.at(-DOUBT)),
            })
            .collect();
        let assignment = assign(&weights, rest, &slots);
        let mut assigned = vec![Vec::new(); slots.len()];
        for (&slot, position) in assignment.slots.iter().zip(dearest) {
            assigned[slot].push(position);
        }
        (assignment.finish_seconds, assigned)
    }
}
