use std::sync::Arc;

use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::super::Cut;
use super::super::cpu::CpuCounter;
use super::super::tests::sample_segment;
use super::tasks::{Batch, Sets};
use super::{GpuCounter, IMAGE};
use crate::backend::cuda::Card;
use crate::nqueens::colour::Segment;
use crate::nqueens::colour::cpu::{Limits, Path};
use crate::nqueens::colour::gpu::Module;
use crate::nqueens::colour::gpu::testing::{native, pascal, without_table};
use crate::nqueens::known::{
    assert_cancels, assert_cancels_behind_another, assert_whole_board, sum_on_threads, value,
};
use crate::{Cancel, Error};

fn gpu(cut: &Arc<Cut>, module: &Module) -> GpuCounter {
    GpuCounter::open(cut, module).unwrap().remove(0)
}

fn cpu(cut: &Arc<Cut>) -> CpuCounter {
    CpuCounter::new(
        Arc::clone(cut),
        Path::chosen().unwrap(),
        Limits::fastest(cut.size()),
    )
}

fn assert_known_counts(module: &Module, sizes: impl IntoIterator<Item = u32>) {
    for size in sizes {
        let cut = Arc::new(Cut::new(size));
        assert_whole_board(&mut gpu(&cut, module), size, cut.segments());
    }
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
    assert_known_counts(&native(&Card::first().unwrap(), &IMAGE), 1..=23);
}

#[test]
#[ignore = "needs a GPU"]
fn an_old_card_gives_the_known_counts() {
    assert_known_counts(&pascal(&Card::first().unwrap(), &IMAGE), 1..=22);
}

/// Small enough for compute-sanitizer.
#[test]
#[ignore = "needs a GPU"]
fn a_table_in_device_memory_gives_the_known_counts() {
    assert_known_counts(
        &without_table(&Card::first().unwrap(), &IMAGE),
        [1, 4, 13, 14],
    );
}

#[test]
#[ignore = "needs a GPU"]
fn every_segment_of_a_small_board_matches_the_cpu() {
    let card = Card::first().unwrap();
    let module = native(&card, &IMAGE);
    for size in 1..=16 {
        let cut = Arc::new(Cut::new(size));
        let (mut cpu, mut gpu) = (cpu(&cut), gpu(&cut, &module));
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
    let card = Card::first().unwrap();
    let modules = [native(&card, &IMAGE), pascal(&card, &IMAGE)];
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
        let expected = sum_on_threads(&cpu(&cut), cut.row_splits(segment), |cpu, rows| {
            cpu.sum(&[(rows, cut.even_columns(rows))], &Cancel::default())
                .unwrap()
        });
        assert!(expected > 0, "N = {size}: the sample proves nothing");
        for module in &modules {
            assert_eq!(
                value(&mut gpu(&cut, module), &[number]),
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
    let card = Card::first().unwrap();
    for module in [native(&card, &IMAGE), pascal(&card, &IMAGE)] {
        let mut counter = gpu(&cut, &module);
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
    let counters = GpuCounter::open(&cut, &native(&Card::first().unwrap(), &IMAGE)).unwrap();
    assert_cancels_behind_another(counters, &segments);
}
