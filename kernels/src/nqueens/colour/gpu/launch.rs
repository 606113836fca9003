//! Fits a kernel to a board and a card: where its table goes, and how many warps share one.

use std::sync::Arc;

use cudarc::driver::sys::{CUdevice_attribute, CUfunction_attribute};
use cudarc::driver::{CudaFunction, CudaModule, LaunchConfig};
use hetmr_schemas::device::Kernel;

use crate::Error;
use crate::backend::cuda::{Card, Image};

const WARP: u32 = 32;
/// The shared memory for one warp's queues. `block.cuh` asserts this and the next.
pub const QUEUES_BYTES: u32 = 3840;
/// The device memory for one warp's stack, seeds and other queues.
const WARP_BYTES: u32 = 35_328;
/// The warps of a block. Others would load a multiprocessor's four schedulers unevenly.
const WARPS: [u32; 6] = [1, 2, 4, 8, 12, 24];

/// The code of a method, loaded on a card.
pub struct Module<'a> {
    pub card: &'a Card,
    pub code: Arc<CudaModule>,
    /// The most shared memory that a block may have.
    pub block_bytes_max: u32,
}

impl<'a> Module<'a> {
    /// Loads `image`, and says which of its files was taken.
    pub fn load(card: &'a Card, image: &Image) -> Result<(Self, Kernel), Error> {
        let ask = |what| card.context.attribute(what).map(i32::unsigned_abs);
        let plain = ask(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?;
        let opted = ask(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        let (code, kernel) = card.load(image)?;
        let module = Self {
            card,
            code,
            block_bytes_max: plain.max(opted),
        };
        Ok((module, kernel))
    }
}

/// An entry point of a kernel, with its grid and the sizes of its memory.
#[derive(Clone)]
pub struct Launch {
    pub function: CudaFunction,
    pub config: LaunchConfig,
    /// The number of even columns.
    pub evens: u32,
    /// The number of odd columns.
    pub odds: u32,
    pub table_words: u32,
    /// The part of a block's device memory in which it saves counts.
    pub saved_words: u32,
    /// The device memory of one block.
    pub scratch_words: u32,
}

impl Launch {
    /// The launch for a board of `size` rows. `saved_words` must be a multiple of 4, which aligns
    /// the frames after them.
    pub fn fit(module: &Module, size: u32, saved_words: u32) -> Result<Self, Error> {
        let mut function = module.code.load_function("count_in_shared_memory")?;
        let static_bytes = function.shared_size_bytes()?.unsigned_abs();
        let room = module.block_bytes_max.saturating_sub(static_bytes);

        let odds = size.div_ceil(2);
        // At least 16 bytes, so that the frames after it stay aligned.
        let mut table_words = (1 << (odds - 1)).max(4);
        let mut shape = Shape::choose(&function, Some(table_words), room)?;
        // A doubled table lets every search count four tails. That is worth blocks of twice the size
        // only with an odd number of odd columns, where `complements_are_free` is mostly false.
        if let Some(plain) = shape
            && let Some(doubled) = Shape::choose(&function, Some(2 * table_words), room)?
            && doubled.comes_near(plain.resident_warps)
            && (odds % 2 == 1 || doubled.warps < 2 * plain.warps)
        {
            (table_words, shape) = (2 * table_words, Some(doubled));
        }
        let mut device_words = 0;
        if shape.is_none() {
            function = module.code.load_function("count_in_device_memory")?;
            (device_words, shape) = (table_words, Shape::choose(&function, None, room)?);
        }
        let gpu = &module.card.gpu;
        let shape = shape.ok_or_else(|| {
            let model = &gpu.model;
            Error::Unsupported(format!(
                "{model} cannot hold one block of the N-Queens kernel"
            ))
        })?;

        let blocks = shape.resident_warps / shape.warps * gpu.multiprocessors;
        // One block short of a full card, so that the other stream's kernel can start and see a cancel.
        let config = LaunchConfig {
            grid_dim: (blocks.max(2) - 1, 1, 1),
            block_dim: (shape.warps * WARP, 1, 1),
            shared_mem_bytes: shape.shared_bytes,
        };
        Ok(Self {
            function,
            config,
            evens: size / 2,
            odds,
            table_words,
            saved_words,
            scratch_words: saved_words + device_words + shape.warps * WARP_BYTES / 4,
        })
    }

    /// Whether the table has room for each index twice.
    pub fn is_doubled(&self) -> bool {
        self.table_words >= 1 << self.odds
    }
}

/// Whether a family of four tails with this many `queens` on `columns` odd columns fits a table that
/// is not doubled, half of it at complemented indices.
///
/// With `b` queens on `n` columns an index has `b` or `b - 1` of its `n - 1` bits set, and a
/// complement `n - b - 1` or `n - b`. The other colour has `n - b` queens, and the same answer.
pub fn complements_are_free(columns: u32, queens: u32) -> bool {
    columns.abs_diff(2 * queens) >= 2
}

/// The size of a block.
#[derive(Clone, Copy)]
struct Shape {
    warps: u32,
    /// Its dynamic shared memory.
    shared_bytes: u32,
    /// The warps of all the blocks that a multiprocessor holds.
    resident_warps: u32,
}

impl Shape {
    /// The best block with at most `room` bytes of dynamic shared memory, if any fits.
    ///
    /// Every warp pays for starting and draining each search, so small blocks do less work. But
    /// they have more tables, which leave room for fewer warps. The smallest block wins that comes
    /// near the most warps. With tables in device memory the largest does, to spare the cache.
    fn choose(
        function: &CudaFunction,
        shared_table_words: Option<u32>,
        room: u32,
    ) -> Result<Option<Self>, Error> {
        let dynamic_bytes = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        function.set_attribute(dynamic_bytes, room.cast_signed())?;
        let bytes = |warps| warps * QUEUES_BYTES + 4 * shared_table_words.unwrap_or(0);
        let mut shapes = Vec::new();
        for warps in WARPS.into_iter().filter(|&warps| bytes(warps) <= room) {
            let (threads, shared_bytes) = (warps * WARP, bytes(warps));
            let blocks = function.occupancy_max_active_blocks_per_multiprocessor(
                threads,
                shared_bytes as usize,
                None,
            )?;
            shapes.push(Self {
                warps,
                shared_bytes,
                resident_warps: warps * blocks,
            });
        }
        if shared_table_words.is_none() {
            shapes.reverse();
        }
        let most = shapes
            .iter()
            .map(|shape| shape.resident_warps)
            .fold(1, u32::max);
        Ok(shapes.into_iter().find(|shape| shape.comes_near(most)))
    }

    /// Whether a multiprocessor holds at least five sixths of this many warps.
    fn comes_near(self, resident_warps: u32) -> bool {
        6 * self.resident_warps >= 5 * resident_warps
    }
}
