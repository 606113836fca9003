//! The library's main types, as thin wrappers around the engine's own.

pub mod agent;
pub mod peek;
mod plan;
mod start;
mod stored;
mod table;

pub use plan::Plan;
pub use start::RunOptions;
pub use stored::StoredRun;
pub use table::TableOptions;
