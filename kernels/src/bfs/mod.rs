//! Breadth-first search from many sources at once. `docs/bfs.md` has the method.
//!
//! Each vertex has a row of bits, one for each source that has reached it, and one OR moves all
//! those searches along an edge (Then and others, VLDB 2014). A level is *pushed* from the
//! vertices whose rows have just grown or, where that is more work, *pulled* by those whose rows
//! can still grow (Beamer and others, SC 2012). Whole rows are passed on, old bits and all: the old
//! ones have reached the neighbour already, and so no third array is needed for the frontier.

mod counts;
mod cpu;
mod cut;
pub mod fpga;
mod gpu;
mod graph;
mod memory;
mod names;
mod outputs;
mod prepared;
mod read;
mod reference;
#[cfg(test)]
mod tests;

use std::io::Read;
use std::sync::{Arc, OnceLock};

use counts::{DistanceCounts, HOPS};
use cut::SEGMENT_SOURCES;
use graph::Graph;
use hetmr_schemas::batch::BatchOutput;
use hetmr_schemas::bfs::{Bfs, Sources};
use hetmr_schemas::device::{Cpu, DeviceType, Gpu, Kernel, Opencl};
use hetmr_schemas::files::PREPARED;
use hetmr_schemas::partial::Fields;
use hetmr_schemas::shape::Shape;
use hetmr_schemas::written::Written;
use names::Names;
use serde_json::json;

use crate::backend::cuda::{Card, open_when_idle};
use crate::backend::opencl::Context;
use crate::{
    Analysis, Cancel, Diagnostic, Error, Inputs, Mapper, Opened, Placement, Threading, Total,
    Workload,
};

/// The engine writes them alone: a few gigabytes, in under a minute.
const DISTANCE_ROWS_MAX: usize = 100_000_000;

/// More would only wait for the steps of reading that are sequential.
const READ_THREADS_MAX: usize = 16;

/// A device's searches, and the code that they run.
type Searches = (Vec<Box<dyn Search>>, Kernel);

/// The search state of one CPU thread or one GPU stream.
trait Search: Send {
    /// The most sources in one pass.
    fn width(&self) -> usize;

    /// Searches from `sources`, which are distinct, and at least one.
    fn pass(
        &mut self,
        sources: &[u32],
        by_source: bool,
        cancel: &Cancel,
    ) -> Result<DistanceCounts, Error>;

    /// Searches from any number of sources.
    fn passes(
        &mut self,
        sources: &[u32],
        by_source: bool,
        cancel: &Cancel,
    ) -> Result<DistanceCounts, Error> {
        let mut found = DistanceCounts::default();
        for sources in sources.chunks(self.width()) {
            found.append(self.pass(sources, by_source, cancel)?);
        }
        Ok(found)
    }
}

/// The `bfs` workload.
pub struct Distances {
    graph: Arc<Graph>,
    /// Empty in an agent, which writes no outputs.
    names: Names,
    /// In the plan's order; none if every vertex is a source.
    listed: Option<Vec<u32>>,
    cut: Arc<OnceLock<Arc<[u32]>>>,
    writes_distances: bool,
    writes_centrality: bool,
    /// Whether a CUDA card should use Dynamic Parallelism.
    nests: bool,
    notices: Vec<String>,
    ambiguity: Option<String>,
}

/// The result's fields, and warnings that need no file.
pub(crate) fn analyze(keys: &Bfs) -> Analysis {
    let names = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
    let is_backwards = keys.bipartite == Some(true) && keys.directed;
    Analysis {
        fields: names(&["vertices", "edges", HOPS, "diameter", "mean_distance"]),
        counts: names(&["vertices", "edges", "diameter"]),
        diagnostics: Vec::from_iter(is_backwards.then(|| Diagnostic {
            key: "directed".into(),
            problem: "every edge leads from left to right, so no path is longer than one".into(),
            remedy: "leave out `directed` or `bipartite`".into(),
            is_warning: true,
        })),
        ..Analysis::default()
    }
}

/// Runs `work` on a pool of threads that ends with it.
fn in_parallel<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.min(READ_THREADS_MAX));
    let failed = |error| Error::Unsupported(format!("cannot start threads: {error}"));
    pool.build().map_err(failed)?.install(work)
}

