//! `--detach`: the run continues in a session of its own, once it is known to have begun well.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::display::output::print;
use crate::{Error, Exit};

/// Runs this command again as the engine, and waits until that prints its directory or ends.
pub fn start() -> Result<Exit, Error> {
    let mut words = Vec::from_iter(std::env::args_os().skip(1));
    // Only `-v` can come before the command.
    let command = words
        .iter()
        .position(|word| word == "run" || word == "resume");
    words.insert(command.map_or(0, |at| at + 1), "--detached".into());
    let mut engine = Command::new(std::env::current_exe()?);
    engine
        .args(words)
        .stdin(Stdio::null())
        .stdout(Stdio::piped());
    // SAFETY: `setsid` is a bare system call, which is safe between fork and exec.
    unsafe { engine.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    let (mut engine, mut dir) = (engine.spawn()?, String::new());
    if let Some(output) = engine.stdout.take() {
        BufReader::new(output).read_line(&mut dir)?;
    }
    if !dir.is_empty() {
        return print(&dir);
    }
    Ok(match engine.wait()?.code() {
        Some(2) => Exit::Refused,
        Some(4) => Exit::Stopped,
        _ => Exit::Failed,
    })
}

/// Tells the waiting command the run's directory, and prints to a file there from now on. Fails if
/// that command has been interrupted.
pub fn leave_terminal(dir: &Path, is_anonymous: bool) -> io::Result<()> {
    // What it prints names machines and paths.
    let log = match is_anonymous {
        true => "/dev/null".into(),
        false => dir.join("logs/console.log"),
    };
    let log = File::options().create(true).append(true).open(log)?;
    rustix::stdio::dup2_stderr(&log)?;
    let told = writeln!(io::stdout(), "{}", dir.display());
    rustix::stdio::dup2_stdout(&log)?;
    told
}
