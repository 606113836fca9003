//! A sweep's best rows, and its ranked field against each axis.

use serde_json::Value;

use super::html::{self, Html, extent, html};
use crate::format::{clipped, counted};
use crate::schemas::reduce::Best;
use crate::schemas::run::RunRecord;
use crate::schemas::sweep::Sweep;

const SWEEPS_MAX: usize = 8;
const AXES_MAX: usize = 12;
const POINTS_MAX: usize = 1000;
const ROWS_MAX: usize = 10;
/// The plot's box, and the margins that hold its labels.
const SIZE: [f64; 2] = [220.0, 150.0];
const LEFT: f64 = 52.0;
const BOTTOM: f64 = 20.0;
const INSET: f64 = 8.0;
/// Positive numbers that differ by this factor get a logarithmic scale.
const LOG_RATIO_MIN: f64 = 100.0;

pub fn section(record: &RunRecord) -> Html {
    let sweeps =
        (record.stages.iter()).filter_map(|it| Some((&it.header.stage, it.sweep.as_ref()?)));
    let body = sweeps.take(SWEEPS_MAX).map(|(stage, sweep)| {
        let title = (!stage.is_empty()).then(|| html!("<h3>Stage {}</h3>", stage));
        let plots =
            (sweep.axes.iter().enumerate().take(AXES_MAX)).map(|(at, axis)| plot(sweep, at, axis));
        html!(
            "{}<p class='note'>{}</p>{}<div class='plots'>{}</div>",
            title,
            note(sweep),
            best_rows(sweep),
            Html::from_iter(plots)
        )
    });
    html::section("sweep", "Sweep", "", body.collect())
}

fn note(sweep: &Sweep) -> String {
    let (field, points) = (&sweep.field, counted(sweep.points, "point"));
    let ranking = match sweep.order {
        Some(Best::Min) => format!("The rows with the smallest {field} of {points}, and "),
        Some(Best::Max) => format!("The rows with the largest {field} of {points}, and "),
        None => format!("{points}: "),
    };
    let sample = match sweep.sample.len() as u64 {
        shown if shown < sweep.points => format!(", for a sample of {shown}"),
        _ => String::new(),
    };
    format!("{ranking}{field} against each axis{sample}.")
}

fn best_rows(sweep: &Sweep) -> Html {
    let Some(first) = sweep.best.first() else {
        return Html::default();
    };
    let rows = sweep.best.iter().take(ROWS_MAX).map(|row| {
        let cell = |name| html!("<td>{}</td>", row.get(name).map(label));
        html!("<tr>{}</tr>", Html::from_iter(first.keys().map(cell)))
    });
    let head = first
        .keys()
        .map(|name| html!("<th>{}</th>", clipped(name, 60)));
    html!(
        "<div class='rows'><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>",
        Html::from_iter(head),
        Html::from_iter(rows)
    )
}

/// A value as text, with a long float cut to four digits.
fn label(value: &Value) -> String {
    match (
        value,
        value
            .as_f64()
            .filter(|_| value.is_f64() && value.to_string().len() > 7),
    ) {
        (Value::String(text), _) => clipped(text, 60),
        (_, Some(number)) if (1e-2..1e4).contains(&number.abs()) => {
            format!("{number:.*}", (3.0 - number.abs().log10().floor()) as usize)
        }
        (_, Some(number)) => format!("{number:.2e}"),
        (other, None) => clipped(&other.to_string(), 60),
    }
}

/// Where values lie along one side of a plot.
struct Scale<'a> {
    /// The distinct values: sorted if they are numbers, and else in the order of their items.
    values: Vec<&'a Value>,
    is_numeric: bool,
    is_log: bool,
}

impl<'a> Scale<'a> {
    fn new(all: impl Iterator<Item = &'a Value>) -> Self {
        let mut seen = std::collections::BTreeSet::new();
        let mut values = Vec::from_iter(all.filter(|value| seen.insert(value.to_string())));
        let is_numeric = values.iter().all(|value| number(value).is_some());
        if is_numeric {
            values.sort_by(|x, y| {
                number(x)
                    .unwrap_or(0.0)
                    .total_cmp(&number(y).unwrap_or(0.0))
            });
        }
        let ends = values
            .first()
            .and_then(|it| number(it))
            .zip(values.last().and_then(|it| number(it)));
        let is_log =
            is_numeric && ends.is_some_and(|(low, high)| low > 0.0 && high / low >= LOG_RATIO_MIN);
        Self {
            values,
            is_numeric,
            is_log,
        }
    }

