//! A plan as YAML.

use hetmr_schemas::plan::Plan;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

/// `plan` with every default filled in. It reads back as the same plan.
pub fn to_yaml(plan: &Plan) -> Result<String, serde_yaml::Error> {
    serde_yaml::to_string(&Plain(&json!(plan)))
}

/// JSON's exact numbers serialise as a private structure that only JSON understands.
struct Plain<'a>(&'a Value);

impl Serialize for Plain<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Number(number) => match number.as_i128() {
                Some(whole) => whole.serialize(out),
                None if number.is_f64() => number.as_f64().serialize(out),
                // Too long for YAML's integers. As text, it reads back whole.
                None => number.as_str().serialize(out),
            },
            Value::Array(items) => out.collect_seq(items.iter().map(Plain)),
            Value::Object(fields) => out.collect_map(fields.iter().map(|(k, v)| (k, Plain(v)))),
            other => other.serialize(out),
        }
    }
}
