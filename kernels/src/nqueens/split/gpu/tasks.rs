//! Turns the cut, and a batch of its segments, into the lists that the kernel reads.

use std::cmp::Reverse;

use cudarc::driver::DeviceRepr;

use super::super::Cut;
use crate::Error;
use crate::nqueens::colour::gpu::{RUN, complements_are_free};
use crate::nqueens::colour::{Family, Segment};

/// The most tasks that one segment becomes.
pub const TASKS_PER_SEGMENT: usize = 4;

const BANKS: usize = 32;

/// `count.cu` has the same structure, and explains it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Task {
    pub even_rows: Family,
    pub odd_rows: Family,
    cells_end: u32,
    even_sets_end: u32,
}

// SAFETY: it is `repr(C)`, and holds only integers, with no padding between them.
unsafe impl DeviceRepr for Task {}

/// Lists of sets, one for each size, end to end.
pub struct Sets {
    pub sets: Vec<u16>,
    /// Where each list starts, and then where the last ends.
    pub starts: Vec<u32>,
}

impl Sets {
    /// [`Cut::even_sets`], in its order.
    pub fn even(cut: &Cut) -> Self {
        Self::join((0..=cut.evens()).map(|size| cut.even_sets(size).to_vec()))
    }

    /// [`Cut::odd_sets`], padded to whole runs. The runs take the banks of their table words in
    /// turn, since the lanes of a warp read one run each.
    pub fn odd(cut: &Cut) -> Self {
        Self::join((0..=cut.odds()).map(|size| {
            let mut turns = [0; BANKS];
            let mut dealt: Vec<_> = (cut.odd_sets(size).iter())
                .map(|&set| {
                    let bank = usize::from(set >> 1) % BANKS;
                    turns[bank] += 1;
                    (turns[bank], bank, set)
                })
                .collect();
            dealt.sort_unstable();
            let mut sets = Vec::new();
            for block in dealt.chunks(BANKS * RUN) {
                let runs = block.len().div_ceil(RUN);
                let run = |first| block[first..].iter().step_by(runs).map(|&(_, _, set)| set);
                sets.extend((0..runs).flat_map(run));
            }
            sets.resize(sets.len().next_multiple_of(RUN), sets[sets.len() - 1]);
            sets
        }))
    }

    fn join(lists: impl Iterator<Item = Vec<u16>>) -> Self {
        let (mut sets, mut starts) = (Vec::new(), vec![0]);
        for list in lists {
            sets.extend(list);
            starts.push(sets.len() as u32);
        }
        Self { sets, starts }
    }
}

/// The tasks of one launch.
pub struct Batch {
    /// Those of [`Sets::even`].
    even_starts: Vec<u32>,
    /// Whether the kernel's table has room for each index twice.
    doubled: bool,
    pub tasks: Vec<Task>,
}

impl Batch {
    /// An empty batch with room for `segments`.
    pub fn new(even: &Sets, doubled: bool, segments: usize) -> Self {
        Self {
            even_starts: even.starts.clone(),
            doubled,
            tasks: Vec::with_capacity(segments * TASKS_PER_SEGMENT),
        }
    }

    /// Replaces the tasks by those of `segments`, and returns the number of their cells.
    pub fn fill(&mut self, cut: &Cut, segments: &[u64]) -> Result<u32, Error> {
        self.tasks.clear();
        for &number in segments {
            let segment = cut.segment(number).ok_or(Error::NoSuchSegment(number))?;
            let queens = segment.odd_rows.first.count_ones();
            if self.doubled || complements_are_free(cut.odds(), queens) {
                self.push(cut, segment);
                continue;
            }
            for even_rows in segment.even_rows.halves() {
                for odd_rows in segment.odd_rows.halves() {
                    self.push(
                        cut,
                        Segment {
                            even_rows,
                            odd_rows,
                        },
                    );
                }
            }
        }
        // A cell lasts longest where one colour has most of the queens, so those start first.
        self.tasks.sort_unstable_by_key(|task| {
            let dark = task.even_rows.first.count_ones() + task.odd_rows.first.count_ones();
            Reverse(cut.size().abs_diff(2 * dark))
        });
        let mut cells = 0;
        for task in &mut self.tasks {
            cells += cut.even_range(task.even_rows.first).len() as u32;
            task.cells_end = cells;
        }
        Ok(cells)
    }

    /// Adds the task for `part`, without odd rows that have no weight there.
    fn push(&mut self, cut: &Cut, part: Segment) {
        let weighted = cut.row_splits(part).map(|rows| rows.odd_rows);
        let Some(odd_rows) = part.odd_rows.narrowed(weighted) else {
            return;
        };
        // The first member is the greatest, so its columns include those of the others.
        let even_rows = part.even_rows;
        let start = self.even_starts[even_rows.first.count_ones() as usize];
        self.tasks.push(Task {
            even_rows,
            odd_rows,
            cells_end: 0,
            even_sets_end: start + cut.even_range(even_rows.first).end as u32,
        });
    }
}
