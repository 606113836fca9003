//! The first rows of a table, and the separator that suits them.

use hetmr_schemas::bfs::{Bfs, Separator};

use super::fields::{Fields, is_comment};
use super::{header, number};

const ROWS_MAX: usize = 200;
/// The less likely a mark is to be part of a value, the earlier it comes.
const MARKS: [Separator; 4] = [
    Separator::Tab,
    Separator::Semicolon,
    Separator::Comma,
    Separator::Pipe,
];

pub struct Row<'a> {
    pub number: u64,
    pub text: &'a [u8],
    pub fields: Fields,
}

pub struct Sample<'a> {
    pub separator: Separator,
    /// Another that would split as many rows.
    pub rival: Option<Separator>,
    /// Neither blank nor comments.
    pub rows: Vec<Row<'a>>,
}

impl<'a> Sample<'a> {
    /// `text` is whole lines, of which the first has this number.
    pub fn of(text: &'a [u8], first_number: u64, keys: &Bfs) -> Self {
        let counts = |line: &[u8]| {
            let is_remark = keys.comments != Some(false) && is_comment(line);
            !is_remark && !line.iter().all(|c| b" \t,;|".contains(c))
        };
        let lines = (first_number..).zip(text.split(|&c| c == b'\n'));
        let lines: Vec<_> = lines.filter(|line| counts(line.1)).take(ROWS_MAX).collect();
        let (separator, rival) = match keys.separator {
            Some(separator) => (separator, None),
            None => separators(&lines),
        };
        Self {
            separator,
            rival,
            rows: rows(&lines, separator),
        }
    }
}

fn rows<'a>(lines: &[(u64, &'a [u8])], separator: Separator) -> Vec<Row<'a>> {
    let (mut rows, mut lines) = (Vec::new(), lines.iter());
    while let Some(&(number, text)) = lines.next() {
        let (mut fields, mut joined) = (Fields::default(), text.to_vec());
        while !fields.split(&joined, separator)
            && let Some((_, more)) = lines.next()
        {
            joined.push(b'\n');
            joined.extend_from_slice(more);
        }
        // Excel's own first line names the separator.
        if fields.len() > 0 && !(text.starts_with(b"sep=") && text.len() == 5) {
            rows.push(Row {
                number,
                text,
                fields,
            });
        }
    }
    rows
}

/// How well a separator suits the lines.
#[derive(Clone, Copy)]
struct Fit {
    separator: Separator,
    /// The rows that it splits, those that then start with two numbers, and those that look like
    /// NetworkX's, whose tuples and dictionaries are full of commas.
    split: usize,
    numbered: usize,
    pythonic: usize,
    has_known_header: bool,
}

impl Fit {
    fn of(lines: &[(u64, &[u8])], separator: Separator) -> Self {
        let rows = Vec::from_iter(lines.iter().map(|line| Fields::of(line.1, separator)));
        let count = |is_such: fn(&&Fields) -> bool| rows.iter().filter(is_such).count();
        Self {
            separator,
            split: count(|row| row.len() >= 2),
            numbered: count(|row| (0..2).all(|at| number::whole(row.get(at)).is_some())),
            pythonic: count(|row| match row.get(0) {
                [b'(', .., b')'] => true,
                first => row.has_attributes && !first.ends_with(b","),
            }),
            has_known_header: count(|row| header::known_ends(row).is_some()) > 0,
        }
    }
}

/// The best separator, and one that is as good.
fn separators(lines: &[(u64, &[u8])]) -> (Separator, Option<Separator>) {
    let marks = MARKS.map(|mark| Fit::of(lines, mark));
    let space = Fit::of(lines, Separator::Space);
    // `max_by_key` gives the last of equals.
    let best = |key: fn(&Fit) -> (bool, usize)| marks.into_iter().rev().max_by_key(key);
    let by_numbers = best(|fit| (false, fit.numbered)).unwrap_or(space);
    let by_rows = best(|fit| (fit.has_known_header, fit.split)).unwrap_or(space);
    let is_most = |rows: usize| rows > 0 && 2 * rows >= lines.len();
    // Read as blanks, two tabs around an empty cell would shift the columns.
    let is_marked = is_most(by_numbers.numbered)
        && (by_numbers.numbered >= space.numbered || by_numbers.split >= space.split);
    if by_rows.has_known_header && by_rows.split > by_numbers.numbered.max(space.numbered) {
        (by_rows.separator, None)
    } else if is_marked {
        (by_numbers.separator, None)
    } else if is_most(space.numbered)
        || by_rows.split <= space.numbered
        || (is_most(space.pythonic) && by_rows.separator != Separator::Tab)
    {
        (Separator::Space, None)
    } else if is_most(by_rows.split) || by_rows.split >= space.split || by_numbers.numbered > 0 {
        let ties = |fit: &Fit| fit.separator != by_rows.separator && fit.split == by_rows.split;
        let rival = marks.into_iter().find(ties).map(|fit| fit.separator);
        (by_rows.separator, rival)
    } else {
        (Separator::Space, None)
    }
}
