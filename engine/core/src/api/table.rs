//! The rows so far of a run that has a `table`.

use std::io::Write;

use hetmr_kernels::own::table::{self, Format};
use hetmr_schemas::plan::StageRef;

use super::StoredRun;
use crate::Error;
use crate::inputs::Project;

/// Which table [`StoredRun::write_table`] writes, and how.
#[derive(Debug, Clone, Default, clap::Args)]
#[non_exhaustive]
pub struct TableOptions {
    /// The stage, if several have a table
    #[arg(long, value_name = "NAME")]
    pub stage: Option<String>,
    /// The format [default: that of the plan's `table`]
    #[arg(long, value_parser = ["csv", "tsv", "jsonl"])]
    pub format: Option<String>,
    /// Add each item's seconds and device
    #[arg(long)]
    pub times: bool,
}

impl StoredRun {
    /// Writes a row for each item that has been answered or has failed, in item order.
    pub fn write_table(&self, options: &TableOptions, to: &mut dyn Write) -> Result<(), Error> {
        let (run, project) = (&self.run, Project::of_run(&self.run.dir)?);
        let stage = choose(&project, options.stage.as_deref())?;
        if run.stage(stage.name).is_none() && !project.is_independent(stage) {
            return Err(Error::Input(format!(
                "stage {} has not started",
                stage.name
            )));
        }
        let workload = project.stage(stage, Some(run.earlier_stages()))?.workload;
        let Some(catalog) = workload.catalog() else {
            return Ok(());
        };
        let name =
            (options.format.as_ref().map(|it| format!(".{it}"))).or(catalog.work.table.clone());
        let format = name.and_then(|it| Format::of(&it)).unwrap_or(Format::Csv);
        let scratch = tempfile::tempdir()?;
        Ok(run.with_total(stage.name, scratch.path(), |total| {
            table::write(catalog, total, format, options.times, to)
        })??)
    }
}

fn choose<'a>(project: &'a Project, name: Option<&str>) -> Result<StageRef<'a>, Error> {
    let has_table = |it: &StageRef| it.problem.work().is_some_and(|work| work.table.is_some());
    let all = Vec::from_iter(project.plan.stages().filter(has_table));
    let names = Vec::from_iter(all.iter().map(|stage| stage.name)).join(", ");
    let problem = match (&all[..], name) {
        ([only], None) => return Ok(*only),
        ([], _) => "this run has no table; add `table: results.csv` to its problem, or for a Python `map`, use `hetmr.load(RUN).values()`".into(),
        (_, None) => format!("several stages have a table; choose one of {names} with --stage"),
        (_, Some(name)) => match all.iter().find(|stage| stage.name == name) {
            Some(stage) => return Ok(*stage),
            None => format!("the run has no stage `{name}` with a table"),
        },
    };
    Err(Error::Input(problem))
}
