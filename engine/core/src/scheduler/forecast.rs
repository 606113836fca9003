//! When the run should end, and how sure that is. The rest of the run is played many times over,
//! with speeds and costs drawn from what is believed of them.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use hetmr_schemas::dag::Phase;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::agent::Agent;
use super::assign::{Slot, fluid_seconds};
use super::event::Forecast;
use super::outlook::Outlook;
use super::restart::FASTER_RATIO;
use super::{Action, Scheduler};

/// The range leaves out the earliest and the latest of this many plays.
const PLAYS: usize = 41;
/// At most this many segments are played one by one. The others are spread evenly over the lanes.
const PLAYED_MAX: usize = 256;
/// The plays are repeated after this part of the time so far or left, within these bounds.
const GAP_PART: f64 = 0.1;
const GAP_SECONDS_MAX: f64 = 10.0;
const GAP_SECONDS_A_LANE: f64 = 1e-3;
/// No range is narrower than this part of the time left, to each side.
const MARGIN_PART: f64 = 0.02;
/// A device that has been open for this long is through its samples, or has long segments.
const SAMPLING_SECONDS: f64 = 1.0;

#[derive(Default)]
pub(super) struct Forecasts {
    due_seconds: f64,
    /// The earliest and the latest end in the last plays, as multiples of the median time left.
    ratios: Option<[f64; 2]>,
    has_begun: bool,
}

/// One lane in one play.
struct Player {
    slot: Slot,
    pace: f64,
    /// The time of its last segment.
    last_seconds: f64,
}

impl Scheduler {
    /// Tells of the end, if there is evidence. The fits put it `fitted_seconds` from now.
    pub(super) fn forecast(&mut self, fitted_seconds: Option<f64>) {
        if !self.forecasts.has_begun && !self.has_evidence() {
            return;
        }
        self.forecasts.has_begun = true;
        // The fits take all segments to be alike, which will do only for many.
        let is_uneven = (self.costs.is_some() || self.free.len() <= PLAYED_MAX as u64)
            && (self.rebalance && self.live().any(|(_, agent)| agent.works_apart()));
        let mut left = fitted_seconds.filter(|_| !is_uneven);
        if self.now >= self.forecasts.due_seconds
            && let Some(outlook) = self.outlook()
        {
            let [least, median, most] = self.play(&outlook);
            let gap = (GAP_PART * self.now.min(median)).min(GAP_SECONDS_MAX);
            let gap = gap
                .max(GAP_PART * GAP_PART * self.now)
                .max(GAP_SECONDS_A_LANE * outlook.lanes.len() as f64);
            self.forecasts.due_seconds = self.now + gap;
            self.forecasts.ratios = (median > 0.0).then(|| [least / median, most / median]);
            left = left.or(Some(median).filter(|_| self.rebalance));
        }
        let Some(left) = left else { return };
        let [least, most] = self.forecasts.ratios.unwrap_or([1.0; 2]);
        let at = |ratio: f64| self.epoch + self.now + ratio * left;
        self.actions.push(Action::Forecast(Forecast {
            finish_seconds: at(1.0),
            earliest_seconds: at(least.min(1.0 - MARGIN_PART)),
            latest_seconds: at(most.max(1.0 + MARGIN_PART)),
        }));
    }

    fn has_evidence(&self) -> bool {
        let agents = || self.live().map(|(_, agent)| agent);
        let are_starting = self.is_persistent && !agents().any(|it| it.timings.is_past_startup());
        !(are_starting || agents().any(|agent| self.is_untimed(agent)))
    }

    /// Whether an agent could yet turn out to be far faster than all the others.
    fn is_untimed(&self, agent: &Agent) -> bool {
        let is_sampling = agent
            .lanes
            .iter()
            .all(|lane| self.phase_of(agent, lane) < Phase::Map);
        let is_new = agent
            .opened_seconds
            .is_none_or(|at| self.now < at + SAMPLING_SECONDS);
        is_sampling && is_new && !agent.draining
    }

