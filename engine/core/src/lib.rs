//! The hetmr engine. Use it through the `hetmr` crate, which re-exports all of this and adds the
//! command line. `docs/architecture.md` is a map of the code.

#![cfg_attr(not(test), deny(clippy::print_stdout, clippy::print_stderr))]

mod api;
mod cache;
mod context;
mod dag;
pub mod devtools;
mod diff;
mod error;
pub mod format;
mod handle;
mod history;
mod inputs;
mod launch;
mod log;
mod plan;
mod run;
mod scheduler;
mod store;
mod verify;

pub use api::{Plan, RunOptions, StoredRun, TableOptions, agent, peek};
pub use context::{Command, Reply, Setup};
pub use diff::{DiffOptions, diff};
pub use error::{Error, Exit};
pub use handle::{Controller, Run};
pub use hetmr_kernels::bfs::fpga;
pub use hetmr_schemas::event::RunEvent;
pub use launch::{Machine, Machines, devices};
pub use plan::Overrides;
pub use plan::reference::markdown as key_reference;
pub use run::trial::{Trial, TryOptions};
pub use verify::{Recompute, ReproduceOptions, VerifyOptions, reproduce, verify};

/// The data that the library takes and gives. Later releases may add fields and variants.
pub mod schemas {
    pub use hetmr_schemas::{
        audit, dag, device, diff, event, journal, json_schema, partial, plan, reduce, run, span,
        summary, sweep,
    };
}

/// This build's version and commit.
pub const BUILD: &str = concat!(
    env!("CARGO_PKG_VERSION"),
    " (commit ",
    env!("HETMR_COMMIT"),
    ")"
);
