//! A row for each agent, across the time of a leg.
//!
//! Time is cut into columns of about a pixel. Each column shows the phase that filled most of it,
//! as high as the agent was busy, and equal neighbours are one shape. So the size of the page
//! depends on the number of rows, never on the number of leases.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::schemas::dag::Phase;
use crate::schemas::run::{AgentRun, LiveChange};

use super::html::{self, Html, extent, html, some};
use super::work::{Answer, Work};
use crate::format::{clipped, counted, time};

/// Over all legs.
const ROWS_MAX: usize = 1024;
const CELLS_MAX: usize = 128_000;
const COLUMNS_MAX: usize = 1000;
/// The steps in which a column's height is drawn.
const LEVELS: f64 = 10.0;
/// A lease that is narrower than this many columns is not told from the next.
const PARTED_COLUMNS_MIN: f64 = 5.0;
/// Beyond this many rows, they are drawn thin.
const ROOMY_ROWS_MAX: usize = 16;
const CHANGES_MAX: usize = 50;
const STAGES_MAX: usize = 32;
const PHASES: [(Phase, &str); 3] = [
    (Phase::Warmup, "warmup"),
    (Phase::Sample, "sample"),
    (Phase::Map, "map"),
];

pub fn section(legs: &[Work]) -> Html {
    let rows: Vec<_> = legs.iter().map(agents).collect();
    let rows_max = ROWS_MAX / legs.len().max(1);
    let shown: usize = rows.iter().map(|rows| rows.len().min(rows_max)).sum();
    let columns = (CELLS_MAX / shown.max(1)).min(COLUMNS_MAX);
    let keys = [
        ("launch", "start-up"),
        ("warmup", "warm-up"),
        ("sample", "samples"),
        ("map", "map"),
        ("idle", "idle"),
        ("fault", "fault"),
    ];
    let key = |(class, name)| html!("<li><i class='{}'></i>{}</li>", class, name);
    let mut body = Html::default();
    for (work, rows) in legs.iter().zip(rows).filter(|(_, rows)| !rows.is_empty()) {
        let class = if rows.len() > ROOMY_ROWS_MAX {
            "thin"
        } else {
            "roomy"
        };
        let (rows, rest) = some(&rows, rows_max, |agents| row(work, agents, columns));
        let title = Some(work.title("")).filter(|title| !title.is_empty());
        body += html!(
            "{}<div class='timeline {}'>{}{}{}{}{}</div>{}{}",
            title.map(|title| html!("<h3>{}</h3>", title)),
            class,
            stages(work),
            rows,
            solves(work, columns),
            change_marks(work, columns),
            axis(work.seconds),
            rest,
            change_list(work)
        );
    }
    if !body.is_empty() {
        body = html!(
            "<ul class='legend'>{}</ul>{}",
            Html::from_iter(keys.map(key)),
            body
        );
    }
    let note = "A bar's height shows how busy its agent was. Discarded work is drawn as idle time.";
    html::section("timeline", "Timeline", note, body)
}

/// Each agent's part in each stage, in the order of the plan's nodes.
fn agents<'a>(work: &Work<'a>) -> Vec<Vec<&'a AgentRun>> {
    let (mut places, mut rows) = (BTreeMap::new(), Vec::new());
    for agent in &work.leg.agents {
        let at = *places.entry(&agent.name).or_insert(rows.len());
        rows.resize_with(places.len(), Vec::new);
        rows[at].push(agent);
    }
    rows
}

/// How much of each column each phase filled, and where the wide leases ended.
struct Strip {
    filled: Vec<[f64; PHASES.len()]>,
    ends: Vec<bool>,
    seconds: f64,
}

impl Strip {
    fn column(&self, seconds: f64) -> f64 {
        extent(seconds, self.seconds) / 100.0 * self.filled.len() as f64
    }

    /// The lease took one lane, for as many times its `busy_seconds` as there are lanes.
    fn add(&mut self, answer: &Answer, lanes: f64) {
        let from = self.column(answer.at_seconds - answer.busy_seconds * lanes);
        let to = self.column(answer.at_seconds);
        let phase = PHASES.iter().position(|(phase, _)| *phase == answer.phase);
        for at in from as usize..(to.ceil() as usize).min(self.filled.len()) {
            let part = to.min(at as f64 + 1.0) - from.max(at as f64);
            self.filled[at][phase.unwrap_or(PHASES.len() - 1)] += part.max(0.0) / lanes;
        }
        if let Some(end) = self.ends.get_mut(to.round() as usize) {
            *end |= lanes == 1.0 && to - from >= PARTED_COLUMNS_MIN;
        }
    }

