//! The items of `each.table`: the rows of a CSV, TSV or JSON Lines file.

use std::collections::BTreeSet;
use std::path::Path;

use csv::{ReaderBuilder, StringRecord};
use hetmr_schemas::bfs::Separator;
use hetmr_schemas::own::{Each, LISTED_MAX};
use hetmr_schemas::written::Scalar;
use serde_json::{Map, Value};

use crate::{Error, text};

const SEPARATORS: [(Separator, u8); 4] = [
    (Separator::Comma, b','),
    (Separator::Semicolon, b';'),
    (Separator::Tab, b'\t'),
    (Separator::Pipe, b'|'),
];
const COLUMNS_MAX: usize = 10_000;
/// A last line that no file has. The parser reads it into the last cell if a quote is left open.
const END: &str = "\0";
const SPACE_BEFORE_QUOTE: &str =
    "a quote must come right after its separator; remove the space before it";
const NAME_THEM: &str = "or name the columns with `columns: [...]`";

#[derive(Default)]
pub(super) struct Table {
    /// In the file's order.
    pub columns: Vec<String>,
    /// Every cell, row by row.
    cells: StringRecord,
    /// Whether each cell is JSON, and not plain text.
    is_json: bool,
}

/// What is wrong with a file, and in which line.
type Mistake = (usize, String);

impl Table {
    /// `name` is what the plan calls the file.
    pub fn read(name: &str, path: &Path, each: &Each) -> Result<Self, Error> {
        let bytes = std::fs::read(path)
            .map_err(|error| Error::Input(format!("cannot read the table {name}: {error}")))?;
        Self::parse(name, &bytes, each).map_err(|(line, problem)| Error::Key {
            key: "each.table".into(),
            problem: format!("{name}:{line}: {problem}"),
        })
    }

    fn parse(name: &str, bytes: &[u8], each: &Each) -> Result<Self, Mistake> {
        let mut text = text::decode(bytes);
        let is_utf8 = str::from_utf8(bytes).is_ok();
        let is_stray = |it: char| it == '\0' || (it == char::REPLACEMENT_CHARACTER && !is_utf8);
        if let Some(at) = text.find(is_stray) {
            let problem = "this is not UTF-8 text; save the table as \"CSV UTF-8\"";
            return Err((line_at(&text, at), problem.into()));
        }
        // Skipped lines are left blank, so that the others keep their numbers.
        let skipped = (text.split_inclusive('\n')).take(each.skip.unwrap_or(0) as usize);
        let (lines, length) = skipped.fold((0, 0), |(n, at), line| (n + 1, at + line.len()));
        text.replace_range(..length, &"\n".repeat(lines));
        let extension = Path::new(name).extension().unwrap_or_default();
        let table = match extension.to_ascii_lowercase().to_str() {
            Some("jsonl" | "ndjson" | "json") => Self::of_json_lines(&text)?,
            extension => {
                text += &format!("\n{END}");
                let separator = match (each.separator, extension) {
                    (Some(Separator::Space), _) => {
                        text = text.replace('\t', " ");
                        b' '
                    }
                    (Some(given), _) => SEPARATORS
                        .iter()
                        .find(|it| it.0 == given)
                        .map_or(0, |it| it.1),
                    (None, Some("tsv")) if text.contains('\t') => b'\t',
                    (None, _) => separator(&text)?,
                };
                Self::of_delimited(&text, separator, each.columns.as_deref())?
            }
        };
        match table.count() {
            0 => Err((lines + 1, "the table has no rows of data".into())),
            _ => Ok(table),
        }
    }

