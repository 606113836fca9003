//! The rules for silence and for late work, one at a time.

use serde_json::json;

use super::fixtures::*;
use crate::dag::NodeId;
use crate::scheduler::*;

#[test]
fn any_message_is_a_sign_of_life_and_an_old_heartbeat_strands_no_lease() {
    let mut harness = Harness::new(999, json!({}));
    harness.silent.push(A);
    harness.feed(Event::Started(A, NodeId(0), 0));
    harness.wait(9.0);
    harness.feed(Event::Ready(A, WHOLE));
    harness.wait(9.0);
    harness.answer(A, None, 0.0);
    for _ in 0..9 {
        harness.wait(9.0);
        harness.feed(Event::Alive(A));
    }
    assert!(
        !harness
            .log
            .iter()
            .any(|action| matches!(action, Action::Evict(..) | Action::Cancel(..)))
    );
    assert_eq!(
        eviction(&harness.wait(11.0)),
        Some((A, "it sent no heartbeat for 10 s"))
    );
}

#[test]
fn a_lease_that_four_heartbeats_omit_is_given_out_again() {
    let mut harness = started(999, json!({}), &[A], WHOLE);
    let lost = harness.leases.remove(0).1;
    harness.now += 9.0;
    for _ in 0..3 {
        assert_eq!(harness.feed(Event::Heartbeat(A, Vec::new())), []);
    }
    assert!(
        harness
            .feed(Event::Heartbeat(A, Vec::new()))
            .contains(&Action::Cancel(A, lost.id))
    );
    let again = harness.held(A)[0];
    assert_eq!(again.start, lost.start);
    // Heartbeats that were all on their way when it was issued say nothing of it.
    for _ in 0..9 {
        assert_eq!(harness.feed(Event::Heartbeat(A, Vec::new())), []);
    }
}

#[test]
fn an_idle_agent_races_a_lease_that_nobody_can_time_and_the_loser_is_cancelled() {
    let mut harness = started(2, json!({"duplicates": true}), &[A, B, C], WHOLE);
    let first = harness.held(A)[0];
    harness.wait(0.9);
    assert!(harness.held(C).is_empty());
    harness.wait(0.5);
    assert_eq!(harness.held(C)[0].start, first.start);
    assert!(
        harness
            .answer(C, None, 0.1)
            .contains(&Action::Cancel(A, first.id))
    );

    for keys in [json!({}), json!({"duplicates": true, "rebalance": false})] {
        let mut harness = started(1, keys, &[A, B], WHOLE);
        harness.wait(5.0);
        assert_eq!(harness.leases.len(), 1);
    }
}

#[test]
fn a_cancel_that_holds_up_the_end_must_be_answered_sooner() {
    for (duplicates, reason) in [
        (
            false,
            Some("it did not respond to a cancel while the run waited for it"),
        ),
        (true, None),
    ] {
        let mut harness = started(2000, json!({"duplicates": duplicates}), &[A, B], WHOLE);
        harness.reach_the_map(&[A, B], 1e-4);
        while !harness.scheduler.is_complete() {
            match harness.held(B).first() {
                Some(lease) => harness.answer(B, None, 1e-4 * lease.segments as f64),
                None => harness.wait(0.01),
            };
        }
        assert_eq!(eviction(&harness.log), reason.map(|reason| (A, reason)));
        assert!(harness.now < 1.5);
    }
}

#[test]
fn no_agent_is_blamed_for_the_engines_own_stall() {
    let mut harness = started(999, json!({}), &[A], WHOLE);
    harness.wait(0.5);
    harness.now += 60.0;
    for _ in 0..2 {
        assert_eq!(eviction(&harness.feed(Event::Tick)), None);
    }
    // It may be slower to wake than the engine was.
    harness.silent.push(A);
    assert_eq!(eviction(&harness.wait(5.0)), None);
    assert!(eviction(&harness.wait(6.0)).is_some());
}

