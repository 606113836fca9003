//! A program that runs once for one segment.

use std::process::Stdio;

use super::background::Wait;
use super::capture::Capture;
use super::process::{Pipe, Process};
use super::recipe::{Recipe, Task};
use super::room::Room;
use super::tree::unmade;
use super::{Stop, verdict};
use crate::{Cancel, Error, Stopwatch};

/// Where such a program's result comes.
pub(super) const RESULT: Pipe = Pipe::Out;

/// Runs it to its end, which is a success if this is.
pub(super) fn run(
    recipe: &Recipe,
    room: &Room,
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
    let work = &recipe.job.keys.work;
    if recipe.job.catalog.segment_size() == 1 {
        variables.push(("HETMR_ITEM", recipe.item(task, task.items.start)));
    }
    if work.each.is_some() && work.segment() > 1 {
        list(recipe, room, task)?;
        variables.push(("HETMR_ITEMS", room.list.display().to_string()));
    }
    let mut command = recipe.command(task, &room.home, variables);
    let mut process = Process::spawn(command.stdin(Stdio::null()), None, &room.tracker)
        .map_err(|error| verdict::stillborn(&command, &error))?;
    let clock = Stopwatch::start();
    let outcome = loop {
        if process.pump(None, capture) {
            let wait = Wait {
                recipe,
                task,
                cancel,
                spent: clock.elapsed(),
            };
            let waited = match process.has_succeeded() {
                true => wait.for_processes(&mut process, capture),
                false => Ok(()),
            };
            break verdict::exit(process.end(capture)).and(waited);
        }
        let stop = match work.timeout {
            _ if cancel.is_set() => Error::Cancelled.into(),
            Some(limit) if clock.elapsed() >= limit.0 => verdict::timed_out(limit),
            _ => continue,
        };
        process.stop(capture);
        break Err(stop);
    };
    capture.close();
    outcome
}

/// Writes the segment's items, one a line.
fn list(recipe: &Recipe, room: &Room, task: &Task) -> Result<(), Stop> {
    let mut text = String::new();
    for number in task.items.clone() {
        let item = recipe.item(task, number);
        if item.contains(['\n', '\r']) {
            let remedy = "write `segment: 1`, or `persistent: true`";
            return Err(format!("item {number} would be several lines of a list; {remedy}").into());
        }
        text += &item;
        text.push('\n');
    }
    (super::tree::remove(&room.list).and_then(|()| std::fs::write(&room.list, text)))
        .map_err(|error| unmade(&room.list, &error).into())
}
