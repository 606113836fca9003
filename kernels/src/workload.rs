//! What the engine and the agents know of a workload.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hetmr_schemas::device::{Device, Kernel};
use hetmr_schemas::partial::{Fields, Partial};
use hetmr_schemas::shape::Shape;

/// A problem, ready to be cut, mapped and reduced.
pub trait Workload: Send + Sync {
    /// The cut into segments.
    fn shape(&self) -> Shape;

    /// The names of the result's fields.
    fn fields(&self) -> Vec<String>;

    /// Loads code and allocates buffers on `device`, once for a whole run.
    fn open(&self, device: &Device) -> Result<Opened, Error>;

    /// Turns the merged value of all segments into the result.
    fn finish(&self, total: &Partial) -> Result<Fields, Error>;
}

/// A workload on one device.
pub struct Opened {
    /// Each gets a thread of its own: one a CPU thread, or one a CUDA stream. They take batches
    /// from the same queue of leases, so the next lease starts while the last one drains.
    pub mappers: Vec<Box<dyn Mapper>>,
    /// The most segments that [`Mapper::map`] takes at once.
    pub batch_max: usize,
    /// The code that runs.
    pub kernel: Kernel,
}

/// Computes batches of segments, one batch at a time.
pub trait Mapper: Send {
    /// The merged value of `segments`, or [`Error::Cancelled`] soon after `cancel` is set.
    fn map(&mut self, segments: &[u64], cancel: &Cancel) -> Result<Partial, Error>;
}

/// Asks running work to stop. Clones share one flag.
#[derive(Debug, Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Sets the flag, for good.
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether the flag is set.
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Fails with [`Error::Cancelled`] once the flag is set.
    pub fn check(&self) -> Result<(), Error> {
        if self.is_set() {
            return Err(Error::Cancelled);
        }
        Ok(())
    }
}

/// Why a workload gave no value.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The work was asked to stop.
    #[error("cancelled")]
    Cancelled,
    /// A segment's number lies beyond the cut.
    #[error("there is no segment {0}")]
    NoSuchSegment(u64),
    /// A counter would have wrapped.
    #[error("a counter overflowed, so the value was discarded")]
    Overflow,
    /// The problem or the device is beyond a limit; the text says which.
    #[error("{0}")]
    Unsupported(String),
    /// A CUDA call failed.
    #[error("CUDA failed: {}", crate::cuda::describe(.0))]
    Cuda(#[from] cudarc::driver::DriverError),
}
