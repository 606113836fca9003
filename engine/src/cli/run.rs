//! The commands that start agents: following their progress, and printing how they ended.

use std::sync::atomic::Ordering;

use super::args::RunArguments;
use super::signals;
use crate::display::output::{notice, print, print_as, say, say_errors};
use crate::display::{self, Terminal};
use crate::format::{abridged, printable, time};
use crate::schemas::audit::Audit;
use crate::{Error, Exit, Run, RunEvent, StoredRun, Trial, report};

/// Shows the events of `run` until it ends.
pub fn follow<T: Send + 'static>(run: Run<T>) -> Result<T, Error> {
    signals::survive_file_size_limit()?;
    let (mut terminal, mut controller) = (Terminal::default(), Some(run.controller()));
    for event in run.events() {
        // Not sooner, so that Ctrl-C ends a long copy of the inputs.
        if let RunEvent::Launching = event {
            controller.take().map_or(Ok(()), signals::forward_to)?;
        }
        if signals::INTERRUPTED.load(Ordering::SeqCst) {
            terminal.freeze();
        }
        terminal.show(event);
    }
    run.wait()
}

pub fn finish(run: Run<StoredRun>, arguments: &RunArguments) -> Result<Exit, Error> {
    let run = follow(run)?;
    add_report(&run);
    let (summary, exit) = (run.summary(), run.exit());
    print_as(summary, arguments.json, display::summary::text)?;
    let failure = summary.reason.iter().filter(|_| exit == Exit::Failed);
    say_errors(failure.chain(&summary.mismatches), exit);
    if let (Some(path), Exit::Done, false) = (&arguments.options.expect, exit, arguments.json) {
        let path = printable(&path.to_string_lossy());
        print(&format!("The answer agrees with that of {path}.\n"))?;
    }
    if exit == Exit::Different
        && (run.plan()).is_some_and(|plan| plan.stages().any(|stage| !stage.expect.is_empty()))
        && (arguments.overrides.sets.iter()).any(|set| set.starts_with("problem"))
    {
        say(&notice(
            "--set changed the problem; if `expect` no longer applies, add `--set expect=`",
        ));
    }
    Ok(exit)
}

fn add_report(run: &StoredRun) {
    if let Some(Err(error)) = run.lacks_report().then(|| report::write(run)) {
        say(&notice(&format!("the run has no report: {error}")));
    }
}

/// `quality` is what the run is, or is not.
pub fn audit(run: Run<Audit>, quality: &str, json: bool) -> Result<Exit, Error> {
    let audit = follow(run)?;
    if let Some(Ok(kept)) = audit.reproduced_dir.as_ref().map(StoredRun::open) {
        add_report(&kept);
    }
    let verdicts = [&*format!("is {quality}"), &format!("is NOT {quality}")];
    print_as(&audit, json, |audit| display::audit::text(audit, verdicts))?;
    Ok(if audit.ok {
        Exit::Done
    } else {
        Exit::Different
    })
}

pub fn try_segment(run: Run<Trial>) -> Result<Exit, Error> {
    let trial = follow(run)?;
    let values = (trial.values.iter()).map(|(field, it)| format!("{field}: {}", abridged(it)));
    let outputs = (trial.outputs.iter())
        .map(|(path, bytes)| format!("output: {} ({bytes} bytes)", path.display()));
    let first = format!("it succeeded in {}", time(trial.seconds));
    let lines = [first].into_iter().chain(values).chain(outputs);
    print(&String::from_iter(lines.map(|it| printable(&it) + "\n")))
}
