//! The agent process of hetmr, and both ends of its channel.

mod agent;
mod bell;
pub mod channel;
pub mod crew;
mod depot;
pub mod files;
pub mod host;
mod job;
mod keeper;
pub mod machine;
pub mod net;
mod pool;
mod queue;
mod turns;
mod watchdog;

pub use agent::{Station, serve};
pub use bell::{Bell, is_ignored};
pub use pool::Pool;

/// The version that the engine and its agents must share.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
