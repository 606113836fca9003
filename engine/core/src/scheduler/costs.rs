//! What each segment is expected to cost, where the plan or an earlier run says so.

use std::ops::Range;

use super::coverage::Coverage;

/// Costs by position, as multiples of their mean.
pub(super) struct Costs {
    costs: Vec<f32>,
    /// Positions, dearest first; among equals, in their own order.
    ranking: Vec<u32>,
    /// Nothing outside this part of the ranking is free.
    open: Range<usize>,
}

impl Costs {
    /// None if they say nothing: if all are zero, or there are too many to rank.
    pub fn new(mut costs: Vec<f32>) -> Option<Self> {
        let count = u32::try_from(costs.len()).ok()?;
        let mean = costs.iter().map(|&cost| f64::from(cost)).sum::<f64>() / f64::from(count);
        if !mean.is_normal() {
            return None;
        }
        (costs.iter_mut()).for_each(|cost| *cost = (f64::from(*cost) / mean).abs() as f32);
        let mut ranking: Vec<u32> = (0..count).collect();
        ranking.sort_by(|&x, &y| costs[y as usize].total_cmp(&costs[x as usize]));
        Some(Self {
            open: 0..costs.len(),
            costs,
            ranking,
        })
    }

    pub fn of(&self, position: u64) -> f64 {
        f64::from(self.costs[position as usize])
    }

    pub fn sum(&self, positions: Range<u64>) -> f64 {
        positions.map(|position| self.of(position)).sum()
    }

    /// Passes over the ends of the ranking that are not free, so that no search walks them again.
    pub fn trim(&mut self, free: &Coverage) {
        let is_taken = |at: usize| !free.contains(self.ranking[at].into());
        while !self.open.is_empty() && is_taken(self.open.start) {
            self.open.start += 1;
        }
        while !self.open.is_empty() && is_taken(self.open.end - 1) {
            self.open.end -= 1;
        }
    }

    /// Takes note that `positions` are free again.
    pub fn reopen(&mut self, positions: Range<u64>) {
        for position in positions {
            let key = (self.costs[position as usize], position as u32);
            let at = self.ranking.partition_point(|&other| {
                let cost = self.costs[other as usize];
                cost > key.0 || (cost == key.0 && other < key.1)
            });
            self.open = self.open.start.min(at)..self.open.end.max(at + 1);
        }
    }

    /// The positions in `free`, dearest first.
    pub fn ranked(&self, free: &Coverage) -> impl DoubleEndedIterator<Item = u64> {
        let positions = self.ranking[self.open.clone()].iter().map(|&at| at.into());
        positions.filter(|&position| free.contains(position))
    }
}
