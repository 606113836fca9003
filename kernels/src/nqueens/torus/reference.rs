//! The value of a segment by its definition: every row split that it stands for is counted on an
//! ordinary board, by plain backtracking. It shares nothing with the kernels but the ranks.

use std::collections::BTreeSet;

use super::Cut;
use crate::nqueens::colour::reference::solutions;
use crate::nqueens::colour::{RowSplit, Segment};

/// The value of `segment`.
pub fn segment(cut: &Cut, segment: Segment) -> u128 {
    let row_splits = cut.rings(segment).flat_map(|ring| orbit(cut, ring.rows));
    let value = |rows: RowSplit| -> u128 {
        (0..=cut.all())
            .filter(|columns| columns.count_ones() == rows.even_rows.count_ones())
            .map(|columns| cell(cut, rows, columns))
            .sum()
    };
    row_splits.map(value).sum()
}

/// The part of the value of `segment` in which the even columns, before the rows are shifted, are
/// `even_columns`. It relies on the weights of the rings.
pub fn segment_on_columns(cut: &Cut, segment: Segment, even_columns: u16) -> u128 {
    let mut sum = 0;
    for ring in cut.rings(segment) {
        let mut dark = to_list(cut, ring.rows);
        for shift in 0..ring.period {
            // An odd shift moves dark's queens to light squares.
            let flip = if shift % 2 == 1 { cut.all() } else { 0 };
            let rows: Vec<_> = dark.iter().map(|&is_dark| is_dark ^ (flip != 0)).collect();
            sum += u128::from(ring.weight) * cell(cut, from_list(&rows), even_columns ^ flip);
            dark.rotate_left(1);
        }
    }
    sum
}

/// The row splits that shifting, reversing and exchanging the colours make of `rows`.
pub fn orbit(cut: &Cut, rows: RowSplit) -> BTreeSet<RowSplit> {
    let (mut dark, mut orbit) = (to_list(cut, rows), BTreeSet::new());
    for _ in 0..2 {
        for _ in 0..cut.size() {
            let light: Vec<_> = dark.iter().map(|is_dark| !is_dark).collect();
            orbit.extend([from_list(&dark), from_list(&light)]);
            dark.rotate_left(1);
        }
        dark.reverse();
    }
    orbit
}

/// The weighted solutions whose dark queens have these rows and even columns.
fn cell(cut: &Cut, rows: RowSplit, even_columns: u16) -> u128 {
    let rank = |even, odd| cut.rank(even).max(cut.rank(odd));
    let top = rank(rows.even_rows, rows.odd_rows);
    if cut.rank(even_columns) > top {
        return 0;
    }
    let weight = |odd_columns| {
        let columns = rank(even_columns, odd_columns);
        u128::from(columns < top) + u128::from(columns <= top)
    };
    let by_odd_columns = solutions(cut.size(), rows, even_columns).into_iter();
    by_odd_columns.map(|(set, count)| count * weight(set)).sum()
}

/// For each row of the board, whether it is dark's.
fn to_list(cut: &Cut, rows: RowSplit) -> Vec<bool> {
    let pair = |bit| [rows.odd_rows, rows.even_rows].map(|set| set >> bit & 1 == 1);
    (0..cut.lines()).flat_map(pair).collect()
}

fn from_list(dark: &[bool]) -> RowSplit {
    let set = |first: usize| {
        let lines = dark[first..].iter().step_by(2).enumerate();
        lines.map(|(bit, &is_dark)| u16::from(is_dark) << bit).sum()
    };
    RowSplit {
        even_rows: set(1),
        odd_rows: set(0),
    }
}
