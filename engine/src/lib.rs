//! The hetmr engine. The product is the `hetmr` command; this library is how it is put together,
//! and `docs/architecture.md` is its map.

mod audit;
mod bench;
mod cli;
mod dag;
mod diff;
mod driver;
mod error;
mod history;
mod inputs;
mod journal;
mod launch;
mod plan;
mod project;
mod render;
mod report;
mod run_dir;
mod schedule;
mod sim;
mod store;
mod trial;
mod voice;
mod words;

pub use cli::main;
use error::Error;

/// This build's version and commit.
const BUILD: &str = concat!(
    env!("CARGO_PKG_VERSION"),
    " (commit ",
    env!("HETMR_COMMIT"),
    ")"
);
