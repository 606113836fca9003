//! The commands. Results go to standard output; progress, notices and errors to standard error.

mod args;
mod devices;

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

pub use args::BenchOptions;
use args::{Cli, Command, Format, RunOptions, Study};
use clap::Parser;
use hetmr_agents::channel::Peer;
use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::json_schema::FORMATS;
use hetmr_schemas::run::Status;
use hetmr_schemas::summary::{Outline, Summary};

use crate::dag::Dag;
use crate::driver::{self, Home};
use crate::error::Exit;
use crate::render::words::printable;
use crate::render::{self, notice, outline, say};
use crate::run_dir::{self, Lock, PLAN, RunDir};
use crate::store::{Stored, header_for};
use crate::{Error, bench, history, plan, sim};

/// Runs the command on this process's command line.
pub fn main() -> ExitCode {
    let epoch = Instant::now();
    let exit = dispatch(Cli::parse().command, epoch).unwrap_or_else(|error| report(&error));
    ExitCode::from(exit as u8)
}

fn report(error: &Error) -> Exit {
    match error {
        Error::Plan(mistakes) => say(mistakes),
        _ => say(&format!("error: {}", printable(&error.to_string()))),
    }
    error.exit()
}

fn dispatch(command: Command, epoch: Instant) -> Result<Exit, Error> {
    match command {
        Command::Run {
            plan,
            out,
            resume,
            options,
        } => {
            let home = match out.as_deref() {
                Some(out) if resume && RunDir::holds_a_run(out) => {
                    Home::Resumed(RunDir::existing(out)?)
                }
                out => Home::New(out),
            };
            run(&plan, home, &options, epoch)
        }
        Command::Resume {
            run: dir,
            plan,
            options,
        } => {
            let dir = RunDir::existing(&dir)?;
            let Some(plan) = plan.or(Some(dir.file(PLAN)).filter(|own| own.exists())) else {
                let dir = dir.path().display();
                return Err(Error::Input(format!(
                    "{dir} has no {PLAN}: give its plan with --plan"
                )));
            };
            run(&plan, Home::Resumed(dir), &options, epoch)
        }
        Command::Check { plans, sets } => check(&plans, &sets.all),
        Command::Plan { plan, format, sets } => print(&outline_of(&plan, &sets.all, format)?),
        Command::Show { run, json } => show(&run, json),
        Command::Devices { plan } => devices::list(plan.as_deref()),
        Command::Schema { format } => {
            let schemas = FORMATS.iter().filter(|(name, _)| *name == format);
            print(
                &schemas
                    .map(|(_, schema)| format!("{:#}\n", schema()))
                    .collect::<String>(),
            )
        }
        Command::Bench(options) => judged(bench::bench(&options)?),
        Command::Simulate { study, cases, seed } => {
            let seeds = |default| u64::from(seed)..u64::from(seed) + cases.unwrap_or(default);
            judged(match study {
                Study::Efficiency => sim::study::efficiency(seeds(300))?,
                Study::Faults => sim::study::faults(seeds(2000)),
                Study::Scale => sim::study::scale(seeds(1)),
            })
        }
        Command::Agent {
            socket,
            peer,
            scratch,
        } => {
            hetmr_agents::serve(&socket, Peer(peer), &scratch)?;
            Ok(Exit::Done)
        }
    }
}

/// Writes a result. A reader that has seen enough, as `head` has, is not an error.
fn print(text: &str) -> Result<Exit, Error> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::writing(Path::new("standard output"))(error))
        }
        _ => Ok(Exit::Done),
    }
}

/// Prints a report, and then whatever it found to be wrong.
fn judged((report, wrongs): (String, Vec<String>)) -> Result<Exit, Error> {
    print(&report)?;
    wrongs
        .iter()
        .for_each(|wrong| say(&format!("error: {}", printable(wrong))));
    Ok(if wrongs.is_empty() {
        Exit::Done
    } else {
        Exit::Different
    })
}

fn print_summary(summary: &Summary, json: bool) -> Result<Exit, Error> {
    print(&if json {
        run_dir::json(summary)?
    } else {
        render::summary::text(summary)
    })
}

fn run(path: &Path, home: Home, options: &RunOptions, epoch: Instant) -> Result<Exit, Error> {
    let plan = plan::load(path, &options.sets.all)?;
    let limit_seconds = options.limit.map_or(f64::INFINITY, |limit| limit.seconds());
    let (summary, exit) = driver::run(&plan, home, epoch, limit_seconds)?;
    print_summary(&summary, options.json)?;
    let failure = summary.reason.iter().filter(|_| exit == Exit::Failed);
    for complaint in failure.chain(&summary.mismatches) {
        say(&format!("error: {}", printable(complaint)));
    }
    if exit == Exit::Different
        && options
            .sets
            .all
            .iter()
            .any(|set| set.starts_with("problem"))
    {
        say(&notice(
            "--set changed the problem; if `expect` no longer applies, add `--set expect=`",
        ));
    }
    Ok(exit)
}

fn check(paths: &[PathBuf], sets: &[String]) -> Result<Exit, Error> {
    let mut worst = Exit::Done;
    for path in paths {
        worst = worst.max(match plan::load(path, sets) {
            Ok(_) => print(&format!("{}: ok\n", printable(&path.display().to_string())))?,
            Err(error) => report(&error),
        });
    }
    Ok(worst)
}

fn outline_of(path: &Path, sets: &[String], format: Format) -> Result<String, Error> {
    let plan = plan::load(path, sets)?;
    let header = header_for(&plan)?;
    let outline = Outline {
        version: FORMAT_VERSION,
        identity: header.identity,
        segments: header.shape.segments,
        graph: Dag::compile(&plan).export(),
        prediction: history::predict(&plan, header.shape.segments),
        name: plan.name,
    };
    Ok(match format {
        Format::Text => outline::text(&outline),
        Format::Json => run_dir::json(&outline)?,
        Format::Dot => outline::dot(&outline.graph),
        Format::Mermaid => outline::mermaid(&outline.graph),
    })
}

fn show(path: &Path, json: bool) -> Result<Exit, Error> {
    let dir = RunDir::existing(path)?;
    let (plan, live) = (plan::load(&dir.file(PLAN), &[]).ok(), Lock::is_held(&dir));
    let run = Stored::read(dir, plan.as_ref())?;
    let mut summary = run.summary(plan.as_ref());
    if plan.is_none() {
        say(&notice(
            "its plan.yaml cannot be read, so `expect` is not checked",
        ));
    }
    if live && summary.status != Status::Complete {
        // A live journal's last line may be half written, which is no damage.
        (summary.status, summary.reason) = (Status::Running, None);
    } else {
        run.notices.iter().for_each(|text| say(&notice(text)));
        if summary.status == Status::Running {
            summary.status = Status::Stopped;
            summary.reason = Some("its engine ended without warning".into());
        }
    }
    print_summary(&summary, json)
}
