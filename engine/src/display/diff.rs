//! A comparison, for a terminal or a pull request. The JSON has whatever is cut here.

use std::collections::BTreeSet;

use crate::schemas::diff::{AgentFacts, Change, Class, Diff, Names, Pair, RunFacts, Runs};
use console::Color;
use serde_json::Value;

use super::layout::{self, Block, Cell};
use crate::format::{
    as_written, clipped, counted, differing_outputs, formula, in_stage, percent, relative, time,
};

/// These keep a comment well within what a pull request takes.
const ROWS_MAX: usize = 100;
const NAMES_MAX: usize = 12;
const CHARS_MAX: usize = 44;
/// How much of a long value is shown before the place where it differs.
const CONTEXT_CHARS: usize = 12;

type Row = Vec<Cell>;

pub fn text(diff: &Diff) -> String {
    layout::text(&blocks(diff))
}

pub fn markdown(diff: &Diff) -> String {
    layout::markdown(&blocks(diff))
}

fn blocks(diff: &Diff) -> Vec<Block> {
    let Pair { before, after } = diff.sides.map(|side| Cell::theirs(side));
    let mut blocks = vec![
        verdict(diff),
        Block::Line(vec![before, Cell::ours("→"), after]),
    ];
    let rows = diff.changes.iter().flat_map(change).collect();
    blocks.extend(table(&["class", "key", "before", "after"], rows));
    blocks.extend(listed("Tasks", ["gained", "lost", "changed"], &diff.tasks));
    if diff.predicted_seconds != Pair::default() {
        let Pair { before, after } = times(diff.predicted_seconds, "unknown");
        let line = format!("Predicted time, without start-up: {before} → {after}");
        blocks.push(Block::Line(vec![Cell::ours(line)]));
    }
    let reuse = |it| {
        Block::Line(vec![
            Cell::ours("Cache:"),
            Cell::theirs(&super::outline::reuse(it)),
        ])
    };
    blocks.extend(diff.cache.iter().take(NAMES_MAX).map(reuse));
    blocks.extend(diff.runs.iter().flat_map(runs));
    let notice = |text: &String| Block::Line(vec![Cell::ours("Notice:"), Cell::theirs(text)]);
    blocks.extend(diff.notices.iter().take(NAMES_MAX).map(notice));
    blocks
}

fn verdict(diff: &Diff) -> Block {
    let has = |class| diff.changes.iter().any(|change| change.class == class);
    let same_answer = diff.runs.as_ref().and_then(|runs| runs.same_answer);
    let outputs = diff.runs.as_ref().map_or(0, |runs| runs.outputs.len());
    if same_answer == Some(true) && outputs > 0 {
        let problem = if diff.same_result {
            "is the same, but"
        } else {
            "has changed, and"
        };
        return Block::Title(
            format!("The problem {problem} {}", differing_outputs(outputs)),
            Color::Red,
        );
    }
    let (verdict, colour) = match (has(Class::Schedule), has(Class::Check)) {
        _ if !diff.same_result => ("The answer can change", Color::Red),
        _ if same_answer == Some(false) => (
            "The problem is the same, but the answers differ",
            Color::Red,
        ),
        (true, true) => ("Only the schedule and the checks change", Color::Yellow),
        (true, false) => ("Only the schedule changes", Color::Yellow),
        (false, true) => ("Only the checks change", Color::Cyan),
        (false, false) => ("No change", Color::Green),
    };
    let outcome = match (same_answer, diff.same_result) {
        (Some(true), _) => "; the answers agree",
        (Some(false), false) => ", and it did",
        _ => "",
    };
    Block::Title(format!("{verdict}{outcome}"), colour)
}

