//! The journal: append-only, one checksummed line for each answer that counted.

mod line;
mod recover;
mod retractions;
mod rows;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::BTreeMap;

use hetmr_schemas::batch::Output;
use hetmr_schemas::journal::{Counted, FailedSegment};
use hetmr_schemas::partial::{MergeError, Partial};
pub use recover::{Recovered, read};
pub use rows::Rows;
pub use writer::Writer;

use crate::scheduler::Coverage;

/// What one stage's answers add up to. Only outputs and failures make it grow with their number.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// The positions that have counted.
    pub counted: Coverage,
    /// Their merged value.
    pub total: Partial,
    /// Whether any of them has values that are kept one by one.
    pub has_rows: bool,
    /// How many items their entries have taken from earlier runs, and how many they have computed.
    pub items: Option<(u64, u64)>,
    /// The positions that `until` has made unnecessary. They count, with no value.
    pub unneeded: Vec<std::ops::Range<u64>>,
    /// Their files, by name.
    pub outputs: BTreeMap<String, Output>,
    /// The segments that have failed permanently and have not counted since, by position.
    pub failed: BTreeMap<u64, FailedSegment>,
    /// Each agent's segments and busy seconds, by name.
    pub by_agent: BTreeMap<String, (u64, f64)>,
}

impl Tally {
    /// Adds an answer, unless one of its segments has counted already. Says whether it did. After a
    /// clash it is unchanged.
    pub fn add(&mut self, answer: &Counted) -> Result<bool, MergeError> {
        let range = answer.start..answer.start.saturating_add(answer.segments);
        if range.is_empty() || self.counted.overlaps(&range) {
            return Ok(false);
        }
        self.total.merge(&answer.value)?;
        self.has_rows |= !answer.rows.is_empty() || !answer.entries.is_empty();
        for entry in &answer.entries {
            let (reused, computed) = self.items.get_or_insert_default();
            let count = if entry.reused { reused } else { computed };
            *count = count.saturating_add(entry.items);
        }
        (self.unneeded).extend((answer.agent == Counted::UNTIL).then(|| range.clone()));
        (self.outputs).extend(
            answer
                .outputs
                .iter()
                .map(|output| (output.name.clone(), output.clone())),
        );
        self.failed
            .extract_if(range.clone(), |_, _| true)
            .for_each(drop);
        let (segments, seconds) = self.by_agent.entry(answer.agent.clone()).or_default();
        *segments += range.end - range.start;
        *seconds += answer.busy_seconds;
        Ok(self.counted.claim(range))
    }

    pub fn give_up(&mut self, failure: FailedSegment) {
        if !self
            .counted
            .overlaps(&(failure.position..failure.position.saturating_add(1)))
        {
            self.failed.insert(failure.position, failure);
        }
    }

    /// The positions that have counted or have failed permanently.
    pub fn settled(&self) -> Coverage {
        let mut settled = self.counted.clone();
        for &position in self.failed.keys() {
            settled.claim(position..position.saturating_add(1));
        }
        settled
    }

    /// How many segments `until` has made unnecessary.
    pub fn unneeded_segments(&self) -> u64 {
        self.of(Counted::UNTIL).0
    }

    /// An agent's segments and busy seconds.
    pub fn of(&self, agent: &str) -> (u64, f64) {
        self.by_agent.get(agent).copied().unwrap_or_default()
    }
}
