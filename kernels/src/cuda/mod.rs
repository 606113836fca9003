//! The CUDA driver: finding GPUs, loading shipped kernels, and waiting on streams.

mod card;
mod discover;
mod lane;

pub use card::{Card, Image};
pub use discover::{Census, census};
pub use lane::Lane;

/// The driver's name and words for an error.
pub(crate) fn describe(error: &cudarc::driver::DriverError) -> String {
    match error.error_string() {
        Ok(words) => format!("{} ({:?})", words.to_string_lossy(), error.0),
        Err(_) => format!("{:?}", error.0),
    }
}
