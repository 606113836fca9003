//! What `hetmr simulate` runs. Each study gives a report, and the promises that were broken.

use std::ops::Range;
use std::time::Instant;

use hetmr_schemas::problem::{Costs, Method};
use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::baselines;
use super::case::{Case, log_uniform};
use super::costs::{Profile, Work};
use super::device::Device;
use super::fault::Fault;
use super::ranges;
use super::world::{Outcome, simulate};
use crate::Error;
use crate::format::{row, table, time};

const METHODS: [&str; 5] = [
    "fastest alone",
    "even split",
    "one-shot",
    "work queue",
    "hetmr",
];
/// hetmr's own place among them.
pub(super) const OURS: usize = 4;
/// Cases are judged if their fixed costs and largest segment allow this efficiency.
const ALLOWED_MIN: f64 = 0.99;

/// A simulated run is given up below this efficiency, and scores zero.
const EFFICIENCY_MIN: f64 = 0.05;

pub(super) type Report = (String, Vec<String>);

/// One case under every method.
pub(super) struct Trial {
    pub case: Case,
    /// In the order of [`METHODS`].
    pub efficiencies: [f64; 5],
    /// The relative error of the time predicted a tenth of the way in, where nothing drifts.
    pub misprediction: Option<f64>,
    /// Where segments may run twice at once, and where they may not.
    pub raced: Load,
    pub unraced: Load,
    pub outcome: Outcome,
}

/// How much longer a run is with one more device.
pub(super) struct Load {
    /// That is 1,000 times slower than the slowest.
    pub slow: f64,
    /// That hangs.
    pub hung: f64,
}

/// None if the case is too short to judge.
pub(super) fn trial(mut case: Case) -> Result<Option<Trial>, String> {
    let (plan, one_shot) = (case.plan(), case.one_shot_plan());
    let shuffled = case.work(&plan);
    if case.allowed(&shuffled) < ALLOWED_MIN {
        return Ok(None);
    }
    let (natural, ideal) = (case.work(&one_shot), case.ideal_seconds(&shuffled));
    (case.quiet_seconds, case.limit_seconds) = (0.95 * ideal, ideal / EFFICIENCY_MIN);
    // A one-shot run has no tail to watch.
    let unwatched = Case {
        quiet_seconds: f64::INFINITY,
        ..case.clone()
    };
    let ours = simulate(&case, &plan, &shuffled)?;
    let seconds = [
        baselines::fastest_alone(&case, &natural),
        baselines::even_split(&case, &natural),
        simulate(&unwatched, &one_shot, &natural)?.seconds,
        baselines::best_work_queue(&case, &shuffled),
        ours.seconds,
    ];
    let load = |duplicates| load(&case, duplicates, &shuffled, ideal);
    let (raced, unraced) = (load(true)?, load(false)?);
    let drifts = case.fleet.iter().any(|device| device.slows.0.is_finite());
    let predicted = ours.predicted_seconds.unwrap_or(f64::INFINITY);
    Ok(Some(Trial {
        case,
        efficiencies: seconds.map(|seconds| ideal / seconds),
        misprediction: (!drifts).then(|| (predicted / ours.seconds - 1.0).abs()),
        raced,
        unraced,
        outcome: ours,
    }))
}

fn load(case: &Case, duplicates: bool, work: &Work, ideal_seconds: f64) -> Result<Load, String> {
    let mut calm = Case {
        duplicates,
        ..case.clone()
    };
    // Without noise, so that the difference is the extra device's and not luck's.
    calm.fleet.iter_mut().for_each(|device| device.noise = 0.0);
    let seconds = |case: &Case| simulate(case, &case.plan(), work).map(|run| run.seconds);
    let speeds = calm.fleet.iter().map(|device| device.speed);
    let (without, slowest) = (seconds(&calm)?, speeds.fold(f64::INFINITY, f64::min));
    let (mut slow, mut hung) = (calm.clone(), calm.clone());
    slow.fleet.push(Device::plain(slowest / 1000.0));
    hung.fleet.push(Device::plain(slowest));
    let at = ideal_seconds * (case.seed % 11) as f64 / 11.0;
    (hung.faults.events).push((at, calm.fleet.len(), Fault::Hang));
    Ok(Load {
        slow: seconds(&slow)? / without - 1.0,
        hung: seconds(&hung)? / without - 1.0,
    })
}

/// The value that `part` of `values` lie below.
pub(super) fn quantile(values: impl Iterator<Item = f64>, part: f64) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let at = (values.len().saturating_sub(1) as f64 * part).round() as usize;
    values.get(at).copied().unwrap_or(f64::NAN)
}

