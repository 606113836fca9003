//! Files as records know them: by name, size and hash.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::problem::{EACH_FILES, EACH_FOLDERS};

/// `inputs.json`: every file that one stage reads.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    /// The version of this format.
    pub version: u32,
    /// By the key that names them: `inputs.0`, `source`, `each.lines`, `each.files`; or by the
    /// placeholder, as in `stages.NAME.outputs`.
    pub bundles: BTreeMap<String, Bundle>,
}

/// The files that one key names.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Bundle {
    /// Where their names start from, in the run directory. Empty if they are read in place.
    pub folder: String,
    /// Sorted bytewise by name.
    pub files: Vec<File>,
    /// For `each.folders`: the folders that hold them, sorted bytewise.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub folders: Vec<String>,
}

impl Bundle {
    /// These `files`, whose names start from `folder`.
    pub fn new(folder: String, files: Vec<File>) -> Self {
        Self {
            folder,
            files,
            folders: Vec::new(),
        }
    }
}

/// The bundle whose files or folders are the items, with its key.
pub fn item_bundle(bundles: &BTreeMap<String, Bundle>) -> Option<(&String, &Bundle)> {
    (bundles.get_key_value(EACH_FILES)).or_else(|| bundles.get_key_value(EACH_FOLDERS))
}

/// One file.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct File {
    /// Its relative path. That of an input may start with `../`, as it does in the plan.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// Its SHA-256. Empty if it is read in place.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub sha256: String,
    /// Whether it may be run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub executable: bool,
    /// If it is read in place: its modification time, as seconds and nanoseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modified: Option<(i64, i64)>,
}

/// An uploaded file that waits in the run's `.incoming/` until its answer counts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Parcel")]
pub struct UploadedFile {
    /// Its name there.
    pub id: String,
    /// Its size.
    pub bytes: u64,
    /// Its SHA-256.
    pub sha256: String,
}

/// What a segment has saved for its next attempt.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Checkpoint {
    /// The version of this format.
    pub version: u32,
    /// A hash of the segment's items and of the earlier results that it uses.
    pub key: String,
    /// With `cache`, the key of each program that has saved to it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub programs: BTreeSet<String>,
    /// Their contents are in the same folder, named by hash.
    pub files: Vec<SavedFile>,
}

/// One file of a checkpoint.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SavedFile {
    /// Its name and content.
    pub file: File,
    /// Programs often look for their newest save by this.
    pub modified: std::time::SystemTime,
}

/// The bundle in which an agent finds what the engine has built from a stage's inputs.
pub const PREPARED: &str = "prepared";

/// The folder of a run directory for files in transit. It is removed when a leg ends.
pub const INCOMING: &str = ".incoming";

/// Whether `name` is a relative path that cannot leave the folder that it is joined to.
pub fn stays_inside(name: &str) -> bool {
    !name.contains('\0') && name.split('/').all(|part| !matches!(part, "" | "." | ".."))
}
