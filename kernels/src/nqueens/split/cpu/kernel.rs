//! Joins the two colours of a rows.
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

use std::sync::Arc;

use super::super::{Cut, RowSplit};
use super::colour::Colour;
use super::search::Search;
use super::shelf::Shelf;
use super::sieve::QUEENS_MAX;
use super::simd::{Path, Simd};
use super::slices::Slices;
use super::tile::Tile;
use crate::{Cancel, Error};

/// A kernel on any instruction set.
pub trait Cells: Send {
    /// The part of the value of `rows` in which dark has one of `even_columns`.
    fn sum(
        &mut self,
        cut: &Cut,
        rows: RowSplit,
        even_columns: &[u16],
        cancel: &Cancel,
    ) -> Result<u128, Error>;
}

/// Makes a kernel for each thread.
pub type Maker = Arc<dyn Fn() -> Box<dyn Cells> + Send + Sync>;

/// Kernels for `cut` that share a shelf, and slice every colour that has at most `sliced_max`
/// queens and fits the sieve.
pub fn maker(cut: &Cut, path: Path, sliced_max: usize) -> Maker {
    match path {
        #[cfg(target_arch = "x86_64")]
        Path::Avx512(simd) => Kernel::maker(simd, cut, sliced_max),
        #[cfg(target_arch = "x86_64")]
        Path::Avx2(simd) => Kernel::maker(simd, cut, sliced_max),
        Path::Portable(simd) => Kernel::maker(simd, cut, sliced_max),
    }
}

/// The memory of one thread.
struct Kernel<S: Simd> {
    simd: S,
    sliced_max: usize,
    search: Search<S>,
    slices: Slices<S>,
    sparse: Vec<u32>,
    crowded: Vec<u32>,
}

impl<S: Simd> Kernel<S> {
    fn maker(simd: S, cut: &Cut, sliced_max: usize) -> Maker {
        let shelf = Arc::new(Shelf::new(cut));
        Arc::new(move || {
            Box::new(Self {
                simd,
                sliced_max: sliced_max.min(2 * QUEENS_MAX),
                search: Search::new(simd),
                slices: Slices::new(simd, Arc::clone(&shelf)),
                sparse: Vec::new(),
                crowded: Vec::new(),
            })
        })
    }

    /// Makes `self.sparse` the weighted counts of `colour`.
    fn tabulate(&mut self, colour: &Colour, tile: &Tile, cancel: &Cancel) -> Result<(), Error> {
        let counts = tile.cleared(&mut self.sparse);
        if colour.queens() <= self.sliced_max {
            self.slices.count(colour, tile, cancel, counts)?;
        } else {
            self.search
                .run(colour, tile, cancel, |place| counts[place] += 1)?;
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
        self.search.run(colour, tile, cancel, |place| {
            sum += u128::from(weighted[place])
        })?;
        Ok(sum)
    }
}

impl<S: Simd> Cells for Kernel<S> {
    fn sum(
        &mut self,
        cut: &Cut,
        rows: RowSplit,
        even_columns: &[u16],
        cancel: &Cancel,
    ) -> Result<u128, Error> {
        let [sparse, crowded] = Colour::both(cut, rows);
        let mut sum = 0;
        for tile in Tile::cover(cut, rows, even_columns) {
            self.tabulate(&sparse, &tile, cancel)?;
            sum += self.join(&crowded, &tile, cancel)?;
        }
        Ok(sum)
    }
}
