//! The part of a row split whose counts are in memory at once.

use std::ops::Range;

use super::super::{Cut, RowSplit};
use super::simd::LANES_MAX;

/// The most counts in a table: 512 KiB, which a core's own cache holds.
const COUNTS_MAX: usize = 1 << 17;

/// Some of a row split's sets of even columns, with all its sets of odd columns.
///
/// A table of the tile has a row for each of `even_columns`. A row has a count for each of
/// `odd_sets`, since a search finds them all, and is padded to whole vectors.
pub struct Tile<'a> {
    cut: &'a Cut,
    rows: RowSplit,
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
    /// Tiles of like size that hold each of `even_columns` once.
    pub fn cover(
        cut: &'a Cut,
        rows: RowSplit,
        even_columns: &'a [u16],
    ) -> impl Iterator<Item = Self> {
        let odd_sets = cut.odd_sets(rows.odd_rows.count_ones());
        let odd_columns = cut.odd_columns(rows);
        let first = usize::from(cut.odd_ranks()[usize::from(odd_columns[0])]);
        let stride = odd_sets.len().next_multiple_of(LANES_MAX);
        let tiles = even_columns.len().div_ceil(COUNTS_MAX / stride);
        let height = even_columns.len().div_ceil(tiles.max(1));
        even_columns
            .chunks(height.max(1))
            .map(move |even_columns| Self {
                cut,
                rows,
                even_sets: cut.even_sets(rows.even_rows.count_ones()),
                even_columns,
                odd_sets,
                odd_places: first..first + odd_columns.len(),
                stride,
            })
    }

    /// For each row, the place of its even columns in `even_sets`.
    pub fn even_ranks(&self) -> impl Iterator<Item = usize> {
        let ranks = self.cut.even_ranks();
        self.even_columns
            .iter()
            .map(|&set| ranks[usize::from(set)].into())
    }

    /// A table of zeros, in `memory`.
    pub fn cleared<'m>(&self, memory: &'m mut Vec<u32>) -> &'m mut [u32] {
        let len = self.even_columns.len() * self.stride;
        memory.clear();
        memory.reserve_exact(len);
        memory.resize(len, 0);
        memory
    }

    /// Indexed by a set of odd columns: the place of its count in a row.
    pub fn odd_ranks(&self) -> &[u16] {
        self.cut.odd_ranks()
    }

    /// Multiplies every count by its weight.
    #[inline(always)]
    pub fn weigh(&self, counts: &mut [u32]) {
        let odd_columns = &self.odd_sets[self.odd_places.clone()];
        let last = odd_columns.len() - 1;
        for (&even_columns, row) in self.even_columns.iter().zip(counts.chunks_mut(self.stride)) {
            let (before, row) = row.split_at_mut(self.odd_places.start);
            let (row, after) = row.split_at_mut(last + 1);
            before.fill(0);
            after.fill(0);
            let weight =
                |place: usize| self.cut.weight(self.rows, even_columns, odd_columns[place]);
            if let Some(inner) = self.cut.inner_weight(self.rows, even_columns) {
                let ends = [row[0] * weight(0), row[last] * weight(last)];
                row.iter_mut().for_each(|count| *count *= inner);
                [row[0], row[last]] = ends;
            } else {
                for (place, count) in row.iter_mut().enumerate() {
                    *count *= weight(place);
                }
            }
        }
    }
}
