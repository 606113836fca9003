//! The searches that count some rings, and how their counts are multiplied.
//!
//! The rows that a colour has when its ring is opened somewhere are a *pattern*, and patterns that
//! differ only by a shift are the same. Each is searched once. Those with the same base, which is
//! the rows on even columns, share a search as the members of a family.
//!
//! Every pattern is searched as if it were dark, on a board with one extra row at the bottom. That
//! leaves room for twins at opposite edges: a row of the tail, and the same row once the opening
//! has passed it.

use std::cmp::Reverse;

use super::Cut;
use super::cut::Ring;
use crate::nqueens::colour::Family;

/// The index of dark in arrays by colour.
pub const DARK: usize = 0;
/// The index of light.
pub const LIGHT: usize = 1;

/// One, two or four patterns.
#[derive(Clone, Copy, Debug)]
pub struct Search {
    /// The even rows.
    pub base: u16,
    /// The odd rows, of which there is one more than on the board.
    pub tails: Family,
}

/// One row split: a pattern of each colour, whose counts are multiplied.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// By colour. A colour's patterns are numbered search by search, and member by member.
    pub patterns: [usize; 2],
    /// That of its ring.
    pub weight: u32,
}

#[derive(Debug)]
pub struct Schedule {
    /// By colour.
    pub searches: [Vec<Search>; 2],
    pub products: Vec<Product>,
}

/// A bit for each row, in the board's order. The base has the odd bits, from [`FIRST_BASE_BIT`] up.
type Pattern = u64;

const BASE_BITS: Pattern = 0xaaaa_aaaa_aaaa_aaaa;
const FIRST_BASE_BIT: u32 = 31;

impl Schedule {
    /// For each colour, `tails_max` is the most patterns in a search: 1, 2 or 4.
    pub fn new(cut: &Cut, rings: impl IntoIterator<Item = Ring>, tails_max: [usize; 2]) -> Self {
        let size = cut.size();
        let mut row_splits = Vec::new();
        for ring in rings {
            let dark = interleaved(ring.rows.odd_rows) | interleaved(ring.rows.even_rows) << 1;
            for shift in 0..ring.period {
                let opened = |rows: Pattern| (rows << size | rows) >> shift & ((1 << size) - 1);
                // Dark's base is on what were the even rows before the shift, and light's on the odd.
                let light = opened(dark ^ ((1 << size) - 1));
                let patterns = [opened(dark) << (shift % 2), light << (1 - shift % 2)];
                row_splits.push((patterns.map(normalised), ring.weight));
            }
        }

        let mut searches = [Vec::new(), Vec::new()];
        let numbers = [DARK, LIGHT].map(|colour| {
            let mut patterns: Vec<_> = row_splits.iter().map(|(both, _)| both[colour]).collect();
            patterns.sort_unstable_by_key(|&pattern| (pattern & BASE_BITS, pattern));
            patterns.dedup();
            let mut numbers = Vec::new();
            for same_base in patterns.chunk_by(|a, b| (a ^ b) & BASE_BITS == 0) {
                for group in Group::cover(same_base, size, tails_max[colour]) {
                    searches[colour].push(group.search(size));
                    for pattern in group.members() {
                        numbers.push((pattern, numbers.len()));
                    }
                }
            }
            numbers.sort_unstable();
            numbers
        });
        let product = |(patterns, weight): ([Pattern; 2], u32)| Product {
            patterns: [DARK, LIGHT].map(|colour| {
                let numbers = &numbers[colour];
                numbers[numbers.partition_point(|&(other, _)| other < patterns[colour])].1
            }),
            weight,
        };
        Self {
            searches,
            products: row_splits.into_iter().map(product).collect(),
        }
    }

    /// The number of a colour's patterns.
    pub fn patterns(&self, colour: usize) -> usize {
        let searches = self.searches[colour].iter();
        searches.map(|search| search.tails.members().count()).sum()
    }

    /// For each pattern of a colour, the products that it is in.
    pub fn products_by_pattern(&self, colour: usize) -> Vec<Vec<Product>> {
        let mut lists = vec![Vec::new(); self.patterns(colour)];
        for &product in &self.products {
            lists[product.patterns[colour]].push(product);
        }
        lists
    }
}

