//! The comments above a table: what they say of the graph, and whether some of them are edges.

use hetmr_schemas::bfs::{Bfs, Ids};

use super::edges::spelling;
use super::fields::{Fields, is_comment};
use super::layout::Layout;
use super::lines::Lines;
use super::{Fault, excerpt};
use crate::bfs::names::Names;

const TAGS_MAX: usize = 200;

/// What the comments above a table say of the graph.
#[derive(Default)]
pub struct Hints {
    pub is_directed: bool,
    pub is_bipartite: bool,
    /// How many edges they say that there are.
    pub edges: Option<u64>,
    /// The first of them that could as well be edges, with their lines.
    tags: Vec<(u64, Vec<u8>)>,
}

impl Hints {
    pub fn note_tag(&mut self, number: u64, line: &[u8], keys: &Bfs) {
        if keys.comments.is_none() && is_tag(line) && self.tags.len() < TAGS_MAX {
            self.tags.push((number, line.trim_ascii_end().into()));
        }
    }

    /// Fails if one has an edge's form, and its second end is a vertex or a tag too.
    pub fn clear_tags(&self, layout: &Layout, names: &Names) -> Result<(), Fault> {
        let rows = self
            .tags
            .iter()
            .map(|(number, line)| (number, line, Fields::of(line, layout.separator)));
        let rows: Vec<_> = rows
            .filter(|row| layout.ids == Ids::Names && row.2.len() == layout.width)
            .collect();
        let ends: Vec<_> = rows
            .iter()
            .map(|row| spelling(row.2.get(layout.columns[1])).into_owned())
            .collect();
        let found = if ends.is_empty() {
            Vec::new()
        } else {
            names.find(&ends)
        };
        match (0..rows.len()).find(|&at| found[at].is_some() || is_tag(ends[at].as_bytes())) {
            Some(at) => Err(Fault::at(*rows[at].0, comment_or_edge(rows[at].1))),
            None => Ok(()),
        }
    }
}

/// From SNAP's `# Nodes: 5 Edges: 9`.
fn claimed_edges(line: &[u8]) -> Option<u64> {
    let counts = str::from_utf8(line).ok()?.strip_prefix("# Nodes: ")?;
    counts.split_once("Edges:")?.1.trim().parse().ok()
}

/// Whether it starts like a comment, but with a word at once, as a hashtag does.
pub fn is_tag(line: &[u8]) -> bool {
    matches!(line, [b'#' | b'%', next, ..] if next.is_ascii_alphanumeric())
}

pub fn comment_or_edge(line: &[u8]) -> String {
    format!(
        "{} may be a comment or an edge; set `comments: true` or `comments: false`",
        excerpt(line)
    )
}

/// Passes what `skip` names, and then any number of comments and blank lines.
pub fn pass_preamble(lines: &mut Lines, keys: &Bfs) -> Result<Hints, Fault> {
    let mut hints = Hints::default();
    while lines.number < keys.skip.unwrap_or(0) && lines.next()?.is_some() {}
    loop {
        lines.top_up()?;
        let (mut passed, mut is_over) = (0, lines.ahead().is_empty());
        for line in lines.ahead().split_inclusive(|&c| c == b'\n') {
            let is_remark = keys.comments != Some(false) && is_comment(line);
            if !is_remark && !line.trim_ascii().is_empty() {
                is_over = true;
                break;
            }
            // As KONECT and SNAP put it.
            hints.is_bipartite |= line.starts_with(b"% bip ");
            hints.is_directed |= line.starts_with(b"% asym ") || line.starts_with(b"# Directed ");
            hints.edges = hints.edges.or_else(|| claimed_edges(line));
            passed += 1;
            hints.note_tag(lines.number + passed, line, keys);
        }
        for _ in 0..passed {
            lines.next()?;
        }
        if is_over {
            return lines.top_up().map(|()| hints);
        }
    }
}
