//! The rules for long segments on lanes, one at a time.

use serde_json::{Value, json};

use super::fixtures::*;
use crate::scheduler::*;

const ONE: Layout = Layout::Lanes(1);

fn kills(actions: &[Action]) -> Vec<Kill> {
    let kills = actions.iter().filter_map(|action| match action {
        Action::Killed(kill) => Some(*kill),
        _ => None,
    });
    kills.collect()
}

/// Has `id` do a segment in `seconds`, with heartbeats meanwhile.
fn finish(harness: &mut Harness, id: AgentId, seconds: f64) {
    harness.wait(seconds);
    let reply = harness.reply(harness.held(id)[0], [1, 0, 0], seconds);
    harness.feed(Event::Answered(id, reply));
    harness.wait(0.01);
}

/// A's four lanes are still at their first segments, and B has done the other twenty.
fn outrun(keys: Value) -> Harness {
    let mut harness = Harness::new(24, keys);
    harness.start(&[(A, Layout::Lanes(4)), (B, ONE)]);
    (0..20).for_each(|_| finish(&mut harness, B, 1.0));
    harness
}

#[test]
fn a_killed_segment_is_told_of_and_goes_to_the_lane_that_it_was_killed_for() {
    let mut harness = outrun(json!({"alike": false}));
    let [kill] = kills(&harness.log)[..] else {
        panic!("{:?}", kills(&harness.log));
    };
    assert!(matches!(kill.reason, KillReason::Faster(B, times) if times > 20.0));
    assert!(kill.segment.agent == A && kill.segment.seconds > 20.0);
    // One idle lane has one segment killed, however long that takes to die.
    assert_eq!(cancels(&harness.wait(1.5)), 0);
    let position = kill.segment.position;
    let killed = harness.held(A).into_iter().find(|it| it.start == position);
    let reply = harness.reply(killed.unwrap(), [0; 3], 21.0);
    harness.feed(Event::Answered(A, reply));
    assert_eq!(
        (harness.held(A).len(), harness.held(B)[0].start),
        (3, position)
    );
}

#[test]
fn a_segment_that_was_killed_for_a_lost_lane_is_free_again() {
    let mut harness = outrun(json!({"alike": false}));
    let position = kills(&harness.log)[0].segment.position;
    harness.feed(Event::Lost(B));
    let killed = harness.held(A).into_iter().find(|it| it.start == position);
    let reply = harness.reply(killed.unwrap(), [0; 3], 21.0);
    harness.feed(Event::Answered(A, reply));
    harness.wait(1.0);
    assert_eq!(harness.held(A).len(), 4);
}

#[test]
fn nothing_is_killed_for_a_device_of_the_same_kind_but_the_long_segment_is_named() {
    let mut harness = outrun(json!({}));
    harness.wait(600.0);
    assert_eq!(cancels(&harness.log), 0);
    let overdue = harness.scheduler.overdue().unwrap();
    assert!(overdue.agent == A && overdue.seconds > 600.0);
}

#[test]
fn a_segment_that_may_run_twice_is_raced_and_the_loser_is_told_of() {
    let mut harness = outrun(json!({"duplicates": true}));
    assert_eq!((cancels(&harness.log), harness.held(B).len()), (0, 1));
    finish(&mut harness, B, 1.0);
    assert_eq!(kills(&harness.log)[0].reason, KillReason::Overtaken);
}

#[test]
fn a_slow_lane_gets_no_segment_that_the_others_would_end_sooner() {
    for (segments, is_given) in [(14, false), (40, true)] {
        let mut harness = started(segments, json!({"alike": false}), &[A, B], ONE);
        (0..10).for_each(|_| finish(&mut harness, B, 1.0));
        let reply = harness.reply(harness.held(A)[0], [1, 0, 0], 10.0);
        harness.feed(Event::Answered(A, reply));
        harness.wait(0.5);
        assert_eq!(harness.held(A).len(), usize::from(is_given));
    }
}

#[test]
fn the_dearest_go_first_but_unlike_devices_are_timed_on_the_cheapest() {
    let costs = [3.0, 9.0, 1.0, 7.0, 2.0, 5.0];
    let first_two = |alike: bool| {
        let mut harness = Harness::new(6, json!({"alike": alike}));
        harness.scheduler.set_costs(costs.into());
        harness.start(&[(A, ONE), (B, ONE)]);
        let first = [A, B].map(|id| costs[harness.held(id)[0].start as usize]);
        finish(&mut harness, A, 0.1);
        (first, costs[harness.held(A)[0].start as usize])
    };
    assert_eq!(first_two(true), ([9.0, 7.0], 5.0));
    assert_eq!(first_two(false), ([1.0, 2.0], 7.0));
}

#[test]
fn there_is_no_forecast_before_a_segment_ends_or_while_a_device_is_opening() {
    let mut harness = started(30, json!({}), &[A], ONE);
    assert_eq!(forecast(&harness.wait(20.0)), None);

    let mut harness = started(1_000_000, json!({}), &[A], WHOLE);
    harness.feed(Event::Started(B, crate::dag::NodeId(0), 1));
    harness.reach_the_map(&[A], 1e-3);
    assert_eq!(forecast(&harness.work(1e-3, 3.0)), None);
    harness.feed(Event::Lost(B));
    assert!(forecast(&harness.work(1e-3, 1.0)).is_some());
}

#[test]
fn the_start_of_a_persistent_worker_is_not_taken_for_the_time_of_its_segments() {
    let mut harness = started(100, json!({"persistent": true}), &[A], Layout::Lanes(2));
    finish(&mut harness, A, 30.0);
    finish(&mut harness, A, 0.5);
    assert_eq!(forecast(&harness.log), None);
    finish(&mut harness, A, 0.5);
    harness.wait(1.0);
    let left = forecast(&harness.log).unwrap() - harness.now;
    assert!((15.0..80.0).contains(&left), "{left}");
}
