//! Counts the placements of a colour that has few queens, hundreds of candidates an instruction.
//!
//! A placement of the colour is a placement of each sub-board, such that the two share no diagonal.
//! Those on odd columns are bit-sliced into [`Slab`]s, a lane for each set of columns. From a slab
//! comes, for each square of the other sub-board, the vector of the placements that spare it. A
//! placement on even columns then costs an AND of its squares' vectors and a count of the bits in
//! each lane, with no branch.
//!
//! The ANDs are shared. Rows are taken in pairs, and a table holds the AND for every two squares of
//! a pair, so a placement is two or three loads, from offsets worked out once for all slabs.

use super::colour::{Colour, SubBoard};
use super::sieve::{PLACEMENTS_MAX, QUEENS_MAX, Sieve};
use super::simd::{LANES_MAX, Simd};
use super::slab::{Slab, Slicer};
use super::tile::Tile;
use crate::{Cancel, Error};

/// The pairs of rows of a sub-board.
const PARTS_MAX: usize = QUEENS_MAX / 2;

/// A placement on even columns: for each pair of rows, the byte offset of its vector in the table.
type Offsets = [u16; PARTS_MAX + 1];

/// The memory of the kernel, kept from one call to the next.
pub struct Slices<S: Simd> {
    simd: S,
    sieve: Sieve,
    /// The placements on even columns, two at a time. An odd one out goes with offsets of 0.
    stream: Vec<[Offsets; 2]>,
    /// Where each set of even columns ends in `stream`.
    ends: Vec<usize>,
    slicer: Slicer,
    /// A vector of zeros, then those at each [`place`]. Every `u16` is an offset of a whole vector.
    table: Vec<S::Vector>,
}

impl<S: Simd> Slices<S> {
    pub fn new(simd: S) -> Self {
        Self {
            simd,
            sieve: Sieve::default(),
            stream: Vec::new(),
            ends: Vec::new(),
            slicer: Slicer::new(),
            table: vec![simd.splat(0); (1 << u16::BITS) / size_of::<S::Vector>() + 1],
        }
    }

    /// Adds the placements of `colour`, which has at most [`QUEENS_MAX`] queens on each sub-board,
    /// to `counts`, a table of `tile`.
    pub fn count(
        &mut self,
        colour: &Colour,
        tile: &Tile,
        cancel: &Cancel,
        counts: &mut [u32],
    ) -> Result<(), Error> {
        self.simd.enable(
            #[inline(always)]
            || match colour.even.rows.len() {
                0..=4 => self.count_in_parts::<2>(colour, tile, cancel, counts),
                _ => self.count_in_parts::<PARTS_MAX>(colour, tile, cancel, counts),
            },
        )
    }

    #[inline(always)]
    fn count_in_parts<const PARTS: usize>(
        &mut self,
        colour: &Colour,
        tile: &Tile,
        cancel: &Cancel,
        counts: &mut [u32],
    ) -> Result<(), Error> {
        self.list(&colour.even, tile.even_columns);
        self.slicer.prepare(&colour.odd);
        for (group, odd_columns) in tile.odd_columns.chunks(S::LANES).enumerate() {
            let counts = &mut counts[tile.first + group * S::LANES..];
            for index in 0..self.slicer.deal(odd_columns) {
                self.tabulate::<PARTS>(&colour.even, &self.slicer.slab(self.simd, index));
                self.tally::<PARTS>(counts, tile.stride);
            }
            cancel.check()?;
        }
        Ok(())
    }

    /// Fills `stream` and `ends` with the placements of `board` for each of dark's `column_sets`.
    #[inline(always)]
    fn list(&mut self, board: &SubBoard, column_sets: &[u16]) {
        // An offset is linear in the columns, so a code can be all of them, side by side.
        let offset = |part, columns| {
            let bytes = place(board.width, part, columns) * size_of::<S::Vector>();
            (bytes as u64) << (16 * part)
        };
        let origin: u64 = (0..PARTS_MAX).map(|part| offset(part, [0, 0])).sum();
        let mut row_factors = [0; QUEENS_MAX];
        for (row, factor) in row_factors[..board.rows.len()].iter_mut().enumerate() {
            *factor = offset(row / 2, [1 - row % 2, row % 2]) - offset(row / 2, [0, 0]);
        }
        self.sieve.prepare(board, row_factors);

        self.stream.clear();
        self.ends.clear();
        let mut listed = [Offsets::default(); PLACEMENTS_MAX + 1];
        for &columns in column_sets {
            let len = self.sieve.for_each(
                columns,
                |column| column as u64,
                |index, code| {
                    listed[index] =
                        std::array::from_fn(|part| ((origin + code) >> (16 * part)) as u16);
                },
            );
            listed[len] = Offsets::default();
            self.stream.extend_from_slice(listed[..=len].as_chunks().0);
            self.ends.push(self.stream.len());
        }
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
                let [sums, differences] =
                    row.diagonals().map(|first| &slab.holders[first.into()..]);
                widths[half] = board.width;
                for column in 0..board.width {
                    let attackers = simd.or(sums[column], differences[column]);
                    sparing[half][column] = simd.and_not(slab.present, attackers);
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

    /// Streams every placement on even columns past the table, and adds each lane's count to the
    /// row of `counts` for those columns. A lane counts to at most 16 × 6! = 11,520.
    #[inline(always)]
    fn tally<const PARTS: usize>(&self, counts: &mut [u32], stride: usize) {
        let simd = self.simd;
        let mut start = 0;
        for (&end, row) in self.ends.iter().zip(counts.chunks_mut(stride)) {
            // A carry-save adder halves the vectors whose bits are counted.
            let (mut ones, mut twos) = (simd.splat(0), simd.splat(0));
            for [a, b] in &self.stream[start..end] {
                let (a, b) = (self.fitting(&a[..PARTS]), self.fitting(&b[..PARTS]));
                let (sums, carries) = simd.full_add([ones, a, b]);
                (ones, twos) = (sums, simd.add(twos, simd.count_ones(carries)));
            }
            let total = simd.add(simd.add(twos, twos), simd.count_ones(ones));
            let mut lanes = [0; LANES_MAX];
            simd.store(total, &mut lanes);
            for (count, lane) in row[..S::LANES].iter_mut().zip(lanes) {
                *count += u32::from(lane);
            }
            start = end;
        }
    }

    /// The placements of the slab that fit with one from `stream`.
    #[inline(always)]
    fn fitting(&self, offsets: &[u16]) -> S::Vector {
        let mut fitting = self.simd.splat(!0);
        for &offset in offsets {
            // SAFETY: the table is a vector longer than 65,536 bytes, so the read stays within it
            // for any offset. A vector is plain integers, valid whatever its bytes.
            let vector = unsafe { self.table.as_ptr().byte_add(offset.into()).read_unaligned() };
            fitting = self.simd.and(fitting, vector);
        }
        fitting
    }
}

/// The place in the table of the vector for two columns of a pair of rows. It is at most 3 × 15²,
/// so 16 bits hold the offset even of a vector of 64 bytes.
#[inline(always)]
fn place(width: usize, part: usize, [first, second]: [usize; 2]) -> usize {
    1 + (part * width + second) * width + first
}
