//! Lists the placements of a colour by a search that advances a vector of states at a time.
//!
//! A state holds the free squares of every row still to fill, 16 bits a row, so it is dropped as
//! soon as any of them runs out. That matters on a crowded colour, where most states are dead ends.
//!
//! A root is an empty board with one set of even columns. Each depth has a stack of states, stored
//! field by field:
//!
//! ```text
//! field 0     the key: which root, and below that dark's odd columns, once every queen stands
//! field 1...  the free squares of the rows to fill, the next row last
//! ```
//!
//! A pass takes the top [`BATCH`] states of a stack and puts a queen on the first free square of
//! each. The children that live are compressed onto the next stack, and the parents with squares
//! left back onto their own, so lanes stay full and no branch depends on a state. The deepest stack
//! that holds a batch goes first, which keeps every stack under two batches.

use super::colour::{Colour, Row};
use super::simd::{LANES_MAX, Simd};
use super::tile::Tile;
use crate::{Cancel, Error};

/// The states in a pass.
const BATCH: usize = 256;

const ROWS_MAX: usize = 32;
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

/// The states that have the same rows left to fill.
struct Stack<S: Simd> {
    fields: Vec<Field>,
    len: usize,
    /// From the next row to each of the others.
    attacks: Vec<[S::Vector; 2]>,
    /// All ones if the next row is on odd columns.
    odd: u16,
}

/// The memory of a search, kept from one to the next.
pub struct Search<S: Simd> {
    simd: S,
    /// Indexed by the number of rows left.
    stacks: Vec<Stack<S>>,
    /// The last is filled first.
    order: Vec<Row>,
}

impl<S: Simd> Search<S> {
    pub fn new(simd: S) -> Self {
        Self {
            simd,
            stacks: Vec::new(),
            order: Vec::new(),
        }
    }

    /// Finds every placement of `colour` within `tile`, and calls `found` with the place of its
    /// count in a table of the tile.
    pub fn run(
        &mut self,
        colour: &Colour,
        tile: &Tile,
        cancel: &Cancel,
        mut found: impl FnMut(usize),
    ) -> Result<(), Error> {
        self.simd.enable(
            #[inline(always)]
            || self.prepare(colour),
        );
        // The wider the board, the fewer roots a key can tell apart, but the more states each has.
        let width = colour.odd.width;
        let roots_max = BATCH.min(1 << (16 - width));
        let (ranks, stride) = (&tile.odd_ranks()[..1 << width], tile.stride);
        for (chunk, even_columns) in tile.even_columns.chunks(roots_max).enumerate() {
            self.plant(colour, even_columns);
            self.exhaust(cancel, |keys| {
                for key in keys.iter().map(|&key| usize::from(key)) {
                    let row = chunk * roots_max + (key >> width);
                    found(row * stride + usize::from(ranks[key % (1 << width)]));
                }
            })?;
        }
        Ok(())
    }

    /// Orders the rows, and gives each depth an empty stack.
    #[inline(always)]
    fn prepare(&mut self, colour: &Colour) {
        // Even columns go before odd ones, since a root leaves fewer of them, and central rows
        // before outer ones, since they attack more.
        let centre = colour.even.size as u16 - 1;
        let order = &mut self.order;
        order.clear();
        order.extend(colour.odd.rows.iter().chain(&colour.even.rows));
        order.sort_by_key(|row| std::cmp::Reverse((row.parity, centre.abs_diff(2 * row.line))));

        for rows in self.stacks.len()..=order.len() {
            self.stacks.push(Stack {
                fields: vec![Field([0; _]); FIRST_ROW + rows],
                len: 0,
                attacks: Vec::new(),
                odd: 0,
            });
        }
        self.stacks[0].len = 0;
        for (others, (&next, stack)) in order.iter().zip(&mut self.stacks[1..]).enumerate() {
            stack.len = 0;
            stack.attacks.clear();
            for &other in &order[..others] {
                let [low, high] = attack(next, other);
                stack
                    .attacks
                    .push([self.simd.splat(low), self.simd.splat(high)]);
            }
            stack.odd = next.parity.wrapping_neg();
        }
    }