/// Moves bit `i` to bit `2i`.
fn interleaved(set: u16) -> Pattern {
    (0..16)
        .map(|bit| u64::from(set >> bit & 1) << (2 * bit))
        .sum()
}

/// The inverse of [`interleaved`].
fn even_bits(rows: Pattern) -> u16 {
    (0..16)
        .map(|bit| ((rows >> (2 * bit) & 1) as u16) << bit)
        .sum()
}

/// `rows`, which have their base at odd bits, shifted to where a [`Pattern`] has it.
fn normalised(rows: u64) -> Pattern {
    rows << FIRST_BASE_BIT.saturating_sub((rows & BASE_BITS).trailing_zeros())
}

/// A [`Family`] of patterns.
#[derive(Clone, Copy)]
struct Group {
    first: Pattern,
    swaps: [Pattern; 2],
}

impl Group {
    /// Puts each of `patterns` in one group. Large groups are preferred, and then those whose twins
    /// are near the edges.
    fn cover(patterns: &[Pattern], size: u32, tails_max: usize) -> Vec<Self> {
        let mut groups = Vec::new();
        for (place, &first) in patterns.iter().enumerate() {
            let others = patterns[place + 1..].iter().map(|other| other ^ first);
            let mut swaps: Vec<_> = others.filter(|swap| swap.count_ones() == 2).collect();
            swaps.sort_by_key(|&swap| Reverse(distance_from_centre(swap, first)));
            let mut add = |swaps| groups.push(Self { first, swaps });
            add([0, 0]);
            for (place, &outer) in swaps.iter().enumerate() {
                add([outer, 0]);
                for &inner in &swaps[place + 1..] {
                    if outer & inner == 0 && patterns.contains(&(first ^ outer ^ inner)) {
                        add([outer, inner]);
                    }
                }
            }
        }
        groups.retain(|group| group.members().count() <= tails_max && group.height() <= size + 1);
        groups.sort_by_cached_key(|group| {
            let distance = distance_from_centre(group.swaps[0] | group.swaps[1], group.first);
            Reverse((group.members().count(), distance))
        });
        let mut taken = Vec::new();
        groups.retain(|group| {
            let is_free = group.members().all(|pattern| !taken.contains(&pattern));
            taken.extend(group.members().filter(|_| is_free));
            is_free
        });
        groups
    }

    /// In the order of [`Family::members`].
    fn members(self) -> impl Iterator<Item = Pattern> {
        let [outer, inner] = self.swaps;
        let size = 1 << (u32::from(outer != 0) + u32::from(inner != 0));
        let made = [0, outer, inner, outer | inner].into_iter().take(size);
        made.map(move |swaps| self.first ^ swaps)
    }

    fn rows(self) -> Pattern {
        self.first | self.swaps[0] | self.swaps[1]
    }

    /// The bit of the odd row at or before the first row of any member.
    fn top(self) -> u32 {
        self.rows().trailing_zeros() % u64::BITS / 2 * 2
    }

    /// The rows from the top to the last row of any member.
    fn height(self) -> u32 {
        u64::BITS - (self.rows() >> self.top()).leading_zeros()
    }

    /// The group in the middle of a board of `size + 1` rows.
    fn search(self, size: u32) -> Search {
        let margin = (size + 2 - self.height()) / 4 * 2;
        let on_board = |rows: Pattern| rows >> self.top() << margin;
        Search {
            base: even_bits(on_board(self.first) >> 1),
            tails: Family {
                first: even_bits(on_board(self.first)),
                swaps: self.swaps.map(|swap| even_bits(on_board(swap))),
            },
        }
    }
}

/// The sum of the distances from each of `rows` to each row of `pattern`. The greater it is, the
/// fewer of their squares the pattern's queens attack.
fn distance_from_centre(rows: Pattern, pattern: Pattern) -> u32 {
    let to_all = |row: u32| bits(pattern).map(|other| row.abs_diff(other)).sum::<u32>();
    bits(rows).map(to_all).sum()
}

fn bits(set: u64) -> impl Iterator<Item = u32> {
    let rests = std::iter::successors(Some(set), |&rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(u64::trailing_zeros)
}
