//! Starting agents, and finding out what each node has for them.

mod local;
mod select;
mod survey;

pub use local::{Launcher, Process};
pub use select::select;
pub use survey::scout;
