//! Lists the placements of up to four colours by one search, a vector of states at a time.
//!
//! A state holds the free squares of every row still to fill, 16 bits a row, so it is dropped as
//! soon as any of them runs out. That matters on a dense colour, where most states are dead ends.
//!
//! The colours differ only in which *twin* they have of one or two pairs of rows. Twins are filled
//! last, so the rest of the search, which is most of it, is done once for all.
//!
//! A root is an empty board with one set of even columns. States flow from there through a tree of
//! [`Stack`]s: a trunk with one for each shared row, which forks at each pair of twins and has a
//! leaf for each colour. A stack steps only while those that it feeds hold under a batch, which
//! keeps every stack under two batches.

use std::cmp::Reverse;

use super::board::{Colour, Row};
use super::simd::Simd;
use super::stack::{BATCH, Stack};
use super::tile::Tile;
use crate::{Cancel, Error};

/// What becomes of the states of a stack. It feeds only stacks with lower numbers.
#[derive(Clone, Copy)]
enum Step {
    /// They get a queen on their next row, and go to this stack.
    Place(usize),
    /// They go to the stack of each twin.
    Fork([usize; 2]),
    /// They are placements of this colour, unless no colour has their choice of twins.
    Report(Option<usize>),
}

/// Under two batches of placements.
pub struct Found<'a> {
    keys: &'a [u16],
    /// The place of the row of root 0.
    origin: usize,
    stride: usize,
    /// The number of odd columns, which are the low bits of a key.
    width: usize,
    places: &'a [u16],
}

impl Found<'_> {
    /// The place of each one's count, if each colour in turn has a table of the tile.
    pub fn places(self) -> impl Iterator<Item = usize> {
        let places = &self.places[..1 << self.width];
        self.keys.iter().map(move |&key| {
            let (root, columns) = (
                usize::from(key) >> self.width,
                usize::from(key) % (1 << self.width),
            );
            self.origin + root * self.stride + usize::from(places[columns])
        })
    }
}

/// The memory of a search, kept from one to the next.
pub struct Search<S: Simd> {
    simd: S,
    /// By stack. The last is for the roots.
    steps: Vec<Step>,
    stacks: Vec<Stack<S>>,
}

impl<S: Simd> Search<S> {
    pub fn new(simd: S) -> Self {
        Self {
            simd,
            steps: Vec::new(),
            stacks: Vec::new(),
        }
    }

    /// Gives `found` every placement within `tile` of each of `colours`, which are members of a
    /// family.
    pub fn run(
        &mut self,
        colours: &[&Colour],
        tile: &Tile,
        cancel: &Cancel,
        found: &mut dyn FnMut(Found),
    ) -> Result<(), Error> {
        let (rows, swaps) = order(colours);
        self.steps.clear();
        let trunk = self.grow(&rows, swaps, colours, &[]);

        // The wider the board, the fewer roots a key can tell apart, but the more states each has.
        let Colour { even, odd } = colours[0];
        let width = odd.width;
        let roots_max = BATCH.min(1 << (16 - width));
        for (chunk, even_columns) in tile.even_columns.chunks(roots_max).enumerate() {
            for (root, &columns) in even_columns.iter().enumerate() {
                let free = [columns ^ even.flip, (1 << width) - 1];
                let squares = rows.iter().map(|row| free[usize::from(row.parity)]);
                self.stacks[trunk].push((root as u16) << width | odd.flip, squares);
            }
            let mut report = |colour: usize, keys: &[u16]| {
                found(Found {
                    keys,
                    origin: colour * tile.table_len() + chunk * roots_max * tile.stride,
                    stride: tile.stride,
                    width,
                    places: tile.count_places(),
                });
            };
            for number in (0..=trunk).rev() {
                self.drain(number, 1, cancel, &mut report)?;
            }
        }
        Ok(())
    }

    /// Adds the tree that fills `rows`, which start with `swaps` pairs of twins, for states that
    /// have already taken the twins `chosen`. Returns the number of its first stack.
    fn grow(&mut self, rows: &[Row], swaps: usize, colours: &[&Colour], chosen: &[Row]) -> usize {
        let step = match rows {
            [] => Step::Report(
                colours
                    .iter()
                    .position(|colour| chosen.iter().all(|twin| colour.odd.rows.contains(twin))),
            ),
            [others @ .., first, second] if rows.len() == 2 * swaps => {
                Step::Fork([*first, *second].map(|twin| {
                    let [rows, chosen] = [others, chosen].map(|rows| [rows, &[twin]].concat());
                    self.grow(&rows, swaps - 1, colours, &chosen)
                }))
            }
            [others @ .., _] => Step::Place(self.grow(others, swaps, colours, chosen)),
        };
        let number = self.steps.len();
        self.steps.push(step);
        if number == self.stacks.len() {
            self.stacks.push(Stack::new());
        }
        self.stacks[number].reset(self.simd, rows, swaps);
        number
    }

    /// Steps the stack with this `number` until it holds under `least` states.
    fn drain(
        &mut self,
        number: usize,
        least: usize,
        cancel: &Cancel,
        report: &mut impl FnMut(usize, &[u16]),
    ) -> Result<(), Error> {
        while self.stacks[number].len() >= least {
            cancel.check()?;
            let (below, rest) = self.stacks.split_at_mut(number);
            let stack = &mut rest[0];
            match self.steps[number] {
                Step::Place(child) => {
                    stack.place(self.simd, &mut below[child]);
                    self.drain(child, BATCH, cancel, report)?;
                }
                Step::Fork(children) => {
                    for (twin, child) in children.into_iter().enumerate() {
                        stack.choose(self.simd, twin, &mut below[child]);
                    }
                    stack.drop_batch();
                    for child in children {
                        self.drain(child, BATCH, cancel, report)?;
                    }
                }
                Step::Report(colour) => {
                    let keys = stack.take_keys();
                    if let Some(colour) = colour {
                        report(colour, keys);
                    }
                }
            }
        }
        Ok(())
    }
}

/// The rows of all `colours`, to be filled from the last, and the pairs of twins at their start.
fn order(colours: &[&Colour]) -> (Vec<Row>, usize) {
    let centre = colours[0].even.size as u16 - 1;
    let outward = |row: &Row| centre.abs_diff(2 * row.line);
    let mut all: Vec<Row> = colours
        .iter()
        .flat_map(|colour| colour.odd.rows.clone())
        .collect();
    all.sort_by_key(|row| row.line);
    all.dedup();
    let everywhere = |row: &Row| colours.iter().all(|colour| colour.odd.rows.contains(row));
    let (mut shared, mut varying): (Vec<_>, Vec<_>) = all.into_iter().partition(everywhere);
    let mut twins = Vec::new();
    while let Some(row) = varying.pop() {
        let has_one = |colour: &Colour, other| {
            colour.odd.rows.contains(&row) != colour.odd.rows.contains(other)
        };
        let is_twin = |other| colours.iter().all(|colour| has_one(colour, other));
        let twin = varying
            .iter()
            .rposition(is_twin)
            .expect("the colours are of one family");
        twins.extend([varying.remove(twin), row]);
    }

    // Even columns go before odd ones, since a root leaves fewer of them, and central rows before
    // outer ones, since they attack more.
    shared.extend(&colours[0].even.rows);
    shared.sort_by_key(|row| Reverse((row.parity, outward(row))));
    let (pairs, _) = twins.as_chunks_mut();
    pairs.sort_by_key(|[first, second]| Reverse(outward(first) + outward(second)));
    let swaps = pairs.len();
    ([twins, shared].concat(), swaps)
}
