//! A persistent program: one line in on standard input, one line back on a pipe of its own.

use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::time::Duration;

use hetmr_schemas::span::Span;
use serde_json::Value;

use super::background::Wait;
use super::capture::Capture;
use super::invocation::{Invocation, Task};
use super::leftovers::Helpers;
use super::process::{Activity, GRACE, Pipe, Process, unread};
use super::workdir::Workdir;
use super::{Stop, outcome};
use crate::{Cancel, Error, Stopwatch};

/// Where a worker's results come.
pub(super) const RESULT: Pipe = Pipe::Answers;
/// One digit, as some shells redirect to no more.
const RESULT_FD: RawFd = 3;
/// Numbered items are listed in a request only if a segment has at most this many.
const NUMBERS_LISTED_MAX: u64 = 100_000;
/// With a `timeout`, a worker may take this many times as long to start, and at least `START_MIN`.
const START_FACTOR: u32 = 10;
const START_MIN: Duration = Duration::from_secs(30);
/// How long a cancelled segment may take to end by itself, which saves loading a model again.
pub(super) const CANCEL_GRACE: Duration = Duration::from_millis(200);
/// How often a worker that has never answered is looked at.
const STALL_CHECK: Duration = Duration::from_secs(1);
/// The longest wait for a second line after an answer.
const CONFIRM_MAX: Duration = Duration::from_secs(30);
/// The longest sleep between looks during that wait.
const NAP_MAX: Duration = Duration::from_millis(10);
/// A quick worker is back in its read before a sleep would end.
const SPIN: Duration = Duration::from_micros(200);
/// How long a worker has to exit after the end of its input.
const EXIT_WAIT: Duration = Duration::from_secs(1);
const UNREQUESTED: &str = "it wrote an answer that was not asked for; it must write one line to \
                           HETMR_RESULT_FD for each that it reads, however many items that has";

pub(super) struct Worker {
    pub process: Process,
    helpers: Helpers,
    pub requests: PipeWriter,
    answers: u64,
    /// Whether it was seen waiting for a request, with one line written for each earlier one. Behind
    /// a wrapper that cannot be seen.
    is_in_step: bool,
}

impl Worker {
    /// Has the worker in `slot`, or a new one, answer `task`. The line is left in `capture`, and the
    /// slot is left empty if the worker is no longer fit for another.
    pub fn run(
        slot: &mut Option<Self>,
        invocation: &Invocation,
        (workdir, task): (&Workdir, &Task),
        capture: &mut Capture,
        cancel: &Cancel,
    ) -> Result<(), Stop> {
        let request = request(invocation, task);
        loop {
            let worker = match slot {
                Some(worker) => worker,
                None => slot.insert(Self::start(invocation, workdir, task)?),
            };
            invocation.trace(|| format!("request: {request}"));
            let was_in_step = worker.is_in_step || worker.answers == 0;
            let mut outcome = worker.exchange(request.as_bytes(), invocation, capture, cancel);
            if let Ok(Exchange::Answered(took)) = outcome {
                let confirmed = worker.confirm(took, task.items.count(), capture, cancel);
                outcome = confirmed.and(outcome);
            }
            if let Ok(Exchange::Answered(spent) | Exchange::AnsweredLast(spent)) = outcome {
                let wait = Wait {
                    invocation,
                    task,
                    cancel,
                    spent,
                };
                let (process, helpers) = (&mut worker.process, &mut worker.helpers);
                let has_outputs = !workdir.out.is_untouched();
                outcome = wait
                    .for_worker(process, helpers, has_outputs, capture)
                    .and(outcome);
                if capture.lines.exceeds(1) {
                    outcome = Ok(Exchange::Unrequested);
                }
            }
            let stop = match outcome {
                Ok(Exchange::Answered(_)) => return Ok(()),
                Ok(Exchange::AnsweredLast(_)) => Ok(()),
                Ok(Exchange::ExitedBetween) => {
                    *slot = None;
                    continue;
                }
                Ok(Exchange::Unrequested) if was_in_step => Err(Stop::Failed(UNREQUESTED.into())),
                Ok(Exchange::Unrequested) => Err(Stop::OutOfStep(UNREQUESTED.into())),
                Err(stop) => Err(stop),
            };
            worker.process.stop(invocation.grace(), capture);
            capture.close();
            *slot = None;
            return stop;
        }
    }

