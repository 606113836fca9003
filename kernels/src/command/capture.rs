//! What a program prints, kept in bounded memory: its log, its end of standard error and its result line.

use std::sync::Arc;

use super::live_log::LiveLog;
use super::mask::Mask;
use super::process::{Pipe, Sink};
use crate::{Placement, Watcher};

/// The most that one log holds.
pub(super) const LOG_BYTES_MAX: usize = 1 << 20;
/// The most that a result line holds.
pub(super) const LINE_BYTES_MAX: usize = 1 << 20;
/// The same for an array with an answer for each item.
pub(super) const ARRAY_BYTES_MAX: usize = 12 << 20;
const HEAD_BYTES: usize = LOG_BYTES_MAX / 4;
/// The rest, less room for hetmr's own notes.
const TAIL_BYTES: usize = LOG_BYTES_MAX - HEAD_BYTES - (8 << 10);
const STDERR_TAIL_BYTES: usize = 2000;

pub(super) struct Capture {
    mask: Arc<Mask>,
    watcher: Option<Watcher>,
    /// The pipe that carries the result, if any does.
    result: Option<Pipe>,
    pub lines: Lines,
    pub live: LiveLog,
    /// What the mask holds back of standard output and of standard error.
    held: [Vec<u8>; 2],
    head: String,
    tail: String,
    printed_bytes: usize,
    errors: String,
}

/// The lines of a pipe that are not blank. Only the last is kept.
#[derive(Default)]
pub(super) struct Lines {
    /// How many have ended.
    pub count: u64,
    /// How many of those start as a JSON object does.
    pub objects: u64,
    /// The last of them, which is cut one byte beyond the limit.
    pub last: Vec<u8>,
    /// Set when the program has exited. Its result may still be passing through a filter such as
    /// `tee`, but other text from a background definition must not replace the result.
    pub is_late: bool,
    /// All of them, where that was asked for.
    pub all: Option<Vec<Vec<u8>>>,
    open: Vec<u8>,
}

/// What was printed during one attempt, with secrets masked.
pub(super) struct Printed {
    /// Both streams as they came, with the middle left out beyond the limit.
    pub text: String,
    /// The end of standard error.
    pub stderr_tail: String,
}

impl Capture {
    pub fn new(mask: Arc<Mask>, place: &Placement, result: Option<Pipe>) -> Self {
        Self {
            mask,
            watcher: place.watcher.clone(),
            live: LiveLog::new(place),
            result,
            lines: Lines::default(),
            held: Default::default(),
            head: String::new(),
            tail: String::new(),
            printed_bytes: 0,
            errors: String::new(),
        }
    }

    /// To be called when the process has ended.
    pub fn close(&mut self) {
        self.lines.end_line();
        self.release(Pipe::Out, &[], true);
        self.release(Pipe::Err, &[], true);
    }

    /// Takes what was printed since the last call.
    pub fn printed(&mut self) -> Printed {
        keep_end(&mut self.tail, TAIL_BYTES);
        let (mut text, tail) = (
            std::mem::take(&mut self.head),
            std::mem::take(&mut self.tail),
        );
        let cut_bytes = std::mem::take(&mut self.printed_bytes) - text.len() - tail.len();
        if cut_bytes > 0 {
            text += &format!("\n[hetmr: {cut_bytes} bytes are cut here; a log holds 1 MiB]\n");
        }
        Printed {
            text: text + &tail,
            stderr_tail: std::mem::take(&mut self.errors),
        }
    }

    fn release(&mut self, pipe: Pipe, bytes: &[u8], is_all: bool) {
        let held = &mut self.held[usize::from(pipe == Pipe::Err)];
        held.extend_from_slice(bytes);
        let text = self.mask.release(held, is_all);
        if let Some(watcher) = self.watcher.as_ref().filter(|_| !text.is_empty()) {
            watcher(&text);
        }
        self.live.push(&text);
        let room = HEAD_BYTES.saturating_sub(self.printed_bytes);
        let (head, tail) = text.split_at(text.ceil_char_boundary(room));
        self.printed_bytes += text.len();
        self.head += head;
        self.tail += tail;
        if self.tail.len() > 2 * TAIL_BYTES {
            keep_end(&mut self.tail, TAIL_BYTES);
        }
        if pipe == Pipe::Err {
            self.errors += &text;
            keep_end(&mut self.errors, STDERR_TAIL_BYTES);
        }
    }
}

impl Sink for Capture {
    fn take(&mut self, pipe: Pipe, bytes: &[u8]) {
        if self.result == Some(pipe) {
            self.lines.take(bytes);
        }
        if pipe != Pipe::Answers {
            self.release(pipe, bytes, false);
        }
    }

    fn tick(&mut self) {
        self.live.tick();
    }
}

impl Lines {
    pub fn keeping_all() -> Self {
        Self {
            all: Some(Vec::new()),
            ..Self::default()
        }
    }

    /// Whether a line has begun and not ended.
    pub fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Whether there are more than `count` lines, or an unfinished one.
    pub fn exceeds(&self, count: u64) -> bool {
        self.count > count || self.is_open()
    }

    /// A carriage return ends a line too, as progress bars leave one before the result.
    fn take(&mut self, bytes: &[u8]) {
        // A stray line in UTF-16 leaves a zero after its line feed.
        let is_blank = |byte: &&u8| byte.is_ascii_whitespace() || **byte == 0;
        for (at, mut part) in bytes.split(|byte| b"\r\n".contains(byte)).enumerate() {
            if at > 0 {
                self.end_line();
            }
            if self.open.is_empty() {
                part = &part[part.iter().take_while(is_blank).count()..];
            }
            let room = match self.open.first().or(part.first()) {
                Some(b'[') => ARRAY_BYTES_MAX + 1 - self.open.len(),
                _ => LINE_BYTES_MAX + 1 - self.open.len(),
            };
            self.open.extend_from_slice(&part[..part.len().min(room)]);
        }
    }

    fn end_line(&mut self) {
        if self.is_open() {
            self.count += 1;
            (self.all.iter_mut()).for_each(|all| all.push(self.open.clone()));
            self.objects += u64::from(self.open.starts_with(b"{\""));
            let is_result = |line: &[u8]| line.starts_with(b"{") || line.starts_with(b"[{");
            if !self.is_late || is_result(&self.open) || !is_result(&self.last) {
                std::mem::swap(&mut self.last, &mut self.open);
            }
            self.open.clear();
        }
    }
}

fn keep_end(text: &mut String, bytes: usize) {
    text.drain(..text.ceil_char_boundary(text.len().saturating_sub(bytes)));
}
