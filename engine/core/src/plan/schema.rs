//! Reads the plan's generated JSON Schema, as far as the plan's types use that language.

use std::sync::OnceLock;

use hetmr_schemas::json_schema;
use hetmr_schemas::plan::Plan;
use serde_json::Value;

use super::diagnostics::either;
use super::number;

/// The schema of one key or item.
#[derive(Clone, Copy)]
pub(super) struct Schema(pub &'static Value);

/// The schema of a whole plan.
pub(super) fn plan() -> Schema {
    static PLAN: OnceLock<Value> = OnceLock::new();
    Schema(PLAN.get_or_init(json_schema::of::<Plan>))
}

impl Schema {
    pub fn part(self, keyword: &str) -> Schema {
        Schema(&self.0[keyword])
    }

    /// The `type`, or the first of several; none where anything goes.
    pub fn kind(self) -> Option<&'static str> {
        self.0["type"].as_str().or(self.0["type"][0].as_str())
    }

    /// The forms that a value may take: itself, unless it is a choice.
    pub fn forms(self) -> Vec<Schema> {
        match self.0["oneOf"].as_array().or(self.0["anyOf"].as_array()) {
            Some(choices) => choices
                .iter()
                .flat_map(|choice| Schema(choice).forms())
                .collect(),
            None => vec![self],
        }
    }

    /// The one word that this form stands for.
    pub fn word(self) -> Option<&'static str> {
        self.0["const"].as_str()
    }

    /// The `kind` that selects this form of a mapping.
    pub fn tag(self) -> Option<&'static str> {
        self.part("properties").part("kind").word()
    }

    pub fn keys(self) -> Vec<&'static str> {
        let properties = self.0["properties"].as_object().into_iter().flatten();
        properties.map(|(key, _)| key.as_str()).collect()
    }

    /// The schema of `key`'s value, if this mapping may have that key.
    pub fn of_key(self, key: &str) -> Option<Schema> {
        match self.0["properties"].get(key) {
            Some(schema) => Some(Schema(schema)),
            None => Some(self.part("additionalProperties")).filter(|rest| *rest.0 != false),
        }
    }

    /// The words of a list such as `required`.
    pub fn words(self, keyword: &str) -> Vec<&'static str> {
        let list = self.0[keyword].as_array().into_iter().flatten();
        list.filter_map(Value::as_str).collect()
    }

    /// The least and the most that a pair of keywords allow.
    pub fn bounds(self, least: &str, most: &str) -> (i128, i128) {
        let bound = |keyword: &str| number::integer(&self.0.get(keyword)?.to_string());
        (
            bound(least).unwrap_or(0),
            bound(most).unwrap_or(u64::MAX.into()),
        )
    }

    /// What would be right, to follow "expected".
    pub fn describe(self) -> String {
        either(
            &self
                .forms()
                .into_iter()
                .map(Schema::describe_form)
                .collect::<Vec<_>>(),
        )
    }

    fn describe_form(self) -> String {
        let prefixes: Vec<_> = self
            .words("x-prefixes")
            .iter()
            .map(|p| format!("`{p}…`"))
            .collect();
        match (self.kind(), self.word()) {
            (_, Some(word)) => format!("`{word}`"),
            (Some("boolean"), _) => "`true` or `false`".into(),
            (Some("number"), _) => "a number of 0 or more, such as `0.001` or `1e-9`".into(),
            (Some("integer"), _) => match self.bounds("minimum", "maximum") {
                (least, most) if least == most => format!("`{least}`"),
                (least, most) => format!("a whole number from {least} to {most}"),
            },
            (Some("string"), _) if self.0["format"] == "span" => "a duration, such as `1s`".into(),
            (Some("string"), _) if self.0["format"] == "size" => "a size, such as `16GB`".into(),
            (Some("string"), _) if !prefixes.is_empty() => {
                format!("a UUID ({})", either(&prefixes))
            }
            (Some("string"), _) => match self.0.get("maxLength") {
                Some(most) => format!("text of up to {most} characters"),
                None => "text".into(),
            },
            (Some("array"), _) => match self.bounds("minItems", "maxItems") {
                _ if self.0.get("maxItems").is_none() => "a list in brackets".into(),
                (0, most) => format!("a list in brackets, of up to {most}"),
                (least, most) if least == most => format!("a list of {least}"),
                (least, most) => format!("a list, of {least} to {most}"),
            },
            _ if self.keys().is_empty() => "a mapping of `name: value`".into(),
            _ => format!("a mapping with the keys {}", self.keys().join(", ")),
        }
    }
}
