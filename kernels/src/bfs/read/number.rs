//! Ids that are numbers.

/// How R, pandas, databases and people write a missing value.
pub const MISSING: &str = r"NA N/A n/a <NA> NaN nan NaT None NULL null \N - ? .";
/// Excel shows a whole number from here on as `1.23457E+11`, and saves what it shows.
const ROUNDED_FROM_DIGITS: usize = 12;

/// The number that `text` starts with, and the rest; if it is below 2^63 and written in the one
/// way that gives its text back.
#[inline]
pub fn leading(text: &[u8]) -> Option<(u64, &[u8])> {
    let (mut value, mut digits) = (0u64, 0);
    while let Some(digit @ 0..=9) = text.get(digits).map(|c| c.wrapping_sub(b'0')) {
        value = value.wrapping_mul(10).wrapping_add(digit.into());
        digits += 1;
    }
    let is_plain = digits == 1 || ((2..=19).contains(&digits) && text[0] != b'0');
    (is_plain && value >> 63 == 0).then(|| (value, &text[digits..]))
}

/// As [`leading`], with nothing after it.
pub fn plain(text: &[u8]) -> Option<u64> {
    leading(text).and_then(|(value, rest)| rest.is_empty().then_some(value))
}

/// Whether it is a number of any kind, with a decimal point or comma.
pub fn is_numeric(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text).replacen(',', ".", 1);
    text.parse::<f64>().is_ok() && text.contains(|c: char| c.is_ascii_digit())
}

pub fn is_missing(text: &[u8]) -> bool {
    let may_be = text.len() <= 4 && !text.first().is_some_and(u8::is_ascii_digit);
    may_be && MISSING.split(' ').any(|it| it.as_bytes() == text)
}

pub fn is_whole(text: &[u8]) -> bool {
    whole(text).is_some()
}

/// The digits of a whole number, however long. pandas writes `12.0`, NumPy `1.200000e+01` and R
/// `1e+05`. Zeros in front of plain digits are kept, as in a postcode.
pub fn whole(text: &[u8]) -> Option<String> {
    let text = str::from_utf8(text).ok()?;
    let (sign, text) = match text.strip_prefix('-') {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, Some(exponent.parse::<u8>().ok()?)),
        None => (text, None),
    };
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = format!("{integer}{fraction}");
    let length = integer.len() + usize::from(exponent.unwrap_or(0));
    // `1.000` is a thousand in much of Europe.
    let may_be_grouped = exponent.is_none() && fraction.len() == 3;
    let may_be_rounded = length > digits.len() && length >= ROUNDED_FROM_DIGITS;
    let is_whole = digits.bytes().skip(length).all(|digit| digit == b'0');
    let are_digits = !integer.is_empty() && digits.bytes().all(|c| c.is_ascii_digit());
    if !are_digits || !is_whole || may_be_grouped || may_be_rounded {
        return None;
    }
    digits.truncate(length);
    Some(format!("{sign}{digits:0<length$}"))
}
