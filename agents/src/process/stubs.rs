//! Keeps CUDA's `stubs` folder from hiding the driver.
//!
//! That folder has a `libcuda.so` for linking, which cannot run anything, and cudarc asks for that
//! name before the driver's `libcuda.so.1`. The loader reads its path once, as a process starts. So an
//! agent starts without the folder, and puts it back for users' programs.

use std::env;
use std::process::Command;

const PATH: &str = "LD_LIBRARY_PATH";
const SAVED: &str = "HETMR_SAVED_LIBRARY_PATH";

pub(super) fn hide(agent: &mut Command) {
    let given = agent.get_envs().find(|(name, _)| *name == PATH);
    let Some(whole) = given.map_or_else(|| env::var_os(PATH), |(_, value)| value.map(Into::into))
    else {
        return;
    };
    let kept = env::split_paths(&whole).filter(|folder| !folder.ends_with("stubs"));
    if let Some(kept) = env::join_paths(kept).ok().filter(|kept| *kept != whole) {
        agent.env(PATH, kept).env(SAVED, whole);
    }
}

/// # Safety
///
/// The process must have one thread.
pub(crate) unsafe fn restore() {
    if let Some(whole) = env::var_os(SAVED) {
        // SAFETY: no other thread can be reading the environment.
        unsafe {
            env::set_var(PATH, whole);
            env::remove_var(SAVED);
        }
    }
}
