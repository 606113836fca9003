//! The sizes of an agent's timed samples.

/// Each automatic sample is this many times the last.
const GROWTH: u64 = 4;
/// A device is full once that growth multiplies the time by this much.
const FULL_RATIO: f64 = 2.0;
/// If growth changes the time by less than this part, the device is far from full: skip a step.
const FLAT_PART: f64 = 0.1;
/// Shorter samples mostly time the operating system.
const SECONDS_MIN: f64 = 0.002;

/// One agent's way through one task of samples.
#[derive(Debug, Clone, Default)]
pub(super) struct Sampler {
    /// For each size so far: the size, how often it was timed, and the time of all those.
    rounds: Vec<(u64, u32, f64)>,
    asked: u64,
}

/// What a task of samples asks for.
pub(super) struct Schedule {
    /// The size, or none to grow it until the device is full.
    pub size: Option<u64>,
    pub repeats: u32,
    /// Where growth starts.
    pub width: u64,
    /// Where growth ends, so that one sampler cannot take the others' work.
    pub most: u64,
    /// Growth also ends before a sample that could take longer than this.
    pub seconds_max: f64,
}

impl Sampler {
    /// The size of the next sample, or none when there are enough.
    pub fn next(&mut self, schedule: &Schedule) -> Option<u64> {
        self.asked = match (self.rounds.last(), schedule.size) {
            (Some(&(size, count, _)), _) if count < schedule.repeats => size,
            (None, Some(size)) => size,
            (Some(_), Some(_)) => return None,
            (None, None) => schedule.width.min(schedule.most).max(1),
            (Some(&(size, ..)), None) if size >= schedule.most => return None,
            (Some(&(size, ..)), None) => size
                .saturating_mul(self.growth(schedule)?)
                .min(schedule.most),
        };
        Some(self.asked)
    }

    /// How many times larger the next size is, if the device may not be full yet.
    fn growth(&self, schedule: &Schedule) -> Option<u64> {
        let [.., before, last] = self.rounds[..] else {
            return Some(GROWTH);
        };
        let [before, last] = [before, last].map(|(_, count, seconds)| seconds / f64::from(count));
        let is_full = last >= SECONDS_MIN.max(FULL_RATIO * before);
        let is_flat = (last - before).abs() < FLAT_PART * before;
        let growth = if is_flat { GROWTH * GROWTH } else { GROWTH };
        (!is_full && last * GROWTH as f64 <= schedule.seconds_max).then_some(growth)
    }

    /// Takes the time of the sample last asked for.
    pub fn record(&mut self, seconds: f64) {
        match self.rounds.last_mut() {
            Some((size, count, total)) if *size == self.asked => {
                *count += 1;
                *total += seconds;
            }
            _ => self.rounds.push((self.asked, 1, seconds)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(size: Option<u64>, repeats: u32, most: u64, time: fn(u64) -> f64) -> Vec<u64> {
        let (mut sampler, mut sizes) = (Sampler::default(), Vec::new());
        let schedule = Schedule {
            size,
            repeats,
            width: 1,
            most,
            seconds_max: 100.0,
        };
        while let Some(size) = sampler.next(&schedule) {
            sampler.record(time(size));
            sizes.push(size);
        }
        sizes
    }

    #[test]
    fn grows_past_sizes_that_all_take_the_same_50_ms() {
        let unfilled = |n: u64| 0.05 * n.div_ceil(200) as f64;
        assert_eq!(sizes(None, 1, u64::MAX, unfilled), [1, 4, 64, 1024]);
        assert_eq!(sizes(None, 1, 20, unfilled), [1, 4, 20]);
    }

    #[test]
    fn stops_growing_before_a_sample_outlasts_the_run() {
        assert_eq!(sizes(None, 1, u64::MAX, |_| 30.0), [1, 4]);
    }

    #[test]
    fn repeats_each_size() {
        assert_eq!(sizes(Some(7), 3, 1, |_| 1.0), [7, 7, 7]);
        assert_eq!(sizes(None, 2, 99, |n| n as f64), [1, 1, 4, 4]);
    }

    #[test]
    fn skips_a_size_only_while_the_time_is_flat() {
        let filling = |n: u64| 0.05 + 0.005 * n as f64;
        assert_eq!(sizes(None, 1, u64::MAX, filling), [1, 4, 16, 64]);
    }

    #[test]
    fn judges_a_size_by_the_mean_of_its_repeats() {
        assert_eq!(sizes(None, 2, u64::MAX, |_| 30.0), [1, 1, 4, 4]);
    }
}
