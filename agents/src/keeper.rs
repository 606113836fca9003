//! The parent of one agent, which sees to it that nothing outlives that agent.
//!
//! A user's command may ignore SIGTERM, fork twice or start a session of its own. The keeper is a
//! child subreaper with no other child, so whatever turns up beneath it is the agent's, and may be
//! killed. Its standard input is a pipe from the [`Crew`](crate::crew::Crew): a byte on it asks for
//! the agent's end, and the system closes it however the crew's process ends, by SIGKILL too.

use std::fs::{self, File};
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::path::Path;

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGKILL, SIGTERM, c_int, pid_t};

use crate::channel;

/// Forks, and returns only in the child, which is to be the agent. The pipe closes when both
/// processes have ended.
///
/// # Safety
///
/// The process must have one thread.
pub(crate) unsafe fn split(socket: &Path, scratch: &Path) -> io::Result<PipeReader> {
    let (lifeline, held) = io::pipe()?;
    let _ = held.into_raw_fd();
    let nothing = File::open("/dev/null")?;
    fs::create_dir(scratch)?;
    // SAFETY: all zeros is a valid `sigset_t`, each pointer is to a live one, the new descriptor
    // has no other owner, and a process with one thread may do anything after a fork.
    unsafe {
        let (mut watched, mut before) = std::mem::zeroed();
        libc::sigemptyset(&mut watched);
        for signal in [SIGCHLD, SIGTERM, SIGINT, SIGHUP] {
            libc::sigaddset(&mut watched, signal);
        }
        libc::sigprocmask(libc::SIG_BLOCK, &watched, &mut before);
        let signals = File::from_raw_fd(checked(libc::signalfd(-1, &watched, libc::SFD_CLOEXEC))?);
        adopt_orphans()?;
        let agent = checked(libc::fork())?;
        if agent != 0 {
            keep(agent, signals, socket, scratch);
        }
        libc::prctl(libc::PR_SET_PDEATHSIG, SIGKILL);
        libc::sigprocmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        checked(libc::dup2(nothing.as_raw_fd(), 0))?;
    }
    Ok(lifeline)
}

/// Makes this process the parent of any descendant that loses its own.
pub(crate) fn adopt_orphans() -> io::Result<()> {
    // SAFETY: this option takes a number and touches no memory.
    checked(unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) }).map(drop)
}

fn checked(outcome: c_int) -> io::Result<c_int> {
    match outcome {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(outcome),
    }
}

fn keep(agent: pid_t, mut signals: File, socket: &Path, scratch: &Path) -> ! {
    let mut sources = [0, signals.as_raw_fd()].map(|fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    });
    let status = 'watch: loop {
        // SAFETY: the pointer and the length are those of a live array.
        unsafe { libc::poll(sources.as_mut_ptr(), 2, -1) };
        if sources[0].revents != 0 {
            signal(agent, SIGKILL);
            sources[0].fd = -1;
        }
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        if sources[1].revents != 0 && signals.read_exact(&mut info).is_ok() {
            match c_int::from_ne_bytes([info[0], info[1], info[2], info[3]]) {
                SIGCHLD => {}
                other => signal(agent, other),
            }
        }
        while let Some((pid @ 1.., status)) = reap(libc::WNOHANG) {
            if pid == agent {
                break 'watch status;
            }
        }
    };
    kill_descendants();
    let _ = hetmr_kernels::command::remove(scratch);
    sources[0].fd = 0;
    // SAFETY: as above.
    unsafe { libc::poll(sources.as_mut_ptr(), 1, 0) };
    if sources[0].revents & libc::POLLHUP != 0 {
        channel::sweep(socket);
    }
    end_as(status)
}

/// Only a child is ever signalled, whose id cannot pass to another process before it is reaped.
fn signal(child: pid_t, signal: c_int) {
    // SAFETY: `kill` touches no memory.
    unsafe { libc::kill(child, signal) };
}

/// A child that has ended and its status; an id of 0 if none has; nothing if there is no child.
fn reap(options: c_int) -> Option<(pid_t, c_int)> {
    let mut status = 0;
    // SAFETY: the pointer is to a live integer.
    let pid = unsafe { libc::waitpid(-1, &mut status, options) };
    (pid >= 0).then_some((pid, status))
}

/// A generation at a time: the children of each that dies become this process's own.
pub(crate) fn kill_descendants() {
    while let Some((pid, _)) = reap(libc::WNOHANG) {
        if pid == 0 {
            let children = children();
            children.iter().for_each(|&child| signal(child, SIGKILL));
            // With /proc hidden, this can only wait for them.
            (0..children.len().max(1)).for_each(|_| _ = reap(0));
        }
    }
}

fn children() -> Vec<pid_t> {
    let children = hetmr_kernels::command::children(rustix::process::getpid());
    children.iter().map(|pid| pid.as_raw_pid()).collect()
}

/// Ends the way that the agent did, so that the crew can tell how.
fn end_as(status: c_int) -> ! {
    // SAFETY: all zeros is an empty `sigset_t`, and the pointer is to a live one.
    unsafe {
        if libc::WIFSIGNALED(status) {
            // The agent's core file is the one to keep.
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::signal(libc::WTERMSIG(status), libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
            libc::raise(libc::WTERMSIG(status));
        }
        libc::_exit(libc::WEXITSTATUS(status))
    }
}