    /// The least, the median and the most time left.
    fn play(&self, outlook: &Outlook) -> [f64; 3] {
        let (speeds, free) = (&outlook.speeds, self.free.len());
        let lanes_play = self.live().any(|(_, agent)| agent.works_apart());
        let most = if lanes_play { PLAYED_MAX } else { 0 };
        let (played, all): (Vec<_>, _) = match &self.costs {
            Some(costs) => {
                let dearest = costs.ranked(&self.free).take(most);
                let weights = dearest.map(|position| speeds.weight(costs.of(position)));
                (
                    weights.collect(),
                    self.free.ranges().map(|it| costs.sum(it)).sum(),
                )
            }
            None => (
                vec![speeds.weight(1.0); free.min(most as u64) as usize],
                free as f64,
            ),
        };
        let rest = all + free as f64 * speeds.weight(0.0) - played.iter().sum::<f64>();
        let rest = if free > played.len() as u64 {
            rest.max(0.0)
        } else {
            0.0
        };
        // The same draws each time, so that the forecast moves only with the evidence.
        let play = |seed| {
            play_once(
                outlook,
                &played,
                rest,
                &mut Pcg64::seed_from_u64(seed as u64),
            )
        };
        let mut ends: Vec<_> = (0..PLAYS).map(play).collect();
        ends.sort_by(f64::total_cmp);
        [1, PLAYS / 2, PLAYS - 2].map(|rank| ends[rank])
    }
}

fn play_once(outlook: &Outlook, played: &[f64], rest: f64, rng: &mut Pcg64) -> f64 {
    let speeds = &outlook.speeds;
    let spread = speeds.spread
        * (normal(rng) / (2.0 * speeds.spread_timings).sqrt())
            .min(0.5)
            .exp();
    let (mut deviations, mut players) = (BTreeMap::new(), Vec::new());
    for lane in outlook.lanes.iter().chain(&outlook.closed) {
        let deviation = *deviations.entry(lane.kind).or_insert_with(|| normal(rng));
        let shift = lane.pace.at(deviation) - lane.pace.mode;
        let mut player = Player {
            slot: Slot {
                unit_seconds: lane.slot.unit_seconds * shift.exp(),
                ..lane.slot
            },
            pace: (lane.slot.unit_seconds).ln() + shift - speeds.spread.powi(2) / 2.0,
            last_seconds: 0.0,
        };
        if let Some(running) = lane.running {
            let (pace, spent) = (lane.pace.exactly(deviation), running.spent_seconds);
            player.last_seconds = speeds.total_seconds(pace, running.cost, spent, rng.random());
            player.slot.wait_seconds = player.last_seconds - spent + running.queued_seconds;
        }
        players.push(player);
    }
    let closed = players.split_off(outlook.lanes.len());
    for &weight in played {
        let ends = |it: &&mut Player| it.slot.wait_seconds + it.slot.unit_seconds * weight;
        if let Some(player) = players
            .iter_mut()
            .min_by(|x, y| ends(x).total_cmp(&ends(y)))
        {
            player.last_seconds = weight * (player.pace + spread * normal(rng)).exp();
            player.slot.wait_seconds += player.last_seconds;
        }
    }
    let slots: Vec<_> = players.iter().map(|player| player.slot).collect();
    let fluid = if rest > 0.0 {
        fluid_seconds(rest, &slots)
    } else {
        0.0
    };
    let last_closed = closed
        .iter()
        .fold(0.0, |last, it| it.slot.wait_seconds.max(last));
    fluid.max(last_closed).max(end_with_restarts(players))
}

/// The fastest lane does the last segments of far slower ones again, where that ends them sooner.
fn end_with_restarts(mut players: Vec<Player>) -> f64 {
    let fastest = players.iter().map(|player| player.slot);
    let Some(mut fastest) = fastest.min_by(|x, y| x.unit_seconds.total_cmp(&y.unit_seconds)) else {
        return 0.0;
    };
    players.sort_by(|x, y| y.slot.wait_seconds.total_cmp(&x.slot.wait_seconds));
    for Player {
        slot, last_seconds, ..
    } in players
    {
        let ratio = slot.unit_seconds / fastest.unit_seconds;
        let again = fastest.wait_seconds + last_seconds / ratio;
        if ratio < FASTER_RATIO || again >= slot.wait_seconds {
            return slot.wait_seconds.max(fastest.wait_seconds);
        }
        fastest.wait_seconds = again;
    }
    fastest.wait_seconds
}

/// A draw from the standard normal distribution.
pub fn normal(rng: &mut impl Rng) -> f64 {
    let radius = (-2.0 * (1.0 - rng.random::<f64>()).ln()).sqrt();
    radius * rng.random_range(0.0..TAU).cos()
}
