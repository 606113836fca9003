//! Lanes and failing segments, against a model of agents that work one segment at a time. The
//! simulator covers agents that share leases among their threads.

use std::collections::VecDeque;

use hetmr_schemas::plan::Plan;
use hetmr_schemas::protocol::agent::{Lease, LeaseId, Reply};
use rand::{Rng, SeedableRng};
use serde_json::json;

use crate::dag::NodeId;
use crate::scheduler::*;

/// An agent: how many lanes it has, the number of its model, and its speed.
type Rig = (u32, usize, f64);

#[derive(Default)]
struct Worker {
    queue: VecDeque<Lease>,
    /// When the segment in hand began, and when it will end.
    in_hand: Option<(f64, f64)>,
}

#[derive(Debug, Default)]
struct Outcome {
    seconds: f64,
    /// The agents on which each position was begun.
    begun: Vec<Vec<usize>>,
    counted: Vec<u64>,
    given_up: Vec<u64>,
    set_aside: Vec<usize>,
}

struct Model<'a> {
    rigs: &'a [Rig],
    cost: &'a dyn Fn(u64) -> f64,
    /// Whether this position fails on this agent.
    fails: &'a dyn Fn(u64, usize) -> bool,
    workers: Vec<Vec<Worker>>,
    events: VecDeque<Event>,
    outcome: Outcome,
}

fn run(
    segments: u64,
    rigs: &[Rig],
    (retries, rebalance): (u32, bool),
    cost: &dyn Fn(u64) -> f64,
    fails: &dyn Fn(u64, usize) -> bool,
) -> Outcome {
    let problem = json!({"kind": "command", "run": ["true"], "retries": retries});
    let mut plan = Plan::new("", serde_json::from_value(problem).unwrap());
    plan.solver.rebalance = rebalance;
    let (cut, block, duplicates) = (String::new(), 1, false);
    let shape = Shape {
        cut,
        segments,
        block,
        duplicates,
    };
    let mut scheduler = Scheduler::new(
        &plan,
        plan.stages().next().unwrap(),
        &shape,
        Coverage::default(),
        0.0,
    );
    let ids = || (0..rigs.len()).map(AgentId);
    let started = ids().map(|id| Event::Started(id, NodeId(0), rigs[id.0].1));
    let ready = ids().map(|id| Event::Ready(id, Layout::Lanes(rigs[id.0].0)));
    let mut model = Model {
        workers: (rigs
            .iter()
            .map(|rig| (0..rig.0).map(|_| Worker::default()).collect()))
        .collect(),
        events: started
            .chain([Event::Settled(NodeId(0))])
            .chain(ready)
            .collect(),
        outcome: Outcome {
            begun: vec![Vec::new(); segments as usize],
            ..Outcome::default()
        },
        rigs,
        cost,
        fails,
    };
    let mut beaten = 0.0;
    while !scheduler.is_complete() {
        let now = model.outcome.seconds;
        assert!(now < 1e4, "stuck: {:?}", model.outcome);
        match model.events.pop_front() {
            Some(event) => {
                (scheduler.handle(event, now).into_iter()).for_each(|action| model.act(action))
            }
            None if now >= beaten + 0.4 => {
                beaten = now;
                model.beat();
            }
            None => model.pass_time(scheduler.deadline().max(now)),
        }
    }
    let mut settled = [&model.outcome.counted[..], &model.outcome.given_up].concat();
    settled.sort_unstable();
    assert_eq!(settled, Vec::from_iter(0..segments));
    model.outcome.given_up.sort_unstable();
    model.outcome
}

