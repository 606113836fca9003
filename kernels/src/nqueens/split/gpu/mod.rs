//! `split` on a GPU. The host lists a batch of segments as `tasks`, and the blocks of `count.cu`
//! take their cells one by one. `docs/nqueens-gpu.md` explains the kernel.

mod job;
mod launch;
mod tasks;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use cudarc::driver::{CudaModule, CudaSlice, CudaStream, DevicePtr, PushKernelArg, sys};
use hetmr_schemas::device::Kernel;
use job::{Job, Tally, Task};
use launch::Launch;
use tasks::{Batch, Sets, TASKS_PER_SEGMENT};

use super::Cut;
use crate::backend::cuda::{Card, Image, Lane, image};
use crate::nqueens::Counter;
use crate::{Cancel, Error};

const IMAGE: Image = image!("split", "count");

/// One stream's counter.
pub struct GpuCounter {
    cut: Arc<Cut>,
    lane: Lane,
    launch: Launch,
    batch: Batch,
    memory: Memory,
}

/// What a [`Job`] points to.
struct Memory {
    tasks: CudaSlice<Task>,
    even_sets: CudaSlice<u16>,
    odd_sets: CudaSlice<u16>,
    odd_starts: CudaSlice<u32>,
    scratch: CudaSlice<u32>,
    tally: CudaSlice<Tally>,
}

impl GpuCounter {
    /// The most segments in a launch. A task has under 2^12 cells, so a launch has under 2^29.
    pub const BATCH_MAX: usize = 1 << 15;

    /// Loads the kernel, and allocates a counter for each of the card's streams.
    pub fn open(cut: &Arc<Cut>, card: &Card) -> Result<(Vec<Self>, Kernel), Error> {
        let (module, kernel) = card.load(&IMAGE)?;
        let counters = Self::within(cut, card, &module, Launch::block_bytes_max(card)?)?;
        Ok((counters, kernel))
    }

    /// Counters whose blocks have at most `block_bytes_max` of shared memory.
    fn within(
        cut: &Arc<Cut>,
        card: &Card,
        module: &Arc<CudaModule>,
        block_bytes_max: u32,
    ) -> Result<Vec<Self>, Error> {
        let launch = Launch::fit(cut, card, module, block_bytes_max)?;
        let scratch_words = launch.config.grid_dim.0 as usize * launch.scratch_words as usize;
        let (even, odd) = (Sets::even(cut), Sets::odd(cut));
        let counter = |lane: Lane| {
            let stream = &lane.stream;
            let memory = Memory {
                // SAFETY: the kernel reads only the tasks that were copied in before its launch.
                tasks: unsafe { stream.alloc(Self::BATCH_MAX * TASKS_PER_SEGMENT) }?,
                even_sets: stream.clone_htod(&even.sets)?,
                odd_sets: stream.clone_htod(&odd.sets)?,
                odd_starts: stream.clone_htod(&odd.starts)?,
                // SAFETY: only the kernel uses it, and it writes every word before it reads it.
                scratch: unsafe { stream.alloc(scratch_words) }?,
                tally: stream.clone_htod(&[Tally::default()])?,
            };
            Ok(Self {
                cut: Arc::clone(cut),
                launch: launch.clone(),
                batch: Batch::new(&even, launch.doubled, Self::BATCH_MAX),
                memory,
                lane,
            })
        };
        card.lanes()?.into_iter().map(counter).collect()
    }

    /// The value of at most [`Self::BATCH_MAX`] segments.
    fn count_batch(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error> {
        let cell_count = self.batch.fill(&self.cut, segments)?;
        let stream = Arc::clone(&self.lane.stream);
        let mut tally = [Tally::default()];
        stream.memcpy_htod(&self.batch.tasks, &mut self.memory.tasks)?;
        stream.memcpy_htod(&tally, &mut self.memory.tally)?;
        let job = self.job(cell_count);
        let mut builder = stream.launch_builder(&self.launch.function);
        // SAFETY: the kernel's one parameter is a `Job`. Its buffers have the sizes that `Launch`
        // worked out for this grid, and belong to this counter and its stream alone.
        unsafe { builder.arg(&job).launch(self.launch.config) }?;
        self.lane.wait(cancel)?;

        stream.memcpy_dtoh(&self.memory.tally, &mut tally)?;
        stream.synchronize()?;
        let [
            Tally {
                low, high, lost, ..
            },
        ] = tally;
        if lost != 0 {
            return Err(Error::Overflow);
        }
        Ok(u128::from(high) << 64 | u128::from(low))
    }

    fn job(&self, cell_count: u32) -> Job {
        let (memory, stream) = (&self.memory, &self.lane.stream);
        Job {
            tasks: address(&memory.tasks, stream),
            even_sets: address(&memory.even_sets, stream),
            odd_sets: address(&memory.odd_sets, stream),
            odd_starts: address(&memory.odd_starts, stream),
            scratch: address(&memory.scratch, stream),
            tally: address(&memory.tally, stream),
            stop: address(&self.lane.stop, stream),
            task_count: self.batch.tasks.len() as u32,
            cell_count,
            evens: self.cut.evens(),
            odds: self.cut.odds(),
            scratch_words: self.launch.scratch_words,
            shelf_words: self.launch.shelf_words,
            table_words: self.launch.table_words,
            padding: 0,
        }
    }
}

fn address<T>(buffer: &CudaSlice<T>, stream: &CudaStream) -> sys::CUdeviceptr {
    buffer.device_ptr(stream).0
}

impl Counter for GpuCounter {
    fn count(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error> {
        (segments.chunks(Self::BATCH_MAX))
            .map(|batch| self.count_batch(batch, cancel))
            .sum()
    }
}
