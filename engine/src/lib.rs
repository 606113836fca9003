//! The hetmr engine. The product is the `hetmr` command; this library is how it is put together,
//! and `docs/architecture.md` is its map.

mod bench;
mod cli;
mod dag;
mod driver;
mod error;
mod history;
mod journal;
mod launch;
mod plan;
mod render;
mod run_dir;
mod schedule;
mod sim;
mod store;

pub use cli::main;
use error::Error;
