//! The commands and links that lead to hosts and relays, and the messages from those.

use std::time::{Duration, Instant};

use hetmr_agents::transport::{Error, LinkId, Route, decode};
use hetmr_schemas::protocol::host::{FromHost, HostConfig, ToHost};
use tracing::info;

use super::{Cluster, Membership};
use crate::dag::NodeId;
use crate::launch::connection::{Connection, Context, State};
use crate::launch::event::MachineId;
use crate::launch::launcher::Port;
use crate::launch::launcher_for;
use crate::launch::network::{Network, NetworkEvent};

/// At the end, how long links get to close; and commands get twice this after SIGTERM.
const CLOSE_WAIT: Duration = Duration::from_secs(1);

impl Cluster {
    /// A tag for links to `node`. The network is up afterwards.
    fn new_tag(&mut self, node: NodeId) -> Result<u64, Error> {
        if self.network.is_none() {
            let (served, waker) = (self.served.clone(), self.waker.clone());
            self.network = Some(Network::start(served, &self.options.run_dir, waker)?);
        }
        self.tags.push(node);
        Ok(self.tags.len() as u64 - 1)
    }

    pub(super) fn listen(&mut self, node: NodeId, port: Port) -> Result<(), Error> {
        self.state_files.extend(port.state_files);
        let (tag, title) = (self.new_tag(node)?, self.title(node, ""));
        info!(
            "{title}: waiting for machines to join at port {}",
            port.listener.port
        );
        if let Some(network) = &self.network {
            let events = network.sender.clone();
            let notify = move |text| events.send(NetworkEvent::Notice(format!("{title}: {text}")));
            (port.listener).accept(port.key, network.router.handle.clone(), tag, notify)?;
        }
        self.listeners.push(port.listener);
        self.join_commands.push(port.command);
        Ok(())
    }

    /// Starts the commands that are due, and notes those that have ended.
    pub(super) fn check_connections(&mut self) {
        for at in 0..self.connections.len() {
            let Connection { state, command, .. } = &mut self.connections[at];
            let failure = match state {
                State::Waiting(due) if *due <= Instant::now() => self.connect(at).err(),
                State::Running(attempt) => attempt.failure(&command.shown),
                _ => None,
            };
            if let Some(reason) = failure {
                self.fail_connection(at, reason);
            }
        }
    }

    fn connect(&mut self, at: usize) -> Result<(), String> {
        let node = self.connections[at].node;
        let tag = self.new_tag(node).map_err(|error| error.to_string())?;
        let context = Context {
            node: &self.nodes[node.0].keys,
            options: &self.options,
            executable: &self.executable,
            network: self.network.as_ref().ok_or("the network is down")?,
            private_folder: self.local.folder(),
        };
        (self.connections[at].start(tag, context)).map_err(|error| error.to_string())
    }

    fn fail_connection(&mut self, at: usize, reason: String) {
        let Connection { node, command, .. } = &self.connections[at];
        let (node, name) = (*node, command.machine.clone());
        let title = self.title(node, &name);
        let others_work = self.machines.iter().any(|machine| machine.is_in_use());
        let connection = &mut self.connections[at];
        if connection.retry(&reason, others_work && !self.nodes[node.0].keys.required) {
            if connection.has_worked && connection.reported != reason {
                connection.reported.clone_from(&reason);
                self.notify(format!(
                    "{title} is unreachable, and will be tried again: {reason}"
                ));
            }
            return;
        }
        let has_worked = (self.machines.iter())
            .any(|it| it.node == node && it.has_worked && (name.is_empty() || it.name == name));
        let text = match has_worked {
            true => format!("{title} has ended: {reason}"),
            false => self.did_not_start(node, &name, &reason),
        };
        if (self.connections.iter()).all(|it| it.node != node || matches!(it.state, State::Failed))
        {
            self.fail_node(node, text);
        } else {
            self.notify(text);
            self.arrive(node, name);
        }
    }

    pub(super) fn connection_of(&mut self, link: LinkId) -> Option<&mut Connection> {
        let mut connections = self.connections.iter_mut();
        connections.find(|it| matches!(&it.state, State::Running(it) if it.link == Some(link)))
    }

