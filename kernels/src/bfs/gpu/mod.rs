//! Searching on a GPU: the graph goes there once, and the rows are as wide as memory allows. The
//! device runs a *burst* of levels at a time, and the host looks only after each burst.

pub mod cuda;
mod memory;
pub mod opencl;

use bytemuck::{Pod, Zeroable};

use super::counts::DistanceCounts;
use super::graph::{Adjacency, Graph};
use crate::{Cancel, Error};

const QUAD_SOURCES: usize = 128;
const QUAD_BYTES: usize = QUAD_SOURCES / 8;
const QUADS_MAX: usize = 32;
const SLICE_ARCS: u32 = 128;

/// The first burst ends most small-world searches, and each later one is twice as long.
const BURST_MIN: usize = 8;
const BURST_MAX: usize = 64;

/// `cuda/job.cuh` has the same structure, and explains it.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Slice {
    vertex: u32,
    begin: u32,
    end: u32,
    detail: u32,
}

/// Likewise.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Level {
    alive: [[u64; 2]; QUADS_MAX],
    pairs: u64,
    push_quads: u64,
    open_arcs: u64,
    reached_count: u32,
    frontier_count: u32,
    is_odd: u32,
    was_pulled: u32,
    blocks_expanded: u32,
    blocks_committed: u32,
}

/// A graph's arcs in slices.
struct Slices {
    incoming: Vec<Slice>,
    /// The most that a frontier can have.
    outgoing_count: usize,
}

impl Slices {
    fn of(graph: &Graph) -> Self {
        Self {
            incoming: slices(graph.incoming()).collect(),
            outgoing_count: slices(&graph.outgoing).count(),
        }
    }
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

/// How many levels the host queues after it has seen `done`.
fn queued_levels(done: usize) -> usize {
    (BURST_MIN + done).min(BURST_MAX)
}

/// The levels of a burst that found something, and the one before them.
fn used(levels: &[Level]) -> usize {
    1 + levels[1..].iter().take_while(|it| it.pairs > 0).count()
}

/// Runs a search to its end. `burst` fills in the levels after the first that it is given, which
/// is level 0 if its flag is set. It returns what each source found in each level, if `by_source`.
fn search_in_bursts(
    (sources, by_source): (usize, bool),
    arcs: usize,
    burst_length: impl Fn(usize) -> usize,
    cancel: &Cancel,
    mut burst: impl FnMut(&mut [Level], bool) -> Result<Vec<u32>, Error>,
) -> Result<DistanceCounts, Error> {
    let mut found = DistanceCounts::new(sources, by_source);
    let mut last = Level {
        reached_count: sources as u32,
        open_arcs: arcs as u64,
        ..Level::default()
    };
    loop {
        cancel.check()?;
        let done = found.hops.len() - 1;
        let mut levels = vec![Level::default(); 1 + burst_length(done)];
        levels[0] = last;
        let counts = burst(&mut levels, done == 0)?;
        let mut counts = counts.chunks(sources).skip(1);
        for level in &levels[1..] {
            if level.pairs == 0 {
                return Ok(found);
            }
            found.push(level.pairs, counts.next().unwrap_or_default())?;
            last = *level;
        }
    }
}
