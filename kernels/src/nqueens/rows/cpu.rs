//! `rows` on one CPU thread.
//!
//! Plain backtracking spends most of its time on mispredicted branches. So each depth has a stack
//! of boards instead, and a pass puts one queen on each of the top [`BATCH`]. It always stores the
//! parent and the child, and keeps either by moving the top of its stack, which takes no branch.
//! A stack is emptied below a batch before its parents pass again, so it stays under two.
//!
//! A pass adds at most [`BATCH`] to a 128-bit total, which is at most 29! < 2^103.

use std::sync::Arc;

use super::Cut;
use super::board::Board;
use crate::nqueens::Counter;
use crate::{Cancel, Error};

const BATCH: usize = 128;
const ROOM: usize = 2 * BATCH;

/// Boards that have the same number of empty rows, and a square to try.
#[derive(Clone)]
struct Stack {
    boards: [Board; ROOM],
    len: usize,
}

/// One thread's counter.
pub struct CpuCounter {
    cut: Arc<Cut>,
}

impl CpuCounter {
    /// A counter for the segments of `cut`.
    pub fn new(cut: Arc<Cut>) -> Self {
        Self { cut }
    }
}

impl Counter for CpuCounter {
    fn count(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error> {
        let value = |&number| {
            let board = Board::new(self.cut.size(), self.cut.segment(number)?);
            Ok(self.cut.weight() * completions(board, cancel)?)
        };
        segments.iter().map(value).sum()
    }
}

/// The solutions that extend `board`, which has an empty row.
pub(super) fn completions(board: Board, cancel: &Cancel) -> Result<u128, Error> {
    let empty = Stack {
        boards: [board; ROOM],
        len: 0,
    };
    let mut stacks = vec![empty; board.empty_rows() as usize];
    stacks[0].len = usize::from(board.untried != 0);
    descend(&mut stacks, true, cancel)
}

/// Passes over the first of `stacks` until it has less than a batch, or with `drain` until all are
/// empty. Returns the solutions found.
fn descend(stacks: &mut [Stack], drain: bool, cancel: &Cancel) -> Result<u128, Error> {
    let Some((parents, deeper)) = stacks.split_first_mut() else {
        return Ok(0);
    };
    if deeper.is_empty() {
        // With one column left, a square to try is a solution.
        return Ok(std::mem::take(&mut parents.len) as u128);
    }
    let mut found = 0;
    while parents.len >= if drain { 1 } else { BATCH } {
        cancel.check()?;
        pass(parents, &mut deeper[0]);
        found += descend(deeper, false, cancel)?;
    }
    if drain {
        found += descend(deeper, true, cancel)?;
    }
    Ok(found)
}

/// The remainders change nothing, but spare the bounds checks.
fn pass(parents: &mut Stack, children: &mut Stack) {
    let start = parents.len.saturating_sub(BATCH);
    let (mut kept, mut born) = (start, children.len);
    for place in start..parents.len {
        let mut parent = parents.boards[place % ROOM];
        let child = parent.advance();
        parents.boards[kept % ROOM] = parent;
        kept += usize::from(parent.untried != 0);
        children.boards[born % ROOM] = child;
        born += usize::from(child.untried != 0);
    }
    (parents.len, children.len) = (kept, born);
}
