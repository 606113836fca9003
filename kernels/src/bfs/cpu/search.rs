//! One thread's search. While a level runs, `seen` is only read and `spare` is written. A push
//! gathers new bits there, and then moves them over. A pull writes whole rows, and the two swap.

use std::sync::Arc;

use super::bits::Bits;
use crate::bfs::Search;
use crate::bfs::counts::DistanceCounts;
use crate::bfs::graph::Graph;
use crate::bfs::memory::prefer_huge_pages;
use crate::{Cancel, Error};

/// A push along an arc costs about as much as this many pulls, for it writes where they only read.
pub const PUSH_COST: u64 = 4;
/// A pull asks whether it has all that it can get after this many neighbours.
const STRIDE: usize = 4;
/// Vertices between two checks of the cancel flag.
const CANCEL_CHECK_VERTICES: usize = 1 << 16;

pub struct Searcher<B> {
    graph: Arc<Graph>,
    pub push_cost: u64,
    empty: B,
    /// For each vertex, the sources that have reached it.
    seen: Vec<B>,
    spare: Vec<B>,
    /// The vertices that the last level reached, and those that this one does.
    frontier: Vec<u32>,
    reached: Vec<u32>,
    /// The vertices that lacked a source at the last pull.
    open: Vec<u32>,
    /// What each source finds in this level, as counters whose k-th bits together are plane k.
    /// There are none unless that was asked for.
    planes: Vec<B>,
}

/// What a level has found.
#[derive(Clone, Copy)]
struct Level<B> {
    /// The sources that found something. The others are done, so no pull waits for them.
    alive: B,
    pairs: u64,
    frontier_arcs: u64,
}

impl<B: Bits> Level<B> {
    #[inline(always)]
    fn new(empty: B) -> Self {
        Self {
            alive: empty,
            pairs: 0,
            frontier_arcs: 0,
        }
    }

    /// Counts the sources that are new to a vertex with so many outgoing arcs.
    #[inline(always)]
    fn add(&mut self, new_bits: B, arcs: usize, planes: &mut [B]) {
        self.alive = self.alive.or(new_bits);
        self.pairs += u64::from(new_bits.count());
        self.frontier_arcs += arcs as u64;
        let mut carry = new_bits;
        for plane in planes {
            *plane = plane.xor(carry);
            carry = carry.without(*plane);
            if carry.is_empty() {
                break;
            }
        }
    }
}

impl<B: Bits> Searcher<B> {
    pub const VERTEX_BYTES: usize = 2 * size_of::<B>() + 3 * size_of::<u32>();

    /// Memory is taken at the first pass, by the thread that uses it, and so near its core.
    pub fn new(graph: Arc<Graph>, empty: B) -> Self {
        Self {
            graph,
            push_cost: PUSH_COST,
            empty,
            seen: Vec::new(),
            spare: Vec::new(),
            frontier: Vec::new(),
            reached: Vec::new(),
            open: Vec::new(),
            planes: Vec::new(),
        }
    }

    #[inline(always)]
    fn run(
        &mut self,
        sources: &[u32],
        by_source: bool,
        cancel: &Cancel,
    ) -> Result<DistanceCounts, Error> {
        let vertices = self.graph.vertices();
        for rows in [&mut self.seen, &mut self.spare] {
            rows.clear();
            if rows.capacity() == 0 {
                rows.reserve_exact(vertices);
                prefer_huge_pages(rows);
            }
            rows.resize(vertices, self.empty);
        }
        self.open.clear();
        self.open.extend(0..vertices as u32);
        self.reached.clear();
        for (bit, &source) in sources.iter().enumerate() {
            self.spare[source as usize].words_mut()[bit / 64] |= 1 << (bit % 64);
            self.reached.push(source);
        }
        self.planes.clear();
        let mut level = self.commit();
        self.planes
            .resize(if by_source { 32 } else { 0 }, self.empty);

        let mut found = DistanceCounts::new(sources.len(), by_source);
        let (mut open_arcs, mut has_pulled) = (self.graph.arcs() as u64, false);
        loop {
            std::mem::swap(&mut self.frontier, &mut self.reached);
            self.reached.clear();
            let pull_cost = open_arcs + self.open.len() as u64;
            if level.frontier_arcs.saturating_mul(self.push_cost) > pull_cost {
                (level, open_arcs) = self.pull(level.alive, cancel)?;
                has_pulled = true;
            } else {
                if std::mem::take(&mut has_pulled) {
                    self.empty_spare();
                }
                self.push(cancel)?;
                level = self.commit();
            }
            if level.pairs == 0 {
                return Ok(found);
            }
            found.push(level.pairs, &self.take_counts())?;
        }
    }

