//! What is done about a late lease, where a far quicker device stands ready to redo it.

use hetmr_schemas::run::Fit;
use serde_json::json;

use super::scenes::*;
use crate::schedule::solve::Offer;
use crate::schedule::*;

/// Looks for stragglers beside a device that takes `pace` a segment. Gives the fate of each lease
/// of `id`.
fn judge(stand: &mut Stand, id: AgentId, pace: f64, slack_seconds: f64) -> Vec<&'static str> {
    let offer = Offer {
        fit: Fit { a: pace, b: 0.0 },
        wait_seconds: 0.0,
    };
    stand.scheduler.hand_on_stragglers(&[offer], slack_seconds);
    let fate = |held: &lease::Held| match (held.cancelled_seconds, held.owns) {
        (Some(_), _) => "cancelled",
        (None, false) => "raced",
        (None, true) => "kept",
    };
    stand.lane(id, 0).held.iter().map(fate).collect()
}

fn fates(stand: &mut Stand) -> Vec<&'static str> {
    judge(stand, A, 1e-12, 0.0)
}

/// As if all had been taken from stragglers before.
fn contest_all(stand: &mut Stand) {
    let all = 0..stand.scheduler.segments;
    stand.scheduler.contested.insert(all);
}

#[test]
fn a_lease_that_is_late_by_less_than_the_slack_is_left_alone() {
    let mut stand = mapping(json!({}));
    assert_eq!(judge(&mut stand, A, 1e-12, 60.0), ["kept"; 2]);
    assert_eq!(fates(&mut stand), ["cancelled"; 2]);
}

#[test]
fn only_the_latest_leases_go_when_redoing_all_would_take_too_long() {
    // With nothing else to do, both agents' leases end after the rest.
    let mut stand = mapping(json!({}));
    let scheduler = &mut stand.scheduler;
    scheduler.free.give(u64::MAX, &mut scheduler.counted);
    let slow = &mut scheduler.agent(B).unwrap().fitter;
    slow.observe(1, 100.0, 1e-9);
    assert_eq!(judge(&mut stand, B, 1e-3, 0.0), ["cancelled"; 2]);
    assert!(stand.lane(A, 0).held.iter().all(|held| held.is_needed()));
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
        let mut stand = mapping(json!({"duplicates": duplicates}));
        contest_all(&mut stand);
        stand.scheduler.patience_seconds = patience;
        stand.scheduler.agent(A).unwrap().heard_seconds -= silence;
        assert_eq!(fates(&mut stand), [first, "cancelled"]);
    }
}

#[test]
fn a_late_sample_is_cancelled_every_time() {
    let mut stand = started(99, json!({"duplicates": true, "sizes": [8]}), &[A], WHOLE);
    stand.answer(A, None, 0.1);
    stand.wait(0.1);
    contest_all(&mut stand);
    assert_eq!(fates(&mut stand), ["cancelled"]);
}

#[test]
fn a_lease_is_put_on_offer_once() {
    let mut stand = at_the_last_lease(json!({"duplicates": true, "sizes": [1]}));
    assert_eq!(fates(&mut stand), ["raced"]);
    assert_eq!(stand.scheduler.free.take(9), Some(2..3));
    fates(&mut stand);
    assert!(stand.scheduler.free.is_empty());
}

#[test]
fn a_program_that_was_recalled_is_raced_or_killed_only_if_that_could_help() {
    const QUICKER: f64 = 1e-3;
    // A takes 10 s a segment. Whether B has been timed, the other pace, whether the segment may
    // run twice, and whether it was late before.
    for (has_rival, pace, duplicates, is_again, fate) in [
        (false, QUICKER, true, false, "kept"),
        (true, QUICKER, true, true, "raced"),
        (true, 6.0, true, true, "kept"),
        (true, QUICKER, false, false, "cancelled"),
        (true, QUICKER, false, true, "kept"),
    ] {
        let keys = json!({"duplicates": duplicates, "sizes": [1]});
        let mut stand = started(3, keys, &[A], Layout::Lanes(1));
        stand.answer(A, None, 10.0);
        stand.answer(A, None, 10.0);
        stand.wait(60.0);
        stand.start(&[(B, Layout::Lanes(1))]);
        if has_rival {
            let rival = &mut stand.scheduler.agent(B).unwrap().fitter;
            rival.observe(1, pace, f64::INFINITY);
        }
        if is_again {
            contest_all(&mut stand);
        }
        stand.lane(A, 0).held[0].recalled = true;
        assert_eq!(judge(&mut stand, A, pace, 0.0), [fate], "{pace} {is_again}");
    }
}

#[test]
fn before_any_fit_only_an_open_and_idle_agent_races_and_never_a_retry() {
    let twice = || json!({"duplicates": true});
    let mut stand = started(1, twice(), &[A], WHOLE);
    stand.feed(Event::Started(B, crate::dag::NodeId(0), 0));
    stand.wait(5.0);
    assert!(stand.scheduler.contested.is_empty());

    let mut stand = started(1, twice(), &[A, B, C], WHOLE);
    stand.answer(A, FAILS, 0.1);
    stand.wait(5.0);
    assert_eq!(stand.leases.len(), 1);

    let mut stand = started(2, twice(), &[A, B, C, AgentId(3)], WHOLE);
    stand.wait(1.9);
    let starts = stand.leases.iter().map(|held| held.1.start);
    assert!(starts.eq([0, 1, 0, 1]));
}