    fn connection_tagged(&mut self, tag: u64) -> Option<&mut Connection> {
        let mut connections = self.connections.iter_mut();
        connections.find(|it| matches!(&it.state, State::Running(it) if it.tag == tag))
    }

    pub(super) fn send_to_host(&self, to: Route, message: &ToHost) {
        self.send_to_host_with(to, message, Vec::new());
    }

    pub(super) fn send_to_host_with(&self, to: Route, message: &ToHost, body: Vec<u8>) {
        if let Some(network) = &self.network {
            network.router.handle.send_with(to, message, body);
        }
    }

    /// Handles one event, and says whether there was one.
    pub(super) fn poll_network(&mut self) -> bool {
        let Some(event) = (self.network.as_ref()).and_then(|it| it.events.try_recv().ok()) else {
            return false;
        };
        match event {
            NetworkEvent::Opened(tag, link) => self.on_open(tag, link),
            NetworkEvent::Message(from, message, body) => {
                match (message, self.routes.get(&from), self.links.get(&from.link)) {
                    (FromHost::Hello { machine, instance }, None, Some(&node)) => {
                        self.on_hello(node, from, machine, instance);
                    }
                    (message, Some(&machine), _) => self.on_host_message(machine, message, &body),
                    (message, None, Some(&node)) if from.via.is_none() => {
                        self.on_relay_message(node, from.link, message);
                    }
                    _ => {}
                }
            }
            NetworkEvent::Closed(tag, link, reason) => {
                let was_open = self.links.remove(&link).is_some();
                (self.machines_behind(link).iter()).for_each(|&id| self.lose_machine(id, &reason));
                let node = self.tags[tag as usize];
                if let Some(attempt) = self.connection_tagged(tag).and_then(|it| it.attempt()) {
                    attempt.closed = Some((Instant::now(), reason));
                } else if !was_open && self.nodes[node.0].membership == Membership::Open {
                    self.notify_once(format!("{}: {reason}", self.title(node, "")));
                }
            }
            NetworkEvent::HandshakeFailed(tag, error) => {
                if let Some(connection) = self.connection_tagged(tag)
                    && let State::Running(attempt) = &mut connection.state
                {
                    attempt.fail_handshake(error, &connection.command.shown);
                }
            }
            NetworkEvent::Notice(text) => self.notify_once(text),
        }
        true
    }

    fn notify_once(&mut self, text: String) {
        if self.noticed.insert(text.clone()) {
            self.notify(text);
        }
    }

    fn on_open(&mut self, tag: u64, link: LinkId) {
        let id = self.tags[tag as usize];
        self.links.insert(link, id);
        let Some(connection) = self.connection_tagged(tag) else {
            return;
        };
        (connection.attempt().into_iter()).for_each(|attempt| attempt.link = Some(link));
        let renewed = connection.renewed;
        if self.nodes[id.0].membership == Membership::Relay {
            info!("{}: connected; asking for machines", self.title(id, ""));
            let node = Box::new(self.nodes[id.0].keys.clone());
            self.send_to_host(link.into(), &ToHost::Allocate { node, renewed });
        }
    }

    /// Gives a host its old machine, or one of its name that has no host, or a new one.
    fn on_hello(&mut self, node: NodeId, route: Route, name: String, instance: u64) {
        let launched = self
            .connection_of(route.link)
            .filter(|_| route.via.is_none());
        let name = launched.map_or(name, |connection| connection.command.machine.clone());
        let namesakes = || {
            let machines = self.machines.iter().enumerate();
            machines.filter(|(_, machine)| machine.node == node && machine.name == name)
        };
        let own = namesakes().find(|(_, machine)| machine.instance == instance);
        let id = match own.or_else(|| namesakes().find(|(_, machine)| machine.route.is_none())) {
            Some((at, _)) => MachineId(at),
            None => self.add_machine(node, name),
        };
        self.lose_machine(id, "it has connected again");
        (self.machines[id.0].route, self.machines[id.0].instance) = (Some(route), instance);
        self.routes.insert(route, id);

        let keys = &self.nodes[node.0].keys;
        let mut config = HostConfig {
            env: keys.env.clone(),
            setup: keys.setup.clone(),
            // `ssh` gives no login shell, and it is the profile that defines `module`.
            login_shell: keys.ssh.is_some(),
            ..HostConfig::default()
        };
        launcher_for(keys).configure(&mut config);
        self.send_to_host(route, &ToHost::Configure(config));
        info!("{}: connected", self.machine_title(id));
        match keys.setup {
            Some(_) => info!("{}: running its `setup`", self.machine_title(id)),
            None => self.probe(id, None),
        }
    }

