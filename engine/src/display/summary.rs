//! The closing summary of a run.

use crate::format::in_stage;
use crate::schemas::event::RunningSegment;
use crate::schemas::partial::Fields;
use crate::schemas::run::Status;
use crate::schemas::summary::{AgentSummary, Summary};

use super::layout::fitted_table;
use crate::format::failed_segment;
use crate::format::{
    abridged, counted, estimate, formula, percent, printable, qualified, row, shell_word, table,
    time,
};

/// How many failures are listed, and how many entries of a ranking.
const LISTED_MAX: usize = 20;

/// `summary` as text.
pub fn text(summary: &Summary) -> String {
    let mut text = headline(summary) + "\n";
    match (&summary.stages[..], &summary.result) {
        ([], Some(result)) => text += &fields("", result),
        (stages, _) => text.extend(
            stages
                .iter()
                .filter_map(|stage| Some(fields(&stage.name, stage.result.as_ref()?))),
        ),
    }
    text += &failures(summary);
    text += &running(&summary.running);
    if summary.mixed {
        text +=
            "MIXED: some segments were computed before a change accepted with --accept-changes\n";
    }
    for mismatch in &summary.mismatches {
        text += &format!("MISMATCH: {}\n", printable(mismatch));
    }
    let mut rows = vec![row(["agent", "device", "fit", "segments", "share", "busy"])];
    // On a terminal, a long list would push the result out of sight.
    let listed = if console::Term::stdout().is_term() {
        LISTED_MAX
    } else {
        usize::MAX
    };
    rows.extend(summary.agents.iter().take(listed).map(|agent| {
        let fit = agent.fit.map(formula);
        vec![
            agent.name.clone(),
            agent.device.clone(),
            fit.unwrap_or_else(|| "none".into()),
            agent.segments.to_string(),
            percent(agent.segments, summary.segments),
            time(agent.busy_seconds),
        ]
    }));
    // A fit is for comparing devices.
    let has_several = summary.agents.len() > 1;
    if !has_several {
        rows.iter_mut().for_each(|row| drop(row.remove(2)));
    }
    let agents = fitted_table(rows, 2 + usize::from(has_several), &["fit", "device"]);
    let more = summary.agents.len().saturating_sub(listed) as u64;
    let more = (more > 0).then(|| {
        format!(
            "… and {}, which --json lists\n",
            counted(more, "more agent")
        )
    });
    text += &format!("\n{agents}{}\n", more.unwrap_or_default());

    let mut took = time(summary.wall_seconds);
    if let Some(predicted) = summary.predicted_seconds {
        took += &format!(
            " (predicted: {})",
            estimate(predicted, summary.predicted_range_seconds)
        );
    }
    let mut facts = vec![("time", took)];
    let items = summary.items_computed.zip(summary.items_reused);
    facts.extend(
        items.map(|(computed, reused)| ("items", format!("{computed} computed, {reused} reused"))),
    );
    facts.extend(gain(summary).map(|gain| ("gain", gain)));
    let left = |left| {
        format!(
            "{} (an estimate)",
            estimate(left, summary.left_range_seconds)
        )
    };
    facts.extend(summary.left_seconds.map(|it| ("left", left(it))));
    facts.extend(summary.digest.clone().map(|digest| ("digest", digest)));
    facts.push(("run", summary.run_dir.clone()));
    if let Status::Stopped | Status::Failed = summary.status {
        facts.push((
            "resume",
            format!("hetmr resume {}", shell_word(&summary.run_dir)),
        ));
    }
    let facts: Vec<_> = facts
        .into_iter()
        .map(|(name, fact)| vec![name.into(), fact])
        .collect();
    text + &table(&facts, 2)
}

