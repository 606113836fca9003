//! What users' own work has in common, whether it is a `command` or a `kernel`.

mod analysis;
mod answer;
mod axis;
mod catalog;
pub mod checkpoint_word;
mod cost;
mod finish;
mod lines;
mod listing;
mod placeholder;
mod reducers;
mod reuse;
mod rows;
mod script;
mod sweep;
pub mod table;
#[cfg(test)]
mod tests;

pub use analysis::{analyze, is_name};
pub use answer::Record;
pub(crate) use answer::{Pending, Records};
pub(crate) use axis::Values;
pub use catalog::Catalog;
pub use cost::costs;
pub use finish::finish;
use hetmr_schemas::device::Device;
use hetmr_schemas::own::{Devices, GpuShare, Threads, Work};
use hetmr_schemas::size::Size;
pub use listing::Item;
pub(crate) use placeholder::lacks_columns;
pub use placeholder::{Name, Piece, Template};
pub use reuse::Index;
pub(crate) use reuse::seed;
pub use sweep::sweep;

use crate::Error;

/// How many of `device`'s threads one segment takes, or why the device cannot be used.
pub fn threads_on(work: &Work, device: &Device) -> Result<u32, Error> {
    let (needs, memory_bytes) = (work.resources, device.memory_bytes().unwrap_or(0));
    let reason = match (device, work.devices, needs.gpu_memory, needs.threads) {
        (Device::Cpu(_), Devices::Gpu, ..) => "the plan has `devices: gpu`".into(),
        (Device::Gpu(_) | Device::Opencl(_), Devices::Cpu, ..) => {
            "the plan has `devices: cpu`".into()
        }
        (Device::Cpu(_), _, Some(size), _) => format!("a segment needs {size} of GPU memory"),
        (Device::Cpu(_), ..) if needs.gpus.is_some() => "a segment needs a GPU".into(),
        (Device::Opencl(_), ..) if matches!(needs.gpus, Some(GpuShare::Count(2.0..))) => {
            "a segment needs several GPUs, and OpenCL devices cannot be grouped".into()
        }
        (_, _, Some(size), _) if memory_bytes < size.0 => {
            let has = Size(memory_bytes >> 20 << 20);
            format!("a segment needs {size} of GPU memory, and it has {has}")
        }
        (Device::Cpu(cpu), .., Threads::Count(threads)) if cpu.threads < threads => {
            format!(
                "a segment needs {threads} threads, and it has {}",
                cpu.threads
            )
        }
        (.., Threads::Count(threads)) => return Ok(threads.max(1)),
        (Device::Cpu(cpu), .., Threads::Word(_)) => return Ok(cpu.threads.max(1)),
        (.., Threads::Word(_)) => return Ok(1),
    };
    Err(Error::Ineligible(reason))
}
