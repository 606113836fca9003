//! Counts one colour on one CPU thread.
//!
//! With its rows fixed, a colour is a matrix of counts, by even columns and odd columns. It is
//! counted a `tile` at a time: by `slices` if it has few queens, and by `search` if it has many.
//! Both are written once, over the vector operations of `simd`.

mod board;
mod cache;
mod pairs;
mod search;
mod sieve;
mod simd;
mod slab;
mod slices;
mod stack;
mod stream;
mod tile;

use std::sync::Arc;

pub use board::Colour;
use cache::Cache;
use search::{Found, Search};
pub use simd::Path;
use simd::Simd;
use slices::Slices;
pub use tile::Tile;

use crate::{Cancel, Error};

/// What slices are used for. A search does the rest.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The most queens of a colour.
    pub queens: usize,
    /// The greatest entry of a weighted table.
    pub entry: u16,
}

impl Limits {
    /// All that fits the sieve, and the signed products of [`Kernel::join_slices`].
    pub const MAX: Self = Self {
        queens: 2 * sieve::QUEENS_MAX,
        entry: (1 << 15) - 1,
    };

    /// Slices try every pair of placements, and a search only those that nearly fit. Slices win
    /// while lists are short, or the colour holds no more than half the queens of the board.
    pub fn fastest(size: u32) -> Self {
        Self {
            queens: (size.div_ceil(2) as usize).clamp(11, Self::MAX.queens),
            ..Self::MAX
        }
    }
}

/// The two ways to count, on any instruction set.
pub trait Kernel: Send {
    /// Adds the counts of `colour` to a table, whose entries saturate.
    fn add_slices(
        &mut self,
        colour: &Colour,
        tile: &Tile,
        cancel: &Cancel,
        counts: &mut [u16],
    ) -> Result<(), Error>;

    /// The inner product of the counts of `colour` with a table. An entry is below 2^15, so a
    /// product is below 2^15 × 6!² < 2^34, and the sum fits if there are under 2^30.
    fn join_slices(
        &mut self,
        colour: &Colour,
        tile: &Tile,
        cancel: &Cancel,
        weighted: &[u16],
    ) -> Result<u64, Error>;

    /// Gives `found` every placement of `colours`, which are members of a family.
    fn search(
        &mut self,
        colours: &[&Colour],
        tile: &Tile,
        cancel: &Cancel,
        found: &mut dyn FnMut(Found),
    ) -> Result<(), Error>;
}

impl dyn Kernel {
    /// The inner product of the counts of `colours` with a table for each.
    pub fn join_search(
        &mut self,
        colours: &[&Colour],
        tile: &Tile,
        cancel: &Cancel,
        weighted: &[impl Copy + Into<u64>],
    ) -> Result<u128, Error> {
        let mut sum = 0;
        self.search(colours, tile, cancel, &mut |found| {
            // Under 2^9 entries of at most 32 bits. A sum of their own stays in a register.
            let batch: u64 = found.places().map(|place| weighted[place].into()).sum();
            sum += u128::from(batch);
        })?;
        Ok(sum)
    }
}

struct VectorKernel<S: Simd> {
    search: Search<S>,
    slices: Slices<S>,
}

impl<S: Simd> Kernel for VectorKernel<S> {
    fn add_slices(
        &mut self,
        colour: &Colour,
        tile: &Tile,
        cancel: &Cancel,
        counts: &mut [u16],
    ) -> Result<(), Error> {
        self.slices.tabulate(colour, tile, cancel, counts)
    }

    fn join_slices(
        &mut self,
        colour: &Colour,
        tile: &Tile,
        cancel: &Cancel,
        weighted: &[u16],
    ) -> Result<u64, Error> {
        self.slices.join(colour, tile, cancel, weighted)
    }

    fn search(
        &mut self,
        colours: &[&Colour],
        tile: &Tile,
        cancel: &Cancel,
        found: &mut dyn FnMut(Found),
    ) -> Result<(), Error> {
        self.search.run(colours, tile, cancel, found)
    }
}

type Maker = Arc<dyn Fn() -> Box<dyn Kernel> + Send + Sync>;

/// One thread's [`Kernel`]. A clone is for another thread, and shares the cache of placements.
pub struct ThreadKernel {
    pub path: Path,
    pub limits: Limits,
    maker: Maker,
    /// It is made by the thread that uses it, and not at all by one with no work.
    kernel: Option<Box<dyn Kernel>>,
}

impl Clone for ThreadKernel {
    fn clone(&self) -> Self {
        Self {
            maker: Arc::clone(&self.maker),
            kernel: None,
            ..*self
        }
    }
}

impl ThreadKernel {
    /// For a board of `size` rows. `limits` are at most [`Limits::MAX`].
    pub fn new(size: u32, path: Path, limits: Limits) -> Self {
        fn maker<S: Simd>(simd: S, size: u32) -> Maker {
            let cache = Arc::new(Cache::new(size));
            Arc::new(move || {
                Box::new(VectorKernel {
                    search: Search::new(simd),
                    slices: Slices::new(simd, Arc::clone(&cache)),
                })
            })
        }
        let maker = match path {
            #[cfg(target_arch = "x86_64")]
            Path::Avx512(simd) => maker(simd, size),
            #[cfg(target_arch = "x86_64")]
            Path::Avx2(simd) => maker(simd, size),
            Path::Portable(simd) => maker(simd, size),
        };
        Self {
            path,
            limits,
            maker,
            kernel: None,
        }
    }

    pub fn get(&mut self) -> &mut (dyn Kernel + 'static) {
        &mut **self.kernel.get_or_insert_with(&*self.maker)
    }

    /// Whether a colour with this many queens is counted by slices.
    pub fn slices(&self, queens: usize) -> bool {
        queens <= self.limits.queens
    }
}

/// How many segments a thread takes at once: few enough that threads end a lease together, and on
/// small boards enough to make taking them cheap.
pub fn batch_max(size: u32) -> usize {
    if size < 17 { 8 } else { 1 }
}

/// Makes `tables` `len` zeros, and takes no more memory than that needs.
pub fn clear<T: Copy + From<u8>>(tables: &mut Vec<T>, len: usize) {
    tables.clear();
    tables.reserve_exact(len);
    tables.resize(len, 0.into());
}

/// On every path of this processor, with its name: a counter that only searches, one that slices
/// all it can, and one whose weighted tables are often too large for slices.
#[cfg(test)]
pub fn variants<C>(counter: impl Fn(Path, Limits) -> C) -> Vec<(String, C)> {
    let Limits { queens, entry } = Limits::MAX;
    let kinds = [
        ("search", 0, entry),
        ("slices", queens, entry),
        ("recount", queens, 16),
    ];
    let on = |path: Path| {
        kinds.map(|(name, queens, entry)| {
            (
                format!("{} {name}", path.name()),
                counter(path, Limits { queens, entry }),
            )
        })
    };
    Path::available().into_iter().flat_map(on).collect()
}
