//! How a problem is cut into segments.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The cut of a problem. The problem alone fixes it: never the hardware or a timing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Shape {
    /// Names what a segment's number means, such as `nqueens/split/1`. It changes whenever the
    /// value of any segment would, so that answers of two cuts are never added up.
    pub cut: String,
    /// How many segments there are; at least one.
    pub segments: u64,
    /// The shuffle keeps this many neighbours together, because they share costly set-up.
    pub block: u64,
    /// Whether a segment may run twice at once.
    pub duplicates: bool,
}
