//! The states of a search that have the same rows left to fill, and the steps that advance them.
//!
//! A stack is stored field by field:
//!
//! ```text
//! field 0     the key: which root, and below that dark's odd columns, once every queen stands
//! field 1...  the free squares of the rows to fill: twins first, and the next row last
//! ```
//!
//! A step takes the top [`BATCH`] states, and compresses those that continue onto other stacks. So
//! lanes stay full and no branch depends on a state.

use super::board::Row;
use super::simd::{LANES_MAX, Simd};

/// The states in a step. A stack has room for under twice as many.
pub const BATCH: usize = 256;

const ROWS_MAX: usize = 32;
const SWAPS_MAX: usize = 2;
const KEY: usize = 0;
const FIRST_ROW: usize = 1;

/// One field of a stack, with room for a whole vector at the top.
#[derive(Clone)]
#[repr(align(64))]
struct Field([u16; 2 * BATCH + LANES_MAX]);

impl Field {
    /// The vector at `place`. The remainder changes nothing, but spares the bounds check.
    #[inline(always)]
    fn at(&mut self, place: usize) -> &mut [u16] {
        &mut self.0[place % (2 * BATCH)..][..LANES_MAX]
    }
}

/// Two factors that turn a queen's bit in row `from` into the squares that it attacks in row `to`:
/// the low half of its product with the first, and the high half of that with the second.
fn attack(from: Row, to: Row) -> [u16; 2] {
    let distance = from.line.abs_diff(to.line);
    let left = (distance + from.indent() - to.indent()) / 2;
    let right = (distance + to.indent() - from.indent()) / 2;
    let column = u32::from(from.parity == to.parity);
    let squares: u32 = 1 << (16 + left) | column << 16 | 1 << (16 - right);
    [(squares >> 16) as u16, squares as u16]
}

/// The memory of a stack, kept from one search to the next.
pub struct Stack<S: Simd> {
    fields: Vec<Field>,
    len: usize,
    /// The number of rows to fill, twins counted apart.
    rows: usize,
    /// The number of pairs of twins among them.
    swaps: usize,
    /// From the next row to each of the others.
    attacks: Vec<[S::Vector; 2]>,
    /// All ones if the next row is on odd columns.
    odd: u16,
}

impl<S: Simd> Stack<S> {
    pub fn new() -> Self {
        Self {
            fields: Vec::new(),
            len: 0,
            rows: 0,
            swaps: 0,
            attacks: Vec::new(),
            odd: 0,
        }
    }

