//! What the tests of single rules start from, and look for.

use hetmr_schemas::run::Fit;
use serde_json::{Value, json};

pub use super::harness::Harness;
use crate::scheduler::*;

pub const A: AgentId = AgentId(0);
pub const B: AgentId = AgentId(1);
pub const C: AgentId = AgentId(2);
pub const WHOLE: Layout = Layout::Together(1);
pub const FAILS: Option<[u64; 3]> = Some([0, 1, 0]);

pub fn started(segments: u64, keys: Value, ids: &[AgentId], layout: Layout) -> Harness {
    let mut harness = Harness::new(segments, keys);
    harness.start(&Vec::from_iter(ids.iter().map(|&id| (id, layout))));
    harness
}

/// A and B, each at work on the map at a millisecond a segment.
pub fn mapping(keys: Value) -> Harness {
    let mut harness = started(100_000, keys, &[A, B], WHOLE);
    harness.reach_the_map(&[A, B], 1e-3);
    harness
}

/// A and B, at `pace` seconds a segment, after one sample each and the first solve.
pub fn sampled_once(segments: u64, rebalance: bool, pace: f64) -> Harness {
    let keys = json!({"rebalance": rebalance, "sizes": [1]});
    let mut harness = started(segments, keys, &[A, B], WHOLE);
    for id in [A, B, A, B] {
        harness.answer(id, None, pace);
    }
    harness.wait(0.01);
    harness
}

/// A on the map, and the solve for the loss of B, which has yet to be answered.
pub fn solving() -> (Harness, solve::Request) {
    let mut harness = mapping(json!({}));
    harness.is_solver_stuck = true;
    harness.feed(Event::Lost(B));
    let Some(Action::Solve(request)) = harness.wait(0.002).pop() else {
        panic!("no solve was asked for");
    };
    (harness, request)
}

pub fn fit_of(harness: &Harness, id: AgentId) -> Option<Fit> {
    harness.scheduler.agents[id.0].as_ref().unwrap().fit()
}

pub fn eviction(actions: &[Action]) -> Option<(AgentId, &'static str)> {
    actions.iter().find_map(|action| match action {
        Action::Evict(id, reason) => Some((*id, *reason)),
        _ => None,
    })
}

pub fn plans(actions: &[Action]) -> Vec<&Planned> {
    let planned = actions.iter().filter_map(|action| match action {
        Action::Planned(planned) => Some(planned),
        _ => None,
    });
    planned.collect()
}

pub fn last_fit(actions: &[Action]) -> Fit {
    let fit = actions.iter().rev().find_map(|action| match action {
        Action::Fitted(_, fit) => Some(*fit),
        _ => None,
    });
    fit.unwrap()
}

pub fn cancels(actions: &[Action]) -> usize {
    let is_cancel = |action: &&Action| matches!(action, Action::Cancel(..));
    actions.iter().filter(is_cancel).count()
}

pub fn solves(actions: &[Action]) -> usize {
    let is_solve = |action: &&Action| matches!(action, Action::Solve(_));
    actions.iter().filter(is_solve).count()
}

pub fn forecast(actions: &[Action]) -> Option<f64> {
    actions.iter().rev().find_map(|action| match action {
        Action::Forecast(it) => Some(it.finish_seconds),
        _ => None,
    })
}

/// A, with nothing on offer, in a lease that has ten seconds to go, twenty seconds into the run.
pub fn at_the_last_lease(keys: Value) -> Harness {
    let mut harness = started(3, keys, &[A], WHOLE);
    harness.answer(A, None, 10.0);
    harness.answer(A, None, 10.0);
    harness.wait(0.01);
    harness
}
