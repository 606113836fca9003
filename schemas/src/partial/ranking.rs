//! What `top` keeps: the best records so far.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Exact;
use crate::reduce::{Best, Top};

/// The best records, best first.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Ranking {
    /// How many are kept.
    pub(super) keep: u32,
    /// Each has its rank (the least is best), its item's number, and its record.
    #[schemars(with = "Vec<Stored>")]
    best: BTreeSet<Entry>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
struct Entry {
    /// The field that ranks it, negated if the greatest is best.
    rank: Exact,
    item: u64,
    /// As JSON with sorted keys, which takes far less memory than a `Value`.
    record: String,
}

type Stored = (Value, u64, Value);

impl Ranking {
    pub(super) fn of_one(top: &Top, by: Exact, item: u64, record: Map<String, Value>) -> Self {
        let rank = match top.order {
            Best::Min => by,
            Best::Max => by.negated(),
        };
        Self {
            keep: top.top,
            best: BTreeSet::from([Entry::new(rank, item, record.into())]),
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        let keep = self.keep as usize;
        for entry in &other.best {
            if self.best.len() >= keep && self.best.last().is_some_and(|worst| worst < entry) {
                break;
            }
            self.best.insert(entry.clone());
            while self.best.len() > keep {
                self.best.pop_last();
            }
        }
    }

    pub(super) fn finish(&self, label: &impl Fn(u64) -> Value) -> Value {
        let shown = |entry: &Entry| json!({"item": label(entry.item), "value": entry.record()});
        self.best.iter().map(shown).collect()
    }

    pub(super) fn size(&self) -> usize {
        let size = |entry: &Entry| entry.rank.size() + 16 + entry.record.len();
        24 + self.best.iter().map(size).sum::<usize>()
    }
}

impl Entry {
    fn new(rank: Exact, item: u64, mut record: Value) -> Self {
        record.sort_all_objects();
        let record = record.to_string();
        Self { rank, item, record }
    }

    fn record(&self) -> Value {
        serde_json::from_str(&self.record).unwrap_or_default()
    }
}

impl TryFrom<Stored> for Entry {
    type Error = &'static str;

    fn try_from((rank, item, record): Stored) -> Result<Self, Self::Error> {
        let rank = Exact::of_stored(&rank).ok_or("a stored rank is malformed")?;
        Ok(Self::new(rank, item, record))
    }
}

impl From<Entry> for Stored {
    fn from(entry: Entry) -> Self {
        (entry.rank.stored(), entry.item, entry.record())
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_item = || (self.item, &self.record).cmp(&(other.item, &other.record));
        self.rank.compare(&other.rank).then_with(by_item)
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Entry {}
