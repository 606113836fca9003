//! The workloads of hetmr: segments in, value out. This is the only crate that touches CUDA or
//! OpenCL, and it knows no network.

pub mod backend;
pub mod bfs;
pub mod command;
mod context;
mod environment;
pub mod folders;
mod kernel;
pub mod nqueens;
pub mod own;
mod simd;
pub mod sleep;
mod stopwatch;
pub mod text;
pub mod verified;
mod workload;

pub use context::{FileStore, Folder, Inputs, Instructions, Placement, Updates, Watcher};
use hetmr_schemas::problem::Problem;
pub use stopwatch::Stopwatch;
pub use workload::{
    Analysis, Cancel, Diagnostic, Error, Mapper, Opened, Rows, Threading, Total, Workload,
};

/// The workload that computes `problem`. It may read `inputs`, and runs nothing.
pub fn workload(problem: &Problem, inputs: Inputs) -> Result<Box<dyn Workload>, Error> {
    match problem {
        Problem::Nqueens(keys) => Ok(Box::new(nqueens::Queens::new(*keys)?)),
        Problem::Bfs(keys) => Ok(Box::new(bfs::Distances::new(keys, &inputs)?)),
        Problem::Sleep(keys) => Ok(Box::new(*keys)),
        Problem::Command(keys) => Ok(Box::new(command::Program::new(keys, inputs)?)),
        Problem::Kernel(keys) => Ok(Box::new(kernel::UserKernel::new(keys, inputs)?)),
    }
}

/// What can be said of `problem` from its keys alone.
pub fn analyze(problem: &Problem) -> Analysis {
    match problem {
        Problem::Nqueens(keys) => nqueens::analyze(*keys),
        Problem::Bfs(keys) => bfs::analyze(keys),
        Problem::Sleep(_) => Analysis::of_count(sleep::CHECKSUM),
        Problem::Command(keys) => command::analyze(keys),
        Problem::Kernel(keys) => kernel::analyze(keys),
    }
}

/// Why `problem` could not even start at `place`, which is this machine with `env` added to the
/// environment. Asked of every stage before any work; `inputs` lacks what earlier stages will make.
pub fn start_error(
    problem: &Problem,
    inputs: &Inputs,
    place: &Placement,
    env: &std::collections::BTreeMap<String, String>,
) -> Option<String> {
    match problem {
        Problem::Command(keys) => command::start_error(keys, inputs, place, env),
        Problem::Kernel(keys) => {
            (kernel::try_out(keys, inputs, place, env).err()).map(|error| error.to_string())
        }
        _ => None,
    }
}