#[test]
fn a_cancelled_lease_is_on_offer_at_once_only_if_it_may_run_twice() {
    for duplicates in [true, false] {
        let mut harness = mapping(json!({"duplicates": duplicates}));
        let (free, held) = (harness.scheduler.free.len(), harness.held(A));
        harness.scheduler.cancel_where(A, |_| true);
        let leased: u64 = held.iter().map(|lease| lease.segments).sum();
        assert_eq!(
            harness.scheduler.free.len(),
            free + leased * u64::from(duplicates)
        );
        let agent = harness.scheduler.agents[0].as_ref().unwrap();
        assert!(
            agent
                .held()
                .all(|held| !held.is_needed() && held.owns != duplicates)
        );
    }
}

#[test]
fn a_lease_that_was_cut_short_tells_only_of_a_device_that_has_slowed() {
    for (done, seconds, has_slowed) in [(0, 1e-4, false), (0, 50.0, true), (1, 50.0, true)] {
        let mut harness = mapping(json!({}));
        let slope = |harness: &Harness| fit_of(harness, A).unwrap().a;
        let (before, asked) = (slope(&harness), harness.held(A)[0].segments);
        harness.answer(A, Some([done, 0, 0]), seconds);
        let pace = seconds / if done > 0 { done } else { asked } as f64;
        let expected = if has_slowed { pace } else { before };
        assert!(
            (slope(&harness) / expected - 1.0).abs() < 0.01,
            "{} for {expected}",
            slope(&harness)
        );
    }
}

/// B has answered all that it could, while A, whose pace is given, is in a long segment.
fn lanes_at_the_tail(duplicates: bool, pace: f64) -> Harness {
    let keys = json!({"duplicates": duplicates, "sizes": [1]});
    let mut harness = started(400, keys, &[A, B], Layout::Lanes(1));
    for (id, seconds) in [(A, pace), (A, pace), (B, 0.125), (B, 0.125)] {
        harness.answer(id, None, seconds);
    }
    harness.wait(0.01);
    let first = harness.held(A)[0];
    let reply = harness.reply(first, [0, 0, 1], 0.0);
    harness.feed(Event::Answered(A, reply));
    harness
}

/// Lets B work until A's lease is cancelled, the run ends, or two minutes have passed.
fn outlast(harness: &mut Harness) {
    while cancels(&harness.log) == 0 && !harness.scheduler.is_complete() && harness.now < 120.0 {
        if let Some(&lease) = harness.held(B).first() {
            harness.answer(B, Some([1, 0, lease.segments - 1]), 0.125);
        }
        harness.wait(if harness.held(B).is_empty() { 0.1 } else { 0.0 });
    }
}

#[test]
fn a_silent_lane_is_cancelled_at_once_and_a_lone_agent_never() {
    let mut harness = lanes_at_the_tail(false, 0.125);
    harness.silent.push(A);
    harness
        .scheduler
        .free
        .give(390, &mut harness.scheduler.counted);
    outlast(&mut harness);
    assert!(cancels(&harness.log) > 0 && eviction(&harness.log).is_none());

    let mut harness = lanes_at_the_tail(true, 0.125);
    harness.feed(Event::Lost(B));
    harness.wait(200.0);
    assert_eq!(cancels(&harness.log), 0);
    assert!(harness.scheduler.duplicated.is_empty());
}

#[test]
fn a_cancel_that_holds_up_nothing_gets_two_seconds() {
    for duplicates in [true, false] {
        let mut harness = mapping(json!({"duplicates": duplicates}));
        if duplicates {
            // With nothing left to hand out, it would hold up the end but for the duplicates.
            harness.feed(Event::Lost(B));
            harness
                .scheduler
                .free
                .give(u64::MAX, &mut harness.scheduler.counted);
        }
        harness.scheduler.cancel_where(A, |_| true);
        assert_eq!(eviction(&harness.wait(1.9)), None);
        assert_eq!(
            eviction(&harness.wait(0.5)),
            Some((A, "it did not respond to a cancel for 2 s"))
        );
    }
}

