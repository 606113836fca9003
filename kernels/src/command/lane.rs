//! One lane of an agent: it takes a segment from its folders to its output and its log.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use hetmr_schemas::batch::{BatchOutput, Failure, Log};

use super::capture::{Capture, LINE_BYTES_MAX, LOG_BYTES_MAX, Lines, Printed};
use super::checkpoint::Checkpoint;
use super::invocation::{Invocation, Task};
use super::pipeline::Pipeline;
use super::workdir::Workdir;
use super::worker::{self, Worker};
use super::{Stop, once, outcome, outputs};
use crate::own::{Pending, Record, Records};
use crate::{Cancel, Error, Mapper, Stopwatch};

/// An answer must fit in one message to the engine.
const ANSWER_BYTES_MAX: usize = 15 << 20;

pub(super) struct Lane {
    invocation: Arc<Invocation>,
    workdir: Workdir,
    checkpoint: Checkpoint,
    capture: Capture,
    worker: Option<Worker>,
    pipeline: Pipeline,
    answered: VecDeque<EarlyAnswer>,
}

/// The worker's answer for a segment that has yet to be mapped.
struct EarlyAnswer {
    segment: u64,
    line: Vec<u8>,
    /// Its part of the burst's time.
    took: Duration,
}

impl Lane {
    pub fn new(invocation: Arc<Invocation>, number: u32) -> Self {
        let catalog = &invocation.definition.catalog;
        let result = match invocation.definition.keys.persistent {
            true => Some(worker::RESULT),
            false => (catalog.needs_records() || catalog.keeps_records).then_some(once::RESULT),
        };
        let workdir = Workdir::new(&invocation, number);
        let folder = workdir.out.root().with_file_name("checkpoint");
        Self {
            checkpoint: Checkpoint::new(&invocation, folder, &workdir.tracker),
            capture: Capture::new(invocation.mask.clone(), &invocation.place, result),
            workdir,
            worker: None,
            pipeline: Pipeline::default(),
            answered: VecDeque::new(),
            invocation,
        }
    }

    fn attempt(
        &mut self,
        segment: u64,
        attempt: u32,
        ahead: Option<EarlyAnswer>,
        cancel: &Cancel,
    ) -> Result<BatchOutput, Stop> {
        let (is_ahead, took) = (ahead.is_some(), ahead.as_ref().map(|it| it.took));
        let Self {
            invocation,
            workdir,
            checkpoint,
            capture,
            worker,
            pipeline,
            ..
        } = self;
        let (definition, mask) = (&invocation.definition, &invocation.mask);
        let (catalog, work) = (&definition.catalog, &definition.keys.work);
        let items = Pending::new(catalog.items_of(segment)?, &invocation.place.reused);
        cancel.check()?;
        if !is_ahead {
            workdir.reset(invocation, worker.is_some())?;
        }
        checkpoint.begin(segment, cancel)?;
        let paths = workdir.place_items(invocation, &items, cancel)?;
        let (task, clock) = (
            Task::new(
                catalog,
                segment,
                items,
                paths,
                [workdir.out.root(), &checkpoint.path],
            ),
            Stopwatch::start(),
        );
        invocation.make_output_folders(&task)?;
        capture.lines = Lines::default();
        if let Some(answer) = ahead {
            capture.lines.last = answer.line;
        } else if definition.keys.persistent {
            let has_started = worker.is_some();
            Worker::run(worker, invocation, (workdir, &task), capture, cancel)?;
            if has_started && task.paths.is_empty() && definition.keys.pipeline {
                pipeline.note_single(clock.elapsed(), worker.as_ref());
            }
            invocation
                .trace(|| format!("answer: {}\n", String::from_utf8_lossy(&capture.lines.last)));
        } else {
            once::run(invocation, workdir, (&task, attempt), capture, cancel)?;
        }
        invocation.warn_of_dropped_results(&task, &capture.lines);
        let (line, took) = (&capture.lines.last, took.unwrap_or(clock.elapsed()));
        let read = || outcome::read(line, catalog, &task.items, mask);
        let nothing = |records| (BatchOutput::default(), records);
        let (mut output, records) = if line.is_empty() && !work.reduce.is_empty() {
            let rule = "with `reduce`, its last line must be a JSON object";
            return Err(format!("it exited with status 0 and printed no result; {rule}").into());
        } else if line.is_empty() && catalog.keeps_records {
            nothing(Records::Whole(Record::new()))
        } else if catalog.needs_records() {
            read().inspect_err(|_| {
                // The rest of an answer that is not on one line would be taken for the next.
                if !matches!(line.trim_ascii_end(), [b'{', .., b'}'] | [b'[', .., b']']) {
                    *worker = None;
                }
            })?
        } else {
            // A later run may want to reduce it.
            (work.cache.then(read).and_then(Result::ok)).unwrap_or(nothing(Records::None))
        };
        if !is_ahead && !workdir.out.is_untouched() {
            output.outputs = outputs::send(
                task.out,
                segment,
                &*definition.inputs.file_store,
                mask,
                cancel,
            )?;
        }
        output.entries = catalog.entries(&task.items, records, &output.outputs, took);
        if line.len() > LINE_BYTES_MAX
            && output.listed_bytes() + output.value.size() > ANSWER_BYTES_MAX
        {
            let problem = "its answer takes more than 15 MiB to store; use a smaller `segment`";
            return Err(problem.to_owned().into());
        }
        Ok(output)
    }

