//! JSON Schemas, generated from the types. The files beside this crate's manifest are copies.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use crate::{agent, audit, diff, event, files, history, journal, plan, result, run, summary};

/// A format's name, and what generates its schema.
pub type Format = (&'static str, fn() -> Value);

/// Every format that users or their scripts meet.
pub const FORMATS: [Format; 14] = [
    ("plan", of::<plan::Plan>),
    ("result", of::<result::ResultFile>),
    ("run", of::<run::RunRecord>),
    ("journal", of::<journal::Line>),
    ("inputs", of::<files::Manifest>),
    ("agent", of::<agent::AgentRecord>),
    ("summary", of::<summary::Summary>),
    ("outline", of::<summary::Outline>),
    ("audit", of::<audit::Audit>),
    ("diff", of::<diff::Diff>),
    ("event", of::<event::EventLine>),
    ("live", of::<event::Live>),
    ("checkpoint", of::<files::Checkpoint>),
    ("history", of::<history::History>),
];

/// The schema of `T` in draft 7, which editors know best, with no references to follow.
pub fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().root_schema_for::<T>().to_value()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_have_not_drifted() {
        for (name, schema) in FORMATS {
            let path = format!("{}/{name}.schema.json", env!("CARGO_MANIFEST_DIR"));
            assert!(
                std::fs::read_to_string(path).ok() == Some(format!("{:#}\n", schema())),
                "run: cargo run -- schema {name} > schemas/{name}.schema.json"
            );
        }
    }
}
