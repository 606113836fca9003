//! Edge lists and tables: one edge a row.

use hetmr_schemas::bfs::{Bfs, Ids, Separator};
use memchr::memmem;

use super::edges::{Edges, spelling};
use super::fields::{Fields, is_comment, is_failed_formula, plain_pair};
use super::layout::Layout;
use super::lines::{LINE_BYTES_MAX, Lines};
use super::preamble::{comment_or_edge, is_tag, pass_preamble};
use super::sample::Sample;
use super::{Fault, Listing, SIDES, excerpt, number};
use crate::bfs::names::Names;

pub fn read(lines: &mut Lines, keys: &Bfs) -> Result<Listing, Fault> {
    let mut hints = pass_preamble(lines, keys)?;
    let sample = Sample::of(lines.ahead(), lines.number + 1, keys);
    if sample.rows.is_empty() {
        return Err(Fault::empty(lines.number));
    }
    let layout = Layout::of(&sample, keys)?;
    // As Gephi puts it.
    let is_directed = hints.is_directed || memmem::find(lines.ahead(), b"Directed").is_some();
    let is_bipartite = keys.bipartite.unwrap_or(hints.is_bipartite);
    while lines.number + 1 < layout.first_line
        && let Some((number, line)) = lines.next()?
    {
        hints.note_tag(number, line, keys);
    }

    let mut table = Table {
        layout,
        keys,
        prefixes: if is_bipartite { SIDES } else { [""; 2] },
        edges: Edges::new(),
        fields: Fields::default(),
    };
    table.read_rows(lines)?;
    let Table { layout, edges, .. } = table;
    hints.clear_tags(&layout, &edges.names)?;
    let (pairs, names, mut remarks) = (edges.pairs, edges.names, layout.remarks);
    let Some((first, others)) = pairs.split_first() else {
        return Err(Fault::empty(lines.number));
    };
    let stands_apart = || !others.as_flattened().iter().any(|end| first.contains(end));
    if layout.may_be_header && !others.is_empty() && stands_apart() {
        let [one, other] = first.map(|end| excerpt(names.get(end).as_bytes()));
        let problem = format!(
            "{one} and {other} are in no other row, so this may be a header or an edge; set \
             `header: true` or `header: false`, or pass over a title with `skip`"
        );
        return Err(Fault::at(layout.first_line, problem));
    }
    if layout.may_be_counts && counts_the_rest(*first, others, &names) {
        let problem = "this may count the vertices and edges, or be an edge; set `header: true` or `header: false`";
        return Err(Fault::at(layout.first_line, problem));
    }
    if let Some(claimed) = hints.edges.filter(|&claimed| claimed > pairs.len() as u64) {
        let listed = pairs.len();
        remarks.push(format!(
            "it says that it has {claimed} edges, and lists {listed}; it may be cut short"
        ));
    }
    if is_directed && !keys.directed {
        remarks.push("it calls its edges directed; `directed: true` follows them one way".into());
    }
    if is_bipartite && keys.bipartite.is_none() {
        remarks.push(
            "it calls itself bipartite, so its vertices are `left:ID` and `right:ID`; \
             `bipartite: false` joins them"
                .into(),
        );
    }
    if edges.has_legacy_text {
        remarks.push("some names are not UTF-8, and were read as Windows-1252".into());
    }
    Ok(Listing {
        pairs,
        names,
        form: layout.form,
        remarks,
    })
}

/// Whether the first row is `N M`, above M edges among at most N vertices, and joins nothing.
fn counts_the_rest(first: [u32; 2], others: &[[u32; 2]], names: &Names) -> bool {
    let [Ok(vertices), Ok(edges)] = first.map(|end| names.get(end).parse::<usize>()) else {
        return false;
    };
    let apart = || {
        first
            .iter()
            .filter(|end| !others.as_flattened().contains(end))
            .count()
    };
    (edges == others.len() && edges > 2) && apart() > 0 && names.len() - apart() <= vertices
}

struct Table<'a> {
    layout: Layout,
    keys: &'a Bfs,
    prefixes: [&'a str; 2],
    edges: Edges,
    fields: Fields,
}