    /// The worker's answers to `segments`, which it is sent all at once.
    fn ask_ahead(&mut self, segments: &[u64], cancel: &Cancel) -> Option<VecDeque<EarlyAnswer>> {
        self.check_folders(segments)?;
        let (invocation, worker) = (&self.invocation, self.worker.as_mut()?);
        let (catalog, mut requests) = (&invocation.definition.catalog, String::new());
        for &segment in segments {
            let items = Pending::new(catalog.items_of(segment).ok()?, &invocation.place.reused);
            let folders = [self.workdir.out.root(), &self.checkpoint.path];
            let task = Task::new(catalog, segment, items, Vec::new(), folders);
            requests += &worker::request(invocation, &task);
        }
        let (began, timeout) = (Instant::now(), invocation.timeout().map(|limit| limit.0));
        let requests = (requests.as_bytes(), segments.len());
        let Some(lines) = worker.burst(requests, timeout, &mut self.capture, cancel) else {
            (worker.process).stop(invocation.grace(), &mut self.capture);
            self.capture.close();
            self.worker = None;
            // A cancel is no fault of the worker's.
            if !cancel.is_set() {
                self.pipeline.turn_off();
                invocation.warn_of_repeated_requests();
            }
            return None;
        };
        self.pipeline.note_burst(segments.len(), began.elapsed());
        self.check_folders(segments)?;
        let took = began.elapsed() / segments.len() as u32;
        let answer = |(&segment, line)| EarlyAnswer {
            segment,
            line,
            took,
        };
        Some(segments.iter().zip(lines).map(answer).collect())
    }

    /// Takes the answer from a burst, if there is one and it is good. A bad one is asked for again by
    /// itself, so that its failure has its own output and cannot be another request's fault.
    fn compute(
        &mut self,
        segment: u64,
        attempt: u32,
        cancel: &Cancel,
    ) -> Result<BatchOutput, Stop> {
        match self.answered.pop_front().filter(|it| it.segment == segment) {
            None => self.answered.clear(),
            ahead => match self.attempt(segment, attempt, ahead, cancel) {
                Err(Stop::Failed(_)) => self.pipeline.turn_off(),
                outcome => return outcome,
            },
        }
        self.attempt(segment, attempt, None, cancel)
    }

    /// Requests that are sent together share the lane's folders, so they must leave those alone.
    fn check_folders(&mut self, segments: &[u64]) -> Option<()> {
        let are_unused = self.workdir.out.is_untouched() && self.checkpoint.is_unused_by(segments);
        if !are_unused {
            self.pipeline.turn_off();
        }
        are_unused.then_some(())
    }

