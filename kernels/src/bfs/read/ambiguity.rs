//! Evidence that a table's layout may not be the one that was assumed.

use hetmr_schemas::bfs::{Ids, Separator};

use super::edges::{Edges, spelling};
use super::fields::{Fields, is_tag};
use super::layout::Layout;
use super::number::{self, is_numeric, is_whole};
use super::sample::{Row, are_alike, mostly, values};
use super::{Report, excerpt, header};

pub const COMMENT_OR_EDGE: &str = "may be a comment or an edge; set `comments` to true or false";
const HEADER_OR_EDGE: &str = "may be an edge, or a header, title or count; set `header: false` if \
                              it is an edge, and otherwise `header: true` or `skip`";
/// A table with more columns needs a header.
const UNNAMED_COLUMNS_MAX: usize = 8;

/// Checks what is known before the rows are read.
pub fn check_sample(layout: &Layout, report: &mut Report) {
    let (body, width, keys) = (layout.body, layout.width, layout.keys);
    let is_misaligned = layout.names().is_some_and(|names| {
        // R gives the column of row names no name.
        let has_row_names = names.cells + 1 == width && values(body, 0).len() == body.len();
        let has_gaps = layout.separator == Separator::Space && names.len() > width;
        let is_late = layout.columns.iter().any(|&column| column > 1);
        has_row_names || (is_late && (has_gaps || names.cells < width))
    });
    if is_misaligned && header::positions(keys).is_none() {
        let problem = "does not have a name for each column; give `columns` as numbers";
        report.ambiguous_row(layout.top(), problem);
    }
    if let (None, Some(kind)) = (&keys.columns, other_format(layout)) {
        refuse_columns(layout, &format!("it looks like {kind}"), report);
    }
}

fn refuse_columns(layout: &Layout, why: &str, report: &mut Report) {
    let remedy = "if each row is an edge, set `columns` to the two that hold its ends";
    report.ambiguous(layout.top().number, format!("{why}; {remedy}"));
}

/// What the file probably is, if that is not a list of edges.
fn other_format(layout: &Layout) -> Option<&'static str> {
    let (body, width, names) = (layout.body, layout.width, layout.names());
    let all = |is_such: fn(&[u8]) -> bool| body.iter().all(|row| row.fields.iter().all(is_such));
    let is_zero = |(row, at): (&Row, usize)| matches!(row.fields.get(at), b"0" | b"0.0");
    let is_bit = |it: &[u8]| matches!(number::whole(it).as_deref(), Some("0" | "1"));
    let is_named = |(row, name): (&Row, &[u8])| row.fields.get(0) == name;
    let is_matrix = match names.filter(|it| it.get(1) == body[0].fields.get(0)) {
        Some(it) => body.len() < width && body.iter().zip(it.iter().skip(1)).all(is_named),
        None if body.len() < width.min(UNNAMED_COLUMNS_MAX) => false,
        None => body.iter().zip(0..).all(is_zero) || all(is_bit),
    };
    let size = |row: &Row| [row.fields.len(), row.fields.cells];
    let differs = |row: &Row| (0..2).all(|at| size(row)[at] != size(&body[0])[at]);
    let is_ragged = body.iter().any(|row| row.fields.len() > 2) && body.iter().any(differs);
    let is_ragged = is_ragged && names.is_none() && all(is_whole);
    let is_dictionary = |id: &[u8]| id.starts_with(b"{'") || id == b"{}";
    let has_dictionary = values(body, 1).into_iter().any(is_dictionary);
    let name = |at| names.map(|it| header::simplified(it.get(at)));
    let has_labels = name(0).zip(name(1)) == Some(("id".into(), "label".into()));
    Some(if matches!(body[0].text, [b'[' | b'{', ..]) {
        "JSON"
    } else if (width > 2 && is_matrix) || (names.is_none() && width > UNNAMED_COLUMNS_MAX) {
        "an adjacency matrix, or one edge a column"
    } else if has_dictionary || (is_ragged && values(body, 0).len() == body.len()) {
        "an adjacency list"
    } else if layout.columns == [0, 1] && layout.ids == Ids::Names && has_labels {
        "a table of vertices"
    } else {
        return None;
    })
}

