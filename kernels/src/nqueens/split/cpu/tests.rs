//! Each test runs every path that this processor has.

use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::super::{Cut, Segment, reference};
use super::kernel::{Cells, maker};
use super::{CpuCounter, Path};
use crate::nqueens::Counter;
use crate::nqueens::known::{assert_cancels, solutions};
use crate::{Cancel, Error};

/// On every path, a kernel that only searches and one that slices all it can.
fn kernels(cut: &Cut) -> Vec<(String, Box<dyn Cells>)> {
    let both = |path: Path| {
        [("search", 0), ("slices", usize::MAX)].map(|(name, sliced_max)| {
            (
                format!("{} {name}", path.name()),
                maker(cut, path, sliced_max)(),
            )
        })
    };
    Path::available().into_iter().flat_map(both).collect()
}

fn assert_cells(cut: &Cut, segment: Segment, even_columns: &[u16], expected: u128) {
    for (name, mut kernel) in kernels(cut) {
        let value = kernel.sum(cut, segment, even_columns, &Cancel::default());
        assert_eq!(
            value.unwrap(),
            expected,
            "{name}, N = {}, {segment:?}",
            cut.size()
        );
    }
}

/// A random segment in which dark has this many even rows, and its number.
fn sample(cut: &Cut, even_rows: u32, random: &mut Pcg64) -> (u64, Segment) {
    std::iter::repeat_with(|| random.random_range(0..cut.segments()))
        .map(|number| (number, cut.segment(number).unwrap()))
        .find(|(_, segment)| segment.even_rows.count_ones() == even_rows)
        .unwrap()
}

#[test]
fn every_segment_of_a_small_board_matches_the_reference() {
    for size in 1..=13 {
        let cut = Cut::new(size);
        let mut kernels = kernels(&cut);
        for number in 0..cut.segments() {
            let segment = cut.segment(number).unwrap();
            let expected = reference::segment(&cut, segment);
            for (name, kernel) in &mut kernels {
                let value =
                    kernel.sum(&cut, segment, cut.even_columns(segment), &Cancel::default());
                assert_eq!(value.unwrap(), expected, "{name}, N = {size}, {segment:?}");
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
            let count = CpuCounter::new(cut, path).count(&all, &Cancel::default());
            assert_eq!(
                count.unwrap(),
                solutions(size),
                "{}, N = {size}",
                path.name()
            );
        }
    }
}

/// At N = 22 there is no shelf, and a segment has several tiles.
#[test]
fn sampled_segments_match_the_reference() {
    let mut random = Pcg64::seed_from_u64(2);
    for (size, even_rows) in [
        (17, 5),
        (18, 5),
        (19, 4),
        (19, 6),
        (20, 5),
        (20, 6),
        (21, 6),
        (22, 6),
    ] {
        let cut = Cut::new(size);
        let (_, segment) = sample(&cut, even_rows, &mut random);
        let expected = reference::segment(&cut, segment);
        assert!(expected > 0, "N = {size}: the sample proves nothing");
        assert_cells(&cut, segment, cut.even_columns(segment), expected);
    }
}

#[test]
fn sampled_cells_of_the_largest_boards_match_the_reference() {
    let mut random = Pcg64::seed_from_u64(3);
    let classes = [
        (24, 6),
        (25, 7),
        (26, 7),
        (27, 8),
        (28, 7),
        (28, 8),
        (29, 7),
    ];
    for (size, even_rows) in classes {
        let cut = Cut::new(size);
        let (_, segment) = sample(&cut, even_rows, &mut random);
        // The last cell is the one whose weights vary.
        let columns = [
            *cut.even_columns(segment).choose(&mut random).unwrap(),
            segment.even_rows,
        ];
        let expected = columns
            .iter()
            .map(|&set| reference::cell(&cut, segment, set))
            .sum();
        assert!(expected > 0, "N = {size}: the sample proves nothing");
        assert_cells(&cut, segment, &columns, expected);
    }
}

#[test]
fn a_cancel_stops_the_largest_board_and_leaves_the_counter_sound() {
    let cut = Arc::new(Cut::new(29));
    let (number, segment) = sample(&cut, 8, &mut Pcg64::seed_from_u64(4));
    let columns = [segment.even_rows];
    let expected = reference::cell(&cut, segment, segment.even_rows);
    for path in Path::available() {
        let mut counter = CpuCounter::new(Arc::clone(&cut), path);
        assert_cancels(&mut counter, number);
        let value = counter.cells(segment, &columns, &Cancel::default());
        assert_eq!(value.unwrap(), expected, "{}", path.name());
    }
}

#[test]
fn threads_that_share_a_shelf_give_the_known_count() {
    let cut = Arc::new(Cut::new(17));
    let all: Vec<u64> = (0..cut.segments()).collect();
    let counter = CpuCounter::new(cut, Path::available()[0]);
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
    let value = CpuCounter::new(cut, Path::available()[0]).count(&[0, beyond], &Cancel::default());
    assert!(matches!(value, Err(Error::NoSuchSegment(number)) if number == beyond));
}
