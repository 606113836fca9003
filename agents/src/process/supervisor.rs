//! The parent of one agent, which makes sure that nothing outlives that agent.
//!
//! A user's command may ignore SIGTERM, fork twice or start a session of its own. The supervisor is
//! a child subreaper with no other child, so whatever turns up beneath it is the agent's, and may
//! be killed. Its standard input is a pipe from the engine or host: a byte on it asks for the agent
//! to be killed, and so does its end, which comes however that process ends.

use std::fs::{self, File};
use std::io::{self, PipeReader};
use std::os::fd::IntoRawFd;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions, WaitStatus};
use rustix::stdio::{dup2_stdin, stdin};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR1};
use signal_hook::iterator::Signals;
use signal_hook::low_level::{emulate_default_handler, raise};

use crate::{thread, transport};

/// Forks, and returns only in the child, which is to be the agent. The pipe closes when both
/// processes have ended.
///
/// # Safety
///
/// The process must have one thread.
pub(crate) unsafe fn fork(socket: &Path, scratch: &Path) -> io::Result<PipeReader> {
    let (lifeline, held) = io::pipe()?;
    let _ = held.into_raw_fd();
    fs::create_dir(scratch)?;
    adopt_orphans()?;
    // SAFETY: a process with one thread may do anything after a fork.
    match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        pid => Pid::from_raw(pid).map_or(Ok(()), |agent| supervise(agent, socket, scratch))?,
    }
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    dup2_stdin(File::open("/dev/null")?)?;
    Ok(lifeline)
}

/// Makes this process the parent of any descendant that loses its own.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// Exits the way that the agent did, so that its parent can tell how. Returns only an error.
fn supervise(agent: Pid, socket: &Path, scratch: &Path) -> io::Result<()> {
    let status = wait_for(agent);
    kill_descendants();
    let _ = hetmr_kernels::command::remove(scratch);
    let mut pipe = [PollFd::from_borrowed_fd(stdin(), PollFlags::IN)];
    let _ = poll(&mut pipe, Some(&Timespec::default()));
    if pipe[0].revents().contains(PollFlags::HUP) {
        transport::remove_sockets(socket);
    }
    let status = status?;
    let signal = status.terminating_signal();
    if let Some(signal) = signal {
        // The agent's core file is the one to keep.
        let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
        let _ = emulate_default_handler(signal);
    }
    std::process::exit(status.exit_status().unwrap_or(128 + signal.unwrap_or(0)))
}

/// Only the thread that reaps the agent signals it, so its id cannot have passed to another process.
fn wait_for(agent: Pid) -> io::Result<WaitStatus> {
    let mut signals = Signals::new([SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGUSR1])?;
    thread::spawn("stdin", || {
        let _ = rustix::io::retry_on_intr(|| rustix::io::read(stdin(), &mut [0]));
        raise(SIGUSR1)
    })?;
    loop {
        while let Some((pid, status)) = process::wait(WaitOptions::NOHANG)? {
            if pid == agent {
                return Ok(status);
            }
        }
        for signal in signals.wait().filter(|&signal| signal != SIGCHLD) {
            let forwarded = Signal::from_named_raw(signal).filter(|&it| it != Signal::USR1);
            process::kill_process(agent, forwarded.unwrap_or(Signal::KILL))?;
        }
    }
}

/// A generation at a time: the children of each that dies become this process's own.
pub(crate) fn kill_descendants() {
    while let Ok(reaped) = process::wait(WaitOptions::NOHANG) {
        if reaped.is_none() {
            let children = hetmr_kernels::command::children(process::getpid());
            (children.iter()).for_each(|&child| _ = process::kill_process(child, Signal::KILL));
            // With /proc hidden, this can only wait for them.
            (0..children.len().max(1)).for_each(|_| _ = process::wait(WaitOptions::empty()));
        }
    }
}
