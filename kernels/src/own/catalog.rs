//! The items of a problem, and their cut into segments.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use hetmr_schemas::files::{Bundle, File};
use hetmr_schemas::own::{Each, LISTED_MAX, Listed, Work};
use hetmr_schemas::problem::EACH_FILES;
use hetmr_schemas::shape::Shape;
use hetmr_schemas::written::Scalar;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::lines::Lines;
use crate::{Error, Inputs};

/// The items of a problem. Listed ones are numbered from 0.
pub struct Catalog {
    numbers: Range<u64>,
    segment: u64,
    listing: Listing,
    /// Stands for what the items are and how they are reduced.
    fingerprint: String,
}

enum Listing {
    Numbers,
    List(Vec<Listed>),
    Lines(Lines),
    Grid(BTreeMap<String, Vec<Scalar>>),
    Files(Arc<BTreeMap<String, Bundle>>),
}

/// One item.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item<'a> {
    /// One of `items`.
    Number(u64),
    /// A value of `each.list`.
    Value(&'a Scalar),
    /// A line of `each.lines`.
    Line(&'a str),
    /// A point of `each.grid` or `each.list`, sorted by name.
    Point(Vec<(&'a str, &'a Scalar)>),
    /// One of `each.files`.
    File(&'a File),
}

impl Catalog {
    /// Reads the items of `work`.
    pub fn new(work: &Work, inputs: &Inputs) -> Result<Self, Error> {
        let mut hash = Sha256::new_with_prefix(json!(work.reduce).to_string());
        let (listing, (first, count)) = match &work.each {
            None => (Listing::Numbers, work.items.map_or((0, 1), |it| it.span())),
            Some(each) => {
                let (listing, count) = Listing::new(each, inputs, &mut hash)?;
                if count > LISTED_MAX {
                    return Err(Error::Input(format!(
                        "`each` lists more than {LISTED_MAX} items, which is the limit"
                    )));
                }
                (listing, (0, count))
            }
        };
        if count == 0 {
            return Err(Error::Input("the problem has no items".into()));
        }
        Ok(Self {
            numbers: first..first.saturating_add(count),
            segment: work.segment(),
            listing,
            fingerprint: format!("{:.16x}", hash.finalize()),
        })
    }

    /// The cut, for a kind such as `command/1`. It names the items and the reducers, so a resume
    /// that accepts a corrected program still cannot add up answers about different things.
    pub fn shape(&self, kind: &str, duplicates: bool) -> Shape {
        let (Range { start, end }, size) = (&self.numbers, self.segment);
        Shape {
            cut: format!("{kind}/{start}..{end}/{size}/{}", self.fingerprint),
            segments: (end - start).div_ceil(size),
            block: 1,
            duplicates,
        }
    }

    /// What the user should know of how the items were read.
    pub fn notices(&self) -> Vec<String> {
        match &self.listing {
            Listing::Lines(lines) => lines.notice.iter().cloned().collect(),
            _ => Vec::new(),
        }
    }

    /// The numbers of all items.
    pub fn numbers(&self) -> Range<u64> {
        self.numbers.clone()
    }

    /// How many items a whole segment has.
    pub fn segment_size(&self) -> u64 {
        self.segment.min(self.numbers.end - self.numbers.start)
    }

    /// The numbers of a segment's items.
    pub fn items_of(&self, segment: u64) -> Result<Range<u64>, Error> {
        let start = (segment.checked_mul(self.segment))
            .and_then(|offset| offset.checked_add(self.numbers.start))
            .filter(|start| *start < self.numbers.end)
            .ok_or(Error::NoSuchSegment(segment))?;
        Ok(start..start.saturating_add(self.segment).min(self.numbers.end))
    }

    /// The segment that holds the item with this number.
    pub fn segment_of(&self, item: u64) -> Option<u64> {
        (self.numbers.contains(&item)).then(|| (item - self.numbers.start) / self.segment)
    }

    /// The number of a segment's first item, and its label.
    pub fn first_item(&self, segment: u64) -> (u64, Value) {
        let number = (self.items_of(segment)).map_or(self.numbers.end, |items| items.start);
        (number, self.label(number))
    }

    /// The item with this number. One that is not listed is just its number.
    pub fn item(&self, number: u64) -> Item<'_> {
        let index = usize::try_from(number).unwrap_or(usize::MAX);
        let listed = match &self.listing {
            Listing::Numbers => None,
            Listing::List(list) => list.get(index).map(|listed| match listed {
                Listed::Value(value) => Item::Value(value),
                Listed::Point(point) => {
                    Item::Point(point.iter().map(|(name, it)| (&**name, it)).collect())
                }
            }),
            Listing::Lines(lines) => lines.get(index).map(Item::Line),
            Listing::Grid(grid) => {
                let (mut point, mut rest) = (Vec::with_capacity(grid.len()), index);
                for (name, values) in grid.iter().rev() {
                    point.push((&**name, &values[rest % values.len()]));
                    rest /= values.len();
                }
                point.reverse();
                (rest == 0).then_some(Item::Point(point))
            }
            Listing::Files(bundles) => bundles[EACH_FILES].files.get(index).map(Item::File),
        };
        listed.unwrap_or(Item::Number(number))
    }

    /// The item with this number, as results show it.
    pub fn label(&self, number: u64) -> Value {
        self.item(number).label()
    }
}

impl Listing {
    fn new(each: &Each, inputs: &Inputs, hash: &mut Sha256) -> Result<(Self, u64), Error> {
        // Quotes do not move an item, and the identity has them where they matter.
        let mut unquoted = each.clone();
        unquoted.drop_quotes();
        if let Some(list) = &each.list {
            hash.update(json!(unquoted.list).to_string());
            Ok((Self::List(list.clone()), list.len() as u64))
        } else if let Some(grid) = &each.grid {
            hash.update(json!(unquoted.grid).to_string());
            Ok((Self::Grid(grid.clone()), points(grid)))
        } else if each.lines.is_some() {
            let (file, path) = inputs.file("each.lines")?;
            hash.update(&file.sha256);
            let lines = Lines::read(&file.name, &path)?;
            let count = lines.count();
            Ok((Self::Lines(lines), count))
        } else {
            let bundle = (inputs.bundles.get(EACH_FILES))
                .ok_or_else(|| Error::Input("`each` lists no items".into()))?;
            // By name alone, so that a damaged file can be replaced before a resume.
            for file in &bundle.files {
                hash.update(&file.name);
                hash.update([0]);
            }
            let count = bundle.files.len() as u64;
            Ok((Self::Files(inputs.bundles.clone()), count))
        }
    }
}

/// How many points a grid has, or `u64::MAX` if more.
pub(super) fn points(grid: &BTreeMap<String, Vec<Scalar>>) -> u64 {
    (grid.values()).fold(1, |count, axis| count.saturating_mul(axis.len() as u64))
}

impl Item<'_> {
    /// The item as results show it.
    pub fn label(&self) -> Value {
        match self {
            Item::Number(number) => (*number).into(),
            Item::Value(value) => value.value(),
            Item::Line(line) => (*line).into(),
            Item::Point(point) => (point.iter().map(|(name, it)| (*name, it.value()))).collect(),
            Item::File(file) => file.name.as_str().into(),
        }
    }

    /// The item as it was written. A point is a JSON object.
    pub fn text(&self) -> String {
        match self {
            Item::Value(value) => value.text().into(),
            Item::Line(line) => (*line).into(),
            Item::File(file) => file.name.clone(),
            Item::Number(_) | Item::Point(_) => self.label().to_string(),
        }
    }
}
