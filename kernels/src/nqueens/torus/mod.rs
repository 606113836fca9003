//! The `torus` method: the colour split of an even board, with each count used several times.
//!
//! A colour's count does not change when all its queens move together. Join the board's opposite
//! edges, and a row split becomes a *ring*, which can be opened at each of its N rows. Moving the
//! opening past a row changes the pattern of the colour that has that row, and only moves the
//! other. So N counts serve the N row splits of a ring, in place of 2N. `docs/nqueens.md` has the
//! details.

pub mod cpu;
mod cut;
pub mod gpu;
pub mod reference;
mod schedule;
#[cfg(test)]
mod tests;

pub use cut::Cut;
