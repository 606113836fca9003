//! Reading graphs as people have them.
//!
//! `lines` undoes gzip and the encoding. A MatrixMarket file describes itself. Of any other,
//! `layout` works out the separator, header and columns from a `sample` of its first rows, and then
//! `table` holds every row to that. A guess is told in a notice, and a doubt is an error that names
//! the key which settles it.

mod doubt;
mod edges;
mod fields;
mod header;
mod layout;
mod lines;
mod market;
mod number;
mod preamble;
mod sample;
mod start;
mod table;

use std::io::Read;

pub use edges::spelling;
use hashbrown::HashMap;
use hetmr_schemas::bfs::Bfs;
use lines::Lines;
use unicode_normalization::UnicodeNormalization;

use super::graph::Graph;
use super::names::Names;
use crate::Error;

pub const VERTICES_MAX: u64 = 100_000_000;
/// Both ways round, they can still be counted in 32 bits.
pub const EDGES_MAX: u64 = 1_000_000_000;
/// What the ids of a bipartite graph start with.
const SIDES: [&str; 2] = ["left:", "right:"];
/// Typing slips are looked for in files small enough to have been typed.
const TYPED_VERTICES_MAX: usize = 100_000;

/// A graph, and how its file was understood.
pub struct Reading {
    pub graph: Graph,
    pub names: Names,
    pub notices: Vec<String>,
}

/// The edges as a file lists them.
struct Listing {
    pairs: Vec<[u32; 2]>,
    names: Names,
    /// The format, header and columns, in words.
    form: String,
    remarks: Vec<String>,
}

/// What is wrong with a file, and where.
struct Fault {
    line: u64,
    problem: String,
}

impl Fault {
    fn at(line: u64, problem: impl Into<String>) -> Self {
        let (line, problem) = (line.max(1), problem.into());
        Self { line, problem }
    }

    fn empty(line: u64) -> Self {
        Self::at(
            line,
            "the graph is empty: the file has no edge outside its comments and header",
        )
    }
}

/// Reads `file`, which messages call `name`.
pub fn read(file: impl Read, name: &str, keys: &Bfs) -> Result<Reading, Error> {
    let listing = Lines::new(file).and_then(|mut lines| match market::has_banner(lines.ahead()) {
        true => market::read(&mut lines, keys),
        false => table::read(&mut lines, keys),
    });
    let Listing {
        pairs,
        mut names,
        form,
        mut remarks,
    } = listing
        .map_err(|Fault { line, problem }| Error::Input(format!("{name}:{line}: {problem}")))?;
    remarks.extend(lookalikes(&names));

    let (listed, loops) = (pairs.len(), pairs.iter().filter(|[a, b]| a == b).count());
    let (graph, order) = Graph::new(names.len(), pairs, keys.directed);
    names.reorder(&order);
    let way = if keys.directed {
        "directed"
    } else {
        "undirected"
    };
    let mut notices = vec![format!(
        "read {} and {} ({form})",
        counted(graph.vertices(), "vertex", "vertices"),
        counted(
            graph.edges(),
            &format!("{way} edge"),
            &format!("{way} edges")
        ),
    )];
    if listed > graph.edges() {
        notices.push(format!(
            "dropped {} and {}",
            counted(loops, "self-loop", "self-loops"),
            counted(
                listed - loops - graph.edges(),
                "repeated edge",
                "repeated edges"
            ),
        ));
    }
    notices.append(&mut remarks);
    notices
        .iter_mut()
        .for_each(|text| text.insert_str(0, &format!("{name}: ")));
    Ok(Reading {
        graph,
        names,
        notices,
    })
}

/// A remark on the first two ids that are probably one, typed in two ways.
fn lookalikes(names: &Names) -> Option<String> {
    let vertices = 0..names.len() as u32;
    if names.len() > TYPED_VERTICES_MAX || vertices.clone().all(|v| names.text(v).is_none()) {
        return None;
    }
    let mut seen = HashMap::new();
    vertices.into_iter().find_map(|vertex| {
        let id = names.get(vertex);
        let folded: String = id.nfkc().flat_map(char::to_lowercase).collect();
        let bare = folded.trim_end_matches(".0").trim_end_matches('.');
        let other = seen.insert(bare.trim_start_matches('0').to_owned(), vertex)?;
        let [one, other] = [id, names.get(other)].map(|id| excerpt(id.as_bytes()));
        Some(format!(
            "{other} and {one} are spelled differently, so they are two vertices"
        ))
    })
}

fn counted(count: usize, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}

/// Some of a file's text, fit for a message.
pub fn excerpt(text: &[u8]) -> String {
    let text = spelling(&text[..text.len().min(400)]);
    let visible = |c: char| if c.is_control() { '\u{fffd}' } else { c };
    let short: String = text.chars().take(60).map(visible).collect();
    let more = if text.chars().nth(60).is_some() {
        "…"
    } else {
        ""
    };
    format!("`{short}{more}`")
}
