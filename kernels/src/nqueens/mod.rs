//! Counting the ways to place N queens on an N by N board. `docs/nqueens.md` has the methods.

mod colour;
#[cfg(test)]
mod known;
pub mod rows;
pub mod split;
pub mod torus;

use std::sync::Arc;

use colour::cpu::{Limits, Path};
use colour::gpu::Module;
use hetmr_schemas::batch::BatchOutput;
use hetmr_schemas::device::{Cpu, Gpu, Kernel, Opencl};
use hetmr_schemas::partial::{Fields, Partial};
use hetmr_schemas::problem::{Method, Nqueens};
use hetmr_schemas::shape::Shape;

use crate::backend::cuda::{Card, Image, open_when_idle};
use crate::backend::opencl::Context;
use crate::{
    Analysis, Cancel, Diagnostic, Error, Mapper, Opened, Placement, Threading, Total, Workload,
};

const SOLUTIONS: &str = "solutions";

/// From this size on, `split` runs long enough that `torus` is worth a notice.
const LONG_SIZE_MIN: u32 = 22;

/// What can be said of a board from its keys alone.
pub(crate) fn analyze(keys: Nqueens) -> Analysis {
    let mut analysis = Analysis::of_count(SOLUTIONS);
    if keys.method == Method::Torus && keys.size % 2 == 1 {
        analysis.diagnostics.push(Diagnostic {
            key: "method".into(),
            problem: format!("`torus` needs an even size, and this one is {}", keys.size),
            remedy: "use `method: split`".into(),
            is_warning: false,
        });
    }
    analysis
}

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
    /// By colour split, on a board whose opposite edges are joined.
    Torus(Arc<torus::Cut>),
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
        if let Some(diagnostic) = analyze(keys).diagnostics.pop() {
            return Err(Error::Key {
                key: diagnostic.key,
                problem: diagnostic.problem,
            });
        }
        Ok(match keys.method {
            Method::Split => Self::Split(Arc::new(split::Cut::new(keys.size))),
            Method::Torus => Self::Torus(Arc::new(torus::Cut::new(keys.size))),
            Method::Rows => Self::Rows(Arc::new(rows::Cut::new(keys.size))),
        })
    }
}

impl Workload for Queens {
    fn shape(&self) -> Shape {
        let (cut, segments) = match self {
            Self::Split(cut) => ("nqueens/split/1", cut.segments()),
            Self::Torus(cut) => ("nqueens/torus/1", cut.segments()),
            Self::Rows(cut) => ("nqueens/rows/1", cut.segments()),
        };
        Shape {
            cut: cut.into(),
            segments,
            block: 1,
            duplicates: true,
        }
    }

    fn notices(&self) -> Vec<String> {
        match self {
            Self::Split(cut) if cut.size() % 2 == 0 && cut.size() >= LONG_SIZE_MIN => {
                vec!["on an even board, `method: torus` is about twice as fast as `split`".into()]
            }
            _ => Vec::new(),
        }
    }

    fn open_cpu(&self, cpu: &Cpu, _: &Placement) -> Result<Opened, Error> {
        match self {
            Self::Split(cut) => on_threads("split", cut.size(), cpu, |path, limits| {
                split::cpu::CpuCounter::new(Arc::clone(cut), path, limits)
            }),
            Self::Torus(cut) => on_threads("torus", cut.size(), cpu, |path, limits| {
                torus::cpu::CpuCounter::new(Arc::clone(cut), path, limits)
            }),
            Self::Rows(cut) => {
                let counter = |_| rows::CpuCounter::new(Arc::clone(cut));
                let kernel = cpu_kernel("rows scalar".into());
                Ok(opened((0..cpu.threads).map(counter), 1, kernel))
            }
        }
    }

    fn open_cuda(&self, gpu: &Gpu, _: &Placement) -> Result<Opened, Error> {
        match self {
            Self::Split(cut) => {
                use split::gpu::{BATCH_MAX, GpuCounter, IMAGE};
                on_streams(&IMAGE, BATCH_MAX, gpu, |module| {
                    GpuCounter::open(cut, module)
                })
            }
            Self::Torus(cut) => {
                use torus::gpu::{BATCH_MAX, GpuCounter, IMAGE};
                on_streams(&IMAGE, BATCH_MAX, gpu, |module| {
                    GpuCounter::open(cut, module)
                })
            }
            Self::Rows(cut) => open_when_idle(|| {
                let (counters, kernel) = rows::GpuCounter::open(cut, &Card::open(gpu)?)?;
                Ok(opened(counters, rows::GpuCounter::BATCH_MAX, kernel))
            }),
        }
    }

    fn open_opencl(&self, device: &Opencl, _: &Placement) -> Result<Opened, Error> {
        let Self::Split(cut) = self else {
            let reason = "OpenCL devices count queens only by `method: split`";
            return Err(Error::Ineligible(reason.into()));
        };
        let (counters, kernel) = split::opencl::OpenclCounter::open(cut, &Context::open(device)?)?;
        Ok(opened(counters, split::opencl::BATCH_MAX, kernel))
    }

    fn finish(&self, total: &Total) -> Result<Fields, Error> {
        let solutions = serde_json::json!(total.value.count(SOLUTIONS));
        Ok(Fields::from([(SOLUTIONS.into(), solutions)]))
    }
}

/// Opens a method that counts by colour, for a board of `size` rows.
fn on_threads<C: Counter + Clone + 'static>(
    method: &str,
    size: u32,
    cpu: &Cpu,
    counter: impl FnOnce(Path, Limits) -> C,
) -> Result<Opened, Error> {
    let path = Path::chosen()?;
    let counters = vec![counter(path, Limits::fastest(size)); cpu.threads as usize];
    let kernel = cpu_kernel(format!("{method} {}", path.name()));
    Ok(opened(counters, colour::cpu::batch_max(size), kernel))
}

/// Opens a method that counts by colour.
fn on_streams<C: Counter + 'static>(
    image: &Image,
    batch_max: usize,
    gpu: &Gpu,
    counters: impl FnOnce(&Module) -> Result<Vec<C>, Error>,
) -> Result<Opened, Error> {
    open_when_idle(|| {
        let card = Card::open(gpu)?;
        let (module, kernel) = Module::load(&card, image)?;
        Ok(opened(counters(&module)?, batch_max, kernel))
    })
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
