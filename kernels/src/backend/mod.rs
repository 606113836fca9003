//! The kinds of device. A back end lists the devices of its kind, and opens workloads on them.

pub mod cpu;
pub mod cuda;
mod memory;
pub mod opencl;

use hetmr_schemas::device::Device;
use hetmr_schemas::protocol::agent::Hardware;

use self::opencl::Listing;
use crate::{Error, Opened, Placement, Workload};

/// One kind of device. It is implemented for the type that describes such a device.
pub trait Backend {
    /// Loads `workload`'s code for this kind, and allocates its buffers, once for a whole stage.
    fn open(&self, workload: &dyn Workload, place: &Placement) -> Result<Opened, Error>;

    /// How many batches the device runs at once.
    fn slots(&self) -> u32;

    /// How many of those a program takes that asks for `threads`.
    fn slots_for(&self, threads: u32) -> u32;

    /// Whether a lease must be split among the slots to keep the device busy.
    fn splits_leases(&self) -> bool;

    /// The variables that make a user's program see this device alone.
    fn variables(&self) -> Vec<(&'static str, String)>;
}

/// The back end of `device`.
pub fn of(device: &Device) -> &dyn Backend {
    match device {
        Device::Cpu(cpu) => cpu,
        Device::Gpu(gpu) => gpu,
        Device::Opencl(device) => &**device,
    }
}

/// The devices that this process may use. Starting a GPU driver takes a moment, and is done only
/// if `gpus`. OpenCL's devices are listed in full only if `opencl`.
pub fn list(gpus: bool, opencl: bool) -> Hardware {
    let found = gpus.then(cuda::list).unwrap_or_default();
    // OpenCL may reach an NVIDIA card that is too old for CUDA.
    let nvidia = !found.notices.is_empty();
    let (opencl, opencl_notices) = match (opencl, gpus) {
        (true, _) => opencl::list(Listing::Full),
        (false, true) => opencl::list(Listing::Quick { nvidia }),
        (false, false) => Default::default(),
    };
    Hardware {
        cpu: cpu::list(),
        memory_bytes: memory::limit_bytes(),
        gpus: found.gpus,
        notices: found.notices,
        opencl,
        opencl_notices,
    }
}
