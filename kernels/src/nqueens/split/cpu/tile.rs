//! The part of a segment whose counts are in memory at once.

use super::super::{Cut, Segment};
use super::simd::LANES_MAX;

/// The most counts in a table: 512 KiB, which a core's own cache holds.
const COUNTS_MAX: usize = 1 << 17;

/// Some of a segment's sets of even columns, with all its sets of odd columns.
///
/// A table of the tile has a row for each of `even_columns`. A row has a count for each of
/// [`Cut::odd_sets`], since a search finds them all, and room for a vector to overhang.
pub struct Tile<'a> {
    cut: &'a Cut,
    segment: Segment,
    pub even_columns: &'a [u16],
    pub odd_columns: &'a [u16],
    /// The place in a row of the first of `odd_columns`.
    pub first: usize,
    /// The length of a row.
    pub stride: usize,
}

impl<'a> Tile<'a> {
    /// Tiles of like size that hold each of `even_columns` once.
    pub fn cover(
        cut: &'a Cut,
        segment: Segment,
        even_columns: &'a [u16],
    ) -> impl Iterator<Item = Self> {
        let odd_columns = cut.odd_columns(segment);
        let odd_sets = cut.odd_sets(segment.odd_rows.count_ones()).len();
        let stride = (odd_sets + LANES_MAX).next_multiple_of(16);
        let tiles = even_columns.len().div_ceil(COUNTS_MAX / stride);
        let rows = even_columns.len().div_ceil(tiles.max(1));
        even_columns
            .chunks(rows.max(1))
            .map(move |even_columns| Self {
                cut,
                segment,
                even_columns,
                odd_columns,
                first: cut.odd_ranks()[usize::from(odd_columns[0])].into(),
                stride,
            })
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
        let last = self.odd_columns.len() - 1;
        for (&even_columns, row) in self.even_columns.iter().zip(counts.chunks_mut(self.stride)) {
            let (before, row) = row.split_at_mut(self.first);
            let (row, after) = row.split_at_mut(last + 1);
            before.fill(0);
            after.fill(0);
            let weight = |place: usize| {
                self.cut
                    .weight(self.segment, even_columns, self.odd_columns[place])
            };
            if let Some(inner) = self.cut.inner_weight(self.segment, even_columns) {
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
