//! `torus` on one CPU thread.
//!
//! Light, which has no more queens than dark, is counted into a table for each of its patterns. For
//! each pattern of dark, the tables that it is multiplied by are added up and weighted, and then
//! each of its placements adds the entry that it meets.
//!
//! Light's tables have 16 bits and saturate, which is an error. A weighted entry is a sum of under
//! 2^9 of those, times at most 16, so it fits 32 bits. It has 16 where the greatest of light's counts
//! allow that. Every sum of products has 128 bits.

mod weights;

use std::sync::Arc;

use weights::{Band, GAIN_MAX, Weights};

use super::Cut;
use super::cut::Ring;
use super::schedule::{DARK, LIGHT, Schedule, Search};
use crate::nqueens::Counter;
use crate::nqueens::colour::cpu::{Colour, Limits, Path, ThreadKernel, Tile};
use crate::nqueens::colour::{RowSplit, Segment};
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
    /// The greatest count of each.
    greatest: Vec<u16>,
    /// A weighted table for each pattern of one search of dark.
    wide: Vec<u32>,
    /// The same in 16 bits, for slices.
    narrow: Vec<u16>,
}

impl CpuCounter {
    /// A counter that runs on `path`.
    pub fn new(cut: Arc<Cut>, path: Path, limits: Limits) -> Self {
        Self {
            kernel: ThreadKernel::new(cut.size() + 1, path, limits),
            cut,
            light: Vec::new(),
            greatest: Vec::new(),
            wide: Vec::new(),
            narrow: Vec::new(),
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
        let lists = [cut.sets(), cut.paired_sets()];
        let odd_sets = lists[1].of_size(rows.count_ones());
        let odd_places = 0..cut.tied_places(lists[1], rows).end;
        let weights = Weights::new(&cut, rows);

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
                    |columns| Tile::new(lists, columns, rows.count_ones(), odd_places.clone());
                let tiles = [DARK, LIGHT].map(|colour| tile(&band.columns[colour]));
                self.count_light(&schedule, &tiles[LIGHT], cancel)?;
                sum += self.join_dark(&schedule, &weights, &band, &tiles, cancel)?;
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

    /// Fills `self.light` and `self.greatest`.
    fn count_light(
        &mut self,
        schedule: &Schedule,
        tile: &Tile,
        cancel: &Cancel,
    ) -> Result<(), Error> {
        self.light
            .resize(schedule.patterns(LIGHT) * tile.table_len(), 0);
        self.greatest.clear();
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
            for table in counts.chunks(tile.table_len()) {
                self.greatest.push(self.kernel.path.enable(
                    #[inline(always)]
                    || table.iter().copied().fold(0, u16::max),
                ));
            }
        }
        if self.greatest.contains(&u16::MAX) {
            return Err(Error::Overflow);
        }
        Ok(())
    }

    /// The sum of the products of `schedule`, once light is counted.
    fn join_dark(
        &mut self,
        schedule: &Schedule,
        weights: &Weights,
        band: &Band,
        [tile, light_tile]: &[Tile; 2],
        cancel: &Cancel,
    ) -> Result<u128, Error> {
        // The rings' weights are powers of two. Leaving out the least keeps the entries small.
        let unit = schedule
            .products
            .iter()
            .map(|product| product.weight)
            .fold(u32::MAX, u32::min);
        let light_len = light_tile.table_len();
        let (path, by_pattern) = (self.kernel.path, schedule.products_by_pattern(DARK));
        let (mut by_pattern, mut sum) = (by_pattern.iter(), 0);
        self.narrow.clear();
        self.wide.clear();
        for search in &schedule.searches[DARK] {
            let colours = self.colours(search);
            let (mut partners, mut entry_max) = (Vec::new(), 0);
            for products in by_pattern.by_ref().take(colours.len()) {
                let terms = products
                    .iter()
                    .map(|product| (product.patterns[LIGHT], product.weight / unit));
                let bound =
                    |(pattern, factor): (usize, u32)| u32::from(self.greatest[pattern]) * factor;
                entry_max = entry_max.max(GAIN_MAX * terms.clone().map(bound).sum::<u32>());
                let partner =
                    |(pattern, factor)| (&self.light[pattern * light_len..], factor as u16);
                partners.push(Vec::from_iter(terms.map(partner)));
            }
            let fits = entry_max <= self.kernel.limits.entry.into();
            let sliced = self.kernel.slices(colours[0].queens());
            let (kernel, colours) = (self.kernel.get(), Vec::from_iter(&colours));
            sum += if fits {
                let tables = weights.tables(path, band, tile, &partners, &mut self.narrow);
                if sliced {
                    kernel.join_slices(colours[0], tile, cancel, tables)?.into()
                } else {
                    kernel.join_search(&colours, tile, cancel, tables)?
                }
            } else {
                let tables = weights.tables(path, band, tile, &partners, &mut self.wide);
                kernel.join_search(&colours, tile, cancel, tables)?
            };
        }
        Ok(sum * u128::from(unit))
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
