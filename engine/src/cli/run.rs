//! The commands that start agents: following their progress, and printing how they ended.

use std::sync::atomic::Ordering;

use super::signals;
use crate::display::output::{notice, print, print_as, say};
use crate::display::{self, Terminal};
use crate::format::{abridged, printable, time};
use crate::schemas::audit::Audit;
use crate::{Error, Exit, Run, RunEvent, StoredRun, Trial, report};

/// Shows the events of `run` until it ends.
pub fn follow<T: Send + 'static>(run: Run<T>) -> Result<T, Error> {
    follow_with(run, true, Some)
}

/// The same, for the events that `take` gives back.
pub fn follow_with<T: Send + 'static>(
    run: Run<T>,
    may_draw: bool,
    mut take: impl FnMut(RunEvent) -> Option<RunEvent>,
) -> Result<T, Error> {
    signals::survive_file_size_limit()?;
    let (mut terminal, mut controller) = (Terminal::new(may_draw), Some(run.controller()));
    for event in run.events() {
        // Not sooner, so that Ctrl-C ends a long copy of the inputs.
        if let RunEvent::Launching = event {
            controller.take().map_or(Ok(()), signals::forward_to)?;
        }
        if signals::INTERRUPTED.load(Ordering::SeqCst) {
            terminal.freeze();
        }
        take(event)
            .into_iter()
            .for_each(|event| terminal.show(event));
    }
    run.wait()
}

pub fn add_report(run: &StoredRun) {
    if let Some(Err(error)) = run.lacks_report().then(|| report::write(run)) {
        say(&notice(&format!("cannot write the report: {error}")));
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
