//! Waits for work that a program has left in the background, so that no output is cut short.

use std::time::Duration;

use rustix::process::Pid;

use super::Stop;
use super::capture::Capture;
use super::invocation::{Invocation, Task};
use super::leftovers::{Helpers, is_busy, name, writer};
use super::process::{Pipe, Process, Sink};
use crate::{Cancel, Stopwatch};

const WAIT_MAX: Duration = Duration::from_secs(10);

/// The wait at the end of one attempt.
pub(super) struct Wait<'a> {
    pub invocation: &'a Invocation,
    pub task: &'a Task<'a>,
    pub cancel: &'a Cancel,
    /// How much of its `timeout` the attempt has used.
    pub spent: Duration,
}

impl Wait<'_> {
    /// Waits for all that a program which has exited left running.
    pub fn for_processes(&self, process: &mut Process, capture: &mut Capture) -> Result<(), Stop> {
        process.drain(capture);
        capture.lines.is_late = process.has_open_pipes();
        let is_done = |it: &Process| !it.has_open_pipes() && it.orphans().is_empty();
        if self.until(process, capture, is_done)? {
            return Ok(());
        }
        self.check_writers(process, "exited")?;
        let first = process.orphans().first().copied();
        let what = first.map_or("a process".into(), |pid| format!("`{}`", name(pid)));
        let text = format!(
            "segment {} left {what} running, which was killed {}; make the program wait for its \
             background jobs or stop them, and start a shared service in the node's `setup`",
            self.task.segment,
            self.deadline("exited")
        );
        self.warn(text, capture);
        Ok(())
    }

    /// Waits until a worker that has answered has closed its outputs, and until the processes that
    /// it started for this request have ended or are idle, as those of a pool are.
    pub fn for_worker(
        &self,
        process: &mut Process,
        helpers: &mut Helpers,
        has_outputs: bool,
        capture: &mut Capture,
    ) -> Result<(), Stop> {
        if !helpers.may_have_grown() && !has_outputs {
            return Ok(());
        }
        let busy = |pids: &[Pid]| {
            let mut new = pids[1..].iter().filter(|pid| !helpers.known.contains(pid));
            new.rfind(|&&pid| is_busy(pid)).copied()
        };
        let is_done = |it: &Process| {
            let pids = it.family();
            busy(&pids).is_none() && writer(&pids, self.task.out).is_none() && it.family() == pids
        };
        if !self.until(process, capture, is_done)? {
            self.check_writers(process, "answered")?;
            if let Some(pid) = busy(&process.family()) {
                let text = format!(
                    "`{}`, which a worker started for segment {}, was still running {}; outputs \
                     that it writes later may be lost, so the worker should wait for it",
                    name(pid),
                    self.task.segment,
                    self.deadline("answered")
                );
                self.warn(text, capture);
            }
        }
        helpers.known = process.family();
        Ok(())
    }

    /// The user is told of the first case, and the logs record each.
    fn warn(&self, text: String, capture: &mut Capture) {
        capture.take(Pipe::Err, format!("[hetmr: {text}]\n").as_bytes());
        let once = &self.invocation.definition.leftover_notice;
        (self.invocation).warn_once(once, &self.invocation.mask.text(text));
    }

    /// Whether `is_done` came to hold in time.
    fn until(
        &self,
        process: &mut Process,
        capture: &mut Capture,
        is_done: impl Fn(&Process) -> bool,
    ) -> Result<bool, Stop> {
        let clock = Stopwatch::start();
        while !is_done(process) {
            self.cancel.check()?;
            if clock.elapsed() >= self.limit() {
                return Ok(false);
            }
            process.pump(None, capture);
        }
        Ok(true)
    }

    fn limit(&self) -> Duration {
        let timeout = self.invocation.timeout();
        timeout.map_or(WAIT_MAX, |it| it.0.saturating_sub(self.spent).min(WAIT_MAX))
    }

    fn deadline(&self, event: &str) -> String {
        match self.limit() {
            WAIT_MAX => format!("{} s after the program {event}", WAIT_MAX.as_secs()),
            _ => "when the `timeout` ran out".into(),
        }
    }

    fn check_writers(&self, process: &Process, event: &str) -> Result<(), Stop> {
        let Some((pid, file)) = writer(&process.family(), self.task.out) else {
            return Ok(());
        };
        Err(Stop::Failed(format!(
            "`{}` still had the output `{}` open for writing {}; the program must close its \
             outputs, and wait for any process that writes one",
            name(pid),
            file.display(),
            self.deadline(event)
        )))
    }
}
