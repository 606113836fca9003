//! Sets of positions, stored as ranges so that their size follows the gaps, not the segments.

use std::ops::Range;

use rangemap::RangeSet;

/// A set of positions in a run's order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Coverage {
    ranges: RangeSet<u64>,
    len: u64,
}

impl Coverage {
    /// How many positions it holds.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Its first position.
    pub fn start(&self) -> Option<u64> {
        self.ranges.first().map(|first| first.start)
    }

    /// One past its last position.
    pub fn end(&self) -> u64 {
        self.ranges.last().map_or(0, |last| last.end)
    }

    /// Its unbroken runs, in order.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.ranges.iter().cloned()
    }

    /// Whether it holds `position`.
    pub fn contains(&self, position: u64) -> bool {
        self.ranges.contains(&position)
    }

    /// Whether it holds any of `range`.
    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        !range.is_empty() && self.ranges.overlaps(range)
    }

    /// Adds `range` only if it holds none of it yet, and says whether it did.
    pub fn claim(&mut self, range: Range<u64>) -> bool {
        let fresh = !range.is_empty() && !self.overlaps(&range);
        if fresh {
            self.insert(range);
        }
        fresh
    }

    pub(super) fn insert(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.len += range.end - range.start - self.held_of(&range);
            self.ranges.insert(range);
        }
    }

    /// Adds all of `other`.
    pub fn union(&mut self, other: &Coverage) {
        other
            .ranges
            .iter()
            .for_each(|range| self.insert(range.clone()));
    }

    /// Adds the parts of `range` that are not in `except`.
    pub(super) fn insert_except(&mut self, range: Range<u64>, except: &Coverage) {
        except.ranges.gaps(&range).for_each(|gap| self.insert(gap));
    }

    /// Takes out whatever it holds of `range`.
    pub fn remove(&mut self, range: Range<u64>) {
        if !range.is_empty() {
            self.len -= self.held_of(&range);
            self.ranges.remove(range);
        }
    }

    /// Removes the start of `range`, as far as it holds that without a gap.
    pub(super) fn take_from(&mut self, range: Range<u64>) -> Option<Range<u64>> {
        let taken = range.start..range.end.min(self.ranges.get(&range.start)?.end);
        self.remove(taken.clone());
        (!taken.is_empty()).then_some(taken)
    }

    /// Removes the first unbroken run, or its first `most` positions.
    pub(super) fn take(&mut self, most: u64) -> Option<Range<u64>> {
        let start = self.start()?;
        self.take_from(start..start.saturating_add(most))
    }

    /// Moves its first `most` positions to `other`.
    pub(super) fn give(&mut self, mut most: u64, other: &mut Coverage) {
        while let Some(range) = self.take(most) {
            most -= range.end - range.start;
            other.insert(range);
        }
    }

    fn held_of(&self, range: &Range<u64>) -> u64 {
        (self.ranges.overlapping(range))
            .map(|held| held.end.min(range.end) - held.start.max(range.start))
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn agrees_with_a_plain_set() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
        let (mut coverage, mut plain) = (Coverage::default(), BTreeSet::new());
        for _ in 0..5000 {
            let start = rng.random_range(0..200);
            let range = start..start + rng.random_range(0..12);
            let fresh = !range.is_empty() && plain.range(range.clone()).next().is_none();
            assert_eq!(coverage.overlaps(&range), !fresh && !range.is_empty());
            match rng.random_range(0..4) {
                0 => {
                    assert_eq!(coverage.claim(range.clone()), fresh);
                    plain.extend(range.filter(|_| fresh));
                }
                1 => {
                    coverage.insert(range.clone());
                    plain.extend(range);
                }
                2 => {
                    coverage.remove(range.clone());
                    plain.retain(|at| !range.contains(at));
                }
                _ => {
                    for at in coverage.take(3).unwrap_or_default() {
                        assert_eq!(plain.pop_first(), Some(at));
                    }
                }
            }
            assert_eq!(coverage.len(), plain.len() as u64);
        }
    }
}
