//! What can be wrong with `reduce`, `table` and `until`.

use std::collections::BTreeSet;

use hetmr_schemas::own::{Until, Work};
use hetmr_schemas::reduce::{Fold, Reducer, Reducers, parts};

use super::analysis::{NAME_BYTES_MAX, NAME_RULE, is_name};
use super::finish::{ITEMS, REACHED};
use super::table::Format;
use crate::Analysis;

/// Also adds to the result's fields those that are not keys of `reduce`.
pub(super) fn check(work: &Work, analysis: &mut Analysis) {
    check_fields(work, analysis);
    check_lists(work, analysis);
    check_files(work, analysis);
    if let Some(until) = &work.until {
        check_until(work, until, analysis);
    }
}

fn check_fields(work: &Work, analysis: &mut Analysis) {
    let mut keys = BTreeSet::new();
    for part in parts(&work.accumulated()) {
        let (field, key) = (part.field, format!("reduce.{}", part.field));
        let is_file = *part.reducer == Reducer::Word(Fold::Collect);
        let (problem, remedy) = match part.reducer {
            _ if !(1..=NAME_BYTES_MAX).contains(&field.len())
                || (is_file && !field.split('.').all(is_name)) =>
            {
                (
                    format!("{field:?} cannot name a field or its file"),
                    NAME_RULE,
                )
            }
            _ if !part.is_shared && !keys.insert(part.key.clone()) => {
                (format!("`{}` is ambiguous", part.key), "rename this field")
            }
            Reducer::Quantiles(it) if it.quantiles.iter().any(|it| it.as_f64() > Some(1.0)) => (
                "a quantile is from 0 to 1".into(),
                "write the median as `0.5`",
            ),
            _ => continue,
        };
        analysis.error(&key, &problem, remedy);
    }
}

fn check_lists(work: &Work, analysis: &mut Analysis) {
    for (field, reducers) in &work.reduce {
        let Reducers::Several(all) = reducers else {
            continue;
        };
        let (key, mut names) = (format!("reduce.{field}"), BTreeSet::new());
        if let Some(name) = all.iter().map(Reducer::name).find(|it| !names.insert(*it)) {
            analysis.error(&key, &format!("`{name}` is listed twice"), "remove one");
        }
        if !work.has_points() {
            (analysis.fields).extend(names.iter().map(|name| format!("{field}.{name}")));
        } else if all.iter().any(Reducer::writes_file) {
            let problem = "with both `each` and `items`, `collect` and `stack` cannot be in a list";
            analysis.error(&key, problem, "give the value under a second name too");
        }
    }
}

fn check_files(work: &Work, analysis: &mut Analysis) {
    let mut files = BTreeSet::new();
    // `example` is there if the name must have an extension that it lacks.
    let mut check = |key: &str, name: &str, example: Option<&str>| {
        if example.is_some() || !name.split('.').all(is_name) || name.len() > NAME_BYTES_MAX + 6 {
            let problem = format!("{name:.60?} cannot name this output file");
            analysis.error(key, &problem, example.unwrap_or(NAME_RULE));
        } else if !files.insert(name.to_owned()) {
            analysis.error(key, &format!("two outputs are called {name}"), "rename one");
        }
    };
    for part in parts(&work.reduce) {
        let key = format!("reduce.{}", part.field);
        match part.reducer {
            Reducer::Word(Fold::Collect) if part.field.split('.').all(is_name) => {
                check(&key, &format!("{}.jsonl", part.field), None);
            }
            Reducer::Stack(it) => {
                let example = "use a name such as `vectors.npy`";
                check(
                    &key,
                    &it.stack,
                    (!it.stack.ends_with(".npy")).then_some(example),
                );
            }
            _ => {}
        }
    }
    if let Some(name) = &work.table {
        let example = "use a name that ends in `.csv`, `.tsv` or `.jsonl`";
        check("table", name, Format::of(name).is_none().then_some(example));
    }
}

fn check_until(work: &Work, until: &Until, analysis: &mut Analysis) {
    if work.items.is_none() {
        let remedy = "set `items` to the most that it may take";
        analysis.error("until", "`until` needs `items`", remedy);
    }
    if work.max_failures > 0 {
        let remedy = "remove one: leaving out failed items would bias the estimate";
        analysis.error("until", "`until` excludes `max_failures`", remedy);
    }
    if until.stderr.is_empty() {
        let remedy = "name a field, as in `{stderr: {x: 0.005}}`";
        analysis.error("until", "`until` has no target", remedy);
    }
    for (field, target) in &until.stderr {
        let key = format!("until.stderr.{field}");
        if !work.reduce.contains_key(field) {
            let problem = format!("`{field}` is not a field of `reduce`");
            analysis.error(&key, &problem, &format!("add `{field}: [mean, stderr]`"));
        } else if target.as_f64() == Some(0.0) {
            let problem = "a standard error of zero cannot be reached";
            analysis.error(&key, problem, "use a small positive number");
        }
    }
    for name in [ITEMS, REACHED] {
        if work.reduce.contains_key(name) {
            let problem = format!("`until` adds a field `{name}` to the result");
            analysis.error(&format!("reduce.{name}"), &problem, "rename this field");
        }
        analysis.fields.push(name.into());
    }
}
