//! Values of segments, and their exact merging.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The fields of a finished result. Numbers keep every digit.
pub type Fields = BTreeMap<String, serde_json::Value>;

/// The value of some segments. Merging is exact, so neither order nor grouping can matter.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Partial(BTreeMap<String, Accumulator>);

/// One field of a [`Partial`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Accumulator {
    /// A sum of natural numbers, in 128 bits.
    Count(u128),
}

/// A sum has outgrown its accumulator.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the sum of `{field}` does not fit in 128 bits")]
pub struct Overflow {
    field: String,
}

impl Partial {
    /// A value with one counted field.
    pub fn of_count(field: &str, count: u128) -> Self {
        Self(BTreeMap::from([(field.into(), Accumulator::Count(count))]))
    }

    /// The count in `field`, which is zero until something is merged into it.
    pub fn count(&self, field: &str) -> u128 {
        self.0.get(field).map_or(0, |Accumulator::Count(n)| *n)
    }

    /// Adds the value of other segments to this one.
    pub fn merge(&mut self, other: &Partial) -> Result<(), Overflow> {
        for (field, theirs) in &other.0 {
            match (self.0.get_mut(field), theirs) {
                (Some(Accumulator::Count(sum)), Accumulator::Count(more)) => {
                    *sum = sum.checked_add(*more).ok_or_else(|| Overflow {
                        field: field.clone(),
                    })?;
                }
                (None, _) => _ = self.0.insert(field.clone(), theirs.clone()),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_stay_exact_past_64_bits_and_through_json() {
        let mut total = Partial::default();
        for _ in 0..3 {
            let part = Partial::of_count("n", u64::MAX.into());
            total.merge(&part).unwrap();
        }
        let text = serde_json::to_string(&total).unwrap();
        assert_eq!(text, r#"{"n":{"count":55340232221128654845}}"#);
        assert_eq!(serde_json::from_str::<Partial>(&text).unwrap(), total);
    }

    #[test]
    fn overflow_is_an_error() {
        let mut total = Partial::of_count("n", u128::MAX);
        assert!(total.merge(&Partial::of_count("n", 1)).is_err());
    }
}
