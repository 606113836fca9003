//! The hetmr engine. The product is the `hetmr` command; this library is how it is put together,
//! and `docs/architecture.md` is its map.

mod cli;
mod dag;
mod devtools;
mod diff;
mod display;
mod error;
mod format;
mod history;
mod inputs;
mod launch;
mod plan;
mod run;
mod scheduler;
mod store;
mod verify;
mod voice;

pub use cli::main;
use error::Error;

/// This build's version and commit.
const BUILD: &str = concat!(
    env!("CARGO_PKG_VERSION"),
    " (commit ",
    env!("HETMR_COMMIT"),
    ")"
);
