//! What `variance`, `std` and `stderr` keep for one number: exact sums of the values and of their
//! squares. The subtraction that loses digits in floating point is exact here.

use num_bigint::BigUint;
use serde_json::{Number, Value};

use super::{Exact, Leaf};
use crate::reduce::Fold;

/// `until` trusts no standard error of fewer values to end a run early.
const VALUES_MIN: u64 = 32;

/// The sums of some values and of their squares, and how many there are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Moments {
    sum: Exact,
    squares: Exact,
    count: u64,
}

impl Moments {
    /// The moments of `count` values.
    pub fn new(sum: Exact, squares: Exact, count: u64) -> Self {
        Self {
            sum,
            squares,
            count,
        }
    }

    /// The statistic that `fold` names, rounded once; null for fewer than two values.
    pub(super) fn rounded(&self, fold: Fold) -> Option<Value> {
        match self.count {
            0 | 1 => Some(Value::Null),
            _ => Number::from_f64(self.statistic(fold)).map(Value::Number),
        }
    }

    /// Whether the standard error is at most `target`. If the run `can_continue`, the estimate must also
    /// rest on enough values. Where all are equal, a rare event may be missing from them, and its
    /// rate is bounded only by 3/n.
    pub(super) fn meets(&self, target: f64, can_continue: bool) -> bool {
        if self.count < if can_continue { VALUES_MIN } else { 2 } {
            return false;
        }
        match self.statistic(Fold::Stderr) {
            0.0 if can_continue => 3.0 / self.count as f64 <= target,
            stderr => stderr <= target,
        }
    }

    fn statistic(&self, fold: Fold) -> f64 {
        let mut spread = self.squares.times(&Exact::whole(self.count));
        spread.add(&self.sum.times(&self.sum).negated());
        let pairs = BigUint::from(self.count) * (self.count - 1);
        match fold {
            Fold::Std => spread.root_over(&pairs),
            Fold::Stderr => spread.root_over(&(pairs * self.count)),
            _ => spread.over(pairs),
        }
    }
}

impl Leaf for Moments {
    fn of_value(value: &Value) -> Result<Self, String> {
        let sum = Exact::of_value(value)?;
        let squares = sum.times(&sum);
        Ok(Self::new(sum, squares, 1))
    }

    fn merge(&mut self, other: &Self) {
        self.sum.add(&other.sum);
        self.squares.add(&other.squares);
        self.count = self.count.saturating_add(other.count);
    }

    fn stored(&self) -> Value {
        let (sum, squares) = (self.sum.text(), self.squares.text());
        format!("{sum}/{squares}/{}", self.count).into()
    }

    fn of_stored(value: &Value) -> Option<Self> {
        let mut parts = value.as_str()?.splitn(3, '/');
        let (sum, squares) = (parts.next()?, parts.next()?);
        let count = parts.next()?.parse().ok()?;
        Some(Self::new(
            Exact::of_text(sum)?,
            Exact::of_text(squares)?,
            count,
        ))
    }

    fn size(&self) -> usize {
        self.sum.size() + self.squares.size() + 10
    }
}
