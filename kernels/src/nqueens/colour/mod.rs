//! Counts the placements of one colour. `split` and `torus` both multiply such counts.
//!
//! Rows and columns are numbered from 1, and taken apart by parity. A set of odd lines has bit `i`
//! for line `2i + 1`, a set of even lines bit `i` for line `2i + 2`. A square is dark if its row
//! and column have the same parity.

pub mod cpu;
mod family;
pub mod gpu;
pub mod reference;

pub use family::Family;

/// The rows that hold dark queens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowSplit {
    /// The even rows. Their dark queens stand on even columns.
    pub even_rows: u16,
    /// The odd rows. Their dark queens stand on odd columns.
    pub odd_rows: u16,
}

/// Up to 16 row splits: every member of one family with every member of the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Dark's even rows.
    pub even_rows: Family,
    /// Dark's odd rows.
    pub odd_rows: Family,
}

impl Segment {
    /// Its row splits, by their even rows. Some may have no weight.
    pub fn members(self) -> impl Iterator<Item = RowSplit> {
        self.even_rows.members().flat_map(move |even_rows| {
            self.odd_rows.members().map(move |odd_rows| RowSplit {
                even_rows,
                odd_rows,
            })
        })
    }
}

/// `set` with the order of its `lines` lines reversed.
pub fn reversed(set: u16, lines: u32) -> u16 {
    (u32::from(set.reverse_bits()) >> (u16::BITS - lines)) as u16
}

/// Sets of lines, in a list for each size.
#[derive(Debug)]
pub struct SetLists {
    lists: Vec<Vec<u16>>,
    places: Vec<u16>,
}

impl SetLists {
    /// Lists `sets`, which are sets of `lines` lines, in their order.
    pub fn new(sets: impl IntoIterator<Item = u16>, lines: u32) -> Self {
        let (mut lists, mut places) = (vec![Vec::new(); lines as usize + 1], vec![0; 1 << lines]);
        for set in sets {
            let list = &mut lists[set.count_ones() as usize];
            places[usize::from(set)] = list.len() as u16;
            list.push(set);
        }
        Self { lists, places }
    }

    /// The list of the sets that have `size` lines.
    pub fn of_size(&self, size: u32) -> &[u16] {
        &self.lists[size as usize]
    }

    /// The place of `set` in its list.
    #[inline(always)]
    pub fn place(&self, set: u16) -> usize {
        self.places[usize::from(set)].into()
    }

    /// [`Self::place`], indexed by the set.
    pub fn places(&self) -> &[u16] {
        &self.places
    }
}
