//! The agent process of hetmr, and both ends of its channel.

mod agent;
mod bell;
pub mod channel;
pub mod crew;
mod depot;
mod job;
mod keeper;
pub mod machine;
mod pool;
mod queue;
mod turns;

pub use agent::serve;
pub use bell::Bell;
pub use pool::Pool;

/// The version that the engine and its agents must share.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
