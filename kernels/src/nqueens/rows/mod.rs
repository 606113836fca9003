//! The `rows` method: backtrack row by row, with bit masks and mirror symmetry.
//!
//! It shares no code with the other methods, which makes it an independent check.

mod board;
mod cpu;
mod cut;
mod gpu;
pub mod reference;
#[cfg(test)]
mod tests;

pub use cpu::CpuCounter;
pub use cut::Cut;
pub use gpu::GpuCounter;
