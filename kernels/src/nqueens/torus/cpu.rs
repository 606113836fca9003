//! `torus` on one CPU thread.
//!
//! Light, which has no more queens than dark, is counted into a table for each of its patterns. For
//! each pattern of dark, the tables that it is multiplied by are added up and weighted, and then
//! each of its placements adds the entry that it meets.
//!
//! Light's tables have 16 bits and saturate, which is an error. A weighted entry is a sum of under
//! 2^9 of those, times at most 8, so it fits 32 bits. Every sum of products has 128 bits.

use std::sync::Arc;

use super::Cut;
use super::cut::Ring;
use super::schedule::{DARK, LIGHT, Product, Schedule, Search};
use crate::nqueens::Counter;
use crate::nqueens::colour::cpu::{Colour, Limits, Path, ThreadKernel, Tile, clear};
use crate::nqueens::colour::{RowSplit, Segment, reversed};
use crate::{Cancel, Error};

/// The most counts in light's tables at once: 4 MiB.
const COUNTS_MAX: usize = 1 << 21;

/// One thread's counter. A clone is the counter for another thread.
#[derive(Clone)]
pub struct CpuCounter {
    cut: Arc<Cut>,
    kernel: ThreadKernel,
    /// A table for each pattern of light.
    light: Vec<u16>,
    /// A weighted table for each pattern of one search of dark.
    wide: Vec<u32>,
    /// The same in 16 bits, for slices.
    narrow: Vec<u16>,
    /// One row of a weighted table.
    row: Vec<u32>,
}

/// Some sets of even columns with their mirror images, as the rows of each colour's tables.
///
/// A set and its image share a row in the colour that lacks the last column.
#[derive(Default)]
struct Band {
    /// By colour, the set of each row.
    columns: [Vec<u16>; 2],
    /// One for each set.
    lines: Vec<Line>,
}

struct Line {
    /// By colour, the row of the set.
    rows: [usize; 2],
    /// Whether one of those rows is that of its mirror image.
    is_mirrored: bool,
    /// The weight of the sets of odd columns that are below the rows in rank.
    weight: u32,
}

