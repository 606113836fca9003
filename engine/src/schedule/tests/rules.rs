//! The rules of `docs/scheduling.md`, one at a time.

use hetmr_schemas::run::{Fit, Sample};
use hetmr_schemas::wire::Reply;
use serde_json::{Value, json};

use super::stand::Stand;
use crate::dag::NodeId;
use crate::schedule::*;

const A: AgentId = AgentId(0);
const B: AgentId = AgentId(1);
const WHOLE: Layout = Layout::Together(1);
const FAILS: Option<[u64; 3]> = Some([0, 1, 0]);

fn started(segments: u64, keys: Value, ids: &[AgentId], layout: Layout) -> Stand {
    let mut stand = Stand::new(segments, keys);
    stand.start(&Vec::from_iter(ids.iter().map(|&id| (id, layout))));
    stand
}

/// A and B, each at work on the map at a millisecond a segment.
fn mapping(keys: Value) -> Stand {
    let mut stand = started(100_000, keys, &[A, B], WHOLE);
    stand.reach_the_map(&[A, B], 1e-3);
    stand
}

fn eviction(actions: &[Action]) -> Option<(AgentId, &'static str)> {
    actions.iter().find_map(|action| match action {
        Action::Evict(id, reason) => Some((*id, *reason)),
        _ => None,
    })
}

fn plans(actions: &[Action]) -> Vec<&Planned> {
    let planned = actions.iter().filter_map(|action| match action {
        Action::Planned(planned) => Some(planned),
        _ => None,
    });
    planned.collect()
}

fn last_fit(actions: &[Action]) -> Fit {
    let fit = actions.iter().rev().find_map(|action| match action {
        Action::Fitted(_, fit) => Some(*fit),
        _ => None,
    });
    fit.unwrap()
}

#[test]
fn with_nothing_left_the_reduce_is_open_and_nobody_gets_a_lease() {
    let mut stand = started(9, json!({"done": 9}), &[A], WHOLE);
    assert!(stand.scheduler.progress().open(Phase::Reduce).is_some());
    assert!(stand.log.is_empty() && stand.scheduler.standing(A).is_none());
}

#[test]
fn an_answer_beyond_its_lease_or_with_no_sound_time_costs_its_agent() {
    for (done, busy_seconds) in [(2, 0.1), (1, -0.1), (1, f64::NAN), (1, f64::INFINITY)] {
        let mut stand = started(9, json!({}), &[A], WHOLE);
        let reply = stand.reply(stand.held(A)[0], [done, 0, 0], busy_seconds);
        let actions = stand.feed(Event::Answered(A, reply));
        assert_eq!(actions, [Action::Evict(A, "its answer makes no sense")]);
    }
}

#[test]
fn samples_are_whole_leases_and_the_fit_has_the_round_trip() {
    let mut stand = started(99, json!({"sizes": [2, 4]}), &[A], WHOLE);
    for (parts, seconds) in [
        (None, 9.0),
        (None, 1.0),
        (Some([1, 0, 3]), 0.5),
        (None, 1.5),
    ] {
        stand.now += 0.25;
        stand.answer(A, parts, seconds);
    }
    let sampled = |segments, seconds| Action::Sampled(A, Sample { segments, seconds });
    assert!(stand.log.contains(&sampled(2, 1.0)) && stand.log.contains(&sampled(4, 2.0)));
    assert_eq!(last_fit(&stand.log), Fit { a: 0.5, b: 0.25 });
}

#[test]
fn lanes_have_no_fixed_cost_and_queue_no_lease_behind_a_long_segment() {
    for (layout, pace, leases, b) in [
        (Layout::Lanes(1), 1.0, 1, 0.0),
        (Layout::Lanes(1), 0.01, 2, 0.0),
        (WHOLE, 1.0, 2, 1.0),
    ] {
        let mut stand = started(9999, json!({"sizes": [1, 2]}), &[A], layout);
        for segments in [1.0, 1.0, 2.0] {
            stand.answer(A, None, pace * (1.0 + segments));
        }
        stand.wait(0.01);
        assert_eq!(stand.held(A).len(), leases, "{layout:?} {pace}");
        assert!((last_fit(&stand.log).b - b).abs() < 1e-9);
    }
}

#[test]
fn there_is_a_forecast_before_there_is_a_fit() {
    let mut stand = started(1001, json!({"sizes": [1, 50]}), &[A], WHOLE);
    stand.answer(A, None, 0.1);
    stand.answer(A, None, 0.1);
    let is_near =
        |action: &Action| matches!(action, Action::Forecast(end) if (end - 100.0).abs() < 1.0);
    assert!(stand.wait(0.5).iter().any(is_near));
}

