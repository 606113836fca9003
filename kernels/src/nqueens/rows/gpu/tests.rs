use std::sync::Arc;

use super::super::board::Board;
use super::super::tests::LARGEST_START;
use super::super::{CpuCounter, Cut, reference};
use super::GpuCounter;
use crate::Cancel;
use crate::backend::cuda::Card;
use crate::nqueens::Counter;
use crate::nqueens::known::{assert_cancels, assert_cancels_behind_another, solutions};

fn open(card: &Card, size: u32) -> (Arc<Cut>, GpuCounter) {
    let cut = Arc::new(Cut::new(size));
    let (mut counters, _) = GpuCounter::open(&cut, card).unwrap();
    (cut, counters.pop().unwrap())
}

#[test]
#[ignore = "needs a GPU"]
fn whole_boards_give_the_known_counts() {
    let card = Card::first().unwrap();
    for size in 1..=18 {
        let (cut, mut counter) = open(&card, size);
        let all: Vec<u64> = (0..cut.segments()).collect();
        let count = counter.count(&all, &Cancel::default());
        assert_eq!(count.unwrap(), solutions(size), "N = {size}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn every_segment_matches_the_cpu() {
    let (card, cancel) = (Card::first().unwrap(), Cancel::default());
    for size in [4, 9, 12, 13] {
        let (cut, mut gpu) = open(&card, size);
        let mut cpu = CpuCounter::new(Arc::clone(&cut));
        for number in 0..cut.segments() {
            let values = [gpu.count(&[number], &cancel), cpu.count(&[number], &cancel)];
            let [on_gpu, on_cpu] = values.map(Result::unwrap);
            assert_eq!(on_gpu, on_cpu, "N = {size}, segment {number}");
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_cancel_stops_the_largest_board_and_leaves_the_counter_sound() {
    let (_, mut counter) = open(&Card::first().unwrap(), 29);
    assert_cancels(&mut counter, &[0]);
    let count = counter.completions(&[Board::new(29, &LARGEST_START)], &Cancel::default());
    let expected = reference::completions(29, &mut LARGEST_START.to_vec());
    assert_eq!(count.unwrap(), expected);
}

#[test]
#[ignore = "needs a GPU"]
fn a_cancel_stops_one_stream_while_the_other_fills_the_card() {
    let cut = Arc::new(Cut::new(29));
    let (counters, _) = GpuCounter::open(&cut, &Card::first().unwrap()).unwrap();
    assert_cancels_behind_another(counters, &[0]);
}

#[test]
fn a_card_gets_the_newest_cubin_that_it_can_run() {
    let cards = [
        ([6, 1], None),
        ([7, 0], None),
        ([7, 5], Some([7, 5])),
        ([8, 7], None),
        ([8, 9], Some([8, 9])),
        ([10, 3], Some([10, 0])),
        ([11, 0], None),
        ([12, 1], Some([12, 0])),
    ];
    for (card, expected) in cards {
        let built = super::IMAGE.cubin(card).map(|(built, _)| built);
        assert_eq!(built, expected, "{card:?}");
    }
}
