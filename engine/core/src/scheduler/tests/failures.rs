//! The rules for segments that fail, one at a time.

use serde_json::json;

use super::fixtures::*;
use crate::dag::NodeId;
use crate::scheduler::*;

/// Has A's oldest lease bring its device down.
fn crash(harness: &mut Harness) -> Vec<Action> {
    let mut reply = harness.reply(harness.held(A)[0], [0, 1, 0], 0.1);
    reply.fatal = true;
    harness.feed(Event::Answered(A, reply))
}

fn is_retrying(harness: &Harness, id: AgentId) -> bool {
    harness.held(id).iter().any(|lease| lease.attempt > 1)
}

#[test]
fn what_brings_a_device_down_is_blamed_only_once_it_has_run_alone() {
    let mut harness = started(99, json!({"retries": 0}), &[A], WHOLE);
    harness.answer(A, None, 0.1);
    assert!(!crash(&mut harness).contains(&Action::GiveUp(1)));
    assert_eq!(
        (harness.held(A)[0].start, harness.held(A)[0].attempt),
        (1, 1)
    );
    assert!(crash(&mut harness).contains(&Action::GiveUp(1)));
}

#[test]
fn a_failure_needs_an_agent_to_vouch_for_it_or_eight_witnesses() {
    let ids = Vec::from_iter((0..12).map(AgentId));
    let mut harness = started(1, json!({"retries": 0}), &ids, WHOLE);
    for _ in 0..8 {
        harness.answer(harness.leases[0].0, FAILS, 0.1);
    }
    assert!(harness.scheduler.is_complete());

    // A has had no success, and B, which would be asked, is busy.
    let mut harness = started(99, json!({"retries": 0}), &[A, B], WHOLE);
    harness.answer(A, FAILS, 0.1);
    assert!(!harness.wait(30.0).contains(&Action::GiveUp(0)) && harness.held(A)[0].start != 0);
    harness.answer(A, None, 0.1);
    assert!(harness.wait(2.5).contains(&Action::GiveUp(0)));
}

#[test]
fn a_retry_waits_ten_seconds_for_an_agent_that_has_not_tried_it() {
    let mut harness = started(2, json!({}), &[A], WHOLE);
    harness.feed(Event::Started(B, NodeId(0), 0));
    harness.answer(A, None, 0.1);
    harness.answer(A, FAILS, 0.1);
    harness.wait(9.0);
    assert!(harness.held(A).is_empty());
    harness.wait(3.5);
    assert_eq!(
        (harness.held(A)[0].start, harness.held(A)[0].attempt),
        (1, 2)
    );
}

#[test]
fn after_three_failures_an_agent_waits_and_goes_if_all_three_succeed_elsewhere() {
    let mut harness = started(999, json!({}), &[A, B], WHOLE);
    for _ in 0..3 {
        harness.answer(A, FAILS, 0.1);
    }
    assert!(harness.held(A).is_empty());
    // B's own warm-up comes first.
    for _ in 0..3 {
        assert!(!harness.answer(B, None, 0.1).contains(&Action::Disable(A)));
    }
    assert!(harness.answer(B, None, 0.1).contains(&Action::Disable(A)));
}

#[test]
fn an_agent_on_a_streak_of_failures_no_longer_vouches() {
    let mut harness = started(999, json!({"retries": 0, "sizes": [1], }), &[A], WHOLE);
    harness.feed(Event::Started(B, NodeId(0), 0));
    harness.answer(A, None, 0.1);
    let gives_up = |_| {
        (harness.answer(A, FAILS, 0.1).iter()).any(|action| matches!(action, Action::GiveUp(_)))
    };
    assert_eq!([0; 4].map(gives_up), [true, true, true, false]);
}

#[test]
fn with_no_agent_left_nothing_is_given_up_that_nobody_has_vouched_for() {
    let mut harness = started(9, json!({"retries": 0}), &[A, B], WHOLE);
    harness.answer(A, FAILS, 0.1);
    harness.feed(Event::Lost(A));
    harness.feed(Event::Lost(B));
    assert!(!harness.wait(5.0).contains(&Action::GiveUp(0)));
}

#[test]
fn a_failure_costs_no_solve_and_teaches_no_speed() {
    let mut harness = mapping(json!({}));
    let (to_go, fit) = (
        harness.scheduler.standing(A).unwrap().1,
        fit_of(&harness, A),
    );
    harness.answer(A, FAILS, 1e-6);
    assert_eq!(harness.scheduler.standing(A).unwrap().1, to_go - 1);
    assert_eq!(fit_of(&harness, A), fit);
}

#[test]
fn the_rest_of_a_failed_lease_joins_the_share_only_if_it_came_from_there() {
    let mut harness = started(99, json!({"sizes": [8]}), &[A, B], WHOLE);
    harness.answer(A, None, 0.1);
    // So that no further sample uses the share up.
    harness.feed(Event::Draining(A));
    harness.answer(A, FAILS, 0.1);
    assert_eq!(harness.lane(A, 0).share, 0);

    // Half of a batch that failed is still under suspicion.
    let mut harness = mapping(json!({}));
    harness.answer(A, Some([0, 4, 0]), 0.01);
    harness.answer(A, None, 0.01);
    let (half, free) = (harness.held(A)[0], harness.scheduler.free.len());
    harness.answer(A, FAILS, 0.01);
    assert_eq!((half.segments, harness.scheduler.free.len()), (2, free));
}

