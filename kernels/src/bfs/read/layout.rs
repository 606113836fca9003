//! Where in a table the edges are: below which titles and header, and in which columns.

use hetmr_schemas::bfs::{Bfs, Ids, Separator};

use super::doubt::{doubt, numbers_its_rows};
use super::sample::Sample;
use super::start::{find_start, is_alike, is_whole, mostly, usual_width};
use super::{Fault, excerpt, header, number};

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
    /// Whether it has two fields alone, as a line of counts has.
    pub may_be_counts: bool,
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
        let by_name = |columns| header::picked(columns, None).is_err();
        if keys.columns.as_deref().is_some_and(by_name) && numbers_its_rows(body, header) {
            let problem = "the header is one name short, so `columns` must give numbers";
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
            may_be_counts: header.is_none()
                && keys.header.is_none()
                && row.len() == 2
                && !row.has_attributes,
            form,
            remarks,
        })
    }
}
