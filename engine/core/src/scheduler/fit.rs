//! Learns one agent's `T(n) = a*n + b` from its answers.
//!
//! Only leases of different sizes can tell `b` from `a`, and the first ones are those that grow.
//! So least squares over the first few gives the device's fixed cost. The slope is then recent
//! time, less that cost, over recent segments: a ratio of sums, which the overlap of consecutive
//! leases does not disturb.

use hetmr_schemas::run::{Fit, Sample};

/// How many answers the fixed cost is learnt from.
const EARLY_MAX: usize = 12;
/// At least this part of the time seen is put down to the segments, so the slope is positive.
const SLOPE_PART_MIN: f64 = 0.01;
/// No lease is believed to be quicker than this.
const SECONDS_MIN: f64 = 1e-7;

#[derive(Debug, Clone, Default)]
pub(super) struct Fitter {
    /// Set where a lease is known to have no fixed cost, so that uneven segments cannot pass for one.
    pub proportional: bool,
    early: Vec<Sample>,
    /// The least time a segment, in any one answer.
    pub best_pace_seconds: Option<f64>,
    largest: u64,
    round_trip_seconds: Option<f64>,
    fixed_seconds: f64,
    /// Sums in which older answers weigh less.
    leases: f64,
    segments: f64,
    seconds: f64,
}

impl Fitter {
    /// Learns from a lease. What was learnt before fades over `memory_seconds` of busy time.
    pub fn observe(&mut self, segments: u64, seconds: f64, memory_seconds: f64) {
        let seconds = seconds.max(SECONDS_MIN);
        let kept = (-seconds / memory_seconds).exp();
        self.leases = self.leases * kept + 1.0;
        self.segments = self.segments * kept + segments as f64;
        self.seconds = self.seconds * kept + seconds;
        self.largest = self.largest.max(segments);
        if !self.proportional && self.early.len() < EARLY_MAX {
            self.early.push(Sample { segments, seconds });
            self.fixed_seconds = intercept(&self.early);
        }
        let pace = seconds / segments as f64;
        self.best_pace_seconds = Some(self.best_pace_seconds.map_or(pace, |best| best.min(pace)));
        self.fixed_seconds = self.fixed_seconds.min(seconds);
    }

    /// Learns from the time that a lease spent outside the device. Delays only ever add to it.
    pub fn observe_round_trip(&mut self, seconds: f64) {
        let least = self.round_trip_seconds.map_or(seconds, |t| t.min(seconds));
        self.round_trip_seconds = Some(least.max(0.0));
    }

    /// None before the first observation.
    pub fn fit(&self) -> Option<Fit> {
        let variable = self.seconds - self.fixed_seconds * self.leases;
        (self.largest > 0).then(|| Fit {
            a: variable.max(self.seconds * SLOPE_PART_MIN) / self.segments,
            b: self.fixed_seconds + self.round_trip_seconds(),
        })
    }

    /// The part of `b` that the device spends, and that queueing the next lease cannot hide.
    pub fn fixed_seconds(&self) -> f64 {
        self.fixed_seconds
    }

    pub fn round_trip_seconds(&self) -> f64 {
        self.round_trip_seconds.unwrap_or(0.0)
    }

    /// The largest lease seen, beyond which the line is a guess.
    pub fn largest(&self) -> u64 {
        self.largest
    }
}

/// Where the least-squares line meets `n = 0`; zero if that is below zero or the line does not rise.
fn intercept(samples: &[Sample]) -> f64 {
    let mean =
        |of: &dyn Fn(&Sample) -> f64| samples.iter().map(of).sum::<f64>() / samples.len() as f64;
    let (n, t) = (mean(&|s| s.segments as f64), mean(&|s| s.seconds));
    let spread = mean(&|s| (s.segments as f64 - n).powi(2));
    let rise = mean(&|s| (s.segments as f64 - n) * (s.seconds - t));
    let quickest = samples
        .iter()
        .min_by(|x, y| x.seconds.total_cmp(&y.seconds));
    let (Some(quickest), true) = (quickest, rise > 0.0) else {
        return 0.0;
    };
    // Uneven segments tilt the line; a true fixed cost shows in the quickest lease as well.
    let slope = rise / spread;
    (t - slope * n)
        .min(quickest.seconds - slope * quickest.segments as f64)
        .max(0.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitter(points: &[(u64, f64)]) -> Fitter {
        let mut fitter = Fitter::default();
        for &(segments, seconds) in points {
            fitter.observe(segments, seconds, f64::INFINITY);
        }
        fitter
    }

    #[test]
    fn two_samples_give_the_line_through_them_plus_the_round_trip() {
        let mut fitter = fitter(&[(1, 0.75), (2, 1.0)]);
        fitter.observe_round_trip(0.5);
        fitter.observe_round_trip(0.125);
        assert_eq!(fitter.fit(), Some(Fit { a: 0.25, b: 0.625 }));
    }

    #[test]
    fn the_slope_is_positive_whatever_the_samples_say() {
        assert_eq!(Fitter::default().fit(), None);
        for points in [
            [(1, 0.05), (2, 0.05)],
            [(1, 0.9), (2, 0.1)],
            [(3, 0.0), (3, 0.0)],
        ] {
            let Fit { a, b } = fitter(&points).fit().unwrap();
            assert!(a > 0.0 && a.is_finite() && b == 0.0, "{points:?}");
        }
    }

    #[test]
    fn the_fixed_cost_comes_from_the_first_leases_and_no_lease_is_quicker() {
        let mut fitter = fitter(&[(1, 1.5), (2, 2.0)].repeat(EARLY_MAX / 2));
        fitter.observe(100, 200.0, f64::INFINITY);
        assert_eq!(fitter.fixed_seconds(), 1.0);
        fitter.observe(1, 0.25, f64::INFINITY);
        assert_eq!(fitter.fixed_seconds(), 0.25);
    }

    #[test]
    fn follows_a_device_that_slows() {
        let mut fitter = fitter(&[(1, 0.01), (4, 0.04), (100, 1.0)]);
        (0..20).for_each(|_| fitter.observe(100, 2.0, 5.0));
        assert!((fitter.fit().unwrap().a - 0.02).abs() < 5e-4);
    }
}
