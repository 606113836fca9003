//! The workloads of hetmr: segments in, value out. This is the only crate that touches CUDA, and
//! it knows no network.

pub mod cuda;
pub mod nqueens;
pub mod sleep;
mod workload;

use hetmr_schemas::problem::Problem;
pub use workload::{Cancel, Error, Mapper, Opened, Workload};

/// The workload that computes `problem`.
pub fn workload(problem: &Problem) -> Result<Box<dyn Workload>, Error> {
    match problem {
        Problem::Nqueens(keys) => Ok(Box::new(nqueens::Queens::new(*keys)?)),
        Problem::Sleep(keys) => Ok(Box::new(*keys)),
    }
}
