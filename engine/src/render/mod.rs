//! What people read. Nothing here decides anything.

pub mod audit;
pub mod diff;
pub mod failure;
mod layout;
pub mod outline;
pub mod summary;
mod terminal;
pub mod words;

pub use terminal::Terminal;

use std::io::Write;

/// Writes a line to standard error. Nothing can be done if that is closed, so it is not an error.
pub fn say(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// Tells the user something that does not stop the command.
pub fn notice(text: &str) -> String {
    format!("notice: {}", words::printable_lines(text))
}
