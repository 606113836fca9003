//! The agent process of hetmr, and both ends of its channel.

mod agent;
pub mod channel;
pub mod crew;
mod file_store;
pub mod files;
pub mod host;
mod job;
mod keeper;
pub mod machine;
pub mod net;
mod pool;
mod queue;
mod turns;
mod waker;
mod watchdog;

pub use agent::{Station, serve};
pub use pool::Pool;
pub use waker::{Waker, is_ignored};

/// The version that the engine and its agents must share.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
