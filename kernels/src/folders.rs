//! The user's folders, by the XDG rules. `var` gives a variable of the environment.

use std::ffi::OsString;
use std::path::PathBuf;

/// For what can be made again.
pub fn cache(var: impl Fn(&'static str) -> Option<OsString>) -> Option<PathBuf> {
    under(var, "XDG_CACHE_HOME", ".cache")
}

/// For what must outlast a run's engine.
pub fn state(var: impl Fn(&'static str) -> Option<OsString>) -> Option<PathBuf> {
    under(var, "XDG_STATE_HOME", ".local/state")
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
