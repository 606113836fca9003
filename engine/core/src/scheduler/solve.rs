//! The split: whole numbers `n_k` that add up to the segments left and minimise the latest finish;
//! among those, the least total busy time.
//!
//! As one integer program this does not scale past a dozen agents. So bisection first finds the
//! earliest finish exactly, which caps each `n_k`. The caps add up to a little more than is needed,
//! and the integer program decides who hands that slack back. Its numbers are small however many
//! segments there are, which keeps it sound in floating point.

use good_lp::solvers::{SolutionStatus, WithTimeLimit};
use good_lp::{Expression, ProblemVariables, Solution, SolverModel, constraint, microlp, variable};
use hetmr_schemas::run::Fit;

/// Beyond this many agents the integer program is too slow, and the greedy rule decides.
const PROGRAM_AGENTS_MAX: usize = 256;

/// What more work would cost on one agent.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Offer {
    /// Its speed.
    pub fit: Fit,
    /// How long the leases that it holds will still take.
    pub wait_seconds: f64,
}

impl Offer {
    /// When it would be through `segments` more.
    pub fn finish_seconds(&self, segments: u64) -> f64 {
        self.wait_seconds + self.fit.seconds(segments)
    }

    /// How many segments it can be through by `seconds`, give or take one.
    fn rough_capacity(&self, seconds: f64) -> u64 {
        // Signed, because x86 converts to that in one step.
        (((seconds - self.wait_seconds - self.fit.b) / self.fit.a) as i64).max(0) as u64
    }

    /// The same exactly, up to `most`.
    fn capacity(&self, seconds: f64, most: u64) -> u64 {
        let guess = self.rough_capacity(seconds).min(most);
        // Division may round to the wrong side of a whole number.
        if guess < most && self.finish_seconds(guess + 1) <= seconds {
            guess + 1
        } else if guess > 0 && self.finish_seconds(guess) > seconds {
            guess - 1
        } else {
            guess
        }
    }
}

/// A split to be found.
#[derive(Debug, Clone, PartialEq)]
pub struct Request {
    /// One for each agent; at least one.
    pub offers: Vec<Offer>,
    /// How many segments to split.
    pub segments: u64,
    /// How long the integer program may take.
    pub time_limit_seconds: f64,
}

/// The answer to a [`Request`].
#[derive(Debug, Clone, PartialEq)]
pub struct Split {
    /// Segments for each offer.
    pub shares: Vec<u64>,
    /// When the last agent that has a share ends it.
    pub finish_seconds: f64,
    /// Whether the busy time is proved least. The finish always is.
    pub optimal: bool,
}

/// Finds the split. It always adds up, whatever the integer program does with its time.
pub fn solve(request: &Request) -> Split {
    let Request {
        offers, segments, ..
    } = request;
    let finish_seconds = bisect(offers, *segments, 0.0);
    let caps: Vec<u64> = (offers.iter())
        .map(|offer| offer.capacity(finish_seconds, *segments))
        .collect();
    let slack = sum(&caps).saturating_sub(u128::from(*segments));
    let fallback = greedy(offers, &caps, *segments);
    let busy = |shares: &[u64]| -> f64 {
        (offers
            .iter()
            .zip(shares)
            .map(|(offer, &n)| offer.fit.seconds(n)))
        .sum()
    };
    let (shares, optimal) = match program(request, &caps, slack) {
        Some((shares, proved)) if busy(&shares) < busy(&fallback) => (shares, proved),
        // On a tie the greedy split stands, so that ties always break the same way.
        Some((_, proved)) => (fallback, proved),
        None => (fallback, slack == 0),
    };
    Split {
        shares,
        finish_seconds,
        optimal,
    }
}

/// The earliest that `offers` can be through `segments`, to one part in a thousand.
pub fn estimate_seconds(offers: &[Offer], segments: u64) -> f64 {
    bisect(offers, segments, 1e-3)
}

/// Positive floats are ordered as their bits are, so halving those ends on the exact answer.
fn bisect(offers: &[Offer], segments: u64, tolerance: f64) -> f64 {
    if segments == 0 {
        return 0.0;
    }
    let alone = offers.iter().map(|offer| offer.finish_seconds(segments));
    // Nothing beats the summed speeds; and by one more segment of the worst, all have had their
    // part of that. Both bounds are widened against rounding.
    let fluid = segments as f64 / offers.iter().map(|offer| 1.0 / offer.fit.a).sum::<f64>();
    let worst = offers
        .iter()
        .map(|offer| offer.finish_seconds(1))
        .fold(0.0, f64::max);
    let mut early = fluid * (1.0 - 1e-9);
    let mut late = alone.fold((fluid + worst) * (1.0 + 1e-9), f64::min);
    while late > early * (1.0 + tolerance) {
        let middle = f64::from_bits(u64::midpoint(f64::to_bits(early), late.to_bits()));
        if middle == early {
            return late;
        }
        let capacities = offers.iter().map(|offer| match tolerance > 0.0 {
            true => offer.rough_capacity(middle),
            false => offer.capacity(middle, segments),
        });
        if capacities.fold(0, u64::saturating_add) >= segments {
            late = middle;
        } else {
            early = middle;
        }
    }
    late
}

