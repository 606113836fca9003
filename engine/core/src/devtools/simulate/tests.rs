//! The scheduler's promises, in simulated time. Every case is seeded, so none of this is timed.

use hetmr_schemas::plan::OrderKind;
use hetmr_schemas::problem::Costs;

use super::case::Case;
use super::costs::Profile;
use super::device::Device;
use super::fault::Fault;
use super::link::Link;
use super::ranges;
use super::study::{OURS, quantile, trial, with_faults};
use super::uneven::{self, Ratios};
use super::world::{Outcome, simulate};

const WORK_QUEUE: usize = OURS - 1;

fn run(case: &Case) -> Outcome {
    simulate(case, &case.plan(), &case.work(&case.plan())).unwrap()
}

fn efficiency(case: &Case) -> f64 {
    case.ideal_seconds(&case.work(&case.plan())) / run(case).seconds
}

#[test]
fn each_segment_counts_once_whatever_goes_wrong() {
    // In the last, the solver and the lanes each prefer the other for the last segment.
    let evictions: u64 = ((0..150).chain([566]))
        .map(|seed| with_faults(seed).unwrap().evictions)
        .sum();
    assert!(evictions > 50, "the faults hardly bit");
}

#[test]
fn unequal_devices_finish_together() {
    let draw = |seed| trial(Case::random(seed, &Profile::FORMULAS, 30, 1e5)).unwrap();
    let trials: Vec<_> = (0..100).filter_map(draw).collect();
    let of =
        |method: usize, part| quantile(trials.iter().map(|trial| trial.efficiencies[method]), part);
    assert!(trials.len() >= 50);
    assert!(of(OURS, 0.5) >= 0.98 && of(OURS, 0.0) >= 0.9);
    assert!(
        of(OURS, 0.5) >= of(WORK_QUEUE, 0.5) - 0.01
            && (0..WORK_QUEUE).all(|rival| of(OURS, 0.5) > of(rival, 0.5))
    );
    assert!(quantile(trials.iter().filter_map(|trial| trial.misprediction), 0.9) <= 0.1);
    assert!(
        trials
            .iter()
            .all(|trial| trial.raced.slow <= 0.02 && trial.raced.hung <= 0.02)
    );
}

#[test]
fn long_uneven_segments_end_sooner_than_in_a_queue_and_within_the_forecast() {
    let trials: Vec<_> = (0..240).map(|seed| uneven::trial(seed).unwrap()).collect();
    let trials: Vec<_> = trials.iter().collect();
    let unknown = Ratios::of(&trials, |trial| &trial.unknown);
    assert!(
        unknown.geometric_mean <= 0.85 && unknown.level >= 0.95,
        "{unknown:?}"
    );
    let known = Ratios::of(&trials, |trial| &trial.known);
    assert!(
        known.geometric_mean <= 0.9 * unknown.geometric_mean + 0.01,
        "{known:?}"
    );
    assert!(trials.iter().all(|trial| trial.equal.kills == 0));
    let runs: Vec<_> = trials.iter().map(|trial| &trial.unknown).collect();
    assert!((1..=3).all(|quarters| ranges::held(&runs, quarters) >= 0.8));
}

fn lanes(speed: f64, count: u32) -> Device {
    Device {
        lanes: Some(count),
        ..Device::plain(speed)
    }
}

#[test]
fn a_fast_lane_beside_eight_slow_ones_loses_at_most_one_of_its_segments_to_a_queue() {
    let case = Case {
        duplicates: false,
        ..Case::plain(vec![lanes(1.0 / 17.5, 8), lanes(1.0 / 0.875, 1)], 24)
    };
    assert!(run(&case).seconds < 17.5 + 0.9, "{:?}", run(&case));
}

#[test]
fn one_long_segment_does_not_make_its_device_slow() {
    let costs = [15.0].into_iter().chain([1.0; 12]);
    let case = Case {
        duplicates: false,
        profile: Profile::Measured("", costs.collect()),
        ..Case::plain(vec![lanes(1.0, 1); 2], 13)
    };
    let mut plan = case.plan();
    plan.solver.order = OrderKind::Natural;
    let outcome = simulate(&case, &plan, &case.work(&plan)).unwrap();
    assert_eq!((outcome.seconds, outcome.kills), (15.0, 0));
}

#[test]
fn a_lone_lane_that_is_far_slower_is_not_waited_for() {
    let case = Case {
        duplicates: false,
        ..Case::plain(vec![lanes(1e-3, 1), lanes(1.0, 1)], 13)
    };
    assert!(run(&case).seconds < 31.0, "{:?}", run(&case));
}

#[test]
fn a_gpu_that_is_ready_after_many_cpu_lanes_still_gets_the_work() {
    let gpu = Device {
        latency_seconds: 0.05,
        ..lanes(1.0, 1)
    };
    let case = Case {
        duplicates: false,
        ..Case::plain(vec![lanes(0.01, 14), gpu], 12)
    };
    assert!(run(&case).seconds < 20.0, "{:?}", run(&case));
}

#[test]
fn one_shot_solves_once_and_again_only_after_a_loss() {
    let mut case = Case::plain(
        [131.0, 60.0, 60.0, 72.0].map(Device::plain).into(),
        3230 + 16,
    );
    let one_shot =
        |case: &Case| simulate(case, &case.one_shot_plan(), &case.work(&case.plan())).unwrap();
    let outcome = one_shot(&case);
    // A warm-up, two samples and one share each. The slowest sets the pace of each round.
    assert_eq!((outcome.solves, outcome.leases), (1, 16));
    assert!(
        (outcome.seconds - (4.0 / 60.0 + 10.0)).abs() < 0.01,
        "{outcome:?}"
    );
    case.faults.events.push((5.0, 3, Fault::Die));
    assert_eq!(one_shot(&case).solves, 2);
}

