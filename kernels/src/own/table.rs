//! A problem's table: a row for each item or point, with its columns and then its fields.

use std::io::{self, Write};
use std::ops::Range;

use hetmr_schemas::reduce::Reducers;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Catalog, Item, Record, finish};
use crate::Total;
use crate::text::FORMULA_STARTS;

/// The column of an item that is a single value.
const ITEM: &str = "item";

/// How a table is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Separated by commas.
    Csv,
    /// Separated by tabs.
    Tsv,
    /// A JSON object on each line.
    Jsonl,
}

impl Format {
    /// The format that a file's name calls for.
    pub fn of(name: &str) -> Option<Self> {
        match name.rsplit_once('.')?.1 {
            "csv" => Some(Self::Csv),
            "tsv" => Some(Self::Tsv),
            "jsonl" => Some(Self::Jsonl),
            _ => None,
        }
    }
}

/// One record of an entry, as [`crate::Rows`] has it under [`RecordRow::FIELD`].
#[derive(Serialize, Deserialize)]
pub struct RecordRow {
    /// How many items it stands for.
    pub items: u64,
    /// How long they took.
    pub micros: u64,
    /// The device that computed them.
    pub device: String,
    /// Their fields, if they were kept.
    pub record: Option<Record>,
}

impl RecordRow {
    /// No reducer has a field of this name.
    pub const FIELD: &str = "";
}

/// Shows `visit` each record with its first item, in item order.
pub(super) fn each_record(
    catalog: &Catalog,
    total: &Total,
    visit: &mut dyn FnMut(u64, RecordRow) -> io::Result<()>,
) -> io::Result<()> {
    (total.rows).each(RecordRow::FIELD, &mut |item, text| {
        visit(checked(catalog, item)?, serde_json::from_str(text)?)
    })
}

/// The number of an item that a journal names, which may have been edited.
pub(super) fn checked(catalog: &Catalog, item: u64) -> io::Result<u64> {
    let unknown = || {
        io::Error::other(format!(
            "the journal has an answer for item {item}, which the problem lacks"
        ))
    };
    catalog.segment_of(item).map(|_| item).ok_or_else(unknown)
}

/// One row.
#[derive(Default)]
pub(super) struct Line {
    /// The item's own columns.
    pub item: Record,
    pub fields: Record,
    error: Option<String>,
    micros: u64,
    devices: Vec<String>,
}

/// Whether a row is a point, with its reduced fields.
pub(super) fn is_by_point(catalog: &Catalog) -> bool {
    catalog.work.has_points() && !catalog.work.reduce.is_empty()
}

fn item_columns(catalog: &Catalog, number: u64) -> Record {
    let mut columns = match catalog.item(number) {
        Item::Point(point) => {
            let cell = |name: &str| {
                let at = point.binary_search_by_key(&name, |(name, _)| name).ok()?;
                Some((name.into(), point[at].1.value()))
            };
            catalog.columns().into_iter().filter_map(cell).collect()
        }
        other => Record::from_iter([(ITEM.into(), other.label())]),
    };
    if catalog.work.has_points() && !is_by_point(catalog) {
        let name = unused("repeat", |name| columns.contains_key(name));
        columns.insert(name, catalog.own_number(number).into());
    }
    columns
}

/// Shows `visit` each row that has an answer or has failed, in order.
pub(super) fn each_line(
    catalog: &Catalog,
    total: &Total,
    visit: &mut dyn FnMut(Line) -> io::Result<()>,
) -> io::Result<()> {
    if is_by_point(catalog) {
        return point_lines(catalog, total)?.into_iter().try_for_each(visit);
    }
    let items = |(segment, reason)| Some((catalog.items_of(segment).ok()?, reason));
    let failed = total.failed.iter().map(|(segment, it)| (*segment, it));
    let mut failed = failed.filter_map(items).peekable();
    // A numbered segment that answers as a whole has one row, and so has one that fails.
    let mut is_by_item = catalog.is_listed();
    if !total.failed.is_empty() && !is_by_item {
        is_by_item = true;
        let mut any = false;
        each_record(catalog, total, &mut |_, row| {
            (is_by_item, any) = (is_by_item && row.items == 1, true);
            Ok(())
        })?;
        is_by_item &= any;
    }
    let failures = |(items, reason): (Range<u64>, &String)| {
        let (rows, reason) = (if is_by_item { usize::MAX } else { 1 }, reason.clone());
        items.take(rows).map(move |item| Line {
            item: item_columns(catalog, item),
            error: Some(reason.clone()),
            ..Line::default()
        })
    };
    each_record(catalog, total, &mut |item, row| {
        while let Some(earlier) = failed.next_if(|(items, _)| items.start < item) {
            failures(earlier).try_for_each(&mut *visit)?;
        }
        visit(Line {
            item: item_columns(catalog, item),
            fields: row.record.unwrap_or_default(),
            error: None,
            micros: row.micros,
            devices: vec![row.device],
        })
    })?;
    failed.flat_map(failures).try_for_each(visit)
}

