//! End-to-end tests of the `hetmr` binary. Those that need a GPU are ignored unless asked for.

// Helpers of tests may panic as tests do.
#![allow(clippy::unwrap_used)]

mod agents;
mod audit;
mod bench;
mod channel;
mod commands;
mod diff;
mod faults;
mod golden;
mod gpu;
mod inputs;
mod kernel;
mod nodes;
mod own_work;
mod report;
mod resume;
mod run;
mod sandbox;
mod stages;
mod terminal;
