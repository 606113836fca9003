//! Lists the placements of a sub-board as offsets into a table.
//!
//! Rows are taken in pairs, and the table has an entry for every two squares of a pair. So a
//! placement is at most three offsets.

use std::array::from_fn;
use std::ops::Range;

use super::board::SubBoard;
use super::sieve::{PLACEMENTS_MAX, QUEENS_MAX, Sieve};

/// The pairs of rows of a sub-board.
pub const PARTS_MAX: usize = QUEENS_MAX / 2;

/// For each pair of rows, the offset of its entry in the table, in 16-bit lanes.
pub type Offsets = [u16; PARTS_MAX];

/// The place in the table of the entry for two columns of a pair of rows. It is at most 3 × 15²,
/// so 16 bits hold the offset even of an entry of 64 lanes. Place 0 is for an entry of zeros.
#[inline(always)]
pub fn place(width: usize, part: usize, [first, second]: [usize; 2]) -> usize {
    1 + (part * width + second) * width + first
}

/// The placements of a sub-board on several sets of columns.
#[derive(Clone, Default)]
pub struct Stream {
    /// Two at a time. An odd one out goes with offsets of 0.
    pub pairs: Vec<[Offsets; 2]>,
    /// Where each set of columns is in `pairs`.
    pub runs: Vec<Range<usize>>,
}

impl Stream {
    /// Becomes the placements of `board` for each of dark's `column_sets`.
    #[inline(always)]
    pub fn fill(
        &mut self,
        sieve: &mut Sieve,
        board: &SubBoard,
        column_sets: &[u16],
        entry_lanes: usize,
    ) {
        // An offset is linear in the columns, so a code can be all of them, side by side.
        let offset = |part, columns| {
            let lanes = place(board.width, part, columns) * entry_lanes;
            (lanes as u64) << (16 * part)
        };
        let origin: u64 = (0..PARTS_MAX).map(|part| offset(part, [0, 0])).sum();
        let mut row_factors = [0; QUEENS_MAX];
        for (row, factor) in row_factors[..board.rows.len()].iter_mut().enumerate() {
            *factor = offset(row / 2, [1 - row % 2, row % 2]) - offset(row / 2, [0, 0]);
        }
        sieve.prepare(board, row_factors);

        self.pairs.clear();
        self.runs.clear();
        let mut listed = [Offsets::default(); PLACEMENTS_MAX + 1];
        for &columns in column_sets {
            let len = sieve.for_each(
                columns,
                |column| column as u64,
                |index, code| {
                    listed[index] = from_fn(|part| ((origin + code) >> (16 * part)) as u16)
                },
            );
            listed[len] = Offsets::default();
            let start = self.pairs.len();
            self.pairs.extend_from_slice(listed[..=len].as_chunks().0);
            self.runs.push(start..self.pairs.len());
        }
    }
}
