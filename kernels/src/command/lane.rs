//! One lane of an agent: it takes a segment from its folders to its batch_output and its log.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use hetmr_schemas::batch::{BatchOutput, Failure, Log};

use super::capture::{Capture, LOG_BYTES_MAX, Lines, Printed};
use super::recipe::{self, Recipe, Task};
use super::room::Room;
use super::worker::{self, Worker};
use super::{Stop, once, outputs, verdict};
use crate::{Cancel, Error, Mapper};

pub(super) struct Lane {
    recipe: Arc<Recipe>,
    room: Room,
    capture: Capture,
    worker: Option<Worker>,
}

impl Lane {
    pub fn new(recipe: Arc<Recipe>, number: u32) -> Self {
        let result = match recipe.job.keys.persistent {
            true => Some(worker::RESULT),
            false => (!recipe.job.keys.work.reduce.is_empty()).then_some(once::RESULT),
        };
        Self {
            room: Room::new(&recipe, number),
            capture: Capture::new(recipe.mask.clone(), recipe.place.watcher.clone(), result),
            worker: None,
            recipe,
        }
    }

    fn attempt(
        &mut self,
        segment: u64,
        attempt: u32,
        cancel: &Cancel,
    ) -> Result<BatchOutput, Stop> {
        let Self {
            recipe,
            room,
            capture,
            worker,
        } = self;
        let (job, mask) = (&recipe.job, &recipe.mask);
        let (items, work) = (job.catalog.items_of(segment)?, &job.keys.work);
        cancel.check()?;
        room.tidy(recipe, worker.is_some())?;
        let task = Task {
            paths: room.lend(recipe, items.clone(), cancel)?,
            seed: recipe::seed(work.seed, segment),
            out: room.out.root(),
            segment,
            items,
        };
        recipe.make_output_folders(&task)?;
        capture.lines = Lines::default();
        if job.keys.persistent {
            Worker::run(worker, recipe, (room, &task), capture, cancel)?;
            recipe.tell(|| format!("answer: {}\n", String::from_utf8_lossy(&capture.lines.last)));
        } else {
            once::run(recipe, room, (&task, attempt), capture, cancel)?;
        }
        recipe.tell_of_dropped_results(&task, &capture.lines);
        let line = &capture.lines.last;
        let mut batch_output = if work.reduce.is_empty() {
            BatchOutput::default()
        } else if line.is_empty() {
            let rule = "with `reduce`, its last line must be a JSON object";
            return Err(format!("it exited with status 0 and printed no result; {rule}").into());
        } else {
            verdict::read(line, &work.reduce, task.items.start, mask).inspect_err(|_| {
                // The rest of an answer that is not on one line would be taken for the next.
                if !(line.starts_with(b"{") && line.trim_ascii_end().ends_with(b"}")) {
                    *worker = None;
                }
            })?
        };
        if !room.out.is_untouched() {
            batch_output.outputs =
                outputs::send(task.out, segment, &*job.inputs.file_store, mask, cancel)?;
        }
        Ok(batch_output)
    }

    /// The log of an attempt that succeeded, if it printed more than its result.
    fn log(&self, segment: u64, attempt: u32, printed: Printed) -> Option<Log> {
        if printed.text.is_empty() {
            None
        } else if self.recipe.job.keys.persistent {
            self.workers_log(printed.text)
        } else {
            let is_result_alone = self.capture.lines.count == 1 && printed.last_words.is_empty();
            (!is_result_alone).then(|| self.segments_log(segment, attempt, printed.text))
        }
    }

    fn segments_log(&self, segment: u64, attempt: u32, mut text: String) -> Log {
        if attempt > 1 {
            let agent = &self.recipe.place.agent;
            text.insert_str(0, &format!("[hetmr: attempt {attempt}, on {agent}]\n"));
        }
        let name = format!("segment-{segment}.log");
        Log { name, text }
    }

    /// An agent's workers share a log, as a million segments must not leave a million files.
    fn workers_log(&self, mut text: String) -> Option<Log> {
        const NOTE: &str = "\n[hetmr: the rest is cut; a log holds 1 MiB]\n";
        let before = (self.recipe.logged_bytes).fetch_add(text.len(), Ordering::Relaxed);
        let room = (LOG_BYTES_MAX - 2 * NOTE.len()).checked_sub(before)?;
        if text.len() > room {
            text.truncate(text.ceil_char_boundary(room));
            text += NOTE;
        }
        let is_unfit = |letter: char| !letter.is_alphanumeric() && !"_-.".contains(letter);
        let name = format!(
            "worker-{}.log",
            self.recipe.place.agent.replace(is_unfit, "-")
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
        let outcome = self.attempt(segment, attempt, cancel);
        self.room.check_links(&self.recipe)?;
        let mut printed = self.capture.printed();
        match outcome {
            Ok(mut batch_output) => {
                batch_output
                    .logs
                    .extend(self.log(segment, attempt, printed));
                Ok(batch_output)
            }
            Err(Stop::Error(error)) => Err(error),
            Err(Stop::Failed(reason)) => {
                let reason = self.recipe.mask.text(reason);
                if !printed.text.is_empty() && !printed.text.ends_with('\n') {
                    printed.text.push('\n');
                }
                let text = format!("{}[hetmr: {reason}]\n", printed.text);
                Err(Error::Failed(Box::new(Failure {
                    log: Some(self.segments_log(segment, attempt, text)),
                    last_words: printed.last_words,
                    fatal: false,
                    reason,
                })))
            }
        }
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        if let Some(worker) = self.worker.take() {
            worker.dismiss(&mut self.capture);
        }
    }
}
