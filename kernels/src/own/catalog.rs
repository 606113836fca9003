//! The items of a problem, and their cut into segments.
//!
//! With both `each` and `items`, every listed item is a *point*, which has all of `items`. The items
//! of all points are numbered through from 0, and no segment lies across two points. A problem
//! without both is one point.

use std::ops::Range;
use std::sync::OnceLock;

use hetmr_schemas::own::{LISTED_MAX, Work};
use hetmr_schemas::reduce::Reduce;
use hetmr_schemas::shape::Shape;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::listing::{Item, Listing};
use crate::{Error, Inputs};

/// The most points. The result lists each of them.
const POINTS_MAX: u64 = 100_000;
/// The same with `until`, which follows each one.
const UNTIL_POINTS_MAX: u64 = 10_000;

/// The items of a problem. Listed ones are numbered from 0.
pub struct Catalog {
    /// The problem's keys, with the `columns` of a table filled in.
    pub work: Work,
    /// What is accumulated for each record.
    pub reduce: Reduce,
    /// Whether answers keep their records, beside their reduced value.
    pub keeps_records: bool,
    /// Whether the answers are a kernel's, whose reduced fields are all finite and have fixed shapes.
    pub(crate) is_kernel: bool,
    /// What else a program can tell of its items, for their keys.
    pub(crate) item_types: String,
    numbers: Range<u64>,
    /// How many items each point has.
    point_items: u64,
    segment: u64,
    listing: Option<Listing>,
    /// For each listed item, how many equal ones come before it.
    pub(super) occurrences: OnceLock<Vec<u32>>,
    /// Stands for what the items are and how they are reduced.
    fingerprint: String,
}

impl Catalog {
    /// Reads the items of `work`.
    pub fn new(work: &Work, inputs: &Inputs) -> Result<Self, Error> {
        let mut hash = Sha256::new_with_prefix(json!(work.reduce).to_string());
        if work.cache || work.table.is_some() || work.until.is_some() || work.has_points() {
            let own = work.items.filter(|_| work.has_points());
            hash.update(json!((work.cache, work.table.is_some(), &work.until, own)).to_string());
        }
        let read = |each| Listing::new(each, work.seed, inputs, &mut hash);
        let listing = work.each.as_ref().map(read).transpose()?;
        let (most, condition) = match (work.items, &work.until) {
            (None, _) => (LISTED_MAX, ""),
            (_, None) => (POINTS_MAX, " with `items`"),
            (_, Some(_)) => (UNTIL_POINTS_MAX, " with `items` and `until`"),
        };
        let (first, count) = work.items.map_or((0, 1), |it| it.span());
        let (first, point_items, points) = match listing.as_ref().map(Listing::count) {
            None => (first, count, 1),
            Some(listed) if listed > most => {
                return Err(Error::Input(format!(
                    "`each` lists more than {most} items, which is the limit{condition}"
                )));
            }
            Some(listed) if work.has_points() => (0, count, listed),
            Some(listed) => (0, listed, 1),
        };
        let count = match point_items.checked_mul(points) {
            Some(0) => Err("the problem has no items"),
            Some(count) if count <= 1 << 63 => Ok(count),
            _ => Err("the problem has more than 2^63 items, which is the limit"),
        };
        let count = count.map_err(|problem| Error::Input(problem.into()))?;
        let lists_items = work.table.is_some() && (!work.has_points() || work.reduce.is_empty());
        let mut keys = work.clone();
        if let (Some(each), Some(Listing::Table(table))) = (&mut keys.each, &listing) {
            each.columns = Some(table.columns.clone());
        }
        Ok(Self {
            work: keys,
            reduce: work.accumulated(),
            keeps_records: work.cache || lists_items,
            is_kernel: false,
            item_types: String::new(),
            numbers: first..first.saturating_add(count),
            point_items,
            segment: work.segment(),
            listing,
            occurrences: OnceLock::new(),
            fingerprint: format!("{:.16x}", hash.finalize()),
        })
    }

