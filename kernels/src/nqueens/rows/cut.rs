//! The cut of `rows`: the legal placements of the first two rows, up to a mirror.

use crate::Error;

/// The segments of one board, in lexical order: at most 378.
#[derive(Debug)]
pub struct Cut {
    size: u32,
    segments: Vec<Vec<u32>>,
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
        let mirrored = |column: &u32| size - 1 - column;
        placements.retain(|columns| columns.iter().copied().le(columns.iter().map(mirrored)));
        Self {
            size,
            segments: placements,
        }
    }

    /// How many placements a segment stands for. Only the empty one is its own mirror image.
    pub fn weight(&self) -> u128 {
        if self.size == 1 { 1 } else { 2 }
    }

    /// The number of rows of the board.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// How many segments there are: at least one.
    pub fn segments(&self) -> u64 {
        self.segments.len() as u64
    }

    /// The columns of the queens of the segment with this number.
    pub fn segment(&self, number: u64) -> Result<&[u32], Error> {
        let found = usize::try_from(number)
            .ok()
            .and_then(|index| self.segments.get(index));
        found.map(Vec::as_slice).ok_or(Error::NoSuchSegment(number))
    }
}
