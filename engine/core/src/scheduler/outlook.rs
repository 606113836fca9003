//! How fast each lane is believed to be, and when it should be idle.

use hetmr_schemas::dag::Phase;

use super::agent::{Agent, Lane};
use super::assign::Slot;
use super::event::LaneId;
use super::lease::Held;
use super::speed::{Evidence, Pace, Speeds, Timing};
use super::{AgentId, RunningSegment, Scheduler};

/// The mean of a skewed time lies about this far up its distribution.
const EXPECTED_CHANCE: f64 = 0.6;
/// A segment that is less likely than this to have run for so long is expected to take as long
/// again as it has overrun.
const OVERDUE_CHANCE: f64 = 0.99;

/// A segment is far longer than the rest at this many times the longest, and these seconds.
const FAR_LONGER_RATIO: f64 = 3.0;
const FAR_LONGER_SECONDS: f64 = 2.0;

pub(super) struct Outlook {
    pub speeds: Speeds,
    /// The lanes that take work.
    pub lanes: Vec<LaneOutlook>,
    /// Those that only finish what they hold.
    pub closed: Vec<LaneOutlook>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct LaneOutlook {
    pub id: LaneId,
    pub kind: usize,
    pub pace: Pace,
    /// With the mean time for a unit of weight.
    pub slot: Slot,
    /// What a lease costs it besides its segments.
    pub fixed_seconds: f64,
    pub running: Option<Running>,
}

/// The segment that a lane is at.
#[derive(Debug, Clone, Copy)]
pub(super) struct Running {
    pub cost: f64,
    pub spent_seconds: f64,
    /// The time that its other segments should take.
    pub queued_seconds: f64,
}

impl Scheduler {
    /// The segment that each lane is at, as of the last event. Agents that share a lease among
    /// their threads are left out.
    pub fn running(&self) -> impl Iterator<Item = RunningSegment> {
        (self.ids().flat_map(|id| self.running_on(id))).map(|(_, segment)| segment)
    }

    pub(super) fn running_on(&self, id: AgentId) -> impl Iterator<Item = (&Held, RunningSegment)> {
        let agent = self.agents[id.0].iter().filter(|agent| agent.works_apart());
        agent
            .flat_map(|agent| &agent.lanes)
            .filter_map(move |lane| {
                let (held, seconds) = self.in_hand(lane)?;
                let segment = RunningSegment {
                    agent: id,
                    position: held.lease.start,
                    seconds,
                };
                Some((held, segment))
            })
    }

    /// The oldest running segment that has taken far longer than any that its agent has finished,
    /// or than any at all if its agent has finished none.
    pub fn overdue(&self) -> Option<RunningSegment> {
        let longest = |agent: &Agent| {
            let ended = agent.timings.iter().filter(|timing| timing.has_ended);
            ended.max_by(|x, y| x.seconds.total_cmp(&y.seconds))
        };
        let of_all = self.live().filter_map(|(_, agent)| longest(agent));
        let of_all = of_all.max_by(|x, y| x.seconds.total_cmp(&y.seconds))?;
        let is_overdue = |segment: &RunningSegment| {
            let own = self.agents[segment.agent.0].as_ref().and_then(longest);
            let Timing { seconds, cost, .. } = own.unwrap_or(of_all);
            let dearer = (self.mean_cost(segment.position..segment.position + 1) / cost).max(1.0);
            segment.seconds > FAR_LONGER_SECONDS.max(FAR_LONGER_RATIO * seconds * dearer)
        };
        (self.running().filter(is_overdue)).max_by(|x, y| x.seconds.total_cmp(&y.seconds))
    }

