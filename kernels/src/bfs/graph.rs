//! A simple graph in compressed sparse rows.
//!
//! Vertices are numbered by falling degree, and each one's neighbours are sorted. So the rows that
//! are read most share the cache; a pull meets the hubs first, which have seen the most sources,
//! and ends early; and neighbouring vertices have loops of one length, which a CPU predicts and
//! which spread evenly over a GPU's warps.

use super::memory::{prefer_huge_pages, zeros};

const BLOCK_ARCS: usize = 256;

/// Each vertex's neighbours in one direction.
pub struct Adjacency {
    /// Where each vertex's neighbours start, and where the last one's end.
    pub starts: Vec<u32>,
    pub neighbours: Vec<u32>,
}

pub struct Graph {
    pub outgoing: Adjacency,
    /// Only of a directed graph.
    reversed: Option<Adjacency>,
}

impl Adjacency {
    #[inline(always)]
    pub fn of(&self, vertex: u32) -> &[u32] {
        let vertex = vertex as usize;
        &self.neighbours[self.starts[vertex] as usize..self.starts[vertex + 1] as usize]
    }

    /// A counting sort of `arcs` by their tails, which keeps their order otherwise.
    fn gather(vertices: usize, arcs: impl Iterator<Item = [u32; 2]> + Clone) -> Self {
        let mut starts = zeros(vertices + 2);
        (arcs.clone()).for_each(|[tail, _]| starts[tail as usize + 2] += 1);
        for at in 2..starts.len() {
            starts[at] += starts[at - 1];
        }
        let mut neighbours = zeros(starts[vertices + 1] as usize);
        // Places are found for a block of arcs before any is written, so cache misses overlap.
        let mut place = |block: &mut Vec<[u32; 2]>| {
            for [tail, _] in block.iter_mut() {
                let next = &mut starts[*tail as usize + 1];
                (*tail, *next) = (*next, *next + 1);
            }
            (block.drain(..)).for_each(|[at, head]| neighbours[at as usize] = head);
        };
        let mut block = Vec::with_capacity(BLOCK_ARCS);
        arcs.for_each(|arc| {
            block.push(arc);
            if block.len() == BLOCK_ARCS {
                place(&mut block);
            }
        });
        place(&mut block);
        starts.pop();
        Self { starts, neighbours }
    }

    fn sort_and_drop_repeats(&mut self) {
        let (mut start, mut kept) = (0, 0);
        for end in &mut self.starts[1..] {
            let row = start..*end as usize;
            self.neighbours[row.clone()].sort_unstable();
            let mut last = None;
            for at in row {
                let neighbour = self.neighbours[at];
                self.neighbours[kept] = neighbour;
                kept += usize::from(last.replace(neighbour) != Some(neighbour));
            }
            start = std::mem::replace(end, kept as u32) as usize;
        }
        self.neighbours.truncate(kept);
        self.neighbours.shrink_to_fit();
    }

    /// Each row followed by that of `later`, whose rows move up in place to make room.
    fn joined(self, mut later: Self) -> Self {
        later.neighbours.reserve_exact(self.neighbours.len());
        prefer_huge_pages(&mut later.neighbours);
        let mut end = self.neighbours.len() + later.neighbours.len();
        later.neighbours.resize(end, 0);
        for vertex in (0..self.starts.len() - 1).rev() {
            let theirs = later.starts[vertex] as usize..later.starts[vertex + 1] as usize;
            let (ours, middle) = (self.of(vertex as u32), end - theirs.len());
            later.starts[vertex + 1] = end as u32;
            later.neighbours.copy_within(theirs, middle);
            end = middle - ours.len();
            later.neighbours[end..middle].copy_from_slice(ours);
        }
        later
    }

    /// By tail, and then by head.
    fn arcs(&self) -> impl Iterator<Item = [u32; 2]> + Clone {
        let from = |tail| self.of(tail).iter().map(move |&head| [tail, head]);
        (0..self.starts.len() as u32 - 1).flat_map(from)
    }
}

impl Graph {
    /// Drops self-loops and repeats from `pairs`, whose ends are below `vertices`. Also gives, for
    /// each vertex, the number that it has there.
    pub fn new(vertices: usize, mut pairs: Vec<[u32; 2]>, is_directed: bool) -> (Self, Vec<u32>) {
        pairs.retain(|[from, to]| from != to);
        let mut numbers = zeros(vertices);
        (pairs.as_flattened().iter()).for_each(|&end| numbers[end as usize] += 1);
        let mut order: Vec<_> = (0..vertices as u32).collect();
        order.sort_by_cached_key(|&vertex| !numbers[vertex as usize]);
        (order.iter().zip(0..)).for_each(|(&old, new)| numbers[old as usize] = new);
        for pair in &mut pairs {
            let [from, to] = pair.map(|end| numbers[end as usize]);
            // An undirected edge is kept once, at its end of lower degree, where rows are short.
            *pair = match is_directed {
                true => [from, to],
                false => [from.max(to), from.min(to)],
            };
        }
        let mut once = Adjacency::gather(vertices, pairs.iter().copied());
        drop(pairs);
        once.sort_and_drop_repeats();
        let reversed = once.arcs().map(|[tail, head]| [head, tail]);
        let reversed = Adjacency::gather(vertices, reversed);
        let (outgoing, reversed) = match is_directed {
            true => (once, Some(reversed)),
            false => (once.joined(reversed), None),
        };
        (Self { outgoing, reversed }, order)
    }

    pub fn incoming(&self) -> &Adjacency {
        self.reversed.as_ref().unwrap_or(&self.outgoing)
    }

    pub fn is_directed(&self) -> bool {
        self.reversed.is_some()
    }

    pub fn vertices(&self) -> usize {
        self.outgoing.starts.len() - 1
    }

    /// An undirected edge is two arcs.
    pub fn arcs(&self) -> usize {
        self.outgoing.neighbours.len()
    }

    pub fn edges(&self) -> usize {
        self.arcs() / if self.is_directed() { 1 } else { 2 }
    }
}
