//! Joins the two colours of a row split.
//!
//! Only the sparser colour need be stored: it is counted into a table and weighted, and then each
//! placement of the more crowded one adds the entry that it meets.
//!
//! No counter can overflow up to N = 29:
//!
//! - Slices fill a table of 16 bits, whose entries saturate. If one is too large to be weighted,
//!   the band is counted again by search.
//! - A search fills a table of 32 bits. The sparser colour has at most 14 queens, 7 on a sub-board.
//!   So an entry is at most 7!² < 2^25, and below 2^28 when weighted.
//! - Where both colours are sliced, a product is below 2^15 × 6!² < 2^34, and a table has at most
//!   2^18 entries, so their sum is below 2^52.
//! - The entries that a search meets are summed in 64 bits, under 2^9 at a time.
//! - Every other sum has 128 bits, and is at most Q(N) ≤ 29! < 2^103.

use std::sync::Arc;

use super::super::Cut;
use super::colour::Colour;
use super::search::{Found, Search};
use super::shelf::Shelf;
use super::sieve::QUEENS_MAX;
use super::simd::{Path, Simd};
use super::slices::Slices;
use super::tile::{Strip, Tile};
use crate::{Cancel, Error};

/// What slices are used for. A search does the rest.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The most queens of a colour.
    pub queens: usize,
    /// The greatest entry of a table.
    pub count: u16,
}

impl Limits {
    /// All that fits the sieve, and stays below 2^15 when weighted, as [`Slices::join`] needs.
    pub const MAX: Self = Self {
        queens: 2 * QUEENS_MAX,
        count: (1 << 12) - 1,
    };
}

/// A kernel on any instruction set.
pub trait Cells: Send {
    /// The part of the values of the row splits of `strip` in which dark has their even columns.
    fn sum(&mut self, cut: &Cut, strip: &Strip, cancel: &Cancel) -> Result<u128, Error>;
}

/// Makes a kernel for each thread.
pub type Maker = Arc<dyn Fn() -> Box<dyn Cells> + Send + Sync>;

/// Kernels for `cut` that share a shelf. `limits` are at most [`Limits::MAX`].
pub fn maker(cut: &Cut, path: Path, limits: Limits) -> Maker {
    match path {
        #[cfg(target_arch = "x86_64")]
        Path::Avx512(simd) => Kernel::maker(simd, cut, limits),
        #[cfg(target_arch = "x86_64")]
        Path::Avx2(simd) => Kernel::maker(simd, cut, limits),
        Path::Portable(simd) => Kernel::maker(simd, cut, limits),
    }
}

/// The memory of one thread.
struct Kernel<S: Simd> {
    simd: S,
    limits: Limits,
    search: Search<S>,
    slices: Slices<S>,
    /// The tables that slices fill.
    narrow: Vec<u16>,
    /// The tables that a search fills.
    wide: Vec<u32>,
}

impl<S: Simd> Kernel<S> {
    fn maker(simd: S, cut: &Cut, limits: Limits) -> Maker {
        let shelf = Arc::new(Shelf::new(cut));
        Arc::new(move || {
            Box::new(Self {
                simd,
                limits,
                search: Search::new(simd),
                slices: Slices::new(simd, Arc::clone(&shelf)),
                narrow: Vec::new(),
                wide: Vec::new(),
            })
        })
    }

    /// The value of one of [`Tile::bands`].
    fn band(&mut self, tiles: &[Tile], cancel: &Cancel) -> Result<u128, Error> {
        if !self.slice(tiles, cancel)? {
            let len = tiles[0].table_len();
            clear(&mut self.wide, tiles.len() * len);
            for (tile, counts) in tiles.iter().zip(self.wide.chunks_mut(len)) {
                let found = |found: Found| found.places().for_each(|place| counts[place] += 1);
                self.search.run(&[&tile.sparse], tile, cancel, found)?;
                self.simd.enable(
                    #[inline(always)]
                    || tile.weigh(counts),
                );
            }
            return search_join(&mut self.search, tiles, cancel, &self.wide);
        }
        match tiles {
            [tile] if self.slices_serve(&tile.crowded) => {
                Ok(self.slices.join(tile, cancel, &self.narrow)?.into())
            }
            _ => search_join(&mut self.search, tiles, cancel, &self.narrow),
        }
    }

    fn slices_serve(&self, colour: &Colour) -> bool {
        colour.queens() <= self.limits.queens
    }

    /// Makes `self.narrow` the weighted counts of the sparse colours of `tiles`, and says so,
    /// unless they have too many queens or too many placements.
    fn slice(&mut self, tiles: &[Tile], cancel: &Cancel) -> Result<bool, Error> {
        if !self.slices_serve(&tiles[0].sparse) {
            return Ok(false);
        }
        let len = tiles[0].table_len();
        clear(&mut self.narrow, tiles.len() * len);
        for (tile, counts) in tiles.iter().zip(self.narrow.chunks_mut(len)) {
            self.slices.tabulate(tile, cancel, counts)?;
            let fits = self.simd.enable(
                #[inline(always)]
                || {
                    let fits = counts.iter().copied().fold(0, u16::max) <= self.limits.count;
                    if fits {
                        tile.weigh(counts);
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

impl<S: Simd> Cells for Kernel<S> {
    fn sum(&mut self, cut: &Cut, strip: &Strip, cancel: &Cancel) -> Result<u128, Error> {
        // Only a search gains from taking row splits together.
        let [_, crowded] = Colour::both(cut, strip[0].0);
        let alone = self.slices_serve(&crowded);
        let mut sum = 0;
        for strip in strip.chunks(if alone { 1 } else { strip.len() }) {
            for tiles in Tile::bands(cut, strip) {
                sum += self.band(&tiles, cancel)?;
            }
        }
        Ok(sum)
    }
}

/// Makes `tables` `len` zeros, and takes no more memory than that needs.
fn clear<T: Copy + From<u8>>(tables: &mut Vec<T>, len: usize) {
    tables.clear();
    tables.reserve_exact(len);
    tables.resize(len, 0.into());
}

/// The inner product of the counts of the crowded colours of `tiles` with their tables.
fn search_join<S: Simd>(
    search: &mut Search<S>,
    tiles: &[Tile],
    cancel: &Cancel,
    weighted: &[impl Copy + Into<u64>],
) -> Result<u128, Error> {
    let colours: Vec<_> = tiles.iter().map(|tile| &tile.crowded).collect();
    let mut sum = 0;
    search.run(&colours, &tiles[0], cancel, |found| {
        // A sum of its own stays in a register.
        let batch: u64 = found.places().map(|place| weighted[place].into()).sum();
        sum += u128::from(batch);
    })?;
    Ok(sum)
}
