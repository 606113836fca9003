//! The search through OpenCL, on anything but an FPGA. `search.cl` has the method.

use std::sync::Arc;

use hetmr_schemas::device::DeviceType;

use super::memory::MemoryNeeds;
use super::{
    BURST_MAX, Level, QUAD_SOURCES, QUADS_MAX, Slice, Slices, queued_levels, search_in_bursts, used,
};
use crate::backend::opencl::{Buffer, Context, Function, Program, Queue};
use crate::bfs::counts::DistanceCounts;
use crate::bfs::graph::Graph;
use crate::bfs::{Search, Searches};
use crate::{Cancel, Error};

const SOURCE: &str = include_str!("search.cl");
const GROUP_SIZE_MAX: usize = 256;
/// How many quads a pull reads in the time that a push takes for one.
const PUSH_COST: u32 = 32;

/// What the queues share, and only read.
struct DeviceGraph {
    out_starts: Buffer<u32>,
    out_neighbours: Buffer<u32>,
    /// Only of a directed graph.
    in_neighbours: Option<Buffer<u32>>,
    in_slices: Buffer<Slice>,
    in_slice_count: usize,
    /// The most that a frontier can have.
    out_slice_count: usize,
    vertices: usize,
    arcs: usize,
}

/// One queue's search.
struct QueueSearch {
    graph: Arc<DeviceGraph>,
    queue: Queue,
    /// `seed`, `expand` and `commit`.
    functions: [Function; 3],
    groups: usize,
    group_size: usize,
    width: usize,
    sources: Buffer<u32>,
    /// `seen` and `fresh`.
    rows: [Buffer<[u32; 4]>; 2],
    /// `touched`, `grown` and `reached`.
    by_vertex: [Buffer<u32>; 3],
    frontier: Buffer<Slice>,
    levels: Buffer<Level>,
    counts: Buffer<u32>,
}

/// A search for each queue that there is memory for.
pub fn open(graph: &Graph, sources: usize, context: &Context) -> Result<Searches, Error> {
    let (program, slices) = (context.build(SOURCE, "-cl-std=CL1.2")?, Slices::of(graph));
    let needs = MemoryNeeds::of(graph, &slices);
    let sources_max = (2 * context.buffer_bytes_max() / needs.quad_bytes).max(1) * QUAD_SOURCES;
    // OpenCL does not tell how much is free.
    let memory_bytes = context.description.memory_bytes as usize;
    let (queues, quads) = needs.fit(sources.min(sources_max), memory_bytes)?;

    let queue = Queue::new(context)?;
    let incoming = graph.is_directed().then(|| &graph.incoming().neighbours);
    let graph = Arc::new(DeviceGraph {
        out_starts: queue.upload(context, &graph.outgoing.starts)?,
        out_neighbours: queue.upload(context, &graph.outgoing.neighbours)?,
        in_neighbours: (incoming.map(|arcs| queue.upload(context, arcs))).transpose()?,
        in_slices: queue.upload(context, &slices.incoming)?,
        in_slice_count: slices.incoming.len(),
        out_slice_count: slices.outgoing_count,
        vertices: graph.vertices(),
        arcs: graph.arcs(),
    });
    queue.wait(&Cancel::default())?;
    let search = |_| Ok(Box::new(QueueSearch::new(&graph, context, &program, quads)?) as _);
    let searches: Result<_, Error> = (0..queues.min(context.queues())).map(search).collect();
    let name = format!("bfs opencl, {} sources a pass", quads * QUAD_SOURCES);
    Ok((searches?, program.record(name)))
}

