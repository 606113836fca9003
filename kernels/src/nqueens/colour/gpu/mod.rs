//! The search of one colour on a GPU, which is in `block.cuh`, and the host's side of a launch.
//! `docs/nqueens-gpu.md` explains the kernels.

mod job;
mod launch;
#[cfg(test)]
pub mod testing;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaSlice, CudaStream, DevicePtr, DeviceRepr, PushKernelArg};
use job::{Job, Totals};
pub use launch::{Launch, Module, complements_are_free};

use crate::backend::cuda::Lane;
use crate::{Cancel, Error};

/// The sets of odd columns that a thread reads out at once, as in `block.cuh`.
pub const RUN: usize = 8;

/// One stream, with the device memory that its launches need whatever the method.
pub struct Runner {
    lane: Lane,
    launch: Launch,
    scratch: CudaSlice<u32>,
    totals: CudaSlice<Totals>,
}

impl Runner {
    /// A runner for each of the card's streams.
    pub fn for_each_stream(module: &Module, launch: &Launch) -> Result<Vec<Self>, Error> {
        let scratch_words = launch.config.grid_dim.0 as usize * launch.scratch_words as usize;
        let runner = |lane: Lane| {
            Ok(Self {
                // SAFETY: only the kernel uses it, and it writes every word before it reads it.
                scratch: unsafe { lane.stream.alloc(scratch_words) }?,
                totals: lane.stream.clone_htod(&[Totals::default()])?,
                launch: launch.clone(),
                lane,
            })
        };
        module.card.lanes()?.into_iter().map(runner).collect()
    }

    pub fn stream(&self) -> &std::sync::Arc<CudaStream> {
        &self.lane.stream
    }

    /// Where a buffer of this stream is on the card.
    pub fn address<T>(&self, buffer: &CudaSlice<T>) -> CUdeviceptr {
        buffer.device_ptr(self.stream()).0
    }

    /// Runs the kernel, and returns the sum of its cells' values.
    ///
    /// # Safety
    ///
    /// `lists` must be what the kernel takes as its second parameter. It must describe this many
    /// tasks and cells, in buffers of this stream, and need no more than [`Launch::saved_words`].
    pub unsafe fn run(
        &mut self,
        lists: &impl DeviceRepr,
        task_count: usize,
        cell_count: u32,
        cancel: &Cancel,
    ) -> Result<u128, Error> {
        let mut totals = [Totals::default()];
        self.lane.stream.memcpy_htod(&totals, &mut self.totals)?;
        let job = Job {
            scratch: self.address(&self.scratch),
            totals: self.address(&self.totals),
            stop: self.address(&self.lane.stop),
            task_count: task_count as u32,
            cell_count,
            evens: self.launch.evens,
            odds: self.launch.odds,
            scratch_words: self.launch.scratch_words,
            saved_words: self.launch.saved_words,
            table_words: self.launch.table_words,
            padding: 0,
        };
        let mut builder = self.lane.stream.launch_builder(&self.launch.function);
        // SAFETY: the first parameter is a `Job`, whose buffers have the sizes that `Launch` worked
        // out for this grid and belong to this stream alone. The caller answers for the second.
        unsafe { builder.arg(&job).arg(lists).launch(self.launch.config) }?;
        self.lane.wait(cancel)?;

        self.lane.stream.memcpy_dtoh(&self.totals, &mut totals)?;
        self.lane.stream.synchronize()?;
        let [totals] = totals;
        if totals.missing != 0 {
            return Err(Error::Overflow);
        }
        Ok(u128::from(totals.high) << 64 | u128::from(totals.low))
    }
}
