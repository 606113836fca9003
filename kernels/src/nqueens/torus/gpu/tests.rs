use std::sync::Arc;

use super::super::Cut;
use super::super::tests::{counter, samples, segments};
use super::{GpuCounter, IMAGE};
use crate::Cancel;
use crate::backend::cuda::Card;
use crate::nqueens::colour::cpu::Path;
use crate::nqueens::colour::gpu::Module;
use crate::nqueens::colour::gpu::testing::{native, pascal};
use crate::nqueens::known::{
    assert_cancels, assert_cancels_behind_another, assert_whole_board, sum_on_threads, value,
};

fn gpu(cut: &Arc<Cut>, module: &Module) -> GpuCounter {
    GpuCounter::open(cut, module).unwrap().remove(0)
}

fn numbers(cut: &Cut, even_rows: u32, count: usize) -> Vec<u64> {
    samples(cut, even_rows, 4)
        .take(count)
        .map(|(number, _)| number)
        .collect()
}

/// The end-to-end tests count 24 queens.
#[test]
#[ignore = "needs a GPU"]
fn whole_boards_give_the_known_counts() {
    let card = Card::first().unwrap();
    for module in [native(&card, &IMAGE), pascal(&card, &IMAGE)] {
        for size in (2..=22).step_by(2) {
            let cut = Arc::new(Cut::new(size));
            assert_whole_board(&mut gpu(&cut, &module), size, cut.segments());
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_segment_of_a_small_board_matches_the_cpu() {
    let card = Card::first().unwrap();
    let module = native(&card, &IMAGE);
    for size in (2..=18).step_by(2) {
        let cut = Arc::new(Cut::new(size));
        let (mut cpu, mut gpu) = (counter(&cut, Path::chosen().unwrap()), gpu(&cut, &module));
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

/// The CPU's time goes with the number of cells, so each segment is the first with four rings or
/// more: its rows have a low rank, and so few cells.
#[test]
#[ignore = "needs a GPU"]
fn sampled_segments_of_the_largest_boards_match_the_cpu() {
    let card = Card::first().unwrap();
    let modules = [native(&card, &IMAGE), pascal(&card, &IMAGE)];
    for (size, even_rows) in [(24, 6), (24, 8), (26, 7), (26, 8), (28, 7), (28, 8)] {
        let cut = Arc::new(Cut::new(size));
        let (number, segment) = ((0..).zip(segments(&cut)))
            .filter(|(_, segment)| segment.even_rows.first.count_ones() == even_rows)
            .find(|&(_, segment)| cut.rings(segment).count() >= 4)
            .unwrap();
        let (cpu, columns) = (
            counter(&cut, Path::chosen().unwrap()),
            cut.even_columns(segment),
        );
        let parts = columns.chunks(columns.len().div_ceil(16));
        let expected = sum_on_threads(&cpu, parts, |cpu, columns| {
            cpu.sum(segment, columns, &Cancel::default()).unwrap()
        });
        assert!(expected > 0, "N = {size}: the sample proves nothing");
        for module in &modules {
            let found = value(&mut gpu(&cut, module), &[number]);
            assert_eq!(found, expected, "N = {size}, {segment:?}");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_cancel_stops_the_largest_board_and_leaves_the_counter_sound() {
    let (cut, card) = (Arc::new(Cut::new(28)), Card::first().unwrap());
    // Nearly all the queens are dark in the second, which makes their cells the longest.
    let (ordinary, lopsided) = (numbers(&cut, 7, 200), numbers(&cut, 11, 200));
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
    let cut = Arc::new(Cut::new(28));
    let counters = GpuCounter::open(&cut, &native(&Card::first().unwrap(), &IMAGE)).unwrap();
    assert_cancels_behind_another(counters, &numbers(&cut, 7, 200));
}
