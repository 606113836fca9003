//! `on_end`: the user's program that is told how a run has ended.

use std::io::{self, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::display::output::{notice, say};
use crate::schemas::event::OnEnd;
use crate::{Error, Exit, StoredRun};

const TIME_MAX: Duration = Duration::from_secs(30);

/// Whatever it does, the run's exit code stays the same.
pub fn call(on_end: &OnEnd, run: &StoredRun) {
    if let [program, arguments @ ..] = &on_end.words[..] {
        let mut command = Command::new(program);
        let folder = Some(&*on_end.folder).filter(|it| it.is_dir());
        command
            .args(arguments)
            .current_dir(folder.unwrap_or(".".as_ref()));
        if let Err(error) = wait_for(command, run) {
            say(&notice(&format!("on_end: `{program}` {error}")));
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
    pub fn start(dir: &Path, on_end: &OnEnd) -> io::Result<Self> {
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("hetmr")
            .arg("on-end")
            .arg(std::path::absolute(dir)?);
        command.stdin(Stdio::piped()).stdout(Stdio::null());
        let standby = Self(command.process_group(0).spawn()?);
        // Not as arguments, which other users can read for as long as the run lasts.
        if let Some(mut input) = standby.0.stdin.as_ref() {
            serde_json::to_writer(&mut input, on_end)?;
        }
        Ok(standby)
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The work of a [`Standby`]. Its input ends when the engine does.
pub fn stand_by(dir: &Path) -> Result<Exit, Error> {
    let on_end = serde_json::from_reader(io::stdin()).map_err(io::Error::from)?;
    // The engine's lock goes a moment after its pipe.
    std::thread::sleep(Duration::from_millis(200));
    call(&on_end, &StoredRun::open(dir)?);
    Ok(Exit::Done)
}
