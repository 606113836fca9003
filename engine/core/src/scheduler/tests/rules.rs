//! The rules for samples, fits and splits, one at a time.

use hetmr_schemas::run::{Fit, Sample};
use serde_json::json;

use super::fixtures::*;
use crate::scheduler::*;

#[test]
fn with_nothing_left_the_reduce_is_open_and_nobody_gets_a_lease() {
    let mut harness = started(9, json!({"done": 9}), &[A], WHOLE);
    assert!(harness.scheduler.progress().open(Phase::Reduce).is_some());
    assert!(harness.log.is_empty() && harness.scheduler.standing(A).is_none());
}

#[test]
fn an_answer_beyond_its_lease_or_with_no_sound_time_costs_its_agent() {
    for (done, busy_seconds) in [(2, 0.1), (1, -0.1), (1, f64::NAN), (1, f64::INFINITY)] {
        let mut harness = started(9, json!({}), &[A], WHOLE);
        let reply = harness.reply(harness.held(A)[0], [done, 0, 0], busy_seconds);
        let actions = harness.feed(Event::Answered(A, reply));
        assert_eq!(
            actions,
            [Action::Evict(A, "its answer does not match its lease")]
        );
    }
}

#[test]
fn samples_are_whole_leases_and_the_fit_has_the_round_trip() {
    let mut harness = started(99, json!({"sizes": [2, 4]}), &[A], WHOLE);
    for (parts, seconds) in [
        (None, 9.0),
        (None, 1.0),
        (Some([1, 0, 3]), 0.5),
        (None, 1.5),
    ] {
        harness.now += 0.25;
        harness.answer(A, parts, seconds);
    }
    let sampled = |segments, seconds| Action::Sampled(A, Sample { segments, seconds });
    assert!(harness.log.contains(&sampled(2, 1.0)) && harness.log.contains(&sampled(4, 2.0)));
    assert_eq!(last_fit(&harness.log), Fit { a: 0.5, b: 0.25 });
}

#[test]
fn lanes_have_no_fixed_cost_and_queue_no_lease_behind_a_long_segment() {
    for (layout, pace, leases, b) in [
        (Layout::Lanes(1), 1.0, 1, 0.0),
        (Layout::Lanes(1), 0.01, 2, 0.0),
        (WHOLE, 1.0, 2, 1.0),
    ] {
        let mut harness = started(9999, json!({"sizes": [1, 2]}), &[A], layout);
        for segments in [1.0, 1.0, 2.0] {
            harness.answer(A, None, pace * (1.0 + segments));
        }
        harness.wait(0.01);
        assert_eq!(harness.held(A).len(), leases, "{layout:?} {pace}");
        assert!((last_fit(&harness.log).b - b).abs() < 1e-9);
    }
}

#[test]
fn there_is_a_forecast_before_there_is_a_fit() {
    let mut harness = started(1001, json!({"sizes": [1, 50]}), &[A], WHOLE);
    harness.answer(A, None, 0.1);
    harness.answer(A, None, 0.1);
    assert!(forecast(&harness.wait(1.0)).is_some_and(|end| (end - 100.0).abs() < 1.0));
}

#[test]
fn a_stop_cancels_every_lease_counts_what_is_done_and_starts_nothing() {
    let mut harness = mapping(json!({"duplicates": true}));
    let cancels = Vec::from_iter([A, B].into_iter().flat_map(|id| {
        harness
            .held(id)
            .into_iter()
            .map(move |lease| Action::Cancel(id, lease.id))
    }));
    assert_eq!(harness.feed(Event::Stop), cancels);
    let start = harness.held(A)[0].start;
    assert!(
        harness
            .answer(A, Some([1, 0, 0]), 0.01)
            .contains(&Action::Count(start..start + 1, Phase::Map))
    );
    assert_eq!(harness.wait(1.0), []);
    assert_eq!(harness.scheduler.standing(A).unwrap().0, Phase::Map);
}

#[test]
fn an_agent_that_drains_gives_back_its_share_at_once() {
    for rebalance in [true, false] {
        let mut harness = sampled_once(1_000_000, rebalance, 1e-3);
        let held = harness.held(A);
        let recalls = Vec::from_iter(held.iter().map(|lease| Action::Recall(A, lease.id)));
        assert_eq!(harness.feed(Event::Draining(A)), recalls);
        let (in_hand, actions) = (
            held.iter().map(|lease| lease.segments).sum(),
            harness.wait(0.002),
        );
        assert!(harness.scheduler.standing(A).unwrap().1 <= in_hand);
        let planned = plans(&actions)[0];
        assert!(planned.cause == Cause::Loss && matches!(planned.shares[..], [(B, 800_000..)]));
        harness.answer(A, None, 0.1);
        assert_eq!(harness.held(A).len(), held.len() - 1);
    }
}

