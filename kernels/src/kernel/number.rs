//! Numbers as a plan or a table gives them to a source.

/// A `long long` or a `double`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Number {
    Whole(i64),
    Float(f64),
}

impl Number {
    /// Digits alone make a whole number, and so do `true` and `false`. `1e6` is a float, as in C++.
    /// The error continues from the text.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        let ungrouped = text.contains('_').then(|| text.replace('_', ""));
        let text = ungrouped.as_deref().unwrap_or(text);
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        let whole = match digits.strip_prefix("0x") {
            Some(_) => i64::from_str_radix(&text.replacen("0x", "", 1), 16),
            None if digits.bytes().all(|byte| byte.is_ascii_digit()) => text.parse(),
            None if text.eq_ignore_ascii_case("true") => Ok(1),
            None if text.eq_ignore_ascii_case("false") => Ok(0),
            None => return text.parse().map(Self::Float).map_err(|_| "is not a number"),
        };
        whole.map(Self::Whole).map_err(|error| match error.kind() {
            std::num::IntErrorKind::PosOverflow | std::num::IntErrorKind::NegOverflow => {
                "is too large for a `long long`"
            }
            _ => "is not a number",
        })
    }

    /// The same, but refusing NaN and infinity.
    pub fn parse_finite(text: &str) -> Result<Self, &'static str> {
        match Self::parse(text)? {
            Self::Float(value) if !value.is_finite() => Err("is not a finite number"),
            number => Ok(number),
        }
    }

    /// Its type and its value in C++.
    pub fn literal(self) -> (&'static str, String) {
        match self {
            // The literal is what follows the sign, and 2^63 is too large for one.
            Self::Whole(i64::MIN) => ("long long", format!("-{}LL - 1", i64::MAX)),
            Self::Whole(value) => ("long long", format!("{value}LL")),
            Self::Float(value) => ("double", format!("{value:e}")),
        }
    }
}
