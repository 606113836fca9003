//! Picks what the report shows of a sweep from the rows of its table.

use hetmr_schemas::reduce::{Best, Reducer, parts};
use hetmr_schemas::sweep::Sweep;
use serde_json::Value;

use super::{Catalog, Record, table};
use crate::Total;

const SAMPLE_MAX: u64 = 500;
const AXES_MAX: usize = 12;
const BEST_MAX: usize = 10;
/// The most columns of a best row, and the most characters of a value.
const COLUMNS_MAX: usize = 24;
const CHARS_MAX: usize = 60;

/// Nothing unless the items have named values, and their rows have a number.
pub fn sweep(catalog: &Catalog, total: &Total) -> Option<Sweep> {
    let axes = catalog.columns().into_iter().take(AXES_MAX);
    let axes = Vec::from_iter(axes.map(String::from));
    let is_by_point = table::is_by_point(catalog);
    if axes.is_empty() || !(catalog.keeps_records || is_by_point) {
        return None;
    }
    let ranking = parts(&catalog.work.reduce).find_map(|part| match part.reducer {
        Reducer::Top(top) if !is_by_point => Some((top.by.clone(), top.order)),
        _ => None,
    });
    let (mut field, order) = ranking.unzip();
    let rows = match is_by_point {
        true => catalog.points(),
        false => catalog.numbers().end,
    };
    let (mut points, mut sample, mut best) = (0, Vec::new(), Vec::<(f64, Record)>::new());
    let visited = table::each_line(catalog, total, &mut |line| {
        let is_measured = |(name, value): &(&String, &Value)| {
            let is_count = catalog.work.until.is_some() && *name == super::finish::ITEMS;
            value.is_number() && !line.item.contains_key(*name) && !is_count
        };
        if field.is_none() {
            field = line.fields.iter().find(is_measured).map(|it| it.0.clone());
        }
        let Some(value) = field.as_ref().and_then(|it| line.fields.get(it)?.as_f64()) else {
            return Ok(());
        };
        // Scattered, since every nth point of a grid would miss values of its fastest axis.
        if hetmr_schemas::order::mix(points) % rows < SAMPLE_MAX {
            let place = axes.iter().map(|axis| brief(&line.item[axis]));
            sample.push(place.chain([value.into()]).collect());
        }
        points += 1;
        let rank = if order == Some(Best::Max) {
            -value
        } else {
            value
        };
        let place = best.partition_point(|(other, _)| *other <= rank);
        if order.is_some() && place < BEST_MAX {
            let cells = line.item.iter().chain(&line.fields).take(COLUMNS_MAX);
            best.insert(
                place,
                (
                    rank,
                    cells.map(|(name, it)| (name.clone(), brief(it))).collect(),
                ),
            );
            best.truncate(BEST_MAX);
        }
        Ok(())
    });
    Some(Sweep {
        field: field.filter(|_| visited.is_ok() && points > 0)?,
        best: best.into_iter().map(|(_, row)| row).collect(),
        order,
        axes,
        points,
        sample,
    })
}

/// A number, or short text.
fn brief(value: &Value) -> Value {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Array(_) | Value::Object(_) => value.to_string(),
        other => return other.clone(),
    };
    match text.char_indices().nth(CHARS_MAX) {
        Some((at, _)) => format!("{}…", &text[..at]).into(),
        None => text.into(),
    }
}
