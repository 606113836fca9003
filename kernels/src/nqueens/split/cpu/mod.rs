//! `split` on one CPU thread.
//!
//! With the rows fixed by the segment, each colour is a matrix of counts, by even columns and odd
//! columns, and the value is their weighted inner product. [`kernel`] forms it one [`tile`] at a
//! time, counting each colour by [`slices`] if it has few queens and by [`search`] if it is crowded.
//! All of it is written once, over the vector operations of [`simd`].

mod colour;
mod kernel;
mod search;
mod sieve;
mod simd;
mod slab;
mod slices;
#[cfg(test)]
mod tests;
mod tile;

use std::sync::Arc;

use kernel::{Cells, Kernel};
pub use simd::Path;

use super::{Cut, Segment};
use crate::nqueens::Counter;
use crate::{Cancel, Error};

/// One thread's counter. It shares only the cut, and needs under 2 MB on any board.
pub struct CpuCounter {
    cut: Arc<Cut>,
    path: Path,
    /// Made on first use: by the thread that owns its memory, and not at all by one with no work.
    kernel: Option<Box<dyn Cells>>,
}

impl CpuCounter {
    /// A counter that runs on `path`.
    pub fn new(cut: Arc<Cut>, path: Path) -> Self {
        Self {
            cut,
            path,
            kernel: None,
        }
    }

    /// How many segments to take at once: few enough that threads end a lease together, and on
    /// small boards enough to make taking them cheap.
    pub fn batch_max(cut: &Cut) -> usize {
        if cut.size() < 20 { 8 } else { 1 }
    }

    /// The part of a segment's value in which dark has one of `even_columns`, which are some of
    /// [`Cut::even_columns`].
    pub fn cells(
        &mut self,
        segment: Segment,
        even_columns: &[u16],
        cancel: &Cancel,
    ) -> Result<u128, Error> {
        let kernel = self.kernel.get_or_insert_with(|| match self.path {
            #[cfg(target_arch = "x86_64")]
            Path::Avx512(simd) => Box::new(Kernel::new(simd, &self.cut)),
            #[cfg(target_arch = "x86_64")]
            Path::Avx2(simd) => Box::new(Kernel::new(simd, &self.cut)),
            Path::Portable(simd) => Box::new(Kernel::new(simd, &self.cut)),
        });
        kernel.sum(&self.cut, segment, even_columns, cancel)
    }
}

impl Counter for CpuCounter {
    fn count(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error> {
        let cut = Arc::clone(&self.cut);
        let value = |&number| {
            let segment = cut.segment(number).ok_or(Error::NoSuchSegment(number))?;
            self.cells(segment, cut.even_columns(segment), cancel)
        };
        segments.iter().map(value).sum()
    }
}
