//! The workloads of hetmr: segments in, value out. This is the only crate that touches CUDA, and
//! it knows no network.

pub mod bfs;
pub mod command;
pub mod cuda;
mod environment;
pub mod folders;
mod kernel;
pub mod nqueens;
pub mod own;
mod setting;
mod simd;
pub mod sleep;
mod stopwatch;
pub mod text;
pub mod verified;
mod workload;

use hetmr_schemas::problem::Problem;
pub use setting::{Depot, Folder, Inputs, Place, Watcher};
pub use stopwatch::Stopwatch;
pub use workload::{
    Cancel, Error, Finding, Mapper, Opened, Outlook, Rows, Threading, Total, Workload,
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
pub fn outlook(problem: &Problem) -> Outlook {
    match problem {
        Problem::Nqueens(_) => Outlook::of_count(nqueens::SOLUTIONS),
        Problem::Bfs(keys) => bfs::outlook(keys),
        Problem::Sleep(_) => Outlook::of_count(sleep::CHECKSUM),
        Problem::Command(keys) => command::outlook(keys),
        Problem::Kernel(keys) => kernel::outlook(keys),
    }
}

/// Why `problem` could not even start at `place`, which is this machine with `env` added to the
/// environment. Asked of every stage before any work; `inputs` lacks what earlier stages will make.
pub fn hindrance(
    problem: &Problem,
    inputs: &Inputs,
    place: &Place,
    env: &std::collections::BTreeMap<String, String>,
) -> Option<String> {
    match problem {
        Problem::Command(keys) => command::hindrance(keys, inputs, place, env),
        Problem::Kernel(keys) => {
            (kernel::try_out(keys, inputs, place, env).err()).map(|error| error.to_string())
        }
        _ => None,
    }
}