fn sum(shares: &[u64]) -> u128 {
    shares.iter().map(|&n| u128::from(n)).sum()
}

/// Fills the fastest agents to their caps first.
fn greedy(offers: &[Offer], caps: &[u64], segments: u64) -> Vec<u64> {
    let mut by_speed: Vec<usize> = (0..offers.len()).collect();
    by_speed.sort_by(|&x, &y| offers[x].fit.a.total_cmp(&offers[y].fit.a));
    let (mut shares, mut left) = (vec![0; offers.len()], segments);
    for &k in &by_speed {
        shares[k] = caps[k].min(left);
        left -= shares[k];
    }
    // Past 2^53 segments the caps are rounded, and may fall short by as little.
    if let Some(&fastest) = by_speed.first() {
        shares[fastest] += left;
    }
    shares
}

/// Maximises the busy time saved, `sum(a_k * back_k + b_k * out_k)`, where agent `k` hands back
/// `back_k` of its cap, these add up to the slack, and `out_k` may be 1 only if it hands back all.
/// Gives the shares, checked, and whether they are proved best.
fn program(request: &Request, caps: &[u64], slack: u128) -> Option<(Vec<u64>, bool)> {
    let able: Vec<usize> = (0..caps.len()).filter(|&k| caps[k] > 0).collect();
    let slack = u64::from(u32::try_from(slack).ok()?);
    if able.is_empty() || able.len() > PROGRAM_AGENTS_MAX {
        return None;
    }
    let fits = || able.iter().map(|&k| request.offers[k].fit);
    // The solver's tolerances are absolute, so the largest coefficient is scaled to 1,000.
    let scale = 1e3 / fits().map(|fit| fit.a.max(fit.b)).fold(0.0, f64::max);
    let (mut variables, mut saved) = (ProblemVariables::new(), Expression::default());
    let (mut backs, mut rules) = (Vec::new(), Vec::new());
    for (&k, fit) in able.iter().zip(fits()) {
        let back = variables.add(variable().integer().min(0).max(caps[k].min(slack) as f64));
        saved += fit.a * scale * back;
        if caps[k] <= slack {
            let out = variables.add(variable().binary());
            saved += fit.b * scale * out;
            rules.push(constraint!(back >= caps[k] as f64 * out));
        }
        backs.push(back);
    }
    rules.push(backs.iter().sum::<Expression>().eq(slack as f64));
    let solution = (variables.maximise(saved).using(microlp).with_all(rules))
        .with_time_limit(request.time_limit_seconds)
        .solve()
        .ok()?;
    let mut shares = caps.to_vec();
    for (&k, &back) in able.iter().zip(&backs) {
        shares[k] = caps[k].checked_sub(solution.value(back).round() as u64)?;
    }
    let proved = matches!(solution.status(), SolutionStatus::Optimal);
    (sum(&shares) == u128::from(request.segments)).then_some((shares, proved))
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    fn request(agents: &[(f64, f64, f64)], segments: u64) -> Request {
        let offer = |&(a, b, wait_seconds)| Offer {
            fit: Fit { a, b },
            wait_seconds,
        };
        Request {
            offers: agents.iter().map(offer).collect(),
            segments,
            time_limit_seconds: 10.0,
        }
    }

    /// The least (finish, busy time) over every split.
    fn brute_force(offers: &[Offer], segments: u64) -> (f64, f64) {
        let Some((first, rest)) = offers.split_first() else {
            return (if segments == 0 { 0.0 } else { f64::INFINITY }, 0.0);
        };
        fn all(first: &Offer, rest: &[Offer], segments: u64) -> Vec<(f64, f64)> {
            let own = |n| {
                (
                    if n > 0 { first.finish_seconds(n) } else { 0.0 },
                    first.fit.seconds(n),
                )
            };
            let Some((second, rest)) = rest.split_first() else {
                return vec![own(segments)];
            };
            let with = |n| {
                let (finish, busy) = own(n);
                let others = all(second, rest, segments - n).into_iter();
                others.map(move |other| (finish.max(other.0), busy + other.1))
            };
            (0..=segments).flat_map(with).collect()
        }
        let splits = all(first, rest, segments).into_iter();
        splits.min_by(|x, y| x.partial_cmp(y).unwrap()).unwrap()
    }

    #[test]
    fn agrees_with_brute_force() {
        let mut beat_greedy = 0;
        for seed in 0..3000 {
            let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
            // Whole numbers tie often, which is when the integer program has a choice.
            let grain = if seed % 3 == 0 { 1e-6 } else { 1.0 };
            let agents = rng.random_range(1..=5);
            let segments = rng.random_range(1..=12);
            let mut draw = |most: f64| (rng.random_range(0.0..most) / grain).floor() * grain;
            let agents: Vec<_> = (0..agents)
                .map(|_| (draw(3.0) + grain, draw(9.0), draw(3.0)))
                .collect();
            let request = request(&agents, segments);
            let busy = |shares: &[u64]| -> f64 {
                request
                    .offers
                    .iter()
                    .zip(shares)
                    .map(|(o, &n)| o.fit.seconds(n))
                    .sum()
            };

            let split = solve(&request);
            let (finish, least_busy) = brute_force(&request.offers, segments);
            assert_eq!(sum(&split.shares), u128::from(segments), "seed {seed}");
            assert_eq!(split.finish_seconds, finish, "seed {seed}");
            for (offer, &n) in request.offers.iter().zip(&split.shares) {
                assert!(n == 0 || offer.finish_seconds(n) <= finish, "seed {seed}");
            }
            assert!(
                (busy(&split.shares) - least_busy).abs() < 1e-9,
                "seed {seed}"
            );
            assert!(split.optimal, "seed {seed}");

            let caps: Vec<_> = request
                .offers
                .iter()
                .map(|o| o.capacity(finish, segments))
                .collect();
            beat_greedy +=
                u32::from(least_busy + 1e-9 < busy(&greedy(&request.offers, &caps, segments)));
        }
        assert!(
            beat_greedy > 20,
            "the integer program mattered only {beat_greedy} times"
        );
    }

    #[test]
    fn splits_the_published_fleet_by_speed() {
        let agents = [131.0, 60.0, 60.0, 72.0].map(|speed| (1.0 / speed, 0.0, 0.0));
        assert_eq!(solve(&request(&agents, 323)).shares, [131, 60, 60, 72]);
    }

    #[test]
    fn an_agent_whose_fixed_cost_exceeds_the_run_gets_nothing() {
        let split = solve(&request(&[(1e-9, 50.0, 0.0), (1.0, 0.0, 0.0)], 3));
        assert_eq!((split.shares, split.finish_seconds), (vec![0, 3], 3.0));
    }

    #[test]
    fn a_thousand_equal_devices_split_a_trillion_and_one_the_same_way_each_time() {
        let mut request = request(&[(1e-6, 0.01, 0.0); 1000], 1_000_000_000_001);
        request.time_limit_seconds = 0.1;
        let split = solve(&request);
        assert_eq!(sum(&split.shares), 1_000_000_000_001);
        assert_eq!(split.shares.iter().max(), Some(&1_000_000_001));
        assert_eq!(split, solve(&request));
    }

    #[test]
    fn beyond_the_programs_size_the_fastest_are_filled_first_and_that_is_told() {
        let mut agents = vec![(2.0, 0.0, 0.0); PROGRAM_AGENTS_MAX];
        agents.push((1.0, 0.0, 0.0));
        let split = solve(&request(&agents, 100));
        assert_eq!((split.shares.last(), split.optimal), (Some(&2), false));
    }

    #[test]
    fn adds_up_with_no_time_and_with_the_most_segments() {
        for segments in [0, 7, u64::MAX / 2] {
            let mut request = request(
                &[(0.3, 1.0, 0.0), (0.3, 2.0, 0.0), (0.7, 0.0, 1.0)],
                segments,
            );
            request.time_limit_seconds = 0.0;
            assert_eq!(sum(&solve(&request).shares), u128::from(segments));
        }
    }

    #[test]
    fn on_a_tie_the_first_agents_are_filled_first() {
        for agents in 3..9 {
            let shares = solve(&request(&vec![(1.0, 0.0, 0.0); agents], agents as u64 + 1)).shares;
            assert!(shares.is_sorted_by(|x, y| x >= y), "{shares:?}");
        }
    }

    #[test]
    fn nothing_takes_no_time_and_no_cap_exceeds_the_whole() {
        let Request { offers, .. } = request(&[(1.0, 0.0, 5.0)], 0);
        assert_eq!(estimate_seconds(&offers, 0), 0.0);
        assert_eq!(offers[0].capacity(99.0, 7), 7);
    }

    #[test]
    fn caps_that_rounding_has_left_short_are_made_up_by_the_fastest() {
        let Request { offers, .. } = request(&[(2.0, 0.0, 0.0), (1.0, 0.0, 0.0)], 0);
        assert_eq!(greedy(&offers, &[3, 6], 10), [3, 7]);
    }
}