    fn of_delimited(text: &str, separator: u8, given: Option<&[String]>) -> Result<Self, Mistake> {
        let mut rows = records(text, separator);
        let (start, header) = match given {
            Some(names) => (0, StringRecord::from(names)),
            None => rows.next().transpose()?.unwrap_or_default(),
        };
        let mut names: Vec<_> = header.iter().map(str::trim).collect();
        // Spreadsheets save columns that were once used.
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let (first, width) = (line_at(text, start), names.len());
        let or_title = format!("if line {first} is a title, add `skip: {first}`");
        let named_by = match given {
            Some(_) => "`columns` has".into(),
            None => format!("the header in line {first} has"),
        };
        if given.is_none() {
            // `#id,dose` is a header.
            let is_remark = |line: &str| {
                line.starts_with("# ") || line.trim() == "#" || line.starts_with("sep=")
            };
            let remarks = text[start..].lines().take_while(|it| is_remark(it)).count();
            if remarks > 0 {
                let last = first + remarks - 1;
                return Err((
                    first,
                    format!(
                        "this line may be a comment or the header; drop it with `skip: {last}`, and if it is the header, also name the columns with `columns: [...]`"
                    ),
                ));
            }
            check_header(&names).map_err(|it| (first, it.replace("SKIP", &first.to_string())))?;
        }
        // A header like `a, b` shows that spaces around separators are only for the eye.
        let is_padded = header.iter().skip(1).any(|name| name.starts_with(' '));
        let is_quoted_after_space =
            |cell: &str| cell.starts_with(' ') && cell.trim_start().starts_with('"');
        if header.iter().any(is_quoted_after_space) {
            return Err((first, SPACE_BEFORE_QUOTE.into()));
        }
        let mut table = Self {
            columns: names.iter().map(|&name| name.into()).collect(),
            ..Self::default()
        };
        for row in rows {
            let (start, row) = row?;
            let is_extra = |(at, cell): (usize, &str)| at >= width && !cell.trim().is_empty();
            let is_header = row
                .iter()
                .map(str::trim)
                .take(width)
                .eq(names.iter().copied());
            let problem = if is_padded && row.iter().any(is_quoted_after_space) {
                SPACE_BEFORE_QUOTE.into()
            } else if row.len() < width || row.iter().enumerate().any(is_extra) {
                let remedy = match given.is_none() && table.cells.is_empty() {
                    true => &or_title,
                    false => "fix the row, or put a cell that contains the separator in quotes",
                };
                let cells = if row.len() == 1 { "cell" } else { "cells" };
                format!(
                    "this row has {} {cells}, but {named_by} {width}; {remedy}",
                    row.len()
                )
            } else if is_header && (width > 1 || given.is_some()) {
                "this row repeats the column names; remove it, or drop it with `skip`".into()
            } else if table.count() == LISTED_MAX {
                format!("the table has more than {LISTED_MAX} rows, which is the limit")
            } else {
                let cells = row.iter().take(width);
                (table.cells).extend(cells.map(|cell| if is_padded { cell.trim() } else { cell }));
                continue;
            };
            return Err((line_at(text, start), problem));
        }
        Ok(table)
    }

    fn of_json_lines(text: &str) -> Result<Self, Mistake> {
        let mut table = Self {
            is_json: true,
            ..Self::default()
        };
        for (line, number) in text.lines().zip(1..).filter(|it| !it.0.trim().is_empty()) {
            let mistake = |problem: String| (number, problem);
            let row: Map<String, Value> = serde_json::from_str(line).map_err(|error| {
                let column = error.column();
                mistake(format!("this line is not a JSON object (at column {column}); write one object on each line, or drop a title with `skip`"))
            })?;
            if table.columns.is_empty() {
                table.columns = row.keys().cloned().collect();
            }
            let is_known = |key: &&String| row.contains_key(*key) && table.columns.contains(key);
            if let Some(key) = table
                .columns
                .iter()
                .chain(row.keys())
                .find(|it| !is_known(it))
            {
                return Err(mistake(format!(
                    "only one of this row and the first has `{key:.60}`; give every row the same keys, with null where there is no value"
                )));
            } else if !(1..=COLUMNS_MAX).contains(&row.len()) {
                return Err(mistake(format!(
                    "a row must have from 1 to {COLUMNS_MAX} keys"
                )));
            }
            (table.cells).extend(table.columns.iter().map(|name| row[name].to_string()));
        }
        Ok(table)
    }

    pub fn count(&self) -> u64 {
        (self.cells.len() / self.columns.len().max(1)) as u64
    }

    /// A notice if the header may be a row of data, or the first row the real header.
    pub fn doubt(&self) -> Option<String> {
        let (width, is_number) = (self.columns.len(), |cell: &str| {
            cell.trim().parse::<f64>().is_ok()
        });
        let rows = 1..self.count().min(100) as usize;
        let is_numeric = |&at: &usize| {
            rows.clone()
                .all(|row| is_number(&self.cells[row * width + at]))
        };
        if self.is_json || rows.is_empty() {
            return None;
        }
        let is_word = |cell: &str| !is_number(cell) && !cell.trim().is_empty();
        let may_be_header = self.cells.iter().take(width).all(is_word);
        (0..width).filter(is_numeric).find_map(|at| match (&self.columns[at], &self.cells[at]) {
            (name, _) if is_number(name) => Some(format!(
                "the table has a column of numbers called `{name:.60}`; if it has no header, add one, {NAME_THEM}"
            )),
            (_, first) if may_be_header => Some(format!(
                "the table's first row has `{first:.60}` above a column of numbers; if that row is the header, drop the title with `skip`"
            )),
            _ => None,
        })
    }

