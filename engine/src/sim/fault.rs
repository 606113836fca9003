//! What goes wrong in a simulated run.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::case::{Case, log_uniform};
use super::costs::Profile;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Mishap {
    /// The process ends, or reports a GPU error, and is started again at once.
    Crash,
    /// The same, and it is set aside.
    Die,
    /// SIGSTOP: no work and no messages.
    Hang,
    /// The device stops, and heartbeats go on.
    Stick,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Faults {
    /// When, to which agent, and what.
    pub mishaps: Vec<(f64, usize, Mishap)>,
    /// Agents that are not there from the start, and when they join.
    pub joins: Vec<(usize, f64)>,
    /// The chance that a message is lost; that it is up to 5 s late; that an answer comes twice.
    pub lost: f64,
    pub late: f64,
    pub twice: f64,
}

impl Case {
    /// A small case with faults. The first agent never dies or sticks, so the run can end.
    pub fn faulty(seed: u64) -> Self {
        let mut case = Case::random(seed, &Profile::FORMULAS, 24, 2e4);
        let rng = &mut Pcg64::seed_from_u64(!seed);
        if rng.random_bool(0.2) {
            case.segments = rng.random_range(1..40);
        }
        case.duplicates = rng.random_bool(0.6);
        let agents = case.fleet.len();
        let run_seconds =
            case.segments as f64 / case.fleet.iter().map(|device| device.speed).sum::<f64>();
        let moment = |rng: &mut Pcg64| run_seconds * rng.random_range(0.0f64..1.1).powi(2);
        for _ in 0..rng.random_range(1..=2 * agents + 2) {
            let (at, agent) = (moment(rng), rng.random_range(0..agents));
            match rng.random_range(0..if agent == 0 { 3 } else { 6 }) {
                0 => case.faults.mishaps.push((at, agent, Mishap::Crash)),
                1 => case.faults.mishaps.push((at, agent, Mishap::Hang)),
                2 => case.fleet[agent].slows = (at, log_uniform(rng, 1.5, 100.0)),
                3 => case.faults.mishaps.push((at, agent, Mishap::Die)),
                4 => case.faults.mishaps.push((at, agent, Mishap::Stick)),
                _ => case.faults.joins.push((agent, at)),
            }
        }
        // Until some other segment has been timed, a stuck device looks just like a long segment.
        if !case.duplicates && case.segments <= agents as u64 {
            case.faults
                .mishaps
                .retain(|&(.., mishap)| mishap != Mishap::Stick);
        }
        let mut chance = |most: f64| {
            if rng.random_bool(0.5) {
                rng.random_range(0.0..most)
            } else {
                0.0
            }
        };
        (case.faults.lost, case.faults.late, case.faults.twice) =
            (chance(0.1), chance(0.1), chance(0.5));
        case
    }
}
