//! Machines as they come and go.
//!
//! Each is first probed for its devices. The process that looks then becomes the machine's first
//! agent, so the GPU driver is started once and not twice, and never in the engine.

use std::time::Duration;

use hetmr_agents::transport::Route;
use hetmr_kernels::Stopwatch;
use hetmr_schemas::protocol::agent::{Hardware, ToAgent, ToEngine};
use hetmr_schemas::protocol::host::{Peer, ToHost};
use tracing::info;

use super::{Cluster, Membership};
use crate::dag::NodeId;
use crate::launch::event::{ClusterEvent, MachineId, MachineInfo};

const NAME_CHARS_MAX: usize = 40;
/// Starting the driver of eight cold GPUs can take tens of seconds.
const PROBE_TIMEOUT: Duration = Duration::from_secs(120);

/// One machine of one node.
pub(super) struct Machine {
    pub node: NodeId,
    /// Empty where the node is one machine.
    pub name: String,
    prefix: String,
    /// The way to its host, while it has one.
    pub route: Option<Route>,
    /// What its host calls it.
    pub host_name: String,
    pub state: State,
    /// The process that probed it and its `Hello`, until it is needed as an agent.
    pub spare: Option<(Peer, ToEngine)>,
    pub has_worked: bool,
}

pub(super) enum State {
    /// Not connected, or running its `setup`.
    Unavailable,
    Probing(Probe),
    Ready,
    /// Its time limit is near. It starts no agent, and is given back when its last has exited.
    Expiring,
}

pub(super) struct Probe {
    peer: Peer,
    clock: Stopwatch,
    gpus: bool,
    /// Why the probe before it failed.
    earlier_failure: Option<String>,
}

impl Machine {
    pub fn is_in_use(&self) -> bool {
        matches!(self.state, State::Ready | State::Expiring)
    }

    fn has_spare(&self, peer: Peer) -> bool {
        self.spare.as_ref().is_some_and(|spare| spare.0 == peer)
    }
}

