//! Where in a table the edges are: below which titles and header, and in which columns.

use hetmr_schemas::bfs::{Bfs, Ids, Separator};

use super::fields::{Fields, uncommented};
use super::number::{is_missing, is_numeric, is_whole};
use super::sample::{Row, Sample, are_alike, mostly, recurs, usual_width, values};
use super::{LineError, Report, SIDES, excerpt, header};

/// Titles and export details take no more rows than this.
const TITLE_ROWS_MAX: usize = 30;

pub struct Layout<'a> {
    pub keys: &'a Bfs,
    pub separator: Separator,
    pub titles: &'a [Row<'a>],
    /// A comment, unless `has_header_row`.
    pub header: Option<&'a Row<'a>>,
    pub has_header_row: bool,
    /// The sample's edges; at least one.
    pub body: &'a [Row<'a>],
    pub columns: [usize; 2],
    /// What is put before the ids of each end.
    pub prefixes: [&'static str; 2],
    pub ids: Ids,
    /// How many fields most rows have.
    pub width: usize,
}

/// The columns that `row` names as the ends: those of the key `columns`, or else by usual names.
fn named_ends(row: &Row, keys: &Bfs) -> Option<[usize; 2]> {
    match (&keys.columns, header::positions(keys)) {
        (Some(names), None) => header::picked(names, Some(&row.fields)).ok(),
        _ => header::known_ends(&row.fields),
    }
}

/// The header, if there is one, and the index of the first edge.
fn find_start<'a>(
    sample: &'a Sample,
    keys: &Bfs,
    report: &mut Report,
) -> (Option<&'a Row<'a>>, usize) {
    let (rows, width) = (&sample.rows[..], usual_width(&sample.rows));
    let columns = header::positions(keys).unwrap_or([0, 1]);
    let last_rows = &rows[(rows.len() * 2 / 3).min(TITLE_ROWS_MAX)..];
    let numeric = Vec::from_iter((0..width).filter(|&at| mostly(last_rows, at, is_numeric)));
    let numbers = |row: &Row| {
        let fields = numeric.iter().map(|&at| row.fields.get(at));
        fields.filter(|it| is_numeric(it)).count()
    };
    let is_edge = |row: &Row| {
        let has_numbers = numbers(row) >= numeric.len().clamp(1, 2) && row.fields.len() >= 2;
        let has_ends = columns.iter().all(|&at| !row.fields.get(at).is_empty());
        has_numbers || row.fields.has_attributes || (has_ends && recurs(row, rows, columns))
    };
    let top = (rows.iter().take(TITLE_ROWS_MAX).position(is_edge)).unwrap_or(TITLE_ROWS_MAX);
    let top = top.min(rows.len() - 1);

    let names_ends = |&at: &usize| {
        let is_no_edge = |ends| !recurs(&rows[at], rows, ends) && !are_alike(&rows[at..], ends);
        named_ends(&rows[at], keys).is_some_and(|ends| keys.columns.is_some() || is_no_edge(ends))
    };
    let heads_numbers = |&at: &usize| {
        let (row, below) = (&rows[at], &rows[at + 1..]);
        let heads = |&column: &usize| match row.fields.get(column) {
            [] => column == 0,
            _ if keys.ids == Some(Ids::Names) => values(below, column).into_iter().all(is_numeric),
            name => !is_missing(name),
        };
        at + 1 == top && row.fields.len() >= 2 && numbers(row) == 0 && numeric.iter().any(heads)
    };
    // Above numbers, pandas' `0,1` cannot be told from an edge, unless an index comes first.
    let has_index = rows[0].fields.get(0).is_empty() && rows[0].fields.len() > 2;
    let is_pandas = header::is_pandas_default(&rows[0].fields) && !rows[0].text.contains(&b' ');
    let is_pandas = is_pandas && (has_index || columns.iter().all(|at| !numeric.contains(at)));
    let found = (0..=top).find(names_ends).or(is_pandas.then_some(0));
    let found = found.or((0..top).find(heads_numbers));
    if let Some(at) = found.filter(|_| keys.header != Some(false)) {
        return (Some(&rows[at]), at + 1);
    }

    // A row with a number may be an edge with a mistake in it, which must not pass for a title.
    let is_numbered = columns.iter().all(|at| numeric.contains(at)) && keys.ids != Some(Ids::Names);
    let is_long = |row: &Row| row.fields.iter().skip(width).any(|it| !is_numeric(it));
    let is_title = |row: &Row| (row.fields.len() < 2 && width >= 2) || is_long(row);
    let last_title = match is_numbered {
        true => (0..top).rfind(|&at| numbers(&rows[at]) == 0),
        false => (0..top).take_while(|&at| is_title(&rows[at])).last(),
    };
    let first = last_title.map_or(0, |at| at + 1);
    let row = &rows[first];
    let fits = |it: &&Row| it.fields.len() == width && !it.fields.iter().any(is_numeric);
    let above = sample.comments.iter().filter(|it| it.number < row.number);
    let mut comments = above.rev().filter(fits);
    let named = comments.clone().find(|it| named_ends(it, keys).is_some());
    match (keys.header, comments.next()) {
        (Some(false), _) => (None, first),
        (None, _) => (named, first),
        (_, Some(comment)) if is_edge(row) => (named.or(Some(comment)), first),
        (_, comment) => {
            let is_prose = |it: &&Row| sample.separator == Separator::Space && it.text[1] == b' ';
            if let Some(comment) = named.or(comment.filter(|it| !is_prose(it))) {
                let problem = "may be the header; set `header: false` if it is, or else `skip` it";
                report.ambiguous_row(comment, problem);
            }
            (Some(row), first + 1)
        }
    }
}

