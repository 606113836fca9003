//! Counts the placements of a colour that has few queens, hundreds of candidates an instruction.
//!
//! A placement of the colour is a placement of each sub-board, such that the two share no diagonal.
//! Those on odd columns are bit-sliced into [`Slab`]s, a lane for each set of columns. From a slab
//! comes a table: for every two squares in a pair of rows of the other sub-board, the vector of the
//! placements that spare both. Those on even columns are a [`Stream`] of offsets into that table.
//! Each then costs an AND of two or three vectors and a count of the bits in each lane.

use std::ops::Range;
use std::sync::Arc;

use super::colour::{Colour, SubBoard};
use super::shelf::Shelf;
use super::sieve::Sieve;
use super::simd::{LANES_MAX, Simd};
use super::slab::{Slab, Slabs, Slicer};
use super::stream::{Offsets, PARTS_MAX, Stream, place};
use super::tile::Tile;
use crate::{Cancel, Error};

/// A slab adds at most 16 × 6! = 11,520 to a lane, so 16 bits hold the sum of this many.
const SLABS_PER_FLUSH: usize = 5;

/// The memory of the kernel, kept from one call to the next.
pub struct Slices<S: Simd> {
    shelf: Arc<Shelf<S>>,
    sieve: Sieve,
    slicer: Slicer,
    /// For a board that has no shelf.
    stream: Stream,
    slabs: Slabs<S>,
    tally: Tally<S>,
}

impl<S: Simd> Slices<S> {
    pub fn new(simd: S, shelf: Arc<Shelf<S>>) -> Self {
        Self {
            shelf,
            sieve: Sieve::default(),
            slicer: Slicer::new(),
            stream: Stream::default(),
            slabs: Slabs::new(),
            tally: Tally::new(simd),
        }
    }

    /// Adds the placements of `colour`, whose sub-boards fit a [`Sieve`], to `counts`, a table of
    /// `tile`.
    pub fn count(
        &mut self,
        colour: &Colour,
        tile: &Tile,
        cancel: &Cancel,
        counts: &mut [u32],
    ) -> Result<(), Error> {
        let (simd, even, odd) = (self.tally.simd, &colour.even, &colour.odd);
        let mut list = |stream: &mut Stream, column_sets| {
            simd.enable(
                #[inline(always)]
                || stream.fill(&mut self.sieve, even, column_sets, size_of::<S::Vector>()),
            );
        };
        let pairs = if let Some(shelved) = self.shelf.stream(even) {
            let stream = shelved.get_or_init(|| {
                let mut stream = Stream::default();
                list(&mut stream, tile.even_sets);
                stream.pairs.shrink_to_fit();
                stream
            });
            self.tally
                .start(tile.even_ranks().map(|rank| &stream.runs[rank]));
            &stream.pairs
        } else {
            list(&mut self.stream, tile.even_columns);
            self.tally.start(self.stream.runs.iter());
            &self.stream.pairs
        };

        let groups = tile.odd_sets.chunks(S::LANES);
        let shelved = self.shelf.slabs(odd).map(|shelved| {
            shelved.get_or_init(|| {
                self.slicer.prepare(odd);
                let slice = |column_sets| {
                    let mut slabs = Slabs::new();
                    self.slicer.slice(simd, column_sets, &mut slabs);
                    slabs
                };
                groups.clone().map(slice).collect()
            })
        });
        if shelved.is_none() {
            self.slicer.prepare(odd);
        }
        let wanted = groups
            .enumerate()
            .take(tile.odd_places.end.div_ceil(S::LANES));
        for (group, column_sets) in wanted.skip(tile.odd_places.start / S::LANES) {
            let slabs = if let Some(shelved) = shelved {
                &shelved[group]
            } else {
                self.slicer.slice(simd, column_sets, &mut self.slabs);
                &self.slabs
            };
            let counts = &mut counts[group * S::LANES..];
            simd.enable(
                #[inline(always)]
                || match even.rows.len() {
                    0..=4 => self.tally.add::<2>(even, pairs, slabs, counts, tile.stride),
                    _ => self
                        .tally
                        .add::<PARTS_MAX>(even, pairs, slabs, counts, tile.stride),
                },
            );
            cancel.check()?;
        }
        Ok(())
    }
}

