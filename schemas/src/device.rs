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
    /// One device of an OpenCL runtime.
    Opencl(Box<Opencl>),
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

/// A device as its OpenCL runtime describes it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Opencl {
    /// Its number among all of the machine's OpenCL devices, which is the number that plans use.
    pub index: u32,
    /// What it is.
    pub r#type: DeviceType,
    /// Its name.
    pub model: String,
    /// Its maker's number, which is usually that on the PCI bus.
    pub vendor_id: u32,
    /// The name that the runtime gives itself.
    pub platform: String,
    /// The name of the runtime's `.icd` file.
    pub runtime: String,
    /// Its number among that runtime's devices.
    pub position: u32,
    /// Its UUID, if the runtime tells.
    pub uuid: Option<String>,
    /// Its address on the PCI bus, if the runtime tells.
    pub pci: Option<String>,
    /// How many compute units it has.
    pub compute_units: u32,
    /// Its memory.
    pub memory_bytes: u64,
    /// The runtime's version.
    pub driver: String,
}

/// The type of an OpenCL device.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeviceType {
    /// A GPU.
    #[default]
    Gpu,
    /// The machine's own processors.
    Cpu,
    /// Anything else, such as an FPGA.
    Accelerator,
}

/// A maker of GPUs that has its own variable for choosing among them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    /// NVIDIA.
    Nvidia,
    /// AMD.
    Amd,
    /// Intel.
    Intel,
}

impl Opencl {
    /// Its maker, if that is a known one.
    pub fn maker(&self) -> Option<Vendor> {
        match self.vendor_id {
            0x10de => Some(Vendor::Nvidia),
            0x1002 => Some(Vendor::Amd),
            0x8086 => Some(Vendor::Intel),
            _ => None,
        }
    }
}

impl DeviceType {
    /// As records write it.
    pub fn name(self) -> &'static str {
        ["gpu", "cpu", "accelerator"][self as usize]
    }
}

impl Vendor {
    /// In lower case.
    pub fn name(self) -> &'static str {
        ["nvidia", "amd", "intel"][self as usize]
    }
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
            Device::Opencl(device) => &device.model,
        }
    }

    /// The memory of its own, which CPU threads do not have.
    pub fn memory_bytes(&self) -> Option<u64> {
        match self {
            Device::Cpu(_) => None,
            Device::Gpu(gpu) => Some(gpu.memory_bytes),
            Device::Opencl(device) => Some(device.memory_bytes),
        }
    }

    /// The version of its driver.
    pub fn driver(&self) -> Option<&str> {
        match self {
            Device::Cpu(_) => None,
            Device::Gpu(gpu) => Some(&gpu.driver),
            Device::Opencl(device) => Some(&device.driver),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Device::Cpu(Cpu { model, threads: 1 }) => write!(f, "{model}, 1 thread"),
            Device::Cpu(Cpu { model, threads }) => write!(f, "{model}, {threads} threads"),
            Device::Gpu(gpu) => f.write_str(&gpu.model),
            Device::Opencl(device) => write!(f, "{} (OpenCL)", device.model),
        }
    }
}
