//! The control channel: how other hetmr commands steer a live run. It is a client of the library.
//!
//! The engine listens on an abstract Unix socket, which needs no file and no port, and works wherever
//! the run directory is. Each side checks that the other is the same user. A connection carries one
//! line of JSON each way.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::schemas::diff::Diff;
use crate::schemas::event::Live;
use crate::{Command, Controller, Error, Overrides, Plan};

const REQUEST_BYTES_MAX: u64 = 1 << 20;
/// How long the engine waits for a client.
const CLIENT_WAIT: Duration = Duration::from_secs(10);
const CLIENTS_MAX: usize = 64;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Stop {
        now: bool,
    },
    Drain {
        name: String,
        now: bool,
    },
    Undrain {
        name: String,
    },
    Apply {
        plan: Option<PathBuf>,
        sets: Vec<String>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Response {
    Accepted(Vec<String>, Option<Box<Diff>>),
    BadPlan(String),
    Refused(String),
}

/// Where the run's plan came from, for an `apply` that names none.
#[derive(Clone, Default)]
pub struct Origin {
    pub plan: Option<PathBuf>,
    pub sets: Vec<String>,
}

fn address(engine: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("hetmr/engine/{engine}"))
}

fn is_same_user(peer: &UnixStream) -> bool {
    let credentials = rustix::net::sockopt::socket_peercred(peer);
    credentials.is_ok_and(|it| it.uid == rustix::process::geteuid())
}

/// Takes requests for the rest of the process's life.
pub fn listen(engine: &str, run: Controller, origin: Arc<Mutex<Origin>>) -> io::Result<()> {
    let listener = UnixListener::bind_addr(&address(engine)?)?;
    let accept = move || {
        for client in listener.incoming() {
            let Ok(client) = client else {
                std::thread::sleep(Duration::from_millis(100));
                continue;
            };
            if is_same_user(&client) && Arc::strong_count(&origin) <= CLIENTS_MAX {
                let (run, origin) = (run.clone(), Arc::clone(&origin));
                // A plan may be as deeply nested as one that the main thread reads.
                let thread = std::thread::Builder::new().stack_size(8 << 20);
                let _ = thread.spawn(move || serve(client, &run, &origin));
            }
        }
    };
    std::thread::Builder::new().spawn(accept).map(drop)
}

fn serve(mut client: UnixStream, run: &Controller, origin: &Mutex<Origin>) -> io::Result<()> {
    client.set_read_timeout(Some(CLIENT_WAIT))?;
    client.set_write_timeout(Some(CLIENT_WAIT))?;
    let mut line = String::new();
    BufReader::new((&client).take(REQUEST_BYTES_MAX)).read_line(&mut line)?;
    let request = serde_json::from_str(&line).map_err(|error| {
        Error::Input(format!(
            "the engine, hetmr {}, cannot read the request: {error}",
            crate::BUILD
        ))
    });
    let response = match request.and_then(|request| act(request, run, origin)) {
        Ok(reply) => Response::Accepted(reply.agents, reply.diff.map(Box::new)),
        Err(Error::Plan(mistakes)) => Response::BadPlan(mistakes),
        Err(error) => Response::Refused(error.to_string()),
    };
    client.write_all(&serde_json::to_vec(&response)?)
}

fn act(request: Request, run: &Controller, origin: &Mutex<Origin>) -> Result<crate::Reply, Error> {
    let reason = "`hetmr stop` was run".into();
    let (plan, sets) = match request {
        Request::Stop { now: true } => return run.send(Command::Stop(reason)),
        Request::Stop { now: false } => return run.send(Command::Finish(reason)),
        Request::Drain { name, now: true } => return run.send(Command::DrainNow(name)),
        Request::Drain { name, now: false } => return run.send(Command::Drain(name)),
        Request::Undrain { name } => return run.send(Command::Undrain(name)),
        Request::Apply { plan, sets } => (plan, sets),
    };
    let lock = || origin.lock().unwrap_or_else(PoisonError::into_inner);
    let (mut next, mut overrides) = (lock().clone(), Overrides::default());
    let command = if plan.is_none() && !sets.is_empty() {
        next.sets.extend_from_slice(&sets);
        overrides.sets = sets;
        Command::Set(overrides)
    } else {
        if plan.is_some() {
            next = Origin { plan, sets };
        }
        let missing =
            || Error::Input("the run has no original plan file to reread; specify one".into());
        overrides.sets.clone_from(&next.sets);
        let plan = Plan::load(next.plan.as_ref().ok_or_else(missing)?, &overrides)?;
        Command::Apply(Box::new(plan))
    };
    run.send(command).inspect(|_| *lock() = next)
}

/// Sends `request` to the engine of the run in `dir`. Gives the agents and the changes that it concerns.
pub fn send(
    dir: &Path,
    live: &Live,
    request: &Request,
) -> Result<(Vec<String>, Option<Box<Diff>>), Error> {
    let (dir, pid) = (dir.display(), live.pid);
    let place = match &*live.host {
        "" => format!("process {pid} of another machine"),
        host => format!("process {pid} on {host}"),
    };
    let mut engine = UnixStream::connect_addr(&address(&live.engine)?).map_err(|_| {
        Error::Input(format!(
            "{dir} cannot be controlled from this machine: its engine is {place}; run this command there"
        ))
    })?;
    if !is_same_user(&engine) {
        return Err(Error::Input(format!(
            "{dir} is another user's run, and only its owner can control it"
        )));
    }
    // Only `apply` has real work to do: it hashes the plan's inputs.
    let wait = (!matches!(request, Request::Apply { .. })).then_some(3 * CLIENT_WAIT);
    let mut exchange = || -> io::Result<Response> {
        engine.set_read_timeout(wait)?;
        engine.write_all((serde_json::to_string(request)? + "\n").as_bytes())?;
        Ok(serde_json::from_reader(BufReader::new(&engine))?)
    };
    let silent = |error| Error::Run(format!("the engine, {place}, did not answer: {error}"));
    match exchange().map_err(silent)? {
        Response::Accepted(agents, diff) => Ok((agents, diff)),
        Response::BadPlan(mistakes) => Err(Error::Plan(mistakes)),
        Response::Refused(reason) => Err(Error::Input(reason)),
    }
}
