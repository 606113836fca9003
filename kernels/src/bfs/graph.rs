//! A simple graph in compressed sparse rows.
//!
//! Vertices are numbered by falling degree, and each one's neighbours are sorted. So the rows that
//! are read most share the cache; a pull meets the hubs first, which have seen the most sources,
//! and ends early; and neighbouring vertices have loops of one length, which a CPU predicts and
//! which spread evenly over a GPU's warps.

use std::ops::Range;

use rayon::prelude::*;

use super::memory::zeros;

/// Arcs are placed this many at a time, so that their cache misses overlap.
const BATCH_ARCS: usize = 1024;

/// Each vertex's neighbours in one direction.
pub struct Adjacency {
    /// Where each vertex's neighbours start, and where the last one's end.
    pub starts: Vec<u32>,
    pub neighbours: Vec<u32>,
}

pub struct Graph {
    pub outgoing: Adjacency,
    /// Only of a directed graph.
    pub reversed: Option<Adjacency>,
}

impl Adjacency {
    #[inline(always)]
    pub fn of(&self, vertex: u32) -> &[u32] {
        let vertex = vertex as usize;
        &self.neighbours[self.starts[vertex] as usize..self.starts[vertex + 1] as usize]
    }

    /// A counting sort by tail of the arcs that each pair gives, of which there are `degrees[v]`
    /// from vertex `v`. Each thread scans all pairs for the arcs of its own range of vertices.
    fn gather<const N: usize>(
        degrees: impl Iterator<Item = u32>,
        pairs: &[[u32; 2]],
        arcs: impl Fn([u32; 2]) -> [[u32; 2]; N] + Sync,
    ) -> Self {
        let mut starts = vec![0];
        degrees.for_each(|degree| starts.push(starts[starts.len() - 1] + degree));
        let (vertices, threads) = (starts.len() - 1, rayon::current_num_threads());
        let mut neighbours = zeros(N * pairs.len());
        let (mut ranges, mut rest, mut first) = (Vec::new(), &mut neighbours[..], 0);
        for thread in 1..=threads {
            let share = N * pairs.len() * thread / threads;
            let end = starts[..vertices].partition_point(|&start| start as usize <= share);
            let own;
            (own, rest) = rest.split_at_mut((starts[end] - starts[first]) as usize);
            ranges.push((std::mem::replace(&mut first, end)..end, own));
        }
        let fill = |(range, own): (Range<usize>, &mut [u32])| {
            let mut ends = Vec::from_iter(
                starts[range.clone()]
                    .iter()
                    .map(|it| it - starts[range.start]),
            );
            let mut batch = [[0; 2]; BATCH_ARCS];
            for pairs in pairs.chunks(BATCH_ARCS / N) {
                // Without a branch, which could not be predicted.
                let mut count = 0;
                for [tail, head] in pairs.iter().flat_map(|&pair| arcs(pair)) {
                    let row = tail.wrapping_sub(range.start as u32);
                    batch[count % BATCH_ARCS] = [row, head];
                    count += usize::from((row as usize) < ends.len());
                }
                for [row, _] in &mut batch[..count] {
                    let end = &mut ends[*row as usize];
                    (*row, *end) = (*end, *end + 1);
                }
                (batch[..count].iter()).for_each(|&[at, head]| own[at as usize] = head);
            }
            sort_and_drop_repeats(own, &mut ends);
            (starts[range.start] as usize, ends)
        };
        let parts: Vec<_> = ranges.into_par_iter().map(fill).collect();

        starts.truncate(1);
        for (from, ends) in parts {
            let (to, length) = (
                starts[starts.len() - 1],
                ends.last().map_or(0, |&it| it as usize),
            );
            neighbours.copy_within(from..from + length, to as usize);
            starts.extend(ends.iter().map(|end| to + end));
        }
        neighbours.truncate(starts[vertices] as usize);
        neighbours.shrink_to_fit();
        Self { starts, neighbours }
    }
}

/// Closes up the rows that end at `ends`, and updates those.
fn sort_and_drop_repeats(rows: &mut [u32], ends: &mut [u32]) {
    let (mut start, mut kept) = (0, 0);
    for end in ends {
        let row = start..*end as usize;
        rows[row.clone()].sort_unstable();
        let mut last = None;
        for at in row {
            let neighbour = rows[at];
            rows[kept] = neighbour;
            kept += usize::from(last.replace(neighbour) != Some(neighbour));
        }
        start = std::mem::replace(end, kept as u32) as usize;
    }
}

impl Graph {
    /// Drops self-loops and repeats from `pairs`, whose ends are below `vertices`. Also gives, for
    /// each vertex, the number that it has there. Stored runs depend on this numbering.
    pub fn new(vertices: usize, mut pairs: Vec<[u32; 2]>, is_directed: bool) -> (Self, Vec<u32>) {
        pairs.retain(|[from, to]| from != to);
        let count = |side: usize| {
            let mut degrees = zeros(vertices);
            pairs
                .iter()
                .for_each(|pair| degrees[pair[side] as usize] += 1);
            degrees
        };
        let (out_degrees, in_degrees) = rayon::join(|| count(0), || count(1));
        let degree = |old: &u32| out_degrees[*old as usize] + in_degrees[*old as usize];
        let mut order: Vec<_> = (0..vertices as u32).collect();
        order.par_sort_by_cached_key(|old| !degree(old));
        let mut numbers = zeros(vertices);
        (order.iter().zip(0..)).for_each(|(&old, new)| numbers[old as usize] = new);
        (pairs.as_flattened_mut().par_iter_mut()).for_each(|end| *end = numbers[*end as usize]);

        let (outgoing, reversed) = if is_directed {
            let outs = order.iter().map(|&old| out_degrees[old as usize]);
            let ins = order.iter().map(|&old| in_degrees[old as usize]);
            let reversed = Adjacency::gather(ins, &pairs, |[from, to]| [[to, from]]);
            (
                Adjacency::gather(outs, &pairs, |pair| [pair]),
                Some(reversed),
            )
        } else {
            let both = |[from, to]: [u32; 2]| [[from, to], [to, from]];
            (
                Adjacency::gather(order.iter().map(degree), &pairs, both),
                None,
            )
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