    /// The cells of a row, with their columns' names.
    pub fn row(&self, index: usize) -> impl Iterator<Item = (&str, Scalar)> {
        let first = index * self.columns.len();
        self.columns.iter().zip(first..).map(|(name, at)| {
            let text = self.cells.get(at).unwrap_or_default();
            let cell = match self.is_json {
                true => Scalar::of_value(&serde_json::from_str(text).unwrap_or_default()),
                false => Scalar::quoted(text),
            };
            (&**name, cell)
        })
    }
}

/// The error has `SKIP` for the header's line.
fn check_header(names: &[&str]) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    let problem = if names.len() > COLUMNS_MAX {
        return Err(format!(
            "the table has more than {COLUMNS_MAX} columns, which is the limit"
        ));
    } else if let Some(at) = names.iter().position(|name| name.is_empty()) {
        format!("column {} has no name", at + 1)
    } else if !names.is_empty() && names.iter().all(|name| name.parse::<f64>().is_ok()) {
        return Err(format!(
            "this line has numbers, and a header is needed; add one, {NAME_THEM}"
        ));
    } else if let Some(name) = names.iter().find(|name| !seen.insert(**name)) {
        format!("the column `{name:.60}` is repeated")
    } else if names.contains(&"out") {
        "the column `out` would hide the placeholder `{out}`".into()
    } else {
        return Ok(());
    };
    Err(format!(
        "{problem}; fix the header, {NAME_THEM} and `skip: SKIP`"
    ))
}

/// The rows that are not empty, each with the byte at which it starts.
fn records(
    text: &str,
    separator: u8,
) -> impl Iterator<Item = Result<(usize, StringRecord), Mistake>> {
    let mut builder = ReaderBuilder::new();
    builder
        .delimiter(separator)
        .has_headers(false)
        .flexible(true);
    let rows = builder.from_reader(text.as_bytes()).into_records();
    // Text that is UTF-8 already, in memory, gives no error.
    rows.flatten().filter_map(move |mut row| {
        let before = row.position().map_or(0, |it| it.byte() as usize);
        let start = text.len() - text[before..].trim_start_matches('\n').len();
        if separator == b' ' {
            row = row.iter().filter(|cell| !cell.is_empty()).collect();
        }
        match row.as_slice().trim() {
            "" | END => None,
            all if all.ends_with(END) => Some(Err((
                line_at(text, start),
                "a quote in this row is never closed".into(),
            ))),
            _ if row.as_slice().contains('\n') && has_stray_quote(&text[start..], &row) => {
                Some(Err((
                    line_at(text, start),
                    "a quote in this row is not closed before the next quoted cell".into(),
                )))
            }
            _ => Some(Ok((start, row))),
        }
    })
}

/// Whether a cell of several lines continues after its closing quote, which the parser allows. The
/// row is at the start of `text`.
fn has_stray_quote(text: &str, row: &StringRecord) -> bool {
    let mut rest = text;
    row.iter().filter(|cell| cell.contains('\n')).any(|cell| {
        let written = format!("\"{}\"", cell.replace('"', "\"\""));
        (rest.split_once(&written).map(|(_, after)| rest = after)).is_none()
    })
}

/// The one separator that splits the first rows.
fn separator(text: &str) -> Result<u8, Mistake> {
    let widths = |byte| {
        let rows = records(text, byte).take(100).flatten();
        Vec::from_iter(rows.map(|(start, row)| (start, row.len())))
    };
    let tried = SEPARATORS.map(|(separator, byte)| (separator, byte, widths(byte)));
    let splits = |at: usize| {
        let split = (tried.iter()).filter(move |it| it.2.get(at).is_some_and(|row| row.1 > 1));
        Vec::from_iter(split)
    };
    let mut found = splits(0);
    let is_even = |widths: &[(usize, usize)]| widths.iter().all(|row| row.1 == widths[0].1);
    if found.iter().any(|it| is_even(&it.2)) {
        found.retain(|it| is_even(&it.2));
    }
    match &found[..] {
        [only] => Ok(only.1),
        // Under a title, the next row shows it, and is then reported as too wide.
        [] => Ok(splits(1).first().map_or(b',', |it| it.1)),
        [first, second, ..] => {
            let (one, other) = (first.0.name(), second.0.name());
            let problem = format!(
                "the separator is ambiguous; add `separator: {one}` or `separator: {other}`, or drop a title with `skip`"
            );
            Err((line_at(text, first.2[0].0), problem))
        }
    }
}

fn line_at(text: &str, byte: usize) -> usize {
    1 + text.as_bytes()[..byte]
        .iter()
        .filter(|it| **it == b'\n')
        .count()
}

#[cfg(test)]
mod tests;
