//! With `cache`, an item is known by its value and not by its position: its seed, its key, and
//! where an entry of an earlier run belongs among today's items.

use std::collections::HashMap;
use std::ops::Range;

use hetmr_schemas::batch::Entry;
use hetmr_schemas::order::mix;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Catalog, Item};

impl Catalog {
    /// A hash of the plan's seed and the value of the listed item at `index`.
    fn value_hash(&self, index: u64) -> u128 {
        let label = self.listed(index).map(|item| item.label());
        let hash = Sha256::digest(json!((self.work.seed, label)).to_string());
        (hash[..16].iter()).fold(0, |all, byte| all << 8 | u128::from(*byte))
    }

    /// How many equal items are listed before the one at `index`.
    fn occurrence(&self, index: u64) -> u32 {
        let count_all = || {
            let mut seen = HashMap::new();
            let count =
                |index| *(seen.entry(self.value_hash(index)).and_modify(|n| *n += 1)).or_insert(0);
            (0..self.listed_count()).map(count).collect()
        };
        match self.listed(index) {
            // Paths are never repeated.
            None | Some(Item::File(_) | Item::Folder(..)) => 0,
            Some(_) => self.occurrences.get_or_init(count_all)[index as usize],
        }
    }

    /// The key of the random streams of the listed item at `index`.
    pub(crate) fn stream_key(&self, index: u64) -> u64 {
        self.value_hash(index) as u64 ^ mix(self.occurrence(index).into())
    }

    /// A program's seed for the item with this number.
    pub(crate) fn seed_by_value(&self, number: u64) -> u32 {
        let index = self.listed_index(number);
        match self.is_listed() {
            true => seed(self.value_hash(index) as u64, self.occurrence(index).into()),
            false => seed(self.stream_key(index), self.own_number(number)),
        }
    }

    /// Stands for all that a program can tell of `items`, other than their numbers within a point.
    pub(super) fn key(&self, items: Range<u64>) -> String {
        let first = self.work.items.map(|items| items.span().0);
        let mut hash = Sha256::new_with_prefix(json!((&self.item_types, first)).to_string());
        for index in self.listed_index(items.start)..=self.listed_index(items.end - 1) {
            let Some(item) = self.listed(index) else {
                continue;
            };
            let spellings: Vec<_> = match &item {
                Item::Point(point) => point.iter().map(|(_, it)| it.text().to_owned()).collect(),
                other => vec![other.text()],
            };
            let all = (
                item.label(),
                spellings,
                self.occurrence(index),
                item.files(),
            );
            hash.update(json!(all).to_string());
        }
        format!("{:.32x}", hash.finalize())
    }

    /// The key of a whole segment of listed items. It differs from an item's even if it has just one.
    pub(super) fn segment_key(&self, items: Range<u64>) -> String {
        self.key(items) + "*"
    }

    /// Finds the keys of all items.
    pub fn index(&self) -> Index<'_> {
        let mut items = HashMap::new();
        if self.is_listed() {
            items.extend(self.numbers().map(|at| (self.key(at..at + 1), at..at + 1)));
            let segments = (0..self.point_segments()).filter(|_| self.work.segment() > 1);
            let segments = segments.flat_map(|segment| self.items_of(segment));
            items.extend(segments.map(|range| (self.segment_key(range.clone()), range)));
        } else {
            let points = (0..self.points()).map(|point| self.items_of_point(point));
            items.extend(points.map(|range| (self.key(range.clone()), range)));
        }
        Index {
            catalog: self,
            items,
        }
    }
}

/// The items that each key stands for.
pub struct Index<'a> {
    catalog: &'a Catalog,
    items: HashMap<String, Range<u64>>,
}

impl Index<'_> {
    /// The items of this problem that an earlier run's `entry` answers. Numbered ones are always
    /// whole segments.
    pub fn locate(&self, entry: &Entry) -> Option<Range<u64>> {
        let (catalog, all) = (self.catalog, self.items.get(&entry.key)?.clone());
        if catalog.is_listed() {
            return (all.end - all.start == entry.items).then_some(all);
        }
        let offset = entry.number.checked_sub(catalog.own_number(all.start))?;
        let start = all.start.checked_add(offset)?;
        let end =
            (start.checked_add(entry.items)).filter(|end| (start + 1..=all.end).contains(end))?;
        let segment = |item| catalog.items_of(catalog.segment_of(item)?).ok();
        (segment(start)?.start == start && segment(end - 1)?.end == end).then_some(start..end)
    }
}

/// A seed below 2^31, which NumPy, R and C's `int` all take. It is a permutation of the low 31 bits
/// of `number`, so no two of the first 2^31 numbers share one.
pub(crate) fn seed(seed: u64, number: u64) -> u32 {
    const BITS: u64 = (1 << 31) - 1;
    let (mut key, mut x) = (mix(seed) ^ (number >> 31), number & BITS);
    for _ in 0..3 {
        key = mix(key);
        x = (x ^ key).wrapping_mul(0x9e37_79b1) & BITS;
        x ^= x >> 15;
    }
    x as u32
}
