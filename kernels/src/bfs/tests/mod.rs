//! The CPU kernels against the reference, on random graphs. `tests/bfs.rs` does so for the GPU's.

mod forms;
mod refusals;

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::counts::{self, DistanceCounts, SourceStats};
use super::cpu::bits::{Bits, Portable};
use super::cpu::search::{PUSH_COST, Searcher};
use super::graph::Graph;
use super::{Search, cpu, cut, reference};
use crate::{Cancel, Error};

/// Sparse or dense, with hubs or with long chains, and mostly in several parts.
fn random_pairs(random: &mut Pcg64) -> (usize, Vec<[u32; 2]>) {
    let most = [3, 40, 700][random.random_range(0..3)];
    let vertices = random.random_range(1..=most);
    let count = (f64::from(vertices) * [0.4, 1.0, 2.0, 8.0][random.random_range(0..4)]) as usize;
    let kind = random.random_range(0..3);
    let pair = |_| {
        let from = random.random_range(0..vertices);
        let to = match kind {
            0 => random.random_range(0..vertices),
            1 => (f64::from(vertices) * random.random::<f64>().powi(6)) as u32,
            _ => (from + random.random_range(1..4)) % vertices,
        };
        [from, to]
    };
    (vertices as usize, (0..count).map(pair).collect())
}

fn by_reference(graph: &Graph, sources: &[u32]) -> DistanceCounts {
    let mut found = DistanceCounts::default();
    for &source in sources {
        let (distances, mut hops) = (reference::distances(graph, source), Vec::new());
        reference::count(&distances, &mut hops);
        reference::count(&distances, &mut found.hops);
        let levels = || hops.iter().zip(0u64..).skip(1);
        found.stats.push(SourceStats {
            vertices: levels().map(|(&count, _)| count as u32).sum(),
            distance_sum: levels().map(|(count, distance)| count * distance).sum(),
            harmonic: levels().map(|(&count, d)| count as f64 / d as f64).sum(),
            eccentricity: hops.len() as u32 - 1,
        });
    }
    found
}

fn agrees_with_the_reference<B: Bits>() {
    let Some(empty) = B::detect() else {
        // The test harness would hide what `eprintln!` prints.
        let notice = format!("SKIPPED: this processor has no {} for bfs\n", B::NAME);
        return std::io::stderr().write_all(notice.as_bytes()).unwrap();
    };
    for seed in 0..120 {
        let random = &mut Pcg64::seed_from_u64(seed);
        let (vertices, pairs) = random_pairs(random);
        let graph = Arc::new(Graph::new(vertices, pairs, seed % 2 == 1).0);
        let mut sources: Vec<_> = (0..vertices as u32).collect();
        sources.shuffle(random);
        sources.truncate(random.random_range(1..=2 * vertices));
        let expected = by_reference(&graph, &sources);
        let mut searcher = Searcher::new(graph, empty);
        // Always pushing, switching, and always pulling.
        for push_cost in [0, PUSH_COST, u64::MAX] {
            searcher.push_cost = push_cost;
            let found = searcher.passes(&sources, true, &Cancel::default());
            assert_eq!(found.unwrap(), expected, "seed {seed}, cost {push_cost}");
        }
    }
}

#[test]
fn portable_rows_agree_with_the_reference() {
    agrees_with_the_reference::<Portable<1>>();
    agrees_with_the_reference::<Portable<8>>();
}

#[test]
#[cfg(target_arch = "x86_64")]
fn avx2_rows_agree_with_the_reference() {
    agrees_with_the_reference::<cpu::x86::Avx2>();
}

#[test]
#[cfg(target_arch = "x86_64")]
fn avx512_rows_agree_with_the_reference() {
    agrees_with_the_reference::<cpu::x86::Avx512>();
}

#[test]
fn a_graph_has_just_the_arcs_that_were_listed_and_the_cut_every_vertex_once() {
    for seed in 0..120 {
        let (vertices, pairs) = random_pairs(&mut Pcg64::seed_from_u64(seed));
        let is_directed = seed % 2 == 1;
        let mirrored = pairs.iter().filter(|_| !is_directed).map(|&[a, b]| [b, a]);
        let listed = pairs
            .iter()
            .copied()
            .chain(mirrored)
            .filter(|[a, b]| a != b);
        let listed = Vec::from_iter(listed.collect::<BTreeSet<_>>());
        let (graph, order) = Graph::new(vertices, pairs, is_directed);
        let (mut outgoing, mut incoming) = (Vec::new(), Vec::new());
        for (vertex, &old) in (0..).zip(&order) {
            let olds = |row: &[u32]| Vec::from_iter(row.iter().map(|&v| order[v as usize]));
            outgoing.extend(olds(graph.outgoing.of(vertex)).iter().map(|&to| [old, to]));
            incoming.extend(
                olds(graph.incoming().of(vertex))
                    .iter()
                    .map(|&from| [from, old]),
            );
        }
        outgoing.sort_unstable();
        incoming.sort_unstable();
        assert_eq!((&outgoing, &incoming), (&listed, &listed), "seed {seed}");

        let mut cut = cut::in_balls(&graph);
        cut.sort_unstable();
        assert!(cut.into_iter().eq(0..vertices as u32), "seed {seed}");
    }
}

