//! Finds a journal's retractions before its answers are read, since a merged value cannot be
//! taken out again.

use std::collections::BTreeMap;
use std::io::{self, BufRead};

use hetmr_schemas::journal::{Record, Retraction};
use rangemap::RangeMap;

use super::line;

/// For each stage and position, the number of the last line that retracts it.
#[derive(Debug, Default)]
pub(super) struct Retractions(BTreeMap<String, RangeMap<u64, usize>>);

impl Retractions {
    pub fn scan(journal: impl BufRead) -> io::Result<Self> {
        let mut found = Self::default();
        line::for_each(journal, |text, number, _| {
            let body = Some(text)
                .filter(|it| line::is_of_kind(it, "retract"))
                .and_then(line::verified);
            if let Some(Ok(Record::Retract(Retraction {
                stage,
                start,
                segments,
            }))) = body.map(serde_json::from_slice)
                && start.saturating_add(segments) > start
            {
                (found.0.entry(stage).or_default())
                    .insert(start..start.saturating_add(segments), number);
            }
            Ok::<_, io::Error>(())
        })?;
        Ok(found)
    }

    /// Whether a line after line `number` retracts one of these positions.
    pub fn cancel(&self, stage: &str, start: u64, segments: u64, number: usize) -> bool {
        let range = start..start.saturating_add(segments);
        (self.0.get(stage)).is_some_and(|it| it.overlapping(&range).any(|(_, &line)| line > number))
    }
}
