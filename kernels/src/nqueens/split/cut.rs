//! The cut of `split`: which row splits make a segment, and the column splits that each one sums.
//!
//! Rows and columns are numbered from 1, and taken apart by parity. A set of odd lines has bit `i`
//! for line `2i + 1`, a set of even lines bit `i` for line `2i + 2`. Every set here names the lines
//! of the dark queens, and sets are ordered by [`precedence`].
//!
//! Segments are numbered by the size of their even rows, then by the first member of that family,
//! then by their family of odd rows. Only the first number of each even family is stored.

use std::ops::Range;

use super::Family;
use super::symmetry::{even_weight, odd_weight, precedence, reversed};

/// The rows that hold dark queens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RowSplit {
    /// The even rows. Their dark queens stand on even columns.
    pub even_rows: u16,
    /// The odd rows. Their dark queens stand on odd columns.
    pub odd_rows: u16,
}

/// Up to 16 row splits: every member of one family with every member of the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Its members descend.
    pub even_rows: Family,
    /// Its members are in no particular order.
    pub odd_rows: Family,
}

/// The segments of one board.
#[derive(Debug)]
pub struct Cut {
    size: u32,
    /// By size: the sets of even lines, ascending. On an odd board, only those that are at least
    /// their own reversal.
    even_sets: Vec<Vec<u16>>,
    /// The place of each set of `even_sets` among those of its size.
    even_ranks: Vec<u16>,
    /// By size: the sets of odd lines, ascending by their reversal.
    odd_sets: Vec<Vec<u16>>,
    /// The place of every set of odd lines in `odd_sets`.
    odd_ranks: Vec<u16>,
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
        let (even_sets, even_ranks) = by_size(even_sets, evens);
        let (odd_sets, odd_ranks) = by_size(ascending(odds).map(|set| reversed(set, odds)), odds);
        let mut cut = Self {
            size,
            even_sets,
            even_ranks,
            odd_sets,
            odd_ranks,
            odd_families: Vec::new(),
            firsts: Vec::new(),
            segments: 0,
        };
        for sets in &cut.odd_sets {
            let mut families = Family::gather(sets, odds);
            families.sort_by_cached_key(|&family| cut.least_partner(family));
            cut.odd_families.push(families);
        }
        // A mirror swaps the colours of an even board, so there dark is taken to be the fuller.
        let fewest = if evens == odds { evens.div_ceil(2) } else { 0 };
        for sets in &cut.even_sets[fewest as usize..] {
            for even_rows in Family::gather(sets, evens) {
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

    /// The segment with this number, if there is one.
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
        segment.even_rows.members().flat_map(move |even_rows| {
            let partners = self.odd_range(even_rows);
            (segment.odd_rows.members())
                .filter(move |&odd_rows| partners.contains(&self.odd_rank(odd_rows)))
                .map(move |odd_rows| RowSplit {
                    even_rows,
                    odd_rows,
                })
        })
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
    fn odd_range(&self, even_rows: u16) -> Range<usize> {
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
        self.even_ranks[usize::from(set)].into()
    }

    fn odd_rank(&self, set: u16) -> usize {
        self.odd_ranks[usize::from(set)].into()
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

/// A list for each size of the `sets` that have it, and the place of each set in its list.
fn by_size(sets: impl Iterator<Item = u16>, lines: u32) -> (Vec<Vec<u16>>, Vec<u16>) {
    let (mut lists, mut ranks) = (vec![Vec::new(); lines as usize + 1], vec![0; 1 << lines]);
    for set in sets {
        let list = &mut lists[set.count_ones() as usize];
        ranks[usize::from(set)] = list.len() as u16;
        list.push(set);
    }
    (lists, ranks)
}
