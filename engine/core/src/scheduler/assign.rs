//! Assigns segments of known cost to lanes, so that the last ends as early as it can.
//!
//! With `x_jk = 1` where lane `k` takes segment `j`, the integer program is
//!
//! ```text
//! minimise    T
//! subject to  sum_k(x_jk) = 1,   w_k + p_k * sum_j(c_j * x_jk) <= T for each lane that takes any
//! ```
//!
//! It is solved by branch and bound, dearest segment first. A general solver would visit every
//! permutation of an agent's equal lanes, and this is solved again whenever a lane falls idle.

/// The search ends this close to the lower bound, since the costs are no more exact than that.
const GAP: f64 = 0.01;
/// Or when it has looked at a lane this many times, which takes about a millisecond.
const STEPS_MAX: f64 = 1e5;
/// Or this many times for each second between two segments' ends, which takes about 1% of that.
const STEPS_A_SECOND: f64 = 1e6;

/// What more work would cost on one lane.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Slot {
    /// Until it is idle.
    pub wait_seconds: f64,
    /// For a unit of cost.
    pub unit_seconds: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Assignment {
    /// The slot of each segment.
    pub slots: Vec<usize>,
    pub finish_seconds: f64,
}

struct Search<'a> {
    costs: &'a [f64],
    slots: Vec<Slot>,
    chosen: Vec<usize>,
    best: Assignment,
    good_enough: f64,
    steps_left: isize,
}

/// `costs` must fall. Cheaper segments that cost `rest` together are taken to fill any gap.
pub(super) fn assign(costs: &[f64], rest: f64, slots: &[Slot]) -> Assignment {
    let fluid = fluid_seconds(costs.iter().sum::<f64>() + rest, slots);
    let alone = |slot: &Slot| slot.wait_seconds + slot.unit_seconds * costs.first().unwrap_or(&0.0);
    let bound = fluid.max(slots.iter().map(alone).fold(f64::INFINITY, f64::min));
    let mut search = Search {
        costs,
        slots: slots.into(),
        chosen: Vec::new(),
        best: Assignment {
            slots: Vec::new(),
            finish_seconds: f64::INFINITY,
        },
        good_enough: bound * (1.0 + GAP),
        steps_left: STEPS_MAX.min(STEPS_A_SECOND * bound / costs.len() as f64) as isize,
    };
    search.descend(bound);
    search.best
}

/// When `slots` would be through `cost`, if it could be split at will.
pub(super) fn fluid_seconds(cost: f64, slots: &[Slot]) -> f64 {
    let mut by_wait = slots.to_vec();
    by_wait.sort_by(|x, y| x.wait_seconds.total_cmp(&y.wait_seconds));
    let (mut rate, mut work, mut finish) = (0.0, cost, f64::INFINITY);
    for slot in by_wait {
        if slot.wait_seconds >= finish {
            break;
        }
        rate += 1.0 / slot.unit_seconds;
        work += slot.wait_seconds / slot.unit_seconds;
        finish = work / rate;
    }
    finish
}

impl Search<'_> {
    fn descend(&mut self, finish_seconds: f64) {
        let Some(&cost) = self.costs.get(self.chosen.len()) else {
            self.best.slots.clone_from(&self.chosen);
            self.best.finish_seconds = finish_seconds;
            return;
        };
        // Slots are tried in the order in which they would end it. Of those that tie, as equal
        // lanes do, one stands for all.
        let mut tried = (f64::NEG_INFINITY, 0.0);
        loop {
            self.steps_left -= self.slots.len() as isize;
            let key = |it: &Slot| (it.wait_seconds + it.unit_seconds * cost, it.unit_seconds);
            let untried = (self.slots.iter().map(key).zip(0..)).filter(|&(key, _)| key > tried);
            let Some((next, at)) = untried.reduce(|x, y| if y.0 < x.0 { y } else { x }) else {
                return;
            };
            let latest = finish_seconds.max(next.0);
            if latest * (1.0 + GAP) >= self.best.finish_seconds {
                return;
            }
            let before = std::mem::replace(&mut self.slots[at].wait_seconds, next.0);
            self.chosen.push(at);
            self.descend(latest);
            self.chosen.pop();
            self.slots[at].wait_seconds = before;
            if self.best.finish_seconds <= self.good_enough || self.steps_left < 0 {
                return;
            }
            tried = next;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    fn finish(costs: &[f64], slots: &[Slot], chosen: impl Iterator<Item = usize>) -> f64 {
        let mut slots = slots.to_vec();
        let end = |(at, cost): (usize, &f64)| {
            slots[at].wait_seconds += slots[at].unit_seconds * cost;
            slots[at].wait_seconds
        };
        chosen.zip(costs).map(end).fold(0.0, f64::max)
    }

    #[test]
    fn agrees_with_brute_force() {
        for seed in 0..500 {
            let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
            let (count, lanes) = (rng.random_range(1..=7), rng.random_range(1..=4usize));
            let mut draw = |most: u32| f64::from(rng.random_range(1..=most));
            let mut costs: Vec<_> = (0..count).map(|_| draw(12)).collect();
            costs.sort_by(|x, y| y.total_cmp(x));
            let slot = |_| Slot {
                wait_seconds: draw(3) - 1.0,
                unit_seconds: draw(3),
            };
            let slots: Vec<_> = (0..lanes).map(slot).collect();
            let digits = |way: usize| (0..count).map(move |at| way / lanes.pow(at) % lanes);
            let all = (0..lanes.pow(count)).map(|way| finish(&costs, &slots, digits(way)));
            let least = all.fold(f64::INFINITY, f64::min);

            let chosen = assign(&costs, 0.0, &slots).slots;
            assert_eq!(chosen.len(), costs.len());
            let found = finish(&costs, &slots, chosen.into_iter());
            assert!(found <= least * (1.0 + GAP) + 1e-9, "seed {seed}");
        }
    }

    #[test]
    fn beats_giving_each_segment_to_the_lane_that_would_end_it_first() {
        let idle = Slot {
            wait_seconds: 0.0,
            unit_seconds: 1.0,
        };
        let assignment = assign(&[3.0, 3.0, 2.0, 2.0, 2.0], 0.0, &[idle; 2]);
        assert_eq!(assignment.slots, [0, 0, 1, 1, 1]);
    }
}
