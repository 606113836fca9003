//! The eight symmetries of the board, as they act on a split.
//!
//! The greatest split of an orbit, by the [`precedence`] of its sets, is its leader, and is weighted
//! by the size of the orbit. The others have weight 0.

use crate::nqueens::colour::reversed;

/// The number by which sets of `lines` lines are compared: their bits, shuffled so that the nearer
/// a line is to the centre, the more it counts. So the members of a family are close in order.
pub fn precedence(set: u16, lines: u32) -> u16 {
    // The low half goes to the even bits, and the high half, from its far end, to the odd ones.
    let low = set & ((1 << lines.div_ceil(2)) - 1);
    spread(low) | spread(reversed(set ^ low, lines)) << 1
}

/// Moves bit `i` of a byte to bit `2i`.
fn spread(byte: u16) -> u16 {
    let nibbles = (byte | byte << 4) & 0x0f0f;
    let pairs = (nibbles | nibbles << 2) & 0x3333;
    (pairs | pairs << 1) & 0x5555
}

/// The weight on an odd board. There every symmetry keeps parities and colours, and so acts on the
/// even lines alone: it may reverse the rows, reverse the columns, and exchange the two.
pub fn odd_weight(even_rows: u16, even_columns: u16, lines: u32) -> u32 {
    let both_ways = |set| [set, reversed(set, lines)].map(|set| precedence(set, lines));
    let ([r, s], [c, d]) = (both_ways(even_rows), both_ways(even_columns));
    let images = [
        [r, c],
        [r, d],
        [s, c],
        [s, d],
        [c, r],
        [d, r],
        [c, s],
        [d, s],
    ];
    weight_among(&images)
}

/// The weight on an even board of the split `[even rows, even columns, reversed odd columns,
/// reversed odd rows]`, in which dark holds at least half the queens.
///
/// The four symmetries that keep the colours permute these sets. The other four swap the colours,
/// so they give a rival only when both colours are equally full.
pub fn even_weight(split: [u16; 4], lines: u32) -> u32 {
    let split = split.map(|set| precedence(set, lines));
    let permuted =
        |[a, b, c, d]: [u16; 4]| [[a, b, c, d], [b, a, d, c], [c, d, a, b], [d, c, b, a]];
    if 2 * split[0].count_ones() != lines {
        return weight_among(&permuted(split));
    }
    let [a, b, c, d] = split.map(|set| set ^ ((1 << lines) - 1));
    weight_among([permuted(split), permuted([a, c, b, d])].as_flattened())
}

/// The weight of `images[0]`, given all of its images that could equal or exceed it.
fn weight_among<const SETS: usize>(images: &[[u16; SETS]]) -> u32 {
    let key = |image: &[u16; SETS]| image.iter().fold(0, |key, &set| key << 16 | u64::from(set));
    let own = key(&images[0]);
    if images.iter().any(|image| key(image) > own) {
        return 0;
    }
    8 / images.iter().filter(|image| key(image) == own).count() as u32
}