pub fn efficiency(seeds: Range<u64>) -> Result<Report, Error> {
    let mut profiles = Vec::from(Profile::FORMULAS);
    profiles.push(Profile::measure("queens, split", 17, Method::Split)?);
    profiles.push(Profile::measure("queens, rows", 13, Method::Rows)?);
    let (mut trials, mut broken) = (Vec::new(), Vec::new());
    for seed in seeds.clone() {
        match trial(Case::random(seed, &profiles, 1000, 2e6)) {
            Ok(trial) => trials.extend(trial),
            Err(promise) => broken.push(promise),
        }
    }
    let mut rows = vec![[row(["efficiency: median (worst)", "cases"]), row(METHODS)].concat()];
    let mut group = |name: &str, belongs: &dyn Fn(&Case) -> bool| {
        let group: Vec<_> = trials.iter().filter(|trial| belongs(&trial.case)).collect();
        let cell = |method: usize| {
            let at = |part| quantile(group.iter().map(|trial| trial.efficiencies[method]), part);
            format!("{:.3} ({:.3})", at(0.5), at(0.0))
        };
        let cells = [name.into(), group.len().to_string()]
            .into_iter()
            .chain((0..METHODS.len()).map(cell));
        rows.extend((!group.is_empty()).then(|| cells.collect()));
    };
    group("all", &|_| true);
    for profile in &profiles {
        group(&format!("costs: {}", profile.name()), &|case| {
            case.profile.name() == profile.name()
        });
    }
    group("fleet: 131 : 60 : 60 : 72", &|case| {
        Case::is_published(case.seed)
    });
    for agents in [1..=1, 2..=9, 10..=99, 100..=1000] {
        let name = format!("agents: {} to {}", agents.start(), agents.end());
        group(&name, &|case| agents.contains(&case.fleet.len()));
    }
    group("a card slows by half", &|case| {
        case.fleet.iter().any(|device| device.slows.0.is_finite())
    });
    let (judged, drawn) = (trials.len(), seeds.count());
    let title = format!("{judged} of {drawn} cases are long enough to allow {ALLOWED_MIN}.");
    let steady = trials.iter().filter(|trial| trial.misprediction.is_some());
    let ranges = ranges::report(&[("no drift", steady.map(|trial| &trial.outcome).collect())]);
    Ok((
        format!(
            "{title}\n\n{}\n{}\n{ranges}",
            table(&rows, 1),
            side_effects(&trials)
        ),
        broken,
    ))
}

fn side_effects(trials: &[Trial]) -> String {
    let mut rows = vec![row(["", "median", "9 in 10", "worst", "its seed"])];
    let mut line = |name: &str, of: &dyn Fn(&Trial) -> Option<f64>| {
        let at = |part| {
            format!(
                "{:.2}%",
                100.0 * quantile(trials.iter().filter_map(of), part)
            )
        };
        let all = trials
            .iter()
            .filter_map(|trial| Some((of(trial)?, trial.case.seed)));
        let worst = all.max_by(|x, y| x.0.total_cmp(&y.0));
        rows.extend(
            worst.map(|(_, seed)| vec![name.into(), at(0.5), at(0.9), at(1.0), seed.to_string()]),
        );
    };
    line("hetmr's loss against the ideal", &|trial| {
        Some(1.0 - trial.efficiencies[OURS])
    });
    line(
        "error of the time predicted a tenth of the way in",
        &|trial| trial.misprediction,
    );
    line("longer with a device 1,000 times slower", &|trial| {
        Some(trial.raced.slow)
    });
    line("  where no segment may run twice at once", &|trial| {
        Some(trial.unraced.slow)
    });
    line("longer with a device that hangs", &|trial| {
        Some(trial.raced.hung)
    });
    line("  where no segment may run twice at once", &|trial| {
        Some(trial.unraced.hung)
    });
    table(&rows, 1)
}

/// One schedule of faults. Every fourth runs one-shot, but with no device that sticks: that way of
/// working waits for each share by design.
pub(super) fn with_faults(seed: u64) -> Result<Outcome, String> {
    let mut case = Case::faulty(seed);
    let plan = if seed % 4 == 3 {
        case.one_shot_plan()
    } else {
        case.plan()
    };
    case.faults
        .events
        .retain(|&(.., fault)| plan.solver.rebalance || fault != Fault::Stick);
    let replay =
        |broken| format!("{broken}; to replay: hetmr simulate faults --seed {seed} --cases 1");
    simulate(&case, &plan, &case.work(&plan)).map_err(replay)
}

pub fn faults(seeds: Range<u64>) -> Report {
    let (mut sound, mut leases, mut evictions, mut broken) = (0, 0, 0, Vec::new());
    let (mut reconnections, mut drains, mut added_nodes) = (0, 0, 0);
    for seed in seeds.clone() {
        match with_faults(seed) {
            Ok(outcome) => {
                reconnections += outcome.reconnections;
                drains += outcome.drains;
                added_nodes += outcome.added_nodes;
                (sound, leases, evictions) = (
                    sound + 1,
                    leases + outcome.leases,
                    evictions + outcome.evictions,
                )
            }
            Err(promise) => broken.push(promise),
        }
    }
    let schedules = seeds.count();
    let report = format!(
        "Each segment counted exactly once under {sound} of {schedules} schedules of faults \
         ({leases} leases, {evictions} agents ended, {reconnections} reconnections, {drains} drains, \
         {added_nodes} nodes added).\n"
    );
    (report, broken)
}

pub fn scale(seeds: Range<u64>) -> Report {
    let mut rows = vec![row([
        "seed",
        "agents",
        "run",
        "efficiency",
        "leases",
        "solves",
        "time to simulate",
    ])];
    let mut broken = Vec::new();
    for seed in seeds {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let speeds: Vec<_> = (0..10_000).map(|_| log_uniform(rng, 1.0, 1000.0)).collect();
        let profile = Profile::Formula(Costs::Peaked);
        let case = Case {
            seed,
            profile,
            ..Case::with_speeds(&speeds, 20_000_000, 600.0, rng)
        };
        let (plan, work) = (case.plan(), case.work(&case.plan()));
        let began = Instant::now();
        match simulate(&case, &plan, &work) {
            Err(promise) => broken.push(promise),
            Ok(outcome) => rows.push(vec![
                seed.to_string(),
                speeds.len().to_string(),
                time(outcome.seconds),
                format!("{:.3}", case.ideal_seconds(&work) / outcome.seconds),
                outcome.leases.to_string(),
                outcome.solves.to_string(),
                time(began.elapsed().as_secs_f64()),
            ]),
        }
    }
    (table(&rows, 0), broken)
}
