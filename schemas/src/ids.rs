//! The ids that messages and records share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A stage's place among the plan's, by name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StageId(pub usize);

/// Names a lease within one stage of one engine process.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct LeaseId(pub u64);

/// Names one agent process. It is never used again, so a dead process's messages are told apart
/// from its successor's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Peer(pub u64);
