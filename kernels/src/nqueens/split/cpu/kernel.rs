//! Joins the two colours of a segment.
//!
//! Only the sparser colour need be stored: it is counted into a table and weighted, and then each
//! placement of the more crowded one adds the entry that it meets.
//!
//! No counter can overflow up to N = 29:
//!
//! - The sparser colour has at most 14 queens, 7 on a sub-board. So an entry is at most 7!² < 2^25,
//!   and below 2^28 when weighted.
//! - Where both colours are sliced, a product is at most 8 × 6!⁴ < 2^41, and a table has at most
//!   2^17 entries, so their sum is below 2^58.
//! - Every other sum has 128 bits, and is at most Q(N) ≤ 29! < 2^103.

use super::super::{Cut, Segment};
use super::colour::Colour;
use super::search::Search;
use super::sieve::QUEENS_MAX;
use super::simd::Simd;
use super::slices::Slices;
use super::tile::Tile;
use crate::{Cancel, Error};

/// A [`Kernel`] on any instruction set.
pub trait Cells: Send {
    /// The part of the value of `segment` in which dark has one of `even_columns`.
    fn sum(
        &mut self,
        cut: &Cut,
        segment: Segment,
        even_columns: &[u16],
        cancel: &Cancel,
    ) -> Result<u128, Error>;
}

/// The memory of one thread.
pub struct Kernel<S: Simd> {
    simd: S,
    /// The most queens of a colour that is sliced.
    sliced_max: usize,
    search: Search<S>,
    slices: Slices<S>,
    sparse: Vec<u32>,
    crowded: Vec<u32>,
}

impl<S: Simd> Kernel<S> {
    /// Slices try every pair of placements, and a search only those that nearly fit. Slices win
    /// while a colour holds no more than half the queens, or a little more where searching is slow.
    pub fn new(simd: S, cut: &Cut) -> Self {
        let allowance = if S::COMPRESSES_FAST { 0 } else { 2 };
        Self::slicing_up_to(simd, cut.evens() as usize + allowance)
    }

    /// A kernel that slices every colour that has at most `queens` queens and fits the sieve.
    pub fn slicing_up_to(simd: S, queens: usize) -> Self {
        Self {
            simd,
            sliced_max: queens.min(2 * QUEENS_MAX),
            search: Search::new(simd),
            slices: Slices::new(simd),
            sparse: Vec::new(),
            crowded: Vec::new(),
        }
    }

    /// Makes `self.sparse` the weighted counts of `colour`.
    fn tabulate(&mut self, colour: &Colour, tile: &Tile, cancel: &Cancel) -> Result<(), Error> {
        let counts = tile.cleared(&mut self.sparse);
        if colour.queens() <= self.sliced_max {
            self.slices.count(colour, tile, cancel, counts)?;
        } else {
            self.search.run(colour, tile, cancel, |place| counts[place] += 1)?;
        }
        self.simd.enable(
            #[inline(always)]
            || tile.weigh(counts),
        );
        Ok(())
    }

    /// The inner product of `self.sparse` with the counts of `colour`.
    fn join(&mut self, colour: &Colour, tile: &Tile, cancel: &Cancel) -> Result<u128, Error> {
        let weighted = &self.sparse[..];
        if colour.queens() <= self.sliced_max {
            let counts = tile.cleared(&mut self.crowded);
            self.slices.count(colour, tile, cancel, counts)?;
            let product = |(&a, &b): (&u32, &u32)| u64::from(a) * u64::from(b);
            let sum: u64 = self.simd.enable(
                #[inline(always)]
                || weighted.iter().zip(&*counts).map(product).sum(),
            );
            return Ok(sum.into());
        }
        let mut sum = 0;
        self.search.run(colour, tile, cancel, |place| sum += u128::from(weighted[place]))?;
        Ok(sum)
    }
}

impl<S: Simd> Cells for Kernel<S> {
    fn sum(
        &mut self,
        cut: &Cut,
        segment: Segment,
        even_columns: &[u16],
        cancel: &Cancel,
    ) -> Result<u128, Error> {
        let [sparse, crowded] = Colour::both(cut, segment);
        let mut sum = 0;
        for tile in Tile::cover(cut, segment, even_columns) {
            self.tabulate(&sparse, &tile, cancel)?;
            sum += self.join(&crowded, &tile, cancel)?;
        }
        Ok(sum)
    }
}
