//! Where in a table the edges are: below which titles and header, and in which columns.

use hashbrown::HashSet;
use hetmr_schemas::bfs::{Bfs, Ids, Separator};

use super::fields::Fields;
use super::sample::{Row, Sample};
use super::start::{PREAMBLE_ROWS_MAX, find_start, is_alike, is_whole, mostly, usual_width};
use super::{Fault, excerpt, header, number};

/// So many rows show a matrix, however wide: a sample is cut off by its bytes too.
const ROWS_MIN: usize = 8;

pub struct Layout {
    pub separator: Separator,
    /// The line of the first edge.
    pub first_line: u64,
    pub header: Option<Vec<u8>>,
    pub columns: [usize; 2],
    pub ids: Ids,
    /// How many fields most rows have.
    pub width: usize,
    /// Whether the first edge could as well be a header, unless one of its ends comes again.
    pub may_be_header: bool,
    /// All this in words.
    pub form: String,
    pub remarks: Vec<String>,
}

fn word(separator: Separator) -> &'static str {
    match separator {
        Separator::Tab => "tab",
        Separator::Semicolon => "semicolon",
        Separator::Comma => "comma",
        Separator::Pipe => "pipe",
        Separator::Space => "space",
    }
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

/// Whether rows of many lengths hold only whole numbers, and each starts with another.
fn is_adjacency_list(body: &[Row]) -> bool {
    let widths: HashSet<_> = body.iter().map(|row| row.fields.len()).collect();
    let firsts: HashSet<_> = body.iter().map(|row| row.fields.get(0)).collect();
    widths.len() > 2
        && firsts.len() == body.len()
        && body.iter().all(|row| row.fields.iter().all(is_whole))
}

/// Why the columns that were guessed may be the wrong ones.
fn doubt(body: &[Row], header: Option<&Fields>, columns: [usize; 2]) -> Option<&'static str> {
    let width = usual_width(body);
    let is_fraction = |field: &[u8]| number::is_numeric(field) && !is_whole(field);
    let counts_up = |(row, count): (&Row, u64)| number::plain(row.fields.get(0)) == Some(count);
    if header.is_some_and(|row| row.len() + 1 == width) && body.iter().zip(1..).all(counts_up) {
        return Some("the header is one name short, and the first column may number the rows");
    }
    let heads_its_row = |(row, name): (&Row, &[u8])| row.fields.get(0) == name;
    let has_margins = header.is_some_and(|header| {
        (header.len() > 2 && header.get(0).is_empty())
            && body.iter().zip(header.iter().skip(1)).all(heads_its_row)
            && body.len() + 1 >= header.len().min(PREAMBLE_ROWS_MAX)
    });
    if has_margins || is_bare_matrix(body, width) {
        return Some("it looks like an adjacency matrix, and a list of edges is needed");
    }
    if is_adjacency_list(body) {
        return Some("it looks like an adjacency list, and one edge a row is needed");
    }
    (width > 2 && (columns.iter()).any(|&column| mostly(body, column, is_fraction)))
        .then_some("a column that was taken for an edge's end holds fractions")
}

impl Layout {
    /// `sample` has a row at least.
    pub fn of(sample: &Sample, keys: &Bfs) -> Result<Self, Fault> {
        let rows = &sample.rows[..];
        let (header_at, first) = find_start(rows, keys);
        let (header, body) = (header_at.map(|at| &rows[at].fields), &rows[first..]);
        let top = &rows[header_at.unwrap_or(first)];
        let Some(first_row) = body.first() else {
            return Err(Fault::empty(top.number));
        };
        let is_like_a_header = |ends| !is_alike(rows, first, ends);
        if header.is_none()
            && keys.header.is_none()
            && header::known_ends(&first_row.fields).is_some_and(is_like_a_header)
        {
            let problem = format!(
                "{} reads like a header, but its words are vertices too; set `header: true` or \
                 `header: false`",
                excerpt(top.text)
            );
            return Err(Fault::at(top.number, problem));
        }
        let known = header.and_then(header::known_ends);
        let columns = match &keys.columns {
            Some(columns) => {
                header::picked(columns, header).map_err(|why| Fault::at(top.number, why))?
            }
            None => known.or(header.map(header::likely_ends)).unwrap_or([0, 1]),
        };
        if columns[0] == columns[1] {
            return Err(Fault::at(top.number, "`columns` names one column twice"));
        }
        if let (None, Some(why)) = (&keys.columns, doubt(body, header, columns)) {
            let problem =
                format!("{why}; the key `columns` names the two that hold an edge's ends");
            return Err(Fault::at(top.number, problem));
        }
        let are_numbers = columns.iter().all(|&column| mostly(body, column, is_whole));
        let ids = (keys.ids).unwrap_or(if are_numbers {
            Ids::Numbers
        } else {
            Ids::Names
        });
        let width = usual_width(body);

        let mut remarks = Vec::new();
        if rows[0].number < top.number {
            let (line, title, top) = (rows[0].number, excerpt(rows[0].text), top.number);
            remarks.push(format!(
                "the table starts at line {top}; {title} in line {line} was taken for a title"
            ));
        }
        if let Some(rival) = sample.rival {
            let rival = word(rival);
            remarks.push(format!(
                "if the columns are wrong, set `separator: {rival}`"
            ));
        }
        let column = |column: usize| match header {
            Some(header) => format!("{} {}", column + 1, excerpt(header.get(column))),
            None => (column + 1).to_string(),
        };
        let form = format!(
            "{}-separated, {}, columns {} and {}{}",
            word(sample.separator),
            header.map_or("no header".into(), |_| format!(
                "header in line {}",
                top.number
            )),
            column(columns[0]),
            column(columns[1]),
            match width > 2 && known.is_none() && keys.columns.is_none() {
                true => format!(" of {width}; `columns` picks others"),
                false => String::new(),
            }
        );
        let row = &first_row.fields;
        let is_letter = |column| body.iter().all(|row| row.fields.get(column).len() == 1);
        let is_surely_an_edge = row.has_attributes
            || row.iter().any(number::is_numeric)
            || is_alike(rows, first, columns)
            || columns.into_iter().all(is_letter);
        Ok(Self {
            separator: sample.separator,
            first_line: first_row.number,
            header: header.map(|_| top.text.into()),
            columns,
            ids,
            width,
            may_be_header: header.is_none() && keys.header.is_none() && !is_surely_an_edge,
            form,
            remarks,
        })
    }
}
