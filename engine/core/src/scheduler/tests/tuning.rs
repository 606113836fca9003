//! `gpus: auto`, against a model of a card that several segments share.

use serde_json::json;

use super::fixtures::*;
use crate::scheduler::*;

/// Runs 600 segments on up to 16 lanes. `speed` gives the card's with so many at once, and only
/// `fitting` have room. A lane's worker takes `startup` seconds before it uses the card. Gives the
/// time, and each count of lanes in turn.
fn run(speed: fn(f64) -> f64, fitting: usize, startup: f64) -> (f64, Vec<u32>) {
    let mut harness = started(600, json!({"tunes": true}), &[A], Layout::Lanes(16));
    // For each lane at work: when it began, and the part of its segment that is left.
    let mut running = std::collections::BTreeMap::new();
    let mut ready = std::collections::BTreeMap::new();
    while !harness.scheduler.is_complete() {
        assert!(harness.now < 2000.0, "it is stuck");
        harness.wait(0.02);
        let step = 0.02 * speed(running.len() as f64) / running.len() as f64;
        let mut seen = std::collections::BTreeSet::new();
        for lease in harness
            .held(A)
            .into_iter()
            .filter(|it| seen.insert(it.lane))
        {
            if harness.now < *ready.entry(lease.lane).or_insert(harness.now + startup) {
                continue;
            }
            if !running.contains_key(&lease.lane) && running.len() == fitting {
                let reply = harness.reply(lease, [0, 1, 0], 0.02);
                assert!(harness.scheduler.was_crowded(A, &reply));
                harness.feed(Event::OutOfMemory(A, reply));
                continue;
            }
            let (began, left) = running.entry(lease.lane).or_insert((harness.now, 1.0));
            *left -= if *began < harness.now { step } else { 0.0 };
            if *left <= 0.0 {
                let reply = harness.reply(lease, [1, 0, lease.segments - 1], harness.now - *began);
                running.remove(&lease.lane);
                harness.feed(Event::Answered(A, reply));
            }
        }
    }
    (harness.now, counts(&harness))
}

fn counts(harness: &Harness) -> Vec<u32> {
    let counts = harness.log.iter().filter_map(|action| match action {
        Action::Resized(_, count, _) => Some(*count),
        Action::Lease(_, lease) if lease.attempt > 1 => panic!("{lease:?} is a retry"),
        _ => None,
    });
    counts.collect()
}

#[test]
fn it_finds_the_best_count_wherever_that_lies_and_soon_unless_more_are_far_slower() {
    let cards: [fn(f64) -> f64; 5] = [
        |count| count,
        |count| count.min(2.3),
        |count| count.powf(-0.3),
        |count| count.min(36.0 / count),
        |count| count.min(27.0 / count.powi(2)),
    ];
    for (speed, slack) in cards.into_iter().zip([1.15, 1.15, 1.15, 1.15, 1.4]) {
        let best = (1..=16).map(|it| speed(it.into())).fold(0.0, f64::max);
        let (seconds, counts) = run(speed, 16, 0.0);
        assert_eq!(speed(counts[counts.len() - 1].into()), best, "{counts:?}");
        assert!(seconds < slack * 600.0 / best, "{seconds} s: {counts:?}");
    }
}

#[test]
fn it_stays_within_the_memory_and_tries_more_only_now_and_then() {
    let (seconds, counts) = run(|count| count, 2, 0.0);
    assert!(
        seconds < 1.1 * 300.0 && counts.len() < 16,
        "{seconds}: {counts:?}"
    );
    assert_eq!(
        (&counts[..7], counts.last()),
        (&[8, 7, 6, 5, 4, 3, 2][..], Some(&2)),
        "{counts:?}"
    );
}

#[test]
fn workers_that_are_slow_to_start_cost_little_more_than_with_the_best_count() {
    // As small PyTorch trainings are: ten fill the card, and a third of the run goes to starting.
    let (speed, startup) = (|count: f64| count.min(10.0), 30.0);
    let (seconds, counts) = run(speed, 16, startup);
    let best = startup + 600.0 / speed(16.0);
    assert!(seconds < 1.15 * best, "{seconds} s for {best}: {counts:?}");
}

#[test]
fn segments_that_run_out_of_memory_together_at_most_halve_the_count() {
    let mut harness = started(600, json!({"tunes": true}), &[A], Layout::Lanes(16));
    let mut firsts = harness.held(A);
    firsts.sort_by_key(|lease| lease.lane);
    firsts.dedup_by_key(|lease| lease.lane);
    assert_eq!(firsts.len(), 8);
    harness.wait(1.0);
    for lease in firsts {
        let reply = harness.reply(lease, [0, 1, 0], 1.0);
        harness.feed(Event::OutOfMemory(A, reply));
    }
    assert_eq!(counts(&harness), [8, 7, 6, 5, 4]);
}
