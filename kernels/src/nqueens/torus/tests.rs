//! Each test of the CPU runs every path that this processor has.

use std::collections::BTreeSet;
use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use super::cpu::CpuCounter;
use super::{Cut, reference};
use crate::nqueens::Counter;
use crate::nqueens::colour::Segment;
use crate::nqueens::colour::cpu::{Limits, Path, variants};
use crate::nqueens::known::{assert_cancels, assert_whole_board, solutions, value};
use crate::{Cancel, Error};

pub fn counter(cut: &Arc<Cut>, path: Path) -> CpuCounter {
    CpuCounter::new(Arc::clone(cut), path, Limits::fastest(cut.size()))
}

fn counters(cut: &Arc<Cut>) -> Vec<(String, CpuCounter)> {
    variants(|path, limits| CpuCounter::new(Arc::clone(cut), path, limits))
}

pub fn segments(cut: &Cut) -> impl Iterator<Item = Segment> {
    (0..cut.segments()).map(|number| cut.segment(number).unwrap())
}

/// Random segments of eight rings in which dark has this many even rows, with their numbers.
pub fn samples(cut: &Cut, even_rows: u32, seed: u64) -> impl Iterator<Item = (u64, Segment)> {
    let mut random = Pcg64::seed_from_u64(seed);
    std::iter::repeat_with(move || random.random_range(0..cut.segments()))
        .map(|number| (number, cut.segment(number).unwrap()))
        .filter(move |(_, segment)| segment.even_rows.first.count_ones() == even_rows)
        .filter(|&(_, segment)| cut.rings(segment).count() == 8)
}

fn first_ring(mut segment: Segment) -> Segment {
    segment.even_rows.swaps = [0, 0];
    segment.odd_rows.swaps = [0, 0];
    segment
}

/// This also covers the row splits that have no solution, and so cannot show in a count.
#[test]
fn the_rings_stand_for_every_row_split_once() {
    for size in (2..=20).step_by(2) {
        let (cut, mut seen) = (Cut::new(size), BTreeSet::new());
        for ring in segments(&cut).flat_map(|segment| cut.rings(segment)) {
            let orbit = reference::orbit(&cut, ring.rows);
            assert_eq!(
                orbit.len() as u32,
                ring.period * ring.weight,
                "N = {size}, {ring:?}"
            );
            assert!(
                orbit.into_iter().all(|rows| seen.insert(rows)),
                "N = {size}, {ring:?}"
            );
        }
        let pairs = |lines| cut.sets().of_size(lines).len().pow(2);
        assert_eq!(
            seen.len(),
            (0..=cut.lines()).map(pairs).sum::<usize>(),
            "N = {size}"
        );
    }
}

/// A stored run names its segments by number, so a change here needs a new name for the cut.
#[test]
fn the_cut_stays_as_it_is() {
    let fingerprint = |size| {
        let cut = Cut::new(size);
        let rows = segments(&cut).flat_map(Segment::members);
        let sets = rows.flat_map(|rows| [rows.even_rows, rows.odd_rows]);
        let words = sets.chain((0..=cut.all()).map(|set| cut.rank(set)));
        let bytes: Vec<u8> = words.flat_map(u16::to_le_bytes).collect();
        format!(
            "{} {:.8}",
            cut.segments(),
            hetmr_schemas::digest::sha256(&bytes)
        )
    };
    assert_eq!(
        [8, 20, 24, 26, 28].map(fingerprint),
        [
            "5 5e554f79",
            "543 67c16682",
            "5095 210aeec3",
            "16742 61c891d2",
            "57260 109dd998"
        ]
    );
}

#[test]
fn every_segment_of_a_small_board_matches_the_reference() {
    for size in (2..=14).step_by(2) {
        let cut = Arc::new(Cut::new(size));
        let (mut counters, mut total) = (counters(&cut), 0);
        for (number, segment) in (0..).zip(segments(&cut)) {
            let expected = reference::segment(&cut, segment);
            total += expected;
            for (name, counter) in &mut counters {
                assert_eq!(
                    value(counter, &[number]),
                    expected,
                    "{name}, N = {size}, {segment:?}"
                );
            }
        }
        assert_eq!(total, solutions(size), "N = {size}");
    }
}

#[test]
fn whole_boards_give_the_known_counts() {
    for size in (2..=16).step_by(2) {
        let cut = Arc::new(Cut::new(size));
        for path in Path::available() {
            assert_whole_board(&mut counter(&cut, path), size, cut.segments());
        }
    }
    let cut = Arc::new(Cut::new(18));
    assert_whole_board(&mut counter(&cut, Path::available()[0]), 18, cut.segments());
}

/// The reference is slow, so the largest boards have one ring in place of a whole segment.
#[test]
fn sampled_cells_of_large_boards_match_the_reference() {
    let mut random = Pcg64::seed_from_u64(1);
    for (size, even_rows) in [(20, 5), (20, 6), (22, 6), (24, 7), (26, 7), (28, 7)] {
        let cut = Arc::new(Cut::new(size));
        let (_, whole) = samples(&cut, even_rows, 2).next().unwrap();
        let segment = if size < 24 { whole } else { first_ring(whole) };
        let columns = *cut.even_columns(segment).choose(&mut random).unwrap();
        let expected: u128 = BTreeSet::from([columns, cut.mirrored(columns)])
            .into_iter()
            .map(|columns| reference::segment_on_columns(&cut, segment, columns))
            .sum();
        assert!(expected > 0, "N = {size}: the sample proves nothing");
        for (name, mut counter) in counters(&cut) {
            let sum = counter.sum(segment, &[columns], &Cancel::default());
            assert_eq!(sum.unwrap(), expected, "{name}, N = {size}, {segment:?}");
        }
    }
}

#[test]
fn a_cancel_stops_the_largest_board_and_leaves_the_counter_sound() {
    let cut = Arc::new(Cut::new(28));
    let (number, segment) = samples(&cut, 7, 3).next().unwrap();
    let cell = |counter: &mut CpuCounter| {
        let columns = [*cut.even_columns(segment).last().unwrap()];
        counter
            .sum(first_ring(segment), &columns, &Cancel::default())
            .unwrap()
    };
    for path in Path::available() {
        let mut counter = counter(&cut, path);
        let before = cell(&mut counter);
        assert!(before > 0, "the sample proves nothing");
        assert_cancels(&mut counter, &[number]);
        assert_eq!(cell(&mut counter), before, "{}", path.name());
    }
}

#[test]
fn a_number_beyond_the_cut_is_refused() {
    let cut = Arc::new(Cut::new(8));
    let beyond = cut.segments();
    let value = counter(&cut, Path::available()[0]).count(&[0, beyond], &Cancel::default());
    assert!(matches!(value, Err(Error::NoSuchSegment(number)) if number == beyond));
}
