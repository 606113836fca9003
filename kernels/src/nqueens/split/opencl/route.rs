//! The order in which a search fills its rows, and the constants that follow from that order.
//!
//! It fills the base and then the tail, each from the centre outwards, and the twins last of all.
//! The last rows go to the tiers, and have a *rank*; the others go to the stack.
//!
//! | Rank | Row |
//! |---|---|
//! | 0, 1 | The last: the twins of the first swap |
//! | 2, 3 | The last but one: the twins of the second swap |
//! | 4 to `TOP` | Those before, counting back |

use bytemuck::{Pod, Zeroable};

use crate::nqueens::colour::Family;

/// The rank of the tiers' first row.
const TOP: usize = 8;
/// Enough for the 29 queens of a colour, less those of the tiers.
pub const LEVELS: usize = 24;
/// Bit 0 is no column. It attacks nothing, and stands in for a row that does not exist.
const IDLE_SQUARE: u32 = 1;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Route {
    /// From each rank from 2 on to each later one: the factor that turns a queen's bit into the
    /// squares that she attacks, in the high half of the product.
    attacks: [[u32; 8]; 7],
    /// By rank, the row of the tail.
    rows: [u32; 12],
    /// The words of a new state are ANDed and ORed with these, for the rows that do not exist.
    keep: [u32; 8],
    force: [u32; 8],
    /// For each row of the stack: how far the sums and the differences turn on the way to the next
    /// row, whether it completes the base, and whether it is the last.
    levels: [[i8; 4]; LEVELS],
}

impl Route {
    /// For a colour whose base has the rows `base` of `heights[0]`, and whose tail has a member of
    /// `tail`, of `heights[1]`.
    pub fn new(is_light: bool, base: u16, tail: Family, heights: [u32; 2]) -> Self {
        let swapped = tail.swaps[0] | tail.swaps[1];
        let mut ordinary = Vec::from_iter(centre_out(tail.first & !swapped, heights[1]));
        let mut ranked = [None; TOP + 1];
        for (twins, swap) in ranked.chunks_mut(2).zip(tail.swaps) {
            let row = |set: u16| (set != 0).then(|| set.trailing_zeros() as i8);
            // The outermost row takes the place of missing twins.
            twins[0] = row(swap & tail.first).or_else(|| ordinary.pop());
            twins[1] = row(swap & !tail.first);
        }
        ranked[4..].fill_with(|| ordinary.pop());

        let mut route = Self::zeroed();
        route.keep[0] = 0xffff_0000;
        for (rank, row) in ranked.iter().enumerate() {
            let (word, shift) = match rank == TOP {
                true => (0, 0),
                false => (1 + rank / 2, rank % 2 * 16),
            };
            match (row, rank) {
                (Some(_), _) => route.keep[word] |= 0xffff << shift,
                // An empty tail has one placement, which column 0 counts.
                (None, 0) => route.force[word] |= 2,
                (None, 1 | 3) => {}
                (None, _) => route.force[word] |= IDLE_SQUARE << shift,
            }
            route.rows[rank] = row.unwrap_or(0) as u32;
            for (later, other) in ranked[..rank].iter().enumerate().filter(|_| rank >= 2) {
                let gap = row.zip(*other).map(|(row, other)| row.abs_diff(other));
                let factor = gap.map(|gap| 1 << 16 << gap | 1 << 16 | 1 << 16 >> gap);
                route.attacks[rank - 2][later] = factor.unwrap_or(0);
            }
        }

        // Each row's view of the sums and of the differences, relative to that of the tail's row 0.
        let of_base = |row| [row + i8::from(!is_light), row - i8::from(is_light)];
        let mut views = Vec::from_iter(centre_out(base, heights[0]).map(of_base));
        views.resize(views.len().max(1), [0, 0]);
        let base_levels = views.len();
        views.extend(ordinary.iter().map(|&row| [row, row]));
        for (at, (level, own)) in route.levels.iter_mut().zip(&views).enumerate() {
            let next = views.get(at + 1).unwrap_or(&[0, 0]);
            let [fills_base, is_last] =
                [base_levels, views.len()].map(|end| i8::from(at + 1 == end));
            *level = [next[0] - own[0], next[1] - own[1], fills_base, is_last];
        }
        route
    }
}

/// The rows of `set`, central ones first, since they have the fewest free squares.
fn centre_out(set: u16, height: u32) -> impl Iterator<Item = i8> {
    let centre = (height as i8 - 1) / 2;
    let row = move |place: i8| match place % 2 {
        0 => centre - place / 2,
        _ => centre + (place + 1) / 2,
    };
    (0..height as i8)
        .map(row)
        .filter(move |row| set >> row & 1 == 1)
}
