//! The cut of `split`: which row splits are segments, and the column splits that each one sums.
//!
//! Rows and columns are taken apart by parity. A set of even lines has bit `i` for line `2i`, a
//! set of odd lines bit `i` for line `2i + 1`. Every set here names the lines of the dark queens.
//!
//! Segments are numbered by the size of `even_rows`, then by its value, then by the place of
//! `odd_rows` in [`Cut::odd_sets`]. Only the first number of each `even_rows` is stored.

use std::ops::Range;

use super::symmetry::{even_weight, odd_weight, reversed};

/// A row split: the rows that hold dark queens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// The even rows. Their dark queens stand on even columns.
    pub even_rows: u16,
    /// The odd rows. Their dark queens stand on odd columns.
    pub odd_rows: u16,
}

/// The segments of one board.
#[derive(Debug)]
pub struct Cut {
    size: u32,
    /// By size: the sets of even lines, ascending. On an odd board, only those that are at least
    /// their own reversal.
    even_sets: Vec<Vec<u16>>,
    /// By size: the sets of odd lines, ascending by their reversal.
    odd_sets: Vec<Vec<u16>>,
    /// The place of each set of `even_sets` among those of its size.
    even_ranks: Vec<u16>,
    /// The place of every set of odd lines in `odd_sets`.
    odd_ranks: Vec<u16>,
    /// Each `even_rows` that has segments, after the number of its first.
    firsts: Vec<(u64, u16)>,
    segments: u64,
}

impl Cut {
    /// The cut of a board of `size` rows, from 1 to 29.
    pub fn new(size: u32) -> Self {
        let (evens, odds) = (size.div_ceil(2), size / 2);
        let mut cut = Self {
            size,
            even_sets: vec![Vec::new(); evens as usize + 1],
            odd_sets: vec![Vec::new(); odds as usize + 1],
            even_ranks: vec![0; 1 << evens],
            odd_ranks: vec![0; 1 << odds],
            firsts: Vec::new(),
            segments: 0,
        };
        for set in 0..=cut.all_even() {
            if evens == odds || set >= reversed(set, evens) {
                let peers = &mut cut.even_sets[set.count_ones() as usize];
                cut.even_ranks[usize::from(set)] = peers.len() as u16;
                peers.push(set);
            }
        }
        for set in (0..=cut.all_odd()).map(|set| reversed(set, odds)) {
            let peers = &mut cut.odd_sets[set.count_ones() as usize];
            cut.odd_ranks[usize::from(set)] = peers.len() as u16;
            peers.push(set);
        }
        // A mirror swaps the colours of an even board, so there dark is taken to be the fuller.
        let fewest = if evens == odds { evens.div_ceil(2) } else { 1 };
        for &even_rows in cut.even_sets[fewest as usize..].iter().flatten() {
            let partners = cut.odd_range(even_rows).len() as u64;
            if partners > 0 {
                cut.firsts.push((cut.segments, even_rows));
                cut.segments += partners;
            }
        }
        cut
    }

    /// The number of rows of the board.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The number of even rows, and of even columns.
    pub fn evens(&self) -> u32 {
        self.size.div_ceil(2)
    }

    /// The number of odd rows, and of odd columns.
    pub fn odds(&self) -> u32 {
        self.size / 2
    }

    /// The set of all even lines.
    pub fn all_even(&self) -> u16 {
        (1 << self.evens()) - 1
    }

    /// The set of all odd lines.
    pub fn all_odd(&self) -> u16 {
        (1 << self.odds()) - 1
    }

    /// How many segments there are: at least one.
    pub fn segments(&self) -> u64 {
        self.segments
    }

    /// The segment with this number, if there is one.
    pub fn segment(&self, number: u64) -> Option<Segment> {
        let started = self.firsts.partition_point(|&(first, _)| first <= number);
        let &(first, even_rows) = self.firsts[..started].last()?;
        let &odd_rows = self
            .odd_partners(even_rows)
            .get(usize::try_from(number - first).ok()?)?;
        Some(Segment {
            even_rows,
            odd_rows,
        })
    }

    /// The sets of even columns that `segment` sums over, ascending. The last is `even_rows`.
    pub fn even_columns(&self, segment: Segment) -> &[u16] {
        let sets = &self.even_sets[segment.even_rows.count_ones() as usize];
        &sets[self.even_range(segment.even_rows)]
    }

    /// The sets of odd columns that `segment` sums over: a run of [`Cut::odd_sets`].
    pub fn odd_columns(&self, segment: Segment) -> &[u16] {
        self.odd_partners(segment.even_rows)
    }

    /// The sets of `lines` even lines that any segment sums over, ascending.
    pub fn even_sets(&self, lines: u32) -> &[u16] {
        &self.even_sets[lines as usize]
    }

    /// Indexed by one of [`Cut::even_sets`]: its place there.
    pub fn even_ranks(&self) -> &[u16] {
        &self.even_ranks
    }

    /// Every set of `lines` odd lines, ascending by its reversal.
    pub fn odd_sets(&self, lines: u32) -> &[u16] {
        &self.odd_sets[lines as usize]
    }

    /// Indexed by a set of odd lines: its place in [`Cut::odd_sets`].
    pub fn odd_ranks(&self) -> &[u16] {
        &self.odd_ranks
    }

    /// How many splits of the board this one stands for: 0, 1, 2, 4 or 8.
    ///
    /// It is 0 outside [`Cut::even_columns`] × [`Cut::odd_columns`].
    pub fn weight(&self, segment: Segment, even_columns: u16, odd_columns: u16) -> u32 {
        let lines = self.evens();
        if lines > self.odds() {
            return odd_weight(segment.even_rows, even_columns, lines);
        }
        let [third, fourth] = [odd_columns, segment.odd_rows].map(|set| reversed(set, lines));
        even_weight([segment.even_rows, even_columns, third, fourth], lines)
    }

    /// The weight that `even_columns`, one of [`Cut::even_columns`], has with each of
    /// [`Cut::odd_columns`] but the first and the last, unless it may differ between them.
    pub fn inner_weight(&self, segment: Segment, even_columns: u16) -> Option<u32> {
        let lines = self.evens();
        if lines > self.odds() {
            return Some(odd_weight(segment.even_rows, even_columns, lines));
        }
        // An image can rival the split only if it starts with `even_rows` too.
        let ties = [segment.even_rows, segment.even_rows ^ self.all_even()];
        let tied =
            ties.contains(&even_columns) || ties.contains(&reversed(segment.odd_rows, lines));
        (!tied).then_some(8)
    }

    /// The places of the even sets that no symmetry can move ahead of `even_rows`.
    fn even_range(&self, even_rows: u16) -> Range<usize> {
        let sets = &self.even_sets[even_rows.count_ones() as usize];
        let end = sets.partition_point(|&set| set <= even_rows);
        // With equally full colours the complements compete too, and they run in opposite order.
        let balanced = self.size == 4 * even_rows.count_ones();
        let start = if balanced { sets.len() - end } else { 0 };
        start.min(end)..end
    }

    /// The places of the odd sets, of rows or of columns, that go with `even_rows`.
    fn odd_range(&self, even_rows: u16) -> Range<usize> {
        if self.evens() == self.odds() {
            self.even_range(even_rows)
        } else {
            0..self.odd_sets(even_rows.count_ones() - 1).len()
        }
    }

    fn odd_partners(&self, even_rows: u16) -> &[u16] {
        &self.odd_sets(even_rows.count_ones() - self.size % 2)[self.odd_range(even_rows)]
    }
}