#[test]
fn a_failure_in_a_raced_lease_is_taken_off_offer_and_adds_to_no_share() {
    let mut harness = mapping(json!({"duplicates": true}));
    let (held, share) = (harness.lane(A, 0).held[0].range(), harness.lane(A, 0).share);
    harness.lane(A, 0).held[0].owns = false;
    harness.scheduler.free.insert(held.clone());
    // Draining agents take no lease, so what is on offer stays there to be seen.
    harness.feed(Event::Draining(A));
    harness.feed(Event::Draining(B));
    harness.answer(A, FAILS, 0.01);
    assert!(
        !harness
            .scheduler
            .free
            .overlaps(&(held.start..held.start + 1))
    );
    assert!(share > 0 && harness.lane(A, 0).share == 0);
}

#[test]
fn a_waiting_retry_of_which_a_racer_has_done_a_part_is_plain_work_again() {
    let mut harness = mapping(json!({"duplicates": true}));
    let start = harness.held(A)[0].start;
    harness.answer(A, Some([0, 4, 0]), 0.01);
    harness.scheduler.counted.claim(start..start + 1);
    harness.answer(A, None, 0.01);
    assert_eq!(harness.held(A)[0].start, start + 2);
    assert!(harness.scheduler.free.overlaps(&(start + 1..start + 2)));
}

#[test]
fn a_lane_that_kept_itself_free_for_a_retry_goes_on_once_another_has_it() {
    let mut harness = mapping(json!({}));
    crash(&mut harness);
    harness.answer(B, None, 0.01);
    assert_eq!(harness.held(B).len(), 1);
    harness.answer(A, None, 0.01);
    assert_eq!(harness.held(B).len(), 2);
}

#[test]
fn one_segment_that_fails_thrice_on_an_agent_is_one_strike_against_it() {
    let mut harness = started(9, json!({"retries": 9}), &[A], WHOLE);
    for _ in 0..3 {
        harness.answer(A, FAILS, 0.1);
    }
    harness.start(&[(B, WHOLE)]);
    harness.answer(A, FAILS, 0.1);
    harness.answer(B, None, 0.1);
    assert!(is_retrying(&harness, B));
    assert!(!harness.answer(B, None, 0.1).contains(&Action::Disable(A)));
}

#[test]
fn a_retry_that_has_blamed_nobody_goes_to_whoever_is_free() {
    let mut harness = started(99, json!({}), &[A, B], WHOLE);
    harness.answer(A, FAILS, 0.1);
    let start = harness.held(A)[0].start;
    crash(&mut harness);
    assert_eq!(harness.held(A)[0].start, start);
}

#[test]
fn a_newcomer_and_a_veteran_with_one_failure_are_as_fit_for_a_retry_as_any() {
    let mut harness = started(3, json!({}), &[A, B], WHOLE);
    harness.answer(B, None, 0.1);
    harness.start(&[(C, WHOLE)]);
    harness.answer(A, FAILS, 0.1);
    assert!(is_retrying(&harness, C));

    let mut harness = started(4, json!({}), &[A, B, C], WHOLE);
    harness.answer(B, None, 0.1);
    harness.answer(B, FAILS, 0.1);
    harness.answer(A, FAILS, 0.1);
    assert!(is_retrying(&harness, B));
}

#[test]
fn a_suspect_works_again_at_the_first_verdict() {
    let others = [B, C, AgentId(3)];
    let mut harness = started(999, json!({}), &[&[A], &others[..]].concat(), WHOLE);
    for _ in 0..3 {
        harness.answer(A, FAILS, 0.1);
    }
    for id in others {
        harness.answer(id, None, 0.1);
    }
    assert!(harness.held(A).is_empty() && others.iter().all(|&id| is_retrying(&harness, id)));
    harness.answer(B, None, 0.1);
    assert!(!harness.held(A).is_empty());
}

#[test]
fn an_agent_is_no_suspect_if_it_succeeds_in_between_or_is_the_only_one() {
    let mut harness = started(999, json!({"sizes": [1, 1, 1, 1]}), &[A, B], WHOLE);
    for _ in 0..3 {
        harness.answer(A, None, 0.1);
        harness.answer(A, FAILS, 0.1);
    }
    assert!(!harness.held(A).is_empty());

    let mut harness = started(999, json!({}), &[A], Layout::Lanes(4));
    for _ in 0..3 {
        harness.answer(A, FAILS, 0.1);
    }
    // The fourth lane gives back its lease unbegun, while the others run the retries.
    harness.answer(A, Some([0; 3]), 0.0);
    assert!(!harness.lane(A, 3).held.is_empty());
}

#[test]
fn a_retry_waits_no_longer_for_an_agent_that_is_gone() {
    let mut harness = started(999, json!({}), &[A, B], WHOLE);
    harness.answer(A, None, 0.1);
    for _ in 0..3 {
        harness.answer(A, FAILS, 0.1);
    }
    assert!(harness.held(A).is_empty());
    harness.feed(Event::Lost(B));
    assert!(is_retrying(&harness, A));
}