impl Distances {
    /// Takes the graph that the engine has built, or else reads it from the user's file.
    pub fn new(keys: &Bfs, inputs: &Inputs) -> Result<Self, Error> {
        if !inputs.bundles.contains_key(PREPARED) {
            return Self::read(keys, inputs);
        }
        let (graph, sources) = (std::fs::File::open(inputs.file(PREPARED)?.1))
            .and_then(prepared::decode)
            .map_err(|error| Error::Unsupported(format!("cannot read the built graph: {error}")))?;
        Ok(Self {
            cut: Arc::new(OnceLock::from(Arc::<[u32]>::from(&sources[..]))),
            listed: Some(sources),
            ..Self::of(keys, graph)
        })
    }

    fn of(keys: &Bfs, graph: Graph) -> Self {
        Self {
            graph: Arc::new(graph),
            names: Names::default(),
            listed: None,
            cut: Arc::default(),
            writes_distances: keys.writes_distances(),
            writes_centrality: keys.centrality,
            nests: keys.dynamic_parallelism,
            notices: Vec::new(),
            ambiguity: None,
        }
    }

    /// Reads the graph, and finds the sources in it.
    fn read(keys: &Bfs, inputs: &Inputs) -> Result<Self, Error> {
        let (file, opened) = inputs.open("graph")?;
        let reading = in_parallel(|| read::read(opened, &file.name, keys))?;
        let mut workload = Self {
            names: reading.names,
            notices: reading.notices,
            ambiguity: reading.ambiguity,
            ..Self::of(keys, reading.graph)
        };
        if let Sources::List(ids) = &keys.sources {
            // A misread file is the likely cause of an unknown source.
            let cause = workload.ambiguity.clone().map(Error::Input);
            (workload.list(ids, &file.name)).map_err(|error| cause.unwrap_or(error))?;
        }
        let rows = workload.source_count() * workload.graph.vertices();
        if workload.writes_distances && rows > DISTANCE_ROWS_MAX {
            return Err(Error::Key {
                key: "sources".into(),
                problem: format!(
                    "distances.csv would have {rows} rows, and the limit is {DISTANCE_ROWS_MAX}; \
                     list fewer sources, or set `distances: false`"
                ),
            });
        }
        // The engine meanwhile copies the file and starts its agents. If no thread can be started,
        // the first use makes the cut.
        let (graph, cut) = (Arc::clone(&workload.graph), Arc::clone(&workload.cut));
        let listed = workload.listed.clone();
        let make = move || _ = cut.get_or_init(|| cut::of(&graph, listed.as_deref()));
        let _ = std::thread::Builder::new().spawn(make);
        Ok(workload)
    }

    fn list(&mut self, ids: &[Written], file: &str) -> Result<(), Error> {
        let spelled = |id: &Written| read::spelling(id.0.trim().as_bytes()).into_owned();
        let ids: Vec<_> = ids.iter().map(spelled).collect();
        let (mut listed, mut seen) = (Vec::new(), hashbrown::HashSet::new());
        for (at, found) in self.names.find(&ids).into_iter().enumerate() {
            let vertex = found.ok_or_else(|| Error::Key {
                key: format!("sources.{at}"),
                problem: format!(
                    "the source {} is not a vertex of {file}, whose ids look like {}",
                    read::excerpt(ids[at].as_bytes()),
                    read::excerpt(self.names.get(0).as_bytes())
                ),
            })?;
            listed.extend(seen.insert(vertex).then_some(vertex));
        }
        if listed.len() < ids.len() {
            (self.notices).push("a source that is listed twice counts once".into());
        }
        self.listed = Some(listed);
        Ok(())
    }

    fn source_count(&self) -> usize {
        self.listed.as_ref().map_or(self.graph.vertices(), Vec::len)
    }

    /// The sources, segment by segment.
    fn cut(&self) -> &Arc<[u32]> {
        (self.cut).get_or_init(|| cut::of(&self.graph, self.listed.as_deref()))
    }

    fn opened(&self, (searches, kernel): Searches) -> Opened {
        let by_source = self.writes_centrality;
        let width = searches.first().map_or(1, |search| search.width());
        let mapper = |search| -> Box<dyn Mapper> {
            Box::new(SourceMapper {
                search,
                sources: Arc::clone(self.cut()),
                by_source,
            })
        };
        Opened {
            mappers: searches.into_iter().map(mapper).collect(),
            threading: Threading::Together,
            batch_max: width.div_ceil(SEGMENT_SOURCES),
            kernel,
        }
    }
}

impl Workload for Distances {
    fn shape(&self) -> Shape {
        Shape {
            cut: "bfs/1".into(),
            segments: self.source_count().div_ceil(SEGMENT_SOURCES) as u64,
            block: 1,
            duplicates: true,
        }
    }