    fn on_host_message(&mut self, id: MachineId, message: FromHost, body: &[u8]) {
        let is_its = |peer| self.peers.get(&peer) == Some(&id);
        match message {
            // Any other was probed when it said hello.
            FromHost::Ready if self.nodes[self.machines[id.0].node.0].keys.setup.is_some() => {
                self.probe(id, None)
            }
            FromHost::Forward(peer) if is_its(peer) => match decode(body) {
                Ok(message) => self.on_message(peer, message),
                Err(error) => self.fail_machine(id, error.to_string()),
            },
            FromHost::Exited(peer, how) if is_its(peer) => self.on_exit(peer, how),
            FromHost::Failed(reason) => self.fail_machine(id, reason),
            FromHost::Lost(reason) => self.lose_machine(id, &reason),
            FromHost::Expiring => {
                self.notify(format!("{} has been told to stop", self.machine_title(id)));
                self.expire(id);
            }
            _ => {}
        }
    }

    fn on_relay_message(&mut self, node: NodeId, link: LinkId, message: FromHost) {
        let (machines, title) = (self.machines_behind(link), self.title(node, ""));
        match (message, self.connection_of(link)) {
            (FromHost::Notice(text), _) => self.notify(format!("{title}: {text}")),
            (FromHost::Renewed, Some(connection)) => connection.renewed += 1,
            (FromHost::Expect(hosts), Some(connection)) => {
                connection.has_worked = true;
                info!("{title}: machines to wait for: {hosts}");
                self.expect(node, hosts);
            }
            (FromHost::Expiring, _) => machines.into_iter().for_each(|id| self.expire(id)),
            (FromHost::Failed(reason), connection) => {
                if let Some(connection) = connection {
                    connection.has_worked = false;
                    (connection.attempt().into_iter())
                        .for_each(|it| it.cause = Some(reason.clone()));
                }
                (machines.into_iter()).for_each(|id| self.lose_machine(id, &reason));
                self.send_to_host(link.into(), &ToHost::Exit(None));
            }
            _ => {}
        }
    }

    fn machines_behind(&self, link: LinkId) -> Vec<MachineId> {
        let behind = self.routes.iter().filter(|(route, _)| route.link == link);
        behind.map(|(_, &machine)| machine).collect()
    }

    /// Ends every host that was launched, and those that joined if the run is complete.
    pub(super) fn disconnect(&mut self) {
        let Some(network) = &self.network else { return };
        let is_launched = |node: &NodeId| self.nodes[node.0].membership != Membership::Open;
        (self.links).retain(|_, node| self.is_complete || is_launched(node));
        (self.links.keys()).for_each(|&link| network.router.handle.send(link, &ToHost::Exit(None)));
        let began = Instant::now();
        loop {
            for event in network.events.try_iter() {
                if let NetworkEvent::Closed(_, link, _) = event {
                    self.links.remove(&link);
                }
            }
            self.connections.retain_mut(|connection| {
                let exit_wait = connection.command.exit_wait;
                connection.attempt().is_some_and(|attempt| {
                    let wait =
                        exit_wait * u32::from(attempt.link.is_some() && attempt.closed.is_none());
                    if began.elapsed() >= wait {
                        attempt.terminate();
                    }
                    !attempt.has_exited() && began.elapsed() < wait + 2 * CLOSE_WAIT
                })
            });
            let is_closed = self.links.is_empty() || began.elapsed() > CLOSE_WAIT;
            if self.connections.is_empty() && is_closed {
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
