//! Nodes, as far as one machine and its loopback can show them. `tests/cluster` has the rest.

mod files;
mod fixtures;
mod gpus;
mod join;
mod launch;