    /// From 0 to 1.
    fn place(&self, value: &Value) -> f64 {
        let along = |value: &Value| match number(value).filter(|_| self.is_numeric) {
            Some(number) if self.is_log => number.ln(),
            Some(number) => number,
            None => self.values.iter().position(|it| *it == value).unwrap_or(0) as f64,
        };
        match &self.values[..] {
            [first, .., last] => {
                extent(along(value) - along(first), along(last) - along(first)) / 100.0
            }
            _ => 0.5,
        }
    }

    /// The values that get a label: the ends, and the middle one of three.
    fn ticks(&self) -> Vec<(&'static str, &'a Value)> {
        match self.values[..] {
            [only] => vec![("middle", only)],
            [first, middle, last] if (0.35..0.65).contains(&self.place(middle)) => {
                vec![("first", first), ("middle", middle), ("last", last)]
            }
            [first, .., last] => vec![("first", first), ("last", last)],
            [] => Vec::new(),
        }
    }
}

/// The cells of a CSV file are text.
fn number(value: &Value) -> Option<f64> {
    (value.as_f64().or_else(|| value.as_str()?.parse().ok())).filter(|it| it.is_finite())
}

fn plot(sweep: &Sweep, at: usize, axis: &str) -> Html {
    let best = sweep
        .best
        .first()
        .and_then(|row| row.get(axis).zip(row.get(&sweep.field)));
    let sample = sweep
        .sample
        .iter()
        .take(POINTS_MAX)
        .filter_map(|it| it.get(at).zip(it.last()));
    let points = Vec::from_iter(sample.map(|it| ("", it)).chain(best.map(|it| ("best", it))));
    let across = Scale::new(points.iter().map(|(_, point)| point.0));
    let up = Scale::new(points.iter().map(|(_, point)| point.1));
    let (right, floor) = (SIZE[0] - INSET, SIZE[1] - BOTTOM);
    let x = |value| LEFT + INSET + (right - LEFT - INSET) * across.place(value);
    let y = |value| floor - INSET - (floor - 2.0 * INSET) * up.place(value);

    let mut shapes = html!(
        "<path class='frame' d='M{} 0V{}H{}'/>",
        LEFT,
        floor,
        SIZE[0]
    );
    for (class, value) in across.ticks() {
        let text = clipped(&label(value), if across.values.len() == 3 { 8 } else { 12 });
        shapes += html!(
            "<text class='{}' x='{:.1}' y='{}' dy='15'>{}</text>",
            class,
            x(value),
            floor,
            text
        );
    }
    for (_, value) in up.ticks() {
        let text = clipped(&label(value), 8);
        shapes += html!(
            "<text x='{}' y='{:.1}' dy='4'>{}</text>",
            LEFT - 4.0,
            y(value),
            text
        );
    }
    for (class, (across, up)) in &points {
        shapes += html!(
            "<circle class='{}' cx='{:.1}' cy='{:.1}' r='3'/>",
            class,
            x(across),
            y(up)
        );
    }
    let scales = match (across.is_log, up.is_log) {
        (true, true) => "both scales are logarithmic".into(),
        (true, false) => format!("{} is logarithmic", clipped(axis, 30)),
        (false, true) => format!("{} is logarithmic", clipped(&sweep.field, 30)),
        (false, false) => "\u{a0}".into(),
    };
    let title = clipped(&format!("{} by {axis}", sweep.field), 80);
    html!(
        "<figure><figcaption>{0}<small>{1}</small></figcaption>\
        <svg viewBox='0 0 {2} {3}' role='img' aria-label='{0}'>{4}</svg></figure>\n",
        title,
        scales,
        SIZE[0],
        SIZE[1],
        shapes
    )
}
