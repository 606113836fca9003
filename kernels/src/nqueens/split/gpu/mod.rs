//! `split` on a GPU. The host lists a batch of segments as `tasks`, and the blocks of `count.cu`
//! take their cells one by one.

mod tasks;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaSlice, DeviceRepr};
use tasks::{Batch, Sets, TASKS_PER_SEGMENT, Task};

use super::Cut;
use crate::backend::cuda::{Image, image};
use crate::nqueens::Counter;
use crate::nqueens::colour::gpu::{Launch, Module, RUN, Runner};
use crate::{Cancel, Error};

/// The code of `count.cu`.
pub const IMAGE: Image = image!("split", "count");

/// The most segments in a launch. A task has under 2^12 cells, so a launch has under 2^29.
pub const BATCH_MAX: usize = 1 << 15;

/// `count.cu` has the same structure, and explains it.
#[repr(C)]
struct Lists {
    tasks: CUdeviceptr,
    even_sets: CUdeviceptr,
    odd_sets: CUdeviceptr,
    odd_starts: CUdeviceptr,
}

// SAFETY: it is `repr(C)`, and holds only integers, with no padding between them.
unsafe impl DeviceRepr for Lists {}

/// One stream's counter.
pub struct GpuCounter {
    cut: Arc<Cut>,
    runner: Runner,
    batch: Batch,
    tasks: CudaSlice<Task>,
    even_sets: CudaSlice<u16>,
    odd_sets: CudaSlice<u16>,
    odd_starts: CudaSlice<u32>,
}

impl GpuCounter {
    /// A counter for each stream of the card on which `module`, the code of [`IMAGE`], is loaded.
    pub fn open(cut: &Arc<Cut>, module: &Module) -> Result<Vec<Self>, Error> {
        // Dark's counts for 16 row splits, two to a word.
        let counts = 16 * cut.odd_sets(cut.odds() / 2).len().next_multiple_of(RUN);
        let launch = Launch::fit(module, cut.size(), counts as u32 / 2)?;
        let (even, odd) = (Sets::even(cut), Sets::odd(cut));
        let counter = |runner: Runner| {
            let stream = runner.stream();
            Ok(Self {
                cut: Arc::clone(cut),
                batch: Batch::new(&even, launch.is_doubled(), BATCH_MAX),
                // SAFETY: the kernel reads only the tasks that were copied in before its launch.
                tasks: unsafe { stream.alloc(BATCH_MAX * TASKS_PER_SEGMENT) }?,
                even_sets: stream.clone_htod(&even.sets)?,
                odd_sets: stream.clone_htod(&odd.sets)?,
                odd_starts: stream.clone_htod(&odd.starts)?,
                runner,
            })
        };
        let runners = Runner::for_each_stream(module, &launch)?;
        runners.into_iter().map(counter).collect()
    }

    /// The value of at most [`BATCH_MAX`] segments.
    fn count_batch(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error> {
        let cell_count = self.batch.fill(&self.cut, segments)?;
        let (runner, tasks) = (&mut self.runner, &self.batch.tasks);
        runner.stream().memcpy_htod(tasks, &mut self.tasks)?;
        let lists = Lists {
            tasks: runner.address(&self.tasks),
            even_sets: runner.address(&self.even_sets),
            odd_sets: runner.address(&self.odd_sets),
            odd_starts: runner.address(&self.odd_starts),
        };
        // SAFETY: the lists were just filled, and no saved table is longer than `open` allowed for.
        unsafe { runner.run(&lists, tasks.len(), cell_count, cancel) }
    }
}

impl Counter for GpuCounter {
    fn count(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error> {
        (segments.chunks(BATCH_MAX))
            .map(|batch| self.count_batch(batch, cancel))
            .sum()
    }
}
