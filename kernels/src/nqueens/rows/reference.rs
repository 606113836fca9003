//! The value of a segment by the plainest backtracking, with no bit masks.

use super::Segment;

/// The value of `segment` on a board of `size` rows.
pub fn segment(size: u32, segment: &Segment) -> u128 {
    u128::from(segment.weight) * completions(size, &mut segment.columns.clone())
}

/// The solutions whose first rows have queens on `columns`.
pub fn completions(size: u32, columns: &mut Vec<u32>) -> u128 {
    if columns.len() == size as usize {
        return 1;
    }
    let mut count = 0;
    for column in 0..size {
        let mut above = columns.iter().rev().zip(1..);
        if above.all(|(&queen, distance)| queen != column && queen.abs_diff(column) != distance) {
            columns.push(column);
            count += completions(size, columns);
            columns.pop();
        }
    }
    count
}
