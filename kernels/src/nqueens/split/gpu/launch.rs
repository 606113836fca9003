//! Fits the kernel to a board and a card: where its table goes, and how many warps share one.

use std::sync::Arc;

use cudarc::driver::sys::{CUdevice_attribute, CUfunction_attribute};
use cudarc::driver::{CudaFunction, CudaModule, LaunchConfig};

use super::super::Cut;
use crate::Error;
use crate::backend::cuda::Card;

const WARP: u32 = 32;
/// The shared memory for one warp's queues. `count.cu` asserts this and the next.
const QUEUES_BYTES: u32 = 6400;
/// The device memory for one warp's stack and seeds.
const FRAMES_BYTES: u32 = 24_576;
/// The shelves of a block, which hold dark's counts.
const SHELVES: u32 = 8;
/// A table up to this size is worth doubling, to have every family counted whole. A larger one
/// would crowd out too many warps.
const DOUBLED_BYTES_MAX: u32 = 4096;
/// The warps of a block. Others would load a multiprocessor's four schedulers unevenly.
const WARPS: [u32; 6] = [1, 2, 4, 8, 12, 24];

/// One of the kernel's two entry points, with its grid and the sizes of its memory.
#[derive(Clone)]
pub struct Launch {
    pub function: CudaFunction,
    pub config: LaunchConfig,
    /// Whether the table has room for each index twice.
    pub doubled: bool,
    pub table_words: u32,
    pub shelf_words: u32,
    /// The device memory of one block.
    pub scratch_words: u32,
}

impl Launch {
    /// The most shared memory that a block can have on `card`.
    pub fn block_bytes_max(card: &Card) -> Result<u32, Error> {
        let ask = |what| card.context.attribute(what).map(i32::unsigned_abs);
        let plain = ask(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?;
        let opted = ask(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        Ok(plain.max(opted))
    }

    /// The launch for `cut` that needs at most `block_bytes_max` of shared memory a block.
    pub fn fit(
        cut: &Cut,
        card: &Card,
        module: &Arc<CudaModule>,
        block_bytes_max: u32,
    ) -> Result<Self, Error> {
        let indices = 1 << (cut.odds() - 1);
        let doubled = 4 * indices <= DOUBLED_BYTES_MAX;
        // At least 16 bytes, so that the frames after it stay aligned.
        let table_words = (indices << u32::from(doubled)).max(4);

        let mut function = module.load_function("count_in_shared_memory")?;
        let room = block_bytes_max.saturating_sub(function.shared_size_bytes()?.unsigned_abs());
        let shared_table = Some(4 * table_words).filter(|bytes| QUEUES_BYTES + bytes <= room);
        if shared_table.is_none() {
            function = module.load_function("count_in_device_memory")?;
        }
        let config = grid(&function, card, shared_table, room)?;

        let device_words = shared_table.map_or(table_words, |_| 0);
        // Whole cache lines, which also aligns the frames.
        let shelf_words = (cut.odd_sets(cut.odds() / 2).len() as u32).next_multiple_of(32);
        let frames_words = config.block_dim.0 / WARP * FRAMES_BYTES / 4;
        Ok(Self {
            function,
            config,
            doubled,
            table_words,
            shelf_words,
            scratch_words: SHELVES * shelf_words + device_words + frames_words,
        })
    }
}

/// A grid that fills the card, with blocks of at most `room` bytes of dynamic shared memory.
///
/// Every warp pays for starting and draining each search, so small blocks do less work. But they
/// have more tables, which leave room for fewer warps. The smallest block wins that reaches five
/// sixths of the most warps. With tables in device memory the largest does, to spare the cache.
fn grid(
    function: &CudaFunction,
    card: &Card,
    shared_table_bytes: Option<u32>,
    room: u32,
) -> Result<LaunchConfig, Error> {
    let dynamic_bytes = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    function.set_attribute(dynamic_bytes, room.cast_signed())?;
    let bytes = |warps| warps * QUEUES_BYTES + shared_table_bytes.unwrap_or(0);
    let mut shapes = Vec::new();
    for warps in WARPS.into_iter().filter(|&warps| bytes(warps) <= room) {
        let (threads, bytes) = (warps * WARP, bytes(warps) as usize);
        let blocks =
            function.occupancy_max_active_blocks_per_multiprocessor(threads, bytes, None)?;
        shapes.push((warps, blocks));
    }
    if shared_table_bytes.is_none() {
        shapes.reverse();
    }
    let most = shapes
        .iter()
        .map(|(warps, blocks)| warps * blocks)
        .fold(1, u32::max);
    let Some((warps, blocks)) = shapes
        .into_iter()
        .find(|(warps, blocks)| 6 * warps * blocks >= 5 * most)
    else {
        return Err(Error::Unsupported(format!(
            "{} cannot hold one block of the `split` kernel",
            card.gpu.model
        )));
    };
    // One block short of a full card, so that the other stream's kernel can start and see a cancel.
    Ok(LaunchConfig {
        grid_dim: ((blocks * card.gpu.multiprocessors).max(2) - 1, 1, 1),
        block_dim: (warps * WARP, 1, 1),
        shared_mem_bytes: bytes(warps),
    })
}
