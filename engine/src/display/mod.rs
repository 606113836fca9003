//! What people read. Nothing here decides anything.

pub mod audit;
pub mod diff;
pub mod failure;
mod layout;
pub mod outline;
pub mod report;
pub mod summary;
mod terminal;

pub use terminal::Terminal;
