//! The order in which segments are handed out. Leases and the journal speak of *positions* in
//! this order, so the permutation is part of the stored format and must never change.
//!
//! The shuffle is computed, not stored: a Feistel network permutes the numbers of an even count
//! of bits, and is applied again until its value is in range (cycle walking).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::plan::{OrderKind, Solver};
use crate::shape::Shape;

const ROUNDS: u64 = 6;

/// A permutation of a cut's segments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Order {
    /// Shuffled or not.
    pub kind: OrderKind,
    /// Chooses the shuffle.
    pub seed: u64,
}

impl From<&Solver> for Order {
    fn from(solver: &Solver) -> Self {
        Self {
            kind: solver.order,
            seed: solver.seed,
        }
    }
}

impl Order {
    /// The segment at `position`. Whole blocks move; a ragged last block stays last.
    pub fn segment(&self, shape: &Shape, position: u64) -> u64 {
        self.walk(shape, position, Self::feistel)
    }

    /// The position of `segment`: the inverse of [`Self::segment`].
    pub fn position(&self, shape: &Shape, segment: u64) -> u64 {
        self.walk(shape, segment, Self::unfeistel)
    }

    fn walk(&self, shape: &Shape, number: u64, step: fn(&Self, u64, u32) -> u64) -> u64 {
        let size = shape.block.max(1);
        let (blocks, mut block) = (shape.segments / size, number / size);
        if self.kind == OrderKind::Natural || block >= blocks {
            return number;
        }
        let half_bits = (u64::BITS - (blocks - 1).leading_zeros()).div_ceil(2);
        loop {
            block = step(self, block, half_bits);
            if block < blocks {
                return block * size + number % size;
            }
        }
    }

    fn unfeistel(&self, number: u64, half_bits: u32) -> u64 {
        let (key, mask) = (mix(self.seed), (1 << half_bits) - 1);
        let (mut left, mut right) = (number >> half_bits, number & mask);
        for round in (0..ROUNDS).rev() {
            (left, right) = (right ^ (mix(key ^ (round << 32) ^ left) & mask), left);
        }
        (left << half_bits) | right
    }

    fn feistel(&self, number: u64, half_bits: u32) -> u64 {
        let (key, mask) = (mix(self.seed), (1 << half_bits) - 1);
        let (mut left, mut right) = (number >> half_bits, number & mask);
        for round in 0..ROUNDS {
            (left, right) = (right, left ^ (mix(key ^ (round << 32) ^ right) & mask));
        }
        (left << half_bits) | right
    }
}

/// SplitMix64's output function: a bijection that scatters neighbouring numbers.
pub fn mix(number: u64) -> u64 {
    let z = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shuffled(segments: u64, block: u64, seed: u64, first: u64) -> Vec<u64> {
        let shape = Shape {
            cut: String::new(),
            segments,
            block,
            duplicates: true,
        };
        let kind = OrderKind::Shuffled;
        let order = Order { kind, seed };
        let segment = |position| {
            let segment = order.segment(&shape, position);
            assert_eq!(order.position(&shape, segment), position);
            segment
        };
        (0..first).map(segment).collect()
    }

    #[test]
    fn is_a_permutation_that_keeps_blocks_whole() {
        for segments in (1..70).chain([255, 256, 257, 5000]) {
            for block in [1, 3, 16] {
                let mut order = shuffled(segments, block, segments, segments);
                for run in order.chunks(block as usize) {
                    assert!(run.windows(2).all(|pair| pair[1] == pair[0] + 1));
                }
                order.sort_unstable();
                assert!(order.into_iter().eq(0..segments));
            }
        }
    }

    #[test]
    fn a_run_of_positions_is_a_fair_sample() {
        for segments in [1_000_003, 1 << 63] {
            let mut tenths = [0; 10];
            for segment in shuffled(segments, 1, 7, 10_000) {
                tenths[(segment / segments.div_ceil(10)) as usize] += 1;
            }
            assert!(tenths.iter().all(|n| (880..1120).contains(n)), "{tenths:?}");
        }
    }

    #[test]
    fn stored_journals_keep_their_meaning() {
        assert_eq!(shuffled(1000, 1, 0, 5), [495, 679, 353, 125, 942]);
        assert_ne!(shuffled(1000, 1, 1, 5), shuffled(1000, 1, 0, 5));
    }
}
