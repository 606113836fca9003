//! A context on one GPU, and the shipped code that suits it.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaModule};
use cudarc::nvrtc::Ptx;
use hetmr_schemas::device::{Gpu, Kernel};
use hetmr_schemas::digest::sha256;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::problem::Problem;

use super::{Lane, is_compatible, list};
use crate::Error;

/// The files that `kernels/generate-ptx` makes from one `.cu` file.
pub struct Image {
    /// The kernel's name in records.
    pub name: &'static str,
    /// For Pascal and later. A cold driver takes about a second to compile it.
    pub ptx: &'static str,
    /// Machine code by compute capability, oldest first.
    pub cubins: &'static [([u32; 2], &'static [u8])],
}

impl Image {
    /// The newest cubin that runs on a card.
    pub(crate) fn cubin(&self, card: [u32; 2]) -> Option<([u32; 2], &'static [u8])> {
        let mut cubins = self.cubins.iter().copied();
        cubins.rfind(|&(built, _)| is_compatible(built, card))
    }
}

/// The [`Image`] called `$name`, from the files `images/$stem.*` beside the calling file.
macro_rules! image {
    ($name:literal, $stem:literal) => {
        $crate::backend::cuda::image!($name, $stem, 75 80 86 89 90 100 120)
    };
    ($name:literal, $stem:literal, $($target:literal)*) => {
        $crate::backend::cuda::Image {
            name: $name,
            ptx: include_str!(concat!("images/", $stem, ".ptx")),
            cubins: &[$((
                [$target / 10, $target % 10],
                include_bytes!(concat!("images/", $stem, ".sm_", $target, ".cubin")),
            )),*],
        }
    };
}
pub(crate) use image;

/// An open GPU.
pub struct Card {
    /// The driver's description.
    pub gpu: Gpu,
    /// Its primary context.
    pub context: Arc<CudaContext>,
}

impl Card {
    /// Opens the GPU that has `gpu`'s UUID, whatever its number is in this process.
    pub fn open(gpu: &Gpu) -> Result<Self, Error> {
        Self::find(|found| found.uuid == gpu.uuid)
    }

    /// Opens the first usable GPU.
    pub fn first() -> Result<Self, Error> {
        Self::find(|_| true)
    }

    fn find(wanted: impl FnMut(&Gpu) -> bool) -> Result<Self, Error> {
        let mut found = list();
        let Some(gpu) = found.gpus.into_iter().find(wanted) else {
            let reason = found.notices.pop();
            return Err(Error::Unsupported(
                reason.unwrap_or_else(|| "the GPU is no longer there".into()),
            ));
        };
        let context = CudaContext::new(gpu.index as usize)?;
        // SAFETY: a buffer is written only on the stream of the `Lane` that made it, and is
        // shared only after that stream was synchronised. The stop word is meant to race.
        unsafe { context.disable_event_tracking() };
        Ok(Self { gpu, context })
    }

    /// Loads the cubin for this card where one ships, and the PTX otherwise. Setting
    /// `CUDA_FORCE_PTX_JIT=1`, the driver's own switch, always takes the PTX.
    pub fn load(&self, image: &Image) -> Result<(Arc<CudaModule>, Kernel), Error> {
        let forced = std::env::var_os("CUDA_FORCE_PTX_JIT").is_some_and(|value| value == "1");
        let cubin = image.cubin(self.gpu.capability).filter(|_| !forced);
        let (code, bytes, target) = match cubin {
            Some(([major, minor], bytes)) => (
                Ptx::from_binary(bytes.to_vec()),
                bytes,
                format!("sm_{major}{minor}"),
            ),
            None => (Ptx::from_src(image.ptx), image.ptx.as_bytes(), "ptx".into()),
        };
        let kernel = Kernel {
            name: format!("{} {target}", image.name),
            sha256: Some(sha256(bytes)),
        };
        Ok((self.context.load_module(code)?, kernel))
    }

    /// Two streams, so that the next launch is queued while the last one drains.
    pub fn lanes(&self) -> Result<[Lane; 2], Error> {
        Ok([Lane::new(&self.context)?, Lane::new(&self.context)?])
    }
}

/// The variable that gives a context only one work queue for each stream of [`Card::lanes`], with
/// which it starts sooner. Several stages have more streams, and a command would inherit the limit.
pub fn work_queues(plan: &Plan) -> Option<(&'static str, &'static str)> {
    const NAME: &str = "CUDA_DEVICE_MAX_CONNECTIONS";
    let problems = Vec::from_iter(plan.stages().map(|stage| stage.problem));
    let fits = matches!(problems[..], [only] if !matches!(only, Problem::Command(_)));
    (fits && std::env::var_os(NAME).is_none()).then_some((NAME, "4"))
}
