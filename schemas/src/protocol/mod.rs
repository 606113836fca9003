//! Messages between hetmr's processes.

pub mod agent;
pub mod host;
