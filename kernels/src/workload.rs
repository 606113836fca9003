//! What the engine and the agents know of a workload.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hetmr_schemas::batch::{BatchOutput, Failure};
use hetmr_schemas::device::{Cpu, Device, Gpu, Kernel, Opencl};
use hetmr_schemas::partial::{Fields, Partial};
use hetmr_schemas::shape::Shape;
use serde_json::Value;

use crate::Placement;
use crate::own::Catalog;

/// A problem, ready to be cut, mapped and reduced.
pub trait Workload: Send + Sync {
    /// The cut into segments.
    fn shape(&self) -> Shape;

    /// What the user should know of how its inputs were read.
    fn notices(&self) -> Vec<String> {
        Vec::new()
    }

    /// Why its inputs may have been misread, and which key settles that. No new run starts on it.
    fn ambiguity(&self) -> Option<String> {
        None
    }

    /// Its items, if it is a user's own program or kernel.
    fn catalog(&self) -> Option<&Catalog> {
        None
    }

    /// What it has built from its inputs, if that saves agents work. They get it as the bundle
    /// [`hetmr_schemas::files::PREPARED`].
    fn prepared(&self) -> Option<Box<dyn Read + '_>> {
        None
    }

    /// The number of a segment's first item, and that item as results show it.
    fn first_item(&self, segment: u64) -> (u64, Value) {
        (self.catalog()).map_or((segment, segment.into()), |it| it.first_item(segment))
    }

    /// The segment that holds the item with this number.
    fn segment_of(&self, item: u64) -> Option<u64> {
        match self.catalog() {
            Some(catalog) => catalog.segment_of(item),
            None => (item < self.shape().segments).then_some(item),
        }
    }

    /// What each segment's time should be proportional to, if that is known.
    fn costs(&self) -> Result<Option<Vec<f32>>, Error> {
        Ok(None)
    }

    /// Opens it on a device of any kind, if it needs no code of its own for that.
    fn open_any(&self, _: &Device, _: &Placement) -> Result<Opened, Error> {
        Err(Error::Ineligible(
            "this problem does not support this kind of device".into(),
        ))
    }

    /// Opens it on CPU threads.
    fn open_cpu(&self, cpu: &Cpu, place: &Placement) -> Result<Opened, Error> {
        self.open_any(&Device::Cpu(cpu.clone()), place)
    }

    /// Opens it on an NVIDIA GPU.
    fn open_cuda(&self, gpu: &Gpu, place: &Placement) -> Result<Opened, Error> {
        self.open_any(&Device::Gpu(gpu.clone()), place)
    }

    /// Opens it on an OpenCL device.
    fn open_opencl(&self, device: &Opencl, place: &Placement) -> Result<Opened, Error> {
        self.open_any(&Device::Opencl(Box::new(device.clone())), place)
    }

    /// Turns what all segments have yielded into the result.
    fn finish(&self, total: &Total) -> Result<Fields, Error>;
}

/// What all segments of a stage have yielded. Any that failed permanently are missing from it.
pub struct Total<'a> {
    /// Their merged value.
    pub value: &'a Partial,
    /// The values that were kept one by one.
    pub rows: &'a dyn Rows,
    /// An empty folder. Files written here become outputs of the stage.
    pub outputs: &'a Path,
    /// Why each segment that failed permanently did so.
    pub failed: BTreeMap<u64, String>,
    /// For each point that `until` ended early, its first segment that was not needed.
    pub unneeded: BTreeSet<u64>,
    /// Whether segments are still to come.
    pub is_partial: bool,
}

impl<'a> Total<'a> {
    /// The total of a stage in which every segment was needed, and none failed.
    pub fn new(value: &'a Partial, rows: &'a dyn Rows, outputs: &'a Path) -> Self {
        Self {
            value,
            rows,
            outputs,
            failed: BTreeMap::new(),
            unneeded: BTreeSet::new(),
            is_partial: false,
        }
    }
}

/// Values that were kept one by one. There may be more than memory holds.
pub trait Rows {
    /// Calls `visit` with each item's number and value as JSON, in item order.
    fn each(
        &self,
        field: &str,
        visit: &mut dyn FnMut(u64, &str) -> std::io::Result<()>,
    ) -> std::io::Result<()>;
}

