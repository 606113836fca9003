//! A program that runs once for one segment.

use std::process::Stdio;

use super::background::Wait;
use super::capture::Capture;
use super::invocation::{Invocation, Task};
use super::process::{Pipe, Process};
use super::tree::cannot_prepare;
use super::workdir::Workdir;
use super::{Stop, outcome};
use crate::{Cancel, Error, Stopwatch};

/// Where such a program's result comes.
pub(super) const RESULT: Pipe = Pipe::Out;

/// Runs it to its end, which is a success if this is.
pub(super) fn run(
    invocation: &Invocation,
    workdir: &Workdir,
    (task, attempt): (&Task, u32),
    capture: &mut Capture,
    cancel: &Cancel,
) -> Result<(), Stop> {
    let mut variables = vec![
        ("HETMR_SEGMENT", task.segment.to_string()),
        ("HETMR_START", task.items.start.to_string()),
        ("HETMR_END", task.items.end.to_string()),
        ("HETMR_SEED", task.seed.to_string()),
        ("HETMR_ATTEMPT", attempt.to_string()),
    ];
    let work = &invocation.definition.keys.work;
    if invocation.definition.catalog.segment_size() == 1 {
        variables.push(("HETMR_ITEM", invocation.item(task, task.items.start)));
    }
    if work.each.is_some() && work.segment() > 1 {
        list(invocation, workdir, task)?;
        variables.push(("HETMR_ITEMS", workdir.list.display().to_string()));
    }
    let mut command = invocation.command(task, &workdir.home, variables);
    let mut process = Process::spawn(command.stdin(Stdio::null()), None, &workdir.tracker)
        .map_err(|error| outcome::not_started(&command, &error))?;
    let clock = Stopwatch::start();
    let outcome = loop {
        if process.pump(None, capture) {
            let wait = Wait {
                invocation,
                task,
                cancel,
                spent: clock.elapsed(),
            };
            let waited = match process.has_succeeded() {
                true => wait.for_processes(&mut process, capture),
                false => Ok(()),
            };
            break outcome::exit(process.end(capture)).and(waited);
        }
        let stop = match invocation.timeout() {
            _ if cancel.is_set() => Error::Cancelled.into(),
            Some(limit) if clock.elapsed() >= limit.0 => outcome::timed_out(limit),
            _ => continue,
        };
        process.stop(invocation.grace(), capture);
        break Err(stop);
    };
    capture.close();
    outcome
}

/// Writes the segment's items, one a line.
fn list(invocation: &Invocation, workdir: &Workdir, task: &Task) -> Result<(), Stop> {
    let mut text = String::new();
    for number in task.items.clone() {
        let item = invocation.item(task, number);
        if item.contains(['\n', '\r']) {
            let remedy = "write `segment: 1`, or `persistent: true`";
            return Err(format!("item {number} would be several lines of a list; {remedy}").into());
        }
        text += &item;
        text.push('\n');
    }
    (super::tree::remove(&workdir.list).and_then(|()| std::fs::write(&workdir.list, text)))
        .map_err(|error| cannot_prepare(&workdir.list, &error).into())
}
