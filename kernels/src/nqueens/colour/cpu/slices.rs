//! Counts the placements of a colour that has few queens, hundreds of candidates an instruction.
//!
//! A placement of the colour is a placement of each sub-board, such that the two share no diagonal.
//! Those on odd columns are bit-sliced into [`Slabs`], those on even columns are listed as a
//! [`Stream`], and a [`PairCounter`] tries each of the one with each of the other.

use std::ops::Range;
use std::sync::Arc;

use super::board::Colour;
use super::cache::Cache;
use super::pairs::{Fold, PairCounter, Runs};
use super::sieve::Sieve;
use super::simd::{LANES_MAX, Simd};
use super::slab::{Layout, Slabs, Slicer};
use super::stream::Stream;
use super::tile::Tile;
use crate::{Cancel, Error};

/// The sets of odd columns that are sliced at once on a board with no cache.
const SETS_PER_SLICING: usize = 2 * LANES_MAX;

/// The memory of the kernel, kept from one call to the next.
pub struct Slices<S: Simd> {
    simd: S,
    cache: Arc<Cache<S>>,
    sieve: Sieve,
    slicer: Slicer,
    stream: Stream,
    slabs: Slabs<S>,
    /// The runs of a cached stream that a tile has.
    rows: Vec<Range<usize>>,
    pair_counter: PairCounter<S>,
}

impl<S: Simd> Slices<S> {
    pub fn new(simd: S, cache: Arc<Cache<S>>) -> Self {
        Self {
            simd,
            cache,
            sieve: Sieve::default(),
            slicer: Slicer::new(),
            stream: Stream::default(),
            slabs: Slabs::new(),
            rows: Vec::new(),
            pair_counter: PairCounter::new(simd),
        }
    }

    /// Adds the placements of `colour` to `counts`, whose entries saturate.
    pub fn tabulate(
        &mut self,
        colour: &Colour,
        tile: &Tile,
        cancel: &Cancel,
        counts: &mut [u16],
    ) -> Result<(), Error> {
        let (simd, stride) = (self.simd, tile.stride);
        self.count(
            colour,
            tile,
            Layout::Aligned,
            cancel,
            counts,
            #[inline(always)]
            move |counts, row, slab, fitting| {
                let run = &mut counts[row * stride + slab.start..];
                simd.store(simd.saturating_add(simd.load(run), fitting), run);
                counts
            },
        )?;
        Ok(())
    }

    /// The inner product of the counts of `colour` with `weighted`, a table whose entries are
    /// below 2^15.
    pub fn join(
        &mut self,
        colour: &Colour,
        tile: &Tile,
        cancel: &Cancel,
        weighted: &[u16],
    ) -> Result<u64, Error> {
        let (simd, stride) = (self.simd, tile.stride);
        let sums = self.count(
            colour,
            tile,
            Layout::Packed,
            cancel,
            simd.no_sums(),
            #[inline(always)]
            move |sums, row, slab, fitting| {
                let factors = simd.pick(&weighted[row * stride + slab.start..], slab.places);
                simd.add_products(sums, factors, fitting)
            },
        )?;
        Ok(simd.total(sums))
    }

    /// [`PairCounter::count`] for all of `tile`. The sub-boards of `colour` must fit a [`Sieve`].
    fn count<T>(
        &mut self,
        colour: &Colour,
        tile: &Tile,
        layout: Layout,
        cancel: &Cancel,
        mut state: T,
        fold: impl Fold<S, T>,
    ) -> Result<T, Error> {
        // A colour and its image share their slabs, which halves the cache.
        let image = colour.lesser_image();
        let colour = image.as_ref().unwrap_or(colour);
        let (simd, board, odd) = (self.simd, &colour.even, &colour.odd);
        let mut list = |stream: &mut Stream, column_sets| {
            simd.enable(
                #[inline(always)]
                || {
                    stream.fill(
                        &mut self.sieve,
                        board,
                        column_sets,
                        PairCounter::<S>::ENTRY_LANES,
                    )
                },
            );
        };
        let (pairs, rows) = if let Some(cached) = self.cache.stream(board) {
            let stream = cached.get_or_init(|| {
                list(&mut self.stream, tile.even_sets);
                self.stream.clone()
            });
            self.rows.clear();
            (self.rows).extend(tile.even_places().map(|place| stream.runs[place].clone()));
            (&stream.pairs, &self.rows)
        } else {
            list(&mut self.stream, tile.even_columns);
            (&self.stream.pairs, &self.stream.runs)
        };
        let runs = Runs { board, pairs, rows };

        let slice = |slicer: &mut Slicer, places, slabs: &mut Slabs<S>| {
            simd.enable(
                #[inline(always)]
                || slicer.slice(simd, tile.odd_sets, places, layout, slabs),
            );
        };
        let mut count = |state, slabs: &Slabs<S>| {
            cancel.check()?;
            let wanted = slabs.covering(&tile.odd_places);
            let counter = &mut self.pair_counter;
            Ok(simd.enable(
                #[inline(always)]
                move || counter.count(runs, slabs, wanted, state, fold),
            ))
        };
        if let Some(cached) = self.cache.slabs(odd, layout) {
            let slabs = cached.get_or_init(|| {
                self.slicer.prepare(odd);
                slice(&mut self.slicer, 0..tile.odd_sets.len(), &mut self.slabs);
                self.slabs.clone()
            });
            return count(state, slabs);
        }
        self.slicer.prepare(odd);
        for start in tile.odd_places.clone().step_by(SETS_PER_SLICING) {
            let end = tile.odd_places.end.min(start + SETS_PER_SLICING);
            slice(&mut self.slicer, start..end, &mut self.slabs);
            state = count(state, &self.slabs)?;
        }
        Ok(state)
    }
}
