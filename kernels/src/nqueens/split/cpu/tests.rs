//! Each test runs every path that this processor has.

use std::sync::Arc;

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;

use super::super::tests::sample_segment;
use super::super::{Cut, reference};
use super::CpuCounter;
use super::band::strips;
use crate::nqueens::Counter;
use crate::nqueens::colour::RowSplit;
use crate::nqueens::colour::cpu::{Limits, Path, variants};
use crate::nqueens::known::{assert_cancels, solutions};
use crate::{Cancel, Error};

fn kernels(cut: &Arc<Cut>) -> Vec<(String, CpuCounter)> {
    variants(|path, limits| CpuCounter::new(Arc::clone(cut), path, limits))
}

fn counter(cut: &Arc<Cut>, path: Path) -> CpuCounter {
    CpuCounter::new(Arc::clone(cut), path, Limits::fastest(cut.size()))
}

fn assert_cells(cut: &Arc<Cut>, rows: RowSplit, even_columns: &[u16], expected: u128) {
    for (name, mut kernel) in kernels(cut) {
        let value = kernel.sum(&[(rows, even_columns)], &Cancel::default());
        assert_eq!(
            value.unwrap(),
            expected,
            "{name}, N = {}, {rows:?}",
            cut.size()
        );
    }
}

/// A random row split in which dark has this many even rows, and the number of its segment.
fn sample(cut: &Cut, even_rows: u32, random: &mut Pcg64) -> (u64, RowSplit) {
    let number = sample_segment(cut, even_rows, random);
    let row_splits: Vec<_> = cut.row_splits(cut.segment(number).unwrap()).collect();
    (number, *row_splits.choose(random).unwrap())
}

#[test]
fn every_row_split_and_strip_of_a_small_board_matches_the_reference() {
    for size in 1..=13 {
        let cut = Arc::new(Cut::new(size));
        let mut kernels = kernels(&cut);
        let segments = (0..cut.segments()).map(|number| cut.segment(number).unwrap());
        for strip in segments.flat_map(|segment| strips(&cut, segment)) {
            let values: Vec<_> = (strip.iter())
                .map(|&(rows, _)| reference::row_split(&cut, rows))
                .collect();
            let alone = strip.chunks(1).zip(values.iter().copied());
            for (strip, expected) in alone.chain([(&strip[..], values.iter().sum())]) {
                for (name, kernel) in &mut kernels {
                    let value = kernel.sum(strip, &Cancel::default());
                    assert_eq!(value.unwrap(), expected, "{name}, N = {size}, {strip:?}");
                }
            }
        }
    }
}

#[test]
fn whole_boards_give_the_known_counts() {
    for path in Path::available() {
        for size in 1..=16 {
            let cut = Arc::new(Cut::new(size));
            let all: Vec<u64> = (0..cut.segments()).collect();
            let count = counter(&cut, path).count(&all, &Cancel::default());
            assert_eq!(
                count.unwrap(),
                solutions(size),
                "{}, N = {size}",
                path.name()
            );
        }
    }
}

/// At N = 22 there is no cache, and a row split has several tiles.
#[test]
fn sampled_row_splits_match_the_reference() {
    let mut random = Pcg64::seed_from_u64(2);
    for (size, even_rows) in [
        (17, 4),
        (18, 5),
        (19, 3),
        (19, 5),
        (20, 5),
        (20, 6),
        (21, 5),
        (22, 6),
    ] {
        let cut = Arc::new(Cut::new(size));
        let (_, rows) = sample(&cut, even_rows, &mut random);
        let expected = reference::row_split(&cut, rows);
        assert!(expected > 0, "N = {size}: the sample proves nothing");
        assert_cells(&cut, rows, cut.even_columns(rows), expected);
    }
}

#[test]
fn sampled_cells_of_the_largest_boards_match_the_reference() {
    let mut random = Pcg64::seed_from_u64(3);
    let classes = [
        (24, 6),
        (25, 6),
        (26, 7),
        (27, 7),
        (28, 7),
        (28, 8),
        (29, 6),
    ];
    for (size, even_rows) in classes {
        let cut = Arc::new(Cut::new(size));
        let (_, rows) = sample(&cut, even_rows, &mut random);
        // The last cell is the one whose weights vary.
        let columns = [
            *cut.even_columns(rows).choose(&mut random).unwrap(),
            rows.even_rows,
        ];
        let expected = columns
            .iter()
            .map(|&set| reference::cell(&cut, rows, set))
            .sum();
        assert!(expected > 0, "N = {size}: the sample proves nothing");
        assert_cells(&cut, rows, &columns, expected);
    }
}

/// Dark is dense in some and light in others. The largest has several bands.
#[test]
fn sampled_strips_of_four_match_their_row_splits() {
    let mut random = Pcg64::seed_from_u64(5);
    for (size, even_rows) in [(19, 3), (20, 6), (21, 6), (23, 4)] {
        let cut = Arc::new(Cut::new(size));
        let segments = std::iter::repeat_with(|| sample_segment(&cut, even_rows, &mut random));
        let strip = segments
            .flat_map(|number| strips(&cut, cut.segment(number).unwrap()))
            .find(|strip| strip.len() == 4 && 2 * strip[0].1.len() > cut.even_sets(even_rows).len())
            .unwrap();
        for (name, mut kernel) in kernels(&cut) {
            let mut sum = |strip| kernel.sum(strip, &Cancel::default()).unwrap();
            let expected: u128 = strip.chunks(1).map(&mut sum).sum();
            assert!(expected > 0, "N = {size}: the sample proves nothing");
            assert_eq!(sum(&strip), expected, "{name}, N = {size}");
        }
    }
}

#[test]
fn a_cancel_stops_the_largest_board_and_leaves_the_counter_sound() {
    let cut = Arc::new(Cut::new(29));
    let (number, rows) = sample(&cut, 7, &mut Pcg64::seed_from_u64(4));
    let columns = [rows.even_rows];
    let expected = reference::cell(&cut, rows, rows.even_rows);
    for path in Path::available() {
        let mut counter = counter(&cut, path);
        assert_cancels(&mut counter, &[number]);
        let value = counter.sum(&[(rows, &columns)], &Cancel::default());
        assert_eq!(value.unwrap(), expected, "{}", path.name());
    }
}

#[test]
fn threads_that_share_a_cache_give_the_known_count() {
    let cut = Arc::new(Cut::new(17));
    let all: Vec<u64> = (0..cut.segments()).collect();
    let counter = counter(&cut, Path::available()[0]);
    let total: u128 = std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|thread| {
            let own: Vec<u64> = all[thread..].iter().copied().step_by(4).collect();
            let mut counter = counter.clone();
            scope.spawn(move || counter.count(&own, &Cancel::default()).unwrap())
        });
        threads.map(|thread| thread.join().unwrap()).iter().sum()
    });
    assert_eq!(total, solutions(17));
}

#[test]
fn a_number_beyond_the_cut_is_refused() {
    let cut = Arc::new(Cut::new(8));
    let beyond = cut.segments();
    let value = counter(&cut, Path::available()[0]).count(&[0, beyond], &Cancel::default());
    assert!(matches!(value, Err(Error::NoSuchSegment(number)) if number == beyond));
}
