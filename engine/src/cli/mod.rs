//! The commands. Results go to standard output; progress, notices and errors to standard error.

mod args;
mod audit;
mod devices;
mod init;
mod manual;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use args::{Cli, Command, Format, RunOptions, Study};
use clap::Parser;
use hetmr_agents::worker::{self, AgentOptions};
use hetmr_schemas::FORMAT_VERSION;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::protocol::host::Peer;
use hetmr_schemas::summary::{Outline, Summary};

use crate::dag::Dag;
use crate::diff::{Expected, Ignore};
use crate::display::{self, outline};
use crate::error::Exit;
use crate::format::{in_stage, printable, printable_lines, shell_word};
use crate::inputs::{self, SourceType};
use crate::inputs::{Lookup, Project};
use crate::launch::{self, Role};
use crate::run::{self, Destination, LegOptions};
use crate::store::Stored;
use crate::store::dir::{self, PLAN, RunDir};
use crate::verify::Outputs;
use crate::voice::{notice, print, say};
use crate::{
    Error, devtools::bench, devtools::simulate, diff, display::report, history, plan, run::trial,
};

/// Runs the command on this process's command line. It is all of `main`: some commands fork.
pub fn main() -> ExitCode {
    let epoch = Instant::now();
    let exit = dispatch(Cli::parse().command, epoch).unwrap_or_else(|error| report(&error));
    ExitCode::from(exit as u8)
}

fn report(error: &Error) -> Exit {
    match error {
        Error::Plan(diagnostics) => say(diagnostics),
        _ => say(&format!("error: {}", printable_lines(&error.to_string()))),
    }
    error.exit()
}

fn dispatch(command: Command, epoch: Instant) -> Result<Exit, Error> {
    match command {
        Command::Run {
            plan,
            out,
            resume,
            anonymous,
            options,
        } => {
            let project = Project::load(&plan, &options.sets.all)?.list_on_nodes()?;
            let home = match out.as_deref() {
                Some(out) if resume && RunDir::holds_a_run(out) => {
                    Destination::resume(RunDir::existing(out)?)?
                }
                out => Destination::New(out),
            };
            run(&project, home, &options, anonymous, epoch)
        }
        Command::Resume {
            run: dir,
            plan,
            options,
        } => resume(&dir, plan.as_deref(), &options, epoch),
        Command::Init { kind } => print(&init::write(kind)?),
        Command::Reproduce {
            out,
            outputs,
            ignore,
            options,
        } => {
            let outputs = Outputs {
                must_agree: outputs,
                ignore: Ignore::new(&ignore)?,
            };
            audit::reproduce(out.as_deref(), outputs, &options)
        }
        Command::Verify {
            recompute,
            seed,
            options,
        } => audit::verify(recompute, seed, &options),
        Command::Try(options) => trial::try_segment(&options),
        Command::Check { plans, sets } => check(&plans, &sets.all),
        Command::Plan { plan, format, sets } => print(&outline_of(&plan, &sets.all, format)?),
        Command::Show { run, json } => show(&run, json),
        Command::Report { run, out } => write_report(&run, out),
        Command::Diff(options) => diff::diff(&options),
        Command::Devices { plan, sets } => devices::list(plan.as_deref(), &sets.all),
        Command::Schema { markdown: true, .. } => print(&plan::reference::markdown()),
        Command::Schema { format, .. } => print(&manual::schema(&format)),
        Command::Completions { shell } => print(&manual::completions(shell)),
        Command::Man => print(&manual::man_page()?),
        Command::Bench(options) => judged(bench::bench(&options)?),
        Command::Simulate { study, cases, seed } => {
            let seeds = |default| u64::from(seed)..u64::from(seed) + cases.unwrap_or(default);
            judged(match study {
                Study::Efficiency => simulate::study::efficiency(seeds(300))?,
                Study::Faults => simulate::study::faults(seeds(2000)),
                Study::Scale => simulate::study::scale(seeds(1)),
            })
        }
        Command::Agent(options) => {
            let role = options.role.unwrap_or(Role::Guest);
            // SAFETY: the process has only read its command line.
            unsafe { launch::serve(role, &options.addresses, options.name, options.wait.0) }
        }
        Command::DeviceAgent {
            file_service,
            socket,
            peer,
            scratch,
        } => {
            let options = AgentOptions {
                socket,
                peer: Peer(peer),
                scratch,
                file_service,
                list: |folder, glob| {
                    Ok(
                        inputs::list(folder, glob, SourceType::Glob { hashed: false })?
                            .bundle
                            .files,
                    )
                },
            };
            // SAFETY: the process has only read its command line.
            unsafe { worker::serve(options) }?;
            Ok(Exit::Done)
        }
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
        dir::json(summary)?
    } else {
        display::summary::text(summary)
    })
}

