//! Fits remembered in the user's cache folder, one file for each problem.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::device::Device;
use crate::run::Fit;

/// The fits of one problem. They feed predictions only, never a run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct History {
    /// The version of this format.
    pub version: u32,
    /// The latest fit of each device, newest first.
    pub fits: Vec<DeviceFit>,
}

/// One device's fit.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Remembered")]
pub struct DeviceFit {
    /// SHA-256 of the engine's machine, how it reaches the node, and the node's `env`.
    pub setting: String,
    /// The device.
    pub device: Device,
    /// Its fit.
    pub fit: Fit,
}
