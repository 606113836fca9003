//! `report.html`: a run on one page, with no script and nothing to fetch. It is made from the
//! stored run alone, so it tells nothing that the record does not.

mod answer;
mod fits;
mod graph;
mod html;
mod provenance;
mod shares;
mod sweep;
mod timeline;
mod work;

use std::path::PathBuf;

use html::{Html, html};

use crate::{Error, StoredRun};

/// Earlier legs get a line each, and no charts.
const LEGS_MAX: usize = 8;

/// Writes the report into the run's directory, and gives its path.
pub fn write(run: &StoredRun) -> Result<PathBuf, Error> {
    run.save_report(&page(run)?)
}

/// The report, as HTML.
pub fn page(run: &StoredRun) -> Result<String, Error> {
    let (summary, plan, legs) = (run.summary(), run.plan(), work::read(run)?);
    let recent = &legs[legs.len().saturating_sub(LEGS_MAX)..];
    let body: Html = Html::from_iter([
        answer::opening(summary, plan, &legs),
        answer::problems_section(run, summary, &legs),
        sweep::section(run.record()),
        timeline::section(recent),
        html!(
            "<div class='pair'>{}{}</div>",
            shares::planned_and_actual(recent),
            shares::times(&legs, summary)
        ),
        fits::section(recent),
        html!(
            "<div class='pair'>{}{}</div>",
            graph::section(run.record().legs.last()),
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
