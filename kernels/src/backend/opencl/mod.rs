//! OpenCL: other makers' GPUs, and FPGAs. `docs/opencl.md` is the guide.

mod context;
mod discover;
mod icd;
mod queue;
#[cfg(test)]
pub(crate) mod testing;

pub(crate) use context::{Buffer, Context, Function, Program};
pub(super) use discover::{Inquiry, Listing};
pub use discover::{LIST_COMMAND, print_devices};
use hetmr_schemas::device::{DeviceType, Opencl, Vendor};
pub(crate) use queue::{Pace, Queue};

use super::Backend;
use crate::{Error, Opened, Placement, Workload};

impl Backend for Opencl {
    fn open(&self, workload: &dyn Workload, place: &Placement) -> Result<Opened, Error> {
        workload.open_opencl(self, place)
    }

    /// Two queues, so that the next launch is ready while the last one drains.
    fn slots(&self) -> u32 {
        2
    }

    /// A program has the whole device.
    fn slots_for(&self, _: u32) -> u32 {
        self.slots()
    }

    fn splits_leases(&self) -> bool {
        false
    }

    fn variables(&self) -> Vec<(&'static str, String)> {
        variables(self, |name| std::env::var(name).ok())
    }
}

/// `inherited` gives the agent's own variables, which may already hide some devices, as Slurm's do.
fn variables(
    device: &Opencl,
    inherited: impl Fn(&str) -> Option<String>,
) -> Vec<(&'static str, String)> {
    // What a list of visible devices calls the one at `position`.
    let entry = |name, position: String| {
        let list = inherited(name).unwrap_or_default();
        let entry = (position.parse().ok()).and_then(|at| list.split(',').nth(at));
        entry
            .filter(|it| !it.is_empty())
            .map_or(position, Into::into)
    };
    let (position, cuda) = (device.position.to_string(), "CUDA_VISIBLE_DEVICES");
    let no_cuda = (cuda, String::new());
    match device.maker().filter(|_| device.r#type == DeviceType::Gpu) {
        Some(Vendor::Nvidia) => {
            let uuid = device.uuid.as_ref().map(|uuid| format!("GPU-{uuid}"));
            vec![(cuda, uuid.unwrap_or_else(|| entry(cuda, position)))]
        }
        // HIP and OpenCL each choose among the devices that ROCr leaves. HIP would fall back on
        // CUDA's variable.
        Some(Vendor::Amd) => {
            let (rocr, ordinal) = ("ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL");
            vec![
                (rocr, entry(rocr, entry(ordinal, position))),
                (ordinal, "0".into()),
                ("HIP_VISIBLE_DEVICES", "0".into()),
                no_cuda,
            ]
        }
        Some(Vendor::Intel) => {
            let mask = "ZE_AFFINITY_MASK";
            vec![(mask, entry(mask, position)), no_cuda]
        }
        None => vec![no_cuda],
    }
}
