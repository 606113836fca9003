//! Counts the placements of a stream that fit with those of slabs.
//!
//! From a slab comes a table: for every two squares in a pair of the stream's rows, the vector of
//! the slab's placements that spare both. A placement of the stream is offsets into that table, and
//! costs an AND of two or three vectors and a count of the bits in each lane.

use std::array::from_fn;
use std::ops::Range;

use super::board::SubBoard;
use super::simd::Simd;
use super::slab::{Slab, Slabs};
use super::stream::{Offsets, PARTS_MAX, place};

/// The slabs in one pass, which share the cost of reading offsets and of ending runs. More would
/// push the table out of the first cache.
const SLABS_A_PASS: usize = 2;

/// One place of the table.
type Entry<S> = [<S as Simd>::Vector; SLABS_A_PASS];

/// Takes a state, a row of a tile, a slab, and how many pairs of their placements fit in each lane:
/// at most 16 × 6! = 11,520. The state and the function go by value, and so stay in registers.
pub trait Fold<S: Simd, T>: Copy + Fn(T, usize, &Slab<S>, S::Vector) -> T {}

impl<S: Simd, T, F: Copy + Fn(T, usize, &Slab<S>, S::Vector) -> T> Fold<S, T> for F {}

/// The placements of a sub-board on even columns, for each row of a tile.
#[derive(Clone, Copy)]
pub struct Runs<'a> {
    pub board: &'a SubBoard,
    pub pairs: &'a [[Offsets; 2]],
    /// Where each row is in `pairs`.
    pub rows: &'a [Range<usize>],
}

/// The memory of the count, kept from one call to the next.
pub struct PairCounter<S: Simd> {
    simd: S,
    /// An entry of zeros, then one at each [`place`], and room for any offset.
    table: Vec<Entry<S>>,
    /// For each square of a pair of rows, the placements that spare it.
    sparing: [[Entry<S>; 16]; 2],
}

impl<S: Simd> PairCounter<S> {
    /// The size of an entry of the table, in lanes, which are the unit of an offset.
    pub const ENTRY_LANES: usize = SLABS_A_PASS * S::LANES;

    pub fn new(simd: S) -> Self {
        let zeros = [simd.splat(0); SLABS_A_PASS];
        Self {
            simd,
            table: vec![zeros; (1 << u16::BITS) / Self::ENTRY_LANES + 1],
            sparing: [[zeros; _]; _],
        }
    }

    /// Folds every row of `runs`, with each of the `wanted` slabs, into `state`.
    #[inline(always)]
    pub fn count<T>(
        &mut self,
        runs: Runs,
        slabs: &Slabs<S>,
        wanted: Range<usize>,
        mut state: T,
        fold: impl Fold<S, T>,
    ) -> T {
        let rest = wanted.end - wanted.len() % SLABS_A_PASS;
        for first in (wanted.start..rest).step_by(SLABS_A_PASS) {
            state = self.count_slabs::<SLABS_A_PASS, T>(runs, slabs, first, state, fold);
        }
        for first in rest..wanted.end {
            state = self.count_slabs::<1, T>(runs, slabs, first, state, fold);
        }
        state
    }

    /// [`Self::count`] for the slabs from `first` on.
    #[inline(always)]
    fn count_slabs<const SLABS: usize, T>(
        &mut self,
        runs: Runs,
        slabs: &Slabs<S>,
        first: usize,
        state: T,
        fold: impl Fold<S, T>,
    ) -> T {
        let next = slabs.memory(first + SLABS..first + SLABS + SLABS_A_PASS);
        let slabs: [_; SLABS] = from_fn(|index| slabs.get(first + index));
        if runs.board.rows.len() <= 4 {
            self.tabulate(2, runs.board, &slabs);
            self.pass(2, runs, &slabs, next, state, fold)
        } else {
            self.tabulate(PARTS_MAX, runs.board, &slabs);
            self.pass(PARTS_MAX, runs, &slabs, next, state, fold)
        }
    }

    /// Fills the table with the placements of `slabs` that spare each two squares of `board`.
    #[inline(always)]
    fn tabulate<const SLABS: usize>(
        &mut self,
        parts: usize,
        board: &SubBoard,
        slabs: &[Slab<S>; SLABS],
    ) {
        let simd = self.simd;
        for part in 0..parts {
            // A row that does not exist has one square, which every placement spares.
            let mut widths = [1; 2];
            for (half, sparing) in self.sparing.iter_mut().enumerate() {
                for (index, slab) in slabs.iter().enumerate() {
                    sparing[0][index] = slab.present;
                    let Some(row) = board.rows.get(2 * part + half) else {
                        continue;
                    };
                    let [sums, differences] = row.diagonals(board.size);
                    let holders = slab.holders[sums..]
                        .iter()
                        .zip(&slab.holders[differences..]);
                    widths[half] = board.width;
                    for (sparing, (&a, &b)) in sparing[..board.width].iter_mut().zip(holders) {
                        sparing[index] = simd.and_not(slab.present, simd.or(a, b));
                    }
                }
            }
            for (column, &second) in self.sparing[1][..widths[1]].iter().enumerate() {
                let entries = &mut self.table[place(board.width, part, [0, column])..];
                for (entry, first) in entries.iter_mut().zip(&self.sparing[0][..widths[0]]) {
                    for index in 0..SLABS {
                        entry[index] = simd.and(first[index], second[index]);
                    }
                }
            }
        }
    }

    /// Takes every row's run past the table, and meanwhile fetches `next`.
    #[inline(always)]
    fn pass<const SLABS: usize, T>(
        &self,
        parts: usize,
        runs: Runs,
        slabs: &[Slab<S>; SLABS],
        next: &[S::Vector],
        mut state: T,
        fold: impl Fold<S, T>,
    ) -> T {
        let (simd, table) = (self.simd, self.table.as_ptr().cast::<u16>());
        for (row, run) in runs.rows.iter().enumerate() {
            // Cached slabs exceed the processor's cache. A few lines at a time cause no stall.
            if let Some(vectors) = next.as_chunks::<4>().0.get(row) {
                for vector in vectors {
                    simd.prefetch(vector);
                }
            }
            // A carry-save adder halves the vectors whose bits are counted.
            let (mut ones, mut twos) = ([simd.splat(0); SLABS], [simd.splat(0); SLABS]);
            for pair in &runs.pairs[run.clone()] {
                for index in 0..SLABS {
                    let mut fitting = [simd.splat(!0); 2];
                    for (fitting, offsets) in fitting.iter_mut().zip(pair) {
                        for &offset in &offsets[..parts] {
                            let lane = usize::from(offset) + index * S::LANES;
                            // SAFETY: the table is an entry longer than 65,536 lanes, and `index`
                            // is within an entry, so the read stays within the table at any
                            // offset. A vector is integers, valid whatever its bytes.
                            let sparing =
                                unsafe { table.add(lane).cast::<S::Vector>().read_unaligned() };
                            *fitting = simd.and(*fitting, sparing);
                        }
                    }
                    let (sums, carries) = simd.full_add([ones[index], fitting[0], fitting[1]]);
                    ones[index] = sums;
                    twos[index] = simd.add(twos[index], simd.count_ones(carries));
                }
            }
            for (index, slab) in slabs.iter().enumerate() {
                let doubled = simd.add(twos[index], twos[index]);
                let fitting = simd.add(doubled, simd.count_ones(ones[index]));
                state = fold(state, row, slab, fitting);
            }
        }
        state
    }
}
