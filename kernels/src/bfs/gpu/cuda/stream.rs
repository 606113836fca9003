//! One stream's search.

use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaSlice, DevicePtr, PushKernelArg};

use super::job::Job;
use super::{DeviceGraph, Launch};
use crate::backend::cuda::Lane;
use crate::bfs::Search;
use crate::bfs::counts::DistanceCounts;
use crate::bfs::gpu::{
    Level, QUAD_BYTES, QUAD_SOURCES, Slice, queued_levels, search_in_bursts, used,
};
use crate::{Cancel, Error};

/// The most levels in a burst. Nested launches are pending until their burst ends, and a card
/// allows 2,048 of those for both streams.
const LEVELS_MAX: usize = 256;
/// How many quads a pull reads in the time that a push takes for one, with its scattered atomics.
const PUSH_COST: u32 = 32;

pub struct Stream {
    graph: Arc<DeviceGraph>,
    lane: Lane,
    sources: CudaSlice<u32>,
    even_rows: CudaSlice<u64>,
    odd_rows: CudaSlice<u64>,
    touched: CudaSlice<u32>,
    grown: CudaSlice<u32>,
    closed: CudaSlice<u32>,
    reached: CudaSlice<u32>,
    frontier: CudaSlice<Slice>,
    /// The last level of the burst before, and then those of this one.
    levels: CudaSlice<Level>,
    counts: CudaSlice<u32>,
}

impl Stream {
    pub(super) fn new(graph: Arc<DeviceGraph>, lane: Lane, quads: usize) -> Result<Self, Error> {
        let (stream, vertices) = (Arc::clone(&lane.stream), graph.vertices);
        Ok(Self {
            sources: stream.alloc_zeros(quads * QUAD_SOURCES)?,
            even_rows: stream.alloc_zeros(2 * quads * vertices)?,
            odd_rows: stream.alloc_zeros(2 * quads * vertices)?,
            touched: stream.alloc_zeros(vertices)?,
            grown: stream.alloc_zeros(vertices)?,
            closed: stream.alloc_zeros(vertices)?,
            reached: stream.alloc_zeros(vertices)?,
            // SAFETY: a push reads only the slices that the launch before it has written.
            frontier: unsafe { stream.alloc(graph.out_slice_count.max(1)) }?,
            // SAFETY: each burst first copies in all the levels that it uses.
            levels: unsafe { stream.alloc(LEVELS_MAX + 1) }?,
            counts: stream.alloc_zeros((LEVELS_MAX + 1) * quads * QUAD_SOURCES)?,
            graph,
            lane,
        })
    }

    fn address<T>(&self, buffer: &CudaSlice<T>) -> CUdeviceptr {
        buffer.device_ptr(&self.lane.stream).0
    }

    /// Rows are only as long as `sources` need, so a short batch moves less memory.
    fn job(&self, sources: usize, by_source: bool) -> Job {
        let (graph, quads) = (&*self.graph, sources.div_ceil(QUAD_SOURCES));
        Job {
            out_starts: self.address(&graph.out_starts),
            out_neighbours: self.address(&graph.out_neighbours),
            in_neighbours: self.address(
                graph
                    .in_neighbours
                    .as_ref()
                    .unwrap_or(&graph.out_neighbours),
            ),
            in_slices: self.address(&graph.in_slices),
            sources: self.address(&self.sources),
            even_rows: self.address(&self.even_rows),
            odd_rows: self.address(&self.odd_rows),
            touched: self.address(&self.touched),
            grown: self.address(&self.grown),
            closed: self.address(&self.closed),
            reached: self.address(&self.reached),
            frontier: self.address(&self.frontier),
            levels: self.address(&self.levels),
            counts: if by_source {
                self.address(&self.counts)
            } else {
                0
            },
            stop: self.address(&self.lane.stop),
            in_slice_count: graph.in_slices.len() as u32,
            source_count: sources as u32,
            quads: quads as u32,
            push_cost: PUSH_COST,
            cached_vertices: (graph.cache_bytes / 2 / (quads * QUAD_BYTES)) as u64,
            level_count: 0,
            blocks_max: graph.kernels.expand.1.grid_dim.0,
        }
    }

