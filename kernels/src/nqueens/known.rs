//! What the tests of every method and device hold a counter to.

use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use super::Counter;
use crate::{Cancel, Error};

/// Q(`size`), for sizes from 1 to 27: OEIS A000170.
pub fn solutions(size: u32) -> u128 {
    const COUNTS: [u128; 27] = [
        1,
        0,
        0,
        2,
        10,
        4,
        40,
        92,
        352,
        724,
        2_680,
        14_200,
        73_712,
        365_596,
        2_279_184,
        14_772_512,
        95_815_104,
        666_090_624,
        4_968_057_848,
        39_029_188_884,
        314_666_222_712,
        2_691_008_701_644,
        24_233_937_684_440,
        227_514_171_973_736,
        2_207_893_435_808_352,
        22_317_699_616_364_044,
        234_907_967_154_122_528,
    ];
    COUNTS[size as usize - 1]
}

/// The value of `segments`.
pub fn value(counter: &mut impl Counter, segments: &[u64]) -> u128 {
    counter.count(segments, &Cancel::default()).unwrap()
}

/// Checks that all the `segments` of a board of `size` rows, shuffled, give the known count.
pub fn assert_whole_board(counter: &mut impl Counter, size: u32, segments: u64) {
    let mut all: Vec<u64> = (0..segments).collect();
    all.shuffle(&mut Pcg64::seed_from_u64(size.into()));
    assert_eq!(value(counter, &all), solutions(size), "N = {size}");
}

/// The sum of `value` over `parts`, with a thread and a clone of `counter` for each.
pub fn sum_on_threads<C: Clone + Send, P: Send>(
    counter: &C,
    parts: impl Iterator<Item = P>,
    value: impl Fn(&mut C, P) -> u128 + Sync,
) -> u128 {
    std::thread::scope(|scope| {
        let start = |part| {
            let (mut counter, value) = (counter.clone(), &value);
            scope.spawn(move || value(&mut counter, part))
        };
        let threads: Vec<_> = parts.map(start).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum()
    })
}

/// Cancels `counter` inside `segments`, which must take long, and checks that it stops within
/// the 2 s that an agent is given.
pub fn assert_cancels(counter: &mut impl Counter, segments: &[u64]) {
    let cancel = Cancel::default();
    std::thread::scope(|scope| {
        let canceller = scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(50));
            cancel.set();
            Instant::now()
        });
        let outcome = counter.count(segments, &cancel);
        assert!(matches!(outcome, Err(Error::Cancelled)), "{outcome:?}");
        let took = canceller.join().unwrap().elapsed();
        println!("the cancel took {took:?}");
        assert!(took < Duration::from_secs(2));
    });
}

/// The same for the second of a GPU's two counters, while the first has the card full of `segments`.
pub fn assert_cancels_behind_another(mut counters: Vec<impl Counter>, segments: &[u64]) {
    let (mut first, mut second) = (counters.remove(0), counters.remove(0));
    let cancel = Cancel::default();
    std::thread::scope(|scope| {
        scope.spawn(|| first.count(segments, &cancel));
        scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(2500));
            cancel.set();
        });
        std::thread::sleep(Duration::from_millis(100));
        assert_cancels(&mut second, segments);
    });
}