impl Cluster {
    pub(super) fn add_machine(&mut self, node: NodeId, name: String) -> MachineId {
        let keys = &self.nodes[node.0].keys;
        // It becomes part of file names.
        let is_unsafe = |c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c);
        let tail = format!("{name:.NAME_CHARS_MAX$}").replace(is_unsafe, "_");
        let is_free = |prefix: &String| {
            self.nodes.iter().all(|node| node.keys.name != *prefix)
                && self.machines.iter().all(|it| it.prefix != *prefix)
        };
        let mut prefixes = (1..).map(|nth| match nth {
            1 => format!("{}-{tail}", keys.name),
            _ => format!("{}-{tail}-{nth}", keys.name),
        });
        let prefix = keys.is_many().then(|| prefixes.find(is_free)).flatten();
        self.machines.push(Machine {
            node,
            name,
            prefix: prefix.unwrap_or_else(|| keys.name.clone()),
            route: None,
            host_name: String::new(),
            state: State::Unavailable,
            spare: None,
            has_worked: false,
        });
        MachineId(self.machines.len() - 1)
    }

    pub(super) fn machine_title(&self, id: MachineId) -> String {
        self.title(self.machines[id.0].node, &self.machines[id.0].name)
    }

    /// After an `earlier_failure`, looks for CPUs alone.
    pub(super) fn probe(&mut self, id: MachineId, earlier_failure: Option<String>) {
        let node = &self.nodes[self.machines[id.0].node.0].keys;
        let gpus = earlier_failure.is_none() && !node.gpus.is_none();
        let opencl = !node.opencl.is_none();
        info!("{}: listing its devices", self.machine_title(id));
        match self.spawn(id) {
            Ok(peer) => {
                self.machines[id.0].state = State::Probing(Probe {
                    peer,
                    clock: Stopwatch::start(),
                    gpus,
                    earlier_failure,
                });
                // Ahead of its `Hello`, which saves a round trip.
                self.send(peer, &ToAgent::Probe { gpus, opencl });
            }
            Err(error) => {
                self.fail_machine(id, format!("its process could not be started: {error}"))
            }
        }
    }

    pub(super) fn check_probes(&mut self) {
        for id in (0..self.machines.len()).map(MachineId) {
            if let State::Probing(probe) = &self.machines[id.0].state
                && probe.clock.elapsed() >= PROBE_TIMEOUT
            {
                self.fail_probe(
                    id,
                    probe.peer,
                    "it did not list its devices in 2 minutes".into(),
                );
            }
        }
    }

    /// Kills the process that probes, or has probed, a machine.
    fn fail_probe(&mut self, id: MachineId, peer: Peer, reason: String) {
        self.kill(peer);
        self.peers.remove(&peer);
        let machine = &mut self.machines[id.0];
        machine.spare = None;
        match std::mem::replace(&mut machine.state, State::Unavailable) {
            // A broken driver can crash its caller, and the CPUs are still of use.
            State::Probing(probe) if probe.gpus => self.probe(id, Some(reason)),
            State::Probing(probe) => self.fail_machine(id, probe.earlier_failure.unwrap_or(reason)),
            state => machine.state = state,
        }
    }

    pub(super) fn on_message(&mut self, peer: Peer, message: ToEngine) {
        let Some(&id) = self.peers.get(&peer) else {
            return;
        };
        let machine = &mut self.machines[id.0];
        if machine.is_in_use() && !machine.has_spare(peer) {
            return self.events.push_back(ClusterEvent::Message(peer, message));
        }
        match (message, &mut machine.state) {
            (hello @ ToEngine::Hello { .. }, _) => machine.spare = Some((peer, hello)),
            (ToEngine::Hardware(mut hardware), State::Probing(probe)) => {
                let failed = |reason| format!("the search for GPUs failed: {reason}");
                (hardware.notices).extend(probe.earlier_failure.take().map(failed));
                self.report_ready(id, hardware);
            }
            (ToEngine::Failed { reason }, _) => self.fail_probe(id, peer, reason),
            _ => {}
        }
    }

    pub(super) fn on_exit(&mut self, peer: Peer, how: String) {
        let Some(&id) = self.peers.get(&peer) else {
            return;
        };
        let machine = &self.machines[id.0];
        if !machine.is_in_use() || machine.has_spare(peer) {
            return self.fail_probe(id, peer, how);
        }
        self.peers.remove(&peer);
        self.events.push_back(ClusterEvent::AgentExited(peer, how));
        self.release_if_expired(id);
    }

    fn report_ready(&mut self, id: MachineId, hardware: Hardware) {
        let (threads, gpus) = (hardware.cpu.threads, hardware.gpus.len());
        info!(
            "{}: ready; CPU threads: {threads}, GPUs: {gpus}",
            self.machine_title(id)
        );
        let machine = &mut self.machines[id.0];
        (machine.state, machine.has_worked) = (State::Ready, true);
        let (node, name) = (machine.node, machine.name.clone());
        self.events
            .push_back(ClusterEvent::MachineReady(MachineInfo {
                node,
                id,
                prefix: machine.prefix.clone(),
                hardware,
            }));
        if let Some(connection) = &mut self.nodes[node.0].connection {
            (connection.has_worked, connection.reported) = (true, String::new());
        }
        self.arrive(node, name);
    }

    /// The machine cannot work, for `reason`.
    pub(super) fn fail_machine(&mut self, id: MachineId, reason: String) {
        let machine = &self.machines[id.0];
        let (node, was_in_use) = (machine.node, machine.is_in_use());
        let Some(route) = machine.route else {
            return self.fail_node(node, self.did_not_start(node, &machine.name, &reason));
        };
        self.refuse_host(node, route, reason.clone());
        self.lose_machine(id, &reason);
        if !was_in_use && self.nodes[node.0].membership == Membership::Open {
            self.report_no_start(id, &reason);
        }
    }

    /// The notice goes first, since nobody may be listening once the node is settled.
    fn report_no_start(&mut self, id: MachineId, reason: &str) {
        let (node, name) = (self.machines[id.0].node, self.machines[id.0].name.clone());
        self.notify(self.did_not_start(node, &name, reason));
        self.arrive(node, name);
    }

    /// Forgets a machine's host and agents, if it has any.
    pub(super) fn lose_machine(&mut self, id: MachineId, reason: &str) {
        let machine = &mut self.machines[id.0];
        let Some(route) = machine.route.take() else {
            return;
        };
        let was_in_use = machine.is_in_use();
        (machine.state, machine.spare) = (State::Unavailable, None);
        let node = machine.node;
        self.routes.remove(&route);
        if route.via.is_some() {
            self.permits.remove(&route);
        }
        self.update_record(node);
        self.peers.retain(|_, machine| *machine != id);
        info!("{}: disconnected: {reason}", self.machine_title(id));
        if was_in_use {
            self.events
                .push_back(ClusterEvent::MachineLost(id, reason.into()));
        } else if route.via.is_some() {
            self.report_no_start(id, reason);
        }
    }

    pub(super) fn expire(&mut self, id: MachineId) {
        if let state @ State::Ready = &mut self.machines[id.0].state {
            *state = State::Expiring;
            self.events.push_back(ClusterEvent::MachineExpiring(id));
            self.release_if_expired(id);
        }
    }

    /// It has only its programs' `grace` left.
    pub(super) fn end(&mut self, id: MachineId) {
        self.expire(id);
        if self.machines[id.0].is_in_use() {
            self.events.push_back(ClusterEvent::MachineEnding(id));
        }
    }

    /// A machine that is charged for is given back as soon as its last agent has exited.
    fn release_if_expired(&mut self, id: MachineId) {
        let machine = &self.machines[id.0];
        if let (State::Expiring, Some(route)) = (&machine.state, machine.route)
            && (self.peers.iter()).all(|(&peer, &at)| at != id || machine.has_spare(peer))
        {
            self.send_to_host(route, &ToHost::Exit(None));
            self.lose_machine(id, "it was told to stop");
        }
    }
}
