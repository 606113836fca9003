//! Times whole processes, ours and the baseline's in turn.

use std::path::Path;
use std::process::Command;

use hetmr_schemas::plan::Plan;
use hetmr_schemas::summary::Summary;
use serde_json::Value;

use super::{BenchOptions, Verdict, run_baseline, timed};
use crate::Error;
use crate::error::Exit;
use crate::format::{row, table, time};

pub(super) fn compare(plan: &Plan, options: &BenchOptions, hetmr: &Path) -> Result<Verdict, Error> {
    let expected = || plan.stages().flat_map(|stage| stage.expect);
    if expected().next().is_none() {
        let reason = "a benchmark checks its answer, so the plan needs `expect`";
        return Err(Error::Input(reason.into()));
    }
    let scratch = tempfile::tempdir()?;
    let (mut ours, mut theirs, mut wrongs, mut devices) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for round in 0..options.runs {
        let mut command = Command::new(hetmr);
        command
            .args(["run", "--json", "--out"])
            .arg(scratch.path().join(round.to_string()));
        command.args(
            options
                .overrides
                .sets
                .iter()
                .map(|set| format!("--set={set}")),
        );
        let (seconds, json) = timed(
            "hetmr run",
            command.arg("--").arg(&options.plan),
            Exit::Different as i32,
        )?;
        let summary: Summary = serde_json::from_str(&json).map_err(std::io::Error::from)?;
        ours.push(seconds);
        wrongs.extend(summary.mismatches);
        devices = summary
            .agents
            .into_iter()
            .map(|agent| agent.device)
            .collect();

        if let Some(line) = &options.baseline {
            let (seconds, output) = run_baseline(line)?;
            theirs.push(seconds);
            let missing = expected().filter(|(_, value)| !prints(&output, value));
            wrongs.extend(
                missing
                    .map(|(field, value)| format!("the baseline did not print {value} ({field})")),
            );
        }
    }
    if !wrongs.is_empty() {
        wrongs.sort();
        wrongs.dedup();
        return Ok((String::new(), wrongs));
    }
    let line = |name: &str, times: &[f64], on: String| {
        vec![name.into(), on, time(times[0]), time(median(times))]
    };
    let mut rows = vec![
        row(["", "", "first run", "median"]),
        line("hetmr", &ours, devices.join(" + ")),
    ];
    rows.extend(
        options
            .baseline
            .iter()
            .map(|baseline| line("baseline", &theirs, baseline.clone())),
    );
    let mut report = table(&rows, 2) + "Every answer is the expected one.\n";
    if !theirs.is_empty() {
        report += &format!(
            "hetmr is {:.2} × as fast.\n",
            median(&theirs) / median(&ours)
        );
    }
    Ok((report, wrongs))
}

/// Whether `value` stands in `output` as a number of its own, or an array's numbers in their order.
fn prints(output: &str, value: &Value) -> bool {
    let (is_array, value) = (value.is_array(), value.to_string());
    if is_array {
        let spaced = |text: &str| {
            let words = text.split(|c: char| !c.is_ascii_digit() && !".-".contains(c));
            let numbers = words.filter(|word| !word.is_empty());
            numbers.fold(" ".to_string(), |all, number| all + number + " ")
        };
        return spaced(output).contains(&spaced(&value));
    }
    let words = output.split(|c: char| !c.is_ascii_digit() && !".,".contains(c));
    words
        .map(|word| word.trim_matches(['.', ',']))
        .any(|word| word.replace(',', "") == value)
}

/// Of the warm runs, if there are any.
fn median(times: &[f64]) -> f64 {
    let mut warm = times[usize::from(times.len() > 1)..].to_vec();
    warm.sort_by(f64::total_cmp);
    f64::midpoint(warm[(warm.len() - 1) / 2], warm[warm.len() / 2])
}
