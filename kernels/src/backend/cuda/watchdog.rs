//! Keeps launches short on a card that drives a display, where the driver kills one after a few seconds.
//!
//! A batch is mapped in parts, whose size follows from the time of the last. A part that overruns all
//! the same is stopped as a cancel would stop it, and is mapped again in smaller parts.

use std::time::{Duration, Instant};

use cudarc::driver::result;
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT;
use hetmr_schemas::batch::{BatchOutput, Failure};
use hetmr_schemas::device::Gpu;

use crate::{Cancel, Error, Mapper, Watcher};

/// These include the wait behind the other stream's launch.
const AIM: Duration = Duration::from_millis(300);
const STOP_AFTER: Duration = Duration::from_millis(800);
const LAUNCH_MAX: Duration = Duration::from_secs(1);
/// A part that was stopped is followed by one this many times smaller.
const SHRINK: usize = 4;

/// Whether the driver limits the time of a launch. `HETMR_GPU_WATCHDOG` overrides it with 1 or 0.
pub(super) fn applies(gpu: &Gpu) -> bool {
    let ask = |device| {
        // SAFETY: `device` came from the driver.
        unsafe { result::device::get_attribute(device, CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT) }
    };
    match std::env::var("HETMR_GPU_WATCHDOG").as_deref() {
        Ok("1") => true,
        Ok("0") => false,
        _ => {
            super::version().is_ok() && result::device::get(gpu.index as i32).and_then(ask) == Ok(1)
        }
    }
}

pub(super) struct ShortLaunches {
    mapper: Box<dyn Mapper>,
    /// The most segments in a part, once one has been timed.
    part_max: Option<usize>,
    /// Until it has been told of a launch that was too long.
    notices: Option<Watcher>,
}

impl ShortLaunches {
    pub fn wrap(mapper: Box<dyn Mapper>, notices: Option<Watcher>) -> Box<dyn Mapper> {
        Box::new(Self {
            mapper,
            part_max: None,
            notices,
        })
    }

    /// None if it was stopped.
    fn map_part(
        &mut self,
        part: &[u64],
        attempt: u32,
        cancel: &Cancel,
    ) -> Result<Option<BatchOutput>, Error> {
        let began = Instant::now();
        // One segment cannot be split, and the watchdog may well allow it.
        let limited = (part.len() > 1).then(|| cancel.or_at(began + STOP_AFTER));
        let outcome = self
            .mapper
            .map(part, attempt, limited.as_ref().unwrap_or(cancel));
        let time = began.elapsed();
        if let Some(notices) = self.notices.take_if(|_| time > LAUNCH_MAX) {
            notices(&format!(
                "a launch took {:.1} s, on a card whose watchdog may kill it; smaller segments would be safer",
                time.as_secs_f64()
            ));
        }
        match outcome {
            Err(Error::Cancelled) if !cancel.is_set() => {
                self.part_max = Some(part.len().div_ceil(SHRINK));
                Ok(None)
            }
            outcome => {
                let fitting = (part.len() as f64 * AIM.div_duration_f64(time)) as usize;
                // A short part does not fill the card, and says little about a long one.
                let known = self.part_max.filter(|_| time <= AIM);
                self.part_max = Some(fitting.max(known.unwrap_or(1)));
                outcome.map(Some)
            }
        }
    }
}

impl Mapper for ShortLaunches {
    fn map(
        &mut self,
        mut segments: &[u64],
        attempt: u32,
        cancel: &Cancel,
    ) -> Result<BatchOutput, Error> {
        let mut whole = BatchOutput::default();
        while !segments.is_empty() {
            let parts = segments.len().div_ceil(self.part_max.unwrap_or(usize::MAX));
            let (part, rest) = segments.split_at(segments.len().div_ceil(parts));
            if let Some(mut output) = self.map_part(part, attempt, cancel)? {
                // The batch is then halved, until the engine gets the two values apart.
                whole.append(&mut output).map_err(|error| {
                    let reason = error.to_string();
                    Error::Failed(Box::new(Failure {
                        reason,
                        ..Failure::default()
                    }))
                })?;
                segments = rest;
            }
        }
        Ok(whole)
    }

    fn release(&mut self) {
        self.mapper.release();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{self, Sender};

    use super::*;

    /// Takes 10 ms a segment, and tells of each launch's segments, or of none if it was stopped.
    struct Slow(Sender<Vec<u64>>);

    impl Mapper for Slow {
        fn map(&mut self, segments: &[u64], _: u32, cancel: &Cancel) -> Result<BatchOutput, Error> {
            for _ in segments {
                cancel
                    .check()
                    .inspect_err(|_| self.0.send(Vec::new()).unwrap())?;
                std::thread::sleep(Duration::from_millis(10));
            }
            self.0.send(segments.into()).unwrap();
            Ok(BatchOutput::default())
        }
    }

    #[test]
    fn a_long_batch_is_stopped_and_then_mapped_once_in_short_parts() {
        let (sender, launches) = mpsc::channel();
        let (mut mapper, cancel) = (
            ShortLaunches::wrap(Box::new(Slow(sender)), None),
            Cancel::default(),
        );
        let segments = Vec::from_iter(0..150);
        mapper.map(&segments, 1, &cancel).unwrap();
        let launches: Vec<_> = launches.try_iter().collect();
        assert!(launches[0].is_empty() && launches.iter().all(|part| part.len() <= 38));
        assert_eq!(launches.concat(), segments);
    }

    #[test]
    fn a_short_batch_sizes_the_parts_of_the_next() {
        let (sender, launches) = mpsc::channel();
        let mut mapper = ShortLaunches::wrap(Box::new(Slow(sender)), None);
        for segments in [1, 90] {
            mapper
                .map(&vec![0; segments], 1, &Cancel::default())
                .unwrap();
        }
        assert!(
            launches
                .try_iter()
                .map(|part| part.len())
                .take(2)
                .all(|length| (1..=30).contains(&length))
        );
    }
}