    /// The cut, for a kind such as `command/1`. It names the items and the reducers, so a resume
    /// that accepts a corrected program still cannot add up answers about different things.
    pub fn shape(&self, kind: &str, duplicates: bool) -> Shape {
        let (Range { start, end }, size) = (&self.numbers, self.segment);
        Shape {
            cut: format!("{kind}/{start}..{end}/{size}/{}", self.fingerprint),
            segments: self.points() * self.point_segments(),
            // `until` needs each point's first items first.
            block: (self.work.until.as_ref()).map_or(1, |_| self.point_segments()),
            duplicates,
        }
    }

    /// What the user should know of how the items were read.
    pub fn notices(&self) -> Vec<String> {
        match &self.listing {
            Some(Listing::Table(table)) => table.doubt().into_iter().collect(),
            Some(Listing::Lines(lines)) => lines.notice.iter().cloned().collect(),
            _ => Vec::new(),
        }
    }

    /// The names of a listed item's values, in a table's own order. Empty if it is a single value.
    pub fn columns(&self) -> Vec<&str> {
        (self.work.each.as_ref()).map_or(Vec::new(), |each| each.names())
    }

    /// The numbers of all items.
    pub fn numbers(&self) -> Range<u64> {
        self.numbers.clone()
    }

    /// Whether every item is one that `each` lists, and not a number.
    pub fn is_listed(&self) -> bool {
        self.work.each.is_some() && self.work.items.is_none()
    }

    /// How many items a whole segment has.
    pub fn segment_size(&self) -> u64 {
        self.segment.min(self.point_items)
    }

    /// How many points there are.
    pub fn points(&self) -> u64 {
        (self.numbers.end - self.numbers.start) / self.point_items
    }

    /// How many segments each point has.
    pub fn point_segments(&self) -> u64 {
        self.point_items.div_ceil(self.segment)
    }

    /// The point that has the item with this number.
    pub fn point_of(&self, number: u64) -> u64 {
        number.saturating_sub(self.numbers.start) / self.point_items
    }

    /// The numbers of a point's items.
    pub fn items_of_point(&self, point: u64) -> Range<u64> {
        let start = self.numbers.start + point * self.point_items;
        start..start + self.point_items
    }

    /// The number by which the program knows an item: within its point, it is one of `items`.
    pub fn own_number(&self, number: u64) -> u64 {
        match self.work.items.filter(|_| self.work.has_points()) {
            Some(items) => items.span().0 + number % self.point_items,
            None => number,
        }
    }

    /// The numbers of a segment's items.
    pub fn items_of(&self, segment: u64) -> Result<Range<u64>, Error> {
        let (point, within) = (
            segment / self.point_segments(),
            segment % self.point_segments(),
        );
        if point >= self.points() {
            return Err(Error::NoSuchSegment(segment));
        }
        let all = self.items_of_point(point);
        let start = all.start + within * self.segment;
        Ok(start..start.saturating_add(self.segment).min(all.end))
    }

    /// The segment that holds the item with this number.
    pub fn segment_of(&self, item: u64) -> Option<u64> {
        (self.numbers.contains(&item)).then(|| {
            let within = (item - self.numbers.start) % self.point_items;
            self.point_of(item) * self.point_segments() + within / self.segment
        })
    }

    /// The number of a segment's first item, and its label.
    pub fn first_item(&self, segment: u64) -> (u64, Value) {
        let number = (self.items_of(segment)).map_or(self.numbers.end, |items| items.start);
        (number, self.label(number))
    }

    /// How many items `each` lists.
    pub fn listed_count(&self) -> u64 {
        self.listing.as_ref().map_or(0, Listing::count)
    }

    /// The place in `each` of the item with this number, or of its point.
    pub fn listed_index(&self, number: u64) -> u64 {
        match self.is_listed() {
            true => number,
            false => self.point_of(number),
        }
    }

    /// What `each` lists at `index`.
    pub fn listed(&self, index: u64) -> Option<Item<'_>> {
        self.listing.as_ref()?.get(index)
    }

    /// The item with this number, or its point. Without `each`, it is just its number.
    pub fn item(&self, number: u64) -> Item<'_> {
        (self.listed(self.listed_index(number))).unwrap_or(Item::Number(number))
    }

    /// The item with this number, as results show it.
    pub fn label(&self, number: u64) -> Value {
        match self.work.has_points() {
            true => json!({"point": self.item(number).label(), "item": self.own_number(number)}),
            false => self.item(number).label(),
        }
    }
}
