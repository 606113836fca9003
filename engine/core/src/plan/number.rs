//! Numbers and truth values as people type them.

use serde_json::{Value, json};

/// A value whose type the schema leaves open.
pub(super) fn scalar(text: &str) -> Value {
    let is_digits = text
        .trim_start_matches('-')
        .bytes()
        .all(|c| c.is_ascii_digit());
    (integer(text).map(|number| json!(number)))
        // A sum may have more digits than any integer type.
        .or_else(|| text.parse().ok().filter(|_| is_digits).map(Value::Number))
        .or_else(|| float(text).map(Value::from))
        .or_else(|| text.parse::<bool>().ok().map(Value::from))
        .unwrap_or_else(|| json!(text))
}

/// A whole number, exactly: `1000000`, `1_000_000`, `1,000,000`, `1e6`, `1.5e6`, `23.0` or `0x17`.
pub(super) fn integer(text: &str) -> Option<i128> {
    let text = ungrouped(text.trim());
    let (sign, text) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(&text)),
    };
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
        if let Some(digits) = text.strip_prefix(prefix) {
            return Some(sign * i128::try_from(u128::from_str_radix(digits, radix).ok()?).ok()?);
        }
    }
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let significant = digits.trim_end_matches('0');
    let zeros = digits.len() - significant.len();
    let power = i64::from(exponent.parse::<i32>().ok()?) + zeros as i64 - fraction.len() as i64;
    if significant.is_empty() {
        return Some(0);
    }
    let scale = 10i128.checked_pow(u32::try_from(power).ok()?)?;
    Some(sign * significant.parse::<i128>().ok()?.checked_mul(scale)?)
}

/// A count on the command line, written as in a plan.
pub fn count(text: &str) -> Result<u64, &'static str> {
    (integer(text).and_then(|number| number.try_into().ok()))
        .ok_or("expected a whole number, such as 2000 or 1e6")
}

/// A finite float. Commas are not taken, since `0,001` and `1,000` could each mean two things.
pub(super) fn float(text: &str) -> Option<f64> {
    let number: f64 = text.trim().replace('_', "").parse().ok()?;
    number.is_finite().then_some(number)
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

/// Drops underscores, and other separators where they stand between groups of three digits.
fn ungrouped(text: &str) -> String {
    let mut groups = text.split([',', ' ', '\'', '\u{a0}', '\u{202f}']);
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let first = groups
        .next()
        .unwrap_or_default()
        .trim_start_matches(['+', '-']);
    let leads = (1..=3).contains(&first.len()) && digits(first) && !first.starts_with('0');
    if leads && groups.all(|group| group.len() == 3 && digits(group)) {
        return text
            .chars()
            .filter(|c| c.is_ascii_digit() || *c == '-')
            .collect();
    }
    match text.starts_with('_') {
        true => text.into(),
        false => text.replace('_', ""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_are_exact_however_they_are_typed() {
        for text in [
            "1500000",
            "1_500_000",
            "1,500,000",
            "1 500 000",
            "1.5e6",
            "15E+5",
            "+01500000.0",
        ] {
            assert_eq!(integer(text), Some(1_500_000), "{text}");
        }
        assert_eq!(integer("9.223372036854775807e18"), Some(i64::MAX.into()));
        assert_eq!(integer("-0x17"), Some(-23));
        assert_eq!(integer("0.0"), Some(0));
    }

    #[test]
    fn anything_else_is_refused() {
        let texts = [
            "", ".", "e5", "1.5", "1e-1", "1,5", "0,500", "1,50,000", "1e99", "--1", "0x-1",
        ];
        for text in texts
            .into_iter()
            .chain(["1e9999999999", "_1", ".nan", "2 3", "٣"])
        {
            assert_eq!(integer(text), None, "{text}");
        }
        assert_eq!([float("nan"), float("inf"), float("0,5")], [None; 3]);
    }
}
