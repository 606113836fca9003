//! `journal.jsonl`: one checksummed line for each answer that counted.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::dag::Phase;
use crate::order::Order;
use crate::partial::Partial;
use crate::result::Identity;
use crate::shape::Shape;
use crate::wire::LeaseId;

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
    /// Opens the journal, and each later leg of the run.
    Header(Header),
    /// An answer that counted.
    Answer(Counted),
}

/// Pins what the positions in the journal mean, whatever a later plan says.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Header {
    /// The version of this format.
    pub version: u32,
    /// The plan's keys of class `result`, by path.
    pub identity: Identity,
    /// The cut.
    pub shape: Shape,
    /// The order of the segments.
    pub order: Order,
}

/// An answer that counted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Counted {
    /// The first position in the run's order.
    pub start: u64,
    /// How many positions it covers.
    pub segments: u64,
    /// The merged value of the segments at those positions.
    pub value: Partial,
    /// Who computed it.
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