    fn launch(
        &self,
        Launch(function, config): &Launch,
        job: &Job,
        level: usize,
    ) -> Result<(), Error> {
        let level = level as u32;
        let mut launch = self.lane.stream.launch_builder(function);
        launch.arg(job).arg(&level);
        // SAFETY: every kernel takes a `Job` and a level. The buffers outlive the launch, since
        // they are freed in stream order. `touched` lets a vertex into `reached` once a level, so
        // that and `frontier` have room; and no level is beyond `LEVELS_MAX`.
        unsafe { launch.launch(*config) }?;
        Ok(())
    }

    fn burst(
        &mut self,
        mut job: Job,
        levels: &mut [Level],
        is_first: bool,
        cancel: &Cancel,
    ) -> Result<Vec<u32>, Error> {
        let (stream, kernels) = (Arc::clone(&self.lane.stream), &self.graph.kernels);
        let counted = job.source_count as usize * usize::from(job.counts != 0);
        job.level_count = levels.len() as u32;
        stream.memcpy_htod(&*levels, &mut self.levels)?;
        if counted > 0 {
            stream.memset_zeros(&mut self.counts.slice_mut(..levels.len() * counted))?;
        }
        if is_first {
            self.launch(&kernels.seed, &job, 0)?;
            self.launch(&kernels.commit, &job, 0)?;
        }
        if !kernels.are_nested {
            for level in 1..levels.len() {
                self.launch(&kernels.expand, &job, level)?;
                self.launch(&kernels.commit, &job, level)?;
            }
        } else if !is_first {
            self.launch(&kernels.expand, &job, 1)?;
        }
        self.lane.wait(cancel)?;
        stream.memcpy_dtoh(&self.levels.slice(..levels.len()), levels)?;
        stream.synchronize()?;
        // A launch that fails on the card would otherwise look like the end of the search.
        let was_never_run = |level: &Level| level.blocks_committed == 0;
        if kernels.are_nested && levels.get(used(levels)).is_some_and(was_never_run) {
            let reason = "the GPU failed to launch a level; set `dynamic_parallelism: false`";
            return Err(Error::Unsupported(reason.into()));
        }
        let mut counts = vec![0; used(levels) * counted];
        if counted > 0 {
            stream.memcpy_dtoh(&self.counts.slice(..counts.len()), &mut counts)?;
            stream.synchronize()?;
        }
        Ok(counts)
    }
}

impl Search for Stream {
    fn width(&self) -> usize {
        self.sources.len()
    }

    fn pass(
        &mut self,
        sources: &[u32],
        by_source: bool,
        cancel: &Cancel,
    ) -> Result<DistanceCounts, Error> {
        let (stream, job) = (
            Arc::clone(&self.lane.stream),
            self.job(sources.len(), by_source),
        );
        let words = 2 * job.quads as usize * self.graph.vertices;
        stream.memcpy_htod(sources, &mut self.sources)?;
        stream.memset_zeros(&mut self.even_rows.slice_mut(..words))?;
        stream.memset_zeros(&mut self.odd_rows.slice_mut(..words))?;
        for flags in [&mut self.touched, &mut self.grown, &mut self.closed] {
            stream.memset_zeros(flags)?;
        }

        let (are_nested, arcs) = (self.graph.kernels.are_nested, self.graph.arcs);
        let length = |done| match are_nested {
            true => LEVELS_MAX,
            false => queued_levels(done),
        };
        let burst = |levels: &mut [Level], is_first| self.burst(job, levels, is_first, cancel);
        search_in_bursts((sources.len(), by_source), arcs, length, cancel, burst)
    }
}
