//! What segments yield, and how they fail.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::files::{File, UploadedFile};
use crate::journal::is_default;
use crate::partial::{MergeError, Partial};

/// What some segments have yielded.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BatchOutput {
    /// Their merged value.
    #[serde(default)]
    pub value: Partial,
    /// Values that are kept one by one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rows: Vec<Row>,
    /// Their answers one by one, for the cache and for tables.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<Entry>,
    /// Files for `outputs/`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<Output>,
    /// What they printed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub logs: Vec<Log>,
}

/// A value that is kept as it is: its field, the item's number that orders it, and the value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Row(pub String, pub u64, pub Value);

/// What a program answered for one item, or for neighbouring items that can only be reused together.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    /// The number of its first item.
    pub item: u64,
    /// How many items it covers.
    pub items: u64,
    /// The number by which the program knew that item, if the problem has `items`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub number: u64,
    /// A hash of its listed items. Empty if it cannot be reused.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
    /// A hash of the program, its inputs and its environment. Empty without `cache`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub program: String,
    /// One for each item, one for them all, or none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub records: Vec<Map<String, Value>>,
    /// The reduced value of its items, for a kernel that keeps no records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Partial>,
    /// The names of its output files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
    /// How long it took to compute, in microseconds.
    pub micros: u64,
    /// The model of the device that computed it.
    pub device: String,
    /// Whether it was taken from an earlier run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reused: bool,
}

impl Entry {
    /// About how many bytes its stored form takes.
    pub fn size(&self) -> usize {
        let records = serde_json::to_string(&self.records).map_or(0, |text| text.len());
        let outputs: usize = self.outputs.iter().map(String::len).sum();
        200 + records + outputs + self.value.as_ref().map_or(0, Partial::size)
    }
}

/// A file that a segment wrote.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Output {
    /// Its path in the stage's folder of outputs.
    pub name: String,
    /// The segment that wrote it.
    pub segment: u64,
    /// Its content.
    #[serde(rename = "parcel")]
    pub upload: UploadedFile,
}

/// Text to add to a file in the stage's folder of logs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Log {
    /// The file's name.
    pub name: String,
    /// The text, with secrets masked.
    pub text: String,
}

/// Why some segments gave no value, where the fault may be theirs and not the device's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// What happened, such as `it exited with status 1`.
    pub reason: String,
    /// The end of its standard error.
    pub stderr_tail: String,
    /// All that it printed.
    pub log: Option<Log>,
    /// Whether it took the device down, so that the agent must be started again.
    pub fatal: bool,
    /// Whether it shows that the agent's earlier answers may belong to other segments.
    pub affects_earlier: bool,
}

impl Failure {
    /// Whether it looks like a lack of memory, by the words of CUDA, PyTorch, CuPy, JAX, TensorFlow,
    /// ONNX Runtime, Python and C++, or by the signal that Linux sends.
    pub fn is_out_of_memory(&self) -> bool {
        const SIGNS: [&str; 10] = [
            "outofmemory",
            "memoryerror",
            "memoryallocation",
            "resourceexhausted",
            "allocfailed",
            "failedtoallocate",
            "cannotallocatememory",
            "badalloc",
            "sigkill",
            "status137",
        ];
        let letters = self.reason.chars().chain(self.stderr_tail.chars());
        let text: String = letters.filter(char::is_ascii_alphanumeric).collect();
        let text = text.to_ascii_lowercase();
        SIGNS.iter().any(|sign| text.contains(sign))
    }
}

impl Output {
    /// The file, once it is in its place.
    pub fn file(&self) -> File {
        File {
            name: self.name.clone(),
            bytes: self.upload.bytes,
            sha256: self.upload.sha256.clone(),
            ..File::default()
        }
    }
}

impl BatchOutput {
    /// About how many bytes all but its value take when stored.
    pub fn listed_bytes(&self) -> usize {
        let rows = (self.rows.iter()).map(|row| 32 + row.0.len() + row.2.to_string().len());
        let outputs = self.outputs.iter().map(|file| 160 + file.name.len());
        let logs = self.logs.iter().map(|log| 64 + log.text.len());
        let entries = self.entries.iter().map(Entry::size);
        rows.chain(outputs).chain(logs).chain(entries).sum()
    }

    /// Adds what later segments have yielded. After an error both are unchanged.
    pub fn append(&mut self, later: &mut BatchOutput) -> Result<(), MergeError> {
        self.value.merge(&later.value)?;
        self.rows.append(&mut later.rows);
        self.entries.append(&mut later.entries);
        self.outputs.append(&mut later.outputs);
        self.logs.append(&mut later.logs);
        Ok(())
    }
}

impl From<Partial> for BatchOutput {
    fn from(value: Partial) -> Self {
        Self {
            value,
            ..Self::default()
        }
    }
}
