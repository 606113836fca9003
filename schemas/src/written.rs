//! A value that is kept as it was written.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A scalar of a plan, as text: `1e-4` and `3.10` stay just that.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Written(pub String);

impl JsonSchema for Written {
    fn schema_name() -> Cow<'static, str> {
        "Written".into()
    }

    /// Numbers and truth values are listed so that editors accept them.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number", "boolean"]})
    }
}

/// The key under which text that looks like a number is stored. It is YAML's tag for text.
pub const TEXT_TAG: &str = "!!str";
/// The key under which a list or a mapping is stored, as JSON text.
pub const JSON_TAG: &str = "!!json";

/// A value of an item. Programs get it as JSON, so its quotes matter.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Scalar {
    /// A number or a truth value if JSON would read it so, and else text, such as `007`.
    Plain(String),
    /// Text that would be a number or a truth value without its quotes.
    Quoted {
        /// Without the quotes.
        #[serde(rename = "!!str")]
        text: String,
    },
    /// A list, a mapping or null.
    Json {
        /// As compact JSON.
        #[serde(rename = "!!json")]
        text: String,
    },
}

impl Scalar {
    /// A value that was written in quotes.
    pub fn quoted(text: &str) -> Self {
        match Self::Plain(text.into()) {
            plain if plain.value().is_string() => plain,
            _ => Self::Quoted { text: text.into() },
        }
    }

    /// The one whose [`Self::value`] is `value`.
    pub fn of_value(value: &Value) -> Self {
        let text = value.to_string();
        match value {
            Value::String(text) => Self::quoted(text),
            Value::Number(_) | Value::Bool(_) => Self::Plain(text),
            _ => Self::Json { text },
        }
    }

    /// As it was written, without quotes.
    pub fn text(&self) -> &str {
        let (Self::Plain(text) | Self::Quoted { text } | Self::Json { text }) = self;
        text
    }

    /// As results and requests have it.
    pub fn value(&self) -> Value {
        let typed = match self {
            Self::Plain(text) => (text.parse().map(Value::Number).ok())
                .or_else(|| text.parse().map(Value::Bool).ok()),
            Self::Quoted { .. } => None,
            Self::Json { text } => serde_json::from_str(text).ok(),
        };
        typed.unwrap_or_else(|| self.text().into())
    }
}

impl JsonSchema for Scalar {
    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["string", "number", "boolean", "array", "object"],
            "x-quotes-matter": true,
        })
    }
}
