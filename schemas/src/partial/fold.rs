//! What `sum`, `mean`, `min` and `max` keep for one number.

use std::cmp::Ordering;

use serde_json::{Number, Value};

use super::{Exact, Leaf};

/// The number in `value`, or what it is instead.
pub(super) fn number(value: &Value) -> Result<&Number, String> {
    let instead = match value {
        Value::Number(number) => return Ok(number),
        Value::Null => "null (often how NaN or infinity is written)".into(),
        Value::Bool(truth) => truth.to_string(),
        Value::String(text) => format!("the text {:?}", text.chars().take(40).collect::<String>()),
        Value::Array(_) => "an array".into(),
        Value::Object(_) => "an object".into(),
    };
    Err(format!("is {instead}, where a finite number is needed"))
}

impl Leaf for Exact {
    fn of_value(value: &Value) -> Result<Self, String> {
        match value {
            Value::Bool(truth) => Ok(Self::whole(*truth)),
            other => Self::of_number(number(other)?),
        }
    }

    fn merge(&mut self, other: &Self) {
        self.add(other);
    }

    fn stored(&self) -> Value {
        Exact::stored(self)
    }

    fn of_stored(value: &Value) -> Option<Self> {
        Exact::of_stored(value)
    }

    fn size(&self) -> usize {
        Exact::size(self)
    }
}

/// An exact sum, and how many values it has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mean {
    sum: Exact,
    count: u128,
}

impl Mean {
    pub(super) fn rounded(&self) -> Option<Number> {
        Number::from_f64(self.sum.over(self.count))
    }

    /// The mean of `count` values, which are at least one.
    pub fn new(sum: Exact, count: u64) -> Self {
        let count = count.max(1).into();
        Self { sum, count }
    }
}

impl Leaf for Mean {
    fn of_value(value: &Value) -> Result<Self, String> {
        Ok(Self::new(Exact::of_value(value)?, 1))
    }

    fn merge(&mut self, other: &Self) {
        self.sum.add(&other.sum);
        self.count = self.count.saturating_add(other.count);
    }

    fn stored(&self) -> Value {
        format!("{}/{}", self.sum.text(), self.count).into()
    }

    fn of_stored(value: &Value) -> Option<Self> {
        let (sum, count) = value.as_str()?.split_once('/')?;
        Some(Self {
            sum: Exact::of_text(sum)?,
            count: count.parse().ok().filter(|count| *count > 0)?,
        })
    }

    fn size(&self) -> usize {
        self.sum.size() + 10
    }
}

/// The least number so far, or the greatest. Among equal values a whole number comes before a
/// float and -0.0 before both, so which one is kept never depends on the order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Extreme<const GREATEST: bool> {
    value: Exact,
    is_negative_zero: bool,
}

impl<const GREATEST: bool> Extreme<GREATEST> {
    pub(super) fn rounded(&self) -> Option<Number> {
        match self.is_negative_zero {
            true => Number::from_f64(-0.0),
            false => self.value.rounded(),
        }
    }

    fn compare(&self, other: &Self) -> Ordering {
        let kind = |one: &Self| (!one.is_negative_zero, one.value.is_float());
        (self.value.compare(&other.value)).then_with(|| kind(self).cmp(&kind(other)))
    }
}

impl<const GREATEST: bool> Leaf for Extreme<GREATEST> {
    fn of_value(value: &Value) -> Result<Self, String> {
        let number = number(value)?;
        let value = Exact::of_number(number)?;
        let is_negative_zero = number.as_str().starts_with('-') && value == Exact::of_float(0.0);
        Ok(Self {
            value,
            is_negative_zero,
        })
    }

    fn merge(&mut self, other: &Self) {
        match other.compare(self) {
            Ordering::Greater if GREATEST => self.clone_from(other),
            Ordering::Less if !GREATEST => self.clone_from(other),
            _ => {}
        }
    }

    fn stored(&self) -> Value {
        self.rounded().map_or(Value::Null, Value::Number)
    }

    fn of_stored(value: &Value) -> Option<Self> {
        Self::of_value(value).ok()
    }

    fn size(&self) -> usize {
        self.value.size()
    }
}
