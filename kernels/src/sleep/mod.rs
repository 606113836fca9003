//! A workload that sleeps, so that two cores can stand in for a fleet of unequal devices.
//!
//! A segment's value is a hash of its number. The result's `checksum` therefore changes if any
//! segment is lost or counted twice.

use std::time::{Duration, Instant};

use hetmr_schemas::batch::BatchOutput;
use hetmr_schemas::device::{Device, Kernel};
use hetmr_schemas::order::mix;
use hetmr_schemas::partial::{Fields, Partial};
use hetmr_schemas::problem::{Costs, Sleep};
use hetmr_schemas::shape::Shape;

use crate::{Cancel, Error, Mapper, Opened, Placement, Threading, Total, Workload};

pub(crate) const CHECKSUM: &str = "checksum";
/// How many times as fast as the plan says this agent is.
const SPEED: &str = "HETMR_SLEEP_SPEED";
/// Makes each thread fail as a broken device does, after this many segments.
const FAIL_AFTER: &str = "HETMR_SLEEP_FAIL_AFTER";
/// The longest that a cancel goes unnoticed.
const NAP_SECONDS: f64 = 0.005;

/// The cost of `segment` among `segments`, relative to the mean.
pub fn cost(costs: Costs, segment: u64, segments: u64) -> f64 {
    let along = (segment as f64 + 0.5) / segments as f64;
    match costs {
        Costs::Even => 1.0,
        Costs::Rising => 2.0 * along,
        // The bell's area is width * sqrt(pi).
        Costs::Peaked => 0.2 + 4.8 * (-((along - 0.5) / 0.094).powi(2)).exp(),
        // Pareto capped at c = 100 / scale has the mean scale * (3 - 2 / sqrt(c)).
        Costs::HeavyTailed => {
            let uniform = (mix(segment) as f64 + 1.0) / u64::MAX as f64;
            (0.347 * uniform.powf(-1.0 / 1.5)).min(100.0)
        }
    }
}

impl Workload for Sleep {
    fn shape(&self) -> Shape {
        Shape {
            cut: "sleep/1".into(),
            segments: self.segments,
            block: 1,
            duplicates: self.duplicates,
        }
    }

    fn open_any(&self, device: &Device, _: &Placement) -> Result<Opened, Error> {
        let sleeper = Sleeper {
            keys: *self,
            speed: positive(SPEED)?.unwrap_or(1.0),
            life_segments: positive(FAIL_AFTER)?.unwrap_or(f64::INFINITY),
            overslept_seconds: 0.0,
        };
        let backend = crate::backend::of(device);
        let threads = backend.slots() / backend.slots_for(1);
        let segment_seconds = self.mean.seconds() / sleeper.speed;
        Ok(Opened {
            mappers: (0..threads).map(|_| Box::new(sleeper) as _).collect(),
            threading: Threading::Together,
            // A cancel loses the batch in hand, so a batch is about one nap.
            batch_max: (NAP_SECONDS / segment_seconds).clamp(1.0, 4096.0) as usize,
            kernel: Kernel {
                name: "sleep".into(),
                sha256: None,
            },
        })
    }

    fn finish(&self, total: &Total) -> Result<Fields, Error> {
        let checksum = serde_json::json!(total.value.count(CHECKSUM));
        Ok(Fields::from([(CHECKSUM.into(), checksum)]))
    }
}

fn positive(variable: &str) -> Result<Option<f64>, Error> {
    let Some(text) = std::env::var_os(variable) else {
        return Ok(None);
    };
    match text.to_string_lossy().trim().parse() {
        Ok(number) if number > 0.0 => Ok(Some(number)),
        _ => Err(Error::Unsupported(format!(
            "{variable} is {text:?}, and must be a positive number"
        ))),
    }
}

#[derive(Clone, Copy)]
struct Sleeper {
    keys: Sleep,
    speed: f64,
    life_segments: f64,
    /// The system wakes a thread late; the next sleep is that much shorter, so that speeds hold.
    overslept_seconds: f64,
}

impl Mapper for Sleeper {
    fn map(&mut self, segments: &[u64], _: u32, cancel: &Cancel) -> Result<BatchOutput, Error> {
        let began = Instant::now();
        self.life_segments -= segments.len() as f64;
        if self.life_segments < 0.0 {
            let reason = format!("the device failed, as {FAIL_AFTER} asked");
            return Err(Error::Unsupported(reason));
        }
        let keys = self.keys;
        let costs = segments.iter().map(|&n| cost(keys.costs, n, keys.segments));
        let due = costs.sum::<f64>() * keys.mean.seconds() / self.speed - self.overslept_seconds;
        loop {
            cancel.check()?;
            let left = due - began.elapsed().as_secs_f64();
            if left <= 0.0 {
                self.overslept_seconds = (-left).min(NAP_SECONDS);
                let sum = segments.iter().map(|&n| u128::from(mix(n))).sum();
                return Ok(Partial::of_count(CHECKSUM, sum).into());
            }
            std::thread::sleep(Duration::from_secs_f64(left.min(NAP_SECONDS)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spread_has_the_stated_mean() {
        for costs in [
            Costs::Even,
            Costs::Rising,
            Costs::Peaked,
            Costs::HeavyTailed,
        ] {
            let mean = (0..200_000).map(|n| cost(costs, n, 200_000)).sum::<f64>() / 2e5;
            assert!((mean - 1.0).abs() < 0.02, "{costs:?}: {mean}");
        }
    }
}
