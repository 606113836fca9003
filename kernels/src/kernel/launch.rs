//! One run of the harness, and how its items are dealt to threads.
//!
//! A segment is cut into **tiles** of neighbouring items. A **strand** is what one thread does of a
//! tile: every 32nd item on a GPU, so that a warp reads neighbours, and all of them on a CPU. Strands
//! are numbered through all segments, and a warp **claims** the next 32, so even segments of one
//! item fill it.

use std::time::Duration;

use crate::{Cancel, Error};

/// Enough to hide the cost of a claim, and few enough that a cancel is soon seen.
const TILE_ITEMS_MAX: u64 = 8192;
/// The harness's sums hold 2^30 items. Tests drain them sooner.
const CLAIMS_PER_DRAIN: u64 = if cfg!(test) {
    5
} else {
    (1 << 30) / TILE_ITEMS_MAX
};
/// Several for each thread, so that the threads end together.
const STRANDS_PER_THREAD: u64 = 8;

/// The same as `Launch` in `harness/sweep.hpp`.
#[derive(Debug, Clone, Copy, Default)]
#[repr(C)]
pub struct Launch {
    /// How many there are. The first item of each goes with the job.
    pub segments: u64,
    pub segment_items: u64,
    /// One more than the last item of the problem or point, where its last segment is cut short.
    pub end: u64,
    pub strand_items: u64,
    pub segment_strands: u64,
    pub first_claim: u64,
    pub claims: u64,
    /// A thread moves its sums to memory after this many claims.
    pub claims_per_drain: u64,
    /// The word of the board from which each claim writes its best items, or 0 if none is wanted.
    pub bests_at: u64,
    /// The same for each item's row.
    pub rows_at: u64,
    /// The same for the counts of the sketches.
    pub sketches_at: u64,
    /// How many exponents around zero each sketch has counts for.
    pub sketch_exponents: u64,
    /// The size of the board.
    pub words: u64,
}

/// How a device runs jobs.
#[derive(Debug, Clone, Copy)]
pub struct Width {
    /// Threads that take a claim together.
    pub warp: u64,
    /// Threads that run one job at once.
    pub threads: u64,
}

/// When to give up on a job.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub cancel: &'a Cancel,
    /// For one segment.
    pub timeout: Option<Duration>,
    /// How many segments the batch has.
    pub segments: usize,
}

/// Takes jobs to a device.
pub trait Runner: Send {
    /// Runs `job` on a board of zeros, and returns the board.
    fn run(&mut self, job: &Launch, starts: &[u64], limits: Limits) -> Result<Vec<u64>, Error>;
}

impl Launch {
    /// All of the segments at `starts`, in tiles of at most about `tile_items`. A short segment
    /// should come last, where it costs no empty claims. The job has no board yet.
    pub fn new(
        starts: &[u64],
        segment_items: u64,
        end: u64,
        width: Width,
        tile_items: u64,
    ) -> Self {
        let Width { warp, threads } = width;
        let others = starts.len().saturating_sub(1) as u64;
        let last_items = (starts.last()).map_or(0, |start| segment_items.min(end - start));
        let share = (others * segment_items + last_items) / (threads * STRANDS_PER_THREAD);
        let strand_items = share.min(tile_items.min(TILE_ITEMS_MAX) / warp).max(1);
        let tile = warp * strand_items;
        let strands = |items: u64| items / tile * warp + warp.min(items % tile);
        Self {
            segments: starts.len() as u64,
            segment_items,
            end,
            strand_items,
            segment_strands: strands(segment_items),
            claims: (others * strands(segment_items) + strands(last_items)).div_ceil(warp),
            claims_per_drain: CLAIMS_PER_DRAIN,
            ..Self::default()
        }
    }

    /// The items of one claim.
    pub fn items_of(&self, claim: u64, starts: &[u64], warp: u64) -> impl Iterator<Item = u64> {
        let strand = move |strand: u64| {
            let start = *starts.get((strand / self.segment_strands) as usize)?;
            let place = strand % self.segment_strands;
            let first = start + place / warp * (warp * self.strand_items) + place % warp;
            let items = first..start + self.segment_items.min(self.end - start);
            Some(
                items
                    .step_by(warp as usize)
                    .take(self.strand_items as usize),
            )
        };
        (claim * warp..(claim + 1) * warp)
            .filter_map(strand)
            .flatten()
    }

    /// As it lies in memory.
    pub fn as_words(&self) -> [u64; 13] {
        // SAFETY: it is `repr(C)` and holds only words, and `transmute` checks how many.
        unsafe { std::mem::transmute(*self) }
    }
}

impl Limits<'_> {
    /// How long the whole batch may take.
    pub fn batch_timeout(&self) -> Option<Duration> {
        let segments = u32::try_from(self.segments).unwrap_or(u32::MAX);
        self.timeout.map(|timeout| timeout.saturating_mul(segments))
    }

    /// The reason to give when time has run out.
    pub fn overdue(&self) -> String {
        let timeout = hetmr_schemas::span::Span(self.timeout.unwrap_or_default());
        format!("it ran past its timeout of {timeout}")
    }
}
