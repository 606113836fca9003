//! The `split` method: count the queens on dark and on light squares apart, and multiply.
//!
//! A diagonal keeps its colour, so the two colours meet only through rows and columns. Once a
//! *split* says which rows and columns are dark's, the solutions that follow it number the product
//! of the two colours' placements. `docs/nqueens.md` has the proof.

pub mod cpu;
mod cut;
pub mod gpu;
pub mod opencl;
pub mod reference;
mod symmetry;
#[cfg(test)]
mod tests;

pub use cut::Cut;