/// Counts the placements of a stream that fit with those of slabs.
struct Tally<S: Simd> {
    simd: S,
    /// A vector of zeros, then one at each [`place`], and room for any `u16` as a byte offset.
    table: Vec<S::Vector>,
    /// For each row of the tile, its run in the stream and its count since the last flush.
    rows: Vec<(Range<usize>, S::Vector)>,
}

impl<S: Simd> Tally<S> {
    fn new(simd: S) -> Self {
        Self {
            simd,
            table: vec![simd.splat(0); (1 << u16::BITS) / size_of::<S::Vector>() + 1],
            rows: Vec::new(),
        }
    }

    fn start<'a>(&mut self, runs: impl Iterator<Item = &'a Range<usize>>) {
        let zero = self.simd.splat(0);
        self.rows.clear();
        self.rows.extend(runs.map(|run| (run.clone(), zero)));
    }

    /// Adds the count of each row to the start of that row of `counts`.
    #[inline(always)]
    fn add<const PARTS: usize>(
        &mut self,
        board: &SubBoard,
        pairs: &[[Offsets; 2]],
        slabs: &Slabs<S>,
        counts: &mut [u32],
        stride: usize,
    ) {
        for (index, slab) in slabs.iter().enumerate() {
            if index > 0 && index % SLABS_PER_FLUSH == 0 {
                self.flush(counts, stride);
            }
            self.tabulate::<PARTS>(board, &slab);
            self.pass::<PARTS>(pairs);
        }
        self.flush(counts, stride);
    }

    /// Fills the table with the placements of `slab` that spare each two squares of `board`.
    #[inline(always)]
    fn tabulate<const PARTS: usize>(&mut self, board: &SubBoard, slab: &Slab<S>) {
        let simd = self.simd;
        let mut sparing = [[slab.present; 16]; 2];
        for part in 0..PARTS {
            // A row that does not exist has one square, which every placement spares.
            let mut widths = [1; 2];
            for half in 0..2 {
                sparing[half][0] = slab.present;
                let Some(row) = board.rows.get(2 * part + half) else {
                    continue;
                };
                let [sums, differences] = row.diagonals(board.size);
                let holders = slab.holders[sums..]
                    .iter()
                    .zip(&slab.holders[differences..]);
                widths[half] = board.width;
                for (sparing, (&a, &b)) in sparing[half][..board.width].iter_mut().zip(holders) {
                    *sparing = simd.and_not(slab.present, simd.or(a, b));
                }
            }
            for (column, &second) in sparing[1][..widths[1]].iter().enumerate() {
                let entries = &mut self.table[place(board.width, part, [0, column])..];
                for (entry, &first) in entries.iter_mut().zip(&sparing[0][..widths[0]]) {
                    *entry = simd.and(first, second);
                }
            }
        }
    }

    /// Takes every row's run past the table.
    #[inline(always)]
    fn pass<const PARTS: usize>(&mut self, pairs: &[[Offsets; 2]]) {
        let (simd, table) = (self.simd, self.table.as_ptr());
        for (run, count) in &mut self.rows {
            // A carry-save adder halves the vectors whose bits are counted.
            let (mut ones, mut twos) = (simd.splat(0), simd.splat(0));
            for pair in &pairs[run.clone()] {
                let mut fitting = [simd.splat(!0); 2];
                for (fitting, offsets) in fitting.iter_mut().zip(pair) {
                    for &offset in &offsets[..PARTS] {
                        // SAFETY: the table is a vector longer than 65,536 bytes, so the read stays
                        // within it at any offset. A vector is integers, valid whatever its bytes.
                        let sparing = unsafe { table.byte_add(offset.into()).read_unaligned() };
                        *fitting = simd.and(*fitting, sparing);
                    }
                }
                let (sums, carries) = simd.full_add([ones, fitting[0], fitting[1]]);
                (ones, twos) = (sums, simd.add(twos, simd.count_ones(carries)));
            }
            *count = simd.add(
                simd.add(*count, simd.count_ones(ones)),
                simd.add(twos, twos),
            );
        }
    }

    #[inline(always)]
    fn flush(&mut self, counts: &mut [u32], stride: usize) {
        for ((_, count), row) in self.rows.iter_mut().zip(counts.chunks_mut(stride)) {
            let mut lanes = [0; LANES_MAX];
            self.simd.store(*count, &mut lanes);
            *count = self.simd.splat(0);
            for (count, lane) in row[..S::LANES].iter_mut().zip(lanes) {
                *count += u32::from(lane);
            }
        }
    }
}
