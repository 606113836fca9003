//! Keeps the streams and slabs of a small board for all threads.
//!
//! A sub-board's placements depend on its own rows alone, which hundreds of row splits share. On a
//! small board, listing them again for each would cost more than counting with them.

use std::sync::OnceLock;

use super::board::SubBoard;
use super::simd::Simd;
use super::slab::{Layout, Slabs};
use super::stream::Stream;

/// Its cache takes about 135 MB. Larger boards would need too much, and spend less on listing.
const SIZE_MAX: u32 = 21;

/// Indexed by [`SubBoard::key`], and filled on first use.
pub struct Cache<S: Simd> {
    streams: Vec<OnceLock<Stream>>,
    slabs: Vec<[OnceLock<Slabs<S>>; 2]>,
}

impl<S: Simd> Cache<S> {
    /// An empty cache for a board of `size` rows, with no places at all if that is too large.
    pub fn new(size: u32) -> Self {
        let keys = if size <= SIZE_MAX {
            2 << size.div_ceil(2)
        } else {
            0
        };
        Self {
            streams: (0..keys).map(|_| OnceLock::new()).collect(),
            slabs: (0..keys).map(|_| Default::default()).collect(),
        }
    }

    /// The place for the stream of a sub-board on even columns, over all of a tile's `even_sets`.
    pub fn stream(&self, board: &SubBoard) -> Option<&OnceLock<Stream>> {
        self.streams.get(board.key())
    }

    /// The place for the slabs of a sub-board on odd columns, over all of a tile's `odd_sets`.
    pub fn slabs(&self, board: &SubBoard, layout: Layout) -> Option<&OnceLock<Slabs<S>>> {
        Some(&self.slabs.get(board.key())?[layout as usize])
    }
}