/// A change's row, and one for each of its files.
fn change(change: &Change) -> Vec<Row> {
    let colour = match change.class {
        Class::Result => Color::Red,
        Class::Schedule => Color::Yellow,
        Class::Check => Color::Cyan,
    };
    let class = Cell::ours(change.class.to_string()).coloured(colour);
    let [before, after] = [&change.before, &change.after].map(|it| as_written(&change.path, it));
    let [before, after] = differing_parts(&change.path, &before, &after);
    let mut rows = vec![vec![class, name(&change.path), before, after]];
    for files in change.files.iter() {
        let Names {
            added,
            removed,
            changed,
        } = files;
        for (names, word) in [(changed, "changed"), (added, "added"), (removed, "removed")] {
            let row = |name| vec![Cell::default(), name, Cell::default(), Cell::ours(word)];
            rows.extend(some_of(names).into_iter().map(row));
        }
    }
    rows
}

/// Two values, cut down to where they differ.
fn differing_parts(path: &str, before: &Value, after: &Value) -> [Cell; 2] {
    let spelt = |value: &Value| -> Vec<char> {
        let is_word = |text: &str| {
            let is_plain = |c: char| c.is_alphanumeric() || "_-./:@".contains(c);
            // Text that would pass for the other value keeps its quotes.
            let is_twin =
                |other: &Value| serde_json::from_str(text).is_ok_and(|v: Value| v == *other);
            !text.is_empty() && text.chars().all(is_plain) && !is_twin(before) && !is_twin(after)
        };
        match value.as_str().filter(|text| is_word(text)) {
            // An input's hash, which twelve digits tell from another.
            Some(hash) if path.ends_with(']') => hash
                .chars()
                .take(hash.find(':').unwrap_or(0) + 13)
                .collect(),
            Some(word) => word.chars().collect(),
            None => value.to_string().chars().collect(),
        }
    };
    let texts = [before, after].map(spelt);
    let common = (texts[0].iter().zip(&texts[1]))
        .take_while(|(x, y)| x == y)
        .count();
    let skipped = match texts.iter().any(|text| text.len() > CHARS_MAX) {
        true => common.saturating_sub(CONTEXT_CHARS),
        false => 0,
    };
    [
        (before, &texts[0], Color::Red),
        (after, &texts[1], Color::Green),
    ]
    .map(|(value, text, colour)| {
        let mut shown = String::from(if skipped > 0 { "…" } else { "" });
        shown.extend(text.iter().skip(skipped).take(CHARS_MAX));
        shown.extend((text.len() > skipped + CHARS_MAX).then_some('…'));
        match value {
            Value::Null => Cell::ours("absent"),
            _ => Cell::theirs(&shown).coloured(colour),
        }
    })
}

fn runs(runs: &Runs) -> Vec<Block> {
    let field = |field: &crate::schemas::diff::FieldChange| {
        let [before, after] = differing_parts("", &field.before, &field.after);
        let tolerated = Cell::ours(if field.tolerated { "yes" } else { "no" });
        vec![name(&field.path), before, after, tolerated]
    };
    let fields = runs.results.iter().map(field).collect();
    let mut blocks = table(&["field", "before", "after", "within tolerance"], fields);
    blocks.extend(listed(
        "Outputs",
        ["added", "removed", "changed"],
        &runs.outputs,
    ));

    let both = Pair {
        before: &runs.before,
        after: &runs.after,
    };
    let ours = |what: &str, Pair { before, after }: Pair<String>| {
        vec![Cell::ours(what), Cell::ours(before), Cell::ours(after)]
    };
    let theirs = |what: &str, of: fn(&RunFacts) -> String| {
        vec![
            Cell::ours(what),
            name(&of(&runs.before)),
            name(&of(&runs.after)),
        ]
    };
    let facts = vec![
        ours("status", both.map(|run| run.status.to_string())),
        ours(
            "segments",
            both.map(|run| format!("{} of {}", run.segments_done, run.segments)),
        ),
        theirs("digest", |run| {
            run.digest
                .iter()
                .flat_map(|hash| hash.chars().take(12))
                .collect()
        }),
        theirs("hetmr", |run| run.hetmr.clone()),
        ours("time", times(both.map(|run| Some(run.wall_seconds)), "")),
        ours(
            "predicted",
            times(both.map(|run| run.predicted_seconds), "none"),
        ),
    ];
    blocks.extend(table(&["run", "before", "after"], facts));
    let names = BTreeSet::from_iter(runs.before.agents.keys().chain(runs.after.agents.keys()));
    let rows = names.into_iter().flat_map(|name| agent(name, both));
    blocks.extend(table(&["agent", "in", "before", "after"], rows.collect()));
    blocks
}

