//! The rows of one colour, as the CPU kernels see them.

use super::super::RowSplit;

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
    /// The number of rows of the whole board, which has no more columns than that.
    pub size: usize,
}

impl SubBoard {
    /// Tells it from the other sub-boards of a method on the same columns.
    pub fn key(&self) -> usize {
        let rows: usize = self.rows.iter().map(|row| 2 << (row.line / 2)).sum();
        rows | usize::from(self.flip != 0)
    }

    /// Its image when a board with an odd number of rows is turned upside down.
    fn mirrored(&self) -> Self {
        let image = |row: &Row| Row {
            line: self.size as u16 - 1 - row.line,
            ..*row
        };
        Self {
            rows: self.rows.iter().rev().map(image).collect(),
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
    /// The dark squares of a board of `size` rows and `columns` columns, with queens on `rows`.
    pub fn dark(size: u32, columns: u32, rows: RowSplit) -> Self {
        Self::new(size, columns, [(rows.even_rows, 1), (rows.odd_rows, 0)])
    }

    /// The light squares of a board of `size` rows and columns, on which dark has `rows`.
    pub fn light(size: u32, rows: RowSplit) -> Self {
        let others = |set: u16, lines: u32| set ^ ((1 << lines) - 1);
        let even_rows = others(rows.even_rows, size / 2);
        let odd_rows = others(rows.odd_rows, size.div_ceil(2));
        Self::new(size, size, [(odd_rows, 0), (even_rows, 1)]).on_other_columns()
    }

    /// For the even and the odd columns, `rows` has a set of rows and the `line` of its bit 0.
    fn new(size: u32, columns: u32, rows: [(u16, u16); 2]) -> Self {
        let [even, odd] = [0, 1].map(|parity| {
            let (set, first) = rows[usize::from(parity)];
            let row = |bit: u16| Row {
                line: first + 2 * bit,
                parity,
            };
            SubBoard {
                rows: (0..16).filter(|bit| set >> bit & 1 == 1).map(row).collect(),
                width: (columns as usize + usize::from(parity)) / 2,
                flip: 0,
                size: size as usize,
            }
        });
        Self { even, odd }
    }

    /// The same colour, counted on the complements of the sets of columns that a tile names.
    pub fn on_other_columns(mut self) -> Self {
        for board in [&mut self.even, &mut self.odd] {
            board.flip = (1 << board.width) - 1;
        }
        self
    }

    /// Its image in the mirror that reverses an odd number of rows, if that lowers the key of its
    /// sub-board on odd columns. The image has the same count on every set of columns.
    pub fn lesser_image(&self) -> Option<Self> {
        let odd = self.odd.mirrored();
        (odd.size % 2 == 1 && odd.key() < self.odd.key()).then(|| Self {
            even: self.even.mirrored(),
            odd,
        })
    }

    pub fn queens(&self) -> usize {
        self.even.rows.len() + self.odd.rows.len()
    }
}
