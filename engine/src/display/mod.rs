//! What people read in a terminal. Nothing here decides anything.

pub mod audit;
mod bars;
pub mod devices;
pub mod diff;
mod failure;
pub mod layout;
pub mod outline;
pub mod output;
pub mod summary;
mod terminal;

pub use terminal::Terminal;
