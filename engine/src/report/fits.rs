//! Each agent's timed samples, and the lines fitted to them.

use crate::schemas::run::{AgentRun, Fit};

use super::html::{self, Html, extent, html, some};
use super::work::Work;
use crate::format::{clipped, counted, formula, time};

const PLOTS_MAX: usize = 256;
const POINTS_MAX: usize = 64;
/// The plot's box, and the margins that hold its labels.
const SIZE: [f64; 2] = [220.0, 132.0];
const LEFT: f64 = 52.0;
const BOTTOM: f64 = 20.0;
const INSET: f64 = 8.0;

pub fn section(legs: &[Work]) -> Html {
    let agents =
        (legs.iter().rev()).flat_map(|work| work.leg.agents.iter().map(move |agent| (work, agent)));
    let sampled = agents.filter(|(_, agent)| !agent.samples.is_empty());
    let (plots, rest) = some(sampled, PLOTS_MAX, |(work, agent)| plot(work, agent));
    let body = match plots.is_empty() {
        true => plots,
        false => html!("<div class='plots'>{}</div>{}", plots, rest),
    };
    let note = "The time for a lease of n segments. The solid line was fitted to the samples, and the \
        dashed one refined by later answers; both add the round trip to the device's time.";
    html::section("fits", "Samples and fits", note, body)
}

fn plot(work: &Work, agent: &AgentRun) -> Html {
    let samples = &agent.samples[..agent.samples.len().min(POINTS_MAX)];
    let most = samples
        .iter()
        .map(|sample| sample.segments)
        .fold(1, u64::max);
    // A sample is of one lane, and a fit is of them all.
    let at_most = |fit: Fit| fit.a * f64::from(agent.lanes.max(1)) * most as f64 + fit.b;
    let lines = [("refined", agent.fit), ("fitted", agent.first_fit)];
    let ends = lines.iter().filter_map(|(_, fit)| fit.map(at_most));
    let longest = ends
        .chain(samples.iter().map(|sample| sample.seconds))
        .fold(0.0, f64::max);
    let (right, floor) = (SIZE[0] - INSET, SIZE[1] - BOTTOM);
    let x = |segments: u64| LEFT + (right - LEFT) * extent(segments as f64, most as f64) / 100.0;
    let y = |seconds: f64| floor - (floor - INSET) * extent(seconds, longest) / 100.0;

    let mut shapes = html!(
        "<path class='frame' d='M{0} {1}V{2}H{3}'/>\
        <text x='{4}' y='{1}' dy='4'>{5}</text><text x='{4}' y='{2}' dy='4'>0</text>\
        <text x='{3}' y='{2}' dy='15'>{6}</text>",
        LEFT,
        INSET,
        floor,
        right,
        LEFT - 6.0,
        clipped(&time(longest), 10),
        counted(most, "segment")
    );
    for (class, fit) in lines {
        shapes += Html::from_iter(fit.map(|fit| {
            let (from, to) = (y(fit.b), y(at_most(fit)));
            html!(
                "<path class='{}' d='M{} {:.1}L{} {:.1}'/>",
                class,
                LEFT,
                from,
                right,
                to
            )
        }));
    }
    for sample in samples {
        let (x, y) = (x(sample.segments), y(sample.seconds));
        shapes += html!("<circle cx='{:.1}' cy='{:.1}' r='3'/>", x, y);
    }
    let lanes = (agent.lanes > 1).then(|| format!("one of {} lanes", agent.lanes));
    let about = [Some(work.title(&agent.stage)), lanes]
        .into_iter()
        .flatten();
    let about: Vec<_> = about.filter(|text| !text.is_empty()).collect();
    let line = |(class, fit): (&str, Option<Fit>)| {
        fit.map(|fit| {
            let a = fit.a * f64::from(agent.lanes.max(1));
            html!(
                "<p><i class='{}'></i>{}</p>",
                class,
                formula(Fit { a, ..fit })
            )
        })
    };
    html!(
        "<figure><figcaption>{}<small>{}</small></figcaption>\
        <svg viewBox='0 0 {} {}' role='img' aria-label='{}'>{}</svg>{}{}</figure>\n",
        clipped(&agent.name, 80),
        clipped(&about.join(", "), 120),
        SIZE[0],
        SIZE[1],
        counted(agent.samples.len() as u64, "sample"),
        shapes,
        line(lines[1]),
        line(lines[0])
    )
}
