//! One colour of a row split, as the CPU kernels see it.

use super::super::{Cut, RowSplit, reversed};

/// Whether dark has at least half the queens, as it always does on an even board.
pub fn dark_is_crowded(cut: &Cut, rows: RowSplit) -> bool {
    2 * (rows.even_rows.count_ones() + rows.odd_rows.count_ones()) >= cut.size()
}

/// A row of a sub-board: the squares of one colour in one row of the board.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    /// The number of rows of the board before it.
    pub line: u16,
    /// 0 if its squares are on even columns, 1 if on odd ones.
    pub parity: u16,
}

impl Row {
    /// The number of columns of the board before its first square.
    #[inline(always)]
    pub fn indent(self) -> u16 {
        1 - self.parity
    }

    /// The two diagonals of the row's first square on a board of `size` rows, numbered below
    /// 2 × `size`. Those of square `j` are `j` higher. Squares of one colour attack each other
    /// diagonally when they share either.
    #[inline(always)]
    pub fn diagonals(self, size: usize) -> [usize; 2] {
        let (row, column) = (usize::from(self.line), usize::from(self.indent()));
        [(column + row) / 2, size + (column + size - 1 - row) / 2]
    }
}

/// The squares of one colour on the columns of one parity, with the rows that get a queen there.
#[derive(Debug)]
pub struct SubBoard {
    /// Ascending.
    pub rows: Vec<Row>,
    /// The number of columns.
    pub width: usize,
    /// Turns dark's set of columns into this colour's, by exclusive or.
    pub flip: u16,
    /// Tells it from the other sub-boards on the same columns.
    pub key: usize,
    /// The side of the whole board.
    pub size: usize,
}

impl SubBoard {
    /// The key of [`Self::mirrored`].
    fn mirrored_key(&self) -> usize {
        let row_parity = self.key % 2;
        let lines = (self.size + row_parity) / 2;
        usize::from(reversed((self.key / 2) as u16, lines as u32)) << 1 | row_parity
    }

    /// Its image when an odd board is turned upside down.
    fn mirrored(&self) -> Self {
        let image = |row: &Row| Row {
            line: self.size as u16 - 1 - row.line,
            ..*row
        };
        Self {
            rows: self.rows.iter().rev().map(image).collect(),
            key: self.mirrored_key(),
            ..*self
        }
    }
}

/// The two sub-boards of a colour.
#[derive(Debug)]
pub struct Colour {
    /// The one on even columns.
    pub even: SubBoard,
    /// The one on odd columns.
    pub odd: SubBoard,
}

impl Colour {
    /// Both colours of `rows`, the sparse one first and the crowded one second.
    pub fn both(cut: &Cut, rows: RowSplit) -> [Self; 2] {
        let sub_board = |rows: u16, row_parity: u16, parity: u16| {
            let all = [cut.all_even(), cut.all_odd()][usize::from(parity)];
            let row = |i: u16| Row {
                line: 2 * i + 1 - row_parity,
                parity,
            };
            SubBoard {
                rows: (0..16).filter(|i| rows >> i & 1 == 1).map(row).collect(),
                width: all.count_ones() as usize,
                flip: if row_parity == parity { 0 } else { all },
                key: usize::from(rows << 1 | row_parity),
                size: cut.size() as usize,
            }
        };
        let dark = Self {
            even: sub_board(rows.even_rows, 0, 0),
            odd: sub_board(rows.odd_rows, 1, 1),
        };
        let light = Self {
            even: sub_board(rows.odd_rows ^ cut.all_odd(), 1, 0),
            odd: sub_board(rows.even_rows ^ cut.all_even(), 0, 1),
        };
        if dark_is_crowded(cut, rows) {
            [light, dark]
        } else {
            [dark, light]
        }
    }

    /// Its image in the mirror that reverses the rows of an odd board, if that lowers the key of
    /// its sub-board on odd columns. The image has the same count on every set of columns.
    pub fn lesser_image(&self) -> Option<Self> {
        (self.odd.size % 2 == 1 && self.odd.mirrored_key() < self.odd.key).then(|| Self {
            even: self.even.mirrored(),
            odd: self.odd.mirrored(),
        })
    }

    pub fn queens(&self) -> usize {
        self.even.rows.len() + self.odd.rows.len()
    }
}
