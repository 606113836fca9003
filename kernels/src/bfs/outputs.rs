//! The CSV files. Their rows are in the order of the vertices' ids.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::counts::{self, CENTRALITY};
use super::graph::Graph;
use super::names::{Names, Texts};
use super::reference::{self, UNREACHED};
use crate::{Error, Rows};

/// The vertices in the order of their ids, each as a cell.
pub struct CsvIds {
    sorted: Vec<u32>,
    /// Each vertex's place in `sorted`.
    ranks: Vec<u32>,
    /// By that place.
    texts: Texts,
}

/// A name in quotes, and behind an apostrophe if a spreadsheet would take it for a formula. One
/// that looks so already gets another, so that the first can always be taken off again.
fn quoted(name: &str) -> String {
    let is_negative = name
        .strip_prefix('-')
        .is_some_and(|digits| !digits.is_empty() && digits.bytes().all(|c| c.is_ascii_digit()));
    let is_formula = name
        .trim_start_matches('\'')
        .starts_with(crate::text::FORMULA_STARTS)
        && !is_negative;
    let guard = if is_formula { "'" } else { "" };
    format!("\"{guard}{}\"", name.replace('"', "\"\""))
}

fn write<T>(
    folder: &Path,
    name: &str,
    fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<T>,
) -> Result<T, Error> {
    let written = File::create(folder.join(name)).and_then(|file| {
        let mut file = BufWriter::with_capacity(1 << 18, file);
        let made = fill(&mut file)?;
        file.flush().map(|()| made)
    });
    written.map_err(|error| Error::Unsupported(format!("cannot write {name}: {error}")))
}

impl CsvIds {
    pub fn new(names: &Names) -> Self {
        let (sorted, mut ranks, mut texts) =
            (names.sorted(), vec![0; names.len()], Texts::default());
        for &vertex in &sorted {
            ranks[vertex as usize] = match names.text(vertex) {
                Some(name) => texts.push(&[&quoted(name)]),
                None => texts.push(&[&names.get(vertex)]),
            } as u32;
        }
        Self {
            sorted,
            ranks,
            texts,
        }
    }

    /// Writes `distances.csv`, and gives the `hops` of its rows. Of the neighbours that are one
    /// step nearer to the source, the parent is the one with the first id.
    pub fn distances(
        &self,
        graph: &Graph,
        sources: &[u32],
        folder: &Path,
    ) -> Result<Vec<u64>, Error> {
        write(folder, "distances.csv", |file| {
            let mut hops = Vec::new();
            writeln!(file, "source,vertex,distance,parent")?;
            for &source in sources {
                let distances = reference::distances(graph, source);
                reference::count(&distances, &mut hops);
                let source = self.texts.get(self.ranks[source as usize] as usize);
                for (rank, &vertex) in self.sorted.iter().enumerate() {
                    let (cell, distance) = (self.texts.get(rank), distances[vertex as usize]);
                    if distance == UNREACHED {
                        writeln!(file, "{source},{cell},,")?;
                        continue;
                    }
                    let nearer = (graph.incoming().of(vertex).iter())
                        .filter(|&&neighbour| distances[neighbour as usize] < distance);
                    let parent = nearer
                        .map(|&neighbour| self.ranks[neighbour as usize])
                        .min();
                    let parent = parent.map_or("", |rank| self.texts.get(rank as usize));
                    writeln!(file, "{source},{cell},{distance},{parent}")?;
                }
            }
            Ok(hops)
        })
    }

    /// Writes `centrality.csv`.
    pub fn centrality(&self, rows: &dyn Rows, folder: &Path) -> Result<(), Error> {
        write(folder, "centrality.csv", |file| {
            let mut stats = Vec::new();
            rows.each(CENTRALITY, &mut |_, text| {
                for (source, reach) in counts::stats(text)? {
                    let rank = self.ranks.get(source as usize);
                    let unknown = || io::Error::other("the journal names an unknown vertex");
                    stats.push((*rank.ok_or_else(unknown)?, reach));
                }
                Ok(())
            })?;
            stats.sort_unstable_by_key(|&(rank, _)| rank);
            writeln!(file, "vertex,closeness,harmonic,eccentricity,reached")?;
            for (rank, reach) in stats {
                write!(file, "{},", self.texts.get(rank as usize))?;
                if reach.vertices > 0 {
                    write!(
                        file,
                        "{}",
                        f64::from(reach.vertices) / reach.distance_sum as f64
                    )?;
                }
                writeln!(
                    file,
                    ",{},{},{}",
                    reach.harmonic, reach.eccentricity, reach.vertices
                )?;
            }
            Ok(())
        })
    }
}