#[test]
fn a_stop_cancels_every_lease_counts_what_is_done_and_starts_nothing() {
    let mut stand = mapping(json!({"duplicates": true}));
    let cancels = Vec::from_iter([A, B].into_iter().flat_map(|id| {
        stand
            .held(id)
            .into_iter()
            .map(move |lease| Action::Cancel(id, lease.id))
    }));
    assert_eq!(stand.feed(Event::Stop), cancels);
    let start = stand.held(A)[0].start;
    assert!(
        stand
            .answer(A, Some([1, 0, 0]), 0.01)
            .contains(&Action::Count(start..start + 1, Phase::Map))
    );
    assert_eq!(stand.wait(1.0), []);
    assert_eq!(stand.scheduler.standing(A).unwrap().0, Phase::Map);
}

#[test]
fn an_agent_that_drains_gives_back_its_share_at_once() {
    for rebalance in [true, false] {
        let mut stand = started(
            1_000_000,
            json!({"rebalance": rebalance, "sizes": [1]}),
            &[A, B],
            WHOLE,
        );
        for id in [A, B, A, B] {
            stand.answer(id, None, 1e-3);
        }
        stand.wait(0.01);
        let held = stand.held(A);
        let recalls = Vec::from_iter(held.iter().map(|lease| Action::Recall(A, lease.id)));
        assert_eq!(stand.feed(Event::Draining(A)), recalls);
        let (in_hand, actions) = (
            held.iter().map(|lease| lease.segments).sum(),
            stand.wait(0.002),
        );
        assert!(stand.scheduler.standing(A).unwrap().1 <= in_hand);
        let planned = plans(&actions)[0];
        assert!(planned.cause == Cause::Loss && matches!(planned.shares[..], [(B, 800_000..)]));
        stand.answer(A, None, 0.1);
        assert_eq!(stand.held(A).len(), held.len() - 1);
    }
}

#[test]
fn a_loss_brings_a_solve_at_once_but_only_one_is_under_way() {
    let mut stand = mapping(json!({}));
    assert_eq!(plans(&stand.log)[0].cause, Cause::Fitted);
    stand.feed(Event::Lost(A));
    assert_eq!(plans(&stand.wait(0.002))[0].cause, Cause::Loss);

    stand.is_solver_stuck = true;
    stand.start(&[(A, WHOLE)]);
    stand.feed(Event::Lost(A));
    let is_solve = |action: &&Action| matches!(action, Action::Solve(_));
    assert_eq!(stand.wait(5.0).iter().filter(is_solve).count(), 1);
}

#[test]
fn in_one_shot_an_agent_that_is_started_again_keeps_its_fit() {
    let mut stand = started(1000, json!({"rebalance": false, "sizes": [1]}), &[A], WHOLE);
    stand.reach_the_map(&[A], 0.25);
    stand.start(&[(A, WHOLE)]);
    assert!(
        stand.scheduler.agents[0]
            .as_ref()
            .unwrap()
            .fit()
            .is_some_and(|fit| fit.a == 0.25)
    );
}

#[test]
fn any_message_is_a_sign_of_life_and_an_old_heartbeat_strands_no_lease() {
    let mut stand = Stand::new(999, json!({}));
    stand.silent.push(A);
    stand.feed(Event::Started(A, NodeId(0), 0));
    stand.wait(9.0);
    stand.feed(Event::Ready(A, WHOLE));
    stand.wait(9.0);
    stand.answer(A, None, 0.0);
    for _ in 0..9 {
        stand.wait(9.0);
        stand.feed(Event::Alive(A));
    }
    assert!(
        !stand
            .log
            .iter()
            .any(|action| matches!(action, Action::Evict(..) | Action::Cancel(..)))
    );
    assert_eq!(
        eviction(&stand.wait(11.0)),
        Some((A, "it sent no heartbeat for 10 s"))
    );
}

#[test]
fn a_lease_that_four_heartbeats_omit_is_given_out_again() {
    let mut stand = started(999, json!({}), &[A], WHOLE);
    let lost = stand.leases.remove(0).1;
    stand.now += 9.0;
    for _ in 0..3 {
        assert_eq!(stand.feed(Event::Heartbeat(A, Vec::new())), []);
    }
    assert!(
        stand
            .feed(Event::Heartbeat(A, Vec::new()))
            .contains(&Action::Cancel(A, lost.id))
    );
    let again = stand.held(A)[0];
    assert_eq!(again.start, lost.start);
    // Heartbeats that were all on their way when it was issued say nothing of it.
    for _ in 0..9 {
        assert_eq!(stand.feed(Event::Heartbeat(A, Vec::new())), []);
    }
}

