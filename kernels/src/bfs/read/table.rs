//! Edge lists and tables: one edge a row.

use hetmr_schemas::bfs::Bfs;

use super::blocks::LINE_BYTES_MAX;
use super::edges::Edges;
use super::fields::comment;
use super::layout::Layout;
use super::number::MISSING;
use super::rows::Rows;
use super::sample::{Row, Sample};
use super::{Block, Blocks, EdgeList, LineError, Report, ambiguity};

/// These may stand for a missing value too, but are more often real ids.
const WEAK_MISSING: &str = "-1 -999 na none NONE Null nil undefined unknown Unknown";

pub fn read(
    head: Block,
    rest: &mut Blocks,
    keys: &Bfs,
    report: &mut Report,
) -> Result<EdgeList, LineError> {
    let sample = Sample::of(&head, keys, report).ok_or(LineError::empty(rest.lines_read))?;
    let layout = Layout::of(&sample, keys, report)?;
    ambiguity::check_sample(&layout, report);
    let (first_edge, top) = (layout.body[0].number, layout.top().number);
    for (number, line) in head.lines().take_while(|line| line.0 < first_edge) {
        if layout.titles.iter().any(|row| row.number == number) {
            report.count("title rows skipped", number, 1);
        } else if Some(number) > keys.skip
            && number != top
            && comment(line, keys.comments).is_some()
        {
            report.count("comments skipped", number, 1);
        }
    }

    let edges = read_rows(head.tail(first_edge), rest, &layout, report)?;
    // KONECT and SNAP describe a graph in comments, and Gephi in a column.
    let says = |starts: &[&str]| starts.iter().any(|it| sample.says(it).is_some());
    let has_type = |kind: &[u8]| {
        let has_it = |row: &Row| row.fields.iter().any(|field| field == kind);
        layout.body.iter().any(has_it)
    };
    ambiguity::check_skipped_rows(&layout, &sample.comments, &edges, report);
    ambiguity::check_first_row(&layout, &edges, report);
    if keys.columns.is_none() && !says(&["% bip ", "% sym ", "% asym "]) {
        ambiguity::check_columns(&layout, &edges, report);
    }

    let counts = sample
        .says("# Nodes: ")
        .and_then(|it| it.split_once("Edges:"));
    let (claimed, listed) = (
        counts.and_then(|it| it.1.trim().parse().ok()),
        edges.pairs.len(),
    );
    if let Some(claimed) = claimed.filter(|&claimed: &usize| claimed > listed) {
        report.notice(format!(
            "it claims {claimed} edges, but lists {listed}; it may be cut short"
        ));
    }
    if !keys.directed && (says(&["% asym ", "# Directed "]) || has_type(b"Directed")) {
        report.notice("it calls its edges directed; `directed: true` follows them one way");
    } else if keys.directed && (says(&["% sym ", "# Undirected "]) || has_type(b"Undirected")) {
        report.notice("it calls its edges undirected, but `directed: true` follows them one way");
    }
    if keys.bipartite.is_none() && says(&["% bip "]) {
        report.notice(
            "it is bipartite, with ids `left:ID` and `right:ID`, unless `bipartite: false`",
        );
    }
    let markers = MISSING.split(' ').chain(WEAK_MISSING.split(' '));
    for id in markers.filter(|id| edges.find(id).is_some()) {
        report.notice(format!(
            "`{id}` is read as a vertex, and not as a missing value"
        ));
    }
    Ok((edges.pairs, edges.names, layout.describe()))
}

fn read_rows(
    first: Block,
    rest: &mut Blocks,
    layout: &Layout,
    report: &mut Report,
) -> Result<Edges, LineError> {
    let (mut edges, mut open) = (Edges::new(), None::<Block>);
    let unclosed = |row: &Block| LineError::at(row.first_line, "a quote here is never closed");
    let parse = |block: &Block| Rows::parse(block, layout);
    rest.parse(first, parse, |mut block, mut rows| {
        // This block starts inside a quoted field, so it must be parsed again.
        if let Some(mut row) = open.take() {
            row.text.append(&mut block.text);
            (rows, block) = (parse(&row), row);
        }
        report.append(rows.report);
        rows.error.map_or(Ok(()), Err)?;
        (edges.add(&rows.ends, &rows.texts)).map_err(|why| LineError::at(block.first_line, why))?;
        open = rows.open_quote.map(|line| block.tail(line));
        let too_long = open.as_ref().filter(|row| row.text.len() > LINE_BYTES_MAX);
        too_long.map_or(Ok(()), |row| Err(unclosed(row)))
    })?;
    match open {
        Some(row) => Err(unclosed(&row)),
        None if edges.pairs.is_empty() => Err(LineError::empty(rest.lines_read)),
        None => Ok(edges),
    }
}
