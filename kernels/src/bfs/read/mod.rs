//! Reads a graph from an edge list, a table or a MatrixMarket file.
//!
//! A MatrixMarket file describes itself. For any other, `sample` finds the separator and `layout`
//! the header and columns, from the first rows. `rows` then checks every row against that layout.
//! Whatever is skipped gets a notice. Where a second reading is plausible, the file is *ambiguous*:
//! the first such place is reported, with the key that settles it.

mod ambiguity;
mod blocks;
mod edges;
mod fields;
mod header;
mod layout;
mod market;
mod number;
mod rows;
mod sample;
mod table;

use std::collections::BTreeMap;

use blocks::{Block, Blocks};
pub use edges::spelling;
use hashbrown::HashMap;
use hetmr_schemas::bfs::Bfs;
use unicode_normalization::UnicodeNormalization;

use super::graph::Graph;
use super::names::Names;
use crate::Error;
use crate::text::Reader;

pub const VERTICES_MAX: u64 = 100_000_000;
/// Twice this many arcs can still be counted in 32 bits.
pub const EDGES_MAX: u64 = 1_000_000_000;
/// The prefixes of a bipartite graph's ids.
const SIDES: [&str; 2] = ["left:", "right:"];
/// Larger graphs are not searched for typing mistakes.
const TYPED_VERTICES_MAX: usize = 100_000;

/// A graph, and how its file was understood.
pub struct GraphFile {
    pub graph: Graph,
    pub names: Names,
    pub notices: Vec<String>,
    pub ambiguity: Option<String>,
}

/// The edges as a file lists them, their ids, and the file's format in words.
type EdgeList = (Vec<[u32; 2]>, Names, String);

struct LineError {
    line: u64,
    problem: String,
}

impl LineError {
    fn at(line: u64, problem: impl Into<String>) -> Self {
        let (line, problem) = (line.max(1), problem.into());
        Self { line, problem }
    }

    fn empty(line: u64) -> Self {
        let problem = "the graph is empty: the file has no edge outside its comments and header";
        Self::at(line, problem)
    }
}

/// What the user must be told about a file.
#[derive(Default)]
struct Report {
    notices: Vec<String>,
    /// For each thing that is counted, its first line and its count.
    counts: BTreeMap<&'static str, (u64, u64)>,
    ambiguity: Option<LineError>,
}

impl Report {
    fn notice(&mut self, text: impl Into<String>) {
        self.notices.push(text.into());
    }

    fn count(&mut self, what: &'static str, line: u64, count: u64) {
        self.counts.entry(what).or_insert((line, 0)).1 += count;
    }

    fn ambiguous(&mut self, line: u64, problem: String) {
        self.ambiguity.get_or_insert(LineError { line, problem });
    }

    fn ambiguous_row(&mut self, row: &sample::Row, problem: &str) {
        self.ambiguous(row.number, format!("{} {problem}", excerpt(row.text)));
    }

    fn append(&mut self, later: Self) {
        self.ambiguity = self.ambiguity.take().or(later.ambiguity);
        (later.counts.into_iter()).for_each(|(what, (line, count))| self.count(what, line, count));
    }
}

/// Reads `file`, which messages call `name`.
pub fn read(file: Reader, name: &str, keys: &Bfs) -> Result<GraphFile, Error> {
    let mut report = Report::default();
    let list = Blocks::new(file).and_then(|mut blocks| {
        let head = sample::read_head(&mut blocks, keys)?;
        match market::has_banner(&head.text) {
            true => market::read(head, &mut blocks, keys, &mut report),
            false => table::read(head, &mut blocks, keys, &mut report),
        }
    });
    let locate = |LineError { line, problem }| format!("{name}:{line}: {problem}");
    let ambiguity = report.ambiguity.map(locate);
    // An earlier ambiguity is the likely cause of an error.
    let failed = |error| Error::Input(ambiguity.clone().unwrap_or(locate(error)));
    let (pairs, mut names, format) = list.map_err(failed)?;
    report.notices.extend(similar_ids(&names));

    let (listed, loops) = (pairs.len(), pairs.iter().filter(|[a, b]| a == b).count());
    let (graph, order) = Graph::new(names.len(), pairs, keys.directed);
    names.reorder(&order);
    let edge = ["undirected edge", "directed edge"][usize::from(keys.directed)];
    let (vertices, edges) = (
        counted(graph.vertices(), "vertex"),
        counted(graph.edges(), edge),
    );
    let mut notices = vec![format!("read {vertices} and {edges} ({format})")];
    let repeats = counted(listed - loops - graph.edges(), "repeated edge");
    let dropped = format!("dropped {} and {repeats}", counted(loops, "self-loop"));
    notices.extend((listed > graph.edges()).then_some(dropped));
    for (what, (line, count)) in report.counts {
        notices.push(format!("{what}: {count}, starting in line {line}"));
    }
    let notices = notices.iter().chain(&report.notices);
    Ok(GraphFile {
        graph,
        names,
        notices: notices.map(|text| format!("{name}: {text}")).collect(),
        ambiguity,
    })
}

/// A notice about the first two ids that are probably one, typed in two ways.
fn similar_ids(names: &Names) -> Option<String> {
    let mut vertices = 0..names.len() as u32;
    if names.len() > TYPED_VERTICES_MAX || vertices.clone().all(|v| names.text(v).is_none()) {
        return None;
    }
    let mut seen = HashMap::new();
    vertices.find_map(|vertex| {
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

fn counted(count: usize, noun: &str) -> String {
    match (count, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "vertex") => format!("{count} vertices"),
        _ => format!("{count} {noun}s"),
    }
}

/// Some of a file's text, shortened and quoted for a message.
pub fn excerpt(text: &[u8]) -> String {
    let text = spelling(&text[..text.len().min(400)]);
    let visible = |c: char| if c.is_control() { '\u{fffd}' } else { c };
    let short: String = text.chars().take(60).map(visible).collect();
    let more = text.chars().nth(60).map_or("", |_| "…");
    format!("`{short}{more}`")
}
