//! `report.html`: a run on one page, with no script and nothing to fetch. It is made from the
//! stored run alone, so it tells nothing that the record does not.

mod answer;
mod fits;
mod graph;
mod html;
mod provenance;
mod shares;
mod timeline;
mod work;

use std::path::PathBuf;

use hetmr_schemas::plan::Plan;
use html::{Html, html};

use crate::Error;
use crate::store::Stored;
use crate::store::dir::{self, JOURNAL, REPORT, RunDir};

/// Earlier legs get a line each, and no charts.
const LEGS_MAX: usize = 8;
/// A slow machine's pace through a journal.
const BYTES_A_SECOND: f64 = 20e6;

/// Writes the report into the run's directory. It is not synced, since it can be made again.
pub fn write(run: &Stored, plan: Option<&Plan>) -> Result<PathBuf, Error> {
    let path = run.dir.file(REPORT);
    dir::replace(&path, &page(run, plan)?, false).map_err(Error::writing(&path))?;
    Ok(path)
}

/// The time to set aside for the report of the run in `dir`.
pub fn seconds_for(dir: &RunDir) -> f64 {
    let journal = dir.file(JOURNAL).metadata();
    journal.map_or(0.0, |journal| journal.len() as f64 / BYTES_A_SECOND)
}

/// The page. `plan` says what the result should be.
pub fn page(run: &Stored, plan: Option<&Plan>) -> Result<String, Error> {
    let (summary, legs) = (run.summary(plan), work::read(run)?);
    let recent = &legs[legs.len().saturating_sub(LEGS_MAX)..];
    let body: Html = Html::from_iter([
        answer::opening(&summary, plan, &legs),
        answer::problems_section(run, &summary, &legs),
        timeline::section(recent),
        html!(
            "<div class='pair'>{}{}</div>",
            shares::planned_and_actual(recent),
            shares::times(&legs, &summary)
        ),
        fits::section(recent),
        html!(
            "<div class='pair'>{}{}</div>",
            graph::section(run.record.legs.last()),
            provenance::section(run, recent)
        ),
    ]);
    let page = html!(
        "<!doctype html>\n<html lang='en'><head><meta charset='utf-8'>\n\
        <meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; \
        style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'\">\n\
        <meta name='viewport' content='width=device-width, initial-scale=1'>\n\
        <title>{} · hetmr</title>\n<style>\n{}</style></head>\n<body><main>\n{}</main></body></html>\n",
        summary.name,
        Html::from_template(include_str!("style.css").into()),
        body
    );
    Ok(page.into())
}
