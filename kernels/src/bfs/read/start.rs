//! Where a table starts: which of its first rows are titles, a header and the first edge.

use hetmr_schemas::bfs::{Bfs, Ids};

use super::fields::Fields;
use super::sample::Row;
use super::{header, number};

/// Titles and export details take no more rows than this.
pub const PREAMBLE_ROWS_MAX: usize = 30;

pub fn is_whole(field: &[u8]) -> bool {
    number::whole(field).is_some()
}

/// Whether at least half of `rows` have such a field in `column`.
pub fn mostly(rows: &[Row], column: usize, is_such: impl Fn(&[u8]) -> bool) -> bool {
    let such = rows
        .iter()
        .filter(|row| is_such(row.fields.get(column)))
        .count();
    such > 0 && 2 * such >= rows.len()
}

pub fn usual_width(rows: &[Row]) -> usize {
    let widths = || rows.iter().map(|row| row.fields.len());
    (widths().max_by_key(|&width| widths().filter(|&other| other == width).count())).unwrap_or(0)
}

/// Whether a field of row `at` in `columns` is also there in another row, as a vertex would be.
fn recurs(rows: &[Row], at: usize, columns: [usize; 2]) -> bool {
    let ends = columns.map(|column| rows[at].fields.get(column));
    let has_one = |row: &Row| {
        let mut theirs = columns.iter().map(|&column| row.fields.get(column));
        theirs.any(|id| !id.is_empty() && ends.contains(&id))
    };
    rows.iter()
        .any(|row| row.text != rows[at].text && has_one(row))
}

/// Whether some of `rows` share a vertex, as titles would not.
fn has_edges(rows: &[Row], columns: [usize; 2]) -> bool {
    (0..rows.len()).any(|at| recurs(rows, at, columns))
}

/// Whether row `at` has ids of the same make as the next row's, as `n1` and `n27` are.
pub fn is_alike(rows: &[Row], at: usize, columns: [usize; 2]) -> bool {
    let stem =
        |id: &[u8]| -> Vec<u8> { id.iter().copied().filter(|c| !c.is_ascii_digit()).collect() };
    rows.get(at + 1).is_some_and(|next| {
        let pairs = columns.map(|column| (rows[at].fields.get(column), next.fields.get(column)));
        pairs
            .iter()
            .all(|&(ours, theirs)| stem(ours) == stem(theirs))
    })
}

/// The row that is the header, if one is, and the first that is an edge.
pub fn find_start(rows: &[Row], keys: &Bfs) -> (Option<usize>, usize) {
    let picked = |row: &Fields| header::picked(keys.columns.as_ref()?, Some(row)).ok();
    let by_number = picked(&Fields::default());
    let (columns, width) = (by_number.unwrap_or([0, 1]), usual_width(rows));
    let is_no_edge = |at: usize, ends| {
        !recurs(rows, at, ends) && !is_alike(rows, at, ends) && !has_edges(&rows[..at], ends)
    };
    let names_ends = |&at: &usize| {
        let row = &rows[at].fields;
        (by_number.is_none() && picked(row).is_some())
            || header::known_ends(row).is_some_and(|ends| is_no_edge(at, ends))
    };
    let names_others = |&at: &usize| {
        let (row, ends) = (&rows[at].fields, header::likely_ends(&rows[at].fields));
        ends != [0, 1] && !row.iter().any(number::is_numeric) && is_no_edge(at, ends)
    };
    let preamble = || 0..rows.len().min(PREAMBLE_ROWS_MAX);
    let ends = |at: usize| columns.map(|column| is_whole(rows[at].fields.get(column)));
    let first_numbered = preamble().find(|&at| ends(at) == [true; 2]);
    let above_numbers = || preamble().take(first_numbered.unwrap_or(usize::MAX));
    let first_full = above_numbers().find(|&at| rows[at].fields.len() == width);
    let named = (above_numbers().find(names_ends)).or(first_full.filter(names_others));
    if keys.header != Some(false)
        && let Some(at) = named
    {
        return (Some(at), at + 1);
    }
    // Above numbers, pandas' `0,1` cannot be told from an edge, unless an index comes first.
    let has_names = |column| mostly(&rows[1..], column, |id| !number::is_numeric(id));
    if keys.header != Some(false)
        && header::is_counted(&rows[0].fields)
        && !rows[0].text.contains(&b' ')
        && (rows[0].fields.get(0).is_empty() && rows[0].fields.len() > 2
            || columns.into_iter().all(has_names) && !recurs(rows, 0, columns))
    {
        return (Some(0), 1);
    }
    // Above rows of numbers, words are titles, and the last of them may be the header.
    if let Some(first) = first_numbered.filter(|_| keys.ids != Some(Ids::Names))
        && (columns.iter()).all(|&column| mostly(&rows[first..], column, is_whole))
        && !has_edges(&rows[..first], columns)
    {
        let is_words = first > 0 && ends(first - 1) == [false; 2];
        return match keys.header {
            Some(true) if first == 0 => (Some(0), 1),
            Some(true) => (Some(first - 1), first),
            // It may be an edge with a slip in it, which must not pass for a title.
            _ if first > 0 && !is_words => (None, first - 1),
            None if is_words && rows[first - 1].fields.len() >= 2 => (Some(first - 1), first),
            _ => (None, first),
        };
    }
    let is_title = |at: usize| {
        let row = &rows[at].fields;
        let is_odd = |other: &Row| other.fields.len() != row.len();
        row.len() != width && rows[at + 1..].iter().all(is_odd) && !recurs(rows, at, columns)
    };
    let first = preamble().find(|&at| !is_title(at)).unwrap_or(0);
    let (row, below) = (&rows[first].fields, &rows[first + 1..]);
    let heads_numbers = |column: usize| {
        let is_numeric = |row: &Row| number::is_numeric(row.fields.get(column));
        !below.is_empty() && below.iter().all(is_numeric) && !number::is_numeric(row.get(column))
    };
    let is_header = || (0..row.len()).any(heads_numbers) && !recurs(rows, first, columns);
    match keys.header.unwrap_or_else(is_header) {
        true => (Some(first), first + 1),
        false => (None, first),
    }
}
