//! Tools that measure hetmr itself.

pub mod bench;
pub mod simulate;
