//! `hetmr bench` and `hetmr simulate`. What they report is for people, and may change.

mod bench;
mod simulate;

pub use bench::{BenchOptions, bench};
pub use simulate::{SimulateOptions, simulate};

/// A report, and a sentence for each thing that it found to be wrong.
pub type Verdict = (String, Vec<String>);
