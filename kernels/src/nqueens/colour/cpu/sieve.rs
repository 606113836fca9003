//! Lists the placements of a sub-board that has few queens, by striking out permutations.
//!
//! With `k` rows and `k` columns chosen, a placement is one of `k!` permutations, one bit each. Two
//! queens share a diagonal when their rows are as far apart as their columns. So for each pair of
//! columns and each gap, the sieve holds the permutations that give that pair two rows with that
//! gap. The placements on a set of columns are the bits left by one such mask for each pair.
//!
//! A placement is reported as its *code*: the sum over its queens of a factor for the row times a
//! factor for the column. The caller chooses the factors so that the code is what it needs.

use std::array::from_fn;
use std::sync::LazyLock;

use super::board::SubBoard;

/// The most queens on a sub-board that is sieved.
pub const QUEENS_MAX: usize = 6;
/// The permutations of [`QUEENS_MAX`] things.
pub const PLACEMENTS_MAX: usize = 720;

const PAIRS_MAX: usize = QUEENS_MAX * (QUEENS_MAX - 1) / 2;
const GAPS: usize = 16;

/// For each chosen column, the rank of its row. Columns that do not exist map to themselves.
type Permutation = [u8; QUEENS_MAX];

/// The pairs of numbers below `count`, each at its [`pair_index`].
fn pairs(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(|high| (0..high).map(move |low| (low, high)))
}

#[inline(always)]
fn pair_index(low: usize, high: usize) -> usize {
    high * (high - 1) / 2 + low
}

/// Up to 64 permutations of the same size.
struct Word {
    permutations: Vec<Permutation>,
    /// For a pair of rows and a pair of columns, the permutations that match one to the other.
    matching: [[u64; PAIRS_MAX]; PAIRS_MAX],
}

impl Word {
    fn new(permutations: &[Permutation], queens: usize) -> Self {
        let mut matching = [[0; PAIRS_MAX]; PAIRS_MAX];
        for (bit, rows) in permutations.iter().enumerate() {
            for (columns, (low, high)) in pairs(queens).enumerate() {
                let (a, b) = (usize::from(rows[low]), usize::from(rows[high]));
                matching[pair_index(a.min(b), a.max(b))][columns] |= 1 << bit;
            }
        }
        Self {
            permutations: permutations.to_vec(),
            matching,
        }
    }
}

/// All permutations, by their size.
static WORDS: LazyLock<[Vec<Word>; QUEENS_MAX + 1]> = LazyLock::new(|| {
    let mut permutations: Vec<Permutation> = vec![from_fn(|column| column as u8)];
    from_fn(|queens| {
        // The new last row stays where it is, or changes places with one of the others.
        let smaller = permutations.len();
        for other in 1..queens {
            for index in 0..smaller {
                let mut rows = permutations[index];
                rows.swap(other - 1, queens - 1);
                permutations.push(rows);
            }
        }
        let words = permutations.chunks(64);
        words.map(|word| Word::new(word, queens)).collect()
    })
});

/// A [`Word`], applied to one set of rows.
#[derive(Clone)]
struct Prepared {
    all: u64,
    /// By gap and pair of columns: the permutations to strike out.
    clashes: [[u64; PAIRS_MAX]; GAPS],
    /// By permutation and column: the factor of the row.
    row_factors: [[u64; QUEENS_MAX]; 64],
}

/// The sieve for one set of rows.
#[derive(Default)]
pub struct Sieve {
    queens: usize,
    flip: u16,
    /// Only the first `WORDS[queens].len()` are in use.
    prepared: Vec<Prepared>,
}

impl Sieve {
    /// Turns to `board`, which has at most [`QUEENS_MAX`] rows. Those it lacks need a factor of 0.
    #[inline(always)]
    pub fn prepare(&mut self, board: &SubBoard, row_factors: [u64; QUEENS_MAX]) {
        (self.queens, self.flip) = (board.rows.len(), board.flip);
        let words = &WORDS[self.queens];
        if self.prepared.len() < words.len() {
            let blank = Prepared {
                all: 0,
                clashes: [[0; _]; _],
                row_factors: [[0; _]; _],
            };
            self.prepared.resize(words.len(), blank);
        }
        for (word, prepared) in words.iter().zip(&mut self.prepared) {
            prepared.all = u64::MAX >> (64 - word.permutations.len());
            prepared.clashes = [[0; _]; _];
            for ((low, high), matching) in pairs(self.queens).zip(&word.matching) {
                let gap = usize::from(board.rows[high].line - board.rows[low].line) / 2;
                for (clash, matching) in prepared.clashes[gap].iter_mut().zip(matching) {
                    *clash |= matching;
                }
            }
            for (rows, factors) in word.permutations.iter().zip(&mut prepared.row_factors) {
                *factors = from_fn(|column| row_factors[usize::from(rows[column])]);
            }
        }
    }

    /// Calls `visit` with the index and code of each placement on the columns that the sub-board
    /// has when dark has `dark_columns`. Returns how many there are.
    #[inline(always)]
    pub fn for_each(
        &self,
        dark_columns: u16,
        column_factor: impl Fn(usize) -> u64,
        visit: impl FnMut(usize, u64),
    ) -> usize {
        let columns = dark_columns ^ self.flip;
        match self.queens {
            0..=3 => self.unrolled::<3>(columns, column_factor, visit),
            4 => self.unrolled::<4>(columns, column_factor, visit),
            5 => self.unrolled::<5>(columns, column_factor, visit),
            _ => self.unrolled::<QUEENS_MAX>(columns, column_factor, visit),
        }
    }

    /// Columns beyond the sub-board's own have no clashes and add 0 to a code.
    #[inline(always)]
    fn unrolled<const QUEENS: usize>(
        &self,
        mut set: u16,
        column_factor: impl Fn(usize) -> u64,
        mut visit: impl FnMut(usize, u64),
    ) -> usize {
        let (mut columns, mut column_factors) = ([0; QUEENS], [0; QUEENS]);
        for (column, factor) in columns.iter_mut().zip(&mut column_factors) {
            *column = set.trailing_zeros() as usize;
            *factor = column_factor(*column);
            set &= set.wrapping_sub(1);
        }
        let mut count = 0;
        for prepared in &self.prepared[..WORDS[self.queens].len()] {
            let mut left = prepared.all;
            for high in 1..QUEENS {
                for low in 0..high {
                    let gap = (columns[high] - columns[low]) % GAPS;
                    left &= !prepared.clashes[gap][pair_index(low, high)];
                }
            }
            while left != 0 {
                let row_factors = &prepared.row_factors[left.trailing_zeros() as usize];
                let mut code = 0;
                for column in 0..QUEENS {
                    code += row_factors[column] * column_factors[column];
                }
                visit(count, code);
                count += 1;
                left &= left - 1;
            }
        }
        count
    }
}