impl Model<'_> {
    fn beat(&mut self) {
        for (agent, workers) in self.workers.iter().enumerate() {
            let holding = workers
                .iter()
                .flat_map(|worker| &worker.queue)
                .map(|lease| lease.id);
            self.events
                .push_back(Event::Heartbeat(AgentId(agent), holding.collect()));
        }
    }

    fn pass_time(&mut self, deadline: f64) {
        let mut ends = Vec::new();
        for (agent, workers) in self.workers.iter_mut().enumerate() {
            for (lane, worker) in workers.iter_mut().enumerate() {
                if let (None, Some(lease)) = (worker.in_hand, worker.queue.front()) {
                    let (now, fails) = (self.outcome.seconds, (self.fails)(lease.start, agent));
                    let cost = if fails {
                        1e-3
                    } else {
                        (self.cost)(lease.start)
                    };
                    worker.in_hand = Some((now, now + cost / self.rigs[agent].2));
                    self.outcome.begun[lease.start as usize].push(agent);
                }
                ends.extend(worker.in_hand.map(|(began, end)| (end, began, agent, lane)));
            }
        }
        let first = ends.into_iter().min_by(|x, y| x.0.total_cmp(&y.0));
        let Some((end, began, agent, lane)) = first.filter(|first| first.0 <= deadline) else {
            self.outcome.seconds = deadline;
            return self.events.push_back(Event::Tick);
        };
        self.outcome.seconds = end;
        self.workers[agent][lane].in_hand = None;
        let lease = self.workers[agent][lane].queue[0];
        let parts = match (self.fails)(lease.start, agent) {
            true => [0, 1, 0],
            false => [1, 0, lease.segments - 1],
        };
        self.answer(agent, lease, parts, end - began);
    }

    fn answer(
        &mut self,
        agent: usize,
        lease: Lease,
        [done, failed, left]: [u64; 3],
        busy_seconds: f64,
    ) {
        let queue = &mut self.workers[agent][lease.lane as usize].queue;
        for held in queue.iter_mut().filter(|held| held.id == lease.id) {
            (held.start, held.segments) = (held.start + done, left);
        }
        queue.retain(|held| held.segments > 0);
        let (lane, start, fatal) = (lease.lane, lease.start, false);
        let reply = Reply {
            lease: lease.id,
            lane,
            start,
            done,
            failed,
            fatal,
            left,
            busy_seconds,
        };
        self.events
            .push_back(Event::Answered(AgentId(agent), reply));
    }

    /// The lease, and whether a segment of it is in hand.
    fn find(&self, agent: usize, id: LeaseId) -> Option<(Lease, bool)> {
        self.workers[agent].iter().find_map(|worker| {
            let at = worker.queue.iter().position(|lease| lease.id == id)?;
            Some((worker.queue[at], at == 0 && worker.in_hand.is_some()))
        })
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Lease(id, lease) => self.workers[id.0][lease.lane as usize]
                .queue
                .push_back(lease),
            Action::Recall(id, lease) | Action::Cancel(id, lease) => {
                if let Some((lease, in_hand)) = self.find(id.0, lease) {
                    let spared = in_hand && matches!(action, Action::Recall(..));
                    if in_hand && !spared {
                        self.workers[id.0][lease.lane as usize].in_hand = None;
                    }
                    self.answer(id.0, lease, [0, 0, spared.into()], 0.0);
                }
            }
            Action::Solve(request) => self.events.push_back(Event::Solved(solve::solve(&request))),
            Action::Count(positions, _) => self.outcome.counted.extend(positions),
            Action::GiveUp(position) => self.outcome.given_up.push(position),
            Action::Disable(id) => {
                self.workers[id.0].fill_with(Worker::default);
                self.outcome.set_aside.push(id.0);
            }
            Action::Evict(id, reason) => panic!("{id:?} was evicted: {reason}"),
            _ => {}
        }
    }
}

const DEFAULTS: (u32, bool) = (1, true);

#[test]
fn every_lane_works_from_the_first_segment_to_the_last() {
    for rounds in [1, 2, 3, 10] {
        let outcome = run(
            16 * rounds,
            &[(16, 0, 1.0)],
            DEFAULTS,
            &|_| 60.0,
            &|_, _| false,
        );
        assert!(
            outcome.seconds < 60.0 * rounds as f64 + 5.0,
            "{rounds}: {}",
            outcome.seconds
        );
    }
}

