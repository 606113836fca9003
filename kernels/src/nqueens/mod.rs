//! Counting the ways to place N queens on an N by N board. `docs/nqueens.md` has the methods.

#[cfg(test)]
mod known;
pub mod rows;
pub mod split;

use std::sync::Arc;

use hetmr_schemas::batch::BatchOutput;
use hetmr_schemas::device::{Cpu, Gpu, Kernel};
use hetmr_schemas::partial::{Fields, Partial};
use hetmr_schemas::problem::{Method, Nqueens};
use hetmr_schemas::shape::Shape;

use crate::backend::cuda::{Card, open_when_idle};
use crate::{Cancel, Error, Mapper, Opened, Placement, Threading, Total, Workload};

pub(crate) const SOLUTIONS: &str = "solutions";

/// One thread's or one stream's means of counting.
pub trait Counter: Send {
    /// The sum of the values of `segments`, symmetry weights included.
    fn count(&mut self, segments: &[u64], cancel: &Cancel) -> Result<u128, Error>;
}

impl<C: Counter> Mapper for C {
    fn map(&mut self, segments: &[u64], _: u32, cancel: &Cancel) -> Result<BatchOutput, Error> {
        Ok(Partial::of_count(SOLUTIONS, self.count(segments, cancel)?).into())
    }
}

/// The `nqueens` workload.
pub enum Queens {
    /// By colour split.
    Split(Arc<split::Cut>),
    /// Row by row.
    Rows(Arc<rows::Cut>),
}

impl Queens {
    /// Cuts the board that `keys` describe.
    pub fn new(keys: Nqueens) -> Result<Self, Error> {
        if !(1..=Nqueens::SIZE_MAX).contains(&keys.size) {
            let (size, most) = (keys.size, Nqueens::SIZE_MAX);
            return Err(Error::Unsupported(format!(
                "a board of size {size} is outside 1 to {most}"
            )));
        }
        Ok(match keys.method {
            Method::Split => Self::Split(Arc::new(split::Cut::new(keys.size))),
            Method::Rows => Self::Rows(Arc::new(rows::Cut::new(keys.size))),
        })
    }
}

impl Workload for Queens {
    fn shape(&self) -> Shape {
        let (cut, segments) = match self {
            Self::Split(cut) => ("nqueens/split/1", cut.segments()),
            Self::Rows(cut) => ("nqueens/rows/1", cut.segments()),
        };
        Shape {
            cut: cut.into(),
            segments,
            block: 1,
            duplicates: true,
        }
    }

    fn open_cpu(&self, cpu: &Cpu, _: &Placement) -> Result<Opened, Error> {
        match self {
            Self::Split(cut) => {
                let path = split::cpu::Path::chosen()?;
                let kernel = cpu_kernel(format!("split {}", path.name()));
                let batch_max = split::cpu::CpuCounter::batch_max(cut);
                let counter = split::cpu::CpuCounter::new(Arc::clone(cut), path);
                Ok(opened(
                    vec![counter; cpu.threads as usize],
                    batch_max,
                    kernel,
                ))
            }
            Self::Rows(cut) => {
                let counter = |_| rows::CpuCounter::new(Arc::clone(cut));
                let kernel = cpu_kernel("rows scalar".into());
                Ok(opened((0..cpu.threads).map(counter), 1, kernel))
            }
        }
    }

    fn open_cuda(&self, gpu: &Gpu, _: &Placement) -> Result<Opened, Error> {
        match self {
            Self::Split(cut) => open_when_idle(|| {
                let (counters, kernel) = split::gpu::GpuCounter::open(cut, &Card::open(gpu)?)?;
                Ok(opened(counters, split::gpu::GpuCounter::BATCH_MAX, kernel))
            }),
            Self::Rows(cut) => open_when_idle(|| {
                let (counters, kernel) = rows::GpuCounter::open(cut, &Card::open(gpu)?)?;
                Ok(opened(counters, rows::GpuCounter::BATCH_MAX, kernel))
            }),
        }
    }

    fn finish(&self, total: &Total) -> Result<Fields, Error> {
        let solutions = serde_json::json!(total.value.count(SOLUTIONS));
        Ok(Fields::from([(SOLUTIONS.into(), solutions)]))
    }
}

fn opened<C: Counter + 'static>(
    counters: impl IntoIterator<Item = C>,
    batch_max: usize,
    kernel: Kernel,
) -> Opened {
    let mapper = |counter| Box::new(counter) as Box<dyn Mapper>;
    Opened {
        mappers: counters.into_iter().map(mapper).collect(),
        threading: Threading::Together,
        batch_max,
        kernel,
    }
}

fn cpu_kernel(name: String) -> Kernel {
    Kernel { name, sha256: None }
}
