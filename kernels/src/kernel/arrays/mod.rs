//! The read-only arrays of a source: its `inputs`, and the values of `each`.

mod npy;
mod table;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use hetmr_schemas::each::Distribution;
use hetmr_schemas::files::File;
use hetmr_schemas::own::Kernel;

use super::keys::misnamed;
use super::number::Number;
use crate::own::{Catalog, Item, Values};
use crate::{Cancel, Error, Inputs};

const FILES_MAX: usize = 256;
/// What a source calls the items of a plain list.
const LISTED: &str = "value";
/// What `harness/sweep.hpp` calls the keys of the random streams, with `cache`.
const STREAM_KEYS: &str = "hetmr_stream_keys";

/// An array, by rows.
pub struct Array {
    /// What the source calls it.
    pub name: String,
    /// The plan's key for it.
    pub key: String,
    /// Its type in C++.
    pub element: &'static str,
    pub rows: u64,
    pub columns: u64,
    pub content: Content,
    /// For values of `each`, which are looked up by item: how many items in a row have the same.
    pub items_per_value: Option<u64>,
}

/// An array's bytes, in this machine's order.
pub enum Content {
    /// The rest of a file, from an offset.
    File(PathBuf, u64),
    Memory(Vec<u8>),
}

/// Every array of a kernel.
pub fn read(keys: &Kernel, inputs: &Inputs, catalog: &Catalog) -> Result<Vec<Array>, Error> {
    let mut owners: BTreeMap<String, String> = (keys.params.keys())
        .map(|name| (name.clone(), format!("`params.{name}`")))
        .collect();
    let mut claim = |name: &str, owner: String| match owners.insert(name.into(), owner.clone()) {
        Some(other) => Err(Error::Input(format!(
            "{other} and {owner} would both be `{name}` in the source; rename one"
        ))),
        None => Ok(()),
    };
    let mut arrays = listed(catalog)?;
    arrays.extend((keys.work.cache && keys.work.each.is_some()).then(|| stream_keys(catalog)));
    (arrays.iter()).try_for_each(|array| claim(&array.name, "`each`".into()))?;

    let keys = (0..keys.work.inputs.len()).map(|at| format!("inputs.{at}"));
    let bundles: Vec<_> = keys
        .filter_map(|key| inputs.bundles.get_key_value(&key))
        .collect();
    if bundles.iter().map(|(_, it)| it.files.len()).sum::<usize>() > FILES_MAX {
        return Err(Error::Input(format!(
            "`inputs` has more than {FILES_MAX} files, the limit for a kernel"
        )));
    }
    for (key, bundle) in bundles {
        for file in &bundle.files {
            let path = inputs
                .file_store
                .fetch(&bundle.folder, file, &Cancel::default())?;
            let refuse = |problem| Error::Input(format!("`{key}`: {} {problem}", file.name));
            let mut array = of_file(file, path).map_err(refuse)?;
            array.key.clone_from(key);
            claim(&array.name, file.name.clone())?;
            arrays.push(array);
        }
    }
    Ok(arrays)
}

/// Notices of inputs whose first row may be a header, and is read as numbers.
pub fn notices(inputs: &Inputs) -> Vec<String> {
    let bundles = (inputs.bundles.iter()).filter(|(key, _)| key.starts_with("inputs."));
    let files = bundles.flat_map(|(_, it)| it.files.iter().map(|file| (&it.folder, file)));
    let notice = |(folder, file): (&String, &File)| {
        let content = inputs.file_store.open(folder, file).ok()?;
        table::has_numbered_header(content).ok()?.then(|| format!(
            "{}: the first row is read as numbers; if it is the header that pandas writes, save the \
             file with `header=False`",
            file.name
        ))
    };
    let tables = files.filter(|(_, file)| file.name.to_ascii_lowercase().ends_with(".csv"));
    tables.filter_map(notice).collect()
}

/// The error continues from the file's name.
fn of_file(file: &File, path: PathBuf) -> Result<Array, String> {
    let named = Path::new(&file.name);
    let stem = named.file_stem().unwrap_or_default().to_string_lossy();
    let mut name = stem.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    if name.starts_with(|first: char| first.is_ascii_digit()) {
        name.insert(0, '_');
    }
    if let Some(problem) = misnamed(&name) {
        return Err(format!("would be `{name}`, which {problem}; rename it"));
    }
    let bytes = path.metadata().map_err(unreadable)?.len();
    let extension = named.extension().unwrap_or_default().to_ascii_lowercase();
    let array = match extension.to_str() {
        Some("npy") => npy::read(path, bytes)?,
        Some("csv" | "tsv") => table::read(&path, bytes, true)?,
        Some("txt") => table::read(&path, bytes, false)?,
        _ => Array::new("unsigned char", bytes, 1, Content::File(path, 0)),
    };
    Ok(Array { name, ..array })
}

