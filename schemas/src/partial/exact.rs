//! Numbers that add without rounding: a whole number of any size times a power of two.

use std::cmp::Ordering;

use num_bigint::{BigInt, BigUint, Sign};
use serde_json::{Number, Value};

/// The most digits of a whole number in a record.
pub const DIGITS_MAX: usize = 1000;
/// No sum of the squares of 2^64 numbers within [`DIGITS_MAX`] has a longer stored form.
const STORED_BYTES_MAX: usize = 2400;
/// Every bit of such a sum has a weight in this range.
const EXPONENTS: std::ops::RangeInclusive<i32> = 2 * LEAST_EXPONENT..=6800;
/// The least float is 2 to this power.
const LEAST_EXPONENT: i32 = -1074;

/// `mantissa * 2^exponent`. A whole number has exponent 0; a float has an odd mantissa, or is zero
/// with exponent 0. So equal values have equal forms.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Exact {
    mantissa: BigInt,
    exponent: i32,
    /// Whether any float went into it.
    is_float: bool,
}

impl Exact {
    /// A whole number.
    pub fn whole(value: impl Into<BigInt>) -> Self {
        Self {
            mantissa: value.into(),
            ..Self::default()
        }
    }

    /// The float `mantissa * 2^exponent`.
    pub fn scaled(mantissa: BigInt, exponent: i32) -> Self {
        let mut value = Self {
            mantissa,
            exponent,
            is_float: true,
        };
        value.normalise();
        value
    }

    /// The value of a finite float.
    pub fn of_float(value: f64) -> Self {
        let bits = value.to_bits();
        let (biased, fraction) = ((bits >> 52 & 0x7ff) as i32, (bits & ((1 << 52) - 1)) as i64);
        let size = fraction | i64::from(biased > 0) << 52;
        let mantissa = if value < 0.0 { -size } else { size };
        Self::scaled(mantissa.into(), biased.max(1) - 1075)
    }

    /// Reads a JSON number: as a float if it has a point or an exponent, and else as it stands.
    pub(super) fn of_number(number: &Number) -> Result<Self, String> {
        let text = number.as_str();
        if let Ok(small) = text.parse::<i64>() {
            return Ok(Self::whole(small));
        }
        if text.contains(['.', 'e', 'E']) {
            let finite = number.as_f64().map(Self::of_float);
            return finite.ok_or_else(|| "is too large for a 64-bit float".into());
        }
        (text.trim_start_matches('-').len() <= DIGITS_MAX)
            .then(|| text.parse::<BigInt>().ok().map(Self::whole))
            .flatten()
            .ok_or_else(|| format!("has more than {DIGITS_MAX} digits"))
    }

    /// Adds `other`, exactly.
    pub fn add(&mut self, other: &Self) {
        if other.exponent < self.exponent {
            self.mantissa <<= self.exponent - other.exponent;
            self.exponent = other.exponent;
        }
        match other.exponent - self.exponent {
            0 => self.mantissa += &other.mantissa,
            gap => self.mantissa += &other.mantissa << gap,
        }
        self.is_float |= other.is_float;
        self.normalise();
    }

    /// The exact product.
    pub(super) fn times(&self, other: &Self) -> Self {
        let mut product = Self {
            mantissa: &self.mantissa * &other.mantissa,
            exponent: self.exponent + other.exponent,
            is_float: self.is_float || other.is_float,
        };
        product.normalise();
        product
    }

    fn normalise(&mut self) {
        match self.mantissa.trailing_zeros() {
            None => self.exponent = 0,
            Some(zeros) if self.is_float && zeros > 0 => {
                self.mantissa >>= zeros;
                self.exponent += zeros as i32;
            }
            Some(_) => {}
        }
    }

    pub(super) fn negated(self) -> Self {
        Self {
            mantissa: -self.mantissa,
            ..self
        }
    }

    pub(super) fn is_float(&self) -> bool {
        self.is_float
    }

    /// Compares values alone: 1 and 1.0 are equal.
    pub(super) fn compare(&self, other: &Self) -> Ordering {
        match self.exponent - other.exponent {
            0 => self.mantissa.cmp(&other.mantissa),
            gap @ 1.. => (&self.mantissa << gap).cmp(&other.mantissa),
            gap => self.mantissa.cmp(&(&other.mantissa << -gap)),
        }
    }