    /// Becomes an empty stack for `rows`, which start with `swaps` pairs of twins.
    pub fn reset(&mut self, simd: S, rows: &[Row], swaps: usize) {
        (self.len, self.rows, self.swaps) = (0, rows.len(), swaps);
        if self.fields.len() < FIRST_ROW + rows.len() {
            self.fields
                .reserve_exact(FIRST_ROW + rows.len() - self.fields.len());
            self.fields.resize(FIRST_ROW + rows.len(), Field([0; _]));
        }
        self.attacks.clear();
        let Some((&next, others)) = rows.split_last() else {
            return;
        };
        self.odd = next.parity.wrapping_neg();
        simd.enable(
            #[inline(always)]
            || {
                for &other in others {
                    let [low, high] = attack(next, other);
                    self.attacks.push([simd.splat(low), simd.splat(high)]);
                }
            },
        );
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Adds a state, with the free squares of each row.
    pub fn push(&mut self, key: u16, rows: impl Iterator<Item = u16>) {
        for (field, value) in self.fields.iter_mut().zip([key].into_iter().chain(rows)) {
            field.0[self.len] = value;
        }
        self.len += 1;
    }

    /// Removes all states, and returns their keys.
    pub fn take_keys(&mut self) -> &[u16] {
        &self.fields[KEY].0[..std::mem::take(&mut self.len)]
    }

    /// Where the top batch starts: on a whole vector, which keeps every load within a cache line.
    #[inline(always)]
    fn batch_start(&self) -> usize {
        self.len.saturating_sub(BATCH).next_multiple_of(S::LANES)
    }

    /// Copies to `children` the states of the top batch that have a free square on `twin`, which is
    /// 0 or 1, of the last two rows. The copies lack the other twin.
    pub fn choose(&mut self, simd: S, twin: usize, children: &mut Self) {
        let (start, end) = (self.batch_start(), self.len);
        let next = FIRST_ROW + self.rows - 2;
        let (from, to) = (&mut self.fields[..next + 2], &mut children.fields[..=next]);
        simd.enable(
            #[inline(always)]
            || {
                // Lanes past the end have no square, so they yield nothing.
                simd.store(simd.splat(0), from[next + twin].at(end));
                let mut born = children.len;
                for place in (start..end).step_by(S::LANES) {
                    let squares = simd.load(from[next + twin].at(place));
                    let (alive, count) = simd.nonzero(squares);
                    simd.compress(squares, alive, to[next].at(born));
                    for field in 0..next {
                        let values = simd.load(from[field].at(place));
                        simd.compress(values, alive, to[field].at(born));
                    }
                    born += count;
                }
                children.len = born;
            },
        );
    }

    /// Removes the top batch.
    pub fn drop_batch(&mut self) {
        self.len = self.batch_start();
    }

    /// Puts a queen on the first free square of the next row in each state of the top batch. The
    /// results that live go to `children`, and the states with squares left stay.
    pub fn place(&mut self, simd: S, children: &mut Self) {
        simd.enable(
            // Nearly all states are deep, and a known number of rows keeps them in registers.
            #[inline(always)]
            || match self.attacks.len() {
                0 => self.place_with(simd, 0, children),
                1 => self.place_with(simd, 1, children),
                2 => self.place_with(simd, 2, children),
                3 => self.place_with(simd, 3, children),
                4 => self.place_with(simd, 4, children),
                5 => self.place_with(simd, 5, children),
                6 => self.place_with(simd, 6, children),
                7 => self.place_with(simd, 7, children),
                8 => self.place_with(simd, 8, children),
                9 => self.place_with(simd, 9, children),
                10 => self.place_with(simd, 10, children),
                11 => self.place_with(simd, 11, children),
                12 => self.place_with(simd, 12, children),
                13 => self.place_with(simd, 13, children),
                others => self.place_with(simd, others, children),
            },
        );
    }

    /// [`Self::place`], for states that have `others` rows after the next.
    #[inline(always)]
    fn place_with(&mut self, simd: S, others: usize, children: &mut Self) {
        let (start, end) = (self.batch_start(), self.len);
        let next = FIRST_ROW + others;
        let (from, to) = (&mut self.fields[..=next], &mut children.fields[..next]);
        let (attacks, swaps) = (&self.attacks[..others], self.swaps.min(SWAPS_MAX));
        let (odd, zero) = (simd.splat(self.odd), simd.splat(0));

        let (mut kept, mut born) = (start, children.len);
        // Lanes past the end have no square to try, so they yield nothing.
        simd.store(zero, from[next].at(end));
        let mut child = [zero; FIRST_ROW + ROWS_MAX];
        for place in (start..end).step_by(S::LANES) {
            let squares = simd.load(from[next].at(place));
            let untried = simd.and(squares, simd.add(squares, simd.splat(!0)));
            let queen = simd.xor(squares, untried);

            let (unfinished, count) = simd.nonzero(untried);
            simd.compress(untried, unfinished, from[next].at(kept));
            for field in 0..next {
                child[field] = simd.load(from[field].at(place));
                simd.compress(child[field], unfinished, from[field].at(kept));
            }
            kept += count;

            child[KEY] = simd.xor(child[KEY], simd.and(queen, odd));
            for (row, &[low, high]) in child[FIRST_ROW..next].iter_mut().zip(attacks) {
                let attacked = simd.or(simd.mul_low(queen, low), simd.mul_high(queen, high));
                *row = simd.and_not(*row, attacked);
            }
            let mut least = queen;
            for (pair, rows) in child[FIRST_ROW..next].chunks(2).enumerate() {
                let (first, last) = (rows[0], rows[rows.len() - 1]);
                // Of two twins, only one needs a free square.
                let both = if pair < swaps {
                    simd.or(first, last)
                } else {
                    simd.min(first, last)
                };
                least = simd.min(least, both);
            }

            let (alive, count) = simd.nonzero(least);
            for field in 0..next {
                simd.compress(child[field], alive, to[field].at(born));
            }
            born += count;
        }
        (self.len, children.len) = (kept, born);
    }
}
