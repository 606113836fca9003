//! The commands that watch and steer a live run.

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use super::{inspect, runs};
use crate::control::{self, Request};
use crate::display::output::{print, say};
use crate::display::{self, Terminal};
use crate::format::printable;
use crate::schemas::diff::Diff;
use crate::schemas::event::{AgentStatus, Live};
use crate::{Error, Exit, StoredRun, peek};

const POLL: Duration = Duration::from_millis(100);
/// How many polls a command waits for a run that is still starting.
const START_POLLS: u32 = 50;

pub fn watch(run: Option<&Path>) -> Result<Exit, Error> {
    let dir = runs::resolve(run)?;
    let mut terminal = Terminal::watching();
    let name = runs::name_of(&dir).filter(|_| peek::is_live(&dir));
    name.inspect(|name| say(&printable(&format!("{name}, in {}", dir.display()))));
    while peek::is_live(&dir) {
        peek::live(&dir).inspect(|live| terminal.draw(&live.progress));
        sleep(2 * POLL);
    }
    terminal.clear();
    inspect::show(&dir, false)
}

fn live(dir: &Path) -> Result<Live, Error> {
    for _ in 0..START_POLLS {
        match peek::live(dir) {
            Some(live) => return Ok(live),
            None if peek::is_live(dir) => sleep(POLL),
            None => {
                let (status, dir) = (StoredRun::open(dir)?.summary().status, dir.display());
                return Err(Error::Input(format!(
                    "{dir} is not live: its state is {status}"
                )));
            }
        }
    }
    let dir = dir.display();
    Err(Error::Input(format!(
        "{dir} is still starting; try again later"
    )))
}

fn send(dir: &Path, request: Request) -> Result<(Vec<String>, Option<Box<Diff>>), Error> {
    control::send(dir, &live(dir)?, &request)
}

pub fn stop(run: Option<&Path>, now: bool) -> Result<Exit, Error> {
    let dir = runs::resolve(run)?;
    send(&dir, Request::Stop { now })?;
    if !now {
        say("waiting for the running segments to finish; `hetmr stop --now` cancels them");
    }
    while peek::is_live(&dir) {
        sleep(POLL / 4);
    }
    if peek::record(&dir).is_none() {
        return tell("The run was stopped before it had begun.");
    }
    inspect::show(&dir, false)
}

/// `words` are `[RUN] NAME`.
fn run_and_name(words: &[String]) -> Result<(PathBuf, String), Error> {
    let run = words.first().filter(|_| words.len() > 1);
    let name = words.last().cloned().unwrap_or_default();
    Ok((runs::resolve(run.map(Path::new))?, name))
}

pub fn drain(words: &[String], now: bool) -> Result<Exit, Error> {
    let (dir, name) = run_and_name(words)?;
    let (agents, _) = send(
        &dir,
        Request::Drain {
            name: name.clone(),
            now,
        },
    )?;
    if !now {
        return tell(&format!(
            "{name} is draining: it will finish its current work and take no more"
        ));
    }
    let is_at_work = |live: Live| {
        let mut named = live
            .progress
            .agents
            .iter()
            .filter(|it| agents.contains(&it.name));
        named.any(|it| !matches!(it.status, AgentStatus::Drained | AgentStatus::Stopped))
    };
    while peek::live(&dir).is_some_and(is_at_work) {
        sleep(POLL);
    }
    tell(&format!("{name} is drained"))
}

pub fn undrain(words: &[String]) -> Result<Exit, Error> {
    let (dir, name) = run_and_name(words)?;
    send(&dir, Request::Undrain { name: name.clone() })?;
    tell(&format!("{name} is accepting work again"))
}

/// `paths` are `[RUN] [PLAN]`.
pub fn apply(paths: &[PathBuf], sets: Vec<String>) -> Result<Exit, Error> {
    let (run, plan) = match paths {
        [plan] if plan.is_file() => (None, Some(plan)),
        _ => (paths.first(), paths.get(1)),
    };
    let dir = runs::resolve(run.map(PathBuf::as_path))?;
    let plan = plan.map(std::path::absolute).transpose()?;
    let diff = send(&dir, Request::Apply { plan, sets })?.1;
    match diff.filter(|diff| !diff.changes.is_empty()) {
        Some(diff) => print(&(display::diff::text(&diff) + "\nThese changes were applied.\n")),
        None => tell("The run already has this plan."),
    }
}

fn tell(text: &str) -> Result<Exit, Error> {
    print(&(printable(text) + "\n"))
}