    fn draw(&self) -> Html {
        let look = |parts: &[f64; PHASES.len()]| {
            let most = (0..parts.len()).max_by(|&x, &y| parts[x].total_cmp(&parts[y]));
            let busy: f64 = parts.iter().sum();
            // However short, work that counted can be seen.
            let level = (busy * LEVELS).round().clamp(1.0, LEVELS) as usize;
            most.filter(|_| busy > 0.0).map(|phase| (phase, level))
        };
        let (mut paths, mut x) = (PHASES.map(|_| String::new()), 0);
        let looks: Vec<_> = self.filled.iter().map(look).collect();
        for alike in looks.chunk_by(|left, right| left == right) {
            if let Some((phase, level)) = alike[0] {
                let _ = write!(
                    paths[phase],
                    "M{x} {LEVELS}v-{level}h{}v{level}z",
                    alike.len()
                );
            }
            x += alike.len();
        }
        let shapes = (PHASES.iter().zip(paths)).map(|((_, class), steps)| path(class, steps));
        Html::from_iter(shapes.chain([marks("ends", &self.ends)]))
    }
}

/// `steps` are numbers and letters of this file's making, and may be longer than users' text may.
fn path(class: &str, steps: String) -> Html {
    match steps.is_empty() {
        true => Html::default(),
        false => html!(
            "<path class='{}' d='{}'/>",
            class,
            Html::from_template(steps)
        ),
    }
}

/// A line across the row at each marked column.
fn marks(class: &str, marked: &[bool]) -> Html {
    let marked = marked
        .iter()
        .enumerate()
        .filter(|(_, is_marked)| **is_marked);
    path(
        class,
        marked.map(|(x, _)| format!("M{x} 0v{LEVELS}")).collect(),
    )
}

fn marked(work: &Work, columns: usize, times: impl Iterator<Item = f64>) -> Vec<bool> {
    let mut marked = vec![false; columns + 1];
    for seconds in times {
        marked[(extent(seconds, work.seconds) / 100.0 * columns as f64).round() as usize] = true;
    }
    marked
}

fn chart(columns: usize, title: &str, shapes: Html) -> Html {
    html!(
        "<svg viewBox='0 0 {} {}' preserveAspectRatio='none' role='img'><title>{}</title>{}</svg>",
        columns,
        LEVELS,
        title,
        shapes
    )
}

fn row(work: &Work, agents: &[&AgentRun], columns: usize) -> Html {
    let mut strip = Strip {
        filled: vec![Default::default(); columns],
        ends: vec![false; columns],
        seconds: work.seconds,
    };
    let (first, mut leases, mut busy_seconds) = (agents[0], 0, 0.0);
    for seat in agents {
        for answer in work.answers(&seat.name, &seat.stage) {
            strip.add(answer, f64::from(seat.lanes.max(1)));
            (leases, busy_seconds) = (leases + 1, busy_seconds + answer.busy_seconds);
        }
    }
    let faults = work
        .leg
        .faults
        .iter()
        .filter(|fault| fault.agent == first.name);
    let faults = marked(work, columns, faults.map(|fault| fault.at_seconds));
    let ready = agents
        .iter()
        .filter_map(|seat| seat.ready_seconds)
        .reduce(f64::min);
    // `apply` may have added it.
    let key = Some(format!("nodes.{}", first.node));
    let added = (work.leg.changes.iter())
        .rfind(|it| it.key == key && Some(it.at_seconds) < ready)
        .map_or(0.0, |it| it.at_seconds);
    let from = strip.column(added);
    let launch = ready.map(|ready| {
        format!(
            "M{from:.1} 0H{:.1}v{LEVELS}H{from:.1}z",
            strip.column(ready)
        )
    });
    let (name, device) = (
        clipped(&first.name, 80),
        clipped(&first.device.to_string(), 80),
    );
    let lanes = agents
        .iter()
        .map(|seat| seat.lanes)
        .max()
        .filter(|&lanes| lanes > 1);
    let title = format!(
        "{name} ({device}): {}{}, busy for {}",
        counted(leases, "answer"),
        lanes.map_or(String::new(), |lanes| format!(" in {lanes} lanes")),
        time(busy_seconds)
    );
    let shapes = [
        path("launch", launch.unwrap_or_default()),
        strip.draw(),
        marks("fault", &faults),
    ];
    html!(
        "<div class='agent'><span>{}</span>{}<span>{:.0}% busy</span></div>\n",
        name,
        chart(columns, &title, Html::from_iter(shapes)),
        extent(busy_seconds, work.seconds - added).floor()
    )
}