impl QueueSearch {
    fn new(
        graph: &Arc<DeviceGraph>,
        context: &Context,
        program: &Program,
        quads: usize,
    ) -> Result<Self, Error> {
        let [seed, expand, commit] = ["seed", "expand", "commit"].map(|it| program.function(it));
        let functions = [seed?, expand?, commit?];
        let allowed = functions.iter().map(|it| it.group_size_max);
        let allowed = allowed.fold(GROUP_SIZE_MAX, usize::min);
        if allowed < QUADS_MAX {
            return Err(Error::Ineligible(format!(
                "its work-groups have {allowed} work-items, and the search needs {QUADS_MAX}"
            )));
        }
        let (queue, vertices, width) = (Queue::new(context)?, graph.vertices, quads * QUAD_SOURCES);
        let rows = || queue.zeros(context, quads * vertices);
        let by_vertex = || queue.zeros(context, vertices);
        // A GPU hides the latency of its memory behind other work-groups.
        let groups_per_unit = match context.description.r#type {
            DeviceType::Gpu => 8,
            _ => 1,
        };
        let search = Self {
            graph: Arc::clone(graph),
            functions,
            groups: groups_per_unit * context.description.compute_units.max(1) as usize,
            group_size: 1 << allowed.ilog2(),
            width,
            sources: queue.zeros(context, width)?,
            rows: [rows()?, rows()?],
            by_vertex: [by_vertex()?, by_vertex()?, by_vertex()?],
            frontier: queue.zeros(context, graph.out_slice_count)?,
            levels: queue.zeros(context, BURST_MAX + 1)?,
            counts: queue.zeros(context, (BURST_MAX + 1) * width)?,
            queue,
        };
        search.queue.wait(&Cancel::default()).map(|()| search)
    }

    fn set_arguments(&mut self, sources: usize, by_source: bool) -> Result<(), Error> {
        let (graph, [seen, fresh]) = (&*self.graph, &self.rows);
        let [touched, grown, reached] = &self.by_vertex;
        for function in &mut self.functions {
            // SAFETY: these are `JOB` after its first, and the buffers live as long as the function.
            unsafe {
                function.set(
                    1,
                    &[
                        &(sources as u32),
                        &u32::from(by_source),
                        &(graph.vertices as u32),
                        &(graph.in_slice_count as u32),
                        &PUSH_COST,
                        &graph.out_starts,
                        &graph.out_neighbours,
                        (graph.in_neighbours.as_ref()).unwrap_or(&graph.out_neighbours),
                        &graph.in_slices,
                        &self.sources,
                        seen,
                        fresh,
                        touched,
                        grown,
                        reached,
                        &self.frontier,
                        &self.levels,
                        &self.counts,
                    ],
                )
            }?;
        }
        Ok(())
    }

    /// `counted` is the number of counts in each level.
    fn burst(
        &mut self,
        levels: &mut [Level],
        is_first: bool,
        counted: usize,
        cancel: &Cancel,
    ) -> Result<Vec<u32>, Error> {
        let (queue, [seed, expand, commit]) = (&self.queue, &mut self.functions);
        queue.write(&self.levels, levels)?;
        queue.clear(&self.counts, levels.len() * counted)?;
        // SAFETY: `touched` lets a vertex into `reached` once a level, so that and `frontier` have
        // room; and no level is beyond `BURST_MAX`.
        let launch = |function: &mut Function, level: usize| unsafe {
            function.set(0, &[&(level as u32)])?;
            queue.launch(function, self.groups, self.group_size)
        };
        if is_first {
            launch(seed, 0)?;
            launch(commit, 0)?;
        }
        for level in 1..levels.len() {
            launch(expand, level)?;
            launch(commit, level)?;
        }
        queue.wait(cancel)?;
        queue.read(&self.levels, levels)?;
        let mut counts = vec![0; used(levels) * counted];
        queue.read(&self.counts, &mut counts).map(|()| counts)
    }
}

impl Search for QueueSearch {
    fn width(&self) -> usize {
        self.width
    }

    fn pass(
        &mut self,
        sources: &[u32],
        by_source: bool,
        cancel: &Cancel,
    ) -> Result<DistanceCounts, Error> {
        // A cancelled burst may still be running.
        self.queue.wait(cancel)?;
        self.set_arguments(sources.len(), by_source)?;
        self.queue.write(&self.sources, sources)?;
        let (vertices, quads) = (self.graph.vertices, sources.len().div_ceil(QUAD_SOURCES));
        (self.rows.iter()).try_for_each(|rows| self.queue.clear(rows, quads * vertices))?;
        (self.by_vertex[..2].iter()).try_for_each(|flags| self.queue.clear(flags, vertices))?;
        let (arcs, counted) = (self.graph.arcs, sources.len() * usize::from(by_source));
        let burst = |levels: &mut [Level], is_first| self.burst(levels, is_first, counted, cancel);
        search_in_bursts(
            (sources.len(), by_source),
            arcs,
            queued_levels,
            cancel,
            burst,
        )
    }
}
