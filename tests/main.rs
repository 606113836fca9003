//! End-to-end tests of the `hetmr` binary. Those that need a GPU are ignored unless asked for.

// Helpers of tests may panic as tests do.
#![allow(clippy::unwrap_used)]

mod agents;
mod audit;
mod bench;
mod bfs;
mod channel;
mod commands;
mod diff;
mod docs;
mod expect;
mod faults;
mod fuzz;
mod golden;
mod gpu;
mod inputs;
mod kernel;
mod library;
mod live;
mod logging;
mod nodes;
mod nqueens;
mod opencl;
mod own_work;
mod processes;
mod proxy;
mod report;
mod resume;
mod run;
mod sandbox;
mod soak;
mod stages;
mod terminal;
