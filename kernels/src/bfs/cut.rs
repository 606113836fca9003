//! Which sources are searched together.
//!
//! A vertex is visited once for each distinct distance that it has from a segment's sources. If
//! they lie within r steps of one another that is r + 1 times at most, however deep the graph. So
//! each segment is a ball, grown among the vertices that no earlier ball has taken.

use std::collections::VecDeque;
use std::sync::Arc;

use super::graph::Graph;

/// One bit each in a cache line.
pub const SEGMENT_SOURCES: usize = 512;

/// The `listed` vertices, or else all, segment by segment.
pub fn of(graph: &Graph, listed: Option<&[u32]>) -> Arc<[u32]> {
    let mut sources = in_balls(graph);
    if let Some(listed) = listed {
        let listed: hashbrown::HashSet<_> = listed.iter().collect();
        sources.retain(|source| listed.contains(source));
    }
    sources.into()
}

/// Every vertex, ball by ball.
pub fn in_balls(graph: &Graph) -> Vec<u32> {
    let mut is_taken = vec![false; graph.vertices()];
    let mut order = Vec::with_capacity(graph.vertices());
    // Vertices beside earlier balls, oldest first: a ball that cannot grow continues nearby.
    let (mut boundary, mut is_on_boundary) = (VecDeque::new(), vec![false; graph.vertices()]);
    let mut unseen = 0..graph.vertices() as u32;
    // The vertices of `order` from here on have not been expanded yet.
    let mut grown = 0;
    while let Some(seed) = boundary.pop_front().or_else(|| unseen.next()) {
        if std::mem::replace(&mut is_taken[seed as usize], true) {
            continue;
        }
        order.push(seed);
        while let Some(&vertex) = order.get(grown) {
            grown += 1;
            let incoming = graph.is_directed().then(|| graph.incoming().of(vertex));
            for &next in graph
                .outgoing
                .of(vertex)
                .iter()
                .chain(incoming.unwrap_or_default())
            {
                if is_taken[next as usize] {
                    continue;
                }
                if !order.len().is_multiple_of(SEGMENT_SOURCES) {
                    is_taken[next as usize] = true;
                    order.push(next);
                } else if !std::mem::replace(&mut is_on_boundary[next as usize], true) {
                    boundary.push_back(next);
                }
            }
        }
    }
    order
}
