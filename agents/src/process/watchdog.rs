//! Cleans up when an agent and its supervisor are killed together, as by `pkill -9 hetmr`.

use std::io::{self, PipeReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

/// Starts a process that acts when `lifeline` closes. Normally the supervisor kills it first.
///
/// It is a shell, and gets its script from the environment, so that nothing which picks processes
/// by hetmr's name, arguments or executable picks it too.
pub(crate) fn start(lifeline: PipeReader, scratch: &Path) -> io::Result<()> {
    let path = std::env::var("PATH").unwrap_or_default();
    let mut shell = Command::new("/bin/sh");
    shell
        .args(["-c", r#"eval "$WATCHDOG""#])
        .env_clear()
        .env("WATCHDOG", include_str!("watchdog.sh"))
        .env("SCRATCH", scratch)
        .env("PATH", format!("/usr/bin:/bin:{path}"))
        .current_dir("/")
        .stdin(lifeline)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0);
    shell.spawn().map(drop)
}
