//! Searching on CPU threads. Each has rows of its own, so none waits for another.

pub(super) mod bits;
pub(super) mod search;
#[cfg(target_arch = "x86_64")]
pub(super) mod x86;

use std::sync::Arc;

use bits::{Bits, Portable};
use hetmr_schemas::device::Kernel;
use search::Searcher;

use super::graph::Graph;
use super::{Search, memory};
use crate::Error;

type Wide = Portable<8>;
type Narrow = Portable<1>;
type Searches = (Vec<Box<dyn Search>>, Kernel);

/// A search for each of `threads`, or for as many as memory allows.
pub fn open(graph: &Arc<Graph>, sources: usize, threads: usize) -> Result<Searches, Error> {
    let forced = std::env::var("HETMR_SIMD").unwrap_or_default();
    // The rest is left for the cut, and for other agents of this machine.
    let room_bytes = memory::available_bytes().map_or(usize::MAX, |bytes| bytes / 4 * 3);
    open_within(graph, sources, threads, room_bytes, &forced)
}

pub(super) fn open_within(
    graph: &Arc<Graph>,
    sources: usize,
    threads: usize,
    room_bytes: usize,
    forced: &str,
) -> Result<Searches, Error> {
    let fitting = |vertex_bytes| threads.min(room_bytes / (vertex_bytes * graph.vertices()));
    let wide = fitting(Searcher::<Wide>::VERTEX_BYTES);
    let narrow = fitting(Searcher::<Narrow>::VERTEX_BYTES);
    if narrow == 0 {
        return Err(Error::SitsOut(format!(
            "a search of this graph needs {} MiB of memory, and {} MiB can be spared",
            (Searcher::<Narrow>::VERTEX_BYTES * graph.vertices()).div_ceil(1 << 20),
            room_bytes >> 20
        )));
    }
    let paths = [
        #[cfg(target_arch = "x86_64")]
        x86::Avx512::detect().map(|empty| searches(graph, empty, wide)),
        #[cfg(target_arch = "x86_64")]
        x86::Avx2::detect().map(|empty| searches(graph, empty, wide)),
        Wide::detect().map(|empty| searches(graph, empty, wide)),
    ];
    let names: Vec<_> = paths.iter().flatten().map(|path| path.0).collect();
    let is_chosen = |path: &(&str, _)| forced.is_empty() || path.0 == forced;
    let (_, chosen) = paths.into_iter().flatten().find(is_chosen).ok_or_else(|| {
        Error::Unsupported(format!(
            "HETMR_SIMD={forced} names no vector path of this processor; here it can be {}",
            names.join(" or ")
        ))
    })?;
    // Both wait for one cache line an arc, so one wide thread does the work of several narrow ones.
    Ok(match sources <= Narrow::WIDTH || 4 * wide < narrow {
        true => searches(graph, Narrow::EMPTY, narrow).1,
        false => chosen,
    })
}

fn searches<B: Bits>(graph: &Arc<Graph>, empty: B, threads: usize) -> (&'static str, Searches) {
    let search = |_| Box::new(Searcher::new(Arc::clone(graph), empty)) as Box<dyn Search>;
    let kernel = Kernel {
        name: format!("bfs {}, {} sources a pass", B::NAME, B::WIDTH),
        sha256: None,
    };
    (B::NAME, ((0..threads).map(search).collect(), kernel))
}
