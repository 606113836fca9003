//! Sends what an attempt prints while it runs, so that it can be followed, and is there after a kill.
//!
//! It goes to files of its own in the run. They are removed when the attempt ends with an answer,
//! which brings the whole log. An attempt that ends within the first interval sends nothing.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use hetmr_schemas::batch::Log;
use hetmr_schemas::protocol::agent::Update;

use crate::{Placement, Updates};

const INTERVAL: Duration = Duration::from_millis(250);
/// The most that is sent in one interval, and about the most in one file. Two files are kept.
const PART_BYTES: usize = 512 << 10;

pub(super) struct LiveLog {
    updates: Option<Updates>,
    agent: String,
    /// None between attempts.
    attempt: Option<Attempt>,
    unsent: String,
}

struct Attempt {
    segment: u64,
    number: u32,
    sent: Instant,
    /// The files that are kept, the latest last.
    parts: Vec<String>,
    part_bytes: usize,
    is_cut: bool,
    /// Whether the unsent text has already waited an interval for the end of its line.
    has_waited: bool,
}

impl LiveLog {
    pub fn new(place: &Placement) -> Self {
        Self {
            updates: place.updates.clone(),
            agent: place.agent.clone(),
            attempt: None,
            unsent: String::new(),
        }
    }

    pub fn begin(&mut self, segment: u64, number: u32) {
        self.attempt = self.updates.is_some().then(|| Attempt {
            segment,
            number,
            sent: Instant::now(),
            parts: Vec::new(),
            part_bytes: 0,
            is_cut: false,
            has_waited: false,
        });
    }

    pub fn push(&mut self, text: &str) {
        if let Some(attempt) = &mut self.attempt {
            self.unsent += text;
            if self.unsent.len() > PART_BYTES {
                let start = self.unsent.len() - PART_BYTES / 2;
                self.unsent.drain(..self.unsent.ceil_char_boundary(start));
                attempt.is_cut = true;
            }
        }
    }

    /// Sends whole lines where it can, since an anonymous run looks for names in each piece.
    pub fn tick(&mut self) {
        let Some(attempt) = (self.attempt.as_mut()).filter(|it| it.sent.elapsed() >= INTERVAL)
        else {
            return;
        };
        let end = match self.unsent.rfind(['\n', '\r']) {
            Some(at) => at + 1,
            None if attempt.has_waited => self.unsent.len(),
            None => 0,
        };
        (attempt.sent, attempt.has_waited) = (Instant::now(), end < self.unsent.len());
        self.send(end);
    }

    /// Ends an attempt that has no answer, so its files stay.
    pub fn keep(&mut self) {
        if !self.unsent.is_empty() || self.has_sent() {
            self.note("the attempt was stopped");
        }
        self.attempt = None;
    }

    /// Ends an attempt that has an answer. Whoever follows it still gets its last lines.
    pub fn remove(&mut self, failure: Option<&str>) {
        match (self.has_sent(), failure) {
            (true, Some(reason)) => self.note(reason),
            (true, None) => self.send(self.unsent.len()),
            (false, _) => self.unsent.clear(),
        }
        if let (Some(attempt), Some(update)) = (self.attempt.take(), &self.updates) {
            (attempt.parts.into_iter()).for_each(|name| update(Update::RemoveLog(name)));
        }
    }

    fn has_sent(&self) -> bool {
        (self.attempt.as_ref()).is_some_and(|it| !it.parts.is_empty())
    }

    fn note(&mut self, text: &str) {
        let is_open = !self.unsent.is_empty() && !self.unsent.ends_with('\n');
        self.unsent += &format!("{}[hetmr: {text}]\n", if is_open { "\n" } else { "" });
        self.send(self.unsent.len());
    }

    fn send(&mut self, end: usize) {
        let (Some(attempt), Some(update), 1..) = (&mut self.attempt, &self.updates, end) else {
            return;
        };
        let mut text = String::new();
        if attempt.parts.is_empty() {
            text = format!("[hetmr: attempt {}, on {}]\n", attempt.number, self.agent);
        }
        if attempt.parts.is_empty() || attempt.part_bytes > PART_BYTES {
            let now = SystemTime::now().duration_since(UNIX_EPOCH);
            let (segment, time) = (attempt.segment, now.unwrap_or_default().as_micros());
            (attempt.parts).push(format!("segment-{segment}.partial-{time}.log"));
            attempt.part_bytes = 0;
        }
        if attempt.parts.len() > 2 {
            update(Update::RemoveLog(attempt.parts.remove(0)));
        }
        if std::mem::take(&mut attempt.is_cut) {
            text += "[hetmr: some output is left out here]\n";
        }
        text.extend(self.unsent.drain(..end));
        attempt.part_bytes += text.len();
        let name = attempt.parts.last().cloned().unwrap_or_default();
        update(Update::Log(Log { name, text }));
    }
}
