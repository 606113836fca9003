//! What to compute. Each kind of problem has a workload of the same name in `hetmr-kernels`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What to compute.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Problem {
    /// Count the ways to place N queens on an N by N board so that none attacks another.
    Nqueens(Nqueens),
}

/// The keys of `kind: nqueens`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nqueens {
    /// N, the side of the board.
    #[schemars(range(min = 1, max = Nqueens::SIZE_MAX), extend("x-class" = "result"))]
    pub size: u32,
    /// How to count.
    #[serde(default)]
    #[schemars(extend("x-class" = "result"))]
    pub method: Method,
}

impl Nqueens {
    /// The largest board that the kernels' bit layout holds.
    pub const SIZE_MAX: u32 = 29;
}

/// How to count queens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Count dark and light squares apart and multiply. The fast way.
    #[default]
    Split,
    /// Backtrack row by row. Far slower; an independent check.
    Rows,
}
