//! Keeps the streams and slabs of a small board for all threads.
//!
//! A sub-board's placements depend on its own rows alone, which hundreds of row splits share. On a
//! small board, listing them again for each would cost more than counting with them.

use std::sync::OnceLock;

use super::super::Cut;
use super::colour::SubBoard;
use super::simd::Simd;
use super::slab::{Layout, Slabs};
use super::stream::Stream;

/// Its shelf takes about 135 MB. Larger boards would need too much, and spend less on listing.
const SIZE_MAX: u32 = 21;

/// Indexed by [`SubBoard::key`], and filled on first use.
pub struct Shelf<S: Simd> {
    streams: Vec<OnceLock<Stream>>,
    slabs: Vec<[OnceLock<Slabs<S>>; 2]>,
}

impl<S: Simd> Shelf<S> {
    /// An empty shelf, with no places at all if the board is too large.
    pub fn new(cut: &Cut) -> Self {
        let keys = if cut.size() <= SIZE_MAX {
            2 << cut.odds()
        } else {
            0
        };
        Self {
            streams: (0..keys).map(|_| OnceLock::new()).collect(),
            slabs: (0..keys).map(|_| Default::default()).collect(),
        }
    }

    /// The place for the stream of a sub-board on even columns, over all of [`Cut::even_sets`].
    pub fn stream(&self, board: &SubBoard) -> Option<&OnceLock<Stream>> {
        self.streams.get(board.key)
    }

    /// The place for the slabs of a sub-board on odd columns, over all of [`Cut::odd_sets`].
    pub fn slabs(&self, board: &SubBoard, layout: Layout) -> Option<&OnceLock<Slabs<S>>> {
        Some(&self.slabs.get(board.key)?[layout as usize])
    }
}
