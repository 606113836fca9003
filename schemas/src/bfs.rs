//! The keys of `kind: bfs`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::written::Written;

/// The keys of `kind: bfs`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bfs {
    /// An edge list, a CSV or TSV table, or a MatrixMarket file; it may be gzipped.
    #[schemars(length(min = 1), extend("x-class" = "result"))]
    pub graph: String,
    /// The vertices to search from.
    #[serde(default)]
    #[schemars(extend("x-class" = "result"))]
    pub sources: Sources,
    /// Follows each edge one way only.
    #[serde(default)]
    #[schemars(extend("x-class" = "result"))]
    pub directed: bool,
    /// Writes each source's closeness, harmonic centrality and eccentricity to `centrality.csv`.
    #[serde(default)]
    #[schemars(extend("x-class" = "result"))]
    pub centrality: bool,
    /// Writes each vertex's distance and parent to `distances.csv`. By default, it does so if
    /// `sources` is a list.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "bool", extend("x-class" = "result"))]
    pub distances: Option<bool>,
    /// Has an NVIDIA GPU launch each level itself, instead of the host queueing them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(extend("x-class" = "schedule", "default" = false))]
    pub dynamic_parallelism: bool,
    /// The two columns that hold an edge's ends, by name or by number from 1. This key and the
    /// following are needed only where the file is ambiguous.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Vec<Written>", length(min = 2, max = 2), extend("x-class" = "result"))]
    pub columns: Option<Vec<Written>>,
    /// Whether the table's first row names its columns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "bool", extend("x-class" = "result"))]
    pub header: Option<bool>,
    /// The column separator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Separator", extend("x-class" = "result"))]
    pub separator: Option<Separator>,
    /// How many lines at the top of the file are not part of the table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "u64", extend("x-class" = "result"))]
    pub skip: Option<u64>,
    /// What the vertices' ids are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Ids", extend("x-class" = "result"))]
    pub ids: Option<Ids>,
    /// Whether a line that starts with `#`, `%` or `//` is a comment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "bool", extend("x-class" = "result"))]
    pub comments: Option<bool>,
    /// Whether each column has vertices of its own, which are then called `left:ID` and `right:ID`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "bool", extend("x-class" = "result"))]
    pub bipartite: Option<bool>,
}

/// The vertices to search from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Sources {
    /// Every vertex.
    Word(SourcesWord),
    /// These, by their ids in the file.
    List(#[schemars(length(min = 1, max = 20_000))] Vec<Written>),
}

/// Every vertex.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SourcesWord {
    /// Every vertex.
    All,
}

impl Default for Sources {
    fn default() -> Self {
        Self::Word(SourcesWord::All)
    }
}

/// The column separator.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Separator {
    /// One tab.
    Tab,
    /// `;`
    Semicolon,
    /// `,`
    Comma,
    /// `|`
    Pipe,
    /// Any run of spaces and tabs.
    Space,
}

impl Separator {
    /// As a plan writes it.
    pub fn name(self) -> &'static str {
        ["tab", "semicolon", "comma", "pipe", "space"][self as usize]
    }
}

/// What the vertices' ids are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ids {
    /// Whole numbers, so that `7` and `7.0` are one vertex and a word is a mistake.
    Numbers,
    /// Any text.
    Names,
}

impl Bfs {
    /// Whether `distances.csv` is written.
    pub fn writes_distances(&self) -> bool {
        (self.distances).unwrap_or(matches!(self.sources, Sources::List(_)))
    }
}