#[test]
fn an_idle_agent_races_a_lease_that_nobody_can_time_and_the_loser_is_cancelled() {
    let mut stand = started(2, json!({"duplicates": true}), &[A, B, AgentId(2)], WHOLE);
    let first = stand.held(A)[0];
    stand.wait(0.9);
    assert!(stand.held(AgentId(2)).is_empty());
    stand.wait(0.5);
    assert_eq!(stand.held(AgentId(2))[0].start, first.start);
    assert!(
        stand
            .answer(AgentId(2), None, 0.1)
            .contains(&Action::Cancel(A, first.id))
    );

    for keys in [json!({}), json!({"duplicates": true, "rebalance": false})] {
        let mut stand = started(1, keys, &[A, B], WHOLE);
        stand.wait(5.0);
        assert_eq!(stand.leases.len(), 1);
    }
}

#[test]
fn a_cancel_that_holds_up_the_end_must_be_answered_sooner() {
    for (duplicates, reason) in [
        (
            false,
            Some("it left a cancel unanswered while the run waited for it"),
        ),
        (true, None),
    ] {
        let mut stand = started(2000, json!({"duplicates": duplicates}), &[A, B], WHOLE);
        stand.reach_the_map(&[A, B], 1e-4);
        while !stand.scheduler.is_complete() {
            match stand.held(B).first() {
                Some(lease) => stand.answer(B, None, 1e-4 * lease.segments as f64),
                None => stand.wait(0.01),
            };
        }
        assert_eq!(eviction(&stand.log), reason.map(|reason| (A, reason)));
        assert!(stand.now < 1.5);
    }
}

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
fn a_split_names_each_agent_once_and_a_steady_run_seldom_needs_another() {
    let mut stand = Stand::new(30_000, json!({"sizes": [1]}));
    stand.start(&[(A, Layout::Lanes(2)), (B, Layout::Lanes(1))]);
    for id in [A, A, A, A, B, B] {
        stand.answer(id, None, 0.125);
    }
    let actions = stand.wait(0.01);
    assert!(matches!(
        plans(&actions)[0].shares[..],
        [(A, 19_990..20_010), (B, 9990..10_010)]
    ));

    let mut stand = started(100_000, json!({}), &[A], WHOLE);
    stand.reach_the_map(&[A], 1e-3);
    while let Some(lease) = stand
        .held(A)
        .first()
        .filter(|_| !stand.scheduler.is_complete())
    {
        stand.answer(A, None, 1e-3 * lease.segments as f64);
        stand.wait(0.0);
    }
    assert!(stand.scheduler.is_complete() && plans(&stand.log).len() <= 2);
}

#[test]
fn a_split_gives_nothing_to_an_agent_that_has_changed_since_it_was_asked_for() {
    for drains in [false, true] {
        let mut stand = mapping(json!({}));
        stand.is_solver_stuck = true;
        stand.feed(Event::Lost(B));
        let Some(Action::Solve(request)) = stand.wait(0.002).pop() else {
            panic!("no solve was asked for");
        };
        stand.now += 0.01;
        match drains {
            true => drop(stand.feed(Event::Draining(A))),
            false => stand.start(&[(A, WHOLE)]),
        }
        let before = stand.scheduler.standing(A);
        stand.feed(Event::Solved(solve::solve(&request)));
        assert_eq!(stand.scheduler.standing(A), before);
    }
}

#[test]
fn one_shot_foresees_its_slowest_share_and_hands_nothing_on() {
    let mut stand = started(
        204,
        json!({"rebalance": false, "sizes": [1]}),
        &[A, B],
        WHOLE,
    );
    for id in [A, B, A, B] {
        stand.answer(id, None, 0.125);
    }
    stand.wait(0.01);
    stand.answer(B, None, 0.0);
    let Some(Action::Forecast(end)) = stand.wait(1.0).pop() else {
        panic!("there is no forecast");
    };
    assert!((end - 13.0).abs() < 0.5, "{end}");
    stand.wait(100.0);
    assert!(stand.held(B).is_empty() && plans(&stand.log).len() == 1);
    assert!(
        !stand
            .log
            .iter()
            .any(|action| matches!(action, Action::Cancel(..)))
    );
}
