//! Numbers in a text file, as spreadsheets, NumPy, R and people write them.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;

use super::{Array, Column, Number, unreadable};
use crate::text;

const BYTES_MAX: u64 = 256 << 20;

/// With `is_table` all rows must be equally long. Otherwise unequal ones make a single column.
pub fn read(path: &Path, bytes: u64, is_table: bool) -> Result<Array, String> {
    if bytes > BYTES_MAX {
        return Err("is larger than 256 MiB, the limit for text; save it as `.npy`".into());
    }
    let text = text::decode(&std::fs::read(path).map_err(unreadable)?);
    let mut lines = (text.lines().zip(1u64..))
        .map(|(line, number)| (line.split('#').next().unwrap_or_default(), number))
        // Excel may name its separator in a line of its own, and fills empty rows with it.
        .filter(|(line, _)| !line.starts_with("sep=") && !line.chars().all(is_filler))
        .peekable();
    let separator = lines.peek().and_then(|(first, _)| {
        let mut separators = [';', '\t', ','].into_iter();
        separators.find(|separator| first.trim().contains(*separator))
    });
    let is_word =
        |cell: Cow<str>| !cell.starts_with(char::is_numeric) && Number::parse(&cell).is_err();
    lines.next_if(|(first, _)| cells(first, separator).all(is_word));

    let (mut numbers, mut width, mut is_ragged) = (Column::default(), None, false);
    for (line, number) in lines {
        let before = numbers.words.len();
        for (cell, column) in cells(line, separator).zip(1..) {
            numbers.push(Number::parse(&cell).map_err(|problem| {
                let cell: String = cell.chars().take(40).collect();
                format!(
                    "has {cell:?} in line {number}, column {column}, which {problem}; to read its \
                     bytes instead, end its name in `.bin`"
                )
            })?);
        }
        let length = numbers.words.len() - before;
        let first = *width.get_or_insert(length);
        is_ragged |= length != first;
        if is_ragged && is_table {
            return Err(format!(
                "has {length} numbers in line {number}, and {first} in each line before it"
            ));
        }
    }
    let width = width.ok_or("has no numbers; to read its bytes instead, end its name in `.bin`")?;
    Ok(numbers.into_array(if is_ragged { 1 } else { width.max(1) as u64 }))
}

/// Whether it starts with `0,1,2`, as pandas names columns, above a row that has fractions.
pub fn has_numbered_header(content: impl Read) -> io::Result<bool> {
    let mut start = Vec::new();
    content.take(1 << 20).read_to_end(&mut start)?;
    let text = text::decode(&start);
    let mut lines = text.lines();
    let counts_up =
        |line: &str| (line.split(',').zip(0..)).all(|(cell, at)| cell.parse() == Ok(at));
    Ok(lines.next().is_some_and(counts_up) && lines.next().is_some_and(|it| it.contains('.')))
}

fn is_filler(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, ',' | ';')
}

/// A line's cells, without their quotes. Between semicolons, a comma is a decimal point; elsewhere
/// `1,000` could mean two things, and is left to be refused.
fn cells(line: &str, separator: Option<char>) -> impl Iterator<Item = Cow<'_, str>> {
    let line = line.trim_end();
    let line = separator
        .and_then(|mark| line.strip_suffix(mark))
        .unwrap_or(line);
    let mut is_quoted = false;
    let parts = line.split(move |letter: char| {
        is_quoted ^= letter == '"';
        !is_quoted && separator.map_or(letter.is_whitespace(), |mark| letter == mark)
    });
    let parts = parts.filter(move |part| separator.is_some() || !part.is_empty());
    parts.map(move |part| {
        let cell = part.trim().trim_matches('"');
        match separator == Some(';') && cell.contains(',') {
            true => cell.replace(',', ".").into(),
            false => cell.into(),
        }
    })
}
