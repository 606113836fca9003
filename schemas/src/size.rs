//! A number of bytes as people write it.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use bytesize::ByteSize;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A size with a unit, such as `16GB` (10^9 each) or `512MiB` (2^20 each).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.parse::<f64>().is_ok() {
            return Err(format!(
                "a size needs a unit, such as `{text}B` or `{text}GB`"
            ));
        }
        (text.parse().map(|ByteSize(bytes)| Self(bytes)))
            .map_err(|_| "expected a size, such as `16GB` or `512MiB`".into())
    }
}

impl fmt::Display for Size {
    /// Exact, so that it reads back as the same size.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [
            (1 << 30, "GiB"),
            (1_000_000_000, "GB"),
            (1 << 20, "MiB"),
            (1_000_000, "MB"),
        ];
        let fits = |(bytes, _): &(u64, &str)| self.0.is_multiple_of(*bytes);
        let (bytes, unit) = units.into_iter().find(fits).unwrap_or((1, "B"));
        write!(f, "{}{unit}", self.0 / bytes)
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Size> for String {
    fn from(size: Size) -> String {
        size.to_string()
    }
}

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "size", "examples": ["16GB", "512MiB"]})
    }
}
