//! A program that runs once for one segment.

use std::path::Path;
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
    let (work, catalog) = (
        &invocation.definition.keys.work,
        &invocation.definition.catalog,
    );
    let numbers = [
        ("HETMR_SEGMENT", task.visible_segment(work)),
        ("HETMR_START", task.numbers.as_ref().map(|it| it.start)),
        ("HETMR_END", task.numbers.as_ref().map(|it| it.end)),
        ("HETMR_SEED", task.seed(work).map(u64::from)),
        ("HETMR_ATTEMPT", Some(attempt.into())),
    ];
    let numbers = numbers.into_iter();
    let mut variables =
        Vec::from_iter(numbers.filter_map(|(name, it)| Some((name, it?.to_string()))));
    // With `cache`, what a program sees must not depend on how many items there are.
    let is_single = if work.cache {
        work.segment()
    } else {
        catalog.segment_size()
    } == 1;
    if is_single || work.has_points() {
        variables.extend(invocation.items(task).next().map(|it| ("HETMR_ITEM", it)));
    }
    if catalog.is_listed() && work.segment() > 1 {
        let items = task.items.numbers().zip(invocation.items(task));
        variables.push(("HETMR_ITEMS", list(&workdir.list, items)?));
    }
    if task.seed(work).is_none() {
        let seeds = task
            .items
            .numbers()
            .zip(task.seeds.iter().map(u32::to_string));
        variables.push((
            "HETMR_SEEDS",
            list(&workdir.list.with_file_name("seeds.txt"), seeds)?,
        ));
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

/// Writes a line for each item to `path`, and gives that as text.
fn list(path: &Path, lines: impl Iterator<Item = (u64, String)>) -> Result<String, Stop> {
    let mut text = String::new();
    for (number, line) in lines {
        if line.contains(['\n', '\r']) {
            let remedy = "write `segment: 1`, or `persistent: true`";
            return Err(format!("item {number} would be several lines of a list; {remedy}").into());
        }
        text += &line;
        text.push('\n');
    }
    (super::tree::remove(path).and_then(|()| std::fs::write(path, text)))
        .map_err(|error| cannot_prepare(path, &error))?;
    Ok(path.display().to_string())
}
