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
use super::{Search, Searches, memory};
use crate::{Error, simd};

type Wide = Portable<8>;
type Narrow = Portable<1>;
/// The name of a vector path, and what opens so many searches with it.
type Path<'a> = (&'static str, Box<dyn Fn(usize) -> Searches + 'a>);

/// A search for each of `threads`, or for as many as memory allows.
pub fn open(graph: &Arc<Graph>, sources: usize, threads: usize) -> Result<Searches, Error> {
    // The rest is left for the cut, and for other agents of this machine.
    let room_bytes = memory::available_bytes().map_or(usize::MAX, |bytes| bytes / 4 * 3);
    open_within(graph, sources, threads, room_bytes)
}

pub(super) fn open_within(
    graph: &Arc<Graph>,
    sources: usize,
    threads: usize,
    room_bytes: usize,
) -> Result<Searches, Error> {
    let fitting = |vertex_bytes| threads.min(room_bytes / (vertex_bytes * graph.vertices()));
    let wide = fitting(Searcher::<Wide>::VERTEX_BYTES);
    let narrow = fitting(Searcher::<Narrow>::VERTEX_BYTES);
    if narrow == 0 {
        return Err(Error::Ineligible(format!(
            "a search of this graph needs {} MiB of memory, and {} MiB can be spared",
            (Searcher::<Narrow>::VERTEX_BYTES * graph.vertices()).div_ceil(1 << 20),
            room_bytes >> 20
        )));
    }
    let paths = [
        #[cfg(target_arch = "x86_64")]
        path::<x86::Avx512>(graph),
        #[cfg(target_arch = "x86_64")]
        path::<x86::Avx2>(graph),
        path::<Wide>(graph),
    ];
    let (_, open_wide) = simd::choose(paths.into_iter().flatten().collect(), |path| path.0)?;
    // Both wait for one cache line an arc, so one wide thread does the work of several narrow ones.
    Ok(match sources <= Narrow::WIDTH || 4 * wide < narrow {
        true => searches(graph, Narrow::EMPTY, narrow),
        false => open_wide(wide),
    })
}

fn path<B: Bits>(graph: &Arc<Graph>) -> Option<Path<'_>> {
    let empty = B::detect()?;
    Some((
        B::NAME,
        Box::new(move |threads| searches(graph, empty, threads)),
    ))
}

fn searches<B: Bits>(graph: &Arc<Graph>, empty: B, threads: usize) -> Searches {
    let search = |_| Box::new(Searcher::new(Arc::clone(graph), empty)) as Box<dyn Search>;
    let kernel = Kernel {
        name: format!("bfs {}, {} sources a pass", B::NAME, B::WIDTH),
        sha256: None,
    };
    ((0..threads).map(search).collect(), kernel)
}
