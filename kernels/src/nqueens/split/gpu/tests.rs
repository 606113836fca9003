use std::sync::Arc;

use cudarc::driver::CudaModule;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::super::cpu::{CpuCounter, Path};
use super::super::tests::sample_segment;
use super::super::{Cut, Segment};
use super::launch::Launch;
use super::tasks::{Batch, Sets};
use super::{GpuCounter, IMAGE};
use crate::backend::cuda::{Card, Image};
use crate::nqueens::Counter;
use crate::nqueens::known::{assert_cancels, assert_cancels_behind_another, solutions};
use crate::{Cancel, Error};

/// A card, used as it is or as if it were an old one.
struct Bench {
    card: Card,
    module: Arc<CudaModule>,
    block_bytes_max: u32,
}

impl Bench {
    fn native() -> Self {
        let card = Card::first().unwrap();
        Self {
            module: card.load(&IMAGE).unwrap().0,
            block_bytes_max: Launch::block_bytes_max(&card).unwrap(),
            card,
        }
    }

    /// With the code and the shared memory of a Pascal card.
    fn pascal() -> Self {
        let card = Card::first().unwrap();
        let portable = Image {
            cubins: &[],
            ..IMAGE
        };
        Self {
            module: card.load(&portable).unwrap().0,
            block_bytes_max: 48 << 10,
            card,
        }
    }

    /// With room for one warp's queues and no table.
    fn cramped() -> Self {
        let bench = Self::native();
        let function = bench
            .module
            .load_function("count_in_shared_memory")
            .unwrap();
        let block_bytes_max = function.shared_size_bytes().unwrap().unsigned_abs() + 6400;
        Self {
            block_bytes_max,
            ..bench
        }
    }

    fn open(&self, cut: &Arc<Cut>) -> GpuCounter {
        let counters = GpuCounter::within(cut, &self.card, &self.module, self.block_bytes_max);
        counters.unwrap().remove(0)
    }

    fn assert_known_counts(&self, sizes: impl IntoIterator<Item = u32>) {
        for size in sizes {
            let cut = Arc::new(Cut::new(size));
            let mut all: Vec<u64> = (0..cut.segments()).collect();
            all.shuffle(&mut Pcg64::seed_from_u64(size.into()));
            assert_eq!(
                value(&mut self.open(&cut), &all),
                solutions(size),
                "N = {size}"
            );
        }
    }
}

fn value(counter: &mut impl Counter, segments: &[u64]) -> u128 {
    counter.count(segments, &Cancel::default()).unwrap()
}

/// The value of a segment on the CPU, with a thread for each of its row splits.
fn on_cpu(cut: &Arc<Cut>, segment: Segment) -> u128 {
    let counter = CpuCounter::new(Arc::clone(cut), Path::chosen().unwrap());
    std::thread::scope(|scope| {
        let threads: Vec<_> = (cut.row_splits(segment))
            .map(|rows| {
                let mut counter = counter.clone();
                scope.spawn(move || counter.cells(rows, cut.even_columns(rows), &Cancel::default()))
            })
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap().unwrap())
            .sum()
    })
}

