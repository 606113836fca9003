//! The commands that only read plans and runs.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};

use super::args::{DiffFormat, Format};
use crate::display::output::{notice, print, print_as, say, say_notices};
use crate::display::{self, outline};
use crate::format::{printable, printable_lines};
use crate::schemas::summary::Outline;
use crate::{
    DiffOptions, Error, Exit, Overrides, Plan, RunOptions, StoredRun, TableOptions, peek, report,
};

pub fn check(paths: &[PathBuf], overrides: &Overrides) -> Result<Exit, Error> {
    let mut worst = Exit::Done;
    for path in paths {
        worst = worst.max(match outline_of(path, overrides) {
            Ok(_) => print(&format!("{}: ok\n", printable(&path.to_string_lossy())))?,
            Err(error) => super::report(&error),
        });
    }
    Ok(worst)
}

pub fn plan(
    path: &Path,
    overrides: &Overrides,
    options: &RunOptions,
    format: Format,
) -> Result<Exit, Error> {
    let (plan, mut it) = outline_of(path, overrides)?;
    it.cache = plan.cache_forecast(options)?;
    match format {
        Format::Text | Format::Json => print_as(&it, matches!(format, Format::Json), outline::text),
        Format::Dot => print(&outline::dot(&it.graph)),
        Format::Mermaid => print(&outline::mermaid(&it.graph)),
    }
}

fn outline_of(path: &Path, overrides: &Overrides) -> Result<(Plan, Outline), Error> {
    let plan = Plan::load(path, overrides)?;
    say_notices(plan.warnings());
    let (outline, notices) = plan.outline()?;
    say_notices(&notices);
    Ok((plan, outline))
}

pub fn diff(options: &DiffOptions, format: DiffFormat, json: bool) -> Result<Exit, Error> {
    let diff = crate::diff(options)?;
    match format {
        DiffFormat::Markdown => print(&display::diff::markdown(&diff))?,
        _ => print_as(
            &diff,
            json || format == DiffFormat::Json,
            display::diff::text,
        )?,
    };
    Ok(if options.fails(&diff) {
        Exit::Different
    } else {
        Exit::Done
    })
}

fn open(path: &Path) -> Result<StoredRun, Error> {
    let run = StoredRun::open(path)?;
    if run.plan().is_none() {
        say(&notice(
            "its plan.yaml cannot be read, so `expect` is not checked",
        ));
    }
    say_notices(run.notices());
    Ok(run)
}

pub fn show(path: &Path, json: bool) -> Result<Exit, Error> {
    let agents = peek::live(path)
        .into_iter()
        .flat_map(|it| it.progress.agents);
    let notes = agents.filter_map(|it| Some(format!("{} is {}", it.name, it.note?)));
    say_notices(&Vec::from_iter(notes));
    print_as(open(path)?.summary(), json, display::summary::text)
}

pub fn table(path: &Path, options: &TableOptions) -> Result<Exit, Error> {
    let (run, stdout) = (open(path)?, io::stdout().lock());
    if stdout.is_terminal() {
        let mut bytes = Vec::new();
        run.write_table(options, &mut bytes)?;
        return print(&printable_lines(&String::from_utf8_lossy(&bytes)));
    }
    let mut stdout = BufWriter::new(stdout);
    match run
        .write_table(options, &mut stdout)
        .and_then(|()| Ok(stdout.flush()?))
    {
        Err(Error::System(error)) if error.kind() == ErrorKind::BrokenPipe => Ok(Exit::Done),
        written => written.map(|()| Exit::Done),
    }
}

pub fn report(path: &Path, out: Option<PathBuf>) -> Result<Exit, Error> {
    let run = open(path)?;
    let file = match out {
        Some(out) => {
            let is_page = (out.extension()).is_some_and(|end| end == "html" || end == "htm");
            if out.metadata().is_ok_and(|it| it.is_file() && it.len() > 0) && !is_page {
                let out = out.display();
                return Err(Error::Input(format!(
                    "{out} exists, and only an .html file is replaced"
                )));
            }
            std::fs::write(&out, report::page(&run)?).map_err(Error::writing(&out))?;
            out
        }
        None => report::write(&run)?,
    };
    print(&format!("{}\n", printable(&file.to_string_lossy())))
}
