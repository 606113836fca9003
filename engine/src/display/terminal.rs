//! A run's progress on standard error: bars on a terminal, plain lines anywhere else.

use std::io::IsTerminal;
use std::path::PathBuf;

use super::bars::Bars;
use super::output::{notice, print, say};
use super::{failure, summary};
use crate::RunEvent;
use crate::format::{abridged, counted, estimate, failed_segment, percent, printable, time};
use crate::schemas::device::Device;
use crate::schemas::event::{AgentProgress, Progress};

/// Plain lines come at twice the time of the last, within these gaps.
const LINE_GAP_SECONDS_MIN: f64 = 2.0;
const LINE_GAP_SECONDS_MAX: f64 = 300.0;
/// With no GPU, a run that has more than this left says so once it has been timed for a moment.
const LONG_SECONDS: f64 = 10.0;

/// How many failed attempts are shown, and how many segments that have failed after all retries.
const FAILURES_MAX: u32 = 5;

#[derive(Default)]
pub struct Terminal {
    name: String,
    dir: PathBuf,
    /// The plan and its overrides, as arguments for a shell.
    arguments: String,
    failed_attempts: u32,
    failed_segments: u32,
    may_draw: bool,
    /// Whether its lines list the running segments, and come at even gaps.
    is_watching: bool,
    /// None where lines are printed instead.
    bars: Option<Bars>,
    next_line_seconds: f64,
    /// Whether a long run has yet to say that it has no GPU.
    may_warn: bool,
}

impl Terminal {
    /// Unless it `may_draw`, it prints lines even on a terminal.
    pub fn new(may_draw: bool) -> Self {
        Self {
            may_draw,
            ..Self::default()
        }
    }

    /// For a run that is already under way.
    pub fn watching() -> Self {
        Self {
            bars: Bars::new(),
            is_watching: true,
            ..Self::default()
        }
    }

    pub fn show(&mut self, event: RunEvent) {
        match event {
            RunEvent::Started {
                name,
                dir,
                arguments,
                is_built_in,
            } => {
                let may_draw = self.may_draw;
                *self = Self {
                    name,
                    dir,
                    arguments,
                    may_draw,
                    bars: may_draw.then(Bars::new).flatten(),
                    next_line_seconds: LINE_GAP_SECONDS_MIN,
                    // Only the built-in workloads are known to be far quicker on a GPU.
                    may_warn: is_built_in,
                    ..Self::default()
                };
            }
            RunEvent::StageStarted {
                stage,
                segments,
                segments_done,
            } => {
                let mut line = self.name.clone();
                line.extend((!stage.is_empty()).then(|| format!(", stage {stage}")));
                line += &format!(": {}", counted(segments, "segment"));
                line.extend((segments_done > 0).then(|| format!(", {segments_done} of them done")));
                self.print(&printable(&format!("{line}, in {}", self.dir.display())));
            }
            RunEvent::AgentJoined { name, device } => {
                self.may_warn &= matches!(device, Device::Cpu(_));
                if self.bars.is_none() {
                    say(&printable(&format!("{name}: {device}")));
                }
            }
            RunEvent::AgentFailed(fault) => {
                let state = match fault.restarted {
                    true => "started again",
                    false => "disabled",
                };
                self.notice(&format!("{} is {state}: {}", fault.agent, fault.reason));
            }
            RunEvent::AttemptFailed { failure } => {
                self.failed_attempts += 1;
                if self.failed_attempts <= FAILURES_MAX {
                    let failure = failed_segment(&failure);
                    self.notice(&format!("{failure}; it will be retried"));
                }
            }
            RunEvent::SegmentFailed { failure, ends_run } => {
                self.failed_segments += 1;
                if self.failed_segments <= FAILURES_MAX || ends_run {
                    self.print(&failure::report(&failure, &self.dir, &self.arguments));
                } else if self.failed_segments == FAILURES_MAX + 1 {
                    self.notice("more segments have failed; `hetmr show` lists them");
                }
            }
            RunEvent::Progress(progress) => self.draw(&progress),
            RunEvent::Ended => self.clear(),
            RunEvent::Changed(change) => self.notice(&change.text),
            RunEvent::Notice { text } => self.notice(&text),
            RunEvent::JoinCommand {
                text,
                text_with_key,
            } => self.print(if std::io::stderr().is_terminal() {
                &text_with_key
            } else {
                &text
            }),
            RunEvent::Output { text } => _ = print(&text),
            RunEvent::Log { text } => self.print(&printable(&text)),
            _ => {}
        }
    }

    pub fn draw(&mut self, progress: &Progress) {
        let (now, phase) = (progress.seconds, progress.phase);
        let (done, segments) = (progress.segments_done, progress.segments);
        if let Some(left) = progress.left_seconds.filter(|&left| left > LONG_SECONDS)
            && now >= LINE_GAP_SECONDS_MIN
            && std::mem::take(&mut self.may_warn)
        {
            let left = time(left);
            self.notice(&format!(
                "with no GPU this will take about {left} (an early estimate)"
            ));
        }
        let mut left = (progress.left_seconds).map_or("measuring".into(), |left| {
            let whole = |seconds: f64| seconds.ceil().max(1.0);
            let range = progress.left_range_seconds.map(|range| range.map(whole));
            format!("{} left", estimate(whole(left), range))
        });
        if progress.left_seconds.is_some() && progress.has_more_stages {
            left += ", and more stages";
        }
        if let Some(long) = &progress.overdue {
            let (item, spent) = (abridged(&long.item), time(long.seconds));
            let agent = &long.agent;
            left = printable(&format!(
                "item {item} has run for {spent} on {agent}; {left}"
            ));
        }
        if let Some(bars) = &mut self.bars {
            return bars.draw(progress, &left);
        }
        let note = |it: &AgentProgress| Some(format!("; {} is {}", it.name, it.note.as_ref()?));
        left += &printable(&progress.agents.iter().find_map(note).unwrap_or_default());
        if now >= self.next_line_seconds {
            let gap = if self.is_watching { 0.0 } else { now };
            self.next_line_seconds = now + gap.clamp(LINE_GAP_SECONDS_MIN, LINE_GAP_SECONDS_MAX);
            let (now, done) = (time(now), percent(done, segments));
            say(&format!("{now}: {phase}, {done} done, {left}"));
            if self.is_watching && !progress.running.is_empty() {
                say(summary::running(&progress.running).trim_end());
            }
        }
    }

    /// Draws no more. The terminal's echo of Ctrl-C has moved the cursor, so a redraw would miss.
    pub fn freeze(&mut self) {
        self.next_line_seconds = f64::INFINITY;
        if let Some(bars) = self.bars.take() {
            bars.freeze();
            say("");
        }
    }

    /// Takes the bars away, to make room for the summary.
    pub fn clear(&mut self) {
        self.bars.take().into_iter().for_each(Bars::clear);
    }

    fn notice(&self, text: &str) {
        self.print(&notice(text));
    }

    fn print(&self, line: &str) {
        match &self.bars {
            Some(bars) => bars.suspend(|| say(line)),
            None => say(line),
        }
    }
}
