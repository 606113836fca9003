//! Searching on a GPU: the graph goes there once, and the rows are as wide as memory allows.
//! `search.cu` has the method, and `stream` launches it.

mod job;
mod stream;

use std::sync::Arc;

use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE;
use cudarc::driver::{CudaFunction, CudaSlice, CudaStream, DeviceRepr, LaunchConfig};

use job::{BLOCK_THREADS, QUAD_BYTES, QUAD_SOURCES, QUADS_MAX, SLICE_ARCS, Slice};
use stream::Stream;

use super::Searches;
use super::cut::SEGMENT_SOURCES;
use super::graph::{Adjacency, Graph};
use crate::Error;
use crate::backend::cuda::{Card, Image, image};

const IMAGE: Image = image!("bfs", "search");

/// For the small buffers, and for the driver, which rounds each allocation up.
const SPARE_BYTES: usize = 128 << 20;

/// A kernel, with the grid that fills the card once.
struct Launch(CudaFunction, LaunchConfig);

/// What the streams share, and only read.
struct DeviceGraph {
    seed: Launch,
    expand: Launch,
    commit: Launch,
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

/// A search for each stream that there is memory for.
pub fn open(graph: &Graph, sources: usize, card: &Card) -> Result<Searches, Error> {
    let (module, mut kernel) = card.load(&IMAGE)?;
    let step = |name| -> Result<_, Error> {
        let function = module.load_function(name)?;
        let blocks =
            function.occupancy_max_active_blocks_per_multiprocessor(BLOCK_THREADS, 0, None)?;
        let config = LaunchConfig {
            grid_dim: (blocks.max(1) * card.gpu.multiprocessors, 1, 1),
            block_dim: (BLOCK_THREADS, 1, 1),
            shared_mem_bytes: 0,
        };
        Ok(Launch(function, config))
    };
    let (seed, expand, commit) = (step("seed")?, step("expand")?, step("commit")?);
    let lanes = card.lanes()?;

    let in_slices: Vec<_> = slices(graph.incoming()).collect();
    let (vertices, out_slice_count) = (graph.vertices(), slices(&graph.outgoing).count());
    let directions = 1 + usize::from(graph.is_directed());
    let needs = MemoryNeeds {
        graph_bytes: 4 * (vertices + directions * graph.arcs()) + size_of_val(&in_slices[..]),
        lists_bytes: 16 * vertices + size_of::<Slice>() * out_slice_count,
        quad_bytes: 2 * QUAD_BYTES * vertices,
    };
    let (streams, quads) = needs.fit(sources, card.context.mem_get_info()?.0)?;

    let stream = &lanes[0].stream;
    let incoming = graph.is_directed().then(|| &graph.incoming().neighbours);
    let graph = Arc::new(DeviceGraph {
        seed,
        expand,
        commit,
        out_starts: upload(stream, &graph.outgoing.starts)?,
        out_neighbours: upload(stream, &graph.outgoing.neighbours)?,
        in_neighbours: incoming.map(|arcs| upload(stream, arcs)).transpose()?,
        in_slices: upload(stream, &in_slices)?,
        vertices,
        arcs: graph.arcs(),
        out_slice_count,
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

fn slices(arcs: &Adjacency) -> impl Iterator<Item = Slice> {
    (arcs.starts.windows(2).zip(0..)).flat_map(|(bounds, vertex)| {
        let (first, last) = (bounds[0], bounds[1]);
        (first..last)
            .step_by(SLICE_ARCS as usize)
            .map(move |begin| Slice {
                vertex,
                begin,
                end: last.min(begin + SLICE_ARCS),
                detail: u32::from(last - first > SLICE_ARCS),
            })
    })
}

/// The memory of the graph, of one stream's lists, and of one quad in all of that stream's rows.
struct MemoryNeeds {
    graph_bytes: usize,
    lists_bytes: usize,
    quad_bytes: usize,
}

impl MemoryNeeds {
    /// The streams, and the quads in a row. Lanes beyond a row's end idle, so the second stream is
    /// given up first.
    fn fit(&self, sources: usize, free_bytes: usize) -> Result<(usize, usize), Error> {
        let wanted = sources.div_ceil(QUAD_SOURCES).min(QUADS_MAX);
        let room = free_bytes.saturating_sub(SPARE_BYTES + self.graph_bytes);
        let quads =
            |streams: usize| (room / streams).saturating_sub(self.lists_bytes) / self.quad_bytes;
        let segment = SEGMENT_SOURCES / QUAD_SOURCES;
        match quads(1) {
            _ if quads(2) >= wanted => Ok((2, wanted)),
            fitting if fitting >= wanted => Ok((1, wanted)),
            0 => {
                let least = SPARE_BYTES + self.graph_bytes + self.lists_bytes + self.quad_bytes;
                Err(Error::Ineligible(format!(
                    "a search of this graph needs {} MiB of GPU memory, and {} MiB are free",
                    least.div_ceil(1 << 20),
                    free_bytes >> 20
                )))
            }
            // Whole segments, or whole passes to a segment.
            fitting if fitting >= segment => Ok((1, fitting / segment * segment)),
            fitting => Ok((1, 1 << fitting.ilog2())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_card_loses_a_stream_then_width_and_then_sits_out() {
        let needs = MemoryNeeds {
            graph_bytes: 100 << 20,
            lists_bytes: 28 << 20,
            quad_bytes: 32 << 20,
        };
        let fit = |sources, mib: usize| needs.fit(sources, mib << 20).map_err(|e| e.to_string());
        assert_eq!(fit(1_000_000, 4096), Ok((2, 32)));
        assert_eq!(fit(1_000_000, 2048), Ok((1, 32)));
        assert_eq!(fit(1_000_000, 1000), Ok((1, 20)));
        assert_eq!(fit(1_000_000, 360), Ok((1, 2)));
        assert_eq!(fit(3, 360), Ok((2, 1)));
        let refusal = "a search of this graph needs 288 MiB of GPU memory, and 287 MiB are free";
        assert_eq!(fit(3, 287), Err(refusal.into()));
    }
}
