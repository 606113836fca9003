//! Nodes, as far as one machine and its loopback can show them. `tests/cluster` has the rest.

mod files;
pub mod fixtures;
mod gpus;
pub mod join;
mod launch;
mod resources;
