//! What a host does while it has a link.

use std::time::{Duration, Instant};

use hetmr_schemas::node::Node;
use hetmr_schemas::protocol::host::{FromHost, ToHost};

use super::setup::{Env, Prepared, Setup};
use super::{Ending, Host, Interrupts, Uplink};
use crate::channel::{COUNTER, Error, Peer};
use crate::crew::{Crew, Heard};
use crate::files::{Cache, Counter};

const GLANCE: Duration = Duration::from_millis(5);
/// A batch system signals a whole job at once, and its agents' last answers must still get through.
const LINGER: Duration = Duration::from_millis(900);
/// How long agents get to die, and their keepers to tidy up.
const PARTING: Duration = Duration::from_secs(3);

struct Session<'a> {
    uplink: &'a Uplink,
    env: &'a Env,
    crew: Crew,
    counter: Counter,
}

/// Returns when the link is of no more use, and the agents are gone.
pub(super) fn hold(host: &mut Host, uplink: &Uplink) -> Result<Ending, Error> {
    let (machine, instance) = (host.machine.clone(), host.instance);
    uplink.send(&FromHost::Hello { machine, instance });
    let prepared = match prepare(host.prepared.take(), uplink, &host.interrupts) {
        Ok(prepared) => host.prepared.insert(prepared),
        Err(ending) => return Ok(ending),
    };
    let cache = match Cache::new(&prepared.env) {
        Ok(cache) => cache,
        Err(reason) => return Ok(uplink.resign(reason)),
    };
    let crew = Crew::new(host.interrupts.waker.clone())?;
    let path = crew.folder().join(COUNTER);
    let mut session = Session {
        uplink,
        env: &prepared.env,
        counter: Counter::open(&path, cache, uplink.post().clone(), uplink.link)?,
        crew,
    };
    uplink.send(&FromHost::Ready);
    let ending = session.relay(&host.interrupts);
    session.crew.disband(PARTING);
    ending
}

fn prepare(
    earlier: Option<Prepared>,
    uplink: &Uplink,
    interrupts: &Interrupts,
) -> Result<Prepared, Ending> {
    let listen = || match interrupts.signal() {
        Some(signal) => Err(Ending::Signalled(signal)),
        None => uplink.receive(GLANCE),
    };
    let node: Box<Node> = loop {
        if let Some((ToHost::Brief(node), _)) = listen()? {
            break node;
        }
    };
    if let Some(earlier) = earlier.filter(|earlier| earlier.suits(&node)) {
        return Ok(earlier);
    }
    let mut prepared = Prepared::bare(&node);
    if let Some(lines) = &node.setup {
        let mut setup = Setup::start(&node, lines, &prepared.env).map_err(|error| {
            uplink.resign(format!("cannot start bash for its `setup`: {error}"))
        })?;
        prepared.env = loop {
            match setup.outcome() {
                Some(outcome) => break outcome.map_err(|reason| uplink.resign(reason))?,
                None => drop(listen()?),
            }
        };
    }
    Ok(prepared)
}

impl Session<'_> {
    fn relay(&mut self, interrupts: &Interrupts) -> Result<Ending, Error> {
        let mut signalled = None;
        loop {
            while let Some((Peer(peer), heard)) = self.crew.hear()? {
                self.pass_up(peer, heard);
            }
            while let Some(order) = self.uplink.receive(Duration::ZERO).transpose() {
                match order {
                    Ok((order, body)) => self.obey(order, body),
                    Err(ending) => return Ok(ending),
                }
            }
            if let Some(signal) = interrupts.signal() {
                let since = signalled.get_or_insert_with(|| {
                    self.uplink.send(&FromHost::Draining);
                    Instant::now()
                });
                if signal == libc::SIGINT || since.elapsed() > LINGER {
                    self.crew.disband(PARTING);
                    let name = signal_hook::low_level::signal_name(signal).unwrap_or_default();
                    return Ok(self.uplink.resign(format!("it was sent {name}")));
                }
            }
            self.counter.tend();
            (self.crew).wait(if signalled.is_some() {
                GLANCE
            } else {
                Duration::from_secs(10)
            })?;
        }
    }

    fn pass_up(&self, peer: u64, heard: Heard) {
        self.uplink.send(&match heard {
            Heard::Message(message) => {
                self.counter.note_message(peer, &message);
                FromHost::Message(peer, message)
            }
            Heard::Ended(how) => {
                self.counter.note_end(peer);
                FromHost::Ended(peer, how)
            }
        });
    }

    fn obey(&mut self, order: ToHost, body: Vec<u8>) {
        match order {
            ToHost::Start(peer) => {
                self.counter.note_start(peer);
                let counter = self.crew.folder().join(COUNTER);
                let started = self.crew.start(Peer(peer), |command| {
                    command
                        .arg("--counter")
                        .arg(counter)
                        .env_clear()
                        .envs(self.env);
                });
                if let Err(error) = started {
                    let how = format!("its process could not be started: {error}");
                    self.pass_up(peer, Heard::Ended(how));
                }
            }
            ToHost::Message(peer, message) => {
                self.counter.note_order(peer, &message);
                self.crew.send(Peer(peer), &message);
            }
            ToHost::Kill(peer) => self.crew.kill(Peer(peer)),
            ToHost::File(transfer, reply) => self.counter.deliver(transfer, reply, body),
            ToHost::Brief(_) | ToHost::Dismiss(_) => {}
        }
    }
}
