//! Tells a long segment from a slow device.
//!
//! A segment's time is its cost over its device's speed, and both are uncertain. Costs are taken to
//! be log-normal around what the plan says of them, with one spread for the whole stage. A device's
//! *pace* is the logarithm of its median time for one unit of cost. A segment that has ended says
//! what the pace is near; one that is still running, or was killed, says what it is probably above.

use std::collections::{BTreeMap, VecDeque};

/// How many of an agent's latest timings are kept, so that the estimate follows a drift.
const KEPT_MAX: usize = 48;
/// How far the pace of a kind of device may be from the fleet's, and an agent's from its kind's.
const KIND_DEVIATION: f64 = 2.0;
const AGENT_DEVIATION: f64 = 0.15;
/// The logistic curve with this slope is within 0.01 of the normal one. Its tails are heavier,
/// so one very long segment does not overrule all the others.
const LOGISTIC_SLOPE: f64 = 1.7;
/// No time counts as less than this part of its agent's mean. Segments that end at once would widen
/// the spread, which would then foretell very long ones.
const SHORTEST_PART: f64 = 1.0 / 12.0;
/// A segment may take a fixed time besides its cost: one of these multiples of the mean cost.
const OVERHEADS: [f64; 4] = [0.001, 0.1, 1.0, 10.0];
/// Each further one must lessen the sum of squared errors by this much.
const OVERHEAD_PENALTY: f64 = 0.1;

/// Spreads that are assumed before any timing, where costs are unknown and where they are stated:
/// that of all segments, and that of an exceptional one.
const USUAL_SPREAD: [f64; 2] = [1.0, 0.3];
const EXCEPTIONAL_SPREAD: [f64; 2] = [1.9, 0.5];

/// The time of one segment, or the mean of several.
#[derive(Debug, Clone, Copy)]
pub(super) struct Timing {
    pub seconds: f64,
    /// As a multiple of the stage's mean; 1 where costs are not known.
    pub cost: f64,
    /// If false, it would have taken longer.
    pub has_ended: bool,
    /// Whether it includes the start of a persistent worker.
    pub has_startup: bool,
}

/// An agent's latest timings.
#[derive(Debug, Clone, Default)]
pub(super) struct Timings(VecDeque<Timing>);

impl Timings {
    /// Timings with a start-up in them serve only until there is a better one.
    pub fn push(&mut self, timing: Timing) {
        if timing.has_startup && self.is_past_startup() {
            return;
        } else if timing.has_ended && !timing.has_startup {
            self.0.retain(|earlier| !earlier.has_startup);
        }
        if self.0.len() == KEPT_MAX {
            self.0.pop_front();
        }
        self.0.push_back(timing);
    }

    /// Whether a segment has ended whose time is all its own.
    pub fn is_past_startup(&self) -> bool {
        self.iter().any(|it| it.has_ended && !it.has_startup)
    }

    pub fn iter(&self) -> impl Iterator<Item = Timing> {
        self.0.iter().copied()
    }
}

/// What has been seen of one agent.
pub(super) struct Evidence {
    /// Agents of one kind are expected to be equally fast.
    pub kind: usize,
    pub timings: Vec<Timing>,
}

/// The likeliest pace, and one standard deviation to each side of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pace {
    pub mode: f64,
    pub below: f64,
    pub above: f64,
}

impl Pace {
    /// The pace that lies this many standard deviations above the likeliest.
    pub fn at(&self, deviations: f64) -> f64 {
        let side = if deviations < 0.0 {
            self.below
        } else {
            self.above
        };
        self.mode + deviations * side
    }

    /// The same, as if there were no doubt of it.
    pub fn exactly(&self, deviations: f64) -> Self {
        Self {
            mode: self.at(deviations),
            below: 0.0,
            above: 0.0,
        }
    }
}

/// Logarithms of times for a unit of cost.
#[derive(Debug, Clone, Default)]
struct Logs {
    ended: f64,
    sum: f64,
    squares: f64,
    /// Lower bounds, from segments that have not ended.
    bounds: Vec<f64>,
}

