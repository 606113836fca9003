//! From the records that a program gives for a segment to its value, rows and entries.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use hetmr_schemas::batch::{BatchOutput, Entry, Output, Row};
use hetmr_schemas::partial::Partial;
use hetmr_schemas::reduce::{Reducer, parts};
use serde_json::{Map, Value};

use super::Catalog;

/// The fields of one answer.
pub type Record = Map<String, Value>;

/// What a program has answered for a segment.
pub(crate) enum Records {
    /// Nothing that is a record, where none was needed.
    None,
    Whole(Record),
    ByItem(Vec<Record>),
}

/// The items of a segment that have to be computed.
#[derive(Clone)]
pub(crate) struct Pending {
    /// All of its items.
    pub all: Range<u64>,
    /// Those that are left, if the cache has the others.
    only: Option<Vec<u64>>,
}

impl Pending {
    /// `all` without the sorted ranges `reused`.
    pub fn new(all: Range<u64>, reused: &[Range<u64>]) -> Self {
        let has_any = |items: Range<u64>| {
            let next = reused.get(reused.partition_point(|range| range.end <= items.start));
            next.is_some_and(|range| range.start < items.end)
        };
        let left = || all.clone().filter(|&at| !has_any(at..at + 1)).collect();
        let only = has_any(all.clone()).then(left);
        Self { all, only }
    }

    pub fn is_whole(&self) -> bool {
        self.only.is_none()
    }

    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        let all = self.is_whole().then(|| self.all.clone());
        (all.into_iter().flatten()).chain(self.only.iter().flatten().copied())
    }

    pub fn count(&self) -> u64 {
        (self.only.as_ref()).map_or(self.all.end - self.all.start, |only| only.len() as u64)
    }

    pub fn first(&self) -> u64 {
        self.numbers().next().unwrap_or(self.all.start)
    }
}

impl Catalog {
    /// Whether a program must answer with a record.
    pub fn needs_records(&self) -> bool {
        !self.work.reduce.is_empty() || self.work.table.is_some()
    }

    /// Whether answers have entries.
    pub(crate) fn keeps_entries(&self) -> bool {
        self.work.cache || self.work.table.is_some()
    }

    /// `value`, which belongs to the point of `item`, in a form that merges with that of any point.
    pub(crate) fn in_point(&self, item: u64, value: Partial) -> Partial {
        match self.work.has_points() {
            true => value.into_point(self.point_of(item)),
            false => value,
        }
    }

    /// The value of `records`, each with its item. They all belong to one point.
    fn value<'a>(
        &self,
        records: impl Iterator<Item = (u64, &'a Record)>,
    ) -> Result<Partial, String> {
        let (mut total, mut last) = (Partial::default(), 0);
        for (at, (item, record)) in records.enumerate() {
            let located = |problem: String| match at {
                0 => problem,
                _ => format!("{problem} (in element {at} of the array)"),
            };
            let value = Partial::of_record(&self.reduce, record, self.own_number(item));
            let value = value.map_err(|error| located(error.to_string()))?;
            total
                .merge(&value)
                .map_err(|error| located(error.to_string()))?;
            last = item;
        }
        Ok(self.in_point(last, total))
    }

    fn check_whole(&self, items: u64) -> Result<(), String> {
        let stack = parts(&self.reduce).find(|part| matches!(part.reducer, Reducer::Stack(_)));
        match stack.filter(|_| items > 1) {
            Some(part) => Err(format!(
                "it is one object for {items} items, and `stack` needs `{}` for each item; \
                 print a JSON array with one object for each",
                part.field
            )),
            None => Ok(()),
        }
    }

    /// The value and the rows of a segment's `records`, or why they cannot be reduced.
    pub(crate) fn reduce_records(
        &self,
        items: &Pending,
        records: &Records,
    ) -> Result<BatchOutput, String> {
        let count = items.count();
        let records = match records {
            Records::None => &[][..],
            Records::ByItem(records) => records,
            Records::Whole(_) if count > 1 && !items.is_whole() => {
                return Err(format!(
                    "it is one object for {count} items, though an earlier run has one for each of \
                     the segment's other items; print a JSON array, or use --fresh"
                ));
            }
            Records::Whole(record) => self
                .check_whole(count)
                .map(|()| std::slice::from_ref(record))?,
        };
        let mut output = BatchOutput::from(self.value(items.numbers().zip(records))?);
        for (field, reducers) in self.work.reduce.iter().filter(|_| !self.keeps_records) {
            if reducers.all().iter().any(Reducer::writes_file) {
                let row = |(item, record): (u64, &Record)| {
                    Row(field.clone(), item, record[field].clone())
                };
                output.rows.extend(items.numbers().zip(records).map(row));
            }
        }
        Ok(output)
    }

