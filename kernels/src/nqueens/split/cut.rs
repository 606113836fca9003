//! The cut of `split`: which row splits make a segment, and the column splits that each one sums.
//!
//! Every set here names the lines of the dark queens, and sets are ordered by [`precedence`].
//!
//! Segments are numbered by the size of their even rows, then by the first member of that family,
//! then by their family of odd rows. Only the first number of each even family is stored.

use std::ops::Range;

use super::symmetry::{even_weight, odd_weight, precedence};
use crate::nqueens::colour::{Family, RowSplit, Segment, SetLists, reversed};

/// The segments of one board.
#[derive(Debug)]
pub struct Cut {
    size: u32,
    /// The sets of even lines, ascending. On an odd board, only those that are at least their own
    /// reversal.
    even_sets: SetLists,
    /// The sets of odd lines, ascending by their reversal.
    odd_sets: SetLists,
    /// By size: the families of `odd_sets`. Those that go with a set of even rows come first.
    odd_families: Vec<Vec<Family>>,
    /// Each family of even rows that has segments, after the number of its first.
    firsts: Vec<(u64, Family)>,
    segments: u64,
}

impl Cut {
    /// The cut of a board of `size` rows, from 1 to 29.
    pub fn new(size: u32) -> Self {
        let (evens, odds) = (size / 2, size.div_ceil(2));
        let leads = |&set: &u16| precedence(set, evens) >= precedence(reversed(set, evens), evens);
        let even_sets = ascending(evens).filter(|set| evens == odds || leads(set));
        let mut cut = Self {
            size,
            even_sets: SetLists::new(even_sets, evens),
            odd_sets: SetLists::new(ascending(odds).map(|set| reversed(set, odds)), odds),
            odd_families: Vec::new(),
            firsts: Vec::new(),
            segments: 0,
        };
        for queens in 0..=odds {
            let mut families = families(cut.odd_sets(queens), odds);
            families.sort_by_cached_key(|&family| cut.least_partner(family));
            cut.odd_families.push(families);
        }
        // A mirror swaps the colours of an even board, so there dark is taken to be the fuller.
        let fewest = if evens == odds { evens.div_ceil(2) } else { 0 };
        for queens in fewest..=evens {
            for even_rows in families(cut.even_sets(queens), evens) {
                let rank = cut.even_rank(even_rows.first);
                let partners = (cut.families_beside(even_rows))
                    .partition_point(|&odd_rows| cut.least_partner(odd_rows) <= rank);
                if partners > 0 {
                    cut.firsts.push((cut.segments, even_rows));
                    cut.segments += partners as u64;
                }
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
        self.size / 2
    }

    /// The number of odd rows, and of odd columns.
    pub fn odds(&self) -> u32 {
        self.size.div_ceil(2)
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

    /// The segment with this number, if there is one. The members of its even family descend.
    pub fn segment(&self, number: u64) -> Option<Segment> {
        if number >= self.segments {
            return None;
        }
        let started = self.firsts.partition_point(|&(first, _)| first <= number);
        let &(first, even_rows) = self.firsts[..started].last()?;
        Some(Segment {
            even_rows,
            odd_rows: self.families_beside(even_rows)[(number - first) as usize],
        })
    }

    /// The row splits of `segment` that have any weight: at least one.
    pub fn row_splits(&self, segment: Segment) -> impl Iterator<Item = RowSplit> {
        let partners = |rows: &RowSplit| self.odd_range(rows.even_rows);
        let members = segment.members();
        members.filter(move |rows| partners(rows).contains(&self.odd_rank(rows.odd_rows)))
    }

    /// The sets of even columns that `rows` sums over, ascending. The last is `even_rows`.
    pub fn even_columns(&self, rows: RowSplit) -> &[u16] {
        &self.even_sets(rows.even_rows.count_ones())[self.even_range(rows.even_rows)]
    }

    /// The sets of odd columns that `rows` sums over: a run of [`Cut::odd_sets`].
    pub fn odd_columns(&self, rows: RowSplit) -> &[u16] {
        &self.odd_sets(rows.odd_rows.count_ones())[self.odd_range(rows.even_rows)]
    }

    /// The sets of `lines` even lines that any row split sums over, ascending.
    pub fn even_sets(&self, lines: u32) -> &[u16] {
        self.even_sets.of_size(lines)
    }

    /// Every set of `lines` odd lines, ascending by its reversal.
    pub fn odd_sets(&self, lines: u32) -> &[u16] {
        self.odd_sets.of_size(lines)
    }

    /// [`Cut::even_sets`] and [`Cut::odd_sets`], of every size.
    pub fn set_lists(&self) -> [&SetLists; 2] {
        [&self.even_sets, &self.odd_sets]
    }

    /// How many splits of the board this one stands for: 0, 1, 2, 4 or 8.
    ///
    /// It is 0 outside [`Cut::even_columns`] × [`Cut::odd_columns`].
    pub fn weight(&self, rows: RowSplit, even_columns: u16, odd_columns: u16) -> u32 {
        let lines = self.evens();
        if lines < self.odds() {
            return odd_weight(rows.even_rows, even_columns, lines);
        }
        let [third, fourth] = [odd_columns, rows.odd_rows].map(|set| reversed(set, lines));
        even_weight([rows.even_rows, even_columns, third, fourth], lines)
    }

    /// The weight that `even_columns`, one of [`Cut::even_columns`], has with each of
    /// [`Cut::odd_columns`] but the first and the last, unless it may differ between them.
    pub fn inner_weight(&self, rows: RowSplit, even_columns: u16) -> Option<u32> {
        let lines = self.evens();
        if lines < self.odds() {
            return Some(odd_weight(rows.even_rows, even_columns, lines));
        }
        // An image can rival the split only if it starts with `even_rows` too.
        let ties = [rows.even_rows, rows.even_rows ^ self.all_even()];
        let tied = ties.contains(&even_columns) || ties.contains(&reversed(rows.odd_rows, lines));
        (!tied).then_some(8)
    }

    /// The places in [`Cut::even_sets`] of the sets that no symmetry can move ahead of `even_rows`.
    pub fn even_range(&self, even_rows: u16) -> Range<usize> {
        let end = self.even_rank(even_rows) + 1;
        let sets = self.even_sets(even_rows.count_ones()).len();
        // With equally full colours the complements compete too, and they run in opposite order.
        let start = if self.balanced(even_rows) {
            sets - end
        } else {
            0
        };
        start.min(end)..end
    }

    /// The places of the odd sets, of rows or of columns, that go with `even_rows`.
    pub fn odd_range(&self, even_rows: u16) -> Range<usize> {
        if self.evens() == self.odds() {
            self.even_range(even_rows)
        } else {
            0..self.odd_sets(even_rows.count_ones() + 1).len()
        }
    }

    /// The place of the least set of even rows whose [`Cut::odd_range`] has one of `odd_rows`.
    fn least_partner(&self, odd_rows: Family) -> usize {
        let last = self.odd_sets(odd_rows.first.count_ones()).len() - 1;
        let partner = |set| match self.odd_rank(set) {
            _ if self.evens() < self.odds() => 0,
            rank if self.balanced(set) => rank.max(last - rank),
            rank => rank,
        };
        odd_rows.members().map(partner).fold(last, usize::min)
    }

    /// The families of odd rows that have the right size for `even_rows`.
    fn families_beside(&self, even_rows: Family) -> &[Family] {
        &self.odd_families[(even_rows.first.count_ones() + self.size % 2) as usize]
    }

    /// Whether both colours have as many queens, if `set` is one of dark's.
    fn balanced(&self, set: u16) -> bool {
        self.size == 4 * set.count_ones()
    }

    fn even_rank(&self, set: u16) -> usize {
        self.even_sets.place(set)
    }

    fn odd_rank(&self, set: u16) -> usize {
        self.odd_sets.place(set)
    }
}

/// Every set of `lines` lines, by ascending [`precedence`].
fn ascending(lines: u32) -> impl Iterator<Item = u16> {
    let mut sets = vec![0; 1 << lines];
    for set in 0..1 << lines {
        sets[usize::from(precedence(set, lines))] = set;
    }
    sets.into_iter()
}

/// The families of `sets`, which are sets of `lines` lines. The swaps are disjoint pairs of
/// neighbouring lines, from the two edges in turn towards the centre.
pub fn families(sets: &[u16], lines: u32) -> Vec<Family> {
    let swap = |pair: u32| match pair % 2 {
        0 => 0b11u16 << pair,
        _ => 0b11u16 << (lines - 1 - pair),
    };
    Family::gather(sets, lines, &Vec::from_iter((0..lines / 2).map(swap)))
}
