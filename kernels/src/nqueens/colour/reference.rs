//! Counts the colours of a split by plain backtracking, square by square.

use std::collections::BTreeMap;

use super::RowSplit;

/// The solutions whose dark queens have these rows and even columns, by their odd columns.
pub fn solutions(size: u32, rows: RowSplit, even_columns: u16) -> BTreeMap<u16, u128> {
    let dark = placements(size, true, rows, even_columns);
    let light = placements(size, false, rows, even_columns);
    let all_odd = (1 << size.div_ceil(2)) - 1;
    dark.into_iter()
        .filter_map(|(columns, count)| Some((columns, count * light.get(&(columns ^ all_odd))?)))
        .collect()
}

/// One colour's placements on its side of a split, by the odd columns that they take.
fn placements(size: u32, dark: bool, rows: RowSplit, even_columns: u16) -> BTreeMap<u16, u128> {
    let ours = |set: u16, line: u32| (set >> ((line - 1) / 2) & 1 == 1) == dark;
    let squares_of = |row: u32| -> Vec<Square> {
        (1..=size)
            .filter(|column| (row % 2 == column % 2) == dark)
            .filter(|&column| column % 2 == 1 || ours(even_columns, column))
            .map(|column| Square { row, column })
            .collect()
    };
    let mut choices: Vec<Vec<Square>> = (1..=size)
        .filter(|&row| ours([rows.even_rows, rows.odd_rows][row as usize % 2], row))
        .map(squares_of)
        .collect();
    choices.sort_by_key(Vec::len);
    let mut counts = BTreeMap::new();
    extend(&choices, &mut Vec::new(), &mut counts);
    counts
}

#[derive(Clone, Copy)]
struct Square {
    row: u32,
    column: u32,
}

impl Square {
    fn attacks(self, other: Self) -> bool {
        let across = self.column.abs_diff(other.column);
        across == 0 || across == self.row.abs_diff(other.row)
    }
}

/// Adds to `queens` one square from each of `choices`, in every way.
fn extend(choices: &[Vec<Square>], queens: &mut Vec<Square>, counts: &mut BTreeMap<u16, u128>) {
    let Some((squares, later)) = choices.split_first() else {
        let odd = queens.iter().filter(|queen| queen.column % 2 == 1);
        let columns = odd.map(|queen| 1 << (queen.column / 2)).sum();
        *counts.entry(columns).or_default() += 1;
        return;
    };
    for &square in squares {
        if !queens.iter().any(|queen| queen.attacks(square)) {
            queens.push(square);
            extend(later, queens, counts);
            queens.pop();
        }
    }
}