impl<'a> Layout<'a> {
    pub fn of(sample: &'a Sample, keys: &'a Bfs, report: &mut Report) -> Result<Self, LineError> {
        let (header, first) = find_start(sample, keys, report);
        let (above, body) = sample.rows.split_at(first);
        let top = header.or(body.first()).map_or(0, |row| row.number);
        if body.is_empty() {
            return Err(LineError::empty(top));
        }
        let (names, width) = (header.map(|row| &row.fields), usual_width(body));
        let mut free = (0..width).filter(|&at| match names {
            Some(names) => !header::is_attribute(names.get(at), true),
            None => !values(body, at).is_empty(),
        });
        let first_free = free.next().zip(free.next()).map_or([0, 1], Into::into);
        let columns = match &keys.columns {
            Some(it) => header::picked(it, names).map_err(|why| LineError::at(top, why))?,
            None => names.and_then(header::known_ends).unwrap_or(first_free),
        };
        let is_numbered = |&at: &usize| mostly(body, at, |id| is_whole(uncommented(id)));
        let ids = [Ids::Names, Ids::Numbers][usize::from(columns.iter().all(is_numbered))];
        let is_bipartite = keys.bipartite.unwrap_or(sample.says("% bip ").is_some());
        let has_header_row = above.last().is_some_and(|row| row.number == top);
        Ok(Self {
            keys,
            separator: sample.separator,
            titles: &above[..first - usize::from(has_header_row)],
            header,
            has_header_row,
            body,
            columns,
            prefixes: if is_bipartite { SIDES } else { [""; 2] },
            ids: keys.ids.unwrap_or(ids),
            width,
        })
    }

    pub fn names(&self) -> Option<&Fields> {
        self.header.map(|row| &row.fields)
    }

    /// The header, or else the first edge.
    pub fn top(&self) -> &Row<'_> {
        self.header.unwrap_or(&self.body[0])
    }

    pub fn describe(&self) -> String {
        let [from, to] = self.columns.map(|column| match self.names() {
            Some(names) => format!("{} {}", column + 1, excerpt(names.get(column))),
            None => (column + 1).to_string(),
        });
        let (separator, top) = (self.separator.name(), self.top().number);
        let header = (self.header).map_or("no header".into(), |_| format!("header in line {top}"));
        let text = format!("{separator}-separated, {header}, columns {from} and {to}");
        match self.names().and_then(header::known_ends).is_none() && self.keys.columns.is_none() {
            true if self.width > 2 => format!("{text} of {}; `columns` picks others", self.width),
            _ => text,
        }
    }
}