#[test]
fn a_long_segment_is_never_killed_and_holds_up_no_other() {
    let cost = |position| if position % 97 == 50 { 30.0 } else { 0.05 };
    for rigs in [&[(4, 0, 1.0)][..], &[(2, 0, 1.0), (2, 0, 1.0)]] {
        let outcome = run(200, rigs, DEFAULTS, &cost, &|_, _| false);
        assert!(outcome.begun.iter().all(|agents| agents.len() == 1));
        assert!(outcome.seconds < 34.0, "{}", outcome.seconds);
    }
}

#[test]
fn a_far_slower_device_does_not_hold_up_the_end() {
    let alone = run(100, &[(1, 0, 1.0)], DEFAULTS, &|_| 1.0, &|_, _| false).seconds;
    let both = run(
        100,
        &[(1, 0, 1.0), (8, 1, 0.001)],
        DEFAULTS,
        &|_| 1.0,
        &|_, _| false,
    )
    .seconds;
    assert!(both <= 1.02 * alone, "{both} against {alone}");
}

#[test]
fn an_agent_that_fails_everything_is_set_aside_and_costs_no_segment() {
    for settings in [(0, true), (1, true), (0, false)] {
        let rigs = [(4, 0, 1.0), (1, 0, 1.0), (2, 0, 1.0)];
        let outcome = run(300, &rigs, settings, &|_| 0.1, &|_, agent| agent != 1);
        assert_eq!(
            (outcome.given_up.len(), outcome.set_aside.len()),
            (0, 2),
            "{settings:?}"
        );
        assert!(!outcome.set_aside.contains(&1));
    }
}

#[test]
fn a_retry_prefers_another_model_and_then_stops() {
    let rigs = [(1, 0, 1.0), (1, 0, 1.0), (1, 1, 1.0)];
    let outcome = run(400, &rigs, DEFAULTS, &|_| 0.1, &|position, _| {
        position % 50 == 30
    });
    assert_eq!(outcome.given_up, Vec::from_iter((30..400).step_by(50)));
    for position in outcome.given_up {
        let models: Vec<_> = outcome.begun[position as usize]
            .iter()
            .map(|&agent| rigs[agent].1)
            .collect();
        assert!(
            matches!(models[..], [0, 1] | [1, 0]),
            "{position}: {models:?}"
        );
    }
}

#[test]
fn whatever_the_fleet_just_the_segments_that_fail_everywhere_are_given_up() {
    for seed in 0..150 {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
        let rig = |_| {
            (
                rng.random_range(1..5),
                rng.random_range(0..2),
                rng.random_range(0.2..5.0),
            )
        };
        let rigs: Vec<Rig> = (0..=seed % 4).map(rig).collect();
        let (segments, part) = (
            rng.random_range(1..120),
            [0.0, 0.1, 0.6, 1.0][rng.random_range(0..4)],
        );
        let crashes: Vec<bool> = (0..segments).map(|_| rng.random_bool(part)).collect();
        let costs: Vec<f64> = (0..segments)
            .map(|_| 0.02 / rng.random_range(0.01..1.0))
            .collect();
        // The last of several agents may be broken too.
        let broken = (rigs.len() > 1 && rng.random_bool(0.3)).then(|| rigs.len() - 1);
        let fails = |position: u64, agent| crashes[position as usize] || Some(agent) == broken;
        let settings = (rng.random_range(0..3), rng.random_bool(0.8));
        let outcome = run(
            segments,
            &rigs,
            settings,
            &|position| costs[position as usize],
            &fails,
        );
        let crashing = (0..segments).filter(|&position| crashes[position as usize]);
        assert_eq!(outcome.given_up, Vec::from_iter(crashing), "seed {seed}");
        assert!(
            outcome.set_aside.iter().all(|&agent| Some(agent) == broken),
            "seed {seed}"
        );
    }
}
