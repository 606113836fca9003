//! The plainest backtracking, with no bit masks. It is what the kernels are held to.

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
