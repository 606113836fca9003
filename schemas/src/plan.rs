//! The plan. Its generated schema is also what the engine checks a plan against, so a key's type,
//! range, default and class are each declared once, here.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::FORMAT_VERSION;
use crate::node::Node;
use crate::partial::Fields;
use crate::problem::Problem;
use crate::span::Span;
use crate::written::Written;

/// What to compute, where, and how to split it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// The version of the plan format.
    #[serde(default = "format_version")]
    #[schemars(range(min = 1, max = FORMAT_VERSION), extend("x-class" = "schedule"))]
    pub version: u32,
    /// Names the run and its directory. The default is the file's stem.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 255), extend("x-class" = "schedule"))]
    pub name: String,
    /// The folder that paths are relative to. The default is the one that holds the plan.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("x-class" = "schedule"))]
    pub base: String,
    /// What to compute.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Problem")]
    pub problem: Option<Problem>,
    /// Several problems by name, instead of `problem`. The result is keyed by these names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stages: BTreeMap<String, Stage>,
    /// Where agents start. The default is this machine, with everything on it.
    #[serde(default = "this_machine")]
    #[schemars(length(min = 1, max = 1024), extend("x-class" = "schedule", "x-unordered" = true))]
    pub nodes: Vec<Node>,
    /// How each agent's speed is measured.
    #[serde(default)]
    #[schemars(extend("x-class" = "schedule"))]
    pub sampling: Sampling,
    /// How the work is split.
    #[serde(default)]
    #[schemars(extend("x-class" = "schedule"))]
    pub solver: Solver,
    /// A program and its arguments, run when the run ends, with the summary as JSON on standard input.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000), extend("x-class" = "schedule"))]
    pub on_end: Vec<Written>,
    /// Fields of the result and the values that they must have.
    #[serde(default)]
    #[schemars(extend("x-class" = "check"))]
    pub expect: Fields,
    /// How far a float may be from its expected value. Whole numbers must always be equal.
    #[serde(default)]
    #[schemars(extend("x-class" = "check"))]
    pub tolerance: Tolerance,
}

/// One problem of several.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    /// What to compute.
    pub problem: Problem,
    /// The stages that must finish first. Those whose results it uses are added automatically.
    #[serde(default)]
    #[schemars(extend("x-class" = "schedule"))]
    pub needs: Vec<String>,
    /// Fields of its result and the values that they must have.
    #[serde(default)]
    #[schemars(extend("x-class" = "check"))]
    pub expect: Fields,
}

/// A stage, or the lone `problem`, which is a stage with no name.
#[derive(Debug, Clone, Copy)]
pub struct StageRef<'a> {
    /// Empty for a lone problem.
    pub name: &'a str,
    /// What to compute.
    pub problem: &'a Problem,
    /// The stages that must end first.
    pub needs: &'a [String],
    /// Fields of its result and the values that they must have.
    pub expect: &'a Fields,
}

/// The path of a stage's problem in the plan, as identities and `--set` have it.
pub fn problem_path(stage: &str) -> String {
    match stage {
        "" => "problem".into(),
        _ => format!("stages.{stage}.problem"),
    }
}

/// How each agent's speed is measured. Warm-up and samples are real work, and count.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sampling {
    /// Segments run first and not timed, because a first launch is slow.
    #[schemars(range(max = 1u64 << 63))]
    pub warmup: u64,
    /// Segments in each timed sample.
    pub sizes: Sizes,
    /// How often each size is timed.
    #[schemars(range(min = 1, max = 100))]
    pub repeats: u32,
}

/// The sizes of the timed samples.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Sizes {
    /// Chosen while sampling.
    Word(SizesWord),
    /// One round for each of these.
    Listed(
        #[schemars(length(min = 1, max = 16), inner(range(min = 1, max = 1u64 << 63)))] Vec<u64>,
    ),
}

/// Sizes chosen while sampling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SizesWord {
    /// Grow until the device is saturated.
    Auto,
}

/// How the work is split.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Solver {
    /// How long one solve of the integer program may take.
    pub time_limit: Span,
    /// Whether to solve again as speeds drift. If false, all agents finish each round of samples
    /// together, and the split is solved once, and again only when an agent is lost.
    pub rebalance: bool,
    /// The order in which segments are handed out.
    pub order: OrderKind,
    /// The seed of the shuffled order. It does not affect the result.
    pub seed: u64,
}

/// The order in which segments are handed out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OrderKind {
    /// A seeded shuffle, so that any run of segments is a fair sample.
    Shuffled,
    /// By number.
    Natural,
}

/// Floats agree when they differ by at most `abs`, or by at most `rel` times the expected value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tolerance {
    /// The relative difference allowed.
    #[schemars(range(min = 0))]
    pub rel: f64,
    /// The absolute difference allowed.
    #[schemars(range(min = 0))]
    pub abs: f64,
}

impl Default for Sampling {
    fn default() -> Self {
        Self {
            warmup: 1,
            sizes: Sizes::Word(SizesWord::Auto),
            repeats: 1,
        }
    }
}

impl Default for Solver {
    fn default() -> Self {
        Self {
            time_limit: Span(Duration::from_secs(1)),
            rebalance: true,
            order: OrderKind::Shuffled,
            seed: 0,
        }
    }
}

impl Plan {
    /// A plan for `problem` with every other key at its default.
    pub fn new(name: &str, problem: Problem) -> Self {
        Self {
            version: FORMAT_VERSION,
            name: name.into(),
            base: String::new(),
            problem: Some(problem),
            stages: BTreeMap::new(),
            nodes: this_machine(),
            sampling: Sampling::default(),
            solver: Solver::default(),
            on_end: Vec::new(),
            expect: Fields::new(),
            tolerance: Tolerance::default(),
        }
    }

    /// Its stages, by name.
    pub fn stages(&self) -> impl Iterator<Item = StageRef<'_>> {
        let lone = self.problem.iter().map(|problem| StageRef {
            name: "",
            problem,
            needs: &[],
            expect: &self.expect,
        });
        lone.chain(self.stages.iter().map(|(name, stage)| StageRef {
            name,
            problem: &stage.problem,
            needs: &stage.needs,
            expect: &stage.expect,
        }))
    }

    /// Each stage's name and problem.
    pub fn problems_mut(&mut self) -> impl Iterator<Item = (&str, &mut Problem)> {
        let stages = self.stages.iter_mut();
        (self.problem.iter_mut().map(|problem| ("", problem)))
            .chain(stages.map(|(name, stage)| (name.as_str(), &mut stage.problem)))
    }
}

pub(crate) fn yes() -> bool {
    true
}

fn format_version() -> u32 {
    FORMAT_VERSION
}

fn this_machine() -> Vec<Node> {
    vec![Node::default()]
}
