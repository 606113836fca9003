//! From what all segments have yielded to the result and its files.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use hetmr_schemas::partial::{self, Fields, Partial, shape_of, shape_text};
use hetmr_schemas::reduce::{Dtype, Reducer, parts};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Catalog, table};
use crate::{Error, Total};

/// The field of the result that says how many items counted, with `until`.
pub(super) const ITEMS: &str = "items";
/// The field that says whether its target was met.
pub(super) const REACHED: &str = "reached";

/// The result's fields. Its table, and the files of `collect` and `stack`, go among the outputs.
pub fn finish(catalog: &Catalog, total: &Total) -> Result<Fields, Error> {
    let work = &catalog.work;
    let mut fields = Fields::new();
    if work.has_points() {
        let mut lists = std::collections::BTreeMap::<_, Vec<_>>::new();
        for point in 0..catalog.points() {
            let item = catalog.listed(point).map(|item| item.label());
            for (field, value) in of_point(catalog, total, point)? {
                (lists.entry(field).or_default()).push(json!({"item": item, "value": value}));
            }
        }
        fields.extend(lists.into_iter().map(|(field, list)| (field, list.into())));
    } else {
        fields = of_point(catalog, total, 0)?;
    }
    for part in parts(&work.reduce).filter(|part| part.reducer.writes_file()) {
        let values = |visit: Visit| each_value(catalog, total, part.field, visit);
        let summary = match part.reducer {
            Reducer::Stack(keys) => write_file(total, &keys.stack, |file| {
                stack(catalog, (part.field, keys.dtype), &values, file)
            }),
            _ => write_file(total, &format!("{}.jsonl", part.field), |file| {
                collect(catalog, &values, file)
            }),
        };
        partial::insert(&mut fields, &work.reduce, &part, summary?);
    }
    if let Some(name) = &work.table {
        let format = table::Format::of(name).unwrap_or(table::Format::Csv);
        write_file(total, name, |file| {
            table::write(catalog, total, format, false, file).map(|()| json!({}))
        })?;
    }
    Ok(fields)
}

/// The fields of one point, other than those that are files.
pub(super) fn of_point(catalog: &Catalog, total: &Total, point: u64) -> Result<Fields, Error> {
    let (work, nothing) = (&catalog.work, Partial::default());
    let value = match total.value.points().filter(|_| work.has_points()) {
        Some(points) => points.get(&point).unwrap_or(&nothing),
        None => total.value,
    };
    let label = |item: u64| {
        if work.has_points() {
            item.into()
        } else {
            catalog.label(item)
        }
    };
    let mut fields =
        (value.finish(&work.reduce, label)).map_err(|it| Error::Input(it.to_string()))?;
    if let Some(until) = work.until.as_ref().filter(|_| !total.is_partial) {
        let (all, first) = (
            catalog.items_of_point(point),
            point * catalog.point_segments(),
        );
        let stop = total
            .unneeded
            .range(first..first + catalog.point_segments())
            .next();
        let end = stop.map_or(Ok(all.end), |&it| {
            catalog.items_of(it).map(|items| items.start)
        })?;
        fields.insert(ITEMS.into(), (end - all.start).into());
        fields.insert(
            REACHED.into(),
            value.meets(until, &catalog.reduce, false).into(),
        );
    }
    Ok(fields)
}

type Visit<'a> = &'a mut dyn FnMut(u64, Value) -> io::Result<()>;
type Values<'a> = &'a dyn Fn(Visit) -> io::Result<()>;

/// Shows `visit` each item's value of `field`, in item order.
fn each_value(catalog: &Catalog, total: &Total, field: &str, visit: Visit) -> io::Result<()> {
    if !catalog.keeps_records {
        return (total.rows).each(field, &mut |item, text| {
            visit(table::checked(catalog, item)?, serde_json::from_str(text)?)
        });
    }
    table::each_record(catalog, total, &mut |item, row| {
        let value = row.record.and_then(|mut record| record.swap_remove(field));
        value.map_or(Ok(()), |value| visit(item, value))
    })
}

struct Hashed(BufWriter<File>, Sha256);

