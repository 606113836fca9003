//! Bit-slices the placements of a sub-board.
//!
//! In a *slab*, the 16 bits of a lane are 16 placements on one set of columns. A slab has one
//! vector for each diagonal: the placements that hold it.

use std::ops::Range;

use super::board::SubBoard;
use super::sieve::{PLACEMENTS_MAX, QUEENS_MAX, Sieve};
use super::simd::{LANES_MAX, Simd};

/// The placements in a lane of a slab.
const DEPTH: usize = 16;
/// Bounds the numbers of [`super::board::Row::diagonals`].
const DIAGONALS_MAX: usize = 64;
/// The vectors of a slab that come before its holders.
const HEADER: usize = 2;

/// How sets of columns get their lanes.
#[derive(Clone, Copy)]
pub enum Layout {
    /// Lane `i` has the slab's set `i`, so a vector of counts can be added to a table as it is.
    /// The set with the most placements decides how many slabs a vector of sets takes.
    Aligned,
    /// Each set takes as many lanes as it needs, straight after the set before.
    Packed,
}

/// Up to [`DEPTH`] placements in each lane.
pub struct Slab<'a, S: Simd> {
    /// The place of the first lane's set of columns.
    pub start: usize,
    /// The place of each lane's set, less `start`. It is below the number of lanes.
    pub places: S::Vector,
    /// The bits that stand for a placement. The others are arbitrary in `holders`.
    pub present: S::Vector,
    /// By diagonal.
    pub holders: &'a [S::Vector],
}

/// All the placements on a run of column sets.
#[derive(Clone)]
pub struct Slabs<S: Simd> {
    /// Slab after slab: `places`, `present`, then `holders`.
    vectors: Vec<S::Vector>,
    /// The places of each slab's sets. Neither end ever descends.
    spans: Vec<Range<usize>>,
    diagonals: usize,
}

impl<S: Simd> Slabs<S> {
    pub fn new() -> Self {
        Self {
            vectors: Vec::new(),
            spans: Vec::new(),
            diagonals: 0,
        }
    }

    /// The numbers of the slabs that have a set at one of `places`.
    pub fn covering(&self, places: &Range<usize>) -> Range<usize> {
        let start = self.spans.partition_point(|span| span.end <= places.start);
        start..self.spans.partition_point(|span| span.start < places.end)
    }

    /// The memory of those of the slabs with these `numbers` that exist.
    #[inline(always)]
    pub fn memory(&self, numbers: Range<usize>) -> &[S::Vector] {
        let offset = |number: usize| number.min(self.spans.len()) * (HEADER + self.diagonals);
        &self.vectors[offset(numbers.start)..offset(numbers.end)]
    }

    #[inline(always)]
    pub fn get(&self, number: usize) -> Slab<'_, S> {
        let len = HEADER + self.diagonals;
        let vectors = &self.vectors[number * len..][..len];
        Slab {
            start: self.spans[number].start,
            places: vectors[0],
            present: vectors[1],
            holders: &vectors[HEADER..],
        }
    }
}

/// Makes the slabs of one sub-board.
pub struct Slicer {
    sieve: Sieve,
    /// The placements on each of a vector of column sets, as sets of diagonals.
    lists: Vec<[u64; PLACEMENTS_MAX]>,
    builder: Box<Builder>,
    diagonals: usize,
}

