//! What to compute. Each kind of problem has a workload of the same name in `hetmr-kernels`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::span::Span;

/// What to compute.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Problem {
    /// Count the ways to place N queens on an N by N board so that none attacks another.
    Nqueens(Nqueens),
    /// Sleep through each segment. It tries the scheduler and the nodes, and needs no hardware.
    Sleep(Sleep),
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

/// The keys of `kind: sleep`. An agent sleeps `HETMR_SLEEP_SPEED` times as fast as they say.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sleep {
    /// How many segments there are.
    #[schemars(range(min = 1, max = i64::MAX), extend("x-class" = "result"))]
    pub segments: u64,
    /// How long a segment takes on average, on one thread at speed 1.
    #[schemars(extend("x-class" = "schedule"))]
    pub mean: Span,
    /// How that time is spread over the segments.
    #[serde(default)]
    #[schemars(extend("x-class" = "schedule"))]
    pub costs: Costs,
    /// Whether the tail may run a segment twice at once.
    #[serde(default = "crate::plan::yes")]
    #[schemars(extend("x-class" = "schedule"))]
    pub duplicates: bool,
}

/// How cost is spread over segments.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Costs {
    /// All alike.
    #[default]
    Even,
    /// From nothing at the first segment to twice the mean at the last.
    Rising,
    /// A bell in the middle, five times the mean at its top.
    Peaked,
    /// Pareto with index 1.5, scattered, and capped at 100 times the mean.
    HeavyTailed,
}
