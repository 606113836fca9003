//! The commands. Results go to standard output; progress, notices and errors to standard error.

mod args;
mod detach;
mod init;
mod inspect;
mod leg;
mod live;
mod logs;
mod manual;
mod on_end;
mod run;
mod runs;
mod signals;

use std::process::ExitCode;
use std::sync::atomic::Ordering;

use args::{Cli, Command};
use clap::FromArgMatches;
use run::follow;

use crate::display::output::{print, say, say_errors};
use crate::format::printable;
use crate::{Error, Exit, Plan, Run, RunOptions, Setup, agent, devtools, display, fpga};

/// Runs the command on this process's command line. It is all of `main`: some commands fork.
pub fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&manual::grouped().get_matches());
    let cli = cli.unwrap_or_else(|error| error.exit());
    let mut setup = Setup::default();
    (setup.executable, setup.verbose) = (Some("/proc/self/exe".into()), cli.verbose);
    let exit = match dispatch(cli.command, &setup).unwrap_or_else(|error| report(&error)) {
        Exit::Stopped if signals::INTERRUPTED.load(Ordering::SeqCst) => Exit::Interrupted,
        exit => exit,
    };
    ExitCode::from(exit as u8)
}

fn report(error: &Error) -> Exit {
    match error {
        Error::Plan(diagnostics) => say(diagnostics),
        _ => _ = say_errors([&error.to_string()], error.exit()),
    }
    error.exit()
}

fn dispatch(command: Command, setup: &Setup) -> Result<Exit, Error> {
    match command {
        Command::Run {
            plan,
            out,
            resume,
            anonymous,
            arguments,
        } => {
            let mut options = arguments.run_options();
            (options.out, options.resume, options.anonymous) = (out, resume, anonymous);
            leg::run(&arguments, Some(plan.clone()), || {
                Run::start(Plan::load(plan, &arguments.overrides)?, options, setup)
            })
        }
        Command::Resume {
            run,
            plan,
            arguments,
        } => {
            let (overrides, options) = (&arguments.overrides, arguments.run_options());
            leg::run(&arguments, plan.clone(), || {
                let run = runs::resolve(Some(&run))?;
                Run::resume(run, plan.as_deref(), overrides, options, setup)
            })
        }
        Command::Try {
            plan,
            options,
            overrides,
        } => run::try_segment(Plan::load(plan, &overrides)?.try_segment(options, setup)?),
        Command::Reproduce { run, options, json } => {
            let run = runs::path_or_name(run);
            run::audit(crate::reproduce(run, options, setup)?, "reproduced", json)
        }
        Command::Verify { run, options, json } => {
            let run = runs::path_or_name(run);
            run::audit(crate::verify(run, options, setup)?, "valid", json)
        }
        Command::Devices { plan, overrides } => {
            let found = follow(crate::devices(plan.as_deref(), &overrides, setup)?)?;
            print(&display::devices::text(&found.machines))?;
            Ok(say_errors(&found.errors, Exit::Refused))
        }
        Command::Check { plans, overrides } => inspect::check(&plans, &overrides),
        Command::Plan {
            plan,
            format,
            out,
            from,
            overrides,
        } => {
            let mut options = RunOptions::default();
            (options.out, options.from) = (out, from);
            inspect::plan(&plan, &overrides, &options, format)
        }
        Command::Table { run, options } => {
            inspect::table(&runs::resolve(run.as_deref())?, &options)
        }
        Command::Show { run, json } => inspect::show(&runs::resolve(run.as_deref())?, json),
        Command::Report { run, out } => inspect::report(&runs::resolve(run.as_deref())?, out),
        Command::Ls { folder, json } => runs::list(folder.as_deref(), json),
        Command::Clean(arguments) => runs::clean(&arguments),
        Command::Watch { run } => live::watch(run.as_deref()),
        Command::Logs(arguments) => logs::show(&arguments),
        Command::Stop { run, now } => live::stop(run.as_deref(), now),
        Command::Drain { words, now } => live::drain(&words, now),
        Command::Undrain { words } => live::undrain(&words),
        Command::Apply { paths, overrides } => {
            live::apply(&paths, overrides.with_absolute_paths()?.sets)
        }
        Command::OnEnd { run } => on_end::stand_by(&run),
        Command::Diff {
            mut options,
            format,
            json,
        } => {
            options.first = runs::path_or_name(options.first);
            options.second = options.second.map(runs::path_or_name);
            inspect::diff(&options, format, json)
        }
        Command::Init { kind } => print(&init::write(kind)?),
        Command::Schema { markdown: true, .. } => print(&crate::key_reference()),
        Command::Schema { format, .. } => print(&manual::schema(&format)),
        Command::Completions { shell } => print(&manual::completions(shell)),
        Command::FpgaSource { on_chip_vertices } => print(&fpga::source(on_chip_vertices)),
        Command::ListOpencl { runtime } => agent::list_opencl(&runtime),
        Command::Man => print(&manual::man_page()?),
        Command::Bench(options) => print_verdict(follow(devtools::bench(options, setup)?)?),
        Command::Simulate(options) => print_verdict(devtools::simulate(&options)?),
        // SAFETY: the process has only read its command line.
        Command::Agent(options) => unsafe { agent::serve(options, |it| say(&printable(it))) },
        // SAFETY: the same.
        Command::DeviceAgent(it) => unsafe { agent::serve_device(it) }.map(|()| Exit::Done),
    }
}

fn print_verdict((report, errors): devtools::Verdict) -> Result<Exit, Error> {
    print(&report)?;
    Ok(say_errors(&errors, Exit::Different))
}
