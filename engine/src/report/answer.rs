//! The top of the page: the answer, or how far the run came; and whatever went wrong.

use crate::schemas::journal::FailedSegment;
use crate::schemas::partial::Fields;
use crate::schemas::plan::Plan;
use crate::schemas::run::Status;
use crate::schemas::summary::{StageSummary, Summary};
use serde_json::Value;

use super::html::{Html, extent, html, section, some};
use super::work::Work;
use crate::StoredRun;
use crate::format::failed_segment;
use crate::format::{clipped, counted, percent, time};

const LISTED_MAX: usize = 50;
const RECORDS_MAX: usize = 20;
/// A longer value is set in small type.
const SHORT_CHARS_MAX: usize = 40;
const VALUE_CHARS_MAX: usize = 600;

pub fn opening(summary: &Summary, plan: Option<&Plan>, legs: &[Work]) -> Html {
    let status = summary.status.to_string();
    let is_checked = plan.is_some_and(|plan| plan.stages().any(|stage| !stage.expect.is_empty()));
    let badges = [
        (!summary.mismatches.is_empty(), "failed", "not as expected"),
        (
            is_checked && summary.result.is_some() && summary.mismatches.is_empty(),
            "complete",
            "as expected",
        ),
        (summary.segments_failed > 0, "failed", "segments failed"),
        (summary.mixed, "stopped", "mixed"),
    ];
    let badge = |class: &str, text: &str| html!("<span class='badge {}'>{}</span>", class, text);
    let badges = badges.into_iter().filter(|(applies, ..)| *applies);
    let mut answer = match &summary.result {
        Some(result) if summary.stages.is_empty() => fields(result),
        Some(_) => Html::default(),
        None => progress(summary),
    };
    let (stages, rest) = some(&summary.stages, LISTED_MAX, stage);
    answer += html!("{}{}", stages, rest);
    let digest = (summary.digest.as_ref())
        .map(|digest| html!("<p class='note'>digest <code>{}</code></p>", digest));
    html!(
        "<header><p class='brand'>hetmr run</p><h1>{}</h1>{}{}</header>\n\
        <section id='answer'><div>{}{}</div><dl class='figures'>{}</dl></section>\n",
        summary.name,
        badge(&status, &status),
        Html::from_iter(badges.map(|(_, class, text)| badge(class, text))),
        answer,
        digest,
        figures(summary, legs)
    )
}

fn progress(summary: &Summary) -> Html {
    let (done, all) = (summary.segments_done, summary.segments);
    let advice = match summary.status {
        Status::Running => html!("It was still running when this page was made."),
        _ => html!("Finished work is kept, and <code>hetmr resume</code> continues the run."),
    };
    html!(
        "<dl class='fields'><div><dt>No answer yet</dt><dd class='large'>{} done</dd></div></dl>\
        <div class='meter'><i style='width:{:.2}%'></i></div>{}<p class='note'>{}</p>",
        percent(done, all),
        extent(done as f64, all as f64),
        (summary.reason.as_ref()).map(|reason| html!("<pre>{}</pre>", reason)),
        advice
    )
}

fn stage(stage: &StageSummary) -> Html {
    let (done, all) = (stage.segments_done, stage.segments);
    let unfinished = || {
        html!(
            "<p class='note'>{} of {} done</p>",
            done,
            counted(all, "segment")
        )
    };
    let body = stage.result.as_ref().map_or_else(unfinished, fields);
    html!("<h3>Stage {}</h3>{}", stage.name, body)
}