    fn notices(&self) -> Vec<String> {
        [&self.notices, self.ambiguity.as_slice()].concat()
    }

    fn ambiguity(&self) -> Option<String> {
        self.ambiguity.clone()
    }

    fn prepared(&self) -> Option<Box<dyn Read + '_>> {
        Some(prepared::encode(&self.graph, self.cut()))
    }

    fn open_cpu(&self, cpu: &Cpu, _: &Placement) -> Result<Opened, Error> {
        let searches = cpu::open(&self.graph, self.source_count(), cpu.threads as usize)?;
        Ok(self.opened(searches))
    }

    fn open_cuda(&self, gpu: &Gpu, place: &Placement) -> Result<Opened, Error> {
        open_when_idle(|| {
            let (sources, card) = (self.source_count(), Card::open(gpu)?);
            let searches = gpu::cuda::open(&self.graph, sources, self.nests, &card, place)?;
            Ok(self.opened(searches))
        })
    }

    fn open_opencl(&self, device: &Opencl, place: &Placement) -> Result<Opened, Error> {
        let (graph, context) = (&self.graph, Context::open(device)?);
        Ok(self.opened(match device.r#type {
            DeviceType::Accelerator => fpga::open(graph, place.fpga_binary.as_deref(), &context)?,
            _ => gpu::opencl::open(graph, self.source_count(), &context)?,
        }))
    }

    fn finish(&self, total: &Total) -> Result<Fields, Error> {
        let failed = |why: &str| Error::Unsupported(why.into());
        let hops =
            counts::hops(total.value).ok_or_else(|| failed("the sum of hops is malformed"))?;
        // `hetmr try` finishes a single segment.
        let is_whole = hops[0] == self.source_count() as u64;
        let degree = |&source: &u32| self.graph.outgoing.of(source).len();
        let listed_arcs = self.listed.as_ref().map(|it| it.iter().map(degree).sum());
        let is_this_graph = match is_whole {
            true => {
                hops.get(1).map_or(0, |&it| it as usize) == listed_arcs.unwrap_or(self.graph.arcs())
            }
            false => hops[0] <= SEGMENT_SOURCES as u64,
        };
        if !is_this_graph {
            return Err(failed(
                "the segments' results do not match the graph; start a new run",
            ));
        }
        if is_whole && (self.writes_distances || self.writes_centrality) {
            let cells = outputs::CsvIds::new(&self.names);
            if self.writes_centrality {
                cells.centrality(total.rows, total.outputs)?;
            }
            let sources = || self.listed.clone().unwrap_or_else(|| self.names.sorted());
            if self.writes_distances
                && cells.distances(&self.graph, &sources(), total.outputs)? != hops
            {
                return Err(failed(
                    "the devices' `hops` differ from those of the reference search",
                ));
            }
        }
        let pairs: u128 = hops[1..].iter().map(|&pairs| u128::from(pairs)).sum();
        let steps: u128 = (hops.iter().zip(0..))
            .map(|(&pairs, d)| u128::from(pairs) * d)
            .sum();
        let fields = [
            ("vertices", json!(self.graph.vertices())),
            ("edges", json!(self.graph.edges())),
            ("diameter", json!(hops.len() - 1)),
            (
                "mean_distance",
                json!((pairs > 0).then(|| steps as f64 / pairs as f64)),
            ),
            (HOPS, json!(hops)),
        ];
        Ok(fields.map(|(name, value)| (name.into(), value)).into())
    }
}

/// Searches from the sources of each segment.
struct SourceMapper {
    search: Box<dyn Search>,
    sources: Arc<[u32]>,
    by_source: bool,
}

impl Mapper for SourceMapper {
    fn map(&mut self, segments: &[u64], _: u32, cancel: &Cancel) -> Result<BatchOutput, Error> {
        let sources_of = |&segment: &u64| {
            let sources = self.sources.chunks(SEGMENT_SOURCES).nth(segment as usize);
            sources.ok_or(Error::NoSuchSegment(segment))
        };
        let parts: Vec<_> = segments.iter().map(sources_of).collect::<Result<_, _>>()?;
        let found = self
            .search
            .passes(&parts.concat(), self.by_source, cancel)?;
        let (mut batch_output, mut stats) = (BatchOutput::from(found.value()), &found.stats[..]);
        for (&segment, sources) in segments.iter().zip(parts) {
            let own = stats.split_off(..sources.len());
            (batch_output.rows).extend(own.map(|own| counts::row(segment, sources, own)));
        }
        Ok(batch_output)
    }
}
