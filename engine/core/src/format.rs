//! Numbers, users' text and tables, as they are shown.

use console::measure_text_width;
pub use hetmr_kernels::text::shell_word;
use hetmr_schemas::journal::FailedSegment;
use hetmr_schemas::run::Fit;
use hetmr_schemas::written::Scalar;
use serde_json::Value;

/// A time to three figures or so, in the unit that suits it.
pub fn time(seconds: f64) -> String {
    let (unit, count) = match seconds {
        ..=0.0 => return "0 s".into(),
        ..1e-6 => ("ns", seconds * 1e9),
        ..1e-3 => ("µs", seconds * 1e6),
        ..1.0 => ("ms", seconds * 1e3),
        ..120.0 => ("s", seconds),
        ..7200.0 => ("min", seconds / 60.0),
        ..172_800.0 => ("h", seconds / 3600.0),
        ..63_115_200.0 => ("days", seconds / 86_400.0),
        _ => ("years", seconds / 31_557_600.0),
    };
    let decimals = usize::from(count < 99.95) + usize::from(count < 9.995);
    format!("{count:.decimals$} {unit}")
}

/// A fit, as the time for `n` segments.
pub fn formula(fit: Fit) -> String {
    format!("{} × n + {}", time(fit.a), time(fit.b))
}

/// How far `after` is from `before`, as in `+4.2%`; nothing if `before` is no measure.
pub fn relative(before: f64, after: f64) -> Option<String> {
    let change = (after / before - 1.0) * 100.0;
    (before > 0.0 && change.abs() < 1e9).then(|| format!("{change:+.1}%").replace('-', "−"))
}

/// `part` of `whole`, rounded down so that 100% means all.
pub fn percent(part: u64, whole: u64) -> String {
    let tenths = u128::from(part) * 1000 / u128::from(whole.max(1));
    format!("{}.{}%", tenths / 10, tenths % 10)
}

/// `count` and a noun that agrees with it.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Users' text with its control characters spelt out, so that it cannot steer a terminal.
pub fn printable(text: &str) -> String {
    let spelt = |c: char| {
        // The marks that turn the direction of text could make one name read as another.
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            c.escape_default().to_string()
        } else {
            c.into()
        }
    };
    text.chars().map(spelt).collect()
}

/// Several lines of users' text, each made printable.
pub fn printable_lines(text: &str) -> String {
    text.lines()
        .map(|line| printable(&line.replace('\t', "    ")))
        .collect::<Vec<_>>()
        .join("\n")
}

/// A value as JSON, or the start of a long one.
pub fn abridged(value: &Value) -> String {
    clipped(&value.to_string(), 200)
}

/// The value of the key at `path`, as a plan would have it: a whole node without the keys that have
/// their defaults, and items with quotes only around text.
pub fn as_written(path: &str, value: &Value) -> Value {
    let is_node = (path.strip_prefix("nodes.")).is_some_and(|name| !name.contains('.'));
    let has_items = ["list", "grid", "random"]
        .iter()
        .any(|key| path.contains(&format!("problem.each.{key}")));
    match value {
        Value::Object(keys) if is_node => {
            let defaults = serde_json::json!(hetmr_schemas::node::Node::default());
            let given = keys.iter().filter(|(key, it)| defaults[key] != **it);
            given.map(|(key, it)| (key, it.clone())).collect()
        }
        _ if has_items => typed_items(value),
        _ => value.clone(),
    }
}

fn typed_items(value: &Value) -> Value {
    match (serde_json::from_value::<Scalar>(value.clone()), value) {
        (Ok(scalar), Value::String(_) | Value::Object(_)) => scalar.value(),
        (_, Value::Array(items)) => items.iter().map(typed_items).collect(),
        (_, Value::Object(axes)) => (axes.iter().map(|(key, it)| (key, typed_items(it)))).collect(),
        _ => value.clone(),
    }
}

/// `text`, or its start and an ellipsis.
pub fn clipped(text: &str, chars_max: usize) -> String {
    match text.char_indices().nth(chars_max) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// The name of a field, after that of its stage if that has one.
pub fn qualified(stage: &str, field: &str) -> String {
    match stage {
        "" => field.into(),
        _ => format!("{stage}.{field}"),
    }
}

/// `text`, said of a stage if that has a name.
pub fn in_stage(stage: &str, text: &str) -> String {
    match stage {
        "" => text.into(),
        _ => format!("stage {stage}: {text}"),
    }
}

/// Which segment failed, where and how.
pub fn failed_segment(failed: &FailedSegment) -> String {
    let FailedSegment {
        segment,
        agent,
        node,
        reason,
        ..
    } = failed;
    let times = match failed.attempts {
        0 | 1 => String::new(),
        attempts => format!(" {attempts} times, last"),
    };
    let item = abridged(&failed.item);
    let text = format!(
        "segment {segment} (item {item}) failed{times} on {agent} of node {node}: {reason}"
    );
    in_stage(&failed.stage, &text)
}

/// A forecast: its range if that is wide, and otherwise its best guess.
pub fn estimate(seconds: f64, range: Option<[f64; 2]>) -> String {
    const WIDE_RATIO: f64 = 1.25;
    match range.filter(|[least, most]| *most > WIDE_RATIO * least) {
        Some([least, most]) => format!("{} to {}", time(least), time(most)),
        None => format!("about {}", time(seconds)),
    }
}

/// Rows in columns, of which the first `left` are aligned left and the others right.
pub fn table(rows: &[Vec<String>], left: usize) -> String {
    let rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| printable(cell)).collect())
        .collect();
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells
            .map(|cell| measure_text_width(cell))
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0))
        .map(width)
        .collect();
    let mut text = String::new();
    for row in &rows {
        let pad = |(column, cell): (usize, &String)| {
            let room = " ".repeat(widths[column] - measure_text_width(cell));
            if column < left {
                format!("{cell}{room}")
            } else {
                format!("{room}{cell}")
            }
        };
        text += row
            .iter()
            .enumerate()
            .map(pad)
            .collect::<Vec<_>>()
            .join("  ")
            .trim_end();
        text.push('\n');
    }
    text
}

/// A row of headings.
pub fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(String::from).into()
}

/// Such as "3 output files differ".
pub fn differing_outputs(count: usize) -> String {
    let verb = if count == 1 { "differs" } else { "differ" };
    format!("{} {verb}", counted(count as u64, "output file"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_take_the_unit_that_suits() {
        let shown = [0.0, 5.25e-6, 0.0421, 3.456, 600.0, 27_000.0, 1e6].map(time);
        assert_eq!(
            shown,
            [
                "0 s",
                "5.25 µs",
                "42.1 ms",
                "3.46 s",
                "10.0 min",
                "7.50 h",
                "11.6 days"
            ]
        );
        assert_eq!(percent(u64::MAX - 1, u64::MAX), "99.9%");
    }

    #[test]
    fn users_text_stays_text() {
        assert_eq!(printable("a\x1b[2J\nb"), r"a\u{1b}[2J\nb");
        assert_eq!(shell_word("it's $HOME"), r"'it'\''s $HOME'");
    }
}