fn resume(
    dir: &Path,
    plan: Option<&Path>,
    options: &RunOptions,
    epoch: Instant,
) -> Result<Exit, Error> {
    let dir = RunDir::existing(dir)?;
    let own = dir.file(PLAN);
    if plan.is_none() && !own.exists() {
        return Err(Error::Input(format!(
            "{dir} has no {PLAN}: give its plan with --plan"
        )));
    }
    let (loaded, home) = (
        plan::load(plan.unwrap_or(&own), &options.sets.all)?,
        Destination::resume(dir)?,
    );
    let earlier = match (&home, plan) {
        (Destination::Resumed(run, _), None) if run.record.plan_is_cut && !run.is_finished() => {
            let (dir, own) = (&run.dir, own.display());
            return Err(Error::Input(format!(
                "{dir} is anonymous, so its {PLAN} lacks the machines and paths that its nodes had: \
                 give your plan with --plan, or go on without them with --plan {own}"
            )));
        }
        (Destination::Resumed(run, _), None) => run.record.legs.last().map(|leg| &leg.provenance),
        _ => None,
    };
    let edited = earlier
        .and_then(|it| it.plan.as_ref())
        .filter(|it| plan::is_edited(it));
    if let Some((path, _)) = edited {
        say(&notice(&format!(
            "{path} has been edited since the run read it, and the run goes on with its own copy; \
             to use the edited plan, add `--plan {}`",
            shell_word(path)
        )));
    }
    let project = Project::resolve(loaded, earlier.map_or(Lookup::AsWritten, Lookup::AtOrigin))?;
    run(&project.list_on_nodes()?, home, options, false, epoch)
}

fn run(
    project: &Project,
    home: Destination,
    options: &RunOptions,
    anonymous: bool,
    epoch: Instant,
) -> Result<Exit, Error> {
    let out = match &home {
        Destination::Resumed(run, _) => Some(run.dir.path()),
        Destination::New(out) => out.map(Path::to_owned),
    };
    let open = |path: &PathBuf| Expected::open(path, Ignore::new(&options.ignore)?, out.as_deref());
    let expected = options.expect.as_ref().map(open).transpose()?;
    let leg = LegOptions {
        expected: expected.as_ref(),
        epoch,
        anonymous,
        replay: None,
        limit_seconds: options.limit.map_or(f64::INFINITY, |limit| limit.seconds()),
        accept_changes: options.accept_changes,
    };
    let (summary, exit) = run::run(project, home, leg)?;
    print_summary(&summary, options.json)?;
    let failure = summary.reason.iter().filter(|_| exit == Exit::Failed);
    for complaint in failure.chain(&summary.mismatches) {
        say(&format!("error: {}", printable_lines(complaint)));
    }
    if let (Some(path), Exit::Done, false) = (&options.expect, exit, options.json) {
        print(&format!(
            "The answer agrees with that of {}.\n",
            printable(&path.to_string_lossy())
        ))?;
    }
    if exit == Exit::Different
        && project.plan.stages().any(|stage| !stage.expect.is_empty())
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
        worst = worst.max(match inspect(path, sets) {
            Ok(_) => print(&format!("{}: ok\n", printable(&path.display().to_string())))?,
            Err(error) => report(&error),
        });
    }
    Ok(worst)
}

/// A plan, and the segments of each stage whose cut is known before a run. It runs no program.
fn inspect(path: &Path, sets: &[String]) -> Result<(Project, BTreeMap<String, u64>), Error> {
    let project = Project::load(path, sets)?;
    project
        .warnings
        .iter()
        .for_each(|warning| say(&notice(warning)));
    let stages = project.independent_stages()?;
    for (name, stage) in &stages {
        let notices = stage.workload.notices();
        (notices.iter()).for_each(|text| say(&notice(&in_stage(name, text))));
    }
    let segments = (stages.into_iter())
        .map(|(name, stage)| (name, stage.header.shape.segments))
        .collect();
    Ok((project, segments))
}

fn outline_of(path: &Path, sets: &[String], format: Format) -> Result<String, Error> {
    let (Project { plan, identity, .. }, segments) = inspect(path, sets)?;
    let segments = |stage: &str| segments.get(stage).copied();
    let outline = Outline {
        version: FORMAT_VERSION,
        identity,
        segments: (plan.stages()).try_fold(0u64, |sum, stage| {
            Some(sum.saturating_add(segments(stage.name)?))
        }),
        graph: Dag::compile(&plan).export(),
        prediction: history::predict(&plan, segments),
        name: plan.name.clone(),
    };
    Ok(match format {
        Format::Text => outline::text(&outline),
        Format::Json => dir::json(&outline)?,
        Format::Dot => outline::dot(&outline.graph),
        Format::Mermaid => outline::mermaid(&outline.graph),
    })
}

/// A run that may be a stranger's, and its plan if that can be read.
fn observe(path: &Path) -> Result<(Stored, Option<Plan>), Error> {
    let run = Stored::observe(RunDir::open_untrusted(path)?)?;
    let plan = plan::load(&run.dir.file(PLAN), &[]).ok();
    if plan.is_none() {
        say(&notice(
            "its plan.yaml cannot be read, so `expect` is not checked",
        ));
    }
    run.notices.iter().for_each(|text| say(&notice(text)));
    Ok((run, plan.map(|loaded| loaded.plan)))
}

fn show(path: &Path, json: bool) -> Result<Exit, Error> {
    let (run, plan) = observe(path)?;
    print_summary(&run.summary(plan.as_ref()), json)
}

fn write_report(path: &Path, out: Option<PathBuf>) -> Result<Exit, Error> {
    let (run, plan) = observe(path)?;
    let file = match out {
        Some(out) => {
            let is_page = out
                .extension()
                .is_some_and(|end| end == "html" || end == "htm");
            if out.metadata().is_ok_and(|it| it.is_file() && it.len() > 0) && !is_page {
                let out = out.display();
                return Err(Error::Input(format!(
                    "{out} is there, and is no .html file to replace"
                )));
            }
            let page = report::page(&run, plan.as_ref())?;
            std::fs::write(&out, page).map_err(Error::writing(&out))?;
            out
        }
        None => report::write(&run, plan.as_ref())?,
    };
    print(&format!("{}\n", printable(&file.to_string_lossy())))
}
