//! The packages or the container that a command runs with.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::written::Written;

/// The key of the file that describes an environment.
pub const FILE_KEYS: [&str; 2] = ["environment.pip", "environment.conda"];

/// Exactly one of `pip`, `conda` and `container`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Environment {
    /// A requirements file, which uv installs in a virtual environment.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1), extend("x-class" = "result"))]
    pub pip: Option<String>,
    /// With `pip`, the version of Python, such as `3.11`. By default it is each machine's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Written", extend("x-class" = "result"))]
    pub python: Option<Written>,
    /// An environment file for micromamba, mamba or conda.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1), extend("x-class" = "result"))]
    pub conda: Option<String>,
    /// An image for Apptainer, Podman or Docker, or the absolute path of a `.sif` file on each machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "String", length(min = 1, max = 4096), extend("x-class" = "result"))]
    pub container: Option<String>,
}

/// What some agents had for a stage's environment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Installed {
    /// The stage, in a plan that has several.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stage: String,
    /// Their names.
    pub agents: Vec<String>,
    /// A line for Python and each package with its version, or for the image with its digest.
    pub versions: Vec<String>,
}
