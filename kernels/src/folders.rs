//! The user's folders, by the XDG rules. `var` gives a variable of the environment.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// For what can be made again.
pub fn cache(var: impl Fn(&'static str) -> Option<OsString>) -> Option<PathBuf> {
    under(var, "XDG_CACHE_HOME", ".cache")
}

/// For what must outlast a run's engine.
pub fn state(var: impl Fn(&'static str) -> Option<OsString>) -> Option<PathBuf> {
    under(var, "XDG_STATE_HOME", ".local/state")
}

/// `path`, with this machine's home folder for a leading `~`.
pub fn from_home(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// A path by which any process of this user reaches `file` while it is open here, wherever the file
/// or its folder is moved.
pub fn descriptor_path(file: &std::fs::File) -> std::io::Result<PathBuf> {
    let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
    // In a container, `/proc` may know this process by another id than its own.
    Ok(Path::new("/proc/self")
        .canonicalize()?
        .join(format!("fd/{descriptor}")))
}

fn under(
    var: impl Fn(&'static str) -> Option<OsString>,
    name: &'static str,
    usual: &str,
) -> Option<PathBuf> {
    let absolute = |name| {
        var(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let base = absolute(name).or_else(|| Some(absolute("HOME")?.join(usual)))?;
    Some(base.join("hetmr"))
}
