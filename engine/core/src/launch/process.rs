//! A command such as `ssh` or `srun`, whose far end must not outlive this process for long.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use hetmr_agents::process::signal_group;
use hetmr_agents::transport::{PROCESS_ENDED, Stream};
use rustix::pipe::{PIPE_BUF, fcntl_setpipe_size};
use rustix::process::{Signal, setsid};

use super::bootstrap::LOGIN_TIMEOUT;

/// Acts when its input ends, which is when this process has been killed. It tells the far end, which
/// would otherwise take that for a dropped connection and keep working, and then ends the command.
const WATCHDOG: &str = r#"read -r _; printf "$1" & exec >&-; sleep 2; kill -s TERM -- "-$0""#;

/// Dropping this kills it.
pub(super) struct Process {
    child: Child,
    watchdog: Child,
    /// What it has written to standard error.
    pub errors: File,
}

impl Process {
    /// Starts `command` in a session of its own, where it can neither ask for a password nor get a
    /// Ctrl-C, and gives the stream to it. With `is_paced` it can read only 4,096 bytes at a time.
    pub fn spawn(
        mut command: Command,
        is_paced: bool,
        folder: &Path,
    ) -> io::Result<(Self, Stream)> {
        let (stream, to_child, [input, output]) = match is_paced {
            true => small_pipes()?,
            false => socket()?,
        };
        let errors = tempfile::tempfile_in(folder)?;
        command.env("SSH_ASKPASS_REQUIRE", "never");
        (command.stdin(input).stdout(output)).stderr(errors.try_clone()?);
        // SAFETY: the call is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
        let mut child = command
            .spawn()
            .map_err(|error| cannot_run(&command, &error))?;
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, &child.id().to_string(), PROCESS_ENDED])
            .stdin(Stdio::piped())
            .stdout(to_child)
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .inspect_err(|_| end(&mut child))?;
        let process = Self {
            child,
            watchdog,
            errors,
        };
        Ok((process, stream))
    }

    /// How it has ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        // A process that ignores SIGCHLD gets no status.
        self.child.try_wait().unwrap_or(Some(ExitStatus::default()))
    }

    pub fn terminate(&mut self) {
        signal_group(&mut self.child, Signal::TERM);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        end(&mut self.watchdog);
        end(&mut self.child);
    }
}

pub(super) fn cannot_run(command: &Command, error: &io::Error) -> io::Error {
    let program = command.get_program().to_string_lossy();
    io::Error::other(format!("cannot run `{program}`: {error}"))
}

/// Kills the group that `child` leads.
pub(super) fn end(child: &mut Child) {
    signal_group(child, Signal::KILL);
    let _ = child.wait();
}

/// The stream, another way to write to it, and the child's standard input and output.
type Ends = (Stream, OwnedFd, [OwnedFd; 2]);

fn socket() -> io::Result<Ends> {
    let (near, far) = UnixStream::pair()?;
    near.set_write_timeout(Some(LOGIN_TIMEOUT))?;
    let (spare, far) = (near.try_clone()?, [far.try_clone()?.into(), far.into()]);
    Ok((Stream::child(near), spare.into(), far))
}

fn small_pipes() -> io::Result<Ends> {
    let ((input, to_child), (from_child, output)) = (io::pipe()?, io::pipe()?);
    fcntl_setpipe_size(&to_child, PIPE_BUF)?;
    let spare = to_child.as_fd().try_clone_to_owned()?;
    let stream = Stream::pipes(from_child.into(), to_child.into());
    Ok((stream, spare, [input.into(), output.into()]))
}
