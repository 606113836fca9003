//! The rules for segments that fail, one at a time.

use hetmr_schemas::wire::Reply;
use serde_json::json;

use super::scenes::*;
use crate::dag::NodeId;
use crate::schedule::*;

#[test]
fn what_brings_a_device_down_is_blamed_only_once_it_has_run_alone() {
    let mut stand = started(99, json!({"retries": 0}), &[A], WHOLE);
    stand.answer(A, None, 0.1);
    let crash = |stand: &mut Stand| {
        let reply = stand.reply(stand.held(A)[0], [0, 1, 0], 0.1);
        stand.feed(Event::Answered(
            A,
            Reply {
                fatal: true,
                ..reply
            },
        ))
    };
    assert!(!crash(&mut stand).contains(&Action::GiveUp(1)));
    assert_eq!((stand.held(A)[0].start, stand.held(A)[0].attempt), (1, 1));
    assert!(crash(&mut stand).contains(&Action::GiveUp(1)));
}

#[test]
fn a_failure_needs_an_agent_to_vouch_for_it_or_eight_witnesses() {
    let ids = Vec::from_iter((0..12).map(AgentId));
    let mut stand = started(1, json!({"retries": 0}), &ids, WHOLE);
    for _ in 0..8 {
        stand.answer(stand.leases[0].0, FAILS, 0.1);
    }
    assert!(stand.scheduler.is_complete());

    // A has had no success, and B, which would be asked, is busy.
    let mut stand = started(99, json!({"retries": 0}), &[A, B], WHOLE);
    stand.answer(A, FAILS, 0.1);
    assert!(!stand.wait(30.0).contains(&Action::GiveUp(0)) && stand.held(A)[0].start != 0);
    stand.answer(A, None, 0.1);
    assert!(stand.wait(2.5).contains(&Action::GiveUp(0)));
}

#[test]
fn a_retry_waits_ten_seconds_for_an_agent_that_has_not_tried_it() {
    let mut stand = started(2, json!({}), &[A], WHOLE);
    stand.feed(Event::Started(B, NodeId(0), 0));
    stand.answer(A, None, 0.1);
    stand.answer(A, FAILS, 0.1);
    stand.wait(9.0);
    assert!(stand.held(A).is_empty());
    stand.wait(3.5);
    assert_eq!((stand.held(A)[0].start, stand.held(A)[0].attempt), (1, 2));
}

#[test]
fn after_three_failures_an_agent_waits_and_goes_if_all_three_succeed_elsewhere() {
    let mut stand = started(999, json!({}), &[A, B], WHOLE);
    for _ in 0..3 {
        stand.answer(A, FAILS, 0.1);
    }
    assert!(stand.held(A).is_empty());
    // B's own warm-up comes first.
    for _ in 0..3 {
        assert!(!stand.answer(B, None, 0.1).contains(&Action::SetAside(A)));
    }
    assert!(stand.answer(B, None, 0.1).contains(&Action::SetAside(A)));
}

#[test]
fn an_agent_on_a_streak_of_failures_no_longer_vouches() {
    let mut stand = started(999, json!({"retries": 0, "sizes": [1], }), &[A], WHOLE);
    stand.feed(Event::Started(B, NodeId(0), 0));
    stand.answer(A, None, 0.1);
    let gives_up =
        |_| (stand.answer(A, FAILS, 0.1).iter()).any(|action| matches!(action, Action::GiveUp(_)));
    assert_eq!([0; 4].map(gives_up), [true, true, true, false]);
}

#[test]
fn with_no_agent_left_nothing_is_given_up_that_nobody_has_vouched_for() {
    let mut stand = started(9, json!({"retries": 0}), &[A, B], WHOLE);
    stand.answer(A, FAILS, 0.1);
    stand.feed(Event::Lost(A));
    stand.feed(Event::Lost(B));
    assert!(!stand.wait(5.0).contains(&Action::GiveUp(0)));
}

#[test]
fn a_failure_costs_no_solve_and_teaches_no_speed() {
    let mut stand = mapping(json!({}));
    let (to_go, fit) = (stand.scheduler.standing(A).unwrap().1, fit_of(&stand, A));
    stand.answer(A, FAILS, 1e-6);
    assert_eq!(stand.scheduler.standing(A).unwrap().1, to_go - 1);
    assert_eq!(fit_of(&stand, A), fit);
}
