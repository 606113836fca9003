//! The CUDA driver: finding GPUs, loading kernels, and waiting on streams; and NVRTC.

mod card;
mod discover;
mod idle;
mod install;
mod lane;
mod nvrtc;

pub(crate) use card::image;
pub use card::{Card, Image};
pub(crate) use discover::version;
pub use discover::{Census, census};
pub(crate) use idle::{await_turn, open_when_idle};
pub(crate) use install::nvrtc_libraries;
pub use lane::Lane;
pub(crate) use nvrtc::{Nvrtc, Target};

/// The driver's name and words for an error.
pub(crate) fn describe(error: &cudarc::driver::DriverError) -> String {
    match error.error_string() {
        Ok(words) => format!("{} ({:?})", words.to_string_lossy(), error.0),
        Err(_) => format!("{:?}", error.0),
    }
}