#[test]
fn three_segments_on_eight_devices_make_no_empty_lease() {
    let case = Case::plain(vec![Device::plain(1.0); 8], 3);
    assert_eq!((run(&case).seconds, run(&case).leases), (1.0, 3));
}

#[test]
fn a_device_whose_fixed_cost_exceeds_the_run_does_not_hold_it_up() {
    let sluggish = Device {
        fixed_seconds: 1000.0,
        ..Device::plain(1e6)
    };
    assert!(run(&Case::plain(vec![sluggish, Device::plain(100.0)], 1000)).seconds < 10.2);
}

#[test]
fn a_gpu_that_small_samples_do_not_fill_gets_its_true_share() {
    let gpu = Device {
        fill: 2500,
        ..Device::plain(50_000.0)
    };
    assert!(efficiency(&Case::plain(vec![gpu, Device::plain(1000.0)], 2_000_000)) > 0.97);
}

#[test]
fn a_device_that_samples_100_times_faster_than_it_runs_is_not_killed_and_its_work_moves() {
    for duplicates in [true, false] {
        let flatterer = Device {
            slows: (0.5, 100.0),
            ..Device::plain(10_000.0)
        };
        let case = Case {
            duplicates,
            ..Case::plain(vec![flatterer, Device::plain(1000.0)], 100_000)
        };
        assert_eq!(run(&case).evictions, 0);
        assert!(efficiency(&case) > 0.95, "{}", efficiency(&case));
    }
}

#[test]
fn an_agent_that_comes_back_works_again_and_its_late_answers_are_dropped() {
    let distant = Device {
        latency_seconds: 0.3,
        ..Device::plain(1000.0)
    };
    let mut case = Case::plain(vec![distant], 100_000);
    case.faults.events = (1..10)
        .map(|n| (f64::from(n) * 9.7, 0, Fault::Crash))
        .collect();
    assert!(run(&case).seconds < 200.0);
}

#[test]
fn a_straggler_keeps_what_it_has_done_of_a_long_lease() {
    // The fixed cost makes for long leases, and the card slows in one. The ideal is 198 s.
    let fading = Device {
        fixed_seconds: 0.5,
        slows: (100.0, 50.0),
        ..Device::plain(1000.0)
    };
    let outcome = run(&Case::plain(vec![fading, Device::plain(1000.0)], 300_000));
    // The long lease has tens of thousands of segments; a race at the tail may drop a few hundred.
    assert!(
        outcome.dropped < 1000 && outcome.seconds < 1.25 * 198.0,
        "{outcome:?}"
    );
}

#[test]
fn a_long_segment_at_the_tail_is_not_cancelled_again_and_again() {
    for (seed, duplicates) in (0..40).zip([true, false].into_iter().cycle()) {
        let profile = Profile::Formula(Costs::HeavyTailed);
        let case = Case {
            seed,
            profile,
            duplicates,
            ..Case::plain(vec![Device::plain(100.0); 16], 32_000)
        };
        assert!(
            efficiency(&case) > 0.88,
            "seed {seed}: {}",
            efficiency(&case)
        );
    }
}

#[test]
fn two_long_segments_end_although_nothing_is_timed_before_them() {
    let case = Case::plain(vec![Device::plain(0.25); 2], 2);
    let mut plan = case.one_shot_plan();
    (plan.solver.rebalance, plan.sampling.warmup) = (true, 2);
    assert!(simulate(&case, &plan, &case.work(&plan)).unwrap().seconds <= 8.0);
}

#[test]
fn a_machine_that_is_cut_off_keeps_its_segment_for_as_long_as_its_patience() {
    let seconds = |outage_end, patience_seconds| {
        let mut case = Case::plain(vec![Device::plain(1.0 / 40.0); 2], 2);
        let link = Link {
            outages: vec![5.0..outage_end, 1e6..2e6],
            patience_seconds,
        };
        case.faults.links.insert(1, link);
        case.duplicates = false;
        let outcome = run(&case);
        (outcome.seconds.round(), outcome.leases, outcome.evictions)
    };
    assert_eq!(seconds(20.0, 38.0), (40.0, 2, 0));
    assert_eq!(seconds(65.0, 608.0), (65.0, 2, 0));
    assert_eq!(seconds(1000.0, 38.0), (87.0, 3, 0));
}

#[test]
fn a_late_joiner_gets_its_share() {
    let mut case = Case::plain(vec![Device::plain(1000.0); 2], 100_000);
    case.faults.joins.push((1, 50.0));
    assert!(run(&case).seconds < 76.0);
}

#[test]
fn a_slow_device_is_not_left_with_a_long_segment_that_may_not_run_twice() {
    let fleet: Vec<_> = (0..48)
        .map(|at| Device::plain(4.0 * 1.12f64.powi(at)))
        .collect();
    let run = |seed| {
        efficiency(&Case {
            seed,
            profile: Profile::Formula(Costs::HeavyTailed),
            duplicates: false,
            ..Case::plain(fleet.clone(), 800_000)
        })
    };
    let median = quantile((0..5).map(run), 0.5);
    assert!(median > 0.97, "{median}");
}
