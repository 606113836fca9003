//! Starting agents, and making sure that they and all that they started end.

mod agent_set;
mod executable;
pub(crate) mod stubs;
pub(crate) mod supervisor;
pub(crate) mod watchdog;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::process::{Child, ExitStatus};

pub use agent_set::{AgentEvent, AgentSet};
pub use executable::Executable;
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process_group, setrlimit};

/// How much of a process's output is quoted.
const HEAD_BYTES: u64 = 300;
const TAIL_BYTES: u64 = 600;

/// How a process ended, with an excerpt of its `output`: "ended (STATUS): EXCERPT".
pub fn describe_exit(status: ExitStatus, output: &File) -> String {
    match excerpt(output) {
        words if words.is_empty() => format!("ended ({status})"),
        words => format!("ended ({status}): {words}"),
    }
}

/// What a process has printed, on one line. Of long output it is the start as well as the end:
/// `mpirun` gives the cause first, and then a page of advice.
pub fn excerpt(output: &File) -> String {
    let words = |start: u64, end: u64| {
        let mut bytes = vec![0; (end - start) as usize];
        let read = output.read_at(&mut bytes, start).unwrap_or(0);
        let text = String::from_utf8_lossy(&bytes[..read]);
        let words = text.split_whitespace();
        Vec::from_iter(words.filter(|word| !word.starts_with("-----"))).join(" ")
    };
    let length = output.metadata().map_or(0, |metadata| metadata.len());
    if length <= HEAD_BYTES + TAIL_BYTES {
        return words(0, length);
    }
    let tail = words(length - TAIL_BYTES, length);
    format!("{} … {tail}", words(0, HEAD_BYTES))
}

/// Signals the process group that `child` leads, unless `child` has exited: its id could then be
/// another group's.
pub fn signal_group(child: &mut Child, signal: Signal) {
    if let Ok(None) = child.try_wait() {
        let _ = kill_process_group(Pid::from_child(child), signal);
    }
}

/// Whether this process was started with `signal` ignored, as under `nohup`.
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with a null new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Raises the limit on open files to at most 65,536, and returns it.
pub(crate) fn raise_file_limit() -> u64 {
    let limit = getrlimit(Resource::Nofile);
    let [current, maximum] = [limit.current, limit.maximum].map(|it| it.unwrap_or(u64::MAX));
    let raised = maximum.min(1 << 16).max(current);
    let wanted = Rlimit {
        current: Some(raised),
        ..limit
    };
    setrlimit(Resource::Nofile, wanted).map_or(current, |()| raised)
}