impl Table<'_> {
    fn read_rows(&mut self, lines: &mut Lines) -> Result<(), Fault> {
        let Layout { separator, ids, .. } = self.layout;
        let may_be_plain =
            ids == Ids::Numbers && self.layout.columns == [0, 1] && self.prefixes[0].is_empty();
        let mut row = Vec::new();
        while let Some((number, line)) = lines.next()? {
            let fault = |problem: String| Fault::at(number, problem);
            if may_be_plain && let Some(ends) = plain_pair(line, separator) {
                self.edges.push(ends).map_err(fault)?;
                continue;
            }
            // Files that were joined have their header again.
            if self.is_comment(line).map_err(fault)? || self.layout.header.as_deref() == Some(line)
            {
                continue;
            }
            row.clear();
            row.extend_from_slice(line);
            while !self.fields.split(&row, separator) {
                read_to_a_quote(lines, &mut row)?
                    .then_some(())
                    .ok_or_else(|| fault("a quote is opened here and never closed".into()))?;
            }
            if self.fields.len() > 0 {
                let ends = self.ends(&row).map_err(fault)?;
                self.edges.push(ends).map_err(fault)?;
            }
        }
        (self.edges.flush()).map_err(|problem| Fault::at(lines.number, problem))
    }

    fn is_comment(&mut self, line: &[u8]) -> Result<bool, String> {
        if self.keys.comments == Some(false) || !is_comment(line) {
            return Ok(false);
        }
        if self.keys.comments.is_none() && self.layout.ids == Ids::Names {
            self.fields.split(line, self.layout.separator);
            if is_tag(line) && self.fields.len() == self.layout.width {
                return Err(comment_or_edge(line));
            }
        }
        Ok(true)
    }

    /// The keys of the ends of `row`, which is in `fields`.
    fn ends(&mut self, row: &[u8]) -> Result<[u64; 2], String> {
        let (layout, fields) = (&self.layout, &self.fields);
        // In `New York Boston`, which words are one name?
        if layout.separator == Separator::Space
            && layout.ids == Ids::Names
            && self.keys.columns.is_none()
            && fields.len() != layout.width
            && fields.len() >= 2
            && !(fields.iter().skip(2)).all(number::is_numeric)
        {
            return Err(format!(
                "{} has {} words, and most rows have {}; put names that have spaces in quotes, or \
                 set `columns` or `separator`",
                excerpt(row),
                fields.len(),
                layout.width
            ));
        }
        let mut ends = [0; 2];
        for (end, (column, prefix)) in ends
            .iter_mut()
            .zip(layout.columns.into_iter().zip(self.prefixes))
        {
            let id = fields.get(column);
            if id.is_empty() {
                let (row, column) = (excerpt(row), column + 1);
                return Err(format!(
                    "{row} has nothing in column {column}, and an edge needs two ends (read as {})",
                    layout.form
                ));
            }
            if is_failed_formula(id) && self.keys.ids != Some(Ids::Names) {
                let id = excerpt(id);
                return Err(format!(
                    "{id} is a spreadsheet's error; `ids: names` takes any text"
                ));
            }
            if layout.ids == Ids::Names || number::plain(id).is_some() {
                *end = self.edges.key(prefix, id);
                continue;
            }
            let digits = number::whole(spelling(id).as_bytes()).ok_or_else(|| {
                let escape = match self.edges.pairs.is_empty() {
                    true => "`ids: names` takes any text, and `skip` passes over a title",
                    false => "`ids: names` takes any text",
                };
                let id = excerpt(id);
                format!("{id} is not plainly a whole number, as the other ids are; {escape}")
            })?;
            *end = self.edges.key(prefix, digits.as_bytes());
        }
        Ok(ends)
    }
}

/// Adds lines to `row` until one has a quote. False if none comes in time.
fn read_to_a_quote(lines: &mut Lines, row: &mut Vec<u8>) -> Result<bool, Fault> {
    while row.len() <= LINE_BYTES_MAX
        && let Some((_, line)) = lines.next()?
    {
        row.push(b'\n');
        row.extend_from_slice(line);
        // Doubled quotes close nothing, and splitting the row again for each would take its square.
        if memchr::memchr_iter(b'"', line).count() % 2 == 1 {
            return Ok(true);
        }
    }
    Ok(false)
}