/// The vertex that `id` would be at one side of an edge.
fn vertex(layout: &Layout, edges: &Edges, side: usize, id: &[u8]) -> Option<u32> {
    let digits = number::whole(id).filter(|_| layout.ids == Ids::Numbers);
    let id = digits.map_or_else(|| spelling(id), Into::into);
    edges.find(&[layout.prefixes[side], &id].concat())
}

/// Looks for titles, comments and a header that hold vertices, and so may be edges.
pub fn check_skipped_rows(layout: &Layout, comments: &[Row], edges: &Edges, report: &mut Report) {
    let (keys, columns, has_names) = (layout.keys, layout.columns, layout.ids == Ids::Names);
    let has_vertices = |row: &Fields| {
        let found = [0, 1].map(|side| vertex(layout, edges, side, row.get(columns[side])));
        found.iter().flatten().count() >= if has_names { 1 } else { 2 }
    };
    let is_edge = |it: &&Row| has_vertices(&it.fields) && !header::is_pandas_default(&it.fields);
    let header = layout.header.filter(is_edge);
    let guessed = header.filter(|_| keys.header.is_none() && keys.columns.is_none());
    if let Some(row) = layout.titles.iter().find(is_edge).or(guessed) {
        report.ambiguous_row(row, HEADER_OR_EDGE);
    } else if let Some(text) = header.map(|row| excerpt(row.text)) {
        report.notice(format!("the header {text} looks like an edge"));
    }
    for row in comments {
        let fields = Fields::of(row.text, layout.separator);
        let fits = has_names && is_tag(row.text) && fields.len() == layout.width;
        let is_linked = has_vertices(&fields) || is_tag(fields.get(columns[1]));
        if keys.comments.is_none() && fits && is_linked {
            report.ambiguous_row(row, COMMENT_OR_EDGE);
        }
    }
}

/// Looks for a first edge that may be a header, or a count of the vertices and edges.
pub fn check_first_row(layout: &Layout, edges: &Edges, report: &mut Report) {
    let (body, columns, others) = (layout.body, layout.columns, edges.pairs[1..].as_flattened());
    let (row, fields, rest) = (&body[0], &body[0].fields, others.len() as u64 / 2);
    if layout.has_header_row || layout.keys.header == Some(false) || fields.has_attributes {
        return;
    }
    let is_alone = |end: &&u32| !others.contains(end);
    let alone = edges.pairs[0].iter().filter(is_alone).count();
    let vertices = edges.names.len().saturating_sub(alone) as u64;
    let is_counts = match Vec::from_iter(fields.iter().map(number::plain))[..] {
        [Some(n), Some(m)] => m == rest && m > 2 && n >= vertices,
        [Some(i), Some(j), Some(m)] => m == rest && i == j && i >= vertices,
        _ => false,
    };
    let is_like_the_rest = fields.iter().any(is_numeric) || are_alike(body, columns);
    let has_usual_names = header::known_ends(fields).is_some_and(|it| !are_alike(body, it));
    let is_pandas = header::is_pandas_default(fields) && layout.separator == Separator::Comma;
    let is_apart = alone == 2 && rest > 0;
    // If both counts are vertices too, as in a tree, the row is as likely to be an edge.
    if (is_counts && (alone > 0 || fields.len() == 3))
        || has_usual_names
        || (is_apart && !is_like_the_rest)
        || (is_pandas && layout.width > 3)
    {
        report.ambiguous_row(row, HEADER_OR_EDGE);
    } else if is_counts || is_pandas || (is_apart && layout.ids == Ids::Names) {
        let remedy = "is read as an edge; if it is a header, set `header: true`";
        report.notice(format!("{} {remedy}", excerpt(row.text)));
    }
}

