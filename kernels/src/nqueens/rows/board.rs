//! A board whose first rows are filled, as bit masks over the columns of the next row.

/// The same four words, in the same order, as a `uint4` in `rows.cu`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, align(16))]
pub struct Board {
    /// The columns that have no queen.
    pub open: u32,
    /// The squares attacked along diagonals that run toward higher columns.
    pub rising: u32,
    /// The squares attacked along diagonals that run toward lower columns.
    pub falling: u32,
    /// The safe squares that are still to try.
    pub untried: u32,
}

impl Board {
    /// A board of `size` rows with queens on these columns of the first.
    pub fn new(size: u32, columns: &[u32]) -> Self {
        let all = (1 << size) - 1;
        let empty = Self {
            open: all,
            untried: all,
            ..Self::default()
        };
        (columns.iter()).fold(empty, |board, column| board.with(1 << column))
    }

    /// How many rows have no queen.
    pub fn empty_rows(&self) -> u32 {
        self.open.count_ones()
    }

    /// The board after a queen is put on the square with this bit.
    #[inline(always)]
    pub fn with(self, queen: u32) -> Self {
        let open = self.open ^ queen;
        let (rising, falling) = ((self.rising | queen) << 1, (self.falling | queen) >> 1);
        Self {
            open,
            rising,
            falling,
            untried: open & !(rising | falling),
        }
    }

    /// Takes the first untried square, and returns the board with a queen on it.
    #[inline(always)]
    pub fn advance(&mut self) -> Self {
        let queen = self.untried & self.untried.wrapping_neg();
        self.untried ^= queen;
        self.with(queen)
    }
}
