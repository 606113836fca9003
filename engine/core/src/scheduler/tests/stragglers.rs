//! What is done about a late lease, where a far quicker device stands ready to redo it.

use hetmr_schemas::run::Fit;
use serde_json::json;

use super::fixtures::*;
use crate::scheduler::solve::Offer;
use crate::scheduler::*;

/// Looks for stragglers beside a device that takes `pace` a segment. Gives the fate of each lease
/// of `id`.
fn judge(harness: &mut Harness, id: AgentId, pace: f64, slack_seconds: f64) -> Vec<&'static str> {
    let offer = Offer {
        fit: Fit { a: pace, b: 0.0 },
        wait_seconds: 0.0,
    };
    harness
        .scheduler
        .reassign_stragglers(&[offer], slack_seconds);
    let fate = |held: &lease::Held| match (held.cancelled_seconds, held.owns) {
        (Some(_), _) => "cancelled",
        (None, false) => "raced",
        (None, true) => "kept",
    };
    harness.lane(id, 0).held.iter().map(fate).collect()
}

fn fates(harness: &mut Harness) -> Vec<&'static str> {
    judge(harness, A, 1e-12, 0.0)
}

/// As if all had been taken from stragglers before.
fn contest_all(harness: &mut Harness) {
    let all = 0..harness.scheduler.segments;
    harness.scheduler.duplicated.insert(all);
}

#[test]
fn a_lease_that_is_late_by_less_than_the_slack_is_left_alone() {
    let mut harness = mapping(json!({}));
    assert_eq!(judge(&mut harness, A, 1e-12, 60.0), ["kept"; 2]);
    assert_eq!(fates(&mut harness), ["cancelled"; 2]);
}

#[test]
fn only_the_latest_leases_go_when_redoing_all_would_take_too_long() {
    // With nothing else to do, both agents' leases end after the rest.
    let mut harness = mapping(json!({}));
    let scheduler = &mut harness.scheduler;
    scheduler.free.give(u64::MAX, &mut scheduler.counted);
    let slow = &mut scheduler.agent(B).unwrap().fitter;
    slow.observe(1, 100.0, 1e-9);
    assert_eq!(judge(&mut harness, B, 1e-3, 0.0), ["cancelled"; 2]);
    assert!(harness.lane(A, 0).held.iter().all(|held| held.is_needed()));
}

#[test]
fn work_in_hand_that_is_late_a_second_time_is_raced_or_given_longer() {
    // Whether it may run twice, how long a second try gets, and how long A has been silent.
    for (duplicates, patience, silence, first) in [
        (true, 0.0, 0.0, "raced"),
        (true, 0.0, 5.0, "cancelled"),
        (false, 60.0, 0.0, "kept"),
        (false, 0.0, 0.0, "cancelled"),
    ] {
        let mut harness = mapping(json!({"duplicates": duplicates}));
        contest_all(&mut harness);
        harness.scheduler.limit_seconds = patience;
        harness.scheduler.agent(A).unwrap().heard_seconds -= silence;
        assert_eq!(fates(&mut harness), [first, "cancelled"]);
    }
}

#[test]
fn a_late_sample_is_cancelled_every_time() {
    let mut harness = started(99, json!({"duplicates": true, "sizes": [8]}), &[A], WHOLE);
    harness.answer(A, None, 0.1);
    harness.wait(0.1);
    contest_all(&mut harness);
    assert_eq!(fates(&mut harness), ["cancelled"]);
}

#[test]
fn a_lease_is_put_on_offer_once() {
    let mut harness = at_the_last_lease(json!({"duplicates": true, "sizes": [1]}));
    assert_eq!(fates(&mut harness), ["raced"]);
    assert_eq!(harness.scheduler.free.take(9), Some(2..3));
    fates(&mut harness);
    assert!(harness.scheduler.free.is_empty());
}

#[test]
fn before_any_fit_only_an_open_and_idle_agent_races_and_never_a_retry() {
    let twice = || json!({"duplicates": true});
    let mut harness = started(1, twice(), &[A], WHOLE);
    harness.feed(Event::Started(B, crate::dag::NodeId(0), 0));
    harness.wait(5.0);
    assert!(harness.scheduler.duplicated.is_empty());

    let mut harness = started(1, twice(), &[A, B, C], WHOLE);
    harness.answer(A, FAILS, 0.1);
    harness.wait(5.0);
    assert_eq!(harness.leases.len(), 1);

    let mut harness = started(2, twice(), &[A, B, C, AgentId(3)], WHOLE);
    harness.wait(1.9);
    let starts = harness.leases.iter().map(|held| held.1.start);
    assert!(starts.eq([0, 1, 0, 1]));
}