    /// Ends its input, and gives it a moment to exit.
    pub fn shut_down(self, capture: &mut Capture) {
        let Self {
            mut process,
            requests,
            ..
        } = self;
        drop(requests);
        process.wait_for_exit(EXIT_WAIT, capture);
        process.stop(GRACE, capture);
        capture.close();
    }

    fn start(invocation: &Invocation, workdir: &Workdir, task: &Task) -> Result<Self, Stop> {
        let no_pipe = |error| Error::Unsupported(format!("cannot make a pipe: {error}"));
        let (input, requests) = io::pipe().map_err(no_pipe)?;
        let (answers, output) = io::pipe().map_err(no_pipe)?;
        let variables = vec![("HETMR_RESULT_FD", RESULT_FD.to_string())];
        let mut command = invocation.command(task, &workdir.home, variables);
        rustix::io::ioctl_fionbio(&requests, true).map_err(|error| no_pipe(error.into()))?;
        let fd = output.as_raw_fd();
        // SAFETY: both descriptors stay open until the spawn is over, and the closure makes only
        // calls that are safe after a fork.
        unsafe {
            command.stdin(input).pre_exec(move || {
                if libc::dup2(fd, RESULT_FD) < 0 || libc::fcntl(RESULT_FD, libc::F_SETFD, 0) < 0 {
                    return Err(io::Error::last_os_error());
                }
                Ok(())
            });
        }
        let process = Process::spawn(&mut command, Some(answers.into()), &workdir.tracker)
            .map_err(|error| outcome::not_started(&command, &error))?;
        Ok(Self {
            process,
            helpers: Helpers::new(),
            requests,
            answers: 0,
            is_in_step: false,
        })
    }

    /// A second line would pass for the next segment's answer. So one that `took` so long, for this
    /// many `items`, stands only once the worker asks for more, or has had time for another line.
    fn confirm(
        &mut self,
        took: Duration,
        items: u64,
        capture: &mut Capture,
        cancel: &Cancel,
    ) -> Result<(), Stop> {
        // The commonest mistake is a line for each item, so that is waited for even behind a wrapper.
        let may_be_by_item = self.answers == 1 && items > 1;
        let limit = match self.is_in_step || self.answers == 1 {
            true => (2 * took + CANCEL_GRACE).min(CONFIRM_MAX),
            false => SPIN,
        };
        let clock = Stopwatch::start();
        loop {
            let (activity, waited) = (self.process.activity(&self.requests), clock.elapsed());
            self.is_in_step = activity == Activity::Reading;
            if self.process.has_unread_answers() || waited > SPIN {
                self.process.drain(capture);
            }
            let has_more = capture.lines.exceeds(1);
            let is_through = match may_be_by_item {
                true => self.is_in_step,
                false => activity != Activity::Working || cancel.is_set(),
            };
            if has_more || is_through || waited >= limit || self.process.has_exited() {
                return Ok(());
            } else if may_be_by_item {
                cancel.check()?;
            }
            match waited > SPIN {
                true => std::thread::sleep((waited / 8).min(NAP_MAX)),
                false => std::thread::yield_now(),
            }
        }
    }