fn point_lines(catalog: &Catalog, total: &Total) -> io::Result<Vec<Line>> {
    let mut lines = std::collections::BTreeMap::<u64, Line>::new();
    for (point, _) in total
        .value
        .points()
        .into_iter()
        .flat_map(|it| it.range(..catalog.points()))
    {
        let fields = &mut lines.entry(*point).or_default().fields;
        for (name, value) in finish::of_point(catalog, total, *point).map_err(io::Error::other)? {
            match (catalog.work.reduce.get(&name), value) {
                (Some(Reducers::Several(_)), Value::Object(parts)) => {
                    fields.extend(
                        parts
                            .into_iter()
                            .map(|(part, it)| (format!("{name}.{part}"), it)),
                    );
                }
                (_, value) => _ = fields.insert(name, value),
            }
        }
    }
    for (segment, reason) in total
        .failed
        .range(..catalog.points() * catalog.point_segments())
    {
        let line = lines.entry(segment / catalog.point_segments()).or_default();
        line.error.get_or_insert_with(|| reason.clone());
    }
    each_record(catalog, total, &mut |item, row| {
        let line = lines.entry(catalog.point_of(item)).or_default();
        line.micros = line.micros.saturating_add(row.micros);
        if !line.devices.contains(&row.device) {
            line.devices.push(row.device);
        }
        Ok(())
    })?;
    let labelled = |(point, line)| Line {
        item: item_columns(catalog, catalog.items_of_point(point).start),
        ..line
    };
    Ok(lines.into_iter().map(labelled).collect())
}

/// `name`, with as many `_` after it as make it free.
fn unused(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut name = name.to_owned();
    while is_taken(&name) {
        name.push('_');
    }
    name
}

/// Whether a field only repeats the item's column of the same name.
fn is_echo(column: &Value, field: &Value) -> bool {
    let number = |value: &Value| cell_text(value).parse::<f64>().ok();
    let is_float = field.is_f64() && number(column).is_some();
    cell_text(column) == cell_text(field) || (is_float && number(column) == number(field))
}

/// Writes the rows so far. `times` adds each one's seconds and device.
pub fn write(
    catalog: &Catalog,
    total: &Total,
    format: Format,
    times: bool,
    to: &mut dyn Write,
) -> io::Result<()> {
    // Each field in the order of its first appearance, with whether it needs a column.
    let mut fields = Record::new();
    each_line(catalog, total, &mut |line| {
        for (name, value) in line.fields {
            let is_needed = line.item.get(&name).is_none_or(|it| !is_echo(it, &value));
            let kept = fields.entry(name).or_insert(false.into());
            *kept = (*kept == true || is_needed).into();
        }
        Ok(())
    })?;
    fields.retain(|_, is_needed| *is_needed == true);
    let first = item_columns(catalog, catalog.numbers().start);
    let mut columns = Vec::from_iter(first.keys().cloned());
    for name in fields.keys() {
        let is_taken = |it: &str| first.contains_key(it) || (it != name && fields.contains_key(it));
        columns.push(unused(name, is_taken));
    }
    let has_errors = !total.failed.is_empty();
    let extras = [("error", has_errors), ("seconds", times), ("device", times)];
    for (name, _) in extras.iter().filter(|it| it.1) {
        columns.push(unused(name, |name| columns.iter().any(|it| it == name)));
    }
    let cells = |mut line: Line| {
        let own = fields.keys().map(|name| line.fields.swap_remove(name));
        let mut cells = Vec::from_iter(line.item.into_values().map(Some).chain(own));
        line.devices.sort();
        let has_run = !line.devices.is_empty();
        cells.extend(has_errors.then(|| line.error.map(Value::from)));
        cells.extend(times.then(|| has_run.then(|| json!(line.micros as f64 / 1e6))));
        cells.extend(times.then(|| has_run.then(|| line.devices.join(" + ").into())));
        cells.iter_mut().flatten().for_each(Value::sort_all_objects);
        cells
    };
    if format == Format::Jsonl {
        return each_line(catalog, total, &mut |line| {
            let cells = columns.iter().zip(cells(line));
            let row = Value::from_iter(cells.filter_map(|(name, cell)| Some((name, cell?))));
            to.write_all(format!("{row}\n").as_bytes())
        });
    }
    let separator = if format == Format::Tsv { b'\t' } else { b',' };
    let mut writer = csv::WriterBuilder::new()
        .delimiter(separator)
        .from_writer(to);
    let unwrap = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    };
    (writer.write_record(columns.iter().cloned().map(guarded))).map_err(unwrap)?;
    each_line(catalog, total, &mut |line| {
        let text = |cell: Option<Value>| guarded(cell_text(&cell.unwrap_or_default()));
        writer
            .write_record(cells(line).into_iter().map(text))
            .map_err(unwrap)
    })?;
    writer.flush()
}

fn cell_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// `text`, behind an apostrophe if a spreadsheet would take it for a formula. Text that looks so
/// already gets another, so that the first can always be taken off again.
fn guarded(text: String) -> String {
    let start = text.trim_start_matches(|it: char| it == '\'' || it.is_whitespace());
    match start.starts_with(FORMULA_STARTS) && !text.parse().is_ok_and(f64::is_finite) {
        true => format!("'{text}"),
        false => text,
    }
}
