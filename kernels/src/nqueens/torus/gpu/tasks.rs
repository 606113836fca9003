//! Turns the cut, and a batch of its segments, into the lists that the kernel reads. `count.cu` has
//! the same structures, and explains them.

use std::cmp::Reverse;

use cudarc::driver::DeviceRepr;

use super::super::Cut;
use super::super::schedule::{DARK, LIGHT, Schedule};
use crate::Error;
use crate::nqueens::colour::gpu::{RUN, complements_are_free};
use crate::nqueens::colour::{Family, Segment};

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Task {
    searches: [u32; 3],
    cells_end: u32,
    even_sets_end: u32,
    odd_sets_start: u32,
    tied_cells: u16,
    odd_sets_below: u16,
    odd_sets_not_above: u16,
    odd_sets: u16,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Patterns {
    base: u16,
    tails: Family,
    first: u32,
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Partner {
    pattern: u16,
    weight: u16,
}

// SAFETY: it is `repr(C)`, and holds only integers, with no padding between them.
unsafe impl DeviceRepr for Task {}
// SAFETY: likewise.
unsafe impl DeviceRepr for Patterns {}
// SAFETY: likewise.
unsafe impl DeviceRepr for Partner {}

/// The tasks of one launch, and the sets of columns that they refer to.
#[derive(Default)]
pub struct Batch {
    /// Whether the kernel's table has room for each index twice.
    doubled: bool,
    /// For each size in turn, [`Cut::sets`] and [`Cut::even_sets`].
    pub sets: Vec<u16>,
    /// By size, where those two start in `sets`.
    set_starts: Vec<[u32; 2]>,
    pub tasks: Vec<Task>,
    pub searches: Vec<Patterns>,
    pub partners: Vec<Partner>,
    pub partner_starts: Vec<u32>,
}

impl Batch {
    /// An empty batch.
    pub fn new(cut: &Cut, doubled: bool) -> Self {
        let mut batch = Self {
            doubled,
            ..Self::default()
        };
        for size in 0..=cut.lines() {
            let starts = [cut.sets(), cut.even_sets()].map(|lists| {
                let (start, sets) = (batch.sets.len(), lists.of_size(size));
                batch.sets.extend(sets);
                let padded = batch.sets.len().next_multiple_of(RUN);
                batch.sets.resize(padded, sets[sets.len() - 1]);
                start as u32
            });
            batch.set_starts.push(starts);
        }
        batch
    }

    /// Replaces the tasks by those of the segments with these `numbers`, and returns the number of
    /// their cells.
    pub fn fill(&mut self, cut: &Cut, numbers: &[u64]) -> Result<u32, Error> {
        let segment = |&number| cut.segment(number).ok_or(Error::NoSuchSegment(number));
        let mut segments: Vec<_> = numbers.iter().map(segment).collect::<Result<_, _>>()?;
        // A cell lasts longest where dark has most of the queens, so those start first.
        segments.sort_by_key(|segment| Reverse(segment.even_rows.first.count_ones()));
        self.tasks.clear();
        self.searches.clear();
        self.partners.clear();
        self.partner_starts.clear();
        for segment in segments {
            self.push(cut, segment);
        }
        self.partner_starts.push(self.partners.len() as u32);
        Ok(self.cells())
    }

    fn cells(&self) -> u32 {
        self.tasks.last().map_or(0, |task| task.cells_end)
    }

    fn push(&mut self, cut: &Cut, segment: Segment) {
        let rows = segment.even_rows.first;
        let queens = rows.count_ones();
        let forks = self.doubled || complements_are_free(cut.lines(), queens);
        let schedule = Schedule::new(cut, cut.rings(segment), [if forks { 4 } else { 2 }; 2]);
        let mut searches = [self.searches.len() as u32; 3];
        for colour in [DARK, LIGHT] {
            self.push_colour(&schedule, colour);
            searches[colour + 1] = self.searches.len() as u32;
        }
        let [odd, even] = [cut.sets(), cut.even_sets()].map(|sets| cut.tied_places(sets, rows));
        let [odd_sets_start, even_sets_start] = self.set_starts[queens as usize];
        self.tasks.push(Task {
            searches,
            cells_end: self.cells() + even.end as u32,
            even_sets_end: even_sets_start + even.end as u32,
            odd_sets_start,
            tied_cells: even.len() as u16,
            odd_sets_below: odd.start as u16,
            odd_sets_not_above: odd.end as u16,
            odd_sets: cut.sets().of_size(queens).len() as u16,
        });
    }

    fn push_colour(&mut self, schedule: &Schedule, colour: usize) {
        let mut first = self.partner_starts.len() as u32;
        for search in &schedule.searches[colour] {
            self.searches.push(Patterns {
                base: search.base,
                tails: search.tails,
                first,
            });
            first += search.tails.members().count() as u32;
        }
        for products in schedule.products_by_pattern(colour) {
            self.partner_starts.push(self.partners.len() as u32);
            self.partners.extend(products.iter().map(|product| Partner {
                pattern: product.patterns[1 - colour] as u16,
                weight: product.weight as u16,
            }));
        }
    }
}
