//! A run's progress on standard error: bars on a terminal, plain lines anywhere else.

use std::path::PathBuf;

use hetmr_schemas::dag::Phase;
use hetmr_schemas::device::Device;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::failure;
use crate::format::{counted, percent, printable, time};
use crate::inputs::Project;
use crate::store::dir::RunDir;
use crate::store::{News, Stored};
use crate::voice::{notice, say};

const REDRAW_SECONDS: f64 = 0.1;
/// Plain lines come at twice the time of the last, within these gaps.
const LINE_GAP_SECONDS_MIN: f64 = 2.0;
const LINE_GAP_SECONDS_MAX: f64 = 300.0;
/// With no GPU, a run that has more than this left says so once it has been timed for a moment.
const LONG_SECONDS: f64 = 10.0;
const NAME_COLUMNS_MAX: usize = 24;

/// How many failed attempts are told of, and how many segments that have failed for good.
const FAILURES_MAX: u32 = 5;

pub struct Terminal {
    name: String,
    dir: PathBuf,
    /// The plan and its overrides, as arguments for a shell.
    plan: String,
    /// Each agent's name and device.
    agents: Vec<(String, String)>,
    failed_attempts: u32,
    given_up: u32,
    /// None where lines are printed instead.
    bars: Option<Bars>,
    due_seconds: f64,
    /// When the open stages should end, and whether they are the last.
    finish: Option<(f64, bool)>,
    owes_a_warning: bool,
}

struct Bars {
    all: MultiProgress,
    whole: ProgressBar,
    agents: Vec<ProgressBar>,
}

impl Terminal {
    pub fn new(project: &Project, dir: &RunDir) -> Self {
        let bars = (!ProgressDrawTarget::stderr().is_hidden()).then(|| {
            let all = MultiProgress::new();
            let whole = add_bar(&all, "green");
            Bars {
                all,
                whole,
                agents: Vec::new(),
            }
        });
        Self {
            due_seconds: if bars.is_some() {
                0.0
            } else {
                LINE_GAP_SECONDS_MIN
            },
            bars,
            finish: None,
            // Only the built-in workloads are known to be far quicker on a GPU.
            owes_a_warning: project
                .plan
                .stages()
                .all(|stage| stage.problem.work().is_none()),
            name: project.plan.name.clone(),
            dir: dir.path(),
            plan: project.arguments.clone(),
            agents: Vec::new(),
            failed_attempts: 0,
            given_up: 0,
        }
    }

    pub fn begin_stage(&mut self, stage: &str, segments: u64, done: u64) {
        let resumed = match done {
            0 => String::new(),
            _ => format!(", {done} of them done"),
        };
        let name = match stage {
            "" => self.name.clone(),
            _ => format!("{}, stage {stage}", self.name),
        };
        let (segments, dir) = (counted(segments, "segment"), self.dir.display());
        self.print(&printable(&format!(
            "{name}: {segments}{resumed}, in {dir}"
        )));
        self.finish = None;
    }

    /// Has the next failure told in full, however many there have been.
    pub fn insist(&mut self) {
        self.given_up = 0;
    }

