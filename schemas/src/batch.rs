//! What segments yield, and how they fail.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::files::{File, UploadedFile};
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
    /// Files for `outputs/`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<Output>,
    /// What they printed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub logs: Vec<Log>,
}

/// A value that is kept as it is: its field, the item's number that orders it, and the value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Row(pub String, pub u64, pub serde_json::Value);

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
            executable: false,
        }
    }
}

impl BatchOutput {
    /// Adds what later segments have yielded. After an error both are unchanged.
    pub fn append(&mut self, later: &mut BatchOutput) -> Result<(), MergeError> {
        self.value.merge(&later.value)?;
        self.rows.append(&mut later.rows);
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
