//! `run` and `resume`: all that the command adds to a run of the library.

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::args::RunArguments;
use super::detach;
use super::on_end::{self, Standby};
use super::run::{add_report, follow_with};
use crate::control::{self, Origin};
use crate::display;
use crate::display::output::{notice, print, print_as, say, say_errors};
use crate::format::printable;
use crate::schemas::dag::Phase;
use crate::schemas::event::{EventLine, OnEnd};
use crate::{Command, Controller, Error, Exit, Run, RunEvent, StoredRun, peek};

/// A detached run leaves the terminal once an agent is at work, or else after this long.
const DETACH_SECONDS: f64 = 2.0;
/// `--events` has no more `progress` lines than one in this time.
const PROGRESS_GAP_SECONDS: f64 = 0.25;

struct Leg<'a> {
    arguments: &'a RunArguments,
    controller: Controller,
    /// From the record; or in an anonymous run, from the command line.
    origin: Arc<Mutex<Origin>>,
    /// Known once the run has started.
    dir: Option<PathBuf>,
    is_anonymous: bool,
    /// Whether `--detach` still waits for it.
    is_awaited: bool,
    on_end: OnEnd,
    standby: Option<Standby>,
    next_progress_seconds: f64,
}

/// Starts a run with `start`, follows it to its end, and prints how it has ended.
pub fn run(
    arguments: &RunArguments,
    plan: Option<PathBuf>,
    start: impl FnOnce() -> Result<Run<StoredRun>, Error>,
) -> Result<Exit, Error> {
    if arguments.detach && !arguments.detached {
        return detach::start();
    }
    let outcome = start().and_then(|run| follow(run, arguments, plan));
    if let (Err(error), true) = (&outcome, arguments.events) {
        let text = error.to_string();
        print_event(RunEvent::Error { text });
    }
    outcome
}

fn follow(
    run: Run<StoredRun>,
    arguments: &RunArguments,
    plan: Option<PathBuf>,
) -> Result<Exit, Error> {
    if arguments.attached {
        let controller = run.controller();
        std::thread::Builder::new().spawn(move || {
            let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            controller.send(Command::Stop(
                "the program that started it has ended".into(),
            ))
        })?;
    }
    let mut leg = Leg {
        arguments,
        controller: run.controller(),
        origin: Arc::new(Mutex::new(Origin {
            plan: plan.map(std::path::absolute).transpose()?,
            sets: arguments.overrides.sets.clone(),
        })),
        dir: None,
        is_anonymous: false,
        is_awaited: arguments.detached,
        on_end: OnEnd::default(),
        standby: None,
        next_progress_seconds: 0.0,
    };
    let run = follow_with(run, !arguments.events && !arguments.detached, |event| {
        leg.take(event)
    })?;
    leg.dir = Some(run.path());
    add_report(&run);
    // A run that has failed at once is reported to whoever waits.
    if run.exit() != Exit::Failed {
        leg.leave_terminal();
    }
    let exit = conclude(&run, arguments, !leg.is_awaited);
    leg.standby = None;
    on_end::call(&leg.on_end, &run);
    exit
}

impl Leg<'_> {
    /// Gives the event back unless it has been printed.
    fn take(&mut self, event: RunEvent) -> Option<RunEvent> {
        match &event {
            RunEvent::Live { engine } => {
                if let Err(error) =
                    control::listen(engine, self.controller.clone(), self.origin.clone())
                {
                    say(&notice(&format!("the run cannot be steered: {error}")));
                }
            }
            RunEvent::Started { dir, .. } => {
                self.dir = Some(dir.clone());
                self.read_record();
            }
            RunEvent::OnEnd(on_end) => {
                self.on_end = on_end.clone();
                // An anonymous record does not say where its plan was.
                if self.is_anonymous && self.origin.lock().is_ok_and(|it| it.plan.is_none()) {
                    self.on_end.folder = ".".into();
                }
                self.start_standby();
                return None;
            }
            RunEvent::Progress(it) => {
                if it.phase > Phase::Launch || it.seconds > DETACH_SECONDS {
                    self.leave_terminal();
                }
                if self.arguments.events && it.seconds < self.next_progress_seconds {
                    return None;
                }
                self.next_progress_seconds = it.seconds + PROGRESS_GAP_SECONDS;
            }
            _ => {}
        }
        if !self.arguments.events {
            return Some(event);
        }
        print_event(event);
        None
    }

    fn read_record(&mut self) {
        let record = self.dir.as_deref().and_then(peek::record);
        self.is_anonymous = record.as_ref().is_none_or(|it| it.anonymous);
        let provenance = record.and_then(|mut it| Some(it.legs.pop()?.provenance));
        if let Some(((path, _), sets)) = provenance.and_then(|it| Some((it.plan?, it.sets)))
            && let Ok(mut origin) = self.origin.lock()
        {
            (origin.plan, origin.sets) = (Some(path.into()), sets);
        }
    }

    fn start_standby(&mut self) {
        let is_due = !self.is_awaited && !self.on_end.words.is_empty();
        let dir = self.dir.as_ref().filter(|_| is_due);
        self.standby = dir.and_then(|dir| Standby::start(dir, &self.on_end).ok());
    }

    fn leave_terminal(&mut self) {
        let Some(dir) = self.dir.as_ref().filter(|_| self.is_awaited) else {
            return;
        };
        self.is_awaited = false;
        if let Err(error) = detach::leave_terminal(dir, self.is_anonymous) {
            let reason = format!("cannot detach the run: {error}");
            let _ = self.controller.send(Command::Stop(reason));
        }
        self.start_standby();
    }
}

/// A reader that has gone does not stop the run.
fn print_event(event: RunEvent) {
    let line = serde_json::to_string(&EventLine { version: 1, event });
    let _ = line.map(|line| writeln!(std::io::stdout(), "{line}"));
}

fn conclude(run: &StoredRun, arguments: &RunArguments, has_summary: bool) -> Result<Exit, Error> {
    let (summary, exit) = (run.summary(), run.exit());
    if arguments.events {
        let summary = Box::new(summary.clone());
        print_event(RunEvent::Summary { summary });
    } else if has_summary {
        print_as(summary, arguments.json, display::summary::text)?;
    }
    let failure = summary.reason.iter().filter(|_| exit == Exit::Failed);
    say_errors(failure.chain(&summary.mismatches), exit);
    let is_text = !arguments.json && !arguments.events;
    if let (Some(path), Exit::Done, true) = (&arguments.options.expect, exit, is_text) {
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
