//! Turns the cut, and a batch of its segments, into the lists that the kernel reads.

use std::cmp::Reverse;

use bytemuck::{Pod, Zeroable};

use super::route::Route;
use crate::Error;
use crate::nqueens::colour::gpu::complements_are_free;
use crate::nqueens::colour::{Family, Segment, reversed};
use crate::nqueens::split::Cut;
use crate::nqueens::split::symmetry::precedence;

/// The most tasks that one segment becomes.
pub const TASKS_PER_SEGMENT: usize = 4;
/// Marks an even set that is its own reversal.
const SYMMETRIC: u32 = 1 << 16;

/// A segment, or a part of one. It has a cell for each set of even columns.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Task {
    /// Dark's for each member of the even family, and light's for each member of the odd one.
    routes: [[Route; 4]; 2],
    /// The cells of this task and of all before it.
    pub cells_end: u32,
    /// One more than the rank of its last cell's even columns.
    ranks_end: u32,
    /// Where the sets of its size start in [`Sets`].
    even_sets_start: u32,
    odd_sets_start: u32,
    odd_set_count: u32,
    /// The odd columns that dark has in any split with weight.
    odd_columns: u32,
    /// Of the even family and of the odd one.
    member_counts: [u32; 2],
    ranks: [[u32; 4]; 2],
}

/// The cut's lists of sets, one for each size, end to end.
pub struct Sets {
    pub even: Vec<u32>,
    pub odd: Vec<u32>,
}

impl Sets {
    pub fn of(cut: &Cut) -> Self {
        let even = (0..=cut.evens()).flat_map(|size| cut.even_sets(size));
        let odd = (0..=cut.odds()).flat_map(|size| cut.odd_sets(size));
        let marked =
            |&set| u32::from(set) + SYMMETRIC * u32::from(reversed(set, cut.evens()) == set);
        Self {
            even: even.map(marked).collect(),
            odd: odd.map(|&set| set.into()).collect(),
        }
    }
}

/// The tasks of `segments`. `is_doubled` says whether the table has room for each index twice.
pub fn of(cut: &Cut, segments: &[u64], is_doubled: bool) -> Result<Vec<Task>, Error> {
    let mut parts = Vec::new();
    for &number in segments {
        let segment = cut.segment(number).ok_or(Error::NoSuchSegment(number))?;
        let queens = segment.odd_rows.first.count_ones();
        if is_doubled || complements_are_free(cut.odds(), queens) {
            parts.push(segment);
            continue;
        }
        for even_rows in segment.even_rows.halves() {
            parts.extend(segment.odd_rows.halves().map(|odd_rows| Segment {
                even_rows,
                odd_rows,
            }));
        }
    }
    // A cell lasts longest where one colour has most of the queens, so those start first.
    parts.sort_by_key(|part| {
        let dark = part.even_rows.first.count_ones() + part.odd_rows.first.count_ones();
        Reverse(cut.size().abs_diff(2 * dark))
    });
    let mut cells = 0;
    Ok(parts
        .into_iter()
        .filter_map(|part| task(cut, part, &mut cells))
        .collect())
}

/// The task for `part`, without the odd rows that have no weight there.
fn task(cut: &Cut, part: Segment, cells: &mut u32) -> Option<Task> {
    let weighted = cut.row_splits(part).map(|rows| rows.odd_rows);
    let (even, odd) = (part.even_rows, part.odd_rows.narrowed(weighted)?);
    let (evens, odds) = (cut.evens(), cut.odds());
    let [even_size, odd_size] = [even.first, odd.first].map(u16::count_ones);
    // The first member is the greatest, so its columns include those of the others.
    let ranks = cut.even_range(even.first);
    *cells += ranks.len() as u32;
    // On an even board, a column that outranks the rows by itself leaves no set any weight.
    let is_useful = |&column: &u16| {
        evens != odds || precedence(reversed(column, odds), odds) <= precedence(even.first, evens)
    };
    let mut task = Task {
        cells_end: *cells,
        ranks_end: ranks.end as u32,
        even_sets_start: (0..even_size)
            .map(|it| cut.even_sets(it).len() as u32)
            .sum(),
        odd_sets_start: (0..odd_size).map(|it| cut.odd_sets(it).len() as u32).sum(),
        odd_set_count: cut.odd_sets(odd_size).len() as u32,
        odd_columns: (0..odds)
            .map(|at| 1 << at)
            .filter(is_useful)
            .map(u32::from)
            .sum(),
        member_counts: [even, odd].map(|family| family.members().count() as u32),
        ..Task::zeroed()
    };
    let [even_lists, odd_lists] = cut.set_lists();
    for (at, rows) in even.members().enumerate() {
        task.routes[0][at] = Route::new(false, rows, odd, [evens, odds]);
        task.ranks[0][at] = even_lists.place(rows) as u32;
    }
    let complements = Family {
        first: even.first ^ cut.all_even(),
        ..even
    };
    for (at, rows) in odd.members().enumerate() {
        task.routes[1][at] = Route::new(true, rows ^ cut.all_odd(), complements, [odds, evens]);
        task.ranks[1][at] = odd_lists.place(rows) as u32;
    }
    Some(task)
}
