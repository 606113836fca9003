//! A bar for the run and one for each agent, as far as the terminal has room.

use std::collections::BTreeMap;

use console::Term;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::format::{abridged, clipped, counted, percent, printable, time};
use crate::schemas::event::{AgentProgress, AgentStatus, Progress, RunningSegment};

const NAME_COLUMNS_MAX: usize = 24;
const ITEM_COLUMNS_MAX: usize = 60;
/// Shorter segments would only flicker.
const NAMED_SECONDS_MIN: f64 = 1.0;
/// For the line above the bars, the run's own bar, the count of the hidden agents, and the cursor.
const OTHER_ROWS: usize = 4;

pub(super) struct Bars {
    all: MultiProgress,
    rows: Vec<ProgressBar>,
}

impl Bars {
    /// None unless standard error is a terminal.
    pub fn new() -> Option<Self> {
        (!ProgressDrawTarget::stderr().is_hidden()).then(|| Self {
            all: MultiProgress::new(),
            rows: Vec::new(),
        })
    }

    pub fn draw(&mut self, progress: &Progress, note: &str) {
        let (height, width) = Term::stderr().size();
        let mut running = BTreeMap::<_, Vec<_>>::new();
        for segment in &progress.running {
            running.entry(&*segment.agent).or_default().push(segment);
        }
        let room = usize::from(height).saturating_sub(OTHER_ROWS).max(1);
        let agents = choose(&progress.agents, &running, room);
        let hidden = progress.agents.len() - agents.len();
        let count = 1 + agents.len() + usize::from(hidden > 0);
        for row in self.rows.drain(count.min(self.rows.len())..) {
            self.all.remove(&row);
        }
        (self.rows).resize_with(count, || self.all.add(ProgressBar::hidden()));

        let names = agents.iter().map(|it| it.name.chars().count());
        let columns = names.fold("all".len(), usize::max);
        let columns = columns.min(NAME_COLUMNS_MAX).min(usize::from(width) / 3);
        // On a narrow terminal the words matter more than the bar.
        let bar = match usize::from(width).saturating_sub(columns + 56).min(24) {
            0..4 => None,
            length => Some(length),
        };
        let draw =
            |row: &ProgressBar, colour, [name, state, note]: [&str; 3], done: u64, of: u64| {
                set_style(row, bar, colour);
                row.set_length(of.max(1));
                row.set_position(done);
                row.set_prefix(format!(
                    "{:<columns$.columns$}  {state:<8}",
                    printable(name)
                ));
                row.set_message(format!("{:>6}  {}", percent(done, of), printable(note)));
            };
        let (done, phase) = (progress.segments_done, progress.phase.to_string());
        draw(
            &self.rows[0],
            ".green",
            ["all", &phase, note],
            done,
            progress.segments,
        );
        for (row, agent) in self.rows[1..].iter().zip(&agents) {
            let segments = running.get(&*agent.name).map_or(&[][..], Vec::as_slice);
            let words = [
                &*agent.name,
                &state(agent),
                &activity(agent, segments, width.into()),
            ];
            let done = agent.segments_done;
            draw(
                row,
                ".cyan",
                words,
                done,
                done.saturating_add(agent.segments_left),
            );
        }
        if let Some(row) = self.rows.last().filter(|_| hidden > 0) {
            set_style(row, None, "");
            row.set_prefix("…");
            row.set_message(format!("and {}", counted(hidden as u64, "more agent")));
        }
    }

    pub fn suspend(&self, print: impl FnOnce()) {
        self.all.suspend(print);
    }

    /// Leaves them as they are on the screen.
    pub fn freeze(self) {
        self.all.set_draw_target(ProgressDrawTarget::hidden());
    }

    pub fn clear(self) {
        self.rows
            .iter()
            .rev()
            .for_each(ProgressBar::finish_and_clear);
    }
}

/// Where not all fit: those that are not simply at work, and then those with the oldest segments.
fn choose<'a>(
    agents: &'a [AgentProgress],
    running: &BTreeMap<&str, Vec<&RunningSegment>>,
    room: usize,
) -> Vec<&'a AgentProgress> {
    let mut chosen = Vec::from_iter(agents.iter().enumerate());
    chosen.sort_by_key(|(_, agent)| {
        let oldest = running.get(&*agent.name).map_or(0.0, |it| it[0].seconds);
        (
            agent.status == AgentStatus::Active && agent.note.is_none(),
            -(oldest as i64),
        )
    });
    chosen.truncate(room);
    chosen.sort_by_key(|&(at, _)| at);
    chosen.into_iter().map(|(_, agent)| agent).collect()
}

fn state(agent: &AgentProgress) -> String {
    match (agent.status, agent.phase) {
        (AgentStatus::Active, Some(phase)) => phase.to_string(),
        (AgentStatus::Active | AgentStatus::Stopped, _) => "out".into(),
        (AgentStatus::Draining, _) => "draining".into(),
        (AgentStatus::Drained, _) => "drained".into(),
        (AgentStatus::Waiting, _) => "waiting".into(),
    }
}

fn activity(agent: &AgentProgress, segments: &[&RunningSegment], width: usize) -> String {
    if let Some(note) = &agent.note {
        return note.clone();
    }
    let device = &agent.device;
    let Some(oldest) = segments
        .first()
        .filter(|it| it.seconds >= NAMED_SECONDS_MIN)
    else {
        return match agent.status {
            AgentStatus::Waiting => format!("in use by others; {device}"),
            _ => device.to_string(),
        };
    };
    let item = match oldest.item.as_object() {
        Some(point) => {
            Vec::from_iter(point.iter().map(|(name, it)| format!("{name}={it}"))).join(" ")
        }
        None => format!("item {}", abridged(&oldest.item)),
    };
    let item = clipped(&item, ITEM_COLUMNS_MAX.min(width / 3));
    let more = match segments.len() {
        1 => String::new(),
        count => format!(" and {} more", count - 1),
    };
    let number =
        (oldest.item != oldest.item_number).then(|| format!(" (--item {})", oldest.item_number));
    format!(
        "{} on {item}{}{more}; {device}",
        time(oldest.seconds),
        number.unwrap_or_default()
    )
}

/// To be called once a row has been added, so that standard error decides on colour.
fn set_style(row: &ProgressBar, bar_columns: Option<usize>, colour: &str) {
    let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let colour = if is_plain { "" } else { colour };
    let bar = bar_columns.map_or(String::new(), |columns| {
        format!(" {{bar:{columns}{colour}}}")
    });
    let style = ProgressStyle::with_template(&format!("{{prefix}}{bar} {{wide_msg}}"));
    row.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
}