/// When each named stage was open.
fn stages(work: &Work) -> Html {
    let named = work.stages().into_iter().filter(|stage| !stage.is_empty());
    let band = |stage: &str| {
        let tasks = work.leg.dag.tasks.iter().filter(|task| task.stage == stage);
        let reduce = tasks.clone().find(|task| task.phase == Phase::Reduce);
        let times = tasks.filter_map(|task| work.leg.tasks.get(&task.id));
        let from = extent(
            times.map(|times| times.opened_seconds).reduce(f64::min)?,
            work.seconds,
        );
        let done = reduce.and_then(|task| work.leg.tasks.get(&task.id)?.done_seconds);
        let to = done.map_or(100.0, |done| extent(done, work.seconds));
        Some(html!(
            "<div class='stage'><span>{}</span><div><i style='left:{:.2}%;width:{:.2}%'></i></div></div>",
            stage,
            from,
            (to - from).max(0.0)
        ))
    };
    named.take(STAGES_MAX).filter_map(band).collect()
}

fn solves(work: &Work, columns: usize) -> Html {
    let solves = &work.leg.solves;
    let times = marked(work, columns, solves.iter().map(|solve| solve.at_seconds));
    let title = counted(solves.len() as u64, "solve");
    let chart = chart(columns, &title, marks("solve", &times));
    html!("<div class='solves'><span>{}</span>{}</div>", title, chart)
}

fn change_marks(work: &Work, columns: usize) -> Option<Html> {
    let changes = Some(&work.leg.changes).filter(|it| !it.is_empty())?;
    let times = marked(work, columns, changes.iter().map(|it| it.at_seconds));
    let title = counted(changes.len() as u64, "change");
    let chart = chart(columns, &title, marks("solve", &times));
    Some(html!(
        "<div class='solves'><span>{}</span>{}</div>",
        title,
        chart
    ))
}

fn change_list(work: &Work) -> Option<Html> {
    let item = |it: &LiveChange| html!("<li>At {}, {}</li>", time(it.at_seconds), it.text);
    let (items, rest) = some(&work.leg.changes, CHANGES_MAX, item);
    (!items.is_empty()).then(|| html!("<ul>{}</ul>{}", items, rest))
}

/// Round times, in the one unit that suits the leg.
fn axis(seconds: f64) -> Html {
    let (unit, length) = match seconds {
        ..1.0 => ("ms", seconds * 1e3),
        ..300.0 => ("s", seconds),
        ..18_000.0 => ("min", seconds / 60.0),
        ..432_000.0 => ("h", seconds / 3600.0),
        _ => ("days", seconds / 86_400.0),
    };
    let power = 10f64.powf((length / 6.0).log10().floor());
    let steps = [1.0, 2.0, 5.0, 10.0].map(|step| step * power);
    let step = steps
        .into_iter()
        .find(|step| length / step <= 6.0)
        .unwrap_or(f64::NAN);
    // A label is right of its tick, and needs about 15% of the axis on a phone.
    let ticks = (0..=6)
        .map(|at| f64::from(at) * step)
        .filter(|tick| *tick < 0.85 * length);
    let tick = |tick: f64| {
        let number = clipped(
            &format!("{tick:.*}", -step.log10().floor().clamp(-9.0, 0.0) as usize),
            9,
        );
        html!(
            "<b style='left:{:.2}%'>{} {}</b>",
            extent(tick, length),
            number,
            unit
        )
    };
    html!(
        "<div class='axis'><div>{}</div></div>",
        Html::from_iter(ticks.map(tick))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(lanes: f64, leases: &[(Phase, f64, f64)]) -> String {
        let mut strip = Strip {
            filled: vec![Default::default(); 16],
            ends: vec![false; 16],
            seconds: 16.0,
        };
        for &(phase, from, to) in leases {
            let answer = Answer {
                phase,
                segments: 1,
                at_seconds: to,
                busy_seconds: (to - from) / lanes,
            };
            strip.add(&answer, lanes);
        }
        strip.draw().into()
    }

    #[test]
    fn leases_merge_and_idle_time_stays_empty() {
        let tiny = (16..32).map(|at| (Phase::Map, f64::from(at) / 8.0, f64::from(at + 1) / 8.0));
        let others = [(Phase::Warmup, 0.0, 1e-6), (Phase::Map, 8.0, 14.0)];
        assert_eq!(
            drawn(1.0, &tiny.chain(others).collect::<Vec<_>>()),
            "<path class='warmup' d='M0 10v-1h1v1z'/>\
            <path class='map' d='M2 10v-10h2v10zM8 10v-10h6v10z'/>\
            <path class='ends' d='M14 0v10'/>"
        );
    }

    #[test]
    fn height_is_the_part_of_the_lanes_at_work() {
        assert_eq!(
            drawn(2.0, &[(Phase::Map, 0.0, 8.0), (Phase::Map, 0.0, 16.0)]),
            "<path class='map' d='M0 10v-10h8v10zM8 10v-5h8v5z'/>"
        );
    }
}
