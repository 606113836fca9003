//! Few, long and uneven segments on lanes, beside a queue that hands them out one at a time.

use std::ops::Range;

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::baselines::work_queue;
use super::case::{Case, PUBLISHED, log_uniform};
use super::costs::Profile;
use super::device::Device;
use super::ranges;
use super::study::{Report, quantile};
use super::world::{Outcome, simulate};
use crate::format::{row, table};
use crate::scheduler::normal;

const FLEETS: [&str; 3] = ["one fast lane", "8 : 4 : 2 : 1", "131 : 60 : 60 : 72"];
/// Stated costs are off by up to this part.
const COST_ERROR: f64 = 0.2;
/// A run that takes more than this many times as long as the queue has lost to it.
const LEVEL_RATIO: f64 = 1.05;

/// One case of the family.
pub(super) struct Trial {
    seed: u64,
    sigma: f64,
    segments: u64,
    queue_seconds: f64,
    pub unknown: Outcome,
    pub known: Outcome,
    /// The same costs, where all the lanes are equal.
    pub equal: Outcome,
}

/// The seed chooses the fleet. A segment of median cost takes a second on the fastest lane.
fn case(seed: u64) -> (Case, f64) {
    let rng = &mut Pcg64::seed_from_u64(seed);
    let device = |speed: f64, lanes, kind| Device {
        lanes: Some(lanes),
        kind: Some(kind),
        latency_seconds: 1e-4,
        ..Device::plain(speed)
    };
    let each_its_own = |speeds: [f64; 4]| {
        let kind = |speed| speeds.iter().position(|&it| it == speed).unwrap_or(0);
        speeds.map(|speed| device(speed / speeds[0], 1, kind(speed)))
    };
    let mut fleet = match seed % 3 {
        0 => {
            let (slow, count) = (1.0 / log_uniform(rng, 5.0, 50.0), rng.random_range(4..=14));
            // The threads of one machine, or as many machines.
            let mut fleet = match rng.random_bool(0.5) {
                true => vec![device(slow, count, 1)],
                false => vec![device(slow, 1, 1); count as usize],
            };
            fleet.push(device(1.0, 1, 0));
            fleet
        }
        1 => each_its_own([8.0, 4.0, 2.0, 1.0]).into(),
        _ => each_its_own(PUBLISHED).into(),
    };
    fleet.shuffle(rng);
    let (segments, sigma) = (
        log_uniform(rng, 10.0, 200.0).round(),
        rng.random_range(0.0..1.5),
    );
    let costs = (0..segments as u64).map(|_| (sigma * normal(rng)).exp());
    let case = Case {
        seed,
        profile: Profile::Measured("log-normal", costs.collect()),
        duplicates: false,
        ..Case::plain(fleet, segments as u64)
    };
    (case, sigma)
}

pub(super) fn trial(seed: u64) -> Result<Trial, String> {
    let (case, sigma) = case(seed);
    let (plan, work) = (case.plan(), case.work(&case.plan()));
    let (mut known, mut equal) = (case.clone(), case.clone());
    known.cost_error = Some(COST_ERROR);
    (equal.fleet.iter_mut()).for_each(|device| (device.speed, device.kind) = (1.0, Some(0)));
    Ok(Trial {
        seed,
        sigma,
        segments: case.segments,
        queue_seconds: work_queue(&case, &work, 1),
        unknown: simulate(&case, &plan, &work)?,
        known: simulate(&known, &plan, &work)?,
        equal: simulate(&equal, &plan, &work)?,
    })
}

/// hetmr's times over the queue's.
#[derive(Debug)]
pub(super) struct Ratios {
    pub geometric_mean: f64,
    /// The part of the cases that it does not lose.
    pub level: f64,
    worst: f64,
    kills_a_run: f64,
}

impl Ratios {
    pub fn of(trials: &[&Trial], run: fn(&Trial) -> &Outcome) -> Self {
        let ratio = |trial: &Trial| run(trial).seconds / trial.queue_seconds;
        let mean = |of: &dyn Fn(&Trial) -> f64| {
            trials.iter().map(|trial| of(trial)).sum::<f64>() / trials.len() as f64
        };
        Self {
            geometric_mean: mean(&|trial| ratio(trial).ln()).exp(),
            level: mean(&|trial| f64::from(ratio(trial) <= LEVEL_RATIO)),
            worst: quantile(trials.iter().map(|trial| ratio(trial)), 1.0),
            kills_a_run: mean(&|trial| run(trial).kills as f64),
        }
    }
}

/// Runs the family.
pub fn study(seeds: Range<u64>) -> Report {
    let (mut trials, mut broken) = (Vec::new(), Vec::new());
    for seed in seeds {
        match trial(seed) {
            Ok(trial) => trials.push(trial),
            Err(promise) => broken.push(promise),
        }
    }
    let kills: u64 = trials.iter().map(|trial| trial.equal.kills).sum();
    let report = format!(
        "{}\n{}\n{}\nOn equal devices, {kills} running segments were killed.\n",
        against_the_queue(&trials, "costs unknown", |trial| &trial.unknown),
        against_the_queue(&trials, "costs within 20%", |trial| &trial.known),
        ranges::report(&[
            (
                "costs unknown",
                trials.iter().map(|trial| &trial.unknown).collect()
            ),
            (
                "costs within 20%",
                trials.iter().map(|trial| &trial.known).collect()
            ),
        ]),
    );
    (report, broken)
}

fn against_the_queue(trials: &[Trial], title: &str, run: fn(&Trial) -> &Outcome) -> String {
    let title = format!("time over the queue's, {title}");
    let mut rows = vec![row([
        &title,
        "cases",
        "geometric mean",
        "within 1.05",
        "worst",
        "kills a run",
    ])];
    let mut group = |name: &str, belongs: &dyn Fn(&Trial) -> bool| {
        let group: Vec<_> = trials.iter().filter(|trial| belongs(trial)).collect();
        let ratios = Ratios::of(&group, run);
        rows.extend((!group.is_empty()).then(|| {
            vec![
                name.into(),
                group.len().to_string(),
                format!("{:.3}", ratios.geometric_mean),
                format!("{:.1}%", 100.0 * ratios.level),
                format!("{:.2}", ratios.worst),
                format!("{:.1}", ratios.kills_a_run),
            ]
        }));
    };
    group("all", &|_| true);
    for (fleet, at) in FLEETS.iter().zip(0..) {
        group(&format!("fleet: {fleet}"), &|trial| trial.seed % 3 == at);
    }
    for sigma in [0.0..0.5, 0.5..1.0, 1.0..1.5] {
        let name = format!("sigma: {} to {}", sigma.start, sigma.end);
        group(&name, &|trial| sigma.contains(&trial.sigma));
    }
    for segments in [10..=29, 30..=200] {
        let name = format!("segments: {} to {}", segments.start(), segments.end());
        group(&name, &|trial| segments.contains(&trial.segments));
    }
    table(&rows, 1)
}
