//! The cut of `rows`: the legal placements of the first two rows, up to a mirror.

use crate::Error;

/// Queens on the first rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// The column of each.
    pub columns: Vec<u32>,
    /// 2 if it stands for its mirror image too, and 1 if it is its own.
    pub weight: u32,
}

/// The segments of one board, in lexical order: at most 378.
#[derive(Debug)]
pub struct Cut {
    size: u32,
    segments: Vec<Segment>,
}

impl Cut {
    /// The cut of a board of `size` rows, from 1 to 29. The last row is never placed, so that even
    /// the two smallest boards have a segment.
    pub fn new(size: u32) -> Self {
        let mut placements = vec![Vec::new()];
        for _ in 0..2.min(size - 1) {
            let extended = |above: Vec<u32>| {
                (0..size).filter_map(move |column| {
                    let legal = above.iter().all(|queen| queen.abs_diff(column) > 1);
                    legal.then(|| [&above[..], &[column]].concat())
                })
            };
            placements = placements.into_iter().flat_map(extended).collect();
        }
        let leader = |columns: Vec<u32>| {
            let mirror: Vec<u32> = columns.iter().map(|column| size - 1 - column).collect();
            let weight = if columns == mirror { 1 } else { 2 };
            (columns <= mirror).then_some(Segment { columns, weight })
        };
        Self {
            size,
            segments: placements.into_iter().filter_map(leader).collect(),
        }
    }

    /// The number of rows of the board.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// How many segments there are: at least one.
    pub fn segments(&self) -> u64 {
        self.segments.len() as u64
    }

    /// The segment with this number.
    pub fn segment(&self, number: u64) -> Result<&Segment, Error> {
        let found = usize::try_from(number)
            .ok()
            .and_then(|index| self.segments.get(index));
        found.ok_or(Error::NoSuchSegment(number))
    }
}
