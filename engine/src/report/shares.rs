//! What was planned and predicted, beside what came about.

use crate::schemas::summary::Summary;

use super::html::{Html, extent, fact, html, section, some};
use super::work::{Work, segments};
use crate::display::summary::gain;
use crate::format::{clipped, percent, relative, time};

const TABLES_MAX: usize = 16;
/// Over all tables.
const ROWS_MAX: usize = 1024;
const LEGS_MAX: usize = 50;

pub fn planned_and_actual(legs: &[Work]) -> Html {
    let parts: Vec<_> = (legs.iter().rev())
        .flat_map(|work| work.stages().into_iter().map(move |stage| (work, stage)))
        .collect();
    let rows_max = ROWS_MAX / parts.len().clamp(1, TABLES_MAX);
    let (tables, rest) = some(parts, TABLES_MAX, |(work, stage)| {
        table(work, stage, rows_max)
    });
    let note = "The planned share comes from the first solve that included the most agents, plus the work each had already done.";
    section("shares", "Shares", note, html!("{}{}", tables, rest))
}

fn table(work: &Work, stage: &str, rows_max: usize) -> Html {
    let solves = work.leg.solves.iter().filter(|solve| solve.stage == stage);
    let solve = solves.rev().max_by_key(|solve| solve.shares.len());
    let agents = work.leg.agents.iter().filter(|agent| agent.stage == stage);
    let share = |agent: &crate::schemas::run::AgentRun| {
        let answers = work.answers(&agent.name, stage);
        let planned = solve.map_or(0, |solve| {
            let done = segments(
                answers
                    .iter()
                    .filter(|answer| answer.at_seconds <= solve.at_seconds),
            );
            done.saturating_add(solve.shares.get(&agent.name).copied().unwrap_or(0))
        });
        [planned, segments(answers)]
    };
    let rows: Vec<_> = agents.map(|agent| (agent, share(agent))).collect();
    let total = |at: usize| {
        rows.iter()
            .fold(0u64, |sum, row| sum.saturating_add(row.1[at]))
    };
    let totals = [total(0), total(1)];
    let parts = |counts: [u64; 2]| [0, 1].map(|at| extent(counts[at] as f64, totals[at] as f64));
    let widest = rows.iter().flat_map(|row| parts(row.1)).fold(0.0, f64::max);
    let (rows, rest) = some(&rows, rows_max, |&(agent, counts)| {
        html!(
            "<tr><th>{}<small>{}</small></th><td class='bars'>{}</td><td>{}</td><td>{}<small>{}</small></td></tr>\n",
            clipped(&agent.name, 80),
            clipped(&agent.device.to_string(), 80),
            bars(parts(counts), widest),
            solve.map_or("none".into(), |_| percent(counts[0], totals[0])),
            percent(counts[1], totals[1]),
            counts[1]
        )
    });
    framed(&work.title(stage), ["agent", "planned"], rows, rest)
}

pub fn times(legs: &[Work], summary: &Summary) -> Html {
    let pair = |work: &Work| [work.leg.predicted_seconds.unwrap_or(0.0), work.seconds];
    let widest = legs.iter().flat_map(pair).fold(0.0, f64::max);
    let (rows, rest) = some(legs.iter().rev(), LEGS_MAX, |work| {
        let (predicted, title) = (work.leg.predicted_seconds, work.title(""));
        // A prediction is for all the work, so a leg that ended early cannot be held to it.
        let is_whole = work.leg.ending.is_none() && work.leg.left_seconds.is_none();
        let error = predicted.and_then(|predicted| relative(predicted, work.seconds));
        html!(
            "<tr><th>{}</th><td class='bars'>{}</td><td>{}</td><td>{}<small>{}</small></td></tr>\n",
            if title.is_empty() { "The run" } else { &title },
            bars(pair(work), widest),
            predicted.map_or("none".into(), time),
            time(work.seconds),
            if is_whole {
                error
            } else {
                Some("unfinished".into())
            }
        )
    });
    if rows.is_empty() {
        return rows;
    }
    let gain = gain(summary).map(|gain| html!("<dl class='facts'>{}</dl>", fact("gain", gain)));
    let body = html!("{}{}", framed("", ["", "predicted"], rows, rest), gain);
    let note = "The prediction is the forecast made a tenth of the way in, or by the solver if it ran only once.";
    section("times", "Time", note, body)
}

fn bars([intended, actual]: [f64; 2], widest: f64) -> Html {
    html!(
        "<i class='planned' style='width:{:.1}%'></i><i class='map' style='width:{:.1}%'></i>",
        extent(intended, widest),
        extent(actual, widest)
    )
}

fn framed(title: &str, [what, intended]: [&str; 2], rows: Html, rest: Html) -> Html {
    html!(
        "{}<table class='versus'><thead><tr><th>{}</th><td></td><th><i class='planned'></i>{}</th>\
        <th><i class='map'></i>actual</th></tr></thead><tbody>{}</tbody></table>{}",
        (!title.is_empty()).then(|| html!("<h3>{}</h3>", title)),
        what,
        intended,
        rows,
        rest
    )
}
