//! How often the forecast's range holds the truth, and how wide it is.

use super::study::quantile;
use super::world::Outcome;
use crate::format::{row, table};

/// The part of `runs` whose range held the truth, so many quarters in. No forecast is a miss.
pub(super) fn held(runs: &[&Outcome], quarters: usize) -> f64 {
    let holds = |run: &&&Outcome| {
        (run.quarters[quarters - 1])
            .is_some_and(|it| (it.earliest_seconds..=it.latest_seconds).contains(&run.seconds))
    };
    runs.iter().filter(holds).count() as f64 / runs.len() as f64
}

pub(super) fn report(groups: &[(&str, Vec<&Outcome>)]) -> String {
    let title = "the forecast's range, over the whole time";
    let mut rows = vec![row([
        title,
        "holds",
        "median width",
        "9 in 10",
        "median error",
    ])];
    for (name, runs) in groups {
        for quarters in 1..=3 {
            let told = runs
                .iter()
                .filter_map(|run| Some((run.quarters[quarters - 1]?, run.seconds)));
            let widths =
                (told.clone()).map(|(it, all)| (it.latest_seconds - it.earliest_seconds) / all);
            let errors = told.map(|(it, all)| (it.finish_seconds / all - 1.0).abs());
            let parts = [
                held(runs, quarters),
                quantile(widths.clone(), 0.5),
                quantile(widths, 0.9),
                quantile(errors, 0.5),
            ];
            let cells = parts.map(|part| format!("{:.0}%", 100.0 * part));
            rows.push([&[format!("{name}, at {quarters}/4")][..], &cells].concat());
        }
    }
    table(&rows, 1)
}
