//! Sends a persistent worker many short requests at once, so that it never waits for the next.
//!
//! Answers carry no name, and only their order says whose they are. So this is done only for a
//! worker that is seen to be one thread which blocks in a read between requests, and the answers
//! stand only once it is back in that read with exactly one for each request. After anything
//! unusual, the lane goes back to one request at a time, where the cause is found and reported.

use std::io::Write;
use std::time::Duration;

use super::capture::{Capture, Lines};
use super::process::unread;
use super::worker::{CANCEL_GRACE, Worker};
use crate::{Cancel, Stopwatch};

/// A worker qualifies after this many requests in a row, if they took at most this long on average.
const PROBATION: u32 = 32;
const REQUEST_MAX: Duration = Duration::from_millis(2);
/// A burst should take this long, and has at most this many requests.
const BURST: Duration = Duration::from_millis(8);
const REQUESTS_MAX: usize = 512;
/// A burst that has taken this long has met a long segment.
const BURST_MAX: Duration = Duration::from_secs(1);
/// Answers gather for this long, since waking for each would cost more than the request does.
const NAP: Duration = Duration::from_micros(200);

/// Whether, and how far, one lane sends requests ahead.
#[derive(Default)]
pub(super) struct Pipeline {
    /// Requests since it last sent ahead, and their time.
    singles: (u32, Duration),
    requests: usize,
    /// How often the worker has not qualified. Looking takes time, so each doubles the wait.
    refusals: u32,
    is_off: bool,
}

impl Pipeline {
    /// How many requests the next burst may have.
    pub fn requests(&self) -> usize {
        if self.is_off { 1 } else { self.requests.max(1) }
    }

    /// Takes note of a request that went by itself.
    pub fn note_single(&mut self, took: Duration, worker: Option<&Worker>) {
        self.singles = (self.singles.0 + 1, self.singles.1 + took);
        if self.singles.0 >= PROBATION << self.refusals.min(10) && !self.is_off {
            let (count, took) = std::mem::take(&mut self.singles);
            let is_fit = took / count <= REQUEST_MAX && worker.is_some_and(Worker::settles);
            self.refusals = if is_fit { 0 } else { self.refusals + 1 };
            self.size(is_fit, took / count);
        }
    }

    pub fn note_burst(&mut self, requests: usize, took: Duration) {
        let each = took / requests as u32;
        self.size(each <= REQUEST_MAX, each);
    }

    /// For the rest of the stage.
    pub fn turn_off(&mut self) {
        self.is_off = true;
    }

    fn size(&mut self, is_fit: bool, each: Duration) {
        let fitting = (BURST.div_duration_f64(each) as usize).min(REQUESTS_MAX);
        self.requests = if is_fit { fitting } else { 1 };
    }
}

impl Worker {
    /// Whether it is, or in a moment is, a lone thread that waits for a request.
    fn settles(&self) -> bool {
        let waits = |_| {
            self.process.awaits(&self.requests) || {
                std::thread::sleep(NAP);
                false
            }
        };
        self.process.is_lone_thread() && (0..3).any(waits)
    }

    /// Sends `count` lines, and gives their answers. Otherwise the worker must be ended, and not even
    /// its first answers can be kept: one may be missing among them.
    pub fn burst(
        &mut self,
        (mut requests, count): (&[u8], usize),
        timeout: Option<Duration>,
        capture: &mut Capture,
        cancel: &Cancel,
    ) -> Option<Vec<Vec<u8>>> {
        capture.lines = Lines::keeping_all();
        let (clock, mut answered) = (Stopwatch::start(), (0, Duration::ZERO));
        loop {
            // It has ended, or its pipe is full, and either will show.
            let sent = (&self.requests).write(requests).unwrap_or(0);
            requests = &requests[sent..];
            std::thread::sleep(NAP);
            // In this order, so that whatever it wrote before it began to wait is read below.
            let is_idle = requests.is_empty()
                && unread(&self.requests) == 0
                && self.process.awaits(&self.requests);
            self.process.drain(capture);
            let (lines, now) = (capture.lines.count as usize, clock.elapsed());
            if lines > count || is_idle {
                let is_sound =
                    lines == count && !capture.lines.is_open() && self.process.is_lone_thread();
                return std::mem::take(&mut capture.lines).all.filter(|_| is_sound);
            }
            let has_news = lines > answered.0;
            if has_news {
                answered = (lines, now);
            }
            // With nothing new, it waits for an answer without spinning.
            if (!has_news && now - answered.1 > BURST && self.process.pump(None, capture))
                || now > BURST_MAX
                || (cancel.is_set() && now > CANCEL_GRACE)
                || timeout.is_some_and(|limit| now - answered.1 > limit)
            {
                return None;
            }
        }
    }
}
