//! The values of one name of `each.grid` or `each.random`.

use std::borrow::Cow;

use hetmr_schemas::each::{Axis, Distribution, Steps};
use hetmr_schemas::written::{Scalar, Written};
use sha2::{Digest, Sha256};

/// The most digits of a number in a `range`, so that its arithmetic fits in 128 bits.
const DIGITS_MAX: u32 = 18;

/// A finite list of values.
pub(crate) enum Values {
    Listed(Vec<Scalar>),
    /// `count` numbers from `first`, in units of 10^-`decimals`. Decimal arithmetic gives `0.3`
    /// where floats would give `0.30000000000000004`.
    Steps {
        first: i128,
        step: i128,
        count: u64,
        decimals: u32,
    },
}

impl Values {
    pub fn new(axis: &Axis) -> Result<Self, String> {
        match axis {
            Axis::Values(values) if values.is_empty() => Err("it has no values".into()),
            Axis::Values(values) => Ok(Self::Listed(values.clone())),
            Axis::Range(steps) => Self::of_steps(steps),
        }
    }

    fn of_steps(steps: &Steps) -> Result<Self, String> {
        let (first, last, step) = match (&steps.range[..], &steps.step) {
            ([first, last], None) => (first, last, "1"),
            ([first, last], Some(step)) | ([first, last, step], None) => (first, last, &*step.0),
            _ => return Err("it has two steps".into()),
        };
        let numbers = [decimal(&first.0)?, decimal(&last.0)?, decimal(step)?];
        let decimals = numbers.iter().fold(0, |most, number| most.max(number.1));
        let [first, last, step] = numbers.map(|(units, own)| units * 10i128.pow(decimals - own));
        if step == 0 {
            return Err("its step is zero".into());
        } else if (last - first).signum() == -step.signum() {
            return Err("its step leads away from its last value".into());
        }
        let count = u64::try_from((last - first) / step + 1);
        Ok(Self::Steps {
            count: count.map_err(|_| "it has too many values")?,
            first,
            step,
            decimals,
        })
    }

    /// Whether it is a `range` that is written with a decimal point, even if its values are whole.
    pub fn has_decimals(&self) -> bool {
        matches!(self, Self::Steps { decimals: 1.., .. })
    }

    pub fn count(&self) -> u64 {
        match self {
            Self::Listed(values) => values.len() as u64,
            Self::Steps { count, .. } => *count,
        }
    }

    /// A number has no trailing zeros, so that its spelling does not depend on the step.
    pub fn get(&self, index: u64) -> Cow<'_, Scalar> {
        match *self {
            Self::Listed(ref values) => Cow::Borrowed(&values[index as usize]),
            Self::Steps {
                first,
                step,
                decimals,
                ..
            } => {
                let (units, scale) = (first + step * i128::from(index), 10i128.pow(decimals));
                let (sign, width) = (if units < 0 { "-" } else { "" }, decimals as usize);
                let text = format!(
                    "{sign}{}.{:0width$}",
                    units.abs() / scale,
                    units.abs() % scale
                );
                let text = text.trim_end_matches('0').trim_end_matches('.');
                Cow::Owned(Scalar::Plain(text.into()))
            }
        }
    }
}

/// A decimal number as a whole number of units, and the number of decimals in a unit.
fn decimal(text: &str) -> Result<(i128, u32), String> {
    let plain = text.trim().replace('_', "");
    let parse = || {
        let (mantissa, exponent) = plain.split_once(['e', 'E']).unwrap_or((&plain, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let units: i128 = format!("{whole}{fraction}").parse().ok()?;
        let decimals = fraction.len() as i64 - i64::from(exponent.parse::<i16>().ok()?);
        let units = units.checked_mul(10i128.checked_pow((-decimals).max(0) as u32)?)?;
        let fits = units.unsigned_abs() < 10u128.pow(DIGITS_MAX) && decimals <= DIGITS_MAX.into();
        fits.then_some((units, decimals.max(0) as u32))
    };
    parse().ok_or_else(|| format!("`{text:.40}` is not a number of at most {DIGITS_MAX} digits"))
}

/// A distribution, with its numbers read.
pub(super) enum Sampler {
    Choice(Values),
    Uniform(f64, f64),
    LogUniform(f64, f64),
}

impl Sampler {
    pub fn new(distribution: &Distribution) -> Result<Self, String> {
        match distribution {
            Distribution::Choice(axis) => Values::new(axis).map(Self::Choice),
            Distribution::Uniform { uniform } => bounds(uniform).map(|(x, y)| Self::Uniform(x, y)),
            Distribution::LogUniform { log_uniform } => match bounds(log_uniform)? {
                (low, high) if low > 0.0 => Ok(Self::LogUniform(low, high)),
                _ => Err("the bounds of `log_uniform` must be above zero".into()),
            },
        }
    }

    /// The value of `name` at one point. It depends on no other name, and on no other point.
    pub fn draw(&self, seed: u64, name: &str, point: u64) -> Cow<'_, Scalar> {
        let hash = Sha256::digest(format!("{seed} {point} {name}"));
        let bits = hash[..8]
            .iter()
            .fold(0, |all, byte| all << 8 | u64::from(*byte));
        let part = (bits >> 11) as f64 / (1u64 << 53) as f64;
        let between = |low: f64, high: f64| low * (1.0 - part) + high * part;
        let value = match *self {
            Self::Choice(ref values) => {
                return values.get(((u128::from(bits) * u128::from(values.count())) >> 64) as u64);
            }
            Self::Uniform(low, high) => between(low, high).clamp(low, high),
            // Every machine draws the points for itself, and their C libraries round differently.
            Self::LogUniform(low, high) => {
                libm::exp(between(libm::log(low), libm::log(high))).clamp(low, high)
            }
        };
        Cow::Owned(Scalar::Plain(format!("{value:?}")))
    }
}

fn bounds(texts: &[Written]) -> Result<(f64, f64), String> {
    let float = |Written(text): &Written| {
        let number = text.trim().replace('_', "").parse().ok();
        (number.filter(|it: &f64| it.is_finite()))
            .ok_or_else(|| format!("`{text:.40}` is not a finite number"))
    };
    match texts.iter().map(float).collect::<Result<Vec<_>, _>>()?[..] {
        [low, high] if low <= high => Ok((low, high)),
        _ => Err("the lower bound must come first".into()),
    }
}
