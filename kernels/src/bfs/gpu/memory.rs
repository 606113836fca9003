//! How many streams, and how wide a row, a GPU has memory for.

use super::{QUAD_BYTES, QUAD_SOURCES, QUADS_MAX, Slice, Slices};
use crate::Error;
use crate::bfs::cut::SEGMENT_SOURCES;
use crate::bfs::graph::Graph;

/// For the small buffers, and for the driver, which rounds each allocation up.
const SPARE_BYTES: usize = 128 << 20;

/// The memory of the graph, of one stream's lists, and of one quad in all of that stream's rows.
pub struct MemoryNeeds {
    graph_bytes: usize,
    lists_bytes: usize,
    pub quad_bytes: usize,
}

impl MemoryNeeds {
    pub fn of(graph: &Graph, slices: &Slices) -> Self {
        let (vertices, directions) = (graph.vertices(), 1 + usize::from(graph.is_directed()));
        let slices_bytes = size_of_val(&slices.incoming[..]);
        Self {
            graph_bytes: 4 * (vertices + directions * graph.arcs()) + slices_bytes,
            lists_bytes: 16 * vertices + size_of::<Slice>() * slices.outgoing_count,
            quad_bytes: 2 * QUAD_BYTES * vertices,
        }
    }

    /// The streams, and the quads in a row. Lanes beyond a row's end idle, so the second stream is
    /// given up first.
    pub fn fit(&self, sources: usize, free_bytes: usize) -> Result<(usize, usize), Error> {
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
