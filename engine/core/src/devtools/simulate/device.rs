//! A simulated device: how long it takes over a lease.

use rand::Rng;

#[derive(Debug, Clone, Copy)]
pub(super) struct Device {
    /// Units of cost a second, when full.
    pub speed: f64,
    /// Spent on every lease.
    pub fixed_seconds: f64,
    /// Each way.
    pub latency_seconds: f64,
    /// Fewer segments than this take as long as this many.
    pub fill: u64,
    /// The relative standard deviation of a second's work. It averages out over a longer lease.
    pub noise: f64,
    /// From this time on it is this many times slower.
    pub slows: (f64, f64),
    /// If it has lanes: how many, each of this speed and at one segment at a time.
    pub lanes: Option<u32>,
    /// Devices with one number are known to be alike. By default each is like no other.
    pub kind: Option<usize>,
}

impl Device {
    /// One with nothing to it but its speed.
    pub fn plain(speed: f64) -> Self {
        Self {
            speed,
            fixed_seconds: 0.0,
            latency_seconds: 0.0,
            fill: 1,
            noise: 0.0,
            slows: (f64::INFINITY, 1.0),
            lanes: None,
            kind: None,
        }
    }

    /// How many leases it works on at once.
    pub fn lane_count(&self) -> usize {
        self.lanes.unwrap_or(1) as usize
    }

    /// When a lease of `segments` that cost `cost`, begun at `now`, ends.
    pub fn end_seconds(&self, now: f64, segments: u64, cost: f64, rng: &mut impl Rng) -> f64 {
        let unfilled = (self.fill as f64 / segments as f64).max(1.0);
        let mean = cost / self.speed * unfilled;
        let jitter = self.noise * (3.0 / mean.max(1.0)).sqrt() * rng.random_range(-1.0..=1.0);
        let seconds = self.fixed_seconds + mean * (1.0 + jitter);
        let (from, times) = self.slows;
        let at_full_speed = (from - now).clamp(0.0, seconds);
        now + at_full_speed + (seconds - at_full_speed) * times
    }

    /// The cost that it could get through by `seconds`, with nothing in its way.
    pub fn capacity(&self, seconds: f64) -> f64 {
        let (from, times) = self.slows;
        self.speed * (seconds.min(from) + (seconds - from).max(0.0) / times)
    }

    /// The time of the smallest lease of average segments, there and back.
    pub fn least_seconds(&self) -> f64 {
        let to_fill = (self.fill - 1) as f64 / self.speed;
        self.fixed_seconds + 2.0 * self.latency_seconds + to_fill
    }
}