/// Checks columns that were assumed. An edge's ends are the columns that share ids, so no other
/// column may share far more; and if they share none, the others must not look like ids.
pub fn check_columns(layout: &Layout, edges: &Edges, report: &mut Report) {
    let (body, [from, to], names) = (layout.body, layout.columns, layout.names());
    let mut refuse = |why: &str| refuse_columns(layout, why, report);
    if let Some(why) = names.and_then(|it| header::other_meaning(it, layout.columns, layout.keys)) {
        return refuse(why);
    } else if layout.width <= 2 || (names.and_then(header::known_ends).is_some() && from < to) {
        // Usual names are trusted only in their usual order, because of `drug,target,source`.
        return;
    }
    let is_number = |at| mostly(body, at, is_whole);
    let is_date = |it: &[u8]| matches!(it, [b'1' | b'2', _, _, _, b'-', _, _, b'-', ..]);
    let is_value = |it: &[u8]| it.is_empty() || is_numeric(it) || is_date(it);
    let may_be_id = |at| is_number(at) || !mostly(body, at, is_value);
    if !may_be_id(from) || !may_be_id(to) {
        return refuse("a column that was taken for an end holds fractions or dates");
    }

    // For each vertex, whether it is at each side of any edge in the file.
    let mut sides = vec![[false; 2]; edges.names.len()];
    for &[tail, head] in &edges.pairs {
        (sides[tail as usize][0], sides[head as usize][1]) = (true, true);
    }
    // One digit counts half, since a weight or a rating matches it by chance.
    let weight = |id: &[u8]| 2 - usize::from(matches!(id, [b'0'..=b'9']));
    let shared = |column, side| -> usize {
        let is_there = |vertex: u32| sides[vertex as usize][side];
        let has = |id: &&[u8]| vertex(layout, edges, side, id).is_some_and(is_there);
        let ids = values(body, column);
        ids.into_iter().filter(has).map(weight).sum()
    };
    let ours = shared(from, 1).max(shared(to, 0));
    let distinct = |at| values(body, at).len();
    let is_linked = 2 * sides.iter().filter(|it| **it == [true; 2]).count() >= sides.len();
    let is_star = body[0].fields.get(from).len() == 1 && distinct(from) == 1;
    let is_star = is_star && is_number(from) && is_number(to) && distinct(to) == body.len();
    let is_tiny = names.is_none() && edges.names.keys.iter().all(|&id| id < 10);
    let at = |row: &Row, column| number::plain(row.fields.get(column));
    let is_next = |a: Option<u64>, b| a.is_some_and(|a| Some(a + 1) == b);
    let steps = |a, b| {
        body.iter()
            .filter(|it| is_next(at(it, a), at(it, b)))
            .count()
    };
    let counts_up = |rows: &[Row]| is_next(at(&rows[0], from), at(&rows[1], from));

    let is_described = |at| names.is_some_and(|it| header::is_attribute(it.get(at), false));
    let others = (0..layout.width).filter(|&at| at != from && at != to && !is_described(at));
    for other in others.filter(|&at| may_be_id(at) && !is_star) {
        // A column that counts up numbers the rows, unless the edges form a path.
        let is_path = 2 * steps(from, to) >= body.len() && 2 * steps(to, other) < body.len();
        let is_index = body.len() > 2 && body.windows(2).all(counts_up) && !is_path;
        let theirs = shared(other, 0).max(shared(other, 1));
        let is_rival = theirs >= 2 && 4 * theirs >= distinct(from).max(distinct(to));
        let is_better = is_rival && (is_index || (theirs > 2 * ours && !is_linked));
        let is_attribute = match [from, to, other].map(is_number) {
            _ if other < from => is_number(other) && distinct(other) == body.len(),
            [true, true, true] => distinct(other) < distinct(to),
            [a, b, c] => (a == b && b != c) || layout.keys.bipartite == Some(true),
        };
        // Among a few one-digit ids, a weight cannot be told from a vertex.
        if is_tiny && is_number(other) && !(is_index && is_rival) {
            continue;
        } else if is_better || (ours == 0 && (is_index || !is_attribute)) {
            let why = format!("column {} may hold vertices too", other + 1);
            return refuse(&why);
        }
    }
}
