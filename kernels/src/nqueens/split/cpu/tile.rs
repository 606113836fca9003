//! Cuts a segment into the parts whose counts are in memory at once.

use std::cmp::Reverse;
use std::ops::{Mul, Range};

use super::super::{Cut, RowSplit, Segment};
use super::colour::{Colour, dark_is_crowded};
use super::simd::LANES_MAX;

/// The most counts in the tables of a band: 512 KiB at 16 bits, which a core's cache holds.
const COUNTS_MAX: usize = 1 << 18;

/// From one to four row splits of a segment, whose crowded colours have the same sub-board on even
/// columns. Each has the sets of even columns to sum over, which are the start of the first one's.
pub type Strip<'a> = [(RowSplit, &'a [u16])];

/// Puts each row split of `segment` in one [`Strip`].
pub fn strips(cut: &Cut, segment: Segment) -> Vec<Vec<(RowSplit, &[u16])>> {
    let shared = |&(rows, _): &(RowSplit, _)| {
        if dark_is_crowded(cut, rows) {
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

/// An odd number of cache lines, which spreads a column of a table over all sets of the cache.
fn stride(cut: &Cut, rows: RowSplit) -> usize {
    let odd_sets = cut.odd_sets(rows.odd_rows.count_ones());
    odd_sets.len().next_multiple_of(LANES_MAX) | LANES_MAX
}

/// Some of a row split's sets of even columns, with all its sets of odd columns.
///
/// A table of the tile has a row for each of `even_columns`. A row has a count for each of
/// `odd_sets`, since a search finds them all, and is padded to whole vectors.
pub struct Tile<'a> {
    cut: &'a Cut,
    rows: RowSplit,
    /// The colour that is counted into a table.
    pub sparse: Colour,
    /// The colour that is joined with it.
    pub crowded: Colour,
    /// All the sets of the right size, from [`Cut::even_sets`].
    pub even_sets: &'a [u16],
    /// Those that the tile sums over.
    pub even_columns: &'a [u16],
    /// All the sets of the right size, from [`Cut::odd_sets`].
    pub odd_sets: &'a [u16],
    /// The places of those that the tile sums over.
    pub odd_places: Range<usize>,
    /// The length of a row.
    pub stride: usize,
}

impl<'a> Tile<'a> {
    /// The tile of `rows` that sums over `even_columns`.
    fn new(cut: &'a Cut, rows: RowSplit, even_columns: &'a [u16]) -> Self {
        let odd_sets = cut.odd_sets(rows.odd_rows.count_ones());
        let odd_columns = cut.odd_columns(rows);
        let first = usize::from(cut.odd_ranks()[usize::from(odd_columns[0])]);
        let [sparse, crowded] = Colour::both(cut, rows);
        Self {
            cut,
            rows,
            sparse,
            crowded,
            even_sets: cut.even_sets(rows.even_rows.count_ones()),
            even_columns,
            odd_sets,
            odd_places: first..first + odd_columns.len(),
            stride: stride(cut, rows),
        }
    }

    /// Cuts `strip` into bands of like size. A band has a tile for each row split that reaches it,
    /// the tallest first, and the tables of all its tiles are in memory at once.
    pub fn bands(cut: &'a Cut, strip: &Strip<'a>) -> impl Iterator<Item = Vec<Self>> {
        let (rows, even_columns) = strip[0];
        let height_max = COUNTS_MAX / (stride(cut, rows) * strip.len());
        let bands = even_columns.len().div_ceil(height_max).max(1);
        let height = even_columns.len().div_ceil(bands).max(1);
        (0..even_columns.len().div_ceil(height)).map(move |band| {
            let tile = |&(rows, even_columns): &(RowSplit, &'a [u16])| {
                Some(Self::new(cut, rows, even_columns.chunks(height).nth(band)?))
            };
            strip.iter().filter_map(tile).collect()
        })
    }

    /// For each row, the place of its even columns in `even_sets`.
    pub fn even_ranks(&self) -> impl Iterator<Item = usize> {
        let ranks = self.cut.even_ranks();
        self.even_columns
            .iter()
            .map(|&set| ranks[usize::from(set)].into())
    }

    /// The length of a table, with room for a vector to start at any count.
    pub fn table_len(&self) -> usize {
        self.even_columns.len() * self.stride + LANES_MAX
    }

    /// Indexed by a set of odd columns: the place of its count in a row.
    pub fn odd_ranks(&self) -> &[u16] {
        self.cut.odd_ranks()
    }

    /// Multiplies every count by its weight, which is at most 8.
    #[inline(always)]
    pub fn weigh<T: Copy + From<u8> + Mul<Output = T>>(&self, counts: &mut [T]) {
        let (cut, rows) = (self.cut, self.rows);
        let Range { start, end } = self.odd_places;
        let times = |count: T, weight: u32| count * T::from(weight as u8);
        for (&even_columns, row) in self.even_columns.iter().zip(counts.chunks_mut(self.stride)) {
            let weight = |place: usize| cut.weight(rows, even_columns, self.odd_sets[place]);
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
