//! A plan as YAML.

use hetmr_schemas::digest::sha256;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::written::{JSON_TAG, Scalar, TEXT_TAG};
use serde_json::{Value, json};

use super::number;

/// `plan` with every default filled in. It reads back as the same plan.
///
/// serde_yaml cannot be told how to write a scalar, and puts single quotes around any text that
/// looks like a number. So it is given a marker for each scalar whose form matters.
pub fn to_yaml(plan: &Plan) -> Result<String, serde_yaml::Error> {
    let value = json!(plan);
    let mut writer = Writer {
        marker: format!("x{}", sha256(value.to_string().as_bytes())),
        literals: Vec::new(),
    };
    let yaml = serde_yaml::to_string(&writer.convert(&value, &mut Vec::new()))?;
    let literals = writer.literals.iter().map(String::as_str).chain([""]);
    let pieces = yaml.split(&writer.marker).zip(literals);
    Ok(pieces.flat_map(<[&str; 2]>::from).collect())
}

struct Writer {
    marker: String,
    /// What each marker stands for, in order.
    literals: Vec<String>,
}

impl Writer {
    fn convert<'a>(&mut self, value: &'a Value, path: &mut Vec<&'a str>) -> serde_yaml::Value {
        let (is_item, is_expected) = match &path[..] {
            ["stages", _, rest @ ..] | rest => (
                matches!(rest, ["problem", "each", "list" | "grid" | "random", ..]),
                matches!(rest, ["expect", ..]),
            ),
        };
        let literal = match value {
            Value::Number(number) => number.to_string(),
            Value::String(text) if is_item && !Scalar::Plain(text.clone()).value().is_string() => {
                text.clone()
            }
            Value::String(text)
                if (is_item || is_expected) && !number::scalar(text).is_string() =>
            {
                value.to_string()
            }
            Value::Object(fields) if is_item && fields.contains_key(TEXT_TAG) => {
                fields[TEXT_TAG].to_string()
            }
            Value::Object(fields) if is_item && fields.contains_key(JSON_TAG) => {
                // JSON is YAML, but for these characters.
                let escape = |letter: char| match letter {
                    '\u{7f}'..='\u{a0}'
                    | '\u{2028}'
                    | '\u{2029}'
                    | '\u{feff}'
                    | '\u{fffe}'
                    | '\u{ffff}' => {
                        format!("\\u{:04x}", u32::from(letter))
                    }
                    _ => letter.into(),
                };
                let json = fields[JSON_TAG].as_str().unwrap_or_default();
                json.chars().map(escape).collect()
            }
            Value::Object(fields) => {
                let entry = |(key, part): (&'a String, _)| {
                    path.push(key);
                    let part = self.convert(part, path);
                    path.pop();
                    (key.as_str().into(), part)
                };
                return serde_yaml::Value::Mapping(fields.iter().map(entry).collect());
            }
            Value::Array(items) => return items.iter().map(|it| self.convert(it, path)).collect(),
            Value::String(text) => return text.as_str().into(),
            Value::Bool(truth) => return (*truth).into(),
            Value::Null => return serde_yaml::Value::Null,
        };
        self.literals.push(literal);
        self.marker.as_str().into()
    }
}
