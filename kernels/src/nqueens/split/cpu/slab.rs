//! Bit-slices the placements of a sub-board.
//!
//! In a *slab*, a lane of a vector is a set of columns, and its 16 bits are 16 placements on that
//! set. A slab has one vector for each diagonal: the placements that hold it.

use super::colour::SubBoard;
use super::sieve::{PLACEMENTS_MAX, QUEENS_MAX, Sieve};
use super::simd::{LANES_MAX, Simd};

/// The placements in a lane of a slab.
const DEPTH: usize = 16;
/// Bounds the numbers of [`super::colour::Row::diagonals`].
const DIAGONALS_MAX: usize = 64;

/// Up to [`DEPTH`] placements on each of a vector of column sets.
pub struct Slab<'a, S: Simd> {
    /// The bits that stand for a placement. The others are arbitrary in `holders`.
    pub present: S::Vector,
    /// By diagonal.
    pub holders: &'a [S::Vector],
}

/// All the placements on a vector of column sets.
pub struct Slabs<S: Simd> {
    /// Slab after slab: `present`, then `holders`.
    vectors: Vec<S::Vector>,
    diagonals: usize,
}

impl<S: Simd> Slabs<S> {
    pub fn new() -> Self {
        Self {
            vectors: Vec::new(),
            diagonals: 0,
        }
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = Slab<'_, S>> {
        self.vectors.chunks(1 + self.diagonals).map(|vectors| Slab {
            present: vectors[0],
            holders: &vectors[1..],
        })
    }
}

/// One placement for each lane, as the set of its diagonals, 16 to a vector.
#[derive(Clone)]
#[repr(align(64))]
struct Layer([[u16; LANES_MAX]; DIAGONALS_MAX / 16]);

/// Makes the slabs of one sub-board.
pub struct Slicer {
    sieve: Sieve,
    layers: Vec<Layer>,
    diagonals: usize,
}

impl Slicer {
    pub fn new() -> Self {
        Self {
            sieve: Sieve::default(),
            layers: vec![Layer([[0; _]; _]); PLACEMENTS_MAX],
            diagonals: 0,
        }
    }

    /// Turns to `board`, which has at most [`QUEENS_MAX`] rows.
    pub fn prepare(&mut self, board: &SubBoard) {
        // Times 2^column this is a queen's two diagonals, which no other in the placement holds.
        let mut row_factors = [0; QUEENS_MAX];
        for (factor, row) in row_factors.iter_mut().zip(&board.rows) {
            let [sum, difference] = row.diagonals(board.size);
            *factor = 1 << sum | 1 << difference;
        }
        self.sieve.prepare(board, row_factors);
        self.diagonals = 2 * board.size;
    }

    /// Makes `slabs` the placements for each of dark's `column_sets`, in a lane of its own.
    pub fn slice<S: Simd>(&mut self, simd: S, column_sets: &[u16], slabs: &mut Slabs<S>) {
        simd.enable(
            #[inline(always)]
            || {
                let lens = self.deal(column_sets);
                let count = lens.iter().max().map_or(0, |len| len.div_ceil(DEPTH));
                slabs.diagonals = self.diagonals;
                slabs.vectors.clear();
                slabs.vectors.reserve_exact(count * (1 + self.diagonals));
                for index in 0..count {
                    self.push(simd, index * DEPTH, lens, &mut slabs.vectors);
                }
            },
        );
    }

    /// Fills the layers, and returns how many each lane takes.
    #[inline(always)]
    fn deal(&mut self, column_sets: &[u16]) -> [usize; LANES_MAX] {
        let mut lens = [0; LANES_MAX];
        let layers = &mut self.layers[..PLACEMENTS_MAX];
        for (lane, &columns) in (0..LANES_MAX).zip(column_sets) {
            lens[lane] = self.sieve.for_each(
                columns,
                |column| 1 << column,
                |index, diagonals| {
                    for (quarter, lanes) in layers[index].0.iter_mut().enumerate() {
                        lanes[lane] = (diagonals >> (16 * quarter)) as u16;
                    }
                },
            );
        }
        lens
    }

    /// Appends to `vectors` the slab of the layers from `first` on.
    #[inline(always)]
    fn push<S: Simd>(
        &self,
        simd: S,
        first: usize,
        lens: [usize; LANES_MAX],
        vectors: &mut Vec<S::Vector>,
    ) {
        let mut present = [0; LANES_MAX];
        for (present, len) in present.iter_mut().zip(lens) {
            *present = ((1u32 << len.saturating_sub(first).min(DEPTH)) - 1) as u16;
        }
        vectors.push(simd.load(&present));
        for quarter in 0..self.diagonals.div_ceil(16) {
            let mut bits = [simd.splat(0); DEPTH];
            for (bits, layer) in bits.iter_mut().zip(&self.layers[first..][..DEPTH]) {
                *bits = simd.load(&layer.0[quarter]);
            }
            // Transposes the 16 × 16 bits of every lane.
            exchange::<S, 8>(simd, &mut bits, 0x00ff);
            exchange::<S, 4>(simd, &mut bits, 0x0f0f);
            exchange::<S, 2>(simd, &mut bits, 0x3333);
            exchange::<S, 1>(simd, &mut bits, 0x5555);
            vectors.extend_from_slice(&bits[..DEPTH.min(self.diagonals - 16 * quarter)]);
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