fn agent(agent: &str, runs: Pair<&RunFacts>) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut add = |what: Cell, of: &dyn Fn(&RunFacts, &AgentFacts) -> Option<Cell>| {
        let Pair { before, after } = runs.map(|run| of(run, run.agents.get(agent)?));
        if before.is_some() || after.is_some() {
            let first = if rows.is_empty() {
                name(agent)
            } else {
                Cell::default()
            };
            let [before, after] = [before, after].map(|cell| cell.unwrap_or(Cell::ours("absent")));
            rows.push(vec![first, what, before, after]);
        }
    };
    add(Cell::ours("device"), &|_, facts| {
        Some(name(&facts.device.to_string()))
    });
    add(Cell::ours("driver"), &|_, facts| {
        facts.device.driver().map(name)
    });
    let fitted = [runs.before, runs.after]
        .into_iter()
        .filter_map(|run| run.agents.get(agent));
    for stage in BTreeSet::from_iter(fitted.flat_map(|facts| facts.fits.keys())) {
        let what = match &**stage {
            "" => Cell::ours("fit"),
            _ => name(&in_stage(stage, "fit")),
        };
        add(what, &|_, facts| {
            Some(Cell::ours(formula(*facts.fits.get(stage)?)))
        });
    }
    add(Cell::ours("share"), &|run, facts| {
        let (share, busy) = (
            percent(facts.segments, run.segments),
            time(facts.busy_seconds),
        );
        Some(Cell::ours(format!("{share}, in {busy}")))
    });
    rows
}

/// Two times, the second with how far it is from the first.
fn times(seconds: Pair<Option<f64>>, lacking: &str) -> Pair<String> {
    let mut shown = seconds.map(|seconds| seconds.map_or(lacking.into(), time));
    let both = seconds.before.zip(seconds.after).filter(|(x, y)| x != y);
    if let Some(change) = both.and_then(|(before, after)| relative(before, after)) {
        shown.after += &format!(" ({change})");
    }
    shown
}

/// A line for each of the three lists that has a name in it.
fn listed(what: &str, verbs: [&str; 3], names: &Names) -> Vec<Block> {
    let lists = [&names.added, &names.removed, &names.changed]
        .into_iter()
        .zip(verbs);
    let line = |(names, verb): (&Vec<String>, &str)| {
        Block::Line([vec![Cell::ours(format!("{what} {verb}:"))], some_of(names)].concat())
    };
    lists
        .filter(|(names, _)| !names.is_empty())
        .map(line)
        .collect()
}

fn some_of(names: &[String]) -> Vec<Cell> {
    let mut cells: Vec<_> = names
        .iter()
        .take(NAMES_MAX)
        .map(|text| name(text))
        .collect();
    let more = names.len() - cells.len();
    cells.extend((more > 0).then(|| Cell::ours(format!("and {more} more"))));
    cells
}

fn name(text: &str) -> Cell {
    Cell::theirs(&clipped(text, 3 * CHARS_MAX))
}

fn table(headings: &'static [&'static str], mut rows: Vec<Row>) -> Vec<Block> {
    let more = rows.len().saturating_sub(ROWS_MAX) as u64;
    rows.truncate(ROWS_MAX);
    let mut blocks = Vec::from_iter((!rows.is_empty()).then_some(Block::Table(headings, rows)));
    blocks.extend((more > 0).then(|| {
        let line = format!("The JSON format has {}.", counted(more, "more row"));
        Block::Line(vec![Cell::ours(line)])
    }));
    blocks
}