fn unreadable(error: std::io::Error) -> String {
    format!("cannot be read: {error}")
}

/// An array for each name of a point, or one for plain values. A table's columns that are not
/// numbers, or have no name in C++, are left out.
pub fn listed(catalog: &Catalog) -> Result<Vec<Array>, Error> {
    let Some(each) = &catalog.work.each else {
        return Ok(Vec::new());
    };
    let parse = |text: &str| {
        Number::parse_finite(text).map_err(|problem| {
            let text: String = text.chars().take(60).collect();
            Error::Input(format!(
                "`each`: {text:?} {problem}, and a kernel takes only numbers"
            ))
        })
    };
    let (mut arrays, mut stride) = (Vec::new(), 1);
    let mut add = |name: &str, column: Column, stride| {
        arrays.push(Array {
            name: name.into(),
            key: "each".into(),
            items_per_value: Some(stride),
            ..column.into_array(1)
        })
    };
    // The last name of a grid varies fastest.
    for (name, axis) in each.grid.iter().flatten().rev() {
        let values = Values::new(axis).map_err(Error::Input)?;
        let mut column = Column::of(&values);
        for at in 0..values.count() {
            column.push(parse(values.get(at).text())?);
        }
        add(name, column, stride);
        stride *= values.count();
    }
    let mut columns: BTreeMap<&str, Column> = BTreeMap::new();
    for at in (0..catalog.listed_count()).take_while(|_| each.grid.is_none()) {
        match catalog.listed(at) {
            Some(Item::Point(point)) => {
                for (name, value) in point {
                    let (number, is_table) = (parse(value.text()), each.table.is_some());
                    if at == 0 && !(is_table && (number.is_err() || misnamed(name).is_some())) {
                        let column = match each.random.as_ref().and_then(|it| it.of.get(name)) {
                            Some(Distribution::Choice(axis)) => {
                                Column::of(&Values::new(axis).map_err(Error::Input)?)
                            }
                            _ => Column::default(),
                        };
                        columns.insert(name, column);
                    }
                    if let Some(column) = columns.get_mut(name) {
                        let place =
                            |error| Error::Input(format!("{error} (`{name:.60}` of item {at})"));
                        column.push(number.map_err(place)?);
                    }
                }
            }
            Some(other) => (columns.entry(LISTED).or_default()).push(parse(&other.text())?),
            None => {}
        }
    }
    (columns.into_iter().rev()).for_each(|(name, column)| add(name, column, 1));
    Ok(arrays)
}

/// The key of each listed item's random streams, by its value.
fn stream_keys(catalog: &Catalog) -> Array {
    let keys = (0..catalog.listed_count()).flat_map(|at| catalog.stream_key(at).to_ne_bytes());
    let content = Content::Memory(keys.collect());
    Array {
        name: STREAM_KEYS.into(),
        key: "each".into(),
        ..Array::new("unsigned long long", catalog.listed_count(), 1, content)
    }
}

impl Array {
    fn new(element: &'static str, rows: u64, columns: u64, content: Content) -> Self {
        Self {
            name: String::new(),
            key: String::new(),
            element,
            rows,
            columns,
            content,
            items_per_value: None,
        }
    }
}

/// Numbers of one type: `long long` until the first float makes them all `double`.
#[derive(Default)]
struct Column {
    words: Vec<[u8; 8]>,
    is_float: bool,
}

impl Column {
    fn of(values: &Values) -> Self {
        Self {
            words: Vec::new(),
            is_float: values.has_decimals(),
        }
    }

    fn push(&mut self, number: Number) {
        if matches!(number, Number::Float(_)) && !std::mem::replace(&mut self.is_float, true) {
            for word in &mut self.words {
                *word = (i64::from_ne_bytes(*word) as f64).to_ne_bytes();
            }
        }
        self.words.push(match number {
            Number::Whole(value) if self.is_float => (value as f64).to_ne_bytes(),
            Number::Whole(value) => value.to_ne_bytes(),
            Number::Float(value) => value.to_ne_bytes(),
        });
    }

    fn into_array(self, columns: u64) -> Array {
        let element = if self.is_float { "double" } else { "long long" };
        let rows = self.words.len() as u64 / columns;
        Array::new(
            element,
            rows,
            columns,
            Content::Memory(self.words.into_flattened()),
        )
    }
}
