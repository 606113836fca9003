//! One lane of an agent: it takes a segment from its folders to its output and its log.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use hetmr_schemas::batch::{BatchOutput, Failure, Log};

use super::capture::{Capture, LINE_BYTES_MAX, LOG_BYTES_MAX, Lines, Printed};
use super::checkpoint::Checkpoint;
use super::invocation::{Invocation, Task};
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
            invocation,
        }
    }

    fn attempt(
        &mut self,
        segment: u64,
        attempt: u32,
        cancel: &Cancel,
    ) -> Result<BatchOutput, Stop> {
        let Self {
            invocation,
            workdir,
            checkpoint,
            capture,
            worker,
        } = self;
        let (definition, mask) = (&invocation.definition, &invocation.mask);
        let (catalog, work) = (&definition.catalog, &definition.keys.work);
        let items = Pending::new(catalog.items_of(segment)?, &invocation.place.reused);
        cancel.check()?;
        workdir.reset(invocation, worker.is_some())?;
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
        if definition.keys.persistent {
            Worker::run(worker, invocation, (workdir, &task), capture, cancel)?;
            invocation
                .trace(|| format!("answer: {}\n", String::from_utf8_lossy(&capture.lines.last)));
        } else {
            once::run(invocation, workdir, (&task, attempt), capture, cancel)?;
        }
        invocation.warn_of_dropped_results(&task, &capture.lines);
        let (line, took) = (&capture.lines.last, clock.elapsed());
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
        if !workdir.out.is_untouched() {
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
        let outcome = self.attempt(segment, attempt, cancel);
        match &outcome {
            Ok(_) => self.capture.live.remove(None),
            Err(Stop::Failed(why)) => {
                (self.capture.live).remove(Some(&self.invocation.mask.text(why)))
            }
            Err(Stop::Error(_)) => self.capture.live.keep(),
        }
        self.checkpoint.end(outcome.is_ok());
        self.workdir.check_links(&self.invocation)?;
        let mut printed = self.capture.printed();
        match outcome {
            Ok(mut output) => {
                output.logs.extend(self.log(segment, attempt, printed));
                Ok(output)
            }
            Err(Stop::Error(error)) => Err(error),
            Err(Stop::Failed(reason)) => {
                let reason = self.invocation.mask.text(reason);
                if !printed.text.is_empty() && !printed.text.ends_with('\n') {
                    printed.text.push('\n');
                }
                let text = format!("{}[hetmr: {reason}]\n", printed.text);
                Err(Error::Failed(Box::new(Failure {
                    log: Some(self.segments_log(segment, attempt, text)),
                    stderr_tail: printed.stderr_tail,
                    fatal: false,
                    reason,
                })))
            }
        }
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
