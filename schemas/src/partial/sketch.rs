//! What `quantiles` keeps for one number: how many values round to each float that has a six-bit
//! fraction. That is a histogram with logarithmic buckets, like DDSketch's, but a value's bucket
//! comes from its bits alone, so every device agrees on it. Merging adds counts, and is exact.
//!
//! A bucket is within 2^-7 of its values, and holds whole numbers up to 128 exactly.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Leaf, fold};

/// How many bits of a double's fraction are rounded away. `harness/keepers.hpp` has the same.
const DROPPED_BITS: u32 = 46;

/// Counts by bucket. A bucket is the high bits of a double's size, with the double's sign.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Sketch(BTreeMap<i32, u64>);

impl Sketch {
    /// The buckets between one power of two and the next.
    pub const BUCKETS_PER_EXPONENT: usize = 1 << (52 - DROPPED_BITS);

    /// Interpolates linearly between the two nearest ranks, as NumPy and R do by default.
    pub(super) fn quantile(&self, part: f64) -> f64 {
        let count = self
            .0
            .values()
            .fold(0u64, |all, it| all.saturating_add(*it));
        let place = part * count.saturating_sub(1) as f64;
        let (below, above) = (self.ranked(place as u64), self.ranked(place.ceil() as u64));
        match below == above {
            true => below,
            false => below * (1.0 - place.fract()) + above * place.fract(),
        }
    }

    /// The value with this rank, from 0.
    fn ranked(&self, rank: u64) -> f64 {
        let mut seen = 0u64;
        let holds_it = |(_, count): &(&i32, &u64)| {
            seen = seen.saturating_add(**count);
            seen > rank
        };
        let found = self.0.iter().find(holds_it).or(self.0.last_key_value());
        let bucket = found.map_or(0, |(bucket, _)| *bucket);
        let size = f64::from_bits(u64::from(bucket.unsigned_abs()) << DROPPED_BITS);
        size.min(f64::MAX).copysign(bucket.into())
    }
}

impl FromIterator<(i32, u64)> for Sketch {
    fn from_iter<I: IntoIterator<Item = (i32, u64)>>(counts: I) -> Self {
        let mut sketch = Self::default();
        for (bucket, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
            let kept = sketch.0.entry(bucket).or_default();
            *kept = kept.saturating_add(count);
        }
        sketch
    }
}

impl Leaf for Sketch {
    fn of_value(value: &Value) -> Result<Self, String> {
        let value = match value {
            Value::Bool(truth) => f64::from(*truth),
            other => (fold::number(other)?.as_f64()).ok_or("is too large for a 64-bit float")?,
        };
        let rounded = (value.abs().to_bits() + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS;
        // Subnormal numbers count as zero.
        let size = if value.is_normal() { rounded as i32 } else { 0 };
        Ok(Self([(if value < 0.0 { -size } else { size }, 1)].into()))
    }

    fn merge(&mut self, other: &Self) {
        for (bucket, count) in &other.0 {
            let kept = self.0.entry(*bucket).or_default();
            *kept = kept.saturating_add(*count);
        }
    }

    fn stored(&self) -> Value {
        let pairs = self.0.iter().map(|(at, count)| format!("{at}:{count}"));
        Vec::from_iter(pairs).join(",").into()
    }

    fn of_stored(value: &Value) -> Option<Self> {
        let pair = |text: &str| {
            let (bucket, count) = text.split_once(':')?;
            Some((bucket.parse().ok()?, count.parse().ok()?))
        };
        value.as_str()?.split_terminator(',').map(pair).collect()
    }

    fn size(&self) -> usize {
        2 + 12 * self.0.len()
    }
}
