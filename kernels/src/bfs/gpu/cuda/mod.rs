//! The search through CUDA. `search.cuh` has the method, and `stream` launches it.

mod job;
mod stream;

use std::sync::Arc;

use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE;
use cudarc::driver::{CudaFunction, CudaModule, CudaSlice, CudaStream, DeviceRepr, LaunchConfig};
use hetmr_schemas::device::Kernel;

use job::BLOCK_THREADS;
use stream::Stream;

use super::memory::MemoryNeeds;
use super::{QUAD_SOURCES, Slice, Slices};
use crate::backend::cuda::{Card, Image, image};
use crate::bfs::Searches;
use crate::bfs::graph::Graph;
use crate::{Error, Placement};

const QUEUED: Image = image!("bfs", "search");
const NESTED: Image = image!("bfs nested", "nested");

/// A kernel, with the grid that fills the card once.
struct Launch(CudaFunction, LaunchConfig);

impl Launch {
    fn of(name: &str, module: &Arc<CudaModule>, card: &Card) -> Result<Self, Error> {
        let function = module.load_function(name)?;
        let blocks =
            function.occupancy_max_active_blocks_per_multiprocessor(BLOCK_THREADS, 0, None)?;
        let config = LaunchConfig {
            grid_dim: (blocks.max(1) * card.gpu.multiprocessors, 1, 1),
            block_dim: (BLOCK_THREADS, 1, 1),
            shared_mem_bytes: 0,
        };
        Ok(Self(function, config))
    }
}

struct Kernels {
    seed: Launch,
    expand: Launch,
    commit: Launch,
    /// Whether `expand` and `commit` launch each other.
    are_nested: bool,
}

impl Kernels {
    fn queued(card: &Card) -> Result<(Self, Kernel), Error> {
        let (module, kernel) = card.load(&QUEUED)?;
        let kernels = Self {
            seed: Launch::of("seed", &module, card)?,
            expand: Launch::of("expand", &module, card)?,
            commit: Launch::of("commit", &module, card)?,
            are_nested: false,
        };
        Ok((kernels, kernel))
    }

    /// Changes nothing if it fails.
    fn nest(&mut self, card: &Card) -> Result<Kernel, Error> {
        // Only the cubins are linked with the device runtime.
        if NESTED.cubin(card.gpu.capability).is_none() {
            let [major, minor] = card.gpu.capability;
            let reason = format!("hetmr has no code for it at compute capability {major}.{minor}");
            return Err(Error::Unsupported(reason));
        }
        let (module, kernel) = card.load(&NESTED)?;
        let expand = Launch::of("nested_expand", &module, card)?;
        self.commit = Launch::of("nested_commit", &module, card)?;
        (self.expand, self.are_nested) = (expand, true);
        Ok(kernel)
    }
}

/// What the streams share, and only read.
struct DeviceGraph {
    kernels: Kernels,
    out_starts: CudaSlice<u32>,
    out_neighbours: CudaSlice<u32>,
    /// Only of a directed graph.
    in_neighbours: Option<CudaSlice<u32>>,
    in_slices: CudaSlice<Slice>,
    vertices: usize,
    arcs: usize,
    /// The most that a frontier can have.
    out_slice_count: usize,
    /// The size of the L2 cache.
    cache_bytes: usize,
}

/// A search for each stream that there is memory for. `nests` asks for Dynamic Parallelism.
pub fn open(
    graph: &Graph,
    sources: usize,
    nests: bool,
    card: &Card,
    place: &Placement,
) -> Result<Searches, Error> {
    let (mut kernels, mut kernel) = Kernels::queued(card)?;
    match nests.then(|| kernels.nest(card)) {
        Some(Ok(nested)) => kernel = nested,
        Some(Err(why)) => place.notify(&format!(
            "{} cannot use Dynamic Parallelism, so the host queues its levels: {why}",
            place.agent
        )),
        None => {}
    }
    let (lanes, slices) = (card.lanes()?, Slices::of(graph));
    let free_bytes = card.context.mem_get_info()?.0;
    let (streams, quads) = MemoryNeeds::of(graph, &slices).fit(sources, free_bytes)?;

    let stream = &lanes[0].stream;
    let incoming = graph.is_directed().then(|| &graph.incoming().neighbours);
    let graph = Arc::new(DeviceGraph {
        kernels,
        out_starts: upload(stream, &graph.outgoing.starts)?,
        out_neighbours: upload(stream, &graph.outgoing.neighbours)?,
        in_neighbours: incoming.map(|arcs| upload(stream, arcs)).transpose()?,
        in_slices: upload(stream, &slices.incoming)?,
        vertices: graph.vertices(),
        arcs: graph.arcs(),
        out_slice_count: slices.outgoing_count,
        cache_bytes: card.context.attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)? as usize,
    });
    stream.synchronize()?;
    let search = |lane| Ok(Box::new(Stream::new(Arc::clone(&graph), lane, quads)?) as _);
    let searches: Result<_, Error> = lanes.into_iter().take(streams).map(search).collect();
    kernel.name += &format!(", {} sources a pass", quads * QUAD_SOURCES);
    Ok((searches?, kernel))
}

/// The driver refuses to allocate nothing, so no values become one empty value.
fn upload<T: DeviceRepr + Default>(
    stream: &Arc<CudaStream>,
    values: &[T],
) -> Result<CudaSlice<T>, Error> {
    let empty = [T::default()];
    Ok(stream.clone_htod(if values.is_empty() {
        &empty[..]
    } else {
        values
    })?)
}