    /// The float nearest to this over `divisor`, which is not zero. Ties go to the even one.
    pub(super) fn over(&self, divisor: impl Into<BigUint>) -> f64 {
        let (quotient, exponent, is_inexact) = self.divide(&divisor.into());
        let size = nearest(quotient, exponent, is_inexact);
        match self.mantissa.sign() {
            Sign::Minus => -size,
            _ => size,
        }
    }

    /// The float nearest to the square root of this over `divisor`. This is not negative.
    pub(super) fn root_over(&self, divisor: &BigUint) -> f64 {
        let (quotient, exponent, is_inexact) = self.divide(divisor);
        let root = quotient.sqrt();
        let is_inexact = is_inexact || &root * &root != quotient;
        nearest(root, exponent / 2, is_inexact)
    }

    /// The size of this over `divisor`: a quotient with over twice the bits of a float, its even
    /// exponent, and whether there is a remainder.
    fn divide(&self, divisor: &BigUint) -> (BigUint, i32, bool) {
        let shift = 128 + 2 * divisor.bits() as i32 + (self.exponent & 1);
        let scaled = self.mantissa.magnitude() << shift;
        let is_inexact = &scaled % divisor != BigUint::ZERO;
        (scaled / divisor, self.exponent - shift, is_inexact)
    }

    /// As a result shows it. A float is rounded, and is `None` if it is too large.
    pub(super) fn rounded(&self) -> Option<Number> {
        match self.is_float {
            true => Number::from_f64(self.over(1u8)),
            false => self.text().parse().ok(),
        }
    }

    /// A whole number in decimal, or a float as `MANTISSApEXPONENT` with the first in hexadecimal.
    pub(super) fn text(&self) -> String {
        match self.is_float {
            true => format!("{:x}p{}", self.mantissa, self.exponent),
            false => self.mantissa.to_string(),
        }
    }

    pub(super) fn of_text(text: &str) -> Option<Self> {
        if text.len() > STORED_BYTES_MAX {
            return None;
        }
        let Some((mantissa, exponent)) = text.split_once('p') else {
            return text.parse::<BigInt>().ok().map(Self::whole);
        };
        let exponent = exponent.parse().ok().filter(|e| EXPONENTS.contains(e))?;
        let mantissa = BigInt::parse_bytes(mantissa.as_bytes(), 16)?;
        Some(Self::scaled(mantissa, exponent))
    }

    pub(super) fn stored(&self) -> Value {
        let text = self.text();
        text.parse().map_or(Value::String(text), Value::Number)
    }

    pub(super) fn of_stored(value: &Value) -> Option<Self> {
        match value {
            Value::Number(number) => Self::of_text(number.as_str()),
            other => Self::of_text(other.as_str()?),
        }
    }

    pub(super) fn size(&self) -> usize {
        self.mantissa.bits() as usize / 3 + if self.is_float { 8 } else { 2 }
    }
}

/// The float nearest to `bits * 2^exponent`, or to a little more if it `is_inexact`. `bits` is zero
/// or has at least 56 bits.
fn nearest(bits: BigUint, exponent: i32, is_inexact: bool) -> f64 {
    if bits == BigUint::ZERO {
        return 0.0;
    }
    let bits = bits | BigUint::from(is_inexact);
    let last = (exponent + bits.bits() as i32 - 53).max(LEAST_EXPONENT);
    let dropped = (last - exponent) as u64;
    let kept = (&bits >> dropped).iter_u64_digits().next().unwrap_or(0);
    let is_tie = bits.trailing_zeros() == Some(dropped - 1);
    let up = bits.bit(dropped - 1) && (!is_tie || kept % 2 == 1);
    // The leading bit, and a carry out of the fraction, each add one to the biased exponent.
    let biased = (last - LEAST_EXPONENT).min(0x7ff) as u64;
    let float = (biased << 52) + kept + u64::from(up);
    f64::from_bits(float.min(f64::INFINITY.to_bits()))
}