/// The estimate of every agent's speed.
pub(super) struct Speeds {
    /// The standard deviation of the logarithm of a segment's cost, and how many timings it rests on.
    pub spread: f64,
    pub spread_timings: f64,
    /// In the order of the evidence.
    pub paces: Vec<Pace>,
    overhead: f64,
    has_costs: bool,
    /// The pace that is expected of a device before it is timed.
    typical: f64,
    kinds: BTreeMap<usize, Logs>,
}

impl Speeds {
    /// None until some segment has ended.
    pub fn estimate(evidence: &[Evidence], has_costs: bool) -> Option<Self> {
        let logs_with = |overhead: f64| -> Vec<Logs> {
            (evidence.iter().map(|it| Logs::of(&it.timings, overhead))).collect()
        };
        // Stated costs that explain the times badly count for less.
        let tried = &OVERHEADS[..if has_costs { OVERHEADS.len() } else { 1 }];
        let misfit = |(_, logs): &(f64, Vec<Logs>), rank: usize| {
            logs.iter().map(Logs::scatter).sum::<f64>() + OVERHEAD_PENALTY * rank as f64
        };
        let fits = tried.iter().map(|&it| (it, logs_with(it))).enumerate();
        let (_, (overhead, logs)) =
            fits.min_by(|x, y| misfit(&x.1, x.0).total_cmp(&misfit(&y.1, y.0)))?;

        let mut kinds: BTreeMap<usize, Logs> = BTreeMap::new();
        for (agent, own) in evidence.iter().zip(&logs) {
            kinds.entry(agent.kind).or_default().absorb(own);
        }
        let means: Vec<_> = kinds.values().filter_map(Logs::mean).collect();
        if means.is_empty() {
            return None;
        }
        let typical = means.iter().sum::<f64>() / means.len() as f64;
        let (spread, spread_timings) = spread(kinds.values(), has_costs);
        let of_kinds: BTreeMap<_, _> = (kinds.iter())
            .map(|(&kind, logs)| (kind, logs.pace((typical, KIND_DEVIATION), spread)))
            .collect();
        let pace = |(agent, own): (&Evidence, &Logs)| {
            let of_kind = of_kinds[&agent.kind];
            if own.ended < 2.0 || own.ended == kinds[&agent.kind].ended {
                return of_kind;
            }
            let own = own.pace((of_kind.mode, AGENT_DEVIATION), spread);
            Pace {
                mode: own.mode,
                below: own.below.max(of_kind.below),
                above: own.above.max(of_kind.above),
            }
        };
        Some(Self {
            paces: evidence.iter().zip(&logs).map(pace).collect(),
            spread,
            spread_timings,
            overhead,
            has_costs,
            typical,
            kinds,
        })
    }

    /// What the time of a segment of this cost is proportional to.
    pub fn weight(&self, cost: f64) -> f64 {
        cost + self.overhead
    }

    /// The mean time for a unit of weight at `pace`.
    pub fn mean_seconds(&self, pace: f64) -> f64 {
        (pace + self.spread.powi(2) / 2.0).exp()
    }

    /// The time within which a segment that has run for `spent` ends in all, with this `chance`.
    pub fn total_seconds(&self, pace: Pace, cost: f64, spent: f64, chance: f64) -> f64 {
        let scale = self.spread.hypot(pace.above) / LOGISTIC_SLOPE;
        let median = pace.mode.exp() * self.weight(cost);
        let odds = (spent / median).powf(1.0 / scale);
        let total = median * ((odds + chance) / (1.0 - chance)).powf(scale);
        // Far out in the tail the odds overflow, and the formula tends to this.
        match total.is_finite() {
            true => total,
            false => spent * (1.0 - chance).powf(-scale),
        }
    }

    /// The least and the greatest pace that each kind can be believed to have. A kind that has
    /// been timed only once or twice may just have met an exceptional segment.
    pub fn bounds(&self) -> BTreeMap<usize, (f64, f64)> {
        let exception = EXCEPTIONAL_SPREAD[usize::from(self.has_costs)];
        let bounds = |(&kind, logs): (&usize, &Logs)| {
            let telling = logs.bounds.iter().filter(|&&log| log > self.typical);
            let count = (logs.ended + telling.count() as f64).max(1.0);
            let spread = self.spread.hypot(exception / count);
            let pace = logs.pace((self.typical, KIND_DEVIATION), spread);
            (kind, (pace.at(-1.0), pace.at(1.0)))
        };
        self.kinds.iter().map(bounds).collect()
    }
}