    /// Shows at once what cannot wait for the next refresh.
    pub fn take(&mut self, news: &News, now: f64) {
        match news {
            News::Notice(text) => self.print(&notice(text)),
            News::Fault(fault) => {
                let upshot = if fault.restarted {
                    "is started again"
                } else {
                    "is set aside"
                };
                self.print(&notice(&format!(
                    "{} {upshot}: {}",
                    fault.agent, fault.reason
                )));
            }
            News::Stumbled(failed) => {
                self.failed_attempts += 1;
                if self.failed_attempts <= FAILURES_MAX {
                    self.print(&notice(&format!(
                        "{}; it will be tried again",
                        failure::headline(failed)
                    )));
                }
            }
            News::GaveUp(failed) => {
                self.given_up += 1;
                if self.given_up <= FAILURES_MAX {
                    self.print(&failure::report(failed, &self.dir, &self.plan));
                } else if self.given_up == FAILURES_MAX + 1 {
                    self.print(&notice(
                        "more segments have failed; `hetmr show` lists them",
                    ));
                }
            }
            News::Joined(agent) if self.agents.iter().all(|(name, _)| *name != agent.name) => {
                self.agents
                    .push((agent.name.clone(), agent.device.to_string()));
                self.owes_a_warning &= matches!(agent.device, Device::Cpu(_));
                match &mut self.bars {
                    Some(bars) => bars.agents.push(add_bar(&bars.all, "cyan")),
                    None => say(&printable(&format!("{}: {}", agent.name, agent.device))),
                }
            }
            &News::Forecast {
                finish_seconds,
                is_final,
                ..
            } => {
                self.finish = Some((finish_seconds, is_final));
                if now >= LINE_GAP_SECONDS_MIN
                    && finish_seconds - now > LONG_SECONDS
                    && std::mem::take(&mut self.owes_a_warning)
                {
                    let left = time(finish_seconds - now);
                    self.print(&notice(&format!(
                        "with no GPU this will take about {left} (an early estimate)"
                    )));
                }
            }
            _ => {}
        }
    }

    /// Redraws, if that is due. `standing` gives an agent's phase and the segments it has to go.
    pub fn refresh(
        &mut self,
        now: f64,
        run: &Stored,
        standing: impl Fn(&str) -> Option<(Phase, u64)>,
    ) {
        if now < self.due_seconds {
            return;
        }
        let (agents, (segments, done)) = (&self.agents, run.segments());
        let phases = agents.iter().filter_map(|(name, _)| standing(name));
        let phase = phases
            .map(|(phase, _)| phase)
            .max()
            .unwrap_or(Phase::Launch);
        let left = match self.finish {
            Some((finish, is_final)) => {
                let (left, then) = (
                    time((finish - now).ceil().max(1.0)),
                    if is_final { "" } else { ", and more stages" },
                );
                format!("about {left} left{then}")
            }
            None => "measuring".into(),
        };
        let Some(bars) = &self.bars else {
            self.due_seconds = now + now.clamp(LINE_GAP_SECONDS_MIN, LINE_GAP_SECONDS_MAX);
            return say(&format!(
                "{}: {phase}, {} done, {left}",
                time(now),
                percent(done, segments)
            ));
        };
        self.due_seconds = now + REDRAW_SECONDS;
        let columns = agents
            .iter()
            .map(|(name, _)| name.chars().count())
            .max()
            .unwrap_or(0);
        let columns = columns.clamp("all".len(), NAME_COLUMNS_MAX);
        let draw =
            |bar: &ProgressBar, name: &str, phase: String, done: u64, of: u64, note: &str| {
                bar.set_length(of.max(1));
                bar.set_position(done);
                bar.set_prefix(format!("{name:<columns$.columns$}  {phase:<6}"));
                bar.set_message(format!("{:>6}  {}", percent(done, of), printable(note)));
            };
        draw(&bars.whole, "all", phase.to_string(), done, segments, &left);
        for (bar, (name, device)) in bars.agents.iter().zip(agents) {
            let (own, standing) = (run.work_of(name).0, standing(name));
            let (phase, to_go) =
                standing.map_or(("out".into(), 0), |(phase, n)| (phase.to_string(), n));
            draw(bar, name, phase, own, own.saturating_add(to_go), device);
        }
    }

    /// Draws no more. The terminal's echo of Ctrl-C has moved the cursor, so a redraw would miss.
    pub fn freeze(&mut self) {
        self.due_seconds = f64::INFINITY;
        if let Some(bars) = self.bars.take() {
            bars.all.set_draw_target(ProgressDrawTarget::hidden());
            say("");
        }
    }

    /// Takes the bars away, to make room for the summary.
    pub fn clear(&mut self) {
        if let Some(bars) = self.bars.take() {
            (bars.agents.iter().chain([&bars.whole])).for_each(ProgressBar::finish_and_clear);
        }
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