    fn exchange(
        &mut self,
        request: &[u8],
        invocation: &Invocation,
        capture: &mut Capture,
        cancel: &Cancel,
    ) -> Result<Exchange, Stop> {
        if self.answers > 0 && self.process.has_unread_answers() {
            self.process.pump(None, capture);
            if capture.lines.exceeds(0) {
                return Ok(Exchange::Unrequested);
            }
        }
        let (mut sent, mut clock, mut cancelled) = (0, Stopwatch::start(), None);
        // Loading a model is no part of a segment: the clock starts when the first line is read.
        let (mut is_starting, mut looks) = (self.answers == 0, 1);
        loop {
            let mut feed = None;
            while sent < request.len() && feed.is_none() {
                match (&self.requests).write(&request[sent..]) {
                    Ok(count) => sent += count,
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                        feed = Some(self.requests.as_fd());
                    }
                    // It has ended, or closed its input, and that will show.
                    Err(_) => break,
                }
            }
            let has_exited = self.process.pump(feed, capture);
            if has_exited {
                self.process.drain(capture);
                capture.close();
            }
            // A stopwatch takes a long gap between two readings for a pause, so each turn reads it.
            let (read, spent) = (sent.saturating_sub(unread(&self.requests)), clock.elapsed());
            match (capture.lines.count, has_exited) {
                (0, false) => {}
                (0, true) if self.answers > 0 && read == 0 => return Ok(Exchange::ExitedBetween),
                (0, true) => {
                    let exit = self.process.end(capture);
                    let ending = exit.map_or_else(|it| it.to_string(), outcome::describe);
                    return Err(format!("before it answered, {ending}").into());
                }
                // Its line end may still be unread.
                (1, _) if read + 1 >= request.len() && !capture.lines.is_open() => {
                    self.answers += 1;
                    let took = if is_starting { Duration::ZERO } else { spent };
                    return Ok(match has_exited {
                        true => Exchange::AnsweredLast(took),
                        false => Exchange::Answered(took),
                    });
                }
                _ => return Ok(Exchange::Unrequested),
            }
            if is_starting && read > 0 {
                (is_starting, clock) = (false, Stopwatch::start());
            }
            if cancel.is_set()
                && cancelled.get_or_insert_with(Stopwatch::start).elapsed() > CANCEL_GRACE
            {
                return Err(Error::Cancelled.into());
            }
            if !(self.answers > 0 || is_starting) && clock.elapsed() > STALL_CHECK * looks {
                looks += 1;
                if self.process.awaits(&self.requests) {
                    invocation.warn_of_missing_answer();
                }
            }
            if let Some(limit) = invocation.timeout() {
                let start = Span(START_MIN.max(limit.0 * START_FACTOR));
                if is_starting && clock.elapsed() >= start.0 {
                    let rule = "a start may take 10 times `timeout`, and at least 30s";
                    return Err(
                        format!("it timed out, with no line read in {start}; {rule}").into(),
                    );
                } else if !is_starting && clock.elapsed() >= limit.0 {
                    return Err(outcome::timed_out(limit));
                }
            }
        }
    }
}

enum Exchange {
    /// This long after it had read the request.
    Answered(Duration),
    /// It answered, and ended.
    AnsweredLast(Duration),
    /// It ended between segments, as one does that limits its own leaks. No segment is to blame.
    ExitedBetween,
    /// It wrote a line too many.
    Unrequested,
}

pub(super) fn request(invocation: &Invocation, task: &Task) -> String {
    let (work, catalog) = (
        &invocation.definition.keys.work,
        &invocation.definition.catalog,
    );
    let labels = task.items.numbers().map(|it| catalog.item(it).label());
    let items: Value = if !task.paths.is_empty() {
        task.paths.as_slice().into()
    } else if work.has_points() {
        labels.take(1).collect()
    } else if work.each.is_some() || catalog.segment_size() <= NUMBERS_LISTED_MAX {
        labels.collect()
    } else {
        Value::Null
    };
    let fields = [
        ("segment", task.visible_segment(work).map(Value::from)),
        ("start", task.numbers.as_ref().map(|it| it.start.into())),
        ("end", task.numbers.as_ref().map(|it| it.end.into())),
        ("items", Some(items)),
        ("seed", task.seed(work).map(Value::from)),
        (
            "seeds",
            task.numbers.is_none().then(|| task.seeds.clone().into()),
        ),
        ("out", Some(task.out.to_string_lossy().into())),
    ];
    let fields = fields
        .into_iter()
        .filter_map(|(name, it)| Some((name, it?)));
    format!("{}\n", Value::from_iter(fields))
}