    /// The log of an attempt that succeeded, if it printed more than its result.
    fn log(&self, segment: u64, attempt: u32, printed: Printed) -> Option<Log> {
        if printed.text.is_empty() {
            None
        } else if self.invocation.definition.keys.persistent {
            self.workers_log(printed.text)
        } else {
            let is_result_alone = self.capture.lines.count == 1
                && printed.stderr_tail.is_empty()
                && self.invocation.definition.catalog.needs_records();
            (!is_result_alone).then(|| self.segments_log(segment, attempt, printed.text))
        }
    }

    fn segments_log(&self, segment: u64, attempt: u32, mut text: String) -> Log {
        if attempt > 1 {
            let agent = &self.invocation.place.agent;
            text.insert_str(0, &format!("[hetmr: attempt {attempt}, on {agent}]\n"));
        }
        let name = format!("segment-{segment}.log");
        Log { name, text }
    }

    /// An agent's workers share a log, as a million segments must not leave a million files.
    fn workers_log(&self, mut text: String) -> Option<Log> {
        const NOTE: &str = "\n[hetmr: the rest is cut; a log holds 1 MiB]\n";
        let before = (self.invocation.logged_bytes).fetch_add(text.len(), Ordering::Relaxed);
        let room = (LOG_BYTES_MAX - 2 * NOTE.len()).checked_sub(before)?;
        if text.len() > room {
            text.truncate(text.ceil_char_boundary(room));
            text += NOTE;
        }
        let is_unsafe = |letter: char| !letter.is_alphanumeric() && !"_-.".contains(letter);
        let name = format!(
            "worker-{}.log",
            self.invocation.place.agent.replace(is_unsafe, "-")
        );
        Some(Log { name, text })
    }
}

impl Mapper for Lane {
    fn map(
        &mut self,
        segments: &[u64],
        attempt: u32,
        cancel: &Cancel,
    ) -> Result<BatchOutput, Error> {
        let &[segment] = segments else {
            return Err(Error::Unsupported(
                "a command takes one segment at a time".into(),
            ));
        };
        self.capture.live.begin(segment, attempt);
        let outcome = self.compute(segment, attempt, cancel);
        match &outcome {
            Ok(_) => self.capture.live.remove(None),
            Err(Stop::Failed(why) | Stop::OutOfStep(why)) => {
                (self.capture.live).remove(Some(&self.invocation.mask.text(why)))
            }
            Err(Stop::Error(_)) => self.capture.live.keep(),
        }
        self.checkpoint.end(outcome.is_ok());
        self.workdir.check_links(&self.invocation)?;
        let mut printed = self.capture.printed();
        let affects_earlier = matches!(outcome, Err(Stop::OutOfStep(_)));
        match outcome {
            Ok(mut output) => {
                output.logs.extend(self.log(segment, attempt, printed));
                Ok(output)
            }
            Err(Stop::Error(error)) => Err(error),
            Err(Stop::Failed(reason) | Stop::OutOfStep(reason)) => {
                let reason = self.invocation.mask.text(reason);
                if !printed.text.is_empty() && !printed.text.ends_with('\n') {
                    printed.text.push('\n');
                }
                let text = format!("{}[hetmr: {reason}]\n", printed.text);
                Err(Error::Failed(Box::new(Failure {
                    log: Some(self.segments_log(segment, attempt, text)),
                    stderr_tail: printed.stderr_tail,
                    fatal: false,
                    affects_earlier,
                    reason,
                })))
            }
        }
    }

    fn look_ahead(&self) -> usize {
        let is_ready = self.answered.is_empty() && self.worker.is_some();
        if is_ready {
            self.pipeline.requests()
        } else {
            1
        }
    }

    fn work_ahead(&mut self, segments: &[u64], cancel: &Cancel) -> usize {
        self.answered = self.ask_ahead(segments, cancel).unwrap_or_default();
        self.answered.len()
    }

    fn release(&mut self) {
        if let Some(worker) = self.worker.take() {
            worker.shut_down(&mut self.capture);
        }
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        self.release();
    }
}
