//! The processes that hetmr runs on each machine, and the connections between them. This crate is
//! internal to `hetmr`, and its interface may change in any release.

pub mod host;
pub mod machine;
pub mod process;
pub mod thread;
pub mod transfer;
pub mod transport;
mod waker;
pub mod worker;

pub use process::is_ignored;
pub use waker::Waker;

/// The version that the engine and its agents must share.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