/// A list of records gets a line for each. `result.json` and `--json` have whatever is cut here.
fn fields(stage: &str, result: &Fields) -> String {
    let mut lines = Vec::new();
    for (field, value) in result {
        let field = qualified(stage, field);
        match value
            .as_array()
            .filter(|list| list.first().is_some_and(|first| first.is_object()))
        {
            Some(records) => {
                lines.push(format!("{field}:"));
                lines.extend(
                    records
                        .iter()
                        .take(LISTED_MAX)
                        .map(|record| format!("  {}", abridged(record))),
                );
                lines.extend((records.len() > LISTED_MAX).then(|| "  …".into()));
            }
            None => lines.push(format!("{field}: {}", abridged(value))),
        }
    }
    lines.iter().map(|line| printable(line) + "\n").collect()
}

/// The segments in hand that have run longest, a line each.
pub fn running(segments: &[RunningSegment]) -> String {
    let line = |it: &RunningSegment| {
        let (item, spent) = (abridged(&it.item), time(it.seconds));
        let text = format!(
            "item {item} (--item {}) on {} for {spent}",
            it.item_number, it.agent
        );
        format!("running: {}\n", printable(&in_stage(&it.stage, &text)))
    };
    let more = segments.len().saturating_sub(LISTED_MAX);
    let more = (more > 0).then(|| format!("running: {more} more\n"));
    segments
        .iter()
        .take(LISTED_MAX)
        .map(line)
        .chain(more)
        .collect()
}

fn failures(summary: &Summary) -> String {
    if summary.segments_failed == 0 {
        return String::new();
    }
    let listed = summary.failures.iter().take(LISTED_MAX);
    let mut lines = vec![format!(
        "FAILED: {}",
        counted(summary.segments_failed, "segment")
    )];
    lines.extend(listed.map(|failed| {
        let log = (failed.log.as_ref()).map_or(String::new(), |log| format!(" ({log})"));
        format!("  {}{log}", failed_segment(failed))
    }));
    lines.extend((summary.segments_failed > LISTED_MAX as u64).then(|| "  …".into()));
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn headline(summary: &Summary) -> String {
    let Summary {
        segments,
        segments_done,
        ..
    } = *summary;
    let state = match summary.status {
        Status::Complete => return format!("{} is complete", printable(&summary.name)),
        Status::Running => "is running",
        Status::Stopped => "has stopped",
        Status::Failed => "has failed",
    };
    // A failed segment is listed just below.
    let is_listed = |reason: &str| {
        summary
            .failures
            .iter()
            .any(|failed| reason.starts_with(&failed_segment(failed)))
    };
    let reason = summary.reason.as_ref().filter(|reason| !is_listed(reason));
    let reason = reason.map_or(String::new(), |reason| {
        format!(": {}", reason.lines().next().unwrap_or_default())
    });
    // Stages that have not begun have no segments yet.
    let done = match segments_done == segments && !summary.stages.is_empty() {
        true => format!("after {}", counted(segments, "segment")),
        false => format!(
            "with {segments_done} of {segments} segments done ({})",
            percent(segments_done, segments)
        ),
    };
    printable(&format!("{} {state}, {done}{reason}", summary.name))
}

/// The fastest agent alone would have had its own start-up, and all segments at its own pace.
pub fn gain(summary: &Summary) -> Option<String> {
    let pace = |agent: &AgentSummary| agent.busy_seconds / agent.segments as f64;
    let worked = || summary.agents.iter().filter(|agent| agent.segments > 0);
    // The pace of a few segments says little, since they differ in cost.
    let most = worked().map(|agent| agent.segments).max()?;
    let fastest = worked()
        .filter(|agent| agent.segments >= most / 10)
        .min_by(|x, y| pace(x).total_cmp(&pace(y)))?;
    // One that had every segment was alone.
    let alone = match fastest.segments == summary.segments {
        true => summary.wall_seconds,
        false => fastest.startup_seconds + pace(fastest) * summary.segments as f64,
    };
    (summary.status == Status::Complete
        && summary.agents.len() > 1
        && worked().all(|agent| agent.segments > 1)
        && summary.stages.is_empty()
        && summary.items_reused.is_none_or(|reused| reused == 0)
        && summary.segments_failed == 0)
        .then(|| {
            let (times, name) = (alone / summary.wall_seconds, &fastest.name);
            format!(
                "{times:.2} × over {name} alone, which would take {} (an estimate)",
                time(alone)
            )
        })
}