fn path(vertices: u32) -> Arc<Graph> {
    let pairs = (1..vertices).map(|vertex| [vertex - 1, vertex]).collect();
    Arc::new(Graph::new(vertices as usize, pairs, false).0)
}

#[test]
fn a_segment_of_a_grid_is_compact() {
    let side = 128;
    let beside = |v: u32| {
        [
            (!v.is_multiple_of(side)).then(|| [v, v - 1]),
            (v >= side).then(|| [v, v - side]),
        ]
    };
    let pairs = (0..side * side).flat_map(beside).flatten().collect();
    let graph = Graph::new((side * side) as usize, pairs, false).0;
    let radius = |segment: &[u32]| {
        let distances = reference::distances(&graph, segment[0]);
        segment
            .iter()
            .map(|&v| distances[v as usize])
            .max()
            .unwrap()
    };
    let mut radii: Vec<_> = cut::in_balls(&graph)
        .chunks(cut::SEGMENT_SOURCES)
        .map(radius)
        .collect();
    radii.sort_unstable();
    assert!(radii[radii.len() / 2] < side / 2, "{radii:?}");
}

#[test]
fn hops_of_any_depth_add_up() {
    let (mut total, mut whole) = (
        hetmr_schemas::partial::Partial::default(),
        DistanceCounts::default(),
    );
    for depth in [1, 15, 16, 17, 200] {
        let found = by_reference(&path(depth), &[0]);
        total.merge(&found.value()).unwrap();
        whole.append(found);
        assert_eq!(counts::hops(&total).unwrap(), whole.hops);
    }
}

#[test]
fn a_cancelled_search_does_not_affect_the_next() {
    let (graph, cancel) = (path(90), Cancel::default());
    let mut searcher = Searcher::new(Arc::clone(&graph), Portable::<8>::EMPTY);
    cancel.set();
    assert!(matches!(
        searcher.pass(&[1, 2], true, &cancel),
        Err(Error::Cancelled)
    ));
    let found = searcher.pass(&[7], true, &Cancel::default());
    assert_eq!(found.unwrap(), by_reference(&graph, &[7]));
}

#[test]
#[ignore = "needs a GPU"]
fn a_cancel_stops_a_gpu_within_a_search_and_leaves_nothing_behind() {
    cancel_a_gpu(false);
    cancel_a_gpu(true);
}

fn cancel_a_gpu(nests: bool) {
    // A level at a time, this road takes the card a second or more.
    let (graph, cancel) = (path(400_000), Cancel::default());
    let card = crate::backend::cuda::Card::first().unwrap();
    let opened = super::gpu::cuda::open(&graph, 4096, nests, &card, &Default::default());
    let mut search = opened.unwrap().0.remove(0);
    let sources = Vec::from_iter((0..400_000).step_by(100));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (
                std::thread::sleep(std::time::Duration::from_millis(50)),
                cancel.set(),
            )
        });
        assert!(matches!(
            search.pass(&sources, true, &cancel),
            Err(Error::Cancelled)
        ));
    });
    let found = search.pass(&[200_000], true, &Cancel::default());
    assert!(found.unwrap() == by_reference(&graph, &[200_000]));
}

#[test]
fn with_little_memory_a_cpu_takes_fewer_threads_then_narrower_rows_and_then_sits_out() {
    let graph = path(1000);
    let open = |room_bytes| {
        let (searches, _) = cpu::open_within(&graph, 1000, 8, room_bytes)?;
        Ok::<_, Error>((searches.len(), searches[0].width()))
    };
    assert_eq!(open(2_000_000).unwrap(), (8, 512));
    assert_eq!(open(450_000).unwrap(), (3, 512));
    assert_eq!(open(100_000).unwrap(), (3, 64));
    assert!(matches!(open(20_000), Err(Error::Ineligible(_))));
}
