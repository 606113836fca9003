//! One search with a queue, as in any textbook. The kernels are tested against it.

use super::graph::Graph;

pub const UNREACHED: u32 = u32::MAX;

/// The distance of each vertex from `source`.
pub fn distances(graph: &Graph, source: u32) -> Vec<u32> {
    let mut distances = vec![UNREACHED; graph.vertices()];
    distances[source as usize] = 0;
    let mut queue = std::collections::VecDeque::from([source]);
    while let Some(vertex) = queue.pop_front() {
        for &neighbour in graph.outgoing.of(vertex) {
            if distances[neighbour as usize] == UNREACHED {
                distances[neighbour as usize] = distances[vertex as usize] + 1;
                queue.push_back(neighbour);
            }
        }
    }
    distances
}

/// Adds one to `hops[d]` for each of `distances` that is `d`.
pub fn count(distances: &[u32], hops: &mut Vec<u64>) {
    for &distance in distances.iter().filter(|&&distance| distance != UNREACHED) {
        hops.resize(hops.len().max(distance as usize + 1), 0);
        hops[distance as usize] += 1;
    }
}
