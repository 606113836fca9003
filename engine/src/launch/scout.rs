//! Asks each machine what it has. The process that looks goes on to be the machine's first agent,
//! so the GPU driver is started once and not twice, and never in the engine.

use std::time::Duration;

use hetmr_agents::channel::Peer;
use hetmr_agents::crew::Heard;
use hetmr_kernels::Stopwatch;
use hetmr_schemas::protocol::agent::{ToAgent, ToEngine};

use super::{Launcher, SiteId};

/// Starting the driver of eight cold GPUs can take tens of seconds.
const PATIENCE: Duration = Duration::from_secs(120);

/// An agent that the driver has not been given yet.
pub(super) struct Scout {
    pub peer: Peer,
    /// Its greeting, kept for the driver.
    pub hello: Option<ToEngine>,
    /// The wait for its survey, until that has come.
    pub due: Option<Stopwatch>,
    gpus: bool,
    /// Why the scout before it failed.
    setback: Option<String>,
}

impl Launcher {
    /// After a `setback`, looks for CPUs alone.
    pub(super) fn scout(&mut self, id: SiteId, setback: Option<String>) {
        let node = &self.nodes[self.sites[id.0].node.0];
        let gpus = setback.is_none() && !node.gpus.is_none();
        match self.spawn(id) {
            Ok(peer) => {
                self.sites[id.0].scout = Some(Scout {
                    peer,
                    hello: None,
                    due: Some(Stopwatch::start()),
                    gpus,
                    setback,
                });
                // Ahead of its greeting, which saves a round trip.
                self.send(peer, &ToAgent::Probe { gpus });
            }
            Err(error) => self.give_up(id, format!("its process could not be started: {error}")),
        }
    }

    pub(super) fn hear_scout(&mut self, id: SiteId, heard: Heard) {
        let Some(scout) = &mut self.sites[id.0].scout else {
            return;
        };
        match heard {
            Heard::Message(hello @ ToEngine::Hello { .. }) => scout.hello = Some(hello),
            Heard::Message(ToEngine::Hardware(mut survey)) if scout.due.is_some() => {
                scout.due = None;
                let failed = |reason| format!("the search for GPUs failed: {reason}");
                survey.notices.extend(scout.setback.take().map(failed));
                self.announce(id, survey);
            }
            Heard::Message(ToEngine::Failed { reason }) | Heard::Ended(reason) => {
                self.lose_scout(id, reason);
            }
            Heard::Message(_) => {}
        }
    }

    pub(super) fn watch_scouts(&mut self) {
        for id in (0..self.sites.len()).map(SiteId) {
            let due = self.sites[id.0]
                .scout
                .as_ref()
                .and_then(|scout| scout.due.as_ref());
            if due.is_some_and(|due| due.elapsed() >= PATIENCE) {
                self.lose_scout(id, "it did not list its devices in 2 minutes".into());
            }
        }
    }

    fn lose_scout(&mut self, id: SiteId, reason: String) {
        let Some(scout) = self.sites[id.0].scout.take() else {
            return;
        };
        self.kill(scout.peer);
        self.peers.remove(&scout.peer);
        match scout.due {
            None => {}
            // A broken driver can take its caller down with it, and the CPUs are still of use.
            Some(_) if scout.gpus => self.scout(id, Some(reason)),
            Some(_) => self.give_up(id, scout.setback.unwrap_or(reason)),
        }
    }
}
