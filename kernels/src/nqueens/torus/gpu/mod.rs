//! `torus` on a GPU. The host lists a batch of segments as `tasks`, and the blocks of `count.cu`
//! take their cells one by one.

mod tasks;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaSlice, DeviceRepr};
use tasks::{Batch, Partner, Patterns, Task};

use super::Cut;
use crate::backend::cuda::{Image, image};
use crate::nqueens::Counter;
use crate::nqueens::colour::gpu::{Launch, Module, RUN, Runner};
use crate::{Cancel, Error};

/// The code of `count.cu`.
pub const IMAGE: Image = image!("torus", "count");

/// The most segments in a launch. The host's planning of one overlaps the other stream's launch.
pub const BATCH_MAX: usize = 256;

/// The most rings in a segment: two sets of even rows, with four of odd rows.
const RINGS_MAX: usize = 8;

/// `count.cu` has the same structure, and explains it.
#[repr(C)]
struct Lists {
    tasks: CUdeviceptr,
    searches: CUdeviceptr,
    partners: CUdeviceptr,
    partner_starts: CUdeviceptr,
    sets: CUdeviceptr,
}

// SAFETY: it is `repr(C)`, and holds only integers, with no padding between them.
unsafe impl DeviceRepr for Lists {}

/// One stream's counter.
pub struct GpuCounter {
    cut: Arc<Cut>,
    runner: Runner,
    batch: Batch,
    tasks: CudaSlice<Task>,
    searches: CudaSlice<Patterns>,
    partners: CudaSlice<Partner>,
    partner_starts: CudaSlice<u32>,
    sets: CudaSlice<u16>,
}

impl GpuCounter {
    /// A counter for each stream of the card on which `module`, the code of [`IMAGE`], is loaded.
    pub fn open(cut: &Arc<Cut>, module: &Module) -> Result<Vec<Self>, Error> {
        // A colour has a pattern for each queen of each ring, and two counts share a word.
        let saved_words = |queens: u32| {
            let counts = cut.sets().of_size(queens).len().next_multiple_of(RUN);
            (RINGS_MAX * counts) as u32 * queens
        };
        let saved_words = (0..=cut.lines()).map(saved_words).fold(0, u32::max);
        let launch = Launch::fit(module, cut.size(), saved_words)?;
        // Each row split of a ring is in the lists of both colours.
        let entries = BATCH_MAX * RINGS_MAX * 2 * cut.size() as usize;
        let counter = |runner: Runner| {
            let (stream, batch) = (runner.stream(), Batch::new(cut, launch.is_doubled()));
            // SAFETY: the kernel reads only what was copied into these before its launch.
            let (tasks, searches, partners, partner_starts) = unsafe {
                (
                    stream.alloc(BATCH_MAX)?,
                    stream.alloc(entries)?,
                    stream.alloc(entries)?,
                    stream.alloc(entries + 1)?,
                )
            };
            Ok(Self {
                cut: Arc::clone(cut),
                sets: stream.clone_htod(&batch.sets)?,
                runner,
                batch,
                tasks,
                searches,
                partners,
                partner_starts,
            })
        };
        let runners = Runner::for_each_stream(module, &launch)?;
        runners.into_iter().map(counter).collect()
    }

    /// The value of at most [`BATCH_MAX`] segments.
    fn count_batch(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error> {
        let cell_count = self.batch.fill(&self.cut, segments)?;
        let (runner, batch) = (&mut self.runner, &self.batch);
        let stream = runner.stream();
        stream.memcpy_htod(&batch.tasks, &mut self.tasks)?;
        stream.memcpy_htod(&batch.searches, &mut self.searches)?;
        stream.memcpy_htod(&batch.partners, &mut self.partners)?;
        stream.memcpy_htod(&batch.partner_starts, &mut self.partner_starts)?;
        let lists = Lists {
            tasks: runner.address(&self.tasks),
            searches: runner.address(&self.searches),
            partners: runner.address(&self.partners),
            partner_starts: runner.address(&self.partner_starts),
            sets: runner.address(&self.sets),
        };
        // SAFETY: the lists were just filled, and `open` allowed for the patterns of any segment.
        unsafe { runner.run(&lists, batch.tasks.len(), cell_count, cancel) }
    }
}

impl Counter for GpuCounter {
    fn count(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error> {
        (segments.chunks(BATCH_MAX))
            .map(|batch| self.count_batch(batch, cancel))
            .sum()
    }
}
