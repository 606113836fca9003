//! Files that split into rows and columns as a list of edges does, and are probably none.

use hashbrown::HashSet;
use serde_json::Value;

use super::fields::Fields;
use super::sample::Row;
use super::start::{PREAMBLE_ROWS_MAX, is_whole, mostly, usual_width};
use super::{header, number};

/// So many rows show a matrix, however wide: a sample is cut off by its bytes too.
const ROWS_MIN: usize = 8;

/// Why the columns that were guessed may be the wrong ones. `body` has a row at least.
pub fn doubt(body: &[Row], header: Option<&Fields>, columns: [usize; 2]) -> Option<&'static str> {
    let width = usual_width(body);
    let is_fraction = |field: &[u8]| number::is_numeric(field) && !is_whole(field);
    let is_guess = header.and_then(header::known_ends).is_none();
    Some(if numbers_its_rows(body, header) {
        "the header is one name short, and the first column may number the rows"
    } else if header.is_some_and(|it| has_margins(body, it)) || is_bare_matrix(body, width) {
        "it looks like an adjacency matrix, and a list of edges is needed"
    } else if is_adjacency_list(body) {
        "it looks like an adjacency list, and one edge a row is needed"
    } else if is_json(body) {
        "it looks like JSON, and a table of edges is needed"
    } else if body.len() == 2 && width > ROWS_MIN && body.iter().all(has_only_whole) {
        "it looks like one edge a column, and one edge a row is needed"
    } else if is_guess && header.is_some_and(header::lists_vertices) && !mostly(body, 1, is_whole) {
        "it looks like a table of vertices, and one of edges is needed"
    } else if is_guess && has_spaced_names(body, width) {
        "NetworkX writes two names before the braces, so some have spaces: give it a `delimiter`"
    } else if is_guess && has_kinds(body, width, columns) {
        "a column that was taken for an edge's end holds a few words that are no vertices"
    } else if width > 2 && columns.iter().any(|&at| mostly(body, at, is_fraction)) {
        "a column that was taken for an edge's end holds fractions"
    } else {
        return None;
    })
}

/// Whether it is as R writes a table, whose header has no name for the rows' numbers.
pub fn numbers_its_rows(body: &[Row], header: Option<&Fields>) -> bool {
    let counts_up = |(row, count): (&Row, u64)| number::plain(row.fields.get(0)) == Some(count);
    header.is_some_and(|row| row.len() + 1 == usual_width(body))
        && body.iter().zip(1..).all(counts_up)
}

fn has_only_whole(row: &Row) -> bool {
    row.fields.iter().all(is_whole)
}

/// Whether `header` names the rows too.
fn has_margins(body: &[Row], header: &Fields) -> bool {
    let heads_its_row = |(row, name): (&Row, &[u8])| row.fields.get(0) == name;
    (header.len() > 2 && header.get(0).is_empty())
        && body.iter().zip(header.iter().skip(1)).all(heads_its_row)
        && (header.len().min(PREAMBLE_ROWS_MAX)..=header.len()).contains(&(body.len() + 1))
}

fn is_json(body: &[Row]) -> bool {
    let is_value = |row: &&Row| {
        let text = row.text.trim_ascii();
        let text = text.strip_suffix(b",").unwrap_or(text);
        matches!(text, [b'[' | b'{', ..]) && serde_json::from_slice::<Value>(text).is_ok()
    };
    matches!(body[0].text.trim_ascii(), b"[" | b"{")
        || body.len() <= 2 * body.iter().filter(is_value).count()
}

/// Whether more words come before NetworkX's braces than two ends, and a multigraph's key.
fn has_spaced_names(body: &[Row], width: usize) -> bool {
    let words = 2 + usize::from(body.iter().all(|row| is_whole(row.fields.get(2))));
    width > words && body.iter().all(|row| row.fields.has_attributes)
}

/// Whether one of `columns` says what kind of edge or line a row is, as in SIF and DIMACS files,
/// while the vertices of the other are found in a third.
fn has_kinds(body: &[Row], width: usize, columns: [usize; 2]) -> bool {
    let values = |at| HashSet::<_>::from_iter(body.iter().map(|row| row.fields.get(at)));
    let others = || (0..width.min(ROWS_MIN)).filter(|at| !columns.contains(at));
    [columns, [columns[1], columns[0]]]
        .into_iter()
        .any(|[kind, end]| {
            let (kinds, ends) = (values(kind), values(end));
            // Ratings and weights meet numbered vertices by chance, so there it takes a mere mark.
            let are_marks = kinds.len() <= 3 && kinds.iter().all(|word| word.len() <= 2);
            kinds.len() <= (body.len() / 10).max(1)
                && (are_marks || !mostly(body, end, number::is_numeric))
                && !kinds
                    .iter()
                    .any(|word| number::is_numeric(word) || ends.contains(word))
                && others().any(|at| values(at).intersection(&ends).count() > 1)
        })
}

/// Whether `body` could start a square of zeros and ones, or of numbers with zeros on its diagonal.
fn is_bare_matrix(body: &[Row], width: usize) -> bool {
    let value = |field: &[u8]| str::from_utf8(field).ok()?.parse::<f64>().ok();
    let is_binary = |row: &Row| {
        row.fields
            .iter()
            .all(|field| matches!(value(field), Some(0.0 | 1.0)))
    };
    let has_no_loop = |(at, row): (usize, &Row)| value(row.fields.get(at)) == Some(0.0);
    (width > 2
        && body.len() >= width.min(ROWS_MIN)
        && body.iter().all(|row| row.fields.len() == width))
        && (body.iter().all(is_binary) || body.iter().enumerate().all(has_no_loop))
}

/// Whether rows of many lengths hold only whole numbers, and each starts with another; or a row has
/// one neighbour and its attributes, as in NetworkX's form of several lines.
fn is_adjacency_list(body: &[Row]) -> bool {
    let widths: HashSet<_> = body.iter().map(|row| row.fields.len()).collect();
    let firsts: HashSet<_> = body.iter().map(|row| row.fields.get(0)).collect();
    let is_neighbour =
        |row: &Row| row.fields.get(1) == b"{}" || row.fields.get(1).starts_with(b"{'");
    (widths.len() > 2 && firsts.len() == body.len() && body.iter().all(has_only_whole))
        || body.iter().any(is_neighbour)
}
