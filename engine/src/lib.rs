#![doc = include_str!("library.md")]

mod cli;
mod control;
mod display;
pub mod report;

pub use cli::main;
pub use hetmr_core::*;
