//! `split` on one CPU thread.
//!
//! The value of a row split is the weighted inner product of its two colours' counts. Only the
//! sparser colour is stored: it is counted into a table and weighted, and then each placement of
//! the denser one adds the entry that it meets.
//!
//! No counter can overflow up to N = 29:
//!
//! - Slices fill a table of 16 bits, whose entries saturate. If one is too large to be weighted,
//!   the band is counted again by search.
//! - A search fills a table of 32 bits. The sparser colour has at most 14 queens, 7 on a sub-board.
//!   So an entry is at most 7!² < 2^25, and below 2^28 when weighted.
//! - Every sum of bands has 128 bits, and is at most Q(N) ≤ 29! < 2^103.

mod band;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use band::{Part, Strip};

use super::Cut;
use crate::nqueens::Counter;
use crate::nqueens::colour::cpu::{Limits, Path, ThreadKernel, clear};
use crate::{Cancel, Error};

/// The greatest weight of a split.
const WEIGHT_MAX: u16 = 8;

/// One thread's counter, which needs under 4 MB. A clone is the counter for another thread.
#[derive(Clone)]
pub struct CpuCounter {
    cut: Arc<Cut>,
    kernel: ThreadKernel,
    /// The tables that slices fill.
    narrow: Vec<u16>,
    /// The tables that a search fills.
    wide: Vec<u32>,
}

impl CpuCounter {
    /// A counter that runs on `path`.
    pub fn new(cut: Arc<Cut>, path: Path, limits: Limits) -> Self {
        Self {
            kernel: ThreadKernel::new(cut.size(), path, limits),
            cut,
            narrow: Vec::new(),
            wide: Vec::new(),
        }
    }

    /// The part of the values of the row splits of `strip` in which dark has their even columns.
    pub fn sum(&mut self, strip: &Strip, cancel: &Cancel) -> Result<u128, Error> {
        let cut = Arc::clone(&self.cut);
        // Only a search gains from taking row splits together.
        let [_, dense] = band::colours(&cut, strip[0].0);
        let alone = self.kernel.slices(dense.queens());
        let mut sum = 0;
        for strip in strip.chunks(if alone { 1 } else { strip.len() }) {
            for parts in Part::bands(&cut, strip) {
                sum += self.band(&parts, cancel)?;
            }
        }
        Ok(sum)
    }

    /// The value of one of [`Part::bands`].
    fn band(&mut self, parts: &[Part], cancel: &Cancel) -> Result<u128, Error> {
        let (tile, dense) = (
            &parts[0].tile,
            Vec::from_iter(parts.iter().map(|part| &part.dense)),
        );
        if !self.slice(parts, cancel)? {
            clear(&mut self.wide, parts.len() * tile.table_len());
            for (part, counts) in parts.iter().zip(self.wide.chunks_mut(tile.table_len())) {
                (self.kernel.get()).search(&[&part.sparse], &part.tile, cancel, &mut |found| {
                    found.places().for_each(|place| counts[place] += 1);
                })?;
                self.kernel.path.enable(
                    #[inline(always)]
                    || part.weigh(counts),
                );
            }
            return (self.kernel.get()).join_search(&dense, tile, cancel, &self.wide);
        }
        match dense[..] {
            [colour] if self.kernel.slices(colour.queens()) => {
                let sum = (self.kernel.get()).join_slices(colour, tile, cancel, &self.narrow);
                sum.map(u128::from)
            }
            _ => (self.kernel.get()).join_search(&dense, tile, cancel, &self.narrow),
        }
    }

    /// Makes `self.narrow` the weighted counts of the sparse colours of `parts`, and says so,
    /// unless they have too many queens or too many placements.
    fn slice(&mut self, parts: &[Part], cancel: &Cancel) -> Result<bool, Error> {
        if !self.kernel.slices(parts[0].sparse.queens()) {
            return Ok(false);
        }
        let (len, count_max) = (
            parts[0].tile.table_len(),
            self.kernel.limits.entry / WEIGHT_MAX,
        );
        clear(&mut self.narrow, parts.len() * len);
        for (part, counts) in parts.iter().zip(self.narrow.chunks_mut(len)) {
            (self.kernel.get()).add_slices(&part.sparse, &part.tile, cancel, counts)?;
            let fits = self.kernel.path.enable(
                #[inline(always)]
                || {
                    let fits = counts.iter().copied().fold(0, u16::max) <= count_max;
                    if fits {
                        part.weigh(counts);
                    }
                    fits
                },
            );
            if !fits {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Counter for CpuCounter {
    fn count(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error> {
        let (cut, mut total) = (Arc::clone(&self.cut), 0);
        for &number in segments {
            let segment = cut.segment(number).ok_or(Error::NoSuchSegment(number))?;
            for strip in band::strips(&cut, segment) {
                total += self.sum(&strip, cancel)?;
            }
        }
        Ok(total)
    }
}