    /// `spare` is empty at first.
    #[inline(always)]
    fn push(&mut self, cancel: &Cancel) -> Result<(), Error> {
        let (arcs, seen, spare) = (&self.graph.outgoing, &self.seen[..], &mut self.spare[..]);
        for vertices in self.frontier.chunks(CANCEL_CHECK_VERTICES) {
            cancel.check()?;
            for &vertex in vertices {
                let offered = seen[vertex as usize];
                for &neighbour in arcs.of(vertex) {
                    let new_bits = offered.without(seen[neighbour as usize]);
                    if !new_bits.is_empty() {
                        let row = &mut spare[neighbour as usize];
                        if row.is_empty() {
                            self.reached.push(neighbour);
                        }
                        *row = row.or(new_bits);
                    }
                }
            }
        }
        Ok(())
    }

    /// Counts what was pushed, and moves it into `seen`.
    #[inline(always)]
    fn commit(&mut self) -> Level<B> {
        let mut level = Level::new(self.empty);
        for &vertex in &self.reached {
            let new_bits = std::mem::replace(&mut self.spare[vertex as usize], self.empty);
            self.seen[vertex as usize] = self.seen[vertex as usize].or(new_bits);
            level.add(
                new_bits,
                self.graph.outgoing.of(vertex).len(),
                &mut self.planes,
            );
        }
        level
    }

    /// Also gives the arcs into the vertices that stay open. One that closes is not written again,
    /// so every second pull finds an older row for it. By then its neighbours have had the last.
    #[inline(always)]
    fn pull(&mut self, alive: B, cancel: &Cancel) -> Result<(Level<B>, u64), Error> {
        let (incoming, outgoing) = (self.graph.incoming(), &self.graph.outgoing);
        let (seen, spare, open) = (&self.seen[..], &mut self.spare[..], &mut self.open[..]);
        let (mut level, mut kept, mut open_arcs) = (Level::new(self.empty), 0, 0);
        for at in 0..open.len() {
            if at % CANCEL_CHECK_VERTICES == 0 {
                cancel.check()?;
            }
            let vertex = open[at];
            let (neighbours, before) = (incoming.of(vertex), seen[vertex as usize]);
            let row = gather(before, neighbours, seen, alive);
            spare[vertex as usize] = row;
            let new_bits = row.without(before);
            if !new_bits.is_empty() {
                level.add(new_bits, outgoing.of(vertex).len(), &mut self.planes);
                self.reached.push(vertex);
            }
            let stays = !row.covers(alive);
            open[kept] = vertex;
            kept += usize::from(stays);
            open_arcs += u64::from(stays) * neighbours.len() as u64;
        }
        self.open.truncate(kept);
        std::mem::swap(&mut self.seen, &mut self.spare);
        Ok((level, open_arcs))
    }

    /// After pulls, a closed vertex's last row may be in either array.
    #[inline(always)]
    fn empty_spare(&mut self) {
        for (seen, spare) in self.seen.iter_mut().zip(&mut self.spare) {
            *seen = seen.or(std::mem::replace(spare, self.empty));
        }
    }

    /// Empties the planes into a count for each source.
    #[inline(always)]
    fn take_counts(&mut self) -> Vec<u32> {
        let mut counts = vec![0; if self.planes.is_empty() { 0 } else { B::WIDTH }];
        let used = self.planes.iter_mut().enumerate();
        for (power, plane) in used.filter(|(_, plane)| !plane.is_empty()) {
            for (counts, word) in counts.chunks_exact_mut(64).zip(plane.words()) {
                for (bit, count) in counts.iter_mut().enumerate() {
                    *count |= ((word >> bit & 1) as u32) << power;
                }
            }
            *plane = self.empty;
        }
        counts
    }
}

/// `row` with the rows of `neighbours`, or of as many as give it all of `alive`.
#[inline(always)]
fn gather<B: Bits>(mut row: B, neighbours: &[u32], seen: &[B], alive: B) -> B {
    let (strides, rest) = neighbours.as_chunks::<STRIDE>();
    for stride in strides {
        if row.covers(alive) {
            return row;
        }
        for &neighbour in stride {
            row = row.or(seen[neighbour as usize]);
        }
    }
    for &neighbour in rest {
        row = row.or(seen[neighbour as usize]);
    }
    row
}

impl<B: Bits> Search for Searcher<B> {
    fn width(&self) -> usize {
        B::WIDTH
    }

    fn pass(
        &mut self,
        sources: &[u32],
        by_source: bool,
        cancel: &Cancel,
    ) -> Result<DistanceCounts, Error> {
        self.empty.enable(
            #[inline(always)]
            || self.run(sources, by_source, cancel),
        )
    }
}
