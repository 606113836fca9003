//! The value of a segment by plain backtracking. The kernels are tested against it, and it
//! shares nothing with them but the weights.

use super::Cut;
use crate::nqueens::colour::reference::solutions;
use crate::nqueens::colour::{RowSplit, Segment};

/// The value of `segment`. It tries all its members, so it does not rely on the cut's choice.
pub fn segment(cut: &Cut, segment: Segment) -> u128 {
    segment.members().map(|rows| row_split(cut, rows)).sum()
}

/// The value of `rows`. It tries every set of columns, so it does not rely on the cut's ranges.
pub fn row_split(cut: &Cut, rows: RowSplit) -> u128 {
    (0..=cut.all_even())
        .filter(|columns| columns.count_ones() == rows.even_rows.count_ones())
        .map(|columns| cell(cut, rows, columns))
        .sum()
}

/// The part of a row split's value in which dark has these even columns.
pub fn cell(cut: &Cut, rows: RowSplit, even_columns: u16) -> u128 {
    solutions(cut.size(), rows, even_columns)
        .into_iter()
        .map(|(odd_columns, count)| count * u128::from(cut.weight(rows, even_columns, odd_columns)))
        .sum()
}
