//! Cuts a segment into the parts whose counts are in memory at once.

use std::cmp::Reverse;
use std::ops::{Mul, Range};

use super::super::Cut;
use crate::nqueens::colour::cpu::{Colour, Tile};
use crate::nqueens::colour::{RowSplit, Segment};

/// The most counts in the tables of a band: 512 KiB at 16 bits, which a core's cache holds.
const COUNTS_MAX: usize = 1 << 18;

/// From one to four row splits of a segment, whose dense colours have the same sub-board on even
/// columns. Each has the sets of even columns to sum over, which are the start of the first one's.
pub type Strip<'a> = [(RowSplit, &'a [u16])];

/// Puts each row split of `segment` in one [`Strip`].
pub fn strips(cut: &Cut, segment: Segment) -> Vec<Vec<(RowSplit, &[u16])>> {
    let shared = |&(rows, _): &(RowSplit, _)| {
        if dark_is_dense(cut, rows) {
            rows.even_rows
        } else {
            rows.odd_rows
        }
    };
    let with_columns = |rows| (rows, cut.even_columns(rows));
    let mut all: Vec<_> = cut.row_splits(segment).map(with_columns).collect();
    // Even rows differ within a strip only on an odd board, where all runs of columns start alike.
    all.sort_by_key(|member| (shared(member), Reverse(member.1.len())));
    let strips = all.chunk_by(|a, b| shared(a) == shared(b));
    strips.map(Vec::from).collect()
}

/// Whether dark has at least half the queens, as it always does on an even board.
fn dark_is_dense(cut: &Cut, rows: RowSplit) -> bool {
    2 * (rows.even_rows.count_ones() + rows.odd_rows.count_ones()) >= cut.size()
}

/// Both colours of `rows`, the sparse one first and the dense one second.
pub fn colours(cut: &Cut, rows: RowSplit) -> [Colour; 2] {
    let dark = Colour::dark(cut.size(), cut.size(), rows);
    let light = Colour::light(cut.size(), rows);
    if dark_is_dense(cut, rows) {
        [light, dark]
    } else {
        [dark, light]
    }
}

/// A row split, with some of its sets of even columns.
pub struct Part<'a> {
    cut: &'a Cut,
    rows: RowSplit,
    /// The colour that is counted into a table.
    pub sparse: Colour,
    /// The colour that is joined with it.
    pub dense: Colour,
    pub tile: Tile<'a>,
}

impl<'a> Part<'a> {
    fn new(cut: &'a Cut, rows: RowSplit, even_columns: &'a [u16]) -> Self {
        let (odd_size, odd_places) = (rows.odd_rows.count_ones(), cut.odd_range(rows.even_rows));
        let [sparse, dense] = colours(cut, rows);
        Self {
            cut,
            rows,
            sparse,
            dense,
            tile: Tile::new(cut.set_lists(), even_columns, odd_size, odd_places),
        }
    }

    /// Cuts `strip` into bands of like size. A band has a part for each row split that reaches it,
    /// the tallest first, and the tables of all its parts are in memory at once.
    pub fn bands(cut: &'a Cut, strip: &Strip<'a>) -> impl Iterator<Item = Vec<Self>> {
        let (rows, even_columns) = strip[0];
        let stride = Tile::stride_for(cut.odd_sets(rows.odd_rows.count_ones()));
        let height_max = COUNTS_MAX / (stride * strip.len());
        let bands = even_columns.len().div_ceil(height_max).max(1);
        let height = even_columns.len().div_ceil(bands).max(1);
        (0..even_columns.len().div_ceil(height)).map(move |band| {
            let part = |&(rows, even_columns): &(RowSplit, &'a [u16])| {
                Some(Self::new(cut, rows, even_columns.chunks(height).nth(band)?))
            };
            strip.iter().filter_map(part).collect()
        })
    }

    /// Multiplies every count by its weight, which is at most 8.
    #[inline(always)]
    pub fn weigh<T: Copy + From<u8> + Mul<Output = T>>(&self, counts: &mut [T]) {
        let (cut, rows, tile) = (self.cut, self.rows, &self.tile);
        let Range { start, end } = tile.odd_places;
        let times = |count: T, weight: u32| count * T::from(weight as u8);
        for (&even_columns, row) in tile.even_columns.iter().zip(counts.chunks_mut(tile.stride)) {
            let weight = |place: usize| cut.weight(rows, even_columns, tile.odd_sets[place]);
            let ends = [start, end - 1].map(|place| (place, row[place]));
            if let Some(inner) = cut.inner_weight(rows, even_columns) {
                for count in &mut *row {
                    *count = times(*count, inner);
                }
            } else {
                for (place, count) in (start..end).zip(&mut row[start..]) {
                    *count = times(*count, weight(place));
                }
            }
            // On an odd board every set of odd columns has the inner weight.
            if cut.evens() == cut.odds() {
                for (place, count) in ends {
                    row[place] = times(count, weight(place));
                }
                row[..start].fill(0.into());
                row[end..].fill(0.into());
            }
        }
    }
}
