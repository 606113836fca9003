//! The rules for when the fleet is looked over, and what a look decides.

use serde_json::json;

use super::fixtures::*;
use crate::scheduler::*;

#[test]
fn a_small_drift_waits_its_turn_for_a_solve_and_a_large_one_does_not() {
    for (moved, is_urgent) in [(5_000, false), (20_000, true)] {
        let mut harness = mapping(json!({}));
        harness.lane(A, 0).share += moved;
        harness.lane(B, 0).share -= moved;
        // Its turn comes after a sixteenth of the 50 s that are left.
        assert_eq!(solves(&harness.work(1e-3, 1.0)), usize::from(is_urgent));
        harness.work(1e-3, 4.0);
        assert_eq!(plans(&harness.log)[1].cause, Cause::Drift);
    }
}

#[test]
fn segments_in_nobodys_share_bring_a_solve_which_wakes_idle_lanes() {
    let mut harness = sampled_once(1000, true, 0.1);
    harness.is_solver_stuck = true;
    harness.feed(Event::Lost(B));
    harness.lane(A, 0).share = 0;
    while !harness.held(A).is_empty() {
        harness.answer(A, None, 0.0);
    }
    let Some(Action::Solve(request)) = harness.wait(0.01).pop() else {
        panic!("no solve was asked for");
    };
    harness.feed(Event::Solved(solve::solve(&request)));
    assert!(!harness.held(A).is_empty());

    harness.lane(A, 0).share = 0;
    assert_eq!(solves(&harness.wait(0.1)), 1);
}

#[test]
fn one_shot_neither_guesses_from_samples_nor_solves_for_a_drift() {
    let keys = json!({"rebalance": false, "sizes": [1, 50]});
    let mut harness = started(1001, keys, &[A], WHOLE);
    harness.answer(A, None, 0.1);
    harness.answer(A, None, 0.1);
    assert_eq!(forecast(&harness.wait(0.5)), None);

    let mut harness = sampled_once(1_000_000, false, 1e-3);
    let slow = &mut harness.scheduler.agent(A).unwrap().fitter;
    slow.observe(1, 1.0, 1e-9);
    assert_eq!(solves(&harness.wait(5.0)), 0);
}

#[test]
fn with_nothing_to_split_there_is_no_solve() {
    let mut harness = started(2, json!({}), &[A, B], WHOLE);
    harness.answer(A, None, 0.5);
    assert_eq!(solves(&harness.wait(0.01)), 0);
}

#[test]
fn a_one_shot_share_is_no_more_than_is_still_free_when_the_split_comes() {
    let mut harness = started(100, json!({"rebalance": false, "sizes": [1]}), &[A], WHOLE);
    harness.is_solver_stuck = true;
    harness.answer(A, None, 0.1);
    harness.answer(A, None, 0.1);
    let Some(Action::Solve(request)) = harness.wait(0.01).pop() else {
        panic!("no solve was asked for");
    };
    harness.start(&[(B, WHOLE)]);
    harness.feed(Event::Solved(solve::solve(&request)));
    assert_eq!(harness.scheduler.standing(A).unwrap().1, 97);
}

#[test]
fn the_tail_is_watched_closely_unless_nothing_could_be_done_about_it() {
    for (rebalance, gaps) in [(true, 0.0..0.02), (false, 0.5..0.7)] {
        let mut harness = at_the_last_lease(json!({"rebalance": rebalance, "sizes": [1]}));
        harness.scheduler.review();
        let gap = harness.scheduler.review_deadline() - harness.now;
        assert!(gaps.contains(&gap), "{gap}");
        // However much a review is wanted.
        harness.scheduler.reviews.want(Cause::Loss);
        assert_eq!(harness.scheduler.review_deadline(), harness.now + 1e-3);
    }
}

#[test]
fn the_time_left_is_that_of_the_leases_that_are_still_needed() {
    let harness = started(9, json!({}), &[A], WHOLE);
    assert_eq!(harness.scheduler.reviews.left_seconds(0.0), f64::INFINITY);

    let mut harness = at_the_last_lease(json!({"sizes": [1]}));
    let left = |harness: &mut Harness| {
        harness.scheduler.review();
        harness.scheduler.reviews.left_seconds(harness.now).round()
    };
    assert_eq!(left(&mut harness), 10.0);
    harness.lane(A, 0).held[0].owns = false;
    assert_eq!(left(&mut harness), 0.0);
    assert_eq!(harness.scheduler.standing(A).unwrap().1, 0);
}

#[test]
fn a_lease_that_takes_over_twice_its_time_makes_further_work_dearer() {
    let mut harness = at_the_last_lease(json!({"sizes": [1]}));
    let fit = fit_of(&harness, A).unwrap();
    let began = harness.lane(A, 0).held[0].issued_seconds;
    let pace = |spent| harness.lane(A, 0).offer(fit, began + spent).fit.a.round();
    assert_eq!([19.0, 40.0].map(pace), [10.0, 40.0]);
}

#[test]
fn what_comes_back_is_split_anew_and_a_lost_lease_is_told_as_a_loss() {
    let mut harness = mapping(json!({}));
    harness.answer(A, Some([0; 3]), 0.0);
    assert_eq!(plans(&harness.wait(0.002))[0].cause, Cause::Straggler);

    let mut harness = at_the_last_lease(json!({"sizes": [1]}));
    harness.leases.clear();
    assert_eq!(plans(&harness.wait(3.0))[0].cause, Cause::Loss);
}