#[test]
fn a_lone_late_segment_is_raced_once_and_not_cancelled() {
    let mut harness = started(3, json!({"duplicates": true}), &[A, B], WHOLE);
    harness.answer(B, None, 0.1);
    harness.answer(B, None, 0.1);
    harness.wait(1.0);
    assert_eq!((harness.held(B)[0].start, cancels(&harness.log)), (0, 0));
    // The racer owns it now, so the loss of the other puts nothing on offer.
    harness.feed(Event::Lost(A));
    assert!(harness.scheduler.free.is_empty());
}

#[test]
fn a_retry_is_never_raced_or_cancelled_however_late() {
    for layout in [WHOLE, Layout::Lanes(1)] {
        let mut harness = started(3, json!({"duplicates": true}), &[A, B], layout);
        harness.answer(A, None, 0.01);
        harness.answer(A, FAILS, 0.01);
        harness.answer(B, None, 0.01);
        harness.wait(60.0);
        assert!(matches!(harness.leases[..], [(B, lease)] if lease.attempt == 2));
        assert_eq!(cancels(&harness.log), 0);
    }
}

#[test]
fn the_loser_of_a_race_holds_up_nothing() {
    let mut harness = started(2, json!({"duplicates": true}), &[A, B, C], WHOLE);
    harness.wait(1.4);
    assert_eq!(cancels(&harness.answer(C, None, 0.1)), 1);
    assert_eq!(eviction(&harness.wait(1.0)), None);
}

#[test]
fn a_program_gets_no_moment_to_die_if_its_agent_is_silent() {
    let mut harness = started(1, json!({}), &[A], Layout::Lanes(1));
    harness.silent.push(A);
    harness.wait(3.0);
    harness.scheduler.cancel_where(A, |_| true);
    assert!(eviction(&harness.wait(1.0)).is_some());
}

#[test]
fn an_idle_agent_takes_up_at_once_what_another_has_lost_or_given_back() {
    let mut harness = started(1, json!({}), &[A, B], WHOLE);
    harness.feed(Event::Lost(A));
    assert_eq!(harness.held(B).len(), 1);

    let mut harness = started(1, json!({}), &[A, B], WHOLE);
    harness.feed(Event::Draining(A));
    harness.answer(A, Some([0; 3]), 0.0);
    assert_eq!(harness.held(B).len(), 1);
}

#[test]
fn a_sampler_that_was_cut_short_stands_back_only_for_mappers_and_only_for_a_while() {
    for has_mapper in [false, true] {
        let mut harness = started(1_000_000, json!({"sizes": [1]}), &[A, B], WHOLE);
        if has_mapper {
            harness.reach_the_map(&[B], 1.0);
        }
        harness.answer(A, None, 0.1);
        harness.answer(A, Some([0; 3]), 0.1);
        assert_eq!(harness.held(A).is_empty(), has_mapper);
        harness.wait(1.5 * harness.now);
        // With no fit yet, it must sample again.
        assert_eq!(harness.scheduler.standing(A), Some((Phase::Sample, 1)));
    }
}

#[test]
fn a_lease_is_cancelled_once() {
    let mut harness = mapping(json!({}));
    assert_eq!([0; 2].map(|_| cancels(&harness.feed(Event::Stop))), [4, 0]);
}

#[test]
fn a_queued_leases_time_starts_when_work_on_the_one_before_ends() {
    // A lease that was given back unbegun was no work.
    for (parts, seconds, has_just_begun) in [(None, 5.0, true), (Some([0; 3]), 0.0, false)] {
        let mut harness = mapping(json!({}));
        harness.now += 1.0;
        harness.answer(A, parts, seconds);
        let (now, lane) = (harness.now, harness.lane(A, 0));
        assert_eq!(lane.spent_on(&lane.held[0], now) == 0.0, has_just_begun);
    }
}