#[test]
fn a_loss_brings_a_solve_at_once_but_only_one_is_under_way() {
    let mut harness = mapping(json!({}));
    assert_eq!(plans(&harness.log)[0].cause, Cause::Fitted);
    harness.feed(Event::Lost(A));
    assert_eq!(plans(&harness.wait(0.002))[0].cause, Cause::Loss);

    harness.is_solver_stuck = true;
    harness.start(&[(A, WHOLE)]);
    harness.feed(Event::Lost(A));
    assert_eq!(solves(&harness.wait(0.01)), 1);
    harness.start(&[(A, WHOLE)]);
    harness.feed(Event::Lost(A));
    assert_eq!(solves(&harness.wait(5.0)), 0);
}

#[test]
fn in_one_shot_an_agent_that_is_started_again_keeps_its_fit() {
    let mut harness = started(1000, json!({"rebalance": false, "sizes": [1]}), &[A], WHOLE);
    harness.reach_the_map(&[A], 0.25);
    harness.start(&[(A, WHOLE)]);
    assert!(fit_of(&harness, A).is_some_and(|fit| fit.a == 0.25));
}

#[test]
fn a_split_names_each_agent_once_and_a_steady_run_seldom_needs_another() {
    let mut harness = Harness::new(30_000, json!({"sizes": [1]}));
    harness.start(&[(A, Layout::Lanes(2)), (B, Layout::Lanes(1))]);
    for id in [A, A, A, A, B, B] {
        harness.answer(id, None, 0.125);
    }
    let actions = harness.wait(0.01);
    assert!(matches!(
        plans(&actions)[0].shares[..],
        [(A, 19_990..20_010), (B, 9990..10_010)]
    ));

    let mut harness = started(100_000, json!({}), &[A], WHOLE);
    harness.reach_the_map(&[A], 1e-3);
    while let Some(lease) = harness
        .held(A)
        .first()
        .filter(|_| !harness.scheduler.is_complete())
    {
        harness.answer(A, None, 1e-3 * lease.segments as f64);
        harness.wait(0.0);
    }
    assert!(harness.scheduler.is_complete() && plans(&harness.log).len() <= 2);
}

#[test]
fn a_split_gives_nothing_to_an_agent_that_has_changed_since_it_was_asked_for() {
    for drains in [false, true] {
        let (mut harness, request) = solving();
        harness.now += 0.01;
        match drains {
            true => drop(harness.feed(Event::Draining(A))),
            false => harness.start(&[(A, WHOLE)]),
        }
        let before = harness.scheduler.standing(A);
        harness.feed(Event::Solved(solve::solve(&request)));
        assert_eq!(harness.scheduler.standing(A), before);
    }
}

#[test]
fn one_shot_foresees_its_slowest_share_and_hands_nothing_on() {
    let mut harness = sampled_once(204, false, 0.125);
    harness.answer(B, None, 0.0);
    let end = forecast(&harness.wait(1.0)).unwrap();
    assert!((end - 13.0).abs() < 0.5, "{end}");
    harness.wait(100.0);
    assert!(harness.held(B).is_empty() && plans(&harness.log).len() == 1);
    assert!(
        !harness
            .log
            .iter()
            .any(|action| matches!(action, Action::Cancel(..)))
    );
}

#[test]
fn only_one_shot_waits_for_the_slowest_sampler_and_takes_samples_as_large_as_asked() {
    for (rebalance, next) in [(false, None), (true, Some(48))] {
        let mut harness = started(
            100,
            json!({"rebalance": rebalance, "sizes": [1, 80]}),
            &[A, B],
            WHOLE,
        );
        for id in [A, B] {
            harness.answer(id, None, 0.1);
        }
        harness.answer(A, None, 0.1);
        assert_eq!(harness.held(A).first().map(|lease| lease.segments), next);
        harness.answer(B, None, 0.1);
        let largest = harness.leases.iter().map(|held| held.1.segments).max();
        assert_eq!(largest, next.or(Some(80)));
    }
}

#[test]
fn with_nothing_left_to_sample_the_warm_up_gives_the_fit() {
    let mut harness = started(2, json!({}), &[A, B], WHOLE);
    assert_eq!(
        last_fit(&harness.answer(A, None, 0.5)),
        Fit { a: 0.5, b: 0.0 }
    );
}