impl Slicer {
    pub fn new() -> Self {
        Self {
            sieve: Sieve::default(),
            lists: vec![[0; _]; LANES_MAX],
            builder: Box::default(),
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

    /// Makes `slabs` the placements for those of dark's `column_sets` that are at `places`.
    #[inline(always)]
    pub fn slice<S: Simd>(
        &mut self,
        simd: S,
        column_sets: &[u16],
        places: Range<usize>,
        layout: Layout,
        slabs: &mut Slabs<S>,
    ) {
        slabs.diagonals = self.diagonals;
        slabs.vectors.clear();
        slabs.spans.clear();
        let groups = column_sets[places.clone()].chunks(S::LANES);
        for (start, group) in places.step_by(S::LANES).zip(groups) {
            let mut lists: [&[u64]; LANES_MAX] = [&[]; _];
            for ((list, memory), &columns) in lists.iter_mut().zip(&mut self.lists).zip(group) {
                let keep = |index, diagonals| memory[index] = diagonals;
                let len = self.sieve.for_each(columns, |column| 1 << column, keep);
                *list = &memory[..len];
            }
            let lists = (start..).zip(&lists[..group.len()]);
            match layout {
                Layout::Aligned => {
                    let longest = lists.clone().map(|(_, list)| list.len()).max();
                    for done in (0..longest.unwrap_or(0)).step_by(DEPTH) {
                        for (place, list) in lists.clone() {
                            self.builder.fill_lane(place, list, done);
                        }
                        self.builder.finish(simd, slabs);
                    }
                }
                Layout::Packed => {
                    for (place, list) in lists {
                        // Even an empty set takes a lane, so that a slab spans at most a vector.
                        for done in (0..list.len().max(1)).step_by(DEPTH) {
                            self.builder.fill_lane(place, list, done);
                            if self.builder.lanes == S::LANES {
                                self.builder.finish(simd, slabs);
                            }
                        }
                    }
                }
            }
        }
        if self.builder.lanes > 0 {
            self.builder.finish(simd, slabs);
        }
    }
}

/// A slab whose lanes are being filled.
#[derive(Default)]
#[repr(C, align(64))]
struct Builder {
    /// For each bit of a lane, the diagonals of its placement, 16 to a vector.
    layers: [[[u16; LANES_MAX]; DIAGONALS_MAX / 16]; DEPTH],
    places: [u16; LANES_MAX],
    present: [u16; LANES_MAX],
    span: Range<usize>,
    lanes: usize,
}

impl Builder {
    /// Gives the next lane to the set at `place`, for the placements of `list` after `done`.
    #[inline(always)]
    fn fill_lane(&mut self, place: usize, list: &[u64], done: usize) {
        let (lane, rest) = (self.lanes % LANES_MAX, list.get(done..).unwrap_or(&[]));
        for (layer, diagonals) in self.layers.iter_mut().zip(rest) {
            for (quarter, lanes) in layer.iter_mut().enumerate() {
                lanes[lane] = (diagonals >> (16 * quarter)) as u16;
            }
        }
        self.span = if lane == 0 { place } else { self.span.start }..place + 1;
        self.places[lane] = (place - self.span.start) as u16;
        self.present[lane] = ((1u32 << rest.len().min(DEPTH)) - 1) as u16;
        self.lanes += 1;
    }

    /// Appends the slab to `slabs`, and starts an empty one.
    #[inline(always)]
    fn finish<S: Simd>(&mut self, simd: S, slabs: &mut Slabs<S>) {
        let (vectors, diagonals) = (&mut slabs.vectors, slabs.diagonals);
        slabs.spans.push(self.span.clone());
        vectors.extend([simd.load(&self.places), simd.load(&self.present)]);
        for quarter in 0..diagonals.div_ceil(16) {
            let mut bits = [simd.splat(0); DEPTH];
            for (bits, layer) in bits.iter_mut().zip(&self.layers) {
                *bits = simd.load(&layer[quarter]);
            }
            // Transposes the 16 × 16 bits of every lane.
            exchange::<S, 8>(simd, &mut bits, 0x00ff);
            exchange::<S, 4>(simd, &mut bits, 0x0f0f);
            exchange::<S, 2>(simd, &mut bits, 0x3333);
            exchange::<S, 1>(simd, &mut bits, 0x5555);
            vectors.extend_from_slice(&bits[..DEPTH.min(diagonals - 16 * quarter)]);
        }
        (self.present, self.lanes) = ([0; _], 0);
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
