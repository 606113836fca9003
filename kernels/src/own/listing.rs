//! The listed items of `each`, whatever their source.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use hetmr_schemas::files::{Bundle, File, item_bundle};
use hetmr_schemas::own::{Each, Listed};
use hetmr_schemas::written::Scalar;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::axis::{Sampler, Values};
use super::lines::Lines;
use super::rows::Table;
use crate::{Error, Inputs};

pub(super) enum Listing {
    List(Vec<Listed>),
    Lines(Lines),
    Table(Table),
    Grid(Vec<(String, Values)>),
    Random {
        count: u64,
        seed: u64,
        samplers: Vec<(String, Sampler)>,
    },
    /// Files or folders.
    Paths(Arc<BTreeMap<String, Bundle>>),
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
    /// Named values, sorted by name.
    Point(Vec<(&'a str, Cow<'a, Scalar>)>),
    /// One of `each.files`.
    File(&'a File),
    /// One of `each.folders`, and the files in it.
    Folder(&'a str, &'a [File]),
}

impl Listing {
    /// Reads the items, and adds to `hash` what they are.
    pub fn new(each: &Each, seed: u64, inputs: &Inputs, hash: &mut Sha256) -> Result<Self, Error> {
        // Quotes do not move an item, and the identity has them where they matter.
        let mut unquoted = each.clone();
        unquoted.drop_quotes();
        if let Some(list) = &each.list {
            hash.update(json!(unquoted.list).to_string());
            Ok(Self::List(list.clone()))
        } else if let Some(grid) = &each.grid {
            hash.update(json!(unquoted.grid).to_string());
            by_name(grid, Values::new).map(Self::Grid)
        } else if let Some(random) = &each.random {
            hash.update(json!((random, seed)).to_string());
            Ok(Self::Random {
                samplers: by_name(&random.of, Sampler::new)?,
                count: random.n,
                seed,
            })
        } else if each.lines.is_some() {
            let (file, path) = inputs.file("each.lines")?;
            hash.update(&file.sha256);
            Lines::read(&file.name, &path).map(Self::Lines)
        } else if each.table.is_some() {
            let (file, path) = inputs.file("each.table")?;
            hash.update(
                json!((&file.sha256, each.separator, each.skip, &each.columns)).to_string(),
            );
            Table::read(&file.name, &path, each).map(Self::Table)
        } else {
            let (_, bundle) = item_bundle(&inputs.bundles)
                .ok_or_else(|| Error::Input("`each` lists no items".into()))?;
            // By name alone, so that a damaged file can be replaced before a resume.
            let files = bundle.files.iter().filter(|_| bundle.folders.is_empty());
            for name in files.map(|file| &file.name).chain(&bundle.folders) {
                hash.update(name);
                hash.update([0]);
            }
            Ok(Self::Paths(inputs.bundles.clone()))
        }
    }

    /// How many items there are, or `u64::MAX` if more.
    pub fn count(&self) -> u64 {
        match self {
            Self::List(list) => list.len() as u64,
            Self::Lines(lines) => lines.count(),
            Self::Table(table) => table.count(),
            Self::Grid(axes) => {
                (axes.iter()).fold(1, |all, axis| all.saturating_mul(axis.1.count()))
            }
            Self::Random { count, .. } => *count,
            Self::Paths(bundles) => {
                item_bundle(bundles).map_or(0, |(_, it)| match it.folders.len() {
                    0 => it.files.len() as u64,
                    folders => folders as u64,
                })
            }
        }
    }

    pub fn get(&self, index: u64) -> Option<Item<'_>> {
        let at = usize::try_from(index)
            .ok()
            .filter(|_| index < self.count())?;
        Some(match self {
            Self::List(list) => match &list[at] {
                Listed::Value(value) => Item::Value(value),
                Listed::Point(point) => {
                    Item::point(point.iter().map(|(name, it)| (&**name, Cow::Borrowed(it))))
                }
            },
            Self::Lines(lines) => Item::Line(lines.get(at)?),
            Self::Table(table) => {
                Item::point(table.row(at).map(|(name, it)| (name, Cow::Owned(it))))
            }
            Self::Grid(axes) => {
                let mut rest = index;
                Item::point(axes.iter().rev().map(|(name, values)| {
                    let value = values.get(rest % values.count());
                    rest /= values.count();
                    (&**name, value)
                }))
            }
            Self::Random { seed, samplers, .. } => Item::point(
                (samplers.iter()).map(|(name, it)| (&**name, it.draw(*seed, name, index))),
            ),
            Self::Paths(bundles) => {
                let (_, Bundle { files, folders, .. }) = item_bundle(bundles)?;
                let Some(folder) = folders.get(at) else {
                    return files.get(at).map(Item::File);
                };
                // `0` follows `/`, so these bound the names that start with the folder's.
                let bound = |end| files.partition_point(|it| it.name < format!("{folder}{end}"));
                Item::Folder(folder, files.get(bound('/')..bound('0'))?)
            }
        })
    }
}

fn by_name<T, U>(
    axes: &BTreeMap<String, T>,
    read: fn(&T) -> Result<U, String>,
) -> Result<Vec<(String, U)>, Error> {
    let axis = |(name, axis): (&String, &T)| match read(axis) {
        Ok(values) => Ok((name.clone(), values)),
        Err(problem) => Err(Error::Input(format!("`{name}` is invalid: {problem}"))),
    };
    axes.iter().map(axis).collect()
}

impl<'a> Item<'a> {
    fn point(values: impl Iterator<Item = (&'a str, Cow<'a, Scalar>)>) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by_key(|(name, _)| *name);
        Self::Point(values)
    }

    /// The item as results show it.
    pub fn label(&self) -> Value {
        match self {
            Item::Number(number) => (*number).into(),
            Item::Value(value) => value.value(),
            Item::Point(point) => (point.iter().map(|(name, it)| (*name, it.value()))).collect(),
            Item::Line(_) | Item::File(_) | Item::Folder(..) => self.text().into(),
        }
    }

    /// The item as it was written. A point is a JSON object.
    pub fn text(&self) -> String {
        match self {
            Item::Value(value) => value.text().into(),
            Item::Line(text) | Item::Folder(text, _) => (*text).into(),
            Item::File(file) => file.name.clone(),
            Item::Number(_) | Item::Point(_) => self.label().to_string(),
        }
    }

    /// If it is a file or a folder: its path, and its files.
    pub fn files(&self) -> Option<(&'a str, &'a [File])> {
        match *self {
            Item::File(file) => Some((&file.name, std::slice::from_ref(file))),
            Item::Folder(name, files) => Some((name, files)),
            _ => None,
        }
    }
}
