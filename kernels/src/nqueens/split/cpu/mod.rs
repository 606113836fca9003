//! `split` on one CPU thread.
//!
//! With the rows fixed by a row split, each colour is a matrix of counts, by even columns and odd
//! columns, and the value is their weighted inner product. `kernel` forms it a few `tile`s at
//! a time, counting each colour by `slices` if it has few queens and by `search` if it has many.
//! All of it is written once, over the vector operations of `simd`.

mod colour;
mod kernel;
mod search;
mod shelf;
mod sieve;
mod simd;
mod slab;
mod slices;
mod stack;
mod stream;
mod tally;
#[cfg(test)]
mod tests;
mod tile;

use std::sync::Arc;

use kernel::{Cells, Limits, Maker};
pub use simd::Path;

use super::{Cut, RowSplit};
use crate::nqueens::Counter;
use crate::{Cancel, Error};

/// One thread's counter. A clone is the counter for another thread, and shares what it can.
pub struct CpuCounter {
    cut: Arc<Cut>,
    maker: Maker,
    /// Under 4 MB. It is made by the thread that uses it, and not at all by one with no work.
    kernel: Option<Box<dyn Cells>>,
}

impl Clone for CpuCounter {
    fn clone(&self) -> Self {
        Self {
            cut: Arc::clone(&self.cut),
            maker: Arc::clone(&self.maker),
            kernel: None,
        }
    }
}

impl CpuCounter {
    /// A counter that runs on `path`.
    pub fn new(cut: Arc<Cut>, path: Path) -> Self {
        // Slices try every pair of placements, and a search only those that nearly fit. Slices win
        // while lists are short, or the colour holds no more than half the queens.
        let limits = Limits {
            queens: (cut.odds() as usize).clamp(11, Limits::MAX.queens),
            ..Limits::MAX
        };
        Self {
            maker: kernel::maker(&cut, path, limits),
            cut,
            kernel: None,
        }
    }

    /// How many segments to take at once: few enough that threads end a lease together, and on
    /// small boards enough to make taking them cheap.
    pub fn batch_max(cut: &Cut) -> usize {
        if cut.size() < 17 { 8 } else { 1 }
    }

    /// The part of a row split's value in which dark has one of `even_columns`, which are some of
    /// [`Cut::even_columns`].
    pub fn cells(
        &mut self,
        rows: RowSplit,
        even_columns: &[u16],
        cancel: &Cancel,
    ) -> Result<u128, Error> {
        let kernel = self.kernel.get_or_insert_with(&*self.maker);
        kernel.sum(&self.cut, &[(rows, even_columns)], cancel)
    }
}

impl Counter for CpuCounter {
    fn count(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error> {
        let (cut, kernel) = (&self.cut, self.kernel.get_or_insert_with(&*self.maker));
        let mut total = 0;
        for &number in segments {
            let segment = cut.segment(number).ok_or(Error::NoSuchSegment(number))?;
            for strip in tile::strips(cut, segment) {
                total += kernel.sum(cut, &strip, cancel)?;
            }
        }
        Ok(total)
    }
}
