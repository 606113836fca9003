//! A fleet and a problem, drawn from a seed.

use std::time::Duration;

use hetmr_schemas::order::Order;
use hetmr_schemas::plan::{OrderKind, Plan, Sizes};
use hetmr_schemas::problem::{Costs, Problem, Sleep};
use hetmr_schemas::shape::Shape;
use hetmr_schemas::span::Span;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::costs::{Profile, Work};
use super::device::Device;
use super::fault::{Drain, Fault, Faults};
use super::link::Link;

/// The relative speeds of the four GPUs on which the one-shot method was published.
pub(super) const PUBLISHED: [f64; 4] = [131.0, 60.0, 60.0, 72.0];

#[derive(Debug, Clone)]
pub(super) struct Case {
    pub seed: u64,
    pub fleet: Vec<Device>,
    pub profile: Profile,
    pub segments: u64,
    pub duplicates: bool,
    /// If the plan states costs: the largest relative error of those.
    pub cost_error: Option<f64>,
    pub faults: Faults,
    /// Until then an agent that meets no fault sends few heartbeats. They decide nothing before
    /// the tail if no message is lost, and would take most of the time to simulate.
    pub quiet_seconds: f64,
    /// A run that takes longer than this is given up, and said to take for ever.
    pub limit_seconds: f64,
}

pub(super) fn log_uniform(rng: &mut impl Rng, least: f64, most: f64) -> f64 {
    rng.random_range(least.ln()..=most.ln()).exp()
}

impl Case {
    /// `fleet` on even costs, with nothing going wrong.
    pub fn plain(fleet: Vec<Device>, segments: u64) -> Self {
        let profile = Profile::Formula(Costs::Even);
        Self {
            seed: 0,
            fleet,
            profile,
            segments,
            duplicates: true,
            cost_error: None,
            faults: Faults::default(),
            quiet_seconds: 0.0,
            limit_seconds: f64::INFINITY,
        }
    }

    /// Every tenth seed has the published fleet. The others have up to `agents_max` devices.
    pub fn random(seed: u64, profiles: &[Profile], agents_max: u32, segments_max: f64) -> Self {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let speeds = if Self::is_published(seed) {
            PUBLISHED.into()
        } else {
            let agents = log_uniform(rng, 1.0, f64::from(agents_max) + 0.99) as usize;
            let spread = log_uniform(rng, 1.0, 1000.0);
            (0..agents)
                .map(|_| log_uniform(rng, 1.0, spread))
                .collect::<Vec<_>>()
        };
        let segments = (speeds.len() as f64 * log_uniform(rng, 200.0, 2e5)).min(segments_max);
        let run_seconds = log_uniform(rng, 10.0, 3600.0);
        let mut case = Self::with_speeds(&speeds, segments as u64, run_seconds, rng);
        if rng.random_bool(0.25) {
            let card = rng.random_range(0..speeds.len());
            case.fleet[card].slows = (run_seconds / 2.0, 2.0);
        }
        let profile = profiles[rng.random_range(0..profiles.len())].clone();
        Self {
            seed,
            profile,
            ..case
        }
    }

    /// A small case with faults. The first agent never dies or sticks, so the run can end.
    pub fn faulty(seed: u64) -> Self {
        let mut case = Case::random(seed, &Profile::FORMULAS, 24, 2e4);
        let rng = &mut Pcg64::seed_from_u64(!seed);
        if rng.random_bool(0.2) {
            case.segments = rng.random_range(1..40);
        }
        case.duplicates = rng.random_bool(0.6);
        let agents = case.fleet.len();
        let run_seconds =
            case.segments as f64 / case.fleet.iter().map(|device| device.speed).sum::<f64>();
        let moment = |rng: &mut Pcg64| run_seconds * rng.random_range(0.0f64..1.1).powi(2);
        for _ in 0..rng.random_range(1..=2 * agents + 2) {
            let (at, agent) = (moment(rng), rng.random_range(0..agents));
            match rng.random_range(0..if agent == 0 { 3 } else { 6 }) {
                0 => case.faults.events.push((at, agent, Fault::Crash)),
                1 => case.faults.events.push((at, agent, Fault::Hang)),
                2 => case.fleet[agent].slows = (at, log_uniform(rng, 1.5, 100.0)),
                3 => case.faults.events.push((at, agent, Fault::Die)),
                4 => case.faults.events.push((at, agent, Fault::Stick)),
                _ => case.faults.joins.push((agent, at)),
            }
        }
        // Until some other segment has been timed, a stuck device looks just like a long segment.
        if !case.duplicates && case.segments <= agents as u64 {
            case.faults
                .events
                .retain(|&(.., fault)| fault != Fault::Stick);
        }
        let mut chance = |most: f64| {
            if rng.random_bool(0.5) {
                rng.random_range(0.0..most)
            } else {
                0.0
            }
        };
        (case.faults.lost, case.faults.late, case.faults.twice) =
            (chance(0.1), chance(0.1), chance(0.5));
        if rng.random_bool(0.3) {
            case.segments = case.segments.min(2000);
            case.cost_error = rng.random_bool(0.5).then_some(0.5);
            for device in &mut case.fleet {
                device.lanes = rng.random_bool(0.8).then(|| rng.random_range(1..5));
            }
            // Only a `timeout` ends a program that is stuck.
            (case.faults.events).retain(|&(.., fault)| fault != Fault::Stick);
        }
        for agent in 0..agents {
            if rng.random_bool(0.3) {
                let link = Link::random(moment(rng), rng);
                case.faults.links.insert(agent, link);
            }
            if rng.random_bool(0.3) {
                case.faults.drains.push(Drain {
                    at_seconds: moment(rng),
                    for_seconds: moment(rng).min(300.0),
                    agent,
                    is_now: rng.random_bool(0.5),
                    replaces_node: rng.random_bool(0.4),
                });
            }
        }
        case
    }

