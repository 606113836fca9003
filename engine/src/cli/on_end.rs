//! `on_end`: the user's program that is told how a run has ended.

use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::display::output::{notice, say};
use crate::{Error, Exit, StoredRun};

const TIME_MAX: Duration = Duration::from_secs(30);

/// Runs it, if the run's plan has one. Whatever it does, the run's exit code stays the same.
pub fn call(run: &StoredRun) {
    let words = run.plan().map(|plan| &plan.on_end[..]);
    if let Some([program, arguments @ ..]) = words {
        let mut command = Command::new(&program.0);
        command.args(arguments.iter().map(|word| &word.0));
        if let Err(error) = wait_for(command, run) {
            say(&notice(&format!("on_end: `{}` {error}", program.0)));
        }
    }
}

fn wait_for(mut command: Command, run: &StoredRun) -> io::Result<()> {
    let mut summary = run.summary().clone();
    summary.run_dir = std::path::absolute(run.path())?.display().to_string();
    // A file, since a pipe would fill if the program did not read it.
    let mut input = std::fs::File::from(memfd_create("summary", MemfdFlags::CLOEXEC)?);
    writeln!(input, "{}", serde_json::to_string(&summary)?)?;
    input.rewind()?;
    let folder = run
        .record()
        .legs
        .last()
        .map(|leg| Path::new(&leg.provenance.folder));
    command.current_dir(folder.filter(|it| it.is_dir()).unwrap_or(".".as_ref()));
    // Standard output is for the summary alone.
    command.stdin(input).stdout(io::stderr()).process_group(0);
    let not_started = |error| io::Error::other(format!("did not start: {error}"));
    let (mut child, began) = (command.spawn().map_err(not_started)?, Instant::now());
    while began.elapsed() < TIME_MAX {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(io::Error::other(format!("failed ({status})"))),
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
    kill_process_group(Pid::from_child(&child), Signal::KILL)?;
    Err(io::Error::other("was killed at its time limit of 30 s"))
}

/// A process that calls `on_end` if this one is killed. Dropping it dismisses it.
pub struct Standby(Child);

impl Standby {
    pub fn start(dir: &Path) -> io::Result<Self> {
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("hetmr")
            .arg("on-end")
            .arg(std::path::absolute(dir)?);
        command.stdin(Stdio::piped()).stdout(Stdio::null());
        command.process_group(0).spawn().map(Self)
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The work of a [`Standby`]. Its input ends when the engine does.
pub fn stand_by(dir: &Path) -> Result<Exit, Error> {
    io::stdin().read_to_end(&mut Vec::new())?;
    // The engine's lock goes a moment after its pipe.
    std::thread::sleep(Duration::from_millis(200));
    call(&StoredRun::open(dir)?);
    Ok(Exit::Done)
}
