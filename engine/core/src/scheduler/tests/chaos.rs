//! Agents that do anything which the protocol allows, in any order.

use hetmr_schemas::protocol::agent::Lease;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::json;

use super::harness::Harness;
use crate::scheduler::*;

const WILD_STEPS: u32 = 150;

struct Chaos {
    harness: Harness,
    rng: Pcg64,
    agents: Vec<(AgentId, Layout)>,
    /// The positions that fail anywhere.
    bad: Vec<u64>,
}

impl Chaos {
    /// Some of a lease, up to a batch that holds a bad position. Only a wild one is cut short or lost.
    fn work(&mut self, id: AgentId, lease: Lease, is_wild: bool) {
        let (rng, end) = (&mut self.rng, lease.start + lease.segments);
        let reach = if rng.random_bool(0.6) {
            lease.segments
        } else {
            rng.random_range(1..=lease.segments)
        };
        let is_cancelled = self.harness.log.contains(&Action::Cancel(id, lease.id));
        let parts = match self
            .bad
            .iter()
            .find(|at| (lease.start..lease.start + reach).contains(at))
        {
            _ if is_cancelled && rng.random_bool(0.5) => [0; 3],
            Some(&at) => {
                let (from, to) = (
                    rng.random_range(lease.start..=at),
                    rng.random_range(at + 1..=end),
                );
                [from - lease.start, to - from, 0]
            }
            None if is_wild && rng.random_bool(0.1) => [reach, 0, 0],
            None => [reach, 0, lease.segments - reach],
        };
        let seconds = 1e-3 * (1 + id.0 as u64 * 3) as f64 * (parts[0] + parts[1]) as f64;
        let reply = self.harness.reply(lease, parts, seconds);
        self.harness.now += seconds;
        for _ in 0..if is_wild {
            [0, 1, 1, 1, 1, 1, 1, 2][rng.random_range(0..8)]
        } else {
            1
        } {
            self.harness.feed(Event::Answered(id, reply));
        }
    }

    fn step(&mut self, is_wild: bool) {
        let agent = *self.agents.choose(&mut self.rng).unwrap();
        let lease = self.harness.leases.choose(&mut self.rng).copied();
        match (self.rng.random_range(0..40), lease) {
            (0, _) if is_wild => drop(self.harness.feed(Event::Lost(agent.0))),
            (1, _) if is_wild => drop(self.harness.feed(Event::Draining(agent.0))),
            (2..5, _) if is_wild => self.harness.start(&[agent]),
            (5, _) if is_wild => drop(self.harness.wait(1.5)),
            (6..12, _) => drop(self.harness.wait(0.02)),
            (_, Some((id, lease))) => self.work(id, lease, is_wild),
            (_, None) => drop(self.harness.wait(0.3)),
        }
    }
}

#[test]
fn each_position_counts_once_or_is_given_up_for_its_own_fault() {
    for seed in 0..300 {
        println!("seed {seed}");
        let mut rng = Pcg64::seed_from_u64(seed);
        let segments = rng.random_range(1..400);
        let keys = json!({"duplicates": rng.random_bool(0.5), "rebalance": rng.random_bool(0.8), "retries": rng.random_range(0..3), "alike": seed % 2 == 0});
        let layouts = [
            Layout::Together(1),
            Layout::Together(4),
            Layout::Lanes(1),
            Layout::Lanes(3),
        ];
        let agent = |at| (AgentId(at), *layouts.choose(&mut rng).unwrap());
        let agents: Vec<_> = (0..=seed as usize % 4).map(agent).collect();
        let bad =
            Vec::from_iter((0..segments).filter(|_| rng.random_bool(0.02 * (seed % 3) as f64)));
        let mut harness = Harness::new(segments, keys);
        harness
            .scheduler
            .fence(&[segments / 3..segments / 2, segments / 2..segments - 1]);
        if seed % 5 < 2 {
            let costs = (0..segments).map(|_| rng.random::<f32>().powi(4));
            harness.scheduler.set_costs(costs.collect());
        }
        harness.start(&agents);

        let mut chaos = Chaos {
            harness,
            rng,
            agents,
            bad,
        };
        (0..WILD_STEPS).for_each(|_| chaos.step(true));
        chaos.harness.start(&chaos.agents);
        while !chaos.harness.scheduler.is_complete() {
            assert!(chaos.harness.now < 300.0, "it is stuck");
            chaos.step(false);
            if chaos.harness.scheduler.live().next().is_none() {
                chaos.harness.start(&chaos.agents);
            }
        }

        let (mut counted, mut given_up) = (Vec::new(), Vec::new());
        for action in chaos.harness.log {
            match action {
                Action::Count(positions, _) => counted.extend(positions),
                Action::GiveUp(position) => given_up.push(position),
                Action::Lease(_, lease) => {
                    let inside = lease.start + 1..lease.start + lease.segments;
                    assert!(!inside.contains(&(segments / 3)) && !inside.contains(&(segments / 2)));
                }
                _ => {}
            }
        }
        counted.sort_unstable();
        given_up.sort_unstable();
        assert_eq!(given_up, chaos.bad);
        assert!(
            counted
                .into_iter()
                .eq((0..segments).filter(|at| !given_up.contains(at)))
        );
        assert!(
            chaos
                .harness
                .scheduler
                .progress()
                .open(Phase::Reduce)
                .is_some()
        );
    }
}
