//! Turns light's tables into the weighted table of a pattern of dark.

use std::ops::{Add, Mul};

use super::super::Cut;
use super::super::schedule::{DARK, LIGHT};
use crate::nqueens::colour::cpu::{Path, Tile};
use crate::nqueens::colour::reversed;

/// The most that an entry of a weighted table gets from one of light: weight 2, for a set of even
/// columns and for its mirror image.
pub const GAIN_MAX: u32 = 4;

/// A table of light, and its factor.
pub type Partner<'a> = (&'a [u16], u16);

/// An entry of a weighted table.
pub trait Entry: Copy + From<u16> + Add<Output = Self> + Mul<Output = Self> {}

impl Entry for u16 {}
impl Entry for u32 {}

/// Some sets of even columns with their mirror images, as the rows of each colour's tables.
///
/// A set and its image share a row in the colour that lacks the last column.
#[derive(Default)]
pub struct Band {
    /// By colour, the set of each row.
    pub columns: [Vec<u16>; 2],
    /// One for each set.
    lines: Vec<Line>,
}

struct Line {
    /// By colour, the row of the set.
    rows: [usize; 2],
    /// Whether one of those rows is that of its mirror image.
    is_mirrored: bool,
    /// Whether the line before has the same row of dark.
    shares_dark_row: bool,
    /// Whether the set is below the rows in rank.
    is_below: bool,
}

impl Band {
    /// `rank` is that of the rows.
    pub fn new(cut: &Cut, rank: u16, even_sets: &[u16]) -> Self {
        let mut band = Self::default();
        for &set in even_sets {
            let (image, is_below) = (cut.mirrored(set), cut.rank(set) < rank);
            let mut rows = [DARK, LIGHT].map(|colour| band.push(colour, set));
            band.lines.push(Line {
                rows,
                is_mirrored: false,
                shares_dark_row: false,
                is_below,
            });
            if image != set {
                let colour = if cut.dark_has_last_column(set) {
                    DARK
                } else {
                    LIGHT
                };
                rows[colour] = band.push(colour, image);
                band.lines.push(Line {
                    rows,
                    is_mirrored: true,
                    shares_dark_row: colour == LIGHT,
                    is_below,
                });
            }
        }
        band
    }

    fn push(&mut self, colour: usize, set: u16) -> usize {
        self.columns[colour].push(set);
        self.columns[colour].len() - 1
    }
}

/// The weights of the sets of odd columns, in the order of [`Cut::paired_sets`].
pub struct Weights {
    /// By [`Line::is_below`], and then by place.
    plain: [Vec<u16>; 2],
    /// The same where the reversal of the set is at the place before, the same place, and the place
    /// after, and 0 elsewhere. So reversing all the sets of a row takes only vector operations.
    mirrored: [[Vec<u16>; 3]; 2],
}

impl Weights {
    /// For a segment with these even rows.
    pub fn new(cut: &Cut, even_rows: u16) -> Self {
        let lists = cut.paired_sets();
        let (sets, tied) = (
            lists.of_size(even_rows.count_ones()),
            cut.tied_places(lists, even_rows),
        );
        let reversal = |place: usize| lists.place(reversed(sets[place], cut.lines()));
        let weights = |is_below: bool, has_weight: &dyn Fn(usize) -> bool| {
            let weight =
                |place| u16::from(has_weight(place)) << u16::from(is_below && place < tied.start);
            let mut weights: Vec<_> = (0..tied.end).map(weight).collect();
            weights.resize(Tile::whole_vectors(tied.end), 0);
            weights
        };
        Self {
            plain: [false, true].map(|is_below| weights(is_below, &|_| true)),
            mirrored: [false, true].map(|is_below| {
                [0, 1, 2]
                    .map(|step| weights(is_below, &|place| reversal(place) + 1 == place + step))
            }),
        }
    }

    /// A weighted table for each list of `partners`, in `memory`. That must be empty, or have been
    /// used only for the same `tile`, since entries without weight are not written again.
    pub fn tables<'a, T: Entry>(
        &self,
        path: Path,
        band: &Band,
        tile: &Tile,
        partners: &[Vec<Partner>],
        memory: &'a mut Vec<T>,
    ) -> &'a [T] {
        let len = memory.len().max(partners.len() * tile.table_len());
        memory.resize(len, 0.into());
        for (partners, table) in partners.iter().zip(memory.chunks_mut(tile.table_len())) {
            path.enable(
                #[inline(always)]
                || self.fill(band, tile.stride, partners, table),
            );
        }
        memory
    }

    #[inline(always)]
    fn fill<T: Entry>(&self, band: &Band, stride: usize, partners: &[Partner], table: &mut [T]) {
        let width = self.plain[0].len();
        // With a zero at either end.
        let mut padded = vec![T::from(0); width + 2];
        for line in &band.lines {
            let sums = &mut padded[1..=width];
            for (index, &(counts, factor)) in partners.iter().enumerate() {
                let kept = T::from(u16::from(index > 0));
                for (sum, &count) in sums.iter_mut().zip(&counts[line.rows[LIGHT] * stride..]) {
                    *sum = *sum * kept + T::from(count) * factor.into();
                }
            }
            let row = &mut table[line.rows[DARK] * stride..][..width];
            let is_below = usize::from(line.is_below);
            if !line.is_mirrored {
                for ((entry, &sum), &weight) in
                    row.iter_mut().zip(&*sums).zip(&self.plain[is_below])
                {
                    *entry = sum * weight.into();
                }
                continue;
            }
            let kept = T::from(u16::from(line.shares_dark_row));
            let sums = [0, 1, 2].map(|step| &padded[step..][..width]);
            let weights = self.mirrored[is_below]
                .each_ref()
                .map(|weights| &weights[..width]);
            for (place, entry) in row.iter_mut().enumerate() {
                let term = |step: usize| sums[step][place] * weights[step][place].into();
                *entry = *entry * kept + term(0) + term(1) + term(2);
            }
        }
    }
}
