//! What the tests of every method and device hold a counter to.

use std::time::{Duration, Instant};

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
        assert!(canceller.join().unwrap().elapsed() < Duration::from_secs(2));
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