/// What can be said of a problem from its keys alone.
#[derive(Debug, Default)]
pub struct Analysis {
    /// The names of the result's fields.
    pub fields: Vec<String>,
    /// Those that are always whole numbers.
    pub counts: Vec<String>,
    /// What is wrong, or probably so.
    pub diagnostics: Vec<Diagnostic>,
    /// Each `{stages.NAME.FIELD}`: the key that has it, the stage, and the field or `outputs`.
    pub stage_fields: BTreeSet<(String, String, String)>,
    /// Each `{node.NAME}`: the key that has it, and the name.
    pub node_vars: BTreeSet<(String, String)>,
    /// Keys whose values may be meant as files, with those values.
    pub words: Vec<(String, String)>,
}

impl Analysis {
    pub(crate) fn of_count(field: &str) -> Self {
        Self {
            fields: vec![field.into()],
            counts: vec![field.into()],
            ..Self::default()
        }
    }
}

/// Something that is wrong with a problem's keys, or probably so.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Diagnostic {
    /// The key's path under the problem, such as `run.2`.
    pub key: String,
    /// What is wrong.
    pub problem: String,
    /// What would be right.
    pub remedy: String,
    /// True if the plan can run all the same.
    pub is_warning: bool,
}

/// A workload on one device.
pub struct Opened {
    /// Each gets a thread of its own. They are dropped when the stage ends.
    pub mappers: Vec<Box<dyn Mapper>>,
    /// How they share the device.
    pub threading: Threading,
    /// The most segments that [`Mapper::map`] takes at once.
    pub batch_max: usize,
    /// The code that runs.
    pub kernel: Kernel,
}

/// How a device's mappers share it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Threading {
    /// Each is a CPU thread or a CUDA stream. They take batches from one queue of leases, so the
    /// next lease starts while the last one drains. It suits short segments.
    Together,
    /// Each is a lane with leases of its own, so a long segment holds up no other. A lane's work is
    /// answered as it goes, and a late lease is recalled sooner than cancelled.
    Lanes,
}

/// Computes batches of segments, one batch at a time.
pub trait Mapper: Send {
    /// What `segments` yield, or [`Error::Cancelled`] soon after `cancel` is set. `attempt` counts
    /// from 1, and grows each time that they fail.
    fn map(
        &mut self,
        segments: &[u64],
        attempt: u32,
        cancel: &Cancel,
    ) -> Result<BatchOutput, Error>;

    /// How many segments it would like [`Self::work_ahead`] to be given now.
    fn look_ahead(&self) -> usize {
        1
    }

    /// Computes the first of `segments`, and says how many. They must then be mapped, in order.
    fn work_ahead(&mut self, _segments: &[u64], _: &Cancel) -> usize {
        0
    }

    /// Frees what it keeps from one batch to the next. More batches may still come.
    fn release(&mut self) {}
}

/// Asks running work to stop. Clones share one flag.
#[derive(Debug, Clone, Default)]
pub struct Cancel {
    flag: Arc<AtomicBool>,
    deadline: Option<std::time::Instant>,
}

impl Cancel {
    /// Sets the flag, which stays set.
    pub fn set(&self) {
        self.flag.store(true, Ordering::Relaxed);
    }

    /// Whether the flag is set.
    pub fn is_set(&self) -> bool {
        self.flag.load(Ordering::Relaxed)
            || self
                .deadline
                .is_some_and(|at| at <= std::time::Instant::now())
    }

    /// A clone that also counts as set from `deadline` on.
    pub(crate) fn or_at(&self, deadline: std::time::Instant) -> Self {
        Self {
            deadline: Some(deadline),
            ..self.clone()
        }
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
    /// An input or a key is invalid on any device; the text names the place.
    #[error("{0}")]
    Input(String),
    /// A key does not suit the inputs. Only the engine can tell where in the plan it stands.
    #[error("{problem}")]
    Key {
        /// Its path under the problem, such as `sources.2`.
        key: String,
        /// What is wrong.
        problem: String,
    },
    /// This device cannot take part, and trying again would not help; the text says why.
    #[error("{0}")]
    Ineligible(String),
    /// The batch failed, perhaps by its own fault. It is halved until the segment is found.
    #[error("{}", .0.reason)]
    Failed(Box<Failure>),
    /// A CUDA call failed.
    #[error("CUDA failed: {}", crate::backend::cuda::describe(.0))]
    Cuda(#[from] cudarc::driver::DriverError),
}
