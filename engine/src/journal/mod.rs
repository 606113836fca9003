//! The journal: append-only, one checksummed line for each answer that counted.

mod line;
mod recover;
mod writer;

use std::collections::BTreeMap;

use hetmr_schemas::journal::Counted;
use hetmr_schemas::partial::{Overflow, Partial};
pub use recover::{Recovered, recover};
pub use writer::Writer;

use crate::schedule::Coverage;

/// What a journal's answers add up to. Its size does not grow with their number.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// The positions that have counted.
    pub counted: Coverage,
    /// Their merged value.
    pub total: Partial,
    /// Each agent's segments and busy seconds, by name.
    by_agent: BTreeMap<String, (u64, f64)>,
}

impl Tally {
    /// Adds an answer, unless one of its segments has counted already. Says whether it did.
    pub fn add(&mut self, answer: &Counted) -> Result<bool, Overflow> {
        let end = answer.start.saturating_add(answer.segments);
        if !self.counted.claim(answer.start..end) {
            return Ok(false);
        }
        self.total.merge(&answer.value)?;
        let (segments, seconds) = self.by_agent.entry(answer.agent.clone()).or_default();
        *segments += end - answer.start;
        *seconds += answer.busy_seconds;
        Ok(true)
    }

    /// An agent's segments and busy seconds.
    pub fn of(&self, agent: &str) -> (u64, f64) {
        self.by_agent.get(agent).copied().unwrap_or_default()
    }
}
