//! The CUDA driver: finding GPUs, loading kernels, and waiting on streams; and NVRTC.

mod card;
mod discover;
mod idle;
mod install;
mod lane;
mod nvml;
mod nvrtc;
mod watchdog;

pub(crate) use card::image;
pub use card::{Card, Image, work_queues};
pub(crate) use discover::version;
pub(crate) use discover::visible_number;
pub use discover::{GpuList, list};
pub(crate) use idle::{await_turn, open_when_idle};
pub(crate) use install::nvrtc_libraries;
pub use lane::Lane;
pub use nvml::Nvml;
pub(crate) use nvrtc::{Nvrtc, Target};

use cudarc::driver::sys::CUresult;
use hetmr_schemas::device::Gpu;
use watchdog::ShortLaunches;

use super::Backend;
use crate::{Error, Opened, Placement, Threading, Workload};

impl Backend for Gpu {
    fn open(&self, workload: &dyn Workload, place: &Placement) -> Result<Opened, Error> {
        let mut opened = workload
            .open_cuda(self, place)
            .map_err(|error| match error {
                // Starting the agent again would not help.
                Error::Cuda(cause) if cause.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                    Error::Ineligible("it has too little free memory for this problem".into())
                }
                other => other,
            })?;
        if opened.threading == Threading::Together && watchdog::applies(self) {
            let wrap = |mapper| ShortLaunches::wrap(mapper, place.notices.clone());
            opened.mappers = opened.mappers.into_iter().map(wrap).collect();
        }
        Ok(opened)
    }

    /// Two streams, so that the next launch is queued while the last one drains.
    fn slots(&self) -> u32 {
        2
    }

    /// A program has the whole card.
    fn slots_for(&self, _: u32) -> u32 {
        self.slots()
    }

    /// One launch spreads over the whole card, so each stream takes whole leases.
    fn splits_leases(&self) -> bool {
        false
    }

    fn variables(&self) -> Vec<(&'static str, String)> {
        vec![("CUDA_VISIBLE_DEVICES", self.uuid.clone())]
    }
}

/// Whether machine code for the compute capability `built` runs on `card`. It does on later cards of
/// its own major version, except that Tegra chips share theirs with no other.
fn is_compatible(built: [u32; 2], card: [u32; 2]) -> bool {
    const TEGRA: [[u32; 2]; 5] = [[6, 2], [7, 2], [8, 7], [10, 1], [11, 0]];
    let is_apart = TEGRA.contains(&built) || TEGRA.contains(&card);
    built == card || (built[0] == card[0] && built[1] < card[1] && !is_apart)
}

/// The driver's name and words for an error.
pub(crate) fn describe(error: &cudarc::driver::DriverError) -> String {
    match error.error_string() {
        Ok(words) => format!("{} ({:?})", words.to_string_lossy(), error.0),
        Err(_) => format!("{:?}", error.0),
    }
}