fn fields(result: &Fields) -> Html {
    if result.is_empty() {
        return html!("<p>Its result has no fields.</p>");
    }
    let (fields, rest) = some(result, LISTED_MAX, |(name, value)| {
        let text = |value: &Value| clipped(&value.to_string(), VALUE_CHARS_MAX);
        let records = value
            .as_array()
            .filter(|list| list.iter().any(Value::is_object));
        let (class, shown) = match records {
            Some(records) => {
                let record = |record| html!("<li>{}</li>", text(record));
                let (records, rest) = some(records, RECORDS_MAX, record);
                ("long", html!("<ol>{}</ol>{}", records, rest))
            }
            None if text(value).len() <= SHORT_CHARS_MAX => ("large", html!("{}", text(value))),
            None => ("long", html!("{}", text(value))),
        };
        html!(
            "<div><dt>{}</dt><dd class='{}'>{}</dd></div>",
            name,
            class,
            shown
        )
    });
    html!("<dl class='fields'>{}</dl>{}", fields, rest)
}

fn figures(summary: &Summary, legs: &[Work]) -> Html {
    let figure = |name: &str, value: String, note: String| {
        html!(
            "<div><dt>{}</dt><dd>{}<small>{}</small></dd></div>",
            name,
            value,
            note
        )
    };
    let seconds: f64 = legs.iter().map(|work| work.seconds).sum();
    let outlook = match (summary.left_seconds, summary.predicted_seconds) {
        (Some(left), _) => format!("about {} left", time(left)),
        (None, Some(predicted)) => format!("predicted {}", time(predicted)),
        (None, None) => String::new(),
    };
    let nodes =
        std::collections::BTreeSet::from_iter(summary.agents.iter().map(|agent| &agent.node));
    let nodes = format!("on {}", counted(nodes.len() as u64, "node"));
    Html::from_iter([
        figure("time", time(seconds), outlook),
        figure(
            "segments",
            summary.segments_done.to_string(),
            format!("of {}", summary.segments),
        ),
        figure("agents", summary.agents.len().to_string(), nodes),
    ])
}

pub fn problems_section(run: &StoredRun, summary: &Summary, legs: &[Work]) -> Html {
    let item = |text: &str| html!("<li>{}</li>", text);
    // Where the run lies now is no part of its record.
    let folder = run.path().join("").display().to_string();
    let damage = run
        .notices()
        .iter()
        .map(|notice| notice.replacen(&folder, "", 1));
    let mixed = "Some segments were computed before a change accepted with --accept-changes.";
    let complaints = (summary.mismatches.iter().cloned().chain(damage))
        .chain(summary.mixed.then(|| mixed.into()));
    let faults =
        (legs.iter()).flat_map(|work| work.leg.faults.iter().map(move |fault| (work, fault)));
    let failures = (summary.failures.iter().map(Some))
        .chain((summary.failures.len() as u64..summary.segments_failed).map(|_| None));
    let lists = [
        some(complaints, LISTED_MAX, |text| item(&text)),
        some(faults, LISTED_MAX, |(work, fault)| {
            let leg = Some(work.title("").to_lowercase()).filter(|leg| !leg.is_empty());
            html!(
                "<li><b>{}</b> at {}{}, {}<pre>{}</pre></li>",
                fault.agent,
                time(fault.at_seconds),
                leg.map(|leg| format!(" of {leg}")),
                if fault.restarted {
                    "started again"
                } else {
                    "disabled"
                },
                fault.reason
            )
        }),
        some(failures, LISTED_MAX, |failed| {
            failed.map(failure_item).unwrap_or_default()
        }),
    ];
    let lists = lists.into_iter().filter(|(items, _)| !items.is_empty());
    let body = lists.map(|(items, rest)| html!("<ul>{}</ul>{}", items, rest));
    section("troubles", "What went wrong", "", body.collect())
}

fn failure_item(failed: &FailedSegment) -> Html {
    let words = Some(failed.stderr_tail.trim_end()).filter(|words| !words.is_empty());
    html!(
        "<li>{}{}{}</li>",
        failed_segment(failed),
        (failed.log.as_ref()).map(|log| html!(" <code class='note'>{}</code>", log)),
        words.map(|words| html!("<pre>{}</pre>", words))
    )
}