#[test]
fn tasks_have_the_row_splits_of_their_segments() {
    for size in [1, 8, 15, 16, 19] {
        let cut = Cut::new(size);
        let mut batch = Batch::new(&Sets::even(&cut), false, 1);
        for number in 0..cut.segments() {
            batch.fill(&cut, &[number]).unwrap();
            let parts = batch.tasks.iter().map(|task| Segment {
                even_rows: task.even_rows,
                odd_rows: task.odd_rows,
            });
            let mut found: Vec<_> = parts.flat_map(|part| cut.row_splits(part)).collect();
            let mut expected: Vec<_> = cut.row_splits(cut.segment(number).unwrap()).collect();
            for list in [&mut found, &mut expected] {
                list.sort_by_key(|rows| (rows.even_rows, rows.odd_rows));
            }
            assert_eq!(found, expected, "N = {size}, segment {number}");
        }
        let beyond = batch.fill(&cut, &[0, cut.segments()]);
        assert!(matches!(beyond, Err(Error::NoSuchSegment(number)) if number == cut.segments()));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn whole_boards_give_the_known_counts() {
    Bench::native().assert_known_counts(1..=23);
}

#[test]
#[ignore = "needs a GPU"]
fn an_old_card_gives_the_known_counts() {
    Bench::pascal().assert_known_counts(1..=22);
}

/// Small enough for compute-sanitizer.
#[test]
#[ignore = "needs a GPU"]
fn a_table_in_device_memory_gives_the_known_counts() {
    Bench::cramped().assert_known_counts([1, 4, 13, 14]);
}

#[test]
#[ignore = "needs a GPU"]
fn every_segment_of_a_small_board_matches_the_cpu() {
    let bench = Bench::native();
    for size in 1..=16 {
        let cut = Arc::new(Cut::new(size));
        let mut cpu = CpuCounter::new(Arc::clone(&cut), Path::chosen().unwrap());
        let mut gpu = bench.open(&cut);
        for number in 0..cut.segments() {
            let expected = value(&mut cpu, &[number]);
            assert_eq!(
                value(&mut gpu, &[number]),
                expected,
                "N = {size}, segment {number}"
            );
        }
    }
}

/// Whole families, with colours as full as each other and not. The CPU's time goes with the number
/// of cells, so each segment is the one with the fewest among a few.
#[test]
#[ignore = "needs a GPU"]
fn sampled_segments_of_the_largest_boards_match_the_cpu() {
    let benches = [Bench::native(), Bench::pascal()];
    let mut random = Pcg64::seed_from_u64(5);
    let classes = [
        (24, 6),
        (25, 7),
        (26, 7),
        (26, 8),
        (27, 6),
        (27, 4),
        (28, 7),
        (28, 8),
        (29, 7),
        (29, 8),
    ];
    for (size, even_rows) in classes {
        let cut = Arc::new(Cut::new(size));
        let (number, segment) =
            std::iter::repeat_with(|| sample_segment(&cut, even_rows, &mut random))
                .map(|number| (number, cut.segment(number).unwrap()))
                .filter(|&(_, segment)| cut.row_splits(segment).count() == 16)
                .take(40)
                .min_by_key(|(_, segment)| cut.even_range(segment.even_rows.first).len())
                .unwrap();
        let expected = on_cpu(&cut, segment);
        assert!(expected > 0, "N = {size}: the sample proves nothing");
        for bench in &benches {
            assert_eq!(
                value(&mut bench.open(&cut), &[number]),
                expected,
                "N = {size}, {segment:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_cancel_stops_the_largest_board_and_leaves_the_counter_sound() {
    let cut = Arc::new(Cut::new(29));
    let mut random = Pcg64::seed_from_u64(6);
    let ordinary: Vec<u64> = (0..2000)
        .map(|_| sample_segment(&cut, 7, &mut random))
        .collect();
    // Nearly all the queens are dark in the last segments, which makes their cells the longest.
    let lopsided: Vec<u64> = (cut.segments() - 2000..cut.segments()).collect();
    for bench in [Bench::native(), Bench::pascal()] {
        let mut counter = bench.open(&cut);
        let before = value(&mut counter, &ordinary[..1]);
        assert_cancels(&mut counter, &ordinary);
        assert_cancels(&mut counter, &lopsided);
        assert_eq!(value(&mut counter, &ordinary[..1]), before);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_cancel_stops_one_stream_while_the_other_fills_the_card() {
    let (cut, mut random) = (Arc::new(Cut::new(29)), Pcg64::seed_from_u64(7));
    let segments: Vec<u64> = (0..2000)
        .map(|_| sample_segment(&cut, 7, &mut random))
        .collect();
    let (counters, _) = GpuCounter::open(&cut, &Card::first().unwrap()).unwrap();
    assert_cancels_behind_another(counters, &segments);
}
