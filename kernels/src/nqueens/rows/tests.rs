use std::sync::Arc;

use super::board::Board;
use super::{CpuCounter, Cut, cpu, reference};
use crate::nqueens::Counter;
use crate::nqueens::known::{assert_cancels, solutions};
use crate::{Cancel, Error};

/// The first 13 rows of a solution of the largest board, which reach both of its edges.
pub const LARGEST_START: [u32; 13] = [0, 7, 14, 21, 28, 6, 13, 20, 27, 5, 12, 19, 26];

#[test]
fn every_segment_matches_the_reference_and_they_add_up() {
    for size in 1..=11 {
        let cut = Arc::new(Cut::new(size));
        let mut counter = CpuCounter::new(Arc::clone(&cut));
        let mut total = 0;
        for number in 0..cut.segments() {
            let mut columns = cut.segment(number).unwrap().to_vec();
            let expected = cut.weight() * reference::completions(size, &mut columns);
            assert_eq!(
                counter.count(&[number], &Cancel::default()).unwrap(),
                expected
            );
            total += expected;
        }
        assert_eq!(total, solutions(size), "N = {size}");
    }
}

#[test]
fn whole_boards_give_the_known_counts() {
    for size in 12..=15 {
        let cut = Arc::new(Cut::new(size));
        let all: Vec<u64> = (0..cut.segments()).collect();
        let count = CpuCounter::new(cut).count(&all, &Cancel::default());
        assert_eq!(count.unwrap(), solutions(size), "N = {size}");
    }
}

#[test]
fn the_masks_hold_the_largest_board() {
    let expected = reference::completions(29, &mut LARGEST_START.to_vec());
    assert!(expected > 0);
    let count = cpu::completions(Board::new(29, &LARGEST_START), &Cancel::default());
    assert_eq!(count.unwrap(), expected);
}

#[test]
fn every_board_has_a_segment_for_each_mirror_pair_and_no_more() {
    for size in 1..=29 {
        let cut = Cut::new(size);
        let pairs = u64::from((size - 1) * size.saturating_sub(2) / 2);
        assert_eq!(cut.segments(), pairs.max(1), "N = {size}");
        assert!(matches!(
            cut.segment(cut.segments()),
            Err(Error::NoSuchSegment(_))
        ));
    }
}

#[test]
fn a_cancel_stops_the_largest_board() {
    assert_cancels(&mut CpuCounter::new(Arc::new(Cut::new(29))), &[0]);
}
