//! A run's progress on standard error: bars on a terminal, plain lines anywhere else.

use std::io::IsTerminal;
use std::path::PathBuf;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::failure;
use super::output::{notice, print, say};
use crate::format::{abridged, counted, estimate, failed_segment, percent, printable, time};
use crate::schemas::device::Device;
use crate::{Progress, RunEvent};

/// Plain lines come at twice the time of the last, within these gaps.
const LINE_GAP_SECONDS_MIN: f64 = 2.0;
const LINE_GAP_SECONDS_MAX: f64 = 300.0;
/// With no GPU, a run that has more than this left says so once it has been timed for a moment.
const LONG_SECONDS: f64 = 10.0;
const NAME_COLUMNS_MAX: usize = 24;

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
    /// None where lines are printed instead.
    bars: Option<Bars>,
    next_line_seconds: f64,
    /// Whether a long run has yet to say that it has no GPU.
    may_warn: bool,
}

struct Bars {
    all: MultiProgress,
    whole: ProgressBar,
    agents: Vec<ProgressBar>,
}

impl Terminal {
    pub fn show(&mut self, event: RunEvent) {
        match event {
            RunEvent::Started {
                name,
                dir,
                arguments,
                is_built_in,
            } => {
                let bars = (!ProgressDrawTarget::stderr().is_hidden()).then(|| {
                    let all = MultiProgress::new();
                    let (whole, agents) = (add_bar(&all, "green"), Vec::new());
                    Bars { all, whole, agents }
                });
                *self = Self {
                    name,
                    dir,
                    arguments,
                    bars,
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
            RunEvent::AttemptFailed(failure) => {
                self.failed_attempts += 1;
                if self.failed_attempts <= FAILURES_MAX {
                    let failure = failed_segment(&failure);
                    self.notice(&format!("{failure}; it will be tried again"));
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
            RunEvent::Notice(text) => self.notice(&text),
            RunEvent::JoinCommand(it) => self.print(&it.text(std::io::stderr().is_terminal())),
            RunEvent::Output(text) => _ = print(&text),
            RunEvent::Log(line) => self.print(&printable(&line)),
            _ => {}
        }
    }

    fn draw(&mut self, progress: &Progress) {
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
            left += &printable(&format!(
                "; item {item} has run for {spent} on {}",
                long.agent
            ));
        }
        let Some(bars) = &mut self.bars else {
            if now >= self.next_line_seconds {
                self.next_line_seconds =
                    now + now.clamp(LINE_GAP_SECONDS_MIN, LINE_GAP_SECONDS_MAX);
                let (now, done) = (time(now), percent(done, segments));
                say(&format!("{now}: {phase}, {done} done, {left}"));
            }
            return;
        };
        (bars.agents).resize_with(progress.agents.len(), || add_bar(&bars.all, "cyan"));
        let names = progress.agents.iter().map(|it| it.name.chars().count());
        let columns = names.fold("all".len(), usize::max).min(NAME_COLUMNS_MAX);
        let draw =
            |bar: &ProgressBar, name: &str, phase: String, done: u64, of: u64, note: &str| {
                bar.set_length(of.max(1));
                bar.set_position(done);
                bar.set_prefix(format!("{name:<columns$.columns$}  {phase:<6}"));
                bar.set_message(format!("{:>6}  {}", percent(done, of), printable(note)));
            };
        draw(&bars.whole, "all", phase.to_string(), done, segments, &left);
        for (bar, agent) in bars.agents.iter().zip(&progress.agents) {
            let phase = agent.phase.map_or("out".into(), |it| it.to_string());
            let (done, device) = (agent.segments_done, agent.device.to_string());
            let of = done.saturating_add(agent.segments_left);
            draw(bar, &agent.name, phase, done, of, &device);
        }
    }

    /// Draws no more. The terminal's echo of Ctrl-C has moved the cursor, so a redraw would miss.
    pub fn freeze(&mut self) {
        self.next_line_seconds = f64::INFINITY;
        if let Some(bars) = self.bars.take() {
            bars.all.set_draw_target(ProgressDrawTarget::hidden());
            say("");
        }
    }

    /// Takes the bars away, to make room for the summary.
    fn clear(&mut self) {
        if let Some(bars) = self.bars.take() {
            (bars.agents.iter().chain([&bars.whole])).for_each(ProgressBar::finish_and_clear);
        }
    }

    fn notice(&self, text: &str) {
        self.print(&notice(text));
    }

    fn print(&self, line: &str) {
        match &self.bars {
            Some(bars) => bars.all.suspend(|| say(line)),
            None => say(line),
        }
    }
}

fn add_bar(all: &MultiProgress, colour: &str) -> ProgressBar {
    let plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let colour = if plain {
        String::new()
    } else {
        format!(".{colour}")
    };
    let style =
        ProgressStyle::with_template(&format!("{{prefix}}  {{bar:24{colour}}} {{wide_msg}}"));
    // Styled once it is added, so that standard error decides on colour, not standard output.
    let bar = all.add(ProgressBar::hidden());
    bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar
}
