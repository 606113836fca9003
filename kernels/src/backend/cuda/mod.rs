//! The CUDA driver: finding GPUs, loading kernels, and waiting on streams; and NVRTC.

mod card;
mod discover;
mod idle;
mod install;
mod lane;
mod nvml;
mod nvrtc;

pub(crate) use card::image;
pub use card::{Card, Image};
pub(crate) use discover::version;
pub use discover::{GpuList, list};
pub(crate) use idle::{await_turn, open_when_idle};
pub(crate) use install::nvrtc_libraries;
pub use lane::Lane;
pub use nvml::Nvml;
pub(crate) use nvrtc::{Nvrtc, Target};

use hetmr_schemas::device::Gpu;

use super::Backend;
use crate::{Error, Opened, Placement, Workload};

impl Backend for Gpu {
    fn open(&self, workload: &dyn Workload, place: &Placement) -> Result<Opened, Error> {
        workload.open_cuda(self, place)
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

/// The driver's name and words for an error.
pub(crate) fn describe(error: &cudarc::driver::DriverError) -> String {
    match error.error_string() {
        Ok(words) => format!("{} ({:?})", words.to_string_lossy(), error.0),
        Err(_) => format!("{:?}", error.0),
    }
}
