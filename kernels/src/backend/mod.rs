//! The kinds of device. A back end lists the devices of its kind, and opens workloads on them.

pub mod cpu;
pub mod cuda;
mod memory;
pub mod opencl;

use hetmr_schemas::device::Device;
use hetmr_schemas::protocol::agent::Hardware;

use self::opencl::{Inquiry, Listing};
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
    let start_quick = |nvidia| Inquiry::start(Listing::Quick { nvidia });
    // The other runtimes answer while NVIDIA's driver starts.
    let others = (gpus && !opencl).then(|| start_quick(false));
    let found = gpus.then(cuda::list).unwrap_or_default();
    let (opencl, opencl_notices) = match others {
        // OpenCL may reach an NVIDIA card that is too old for CUDA.
        Some(others) if !found.notices.is_empty() => {
            let nvidia = start_quick(true);
            ([others.finish().0, nvidia.finish().0].concat(), Vec::new())
        }
        Some(others) => others.finish(),
        None if opencl => Inquiry::start(Listing::Full).finish(),
        None => Default::default(),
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
