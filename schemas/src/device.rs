//! Descriptions of hardware, and of the code that ran on it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What one agent computes on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Device {
    /// Some threads of a machine's processors.
    Cpu(Cpu),
    /// One NVIDIA GPU, or one MIG instance.
    Gpu(Gpu),
}

/// Threads of a machine's processors.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Cpu {
    /// The processor's name.
    pub model: String,
    /// How many threads compute.
    pub threads: u32,
}

/// A GPU as the driver describes it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Gpu {
    /// CUDA's number for it among the visible GPUs, which is the number that plans use.
    pub index: u32,
    /// `GPU-<uuid>`, or `MIG-<uuid>`. Devices are bound and remembered by this.
    pub uuid: String,
    /// The card's name.
    pub model: String,
    /// Compute capability, major and minor.
    pub capability: [u32; 2],
    /// How many multiprocessors it has.
    pub multiprocessors: u32,
    /// Its memory.
    pub memory_bytes: u64,
    /// The newest CUDA version that the driver supports, and the driver's own where known.
    pub driver: String,
}

/// The code that computed an agent's answers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Kernel {
    /// Which code, such as `split avx2` or `rows sm_90`.
    pub name: String,
    /// SHA-256 of the compiled code, unless that is part of the binary.
    pub sha256: Option<String>,
}

impl Device {
    /// The name of the processor or the card.
    pub fn model(&self) -> &str {
        match self {
            Device::Cpu(Cpu { model, .. }) | Device::Gpu(Gpu { model, .. }) => model,
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Device::Cpu(Cpu { model, threads: 1 }) => write!(f, "{model}, 1 thread"),
            Device::Cpu(Cpu { model, threads }) => write!(f, "{model}, {threads} threads"),
            Device::Gpu(gpu) => f.write_str(&gpu.model),
        }
    }
}