impl Write for Hashed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.update(bytes);
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Writes an output, and gives its name and hash around the fields that `fill` gives.
fn write_file(
    total: &Total,
    name: &str,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<Value>,
) -> Result<Value, Error> {
    let written = File::create(total.outputs.join(name)).and_then(|file| {
        let mut file = Hashed(BufWriter::new(file), Sha256::new());
        let mut summary = json!({"file": name});
        for (key, value) in fill(&mut file)?.as_object().into_iter().flatten() {
            summary[key] = value.clone();
        }
        file.flush()?;
        summary["sha256"] = format!("{:x}", file.1.finalize()).into();
        Ok(summary)
    });
    written.map_err(|error| Error::Unsupported(format!("cannot write {name}: {error}")))
}

fn collect(catalog: &Catalog, values: Values, file: &mut dyn Write) -> io::Result<Value> {
    let mut count = 0u64;
    values(&mut |item, mut value| {
        // A program may print an object's keys in another order each time that it runs.
        value.sort_all_objects();
        count += 1;
        let line = format!("{{\"item\":{},\"value\":{value}}}\n", catalog.label(item));
        file.write_all(line.as_bytes())
    })?;
    Ok(json!({"count": count}))
}

/// False if it holds a whole number that a `float64` may round.
fn is_exact_as_float(value: &Value) -> bool {
    match value {
        Value::Array(elements) => elements.iter().all(is_exact_as_float),
        Value::Number(number) => number
            .as_i128()
            .is_none_or(|it| it.unsigned_abs() <= 1 << 53),
        _ => true,
    }
}

/// Writes NumPy's format 1.0. A failed item keeps its row: NaN, or zero for an integer `dtype`.
fn stack(
    catalog: &Catalog,
    (field, dtype): (&str, Option<Dtype>),
    values: Values,
    file: &mut dyn Write,
) -> io::Result<Value> {
    let (mut shape, mut answered, mut end) = (Vec::new(), 0, catalog.numbers().start);
    let mut exact = Vec::from_iter(
        [Dtype::Int64, Dtype::Uint64]
            .into_iter()
            .filter(|_| dtype.is_none()),
    );
    let mut fits_float = true;
    values(&mut |item, value| {
        fits_float &= is_exact_as_float(&value);
        (shape, answered, end) = (shape_of(&value), answered + 1, item + 1);
        exact.retain(|it| it.encode(&value, &shape, &mut Vec::new()).is_ok());
        Ok(())
    })?;
    // With `until` no item fails, and those that were not needed have no row.
    let pads = catalog.work.max_failures > 0;
    let rows = if pads {
        catalog.numbers().end - catalog.numbers().start
    } else {
        answered
    };
    let dtype = dtype
        .or(exact
            .first()
            .copied()
            .filter(|_| answered == rows || !fits_float))
        .unwrap_or(Dtype::Float64);
    let ((kind, size), whole) = (dtype.layout(), [&[rows], &shape[..]].concat());
    let (order, lengths) = (if size == 1 { '|' } else { '<' }, shape_text(&whole));
    let header =
        format!("{{'descr': '{order}{kind}{size}', 'fortran_order': False, 'shape': {lengths}, }}");
    // The data starts at a multiple of 64 bytes.
    let length = (10 + header.len() + 1).next_multiple_of(64) - 10;
    file.write_all(b"\x93NUMPY\x01\x00")?;
    file.write_all(&(length as u16).to_le_bytes())?;
    writeln!(file, "{header:0$}", length - 1)?;

    let encode = |value: &Value, shape: &[u64], item| {
        let mut bytes = Vec::new();
        let invalid = |it| io::Error::other(format!("`{field}` of item {item} {it}"));
        dtype
            .encode(value, shape, &mut bytes)
            .map(|()| bytes)
            .map_err(invalid)
    };
    let gap = if kind == 'f' { Value::Null } else { 0.into() };
    let gap = encode(&gap, &[], 0)?.repeat(shape.iter().product::<u64>() as usize);
    let mut next = catalog.numbers().start;
    values(&mut |item, value| {
        if pads {
            (next..item).try_for_each(|_| file.write_all(&gap))?;
        }
        next = item + 1;
        file.write_all(&encode(&value, &shape, item)?)
    })?;
    if pads {
        (end..catalog.numbers().end).try_for_each(|_| file.write_all(&gap))?;
    }
    Ok(json!({"shape": whole, "dtype": dtype}))
}
