//! `journal.jsonl`: one checksummed line for each answer that counted.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::batch::{BatchOutput, Entry, Output, Row};
use crate::dag::Phase;
use crate::ids::LeaseId;
use crate::order::Order;
use crate::partial::Partial;
use crate::result::Identity;
use crate::shape::Shape;

/// One line of the journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Line {
    /// CRC-32 of the bytes of `record` as they stand in the line, in eight hexadecimal digits.
    pub crc: String,
    /// The content.
    pub record: Record,
}

/// What a line says.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    /// Opens a stage, in each leg that works on it.
    Header(Header),
    /// An answer that counted.
    Answer(Counted),
    /// An answer that is too large for a line. It is the file `values/SHA256.json`.
    Large {
        /// The file's SHA-256.
        sha256: String,
    },
    /// A segment has failed permanently. A later leg may yet answer for it.
    Failure(FailedSegment),
    /// The earlier lines for some positions no longer count, as when their outputs were lost.
    Retract(Retraction),
}

/// Positions that are to be computed again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Retraction {
    /// The stage, in a plan that has several.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stage: String,
    /// The first position in the run's order.
    pub start: u64,
    /// How many positions it covers.
    pub segments: u64,
}

/// Pins what the positions in the journal mean, whatever a later plan says.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Header {
    /// The version of this format.
    pub version: u32,
    /// The stage, in a plan that has several.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stage: String,
    /// The stage's keys of class `result`, by path.
    pub identity: Identity,
    /// The cut.
    pub shape: Shape,
    /// The order of the segments.
    pub order: Order,
    /// How often `--accept-changes` has changed the stage's identity. The highest stands.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: u32,
    /// Whether some of its answers were computed under an earlier identity.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mixed: bool,
}

impl Header {
    /// Whether a segment's number means the same under both.
    pub fn has_same_cut(&self, other: &Header) -> bool {
        let (ours, theirs) = (&self.shape, &other.shape);
        (&ours.cut, ours.segments) == (&theirs.cut, theirs.segments)
    }
}

/// An answer that counted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counted {
    /// The stage, in a plan that has several.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stage: String,
    /// The first position in the run's order.
    pub start: u64,
    /// How many positions it covers.
    pub segments: u64,
    /// The merged value of the segments at those positions.
    pub value: Partial,
    /// Their values that are kept one by one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<Row>,
    /// Their answers one by one, with `cache` or `table`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<Entry>,
    /// The files that they wrote.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<Output>,
    /// Who computed it. `cache` if earlier runs did, and `until` if the segments were not needed.
    pub agent: String,
    /// The lease, as that agent's record names it.
    pub lease: LeaseId,
    /// Warm-up, sample or map.
    pub phase: Phase,
    /// When the answer arrived, from the start of the leg.
    pub at_seconds: f64,
    /// The device's time.
    pub busy_seconds: f64,
}

impl Counted {
    /// The `agent` of an answer that was taken from earlier runs. A real one's name has a `-`.
    pub const CACHE: &str = "cache";
    /// The `agent` of an empty answer for segments that `until` made unnecessary.
    pub const UNTIL: &str = "until";

    /// An answer that no agent of this run has given.
    pub fn without_agent(
        (stage, agent): (&str, &str),
        positions: std::ops::Range<u64>,
        output: BatchOutput,
        at_seconds: f64,
    ) -> Self {
        Self {
            stage: stage.into(),
            start: positions.start,
            segments: positions.end - positions.start,
            value: output.value,
            rows: output.rows,
            entries: output.entries,
            outputs: output.outputs,
            agent: agent.into(),
            lease: LeaseId(0),
            phase: Phase::Map,
            at_seconds,
            busy_seconds: 0.0,
        }
    }
}

/// A segment that has failed, and its last attempt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FailedSegment {
    /// The stage, in a plan that has several.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stage: String,
    /// Its position in the run's order.
    pub position: u64,
    /// Its number.
    pub segment: u64,
    /// The number of its first item, as `hetmr try --item` takes it.
    pub item_number: u64,
    /// That item as results show it.
    pub item: serde_json::Value,
    /// How often it has failed.
    pub attempts: u32,
    /// Who tried it last.
    pub agent: String,
    /// That agent's node.
    pub node: String,
    /// What happened.
    pub reason: String,
    /// The end of its standard error.
    #[serde(rename = "last_words")]
    pub stderr_tail: String,
    /// The path of its log in the run directory.
    pub log: Option<String>,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