/// The spread of costs within kinds, drawn toward what is usual while there are few timings.
fn spread<'a>(logs: impl Iterator<Item = &'a Logs>, has_costs: bool) -> (f64, f64) {
    let (mut timings, mut squares) = (1.0, USUAL_SPREAD[usize::from(has_costs)].powi(2));
    for own in logs {
        let Some(mean) = own.mean() else { continue };
        // Long segments end last, so those that have ended would understate the spread.
        let mut with_long = own.clone();
        let long = own.bounds.iter().filter(|&&log| log > mean);
        long.for_each(|&log| with_long.add(log));
        squares += with_long.scatter();
        timings += with_long.ended - 1.0;
    }
    ((squares / timings).sqrt(), timings)
}

impl Logs {
    fn of(timings: &[Timing], overhead: f64) -> Self {
        let mut logs = Self::default();
        let unit_seconds = |timing: &Timing| timing.seconds / (timing.cost + overhead);
        let ended = timings.iter().filter(|timing| timing.has_ended);
        let mean = ended.clone().map(unit_seconds).sum::<f64>() / ended.count() as f64;
        for timing in timings.iter().filter(|timing| timing.seconds > 0.0) {
            match timing.has_ended {
                true => logs.add(unit_seconds(timing).max(SHORTEST_PART * mean).ln()),
                false => logs.bounds.push(unit_seconds(timing).ln()),
            }
        }
        logs
    }

    fn add(&mut self, log: f64) {
        self.ended += 1.0;
        self.sum += log;
        self.squares += log * log;
    }

    fn absorb(&mut self, other: &Self) {
        self.ended += other.ended;
        self.sum += other.sum;
        self.squares += other.squares;
        self.bounds.extend(&other.bounds);
    }

    fn mean(&self) -> Option<f64> {
        (self.ended > 0.0).then(|| self.sum / self.ended)
    }

    /// The sum of squared distances from the mean.
    fn scatter(&self) -> f64 {
        (self.mean()).map_or(0.0, |mean| (self.squares - mean * self.sum).max(0.0))
    }

    /// The peak of the posterior under a normal prior, and the points to each side where it has
    /// fallen as far as a normal curve does in one standard deviation. Its logarithm is concave.
    fn pace(&self, (expected, deviation): (f64, f64), spread: f64) -> Pace {
        let precision = deviation.powi(-2) + self.ended / spread.powi(2);
        let centre = (expected / deviation.powi(2) + self.sum / spread.powi(2)) / precision;
        let slope = LOGISTIC_SLOPE / spread;
        let log_density = |pace: f64| {
            let survival = |&bound: &f64| -soft_plus(slope * (bound - pace));
            self.bounds.iter().map(survival).sum::<f64>()
                - precision * (pace - centre).powi(2) / 2.0
        };
        let rises = |pace: f64| {
            let pull = |&bound: &f64| slope / (1.0 + (slope * (pace - bound)).exp());
            self.bounds.iter().map(pull).sum::<f64>() > precision * (pace - centre)
        };
        let reach = precision.sqrt().recip();
        let furthest = self.bounds.iter().copied().fold(centre, f64::max);
        let mode = bisect(centre, furthest + 4.0 * spread.max(reach), rises);
        let level = log_density(mode) - 0.5;
        Pace {
            mode,
            below: bisect(0.0, reach, |step| log_density(mode - step) > level),
            above: bisect(0.0, reach, |step| log_density(mode + step) > level),
        }
    }
}

/// `ln(1 + e^x)`, without overflow.
fn soft_plus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// Where `holds` stops holding, to half a percent of a time.
fn bisect(mut from: f64, mut to: f64, holds: impl Fn(f64) -> bool) -> f64 {
    while to - from > 0.01 {
        let middle = from.midpoint(to);
        *if holds(middle) { &mut from } else { &mut to } = middle;
    }
    from.midpoint(to)
}
