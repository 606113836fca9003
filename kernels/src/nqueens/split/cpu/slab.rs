//! Bit-slices the placements of a sub-board.
//!
//! In a *slab*, a lane of a vector is a set of columns, and its 16 bits are 16 placements on that
//! set. A slab has one vector for each diagonal: the placements that hold it.

use super::colour::SubBoard;
use super::sieve::{PLACEMENTS_MAX, QUEENS_MAX, Sieve};
use super::simd::{LANES_MAX, Simd};

/// The placements in a lane of a slab.
const DEPTH: usize = 16;
/// The diagonals of a colour, as [`super::colour::Row::diagonals`] numbers them.
const DIAGONALS: usize = 64;

/// Up to [`DEPTH`] placements on each of a vector of column sets.
pub struct Slab<S: Simd> {
    /// The bits that stand for a placement. The others are arbitrary in `holders`.
    pub present: S::Vector,
    /// By diagonal.
    pub holders: [S::Vector; DIAGONALS],
}

/// One placement for each lane, as the set of its diagonals, 16 to a vector.
#[derive(Clone)]
#[repr(align(64))]
struct Layer([[u16; LANES_MAX]; DIAGONALS / 16]);

/// The placements on a vector of column sets, waiting to be sliced.
pub struct Slicer {
    sieve: Sieve,
    layers: Vec<Layer>,
    /// The placements in each lane.
    lens: [usize; LANES_MAX],
}

impl Slicer {
    pub fn new() -> Self {
        Self {
            sieve: Sieve::default(),
            layers: vec![Layer([[0; _]; _]); PLACEMENTS_MAX],
            lens: [0; _],
        }
    }

    /// Turns to `board`, which has at most [`QUEENS_MAX`] rows.
    #[inline(always)]
    pub fn prepare(&mut self, board: &SubBoard) {
        // Times 2^column this is a queen's two diagonals, which no other in the placement holds.
        let mut row_factors = [0; QUEENS_MAX];
        for (factor, row) in row_factors.iter_mut().zip(&board.rows) {
            let [sum, difference] = row.diagonals();
            *factor = 1 << sum | 1 << difference;
        }
        self.sieve.prepare(board, row_factors);
    }

    /// Lists the placements for each of dark's `column_sets` in a lane of its own. Returns how many
    /// slabs they fill.
    #[inline(always)]
    pub fn deal(&mut self, column_sets: &[u16]) -> usize {
        self.lens = [0; _];
        let layers = &mut self.layers[..PLACEMENTS_MAX];
        for (lane, &columns) in (0..LANES_MAX).zip(column_sets) {
            self.lens[lane] = self.sieve.for_each(
                columns,
                |column| 1 << column,
                |index, diagonals| {
                    for (quarter, lanes) in layers[index].0.iter_mut().enumerate() {
                        lanes[lane] = (diagonals >> (16 * quarter)) as u16;
                    }
                },
            );
        }
        self.lens.iter().max().map_or(0, |len| len.div_ceil(DEPTH))
    }

    /// One of the slabs that were dealt.
    #[inline(always)]
    pub fn slab<S: Simd>(&self, simd: S, index: usize) -> Slab<S> {
        let layers = &self.layers[index * DEPTH..][..DEPTH];
        let mut holders = [simd.splat(0); DIAGONALS];
        for (quarter, bits) in holders.as_chunks_mut::<DEPTH>().0.iter_mut().enumerate() {
            for (bits, layer) in bits.iter_mut().zip(layers) {
                *bits = simd.load(&layer.0[quarter]);
            }
            // Transposes the 16 × 16 bits of every lane.
            exchange::<S, 8>(simd, bits, 0x00ff);
            exchange::<S, 4>(simd, bits, 0x0f0f);
            exchange::<S, 2>(simd, bits, 0x3333);
            exchange::<S, 1>(simd, bits, 0x5555);
        }
        let mut present = [0; LANES_MAX];
        for (present, len) in present.iter_mut().zip(self.lens) {
            let depth = len.saturating_sub(index * DEPTH).min(DEPTH);
            *present = ((1u32 << depth) - 1) as u16;
        }
        Slab {
            present: simd.load(&present),
            holders,
        }
    }
}

/// In each lane's matrix of bits, exchanges the blocks of `SIDE` × `SIDE` that face each other
/// within a block twice as large. `low` marks the columns of the left ones.
#[inline(always)]
fn exchange<S: Simd, const SIDE: usize>(simd: S, rows: &mut [S::Vector; DEPTH], low: u16) {
    let (left, right) = (simd.splat(1 << SIDE), simd.splat(1 << (16 - SIDE)));
    for pair in 0..DEPTH / 2 {
        let upper = pair / SIDE * 2 * SIDE + pair % SIDE;
        let (a, b) = (rows[upper], rows[upper + SIDE]);
        let moved = simd.and(simd.xor(simd.mul_high(a, right), b), simd.splat(low));
        rows[upper] = simd.xor(a, simd.mul_low(moved, left));
        rows[upper + SIDE] = simd.xor(b, moved);
    }
}