impl Band {
    fn new(cut: &Cut, rank: u16, even_sets: &[u16]) -> Self {
        let mut band = Self::default();
        for &set in even_sets {
            let (image, weight) = (cut.mirrored(set), if cut.rank(set) < rank { 2 } else { 1 });
            let mut rows = [DARK, LIGHT].map(|colour| band.push(colour, set));
            band.lines.push(Line {
                rows,
                is_mirrored: false,
                weight,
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
                    weight,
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

/// What turns light's tables into the weighted tables of dark's patterns.
struct Weights<'a> {
    band: &'a Band,
    tiles: &'a [Tile<'a>; 2],
    /// The number of sets of odd columns that are below the rows in rank.
    below: usize,
    /// For each set of odd columns that has weight, the place of its reversal.
    mirror: &'a [u16],
}

impl Weights<'_> {
    /// Adds to `table` what dark's counts are multiplied by in `products`.
    #[inline(always)]
    fn add(&self, products: &[Product], light: &[u16], sums: &mut [u32], table: &mut [u32]) {
        let (stride, len) = (self.tiles[LIGHT].stride, self.tiles[LIGHT].table_len());
        for line in &self.band.lines {
            sums.fill(0);
            for product in products {
                let counts = &light[product.patterns[LIGHT] * len + line.rows[LIGHT] * stride..];
                for (sum, &count) in sums.iter_mut().zip(counts) {
                    *sum += u32::from(count) * product.weight;
                }
            }
            for sum in &mut sums[..self.below] {
                *sum *= line.weight;
            }
            let row = &mut table[line.rows[DARK] * stride..][..sums.len()];
            if line.is_mirrored {
                for (entry, &place) in row.iter_mut().zip(self.mirror) {
                    *entry += sums[usize::from(place)];
                }
            } else {
                row.copy_from_slice(sums);
            }
        }
    }
}

impl CpuCounter {
    /// A counter that runs on `path`.
    pub fn new(cut: Arc<Cut>, path: Path, limits: Limits) -> Self {
        Self {
            kernel: ThreadKernel::new(cut.size() + 1, path, limits),
            cut,
            light: Vec::new(),
            wide: Vec::new(),
            narrow: Vec::new(),
            row: Vec::new(),
        }
    }

    /// The part of the value of `segment` in which dark has one of `even_sets` or a mirror image.
    /// They are some of [`Cut::even_sets`], and none outranks the rows.
    pub fn sum(
        &mut self,
        segment: Segment,
        even_sets: &[u16],
        cancel: &Cancel,
    ) -> Result<u128, Error> {
        let cut = Arc::clone(&self.cut);
        let (rows, size) = (segment.even_rows.first, cut.size() as usize);
        let queens = 2 * rows.count_ones() as usize;
        let sliced = [queens, size - queens].map(|queens| self.kernel.slices(queens));
        let odd_sets = cut.sets().of_size(rows.count_ones());
        let tied = cut.tied_places(cut.sets(), rows);
        let reversal = |&set| cut.sets().place(reversed(set, cut.lines())) as u16;
        let mirror: Vec<_> = odd_sets[..tied.end].iter().map(reversal).collect();
        clear(&mut self.row, tied.end);

        // Only a search gains from taking rings together, and dark's gains the most.
        let together = |a: &Ring, b: &Ring| !sliced[DARK] && a.rows.even_rows == b.rows.even_rows;
        let mut sum = 0;
        for rings in Vec::from_iter(cut.rings(segment)).chunk_by(together) {
            let tails_max = sliced.map(|sliced| if sliced { 1 } else { 4 });
            let schedule = Schedule::new(&cut, rings.iter().copied(), tails_max);
            // With their mirror images, the sets have at most twice as many rows.
            let counts =
                2 * even_sets.len() * Tile::stride_for(odd_sets) * schedule.patterns(LIGHT);
            let height = even_sets.len().div_ceil(counts.div_ceil(COUNTS_MAX));
            for even_sets in even_sets.chunks(height) {
                let band = Band::new(&cut, cut.rank(rows), even_sets);
                let tile =
                    |columns| Tile::new([cut.sets(); 2], columns, rows.count_ones(), 0..tied.end);
                let tiles = [DARK, LIGHT].map(|colour| tile(&band.columns[colour]));
                let weights = Weights {
                    band: &band,
                    tiles: &tiles,
                    below: tied.start,
                    mirror: &mirror,
                };
                self.count_light(&schedule, &tiles[LIGHT], cancel)?;
                sum += self.join_dark(&schedule, &weights, cancel)?;
            }
        }
        Ok(sum)
    }

    fn colours(&self, search: &Search) -> Vec<Colour> {
        let rows = |odd_rows| RowSplit {
            even_rows: search.base,
            odd_rows,
        };
        let colour = |tail| Colour::dark(self.cut.size() + 1, self.cut.size(), rows(tail));
        search.tails.members().map(colour).collect()
    }

    /// Fills `self.light`.
    fn count_light(
        &mut self,
        schedule: &Schedule,
        tile: &Tile,
        cancel: &Cancel,
    ) -> Result<(), Error> {
        self.light
            .resize(schedule.patterns(LIGHT) * tile.table_len(), 0);
        let mut start = 0;
        for search in &schedule.searches[LIGHT] {
            let colours = self
                .colours(search)
                .into_iter()
                .map(Colour::on_other_columns);
            let colours: Vec<_> = colours.collect();
            let counts = &mut self.light[start..][..colours.len() * tile.table_len()];
            start += counts.len();
            counts.fill(0);
            match &colours[..] {
                [colour] if self.kernel.slices(colour.queens()) => {
                    (self.kernel.get()).add_slices(colour, tile, cancel, counts)?;
                }
                _ => self.kernel.get().search(
                    &Vec::from_iter(&colours),
                    tile,
                    cancel,
                    &mut |found| {
                        found
                            .places()
                            .for_each(|place| counts[place] = counts[place].saturating_add(1));
                    },
                )?,
            }
            let greatest = self.kernel.path.enable(
                #[inline(always)]
                || counts.iter().copied().fold(0, u16::max),
            );
            if greatest == u16::MAX {
                return Err(Error::Overflow);
            }
        }
        Ok(())
    }

    /// The sum of the products of `schedule`, once light is counted.
    fn join_dark(
        &mut self,
        schedule: &Schedule,
        weights: &Weights,
        cancel: &Cancel,
    ) -> Result<u128, Error> {
        let (tile, path, mut sum) = (&weights.tiles[DARK], self.kernel.path, 0);
        let mut products = schedule.products_by_pattern(DARK).into_iter();
        for search in &schedule.searches[DARK] {
            let colours = self.colours(search);
            clear(&mut self.wide, colours.len() * tile.table_len());
            for (table, products) in self.wide.chunks_mut(tile.table_len()).zip(&mut products) {
                path.enable(
                    #[inline(always)]
                    || weights.add(&products, &self.light, &mut self.row, table),
                );
            }
            self.narrow.resize(self.wide.len(), 0);
            let greatest = path.enable(
                #[inline(always)]
                || {
                    let mut greatest = 0;
                    for (narrow, &wide) in self.narrow.iter_mut().zip(&self.wide) {
                        *narrow = wide as u16;
                        greatest = greatest.max(wide);
                    }
                    greatest
                },
            );
            let fits = greatest <= self.kernel.limits.entry.into();
            let sliced = self.kernel.slices(colours[0].queens());
            let (kernel, colours) = (self.kernel.get(), Vec::from_iter(&colours));
            sum += match (fits, sliced) {
                (true, true) => kernel
                    .join_slices(colours[0], tile, cancel, &self.narrow)?
                    .into(),
                (true, false) => kernel.join_search(&colours, tile, cancel, &self.narrow)?,
                (false, _) => kernel.join_search(&colours, tile, cancel, &self.wide)?,
            };
        }
        Ok(sum)
    }
}

impl Counter for CpuCounter {
    fn count(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error> {
        let (cut, mut total) = (Arc::clone(&self.cut), 0);
        for &number in segments {
            let segment = cut.segment(number).ok_or(Error::NoSuchSegment(number))?;
            total += self.sum(segment, cut.even_columns(segment), cancel)?;
        }
        Ok(total)
    }
}
