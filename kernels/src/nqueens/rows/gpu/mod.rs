//! `rows` on a GPU. The host expands a batch of segments into enough boards to fill the card, and
//! `rows.cu` counts their solutions. One stream's expansion overlaps the other's kernel.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;

use cudarc::driver::{CudaFunction, CudaSlice, DeviceRepr, LaunchConfig, PushKernelArg};
use hetmr_schemas::device::Kernel;

use super::Cut;
use super::board::Board;
use crate::backend::cuda::{Card, Image, Lane, image};
use crate::nqueens::Counter;
use crate::{Cancel, Error};

const IMAGE: Image = image!("rows", "rows");

/// At N = 29 a block's stacks take 26 KB.
const BLOCK_THREADS: u32 = 64;
/// Several for each thread, so that the threads end together.
const BOARDS_PER_MULTIPROCESSOR: usize = 8192;
/// Expanding adds fewer boards at a time than this, the width of a mask.
const CHILDREN_MAX: usize = 32;
/// A board with no more empty rows than this costs more to hand over than to finish.
const EMPTY_ROWS_MIN: u32 = 8;

// SAFETY: a `Board` is `repr(C)` and holds four integers, with no padding.
unsafe impl DeviceRepr for Board {}

/// One stream's counter.
pub struct GpuCounter {
    cut: Arc<Cut>,
    lane: Lane,
    function: CudaFunction,
    config: LaunchConfig,
    /// Emptiest first, which leaves the short ones for the end of a launch.
    queue: VecDeque<Board>,
    boards: CudaSlice<Board>,
    /// The kernel's `Totals`.
    totals: CudaSlice<u64>,
}

impl GpuCounter {
    /// The most segments in a batch: all of any cut.
    pub const BATCH_MAX: usize = 512;

    /// Loads the kernel, and allocates a counter for each of the card's streams.
    pub fn open(cut: &Arc<Cut>, card: &Card) -> Result<(Vec<Self>, Kernel), Error> {
        let (module, kernel) = card.load(&IMAGE)?;
        let function = module.load_function("count")?;
        let config = launch_config(cut.size(), &function, card)?;
        let room = card.gpu.multiprocessors as usize * BOARDS_PER_MULTIPROCESSOR;
        let counter = |lane: Lane| {
            Ok(Self {
                cut: Arc::clone(cut),
                function: function.clone(),
                config,
                queue: VecDeque::with_capacity(room),
                // SAFETY: the kernel reads only the boards that were copied in before its launch.
                boards: unsafe { lane.stream.alloc(room) }?,
                totals: lane.stream.alloc_zeros(3)?,
                lane,
            })
        };
        let counters: Result<_, Error> = card.lanes()?.into_iter().map(counter).collect();
        Ok((counters?, kernel))
    }

    /// The solutions that extend `roots`, which are at most [`Self::BATCH_MAX`].
    fn completions(&mut self, roots: &[Board], cancel: &Cancel) -> Result<u128, Error> {
        self.expand(roots);
        let boards = &*self.queue.make_contiguous();
        let board_count = boards.len() as u32;
        let stream = Arc::clone(&self.lane.stream);
        stream.memcpy_htod(boards, &mut self.boards)?;
        stream.memset_zeros(&mut self.totals)?;
        let mut launch = stream.launch_builder(&self.function);
        launch
            .arg(&self.boards)
            .arg(&board_count)
            .arg(&mut self.totals)
            .arg(&self.lane.stop);
        // SAFETY: the arguments match the kernel's parameters, and `board_count` boards were copied
        // in. None is emptier than a segment, which is what the stacks are sized for.
        unsafe { launch.launch(self.config) }?;
        self.lane.wait(cancel)?;

        let mut totals = [0; 3];
        stream.memcpy_dtoh(&self.totals, &mut totals)?;
        stream.synchronize()?;
        let [_, low, high] = totals.map(u128::from);
        Ok(high << 64 | low)
    }

    /// Fills the queue, breadth first, with boards that together have the solutions of `roots`.
    fn expand(&mut self, roots: &[Board]) {
        let queue = &mut self.queue;
        queue.clear();
        queue.extend(roots.iter().filter(|root| root.untried != 0));
        while queue.len() + CHILDREN_MAX <= self.boards.len()
            && let Some(&(mut parent)) = queue.front()
            && parent.empty_rows() > EMPTY_ROWS_MIN
        {
            queue.pop_front();
            while parent.untried != 0 {
                let child = parent.advance();
                if child.untried != 0 {
                    queue.push_back(child);
                }
            }
        }
    }
}

/// The grid and the stacks for a board of `size` rows.
fn launch_config(size: u32, function: &CudaFunction, card: &Card) -> Result<LaunchConfig, Error> {
    // A segment fills two rows, or leaves only the last, and the last needs no entry.
    let shared_mem_bytes = size.saturating_sub(3) * BLOCK_THREADS * size_of::<Board>() as u32;
    let resident = function.occupancy_max_active_blocks_per_multiprocessor(
        BLOCK_THREADS,
        shared_mem_bytes as usize,
        None,
    )?;
    // One block short of a full card, so that the other stream's kernel can start and see a cancel.
    let blocks = (resident * card.gpu.multiprocessors).max(2) - 1;
    Ok(LaunchConfig {
        grid_dim: (blocks, 1, 1),
        block_dim: (BLOCK_THREADS, 1, 1),
        shared_mem_bytes,
    })
}

impl Counter for GpuCounter {
    fn count(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error> {
        let mut total = 0;
        for batch in segments.chunks(Self::BATCH_MAX) {
            let root = |&number| Ok(Board::new(self.cut.size(), self.cut.segment(number)?));
            let roots: Result<Vec<_>, Error> = batch.iter().map(root).collect();
            total += self.cut.weight() * self.completions(&roots?, cancel)?;
        }
        Ok(total)
    }
}
