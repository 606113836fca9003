//! What a host does while it has a link.

use std::time::{Duration, Instant};

use hetmr_schemas::protocol::agent::{Limits, ToAgent};
use hetmr_schemas::protocol::host::{
    FromHost, HostConfig, PATIENCE_MAX, PATIENCE_MIN, Peer, SAVE_MARGIN, ToHost,
};
use signal_hook::consts::SIGINT;

use super::ages::SegmentAges;
use super::setup::{self, Env, Setup};
use super::{HostExit, StopSignals, Uplink};
use crate::process::{AgentEvent, AgentSet, Executable};
use crate::transfer::{Cache, FileService};
use crate::transport::{Error, FILE_SERVICE, decode};

const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// A batch system signals a whole job at once, and its agents' last answers must still get through.
const SIGTERM_DELAY: Duration = Duration::from_millis(900);
/// How long agents get to die, and their supervisors to clean up.
const KILL_WAIT: Duration = Duration::from_secs(3);

/// The agents' environment, and what it was made from.
pub(super) type Prepared = Option<(HostConfig, Env)>;

struct Session<'a> {
    uplink: &'a Uplink,
    env: &'a Env,
    agents: AgentSet,
    files: FileService,
    /// How long programs get after a SIGTERM: the longest `grace` so far, and time to send what they save.
    grace: Duration,
    /// None where the node sets its patience.
    ages: Option<SegmentAges>,
}

/// Returns when the link is of no more use, and the agents are gone.
pub(super) fn run(
    uplink: &Uplink,
    signals: &StopSignals,
    prepared: &mut Prepared,
) -> Result<HostExit, Error> {
    let (config, env) = match prepare(prepared.take(), uplink, signals) {
        Ok(made) => &*prepared.insert(made),
        Err(exit) => return Ok(exit),
    };
    let cache = match Cache::new(env) {
        Ok(cache) => cache,
        Err(reason) => return Ok(uplink.fail(reason)),
    };
    let executable = Executable::open(Executable::CURRENT)?;
    let agents = AgentSet::new(executable, signals.waker.clone())?;
    let path = agents.folder().join(FILE_SERVICE);
    let mut session = Session {
        files: FileService::start(&path, cache, uplink.router().clone(), uplink.link)?,
        uplink,
        env,
        agents,
        grace: Duration::ZERO,
        ages: config.patience.is_none().then(SegmentAges::default),
    };
    uplink.send(&FromHost::Ready);
    let exit = session.serve(signals);
    session.agents.kill_all(KILL_WAIT);
    exit
}

fn prepare(
    earlier: Prepared,
    uplink: &Uplink,
    signals: &StopSignals,
) -> Result<(HostConfig, Env), HostExit> {
    let receive = || match signals.received() {
        Some(signal) => Err(HostExit::Signalled(signal)),
        None => uplink.receive(POLL_INTERVAL),
    };
    let config = loop {
        if let Some((ToHost::Configure(config), _)) = receive()? {
            break config;
        }
    };
    uplink.set_patience(config.patience.map_or(PATIENCE_MIN, |patience| patience.0));
    if let Some(earlier) = earlier.filter(|earlier| earlier.0 == config) {
        return Ok(earlier);
    }
    let mut env = setup::initial_env(&config);
    if let Some(lines) = &config.setup {
        let mut setup = Setup::start(&config, lines, &env)
            .map_err(|error| uplink.fail(format!("cannot start bash for its `setup`: {error}")))?;
        env = loop {
            match setup.outcome() {
                Some(outcome) => break outcome.map_err(|reason| uplink.fail(reason))?,
                None => drop(receive()?),
            }
        };
    }
    Ok((config, env))
}

impl Session<'_> {
    fn serve(&mut self, signals: &StopSignals) -> Result<HostExit, Error> {
        let mut signalled = None;
        loop {
            while let Some((peer, event)) = self.agents.try_recv()? {
                self.report(peer, event);
            }
            while let Some(received) = self.uplink.receive(Duration::ZERO).transpose() {
                match received {
                    Ok((message, body)) => self.handle(message, body),
                    Err(exit) => return Ok(exit),
                }
            }
            if let Some(signal) = signals.received() {
                let since = signalled.get_or_insert_with(|| {
                    self.uplink.send(&FromHost::Signalled);
                    Instant::now()
                });
                if signal == SIGINT || since.elapsed() > SIGTERM_DELAY + self.grace {
                    self.agents.kill_all(KILL_WAIT);
                    let name = signal_hook::low_level::signal_name(signal).unwrap_or_default();
                    return Ok(self.uplink.fail(format!("it was sent {name}")));
                }
            }
            self.files.renew_claims();
            let next_heartbeat = self.uplink.beat();
            (self.agents).wait(signalled.map_or(next_heartbeat, |_| POLL_INTERVAL))?;
            if let Some(ages) = &self.ages {
                let oldest = ages.oldest(Instant::now());
                self.uplink
                    .set_patience(oldest.clamp(PATIENCE_MIN, PATIENCE_MAX));
            }
        }
    }

    fn report(&mut self, peer: Peer, event: AgentEvent) {
        match event {
            AgentEvent::Message(message, bytes) => {
                self.files.note_from_agent(peer, &message);
                (self.ages.iter_mut())
                    .for_each(|it| it.note_from_agent(peer, &message, Instant::now()));
                let forward = FromHost::Forward(peer);
                (self.uplink.router()).send_with(self.uplink.link, &forward, bytes);
            }
            AgentEvent::Exited(how) => {
                self.files.note_exit(peer);
                self.ages.iter_mut().for_each(|ages| ages.note_exit(peer));
                self.uplink.send(&FromHost::Exited(peer, how));
            }
        }
    }

    fn note_grace(&mut self, message: &ToAgent) {
        let grace = match message {
            ToAgent::Open { job, .. } => Limits::of(&job.problem).grace,
            ToAgent::Limits(_, limits) => limits.grace,
            _ => None,
        };
        self.grace = grace.map_or(self.grace, |grace| self.grace.max(grace.0 + SAVE_MARGIN));
    }

    fn handle(&mut self, message: ToHost, body: Vec<u8>) {
        match message {
            ToHost::Start(peer) => {
                self.files.note_start(peer);
                let service = self.agents.folder().join(FILE_SERVICE);
                let started = self.agents.start(peer, |command| {
                    command.arg("--file-service").arg(service);
                    command.env_clear().envs(self.env);
                });
                if let Err(error) = started {
                    let how = format!("its process could not be started: {error}");
                    self.report(peer, AgentEvent::Exited(how));
                }
            }
            ToHost::Forward(peer) => {
                if let Ok(message) = decode(&body) {
                    self.files.note_to_agent(peer, &message);
                    self.note_grace(&message);
                    (self.ages.iter_mut())
                        .for_each(|it| it.note_to_agent(peer, &message, Instant::now()));
                }
                self.agents.send(peer, body);
            }
            ToHost::Kill(peer) => self.agents.kill(peer),
            ToHost::Transfer(transfer, reply) => self.files.deliver(transfer, reply, body),
            ToHost::Configure(_) | ToHost::Allocate(_) | ToHost::Permit(_) | ToHost::Exit(_) => {}
        }
    }
}
