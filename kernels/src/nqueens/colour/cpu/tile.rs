//! The columns on which a colour is counted at once, and the layout of its table.

use std::ops::Range;

use super::super::SetLists;
use super::simd::LANES_MAX;

/// Some sets of even columns, each with all sets of odd columns. The sets are dark's.
///
/// A table of the tile has a row for each of `even_columns`. A row has a count for each of
/// `odd_sets`, since a search finds them all, and is padded to whole vectors.
pub struct Tile<'a> {
    /// The sets of even and of odd columns. All tiles of a counter must have the same.
    lists: [&'a SetLists; 2],
    /// All the sets of even columns of the right size.
    pub even_sets: &'a [u16],
    /// Those that the tile sums over.
    pub even_columns: &'a [u16],
    /// All the sets of odd columns of the right size.
    pub odd_sets: &'a [u16],
    /// The places of those that the tile sums over. Slices may leave the other counts too low.
    pub odd_places: Range<usize>,
    /// The length of a row.
    pub stride: usize,
}

impl<'a> Tile<'a> {
    /// The tile of `even_columns`, which are not none, and of sets of `odd_size` odd columns.
    pub fn new(
        lists: [&'a SetLists; 2],
        even_columns: &'a [u16],
        odd_size: u32,
        odd_places: Range<usize>,
    ) -> Self {
        let odd_sets = lists[1].of_size(odd_size);
        Self {
            lists,
            even_sets: lists[0].of_size(even_columns[0].count_ones()),
            even_columns,
            odd_sets,
            odd_places,
            stride: Self::stride_for(odd_sets),
        }
    }

    /// An odd number of cache lines, which spreads a column of a table over all sets of the cache.
    pub fn stride_for(odd_sets: &[u16]) -> usize {
        Self::whole_vectors(odd_sets.len()) | LANES_MAX
    }

    /// `len` counts, rounded up to whole vectors.
    pub fn whole_vectors(len: usize) -> usize {
        len.next_multiple_of(LANES_MAX)
    }

    /// For each row, the place of its even columns in `even_sets`.
    pub fn even_places(&self) -> impl Iterator<Item = usize> {
        (self.even_columns.iter()).map(|&set| self.lists[0].place(set))
    }

    /// Indexed by a set of odd columns: the place of its count in a row.
    pub fn count_places(&self) -> &[u16] {
        self.lists[1].places()
    }

    /// The length of a table, with room for a vector to start at any count.
    pub fn table_len(&self) -> usize {
        self.even_columns.len() * self.stride + LANES_MAX
    }
}