    /// None until a segment has been timed, or while no lane takes work.
    pub(super) fn outlook(&self) -> Option<Outlook> {
        let evidence: Vec<_> = self.live().map(|(_, agent)| self.evidence(agent)).collect();
        let speeds = Speeds::estimate(&evidence, self.costs.is_some())?;
        let (mut lanes, mut closed) = (Vec::new(), Vec::new());
        for ((id, agent), &pace) in self.live().zip(&speeds.paces) {
            let takes_work =
                agent.layout.is_some() && agent.takes_leases(self.now) && !self.awaits_retries(id);
            for (at, lane) in agent.lanes.iter().enumerate() {
                let outlook = self.outlook_of(LaneId(id, at), (agent, lane), &speeds, pace);
                match takes_work && !lane.is_parked {
                    true => lanes.extend(outlook),
                    false => closed.extend(outlook.filter(|it| it.running.is_some())),
                }
            }
        }
        (!lanes.is_empty()).then_some(Outlook {
            speeds,
            lanes,
            closed,
        })
    }

    /// The mean cost of the segments of a lease.
    pub(super) fn mean_cost(&self, positions: std::ops::Range<u64>) -> f64 {
        let count = (positions.end - positions.start).max(1) as f64;
        (self.costs.as_ref()).map_or(1.0, |costs| costs.sum(positions) / count)
    }

    /// The lease that a lane is at, and the least time that its first segment has taken.
    pub(super) fn in_hand<'a>(&self, lane: &'a Lane) -> Option<(&'a Held, f64)> {
        let held = lane.working().next()?;
        Some((held, lane.spent_on(held, self.now)))
    }

    /// Whether a lease includes the start of a persistent worker.
    pub(super) fn has_startup(&self, held: &Held) -> bool {
        self.is_persistent && held.phase == Phase::Warmup
    }

    fn evidence(&self, agent: &Agent) -> Evidence {
        let running = agent.lanes.iter().filter_map(|lane| {
            let (held, spent) = self.in_hand(lane)?;
            if self.has_startup(held) && agent.timings.is_past_startup() {
                return None;
            }
            // A lease that is not answered as it goes has a mean time of at least this.
            Some(Timing {
                seconds: spent / held.lease.segments as f64,
                cost: self.mean_cost(held.range()),
                has_ended: false,
                has_startup: false,
            })
        });
        Evidence {
            kind: agent.model,
            timings: agent.timings.iter().chain(running).collect(),
        }
    }

    fn outlook_of(
        &self,
        id: LaneId,
        (agent, lane): (&Agent, &Lane),
        speeds: &Speeds,
        pace: Pace,
    ) -> Option<LaneOutlook> {
        let mut outlook = LaneOutlook {
            id,
            kind: agent.model,
            pace,
            slot: Slot {
                wait_seconds: 0.0,
                unit_seconds: speeds.mean_seconds(pace.mode),
            },
            fixed_seconds: agent.fitter.round_trip_seconds(),
            running: None,
        };
        if !agent.works_apart() {
            let offer = lane.offer(agent.fitter.fit()?, self.now);
            outlook.slot = Slot {
                wait_seconds: offer.wait_seconds,
                unit_seconds: offer.fit.a / speeds.weight(1.0),
            };
            outlook.fixed_seconds = offer.fit.b;
        } else if let Some((first, spent_seconds)) = self.in_hand(lane) {
            let weight = |held: &Held| {
                held.lease.segments as f64 * speeds.weight(self.mean_cost(held.range()))
            };
            let cost = self.mean_cost(first.lease.start..first.lease.start + 1);
            let queued = lane.working().map(weight).sum::<f64>() - speeds.weight(cost);
            let running = Running {
                cost,
                spent_seconds,
                queued_seconds: queued.max(0.0) * outlook.slot.unit_seconds,
            };
            let total = speeds.total_seconds(pace, cost, spent_seconds, EXPECTED_CHANCE);
            let usual = speeds.total_seconds(pace, cost, 0.0, OVERDUE_CHANCE);
            let left = (total - spent_seconds).max(spent_seconds - usual);
            outlook.slot.wait_seconds = left + running.queued_seconds;
            outlook.running = Some(running);
        }
        Some(outlook)
    }
}