    /// Stacks a root for each of dark's `even_columns`.
    fn plant(&mut self, colour: &Colour, even_columns: &[u16]) {
        let roots = &mut self.stacks[self.order.len()];
        roots.len = even_columns.len();
        for (root, &columns) in even_columns.iter().enumerate() {
            let free = [columns ^ colour.even.flip, (1 << colour.odd.width) - 1];
            roots.fields[KEY].0[root] = (root as u16) << colour.odd.width | colour.odd.flip;
            for (row, field) in self.order.iter().zip(&mut roots.fields[FIRST_ROW..]) {
                field.0[root] = free[usize::from(row.parity)];
            }
        }
    }

    /// Empties the stacks, and calls `found` with the keys of the states that fill every row.
    fn exhaust(&mut self, cancel: &Cancel, mut found: impl FnMut(&[u16])) -> Result<(), Error> {
        // No stack above `top` has a state left, so `top` may pass with less than a batch.
        let mut top = self.order.len();
        let mut rows = top;
        loop {
            let (below, rest) = self.stacks.split_at_mut(rows);
            let stack = &mut rest[0];
            if stack.len >= BATCH || (rows == top && stack.len > 0) {
                if let Some(children) = below.last_mut() {
                    pass(self.simd, stack, children);
                    rows -= 1;
                } else {
                    found(&stack.fields[KEY].0[..std::mem::take(&mut stack.len)]);
                }
            } else if rows < top {
                rows += 1;
            } else if top > 0 {
                top -= 1;
                rows = top;
            } else {
                return Ok(());
            }
            cancel.check()?;
        }
    }
}

/// Advances the top batch of `parents`.
fn pass<S: Simd>(simd: S, parents: &mut Stack<S>, children: &mut Stack<S>) {
    simd.enable(
        // Nearly all states are deep, and a known number of rows keeps them in registers.
        #[inline(always)]
        || match parents.attacks.len() {
            0 => pass_with(simd, 0, parents, children),
            1 => pass_with(simd, 1, parents, children),
            2 => pass_with(simd, 2, parents, children),
            3 => pass_with(simd, 3, parents, children),
            4 => pass_with(simd, 4, parents, children),
            5 => pass_with(simd, 5, parents, children),
            6 => pass_with(simd, 6, parents, children),
            7 => pass_with(simd, 7, parents, children),
            8 => pass_with(simd, 8, parents, children),
            9 => pass_with(simd, 9, parents, children),
            10 => pass_with(simd, 10, parents, children),
            11 => pass_with(simd, 11, parents, children),
            others => pass_with(simd, others, parents, children),
        },
    );
}

/// [`pass`], for parents that have `others` rows to fill after the next.
#[inline(always)]
fn pass_with<S: Simd>(simd: S, others: usize, parents: &mut Stack<S>, children: &mut Stack<S>) {
    let next = FIRST_ROW + others;
    let (from, to) = (&mut parents.fields[..=next], &mut children.fields[..next]);
    let attacks = &parents.attacks[..others];
    let (odd, zero) = (simd.splat(parents.odd), simd.splat(0));

    // Starting on a whole vector keeps every load within one cache line.
    let end = parents.len;
    let start = end.saturating_sub(BATCH).next_multiple_of(S::LANES);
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
        let mut least = queen;
        for (row, &[low, high]) in child[FIRST_ROW..next].iter_mut().zip(attacks) {
            let attacked = simd.or(simd.mul_low(queen, low), simd.mul_high(queen, high));
            *row = simd.and_not(*row, attacked);
            least = simd.min(least, *row);
        }

        let (alive, count) = simd.nonzero(least);
        for field in 0..next {
            simd.compress(child[field], alive, to[field].at(born));
        }
        born += count;
    }
    (parents.len, children.len) = (kept, born);
}
