//! The messages of hosts and relays.

use hetmr_agents::transport::{LinkId, Route, decode};
use hetmr_schemas::protocol::host::{Allocation, FromHost, HostConfig, ToHost};
use tracing::info;

use super::{Cluster, Membership};
use crate::dag::NodeId;
use crate::launch::event::MachineId;
use crate::launch::launcher_for;
use crate::launch::network::NetworkEvent;

pub(super) const REMOVED: &str = "its node was taken out of the run";

impl Cluster {
    pub(super) fn send_to_host(&self, to: Route, message: &ToHost) {
        self.send_to_host_with(to, message, Vec::new());
    }

    pub(super) fn send_to_host_with(&self, to: Route, message: &ToHost, body: Vec<u8>) {
        if let Some(router) = self.router() {
            router.send_with(to, message, body);
        }
    }

    /// Handles one event, and says whether there was one.
    pub(super) fn poll_network(&mut self) -> bool {
        let Some(event) = (self.network.as_ref()).and_then(|it| it.events.try_recv().ok()) else {
            return false;
        };
        match event {
            NetworkEvent::Opened(node, link) => self.on_open(node, link),
            NetworkEvent::Message(from, message, body) => {
                match (message, self.routes.get(&from), self.links.get(&from.link)) {
                    (FromHost::Heartbeat(permit), _, Some(&node)) => {
                        self.on_heartbeat(node, from, permit.span);
                    }
                    (FromHost::Hello { machine }, None, Some(&node)) => {
                        self.on_hello(node, from, machine);
                    }
                    (message, Some(&machine), _) => self.on_host_message(machine, message, &body),
                    (message, None, Some(&node)) if from.via.is_none() => {
                        self.on_relay_message(node, from.link, message);
                    }
                    _ => {}
                }
            }
            NetworkEvent::Closed(node, link, reason) => self.on_close(node, link, &reason),
            NetworkEvent::Refused(node, why) => {
                self.notify_once(format!("{}: {why}", self.title(node, "")))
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

    fn on_open(&mut self, id: NodeId, link: LinkId) {
        self.links.insert(link, id);
        let (links, has_others) = (self.links_of(id), self.nodes.len() > 1);
        let node = &mut self.nodes[id.0];
        if node.is_removed {
            return self.send_to_host(link.into(), &ToHost::Exit(Some(REMOVED.into())));
        }
        // A relay on this machine is no successor of an earlier one, which removes its own record.
        let is_local = (node.connection.as_ref()).is_some_and(|it| it.command.hops.is_empty());
        if !is_local {
            self.records.note_reached(&node.keys.name, links);
        }
        let (Some(connection), Membership::Relay) = (&mut node.connection, node.membership) else {
            return;
        };
        let earlier = connection.link.replace(link);
        let allocation = Box::new(Allocation {
            node: node.keys.clone(),
            renewed: node.renewed,
            has_others,
            grace: self.options.grace,
            record: self.records.path(&node.keys.name).filter(|_| is_local),
        });
        earlier.inspect(|&old| self.close(old, "another relay has taken its place"));
        info!("{}: connected; asking for machines", self.title(id, ""));
        self.send_to_host(link.into(), &ToHost::Allocate(allocation));
    }

    /// Hosts behind a relay are not lost with it, since they may continue for their patience.
    fn on_close(&mut self, id: NodeId, link: LinkId, reason: &str) {
        self.links.remove(&link);
        self.permits.remove(&link.into());
        if let Some(&machine) = self.routes.get(&link.into()) {
            self.lose_machine(machine, reason);
        }
        if let Some(connection) = &mut self.nodes[id.0].connection {
            connection.link.take_if(|own| *own == link);
        }
    }

    /// Gives a host a machine of its name that has none, or a new one.
    fn on_hello(&mut self, node: NodeId, route: Route, host_name: String) {
        let is_one = self.nodes[node.0].membership == Membership::Plan;
        let name = if is_one {
            String::new()
        } else {
            host_name.clone()
        };
        let found = (self.machines.iter())
            .position(|it| it.node == node && it.name == name && (is_one || it.route.is_none()));
        let id = found.map_or_else(|| self.add_machine(node, name), MachineId);
        // A login takes the place of an earlier host only where it would have found that host.
        if let Some(earlier) = self.machines[id.0].route {
            let expected = &self.machines[id.0].host_name;
            if *expected != host_name {
                let reason = format!("it led to {host_name}, and {expected} may still be working");
                return self.refuse_host(node, route, reason);
            }
            self.close(earlier.link, "its host has ended");
            self.lose_machine(id, "its host has ended");
        }
        (self.machines[id.0].route, self.machines[id.0].host_name) = (Some(route), host_name);
        self.routes.insert(route, id);
        if let Some(connection) = self.nodes[node.0].connection.as_mut().filter(|_| is_one) {
            connection.link = Some(route.link);
        }

        let keys = &self.nodes[node.0].keys;
        let mut config = HostConfig {
            env: keys.env.clone(),
            setup: keys.setup.clone(),
            // `ssh` gives no login shell, and it is the profile that defines `module`.
            login_shell: keys.ssh.is_some(),
            patience: keys.patience,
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

    /// Tells a host to exit. If the node's command started it, `reason` is reported when that has ended.
    pub(super) fn refuse_host(&mut self, node: NodeId, route: Route, reason: String) {
        self.send_to_host(route, &ToHost::Exit(Some(reason.clone())));
        let connection = self.nodes[node.0]
            .connection
            .as_mut()
            .filter(|_| route.via.is_none());
        if let Some(attempt) = connection.and_then(|it| it.attempt()) {
            attempt.cause = Some(reason);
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
            FromHost::Signalled => {
                self.notify(format!("{} has been told to stop", self.machine_title(id)));
                self.end(id);
            }
            FromHost::Ending => self.end(id),
            FromHost::Expiring => self.expire(id),
            _ => {}
        }
    }

    fn on_relay_message(&mut self, id: NodeId, link: LinkId, message: FromHost) {
        let title = self.title(id, "");
        let node = &mut self.nodes[id.0];
        let (Some(connection), Membership::Relay) = (&mut node.connection, node.membership) else {
            return;
        };
        match message {
            FromHost::Notice(text) => self.notify(format!("{title}: {text}")),
            FromHost::Renewed => node.renewed += 1,
            FromHost::Expect(hosts) => {
                connection.has_worked = true;
                info!("{title}: machines to wait for: {hosts}");
                self.expect(id, hosts);
            }
            FromHost::MachineFailed(name, reason) => {
                let is_it = |it: &&super::Machine| it.node == id && it.name == name;
                if self.machines.iter().filter(is_it).any(|it| it.has_worked) {
                    self.notify(format!("{} has ended: {reason}", self.title(id, &name)));
                } else if !node.arrived.contains(&name) {
                    self.notify(self.did_not_start(id, &name, &reason));
                    self.arrive(id, name);
                }
            }
            FromHost::Failed(reason) => {
                connection.has_worked = false;
                self.refuse_host(id, link.into(), reason);
            }
            _ => {}
        }
    }
}