    pub fn is_published(seed: u64) -> bool {
        seed.is_multiple_of(10)
    }

    /// Scales `speeds` so that the ideal run takes about `run_seconds`, and adds the hindrances.
    pub fn with_speeds(speeds: &[f64], segments: u64, run_seconds: f64, rng: &mut Pcg64) -> Self {
        let scale = segments as f64 / run_seconds / speeds.iter().sum::<f64>();
        let fixed_seconds = log_uniform(rng, 1e-5, 0.1);
        let latency_seconds = log_uniform(rng, 3e-5, 0.05);
        let noise = rng.random_range(0.0..0.15);
        let wide = rng.random_bool(0.5);
        let device = |speed: &f64| Device {
            fixed_seconds: fixed_seconds * rng.random_range(0.2..1.0),
            latency_seconds: latency_seconds * rng.random_range(0.2..1.0),
            // As on a GPU, where it takes up to 50 ms of segments to fill the card.
            fill: 1 + if wide {
                (speed * scale * log_uniform(rng, 1e-3, 0.05)) as u64
            } else {
                0
            },
            noise,
            ..Device::plain(speed * scale)
        };
        Self::plain(speeds.iter().map(device).collect(), segments)
    }

    pub fn shape(&self) -> Shape {
        Shape {
            cut: String::new(),
            segments: self.segments,
            block: 1,
            duplicates: self.duplicates,
        }
    }

    /// The default way of working. The scheduler never looks at the problem.
    pub fn plan(&self) -> Plan {
        let (mean, costs) = (Span(Duration::ZERO), Costs::Even);
        let keys = Sleep {
            segments: self.segments,
            mean,
            costs,
            duplicates: self.duplicates,
        };
        let mut plan = Plan::new("", Problem::Sleep(keys));
        plan.solver.seed = self.seed;
        plan
    }

    pub fn one_shot_plan(&self) -> Plan {
        let mut plan = self.plan();
        plan.sampling.sizes = Sizes::Listed(vec![1, 2]);
        (plan.solver.rebalance, plan.solver.order) = (false, OrderKind::Natural);
        plan
    }

    pub fn work(&self, plan: &Plan) -> Work {
        Work::new(&self.profile, &self.shape(), Order::from(&plan.solver))
    }

    /// All the work divided by the sum of the true speeds.
    pub fn ideal_seconds(&self, work: &Work) -> f64 {
        let (cost, mut seconds) = (work.of(0..self.segments), 1.0);
        // Capacity is nearly proportional to time, so this converges in a few steps.
        for _ in 0..50 {
            seconds *= cost
                / self
                    .fleet
                    .iter()
                    .map(|device| device.capacity(seconds))
                    .sum::<f64>();
        }
        seconds
    }

    /// The efficiency left by one smallest lease, and the largest segment on an average device.
    pub fn allowed(&self, work: &Work) -> f64 {
        let mean_speed =
            self.fleet.iter().map(|device| device.speed).sum::<f64>() / self.fleet.len() as f64;
        let least = self
            .fleet
            .iter()
            .map(Device::least_seconds)
            .fold(0.0, f64::max);
        let ideal = self.ideal_seconds(work);
        ideal / (ideal + least + work.largest / mean_speed)
    }
}