#[test]
fn what_is_leased_during_a_solve_comes_out_of_its_share() {
    let (mut harness, request) = solving();
    let (before, done) = (harness.scheduler.counted.len(), harness.held(A)[0].segments);
    harness.answer(A, None, 0.01);
    harness.feed(Event::Solved(solve::solve(&request)));
    assert_eq!(
        harness.scheduler.standing(A).unwrap().1,
        100_000 - before - done
    );
}

#[test]
fn a_lane_that_runs_dry_takes_half_of_its_neighbours_share() {
    let mut harness = started(9999, json!({"sizes": [1]}), &[A], Layout::Lanes(2));
    for _ in 0..3 {
        harness.answer(A, None, 0.25);
    }
    harness.wait(0.01);
    harness.is_solver_stuck = true;
    harness.answer(A, None, 0.25);
    assert!(harness.held(A).iter().any(|lease| lease.lane == 1));
    assert_eq!(harness.scheduler.standing(A).unwrap().1, 9999 - 4);
}

#[test]
fn in_one_shot_a_loss_splits_all_that_is_not_leased_anew() {
    let ids = [A, B, C];
    let mut harness = started(3006, json!({"rebalance": false, "sizes": [1]}), &ids, WHOLE);
    for id in [ids, ids].concat() {
        harness.answer(id, None, 1.0);
    }
    harness.wait(0.01);
    harness.feed(Event::Lost(C));
    harness.wait(0.01);
    let [a, b] = [A, B].map(|id| harness.scheduler.standing(id).unwrap().1);
    assert!(a + b == 3000 && a.abs_diff(b) < 10, "{a} and {b}");
}

#[test]
fn a_lane_takes_from_its_neighbour_only_when_idle_on_the_map_and_never_in_one_shot() {
    let mut harness = started(9999, json!({"sizes": [1]}), &[A], Layout::Lanes(2));
    let answer_lane = |harness: &mut Harness, at| {
        let lease = *harness
            .held(A)
            .iter()
            .find(|lease| lease.lane == at)
            .unwrap();
        let reply = harness.reply(lease, [lease.segments, 0, 0], 0.01);
        harness.feed(Event::Answered(A, reply));
    };
    answer_lane(&mut harness, 0);
    answer_lane(&mut harness, 0);
    harness.wait(0.01);
    answer_lane(&mut harness, 1);
    assert_eq!(harness.lane(A, 1).share, 0);
    answer_lane(&mut harness, 1);
    harness.lane(A, 1).share = 0;
    answer_lane(&mut harness, 1);
    assert_eq!(
        (harness.lane(A, 1).share, harness.lane(A, 1).held.len()),
        (0, 1)
    );

    let keys = json!({"rebalance": false, "sizes": [1]});
    let mut harness = started(204, keys, &[A], Layout::Lanes(2));
    for _ in 0..4 {
        harness.answer(A, None, 1.0);
    }
    harness.wait(0.01);
    let share = harness.lane(A, 0).share;
    while !harness.lane(A, 1).held.is_empty() {
        answer_lane(&mut harness, 1);
    }
    assert!(share > 0 && harness.lane(A, 0).share == share);
}

#[test]
fn a_lane_that_found_nothing_to_sample_goes_on_with_its_neighbours_fit() {
    let mut harness = started(2, json!({}), &[A], Layout::Lanes(3));
    harness.answer(A, None, 0.1);
    harness.wait(0.01);
    let step = harness.lane(A, 0).step;
    assert_eq!(harness.lane(A, 2).step, step);
}

#[test]
fn the_part_that_was_done_teaches_the_speed_after_a_failure_or_a_recall() {
    for parts in [[1, 1, 0], [1, 0, 1]] {
        let mut harness = mapping(json!({}));
        let before = fit_of(&harness, A).unwrap();
        assert!(harness.held(A)[0].segments > 2);
        assert!(last_fit(&harness.answer(A, Some(parts), 1e-6)).a < before.a);
    }
}

#[test]
fn a_queued_lease_says_nothing_of_the_round_trip() {
    let mut harness = started(99, json!({"sizes": [1]}), &[A], WHOLE);
    for _ in 0..2 {
        harness.now += 0.25;
        harness.answer(A, None, 1.0);
    }
    harness.wait(0.01);
    assert_eq!(last_fit(&harness.answer(A, None, 1.0)).b, 0.25);
}