    /// An entry with no records for `items`, which `took` so long.
    pub(crate) fn entry(&self, items: Range<u64>, took: Duration) -> Entry {
        Entry {
            item: items.start,
            items: items.end - items.start,
            number: if self.is_listed() {
                0
            } else {
                self.own_number(items.start)
            },
            key: if self.work.cache {
                self.key(items)
            } else {
                String::new()
            },
            micros: took.as_micros() as u64,
            ..Entry::default()
        }
    }

    /// The entries of a segment that `took` so long. A listed item gets one of its own if it has its
    /// own record, and if each of the `outputs` is known to belong to one item.
    pub(crate) fn entries(
        &self,
        items: &Pending,
        records: Records,
        outputs: &[Output],
        took: Duration,
    ) -> Vec<Entry> {
        let is_single = self.work.segment() == 1 || (!items.is_whole() && items.count() == 1);
        let (records, is_by_item) = match records {
            _ if !self.keeps_entries() => return Vec::new(),
            _ if !self.keeps_records => (Vec::new(), false),
            Records::None => (Vec::new(), is_single),
            Records::Whole(record) => (vec![record], is_single),
            Records::ByItem(records) => (records, true),
        };
        let names = || outputs.iter().map(|output| output.name.clone());
        let owned = match items.count() {
            _ if !is_by_item || !self.is_listed() => None,
            1 => Some(vec![names().collect()]),
            _ => owned_outputs(&records, outputs),
        };
        if owned.is_none() && items.is_whole() {
            let mut entry = self.entry(items.all.clone(), took);
            if self.work.cache && self.is_listed() {
                entry.key = self.segment_key(items.all.clone());
            }
            (entry.records, entry.outputs) = (records, names().collect());
            return vec![entry];
        }
        let (is_reusable, each) = (owned.is_some(), took.div_f64(items.count() as f64));
        let (mut records, mut owned) = (records.into_iter(), owned.into_iter().flatten());
        let entry = |item: u64| {
            let mut entry = self.entry(item..item + 1, each);
            entry.records.extend(records.next());
            entry.outputs = owned.next().unwrap_or_default();
            if !is_reusable {
                entry.key.clear();
            }
            entry
        };
        items.numbers().map(entry).collect()
    }

    /// Makes an earlier run's `entry` that of `items`, and gives its value under today's reducers.
    /// Gives nothing if it lacks what they need.
    pub fn adopt(&self, entry: &mut Entry, items: Range<u64>) -> Option<Partial> {
        (entry.item, entry.reused) = (items.start, true);
        match (entry.records.len() as u64, &entry.value) {
            (0, Some(value)) if !self.keeps_records => {
                Some(self.in_point(items.start, value.clone()))
            }
            (0, _) => (!self.needs_records()).then(Partial::default),
            (1, _) if self.check_whole(entry.items).is_err() => None,
            _ if !self.is_kernel => self.value(items.zip(&entry.records)).ok(),
            // Computed now, its item would fail.
            _ if entry.records.iter().any(|it| self.reduces_null(it)) => None,
            _ => (self.value(items.zip(&entry.records)).ok()).map(Partial::without_shapes),
        }
    }

    fn reduces_null(&self, record: &Record) -> bool {
        parts(&self.reduce).any(|part| record.get(part.input()).is_some_and(has_null))
    }
}

fn has_null(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(|all| all.iter().any(has_null))
}

/// The output files of each record: those that one of its values names. Nothing unless every file
/// is named by exactly one record.
fn owned_outputs(records: &[Record], outputs: &[Output]) -> Option<Vec<Vec<String>>> {
    let mut owners = BTreeMap::from_iter(outputs.iter().map(|output| (&*output.name, None)));
    for (at, record) in records.iter().enumerate().filter(|_| !outputs.is_empty()) {
        let values = record.values().flat_map(|value| match value {
            Value::Array(values) => &values[..],
            other => std::slice::from_ref(other),
        });
        for name in values.filter_map(Value::as_str) {
            if let Some(owner) = owners.get_mut(name) {
                (*owner.get_or_insert(at) == at).then_some(())?;
            }
        }
    }
    let mut owned = vec![Vec::new(); records.len()];
    for (name, owner) in owners {
        owned[owner?].push(name.into());
    }
    Some(owned)
}
