//! The commands and ports that lead to hosts and relays. A node's links have its id as their tag.

use std::time::{Duration, Instant};

use hetmr_agents::transport::{Error, Keys, LinkId, RouterHandle};
use hetmr_schemas::digest::sha256;
use hetmr_schemas::protocol::host::ToHost;
use tracing::info;

use super::{Cluster, Membership};
use crate::dag::NodeId;
use crate::launch::connection::{Connection, Context, State};
use crate::launch::launcher::{HostCommand, Port};
use crate::launch::network::{Network, NetworkEvent};

/// At the end, how long links get to close; and commands get twice this after SIGTERM.
const CLOSE_WAIT: Duration = Duration::from_secs(1);

impl Cluster {
    fn network(&mut self) -> Result<&Network, Error> {
        let (served, waker) = (self.served.clone(), self.waker.clone());
        let start = || Network::start(served, &self.options.run_dir, waker);
        let network = self.network.take().map_or_else(start, Ok)?;
        Ok(self.network.insert(network))
    }

    pub(super) fn router(&self) -> Option<&RouterHandle> {
        Some(&self.network.as_ref()?.router.handle)
    }

    pub(super) fn connect(&mut self, id: NodeId, command: HostCommand) -> Result<(), Error> {
        self.network()?;
        let node = &mut self.nodes[id.0];
        let session = sha256(format!("{}/{}", self.run_key, node.keys.name).as_bytes());
        node.connection = Some(Connection::new(id.0 as u64, command, session[..32].into()));
        Ok(())
    }

    pub(super) fn listen(&mut self, node: NodeId, port: Port) -> Result<(), Error> {
        self.state_files.extend(port.state_files);
        let (title, keys) = (self.title(node, ""), Keys::default());
        info!(
            "{title}: waiting for machines to join at port {}",
            port.listener.port
        );
        let network = self.network()?;
        let events = network.sender.clone();
        let notify = move |text| events.send(NetworkEvent::Notice(format!("{title}: {text}")));
        keys.add(node.0 as u64, port.key);
        (port.listener).accept(keys, network.router.handle.clone(), notify)?;
        self.nodes[node.0].listener = Some(port.listener);
        self.join_commands.push(port.command);
        Ok(())
    }

    /// Starts the commands that are due, and notes those that have ended.
    pub(super) fn check_connections(&mut self) {
        for at in 0..self.nodes.len() {
            let node = &mut self.nodes[at];
            if let (Some(connection), Some(network)) = (&mut node.connection, &self.network)
                && let Some(reason) = connection.check(&Context {
                    node: &node.keys,
                    options: &self.options,
                    executable: &self.executable,
                    router: &network.router.handle,
                    private_folder: self.local.folder(),
                })
            {
                self.fail_connection(NodeId(at), reason);
            }
        }
    }

    fn fail_connection(&mut self, id: NodeId, reason: String) {
        let title = self.title(id, "");
        let others_work = (self.machines.iter()).any(|it| it.node != id && it.is_in_use());
        let node = &mut self.nodes[id.0];
        let Some(connection) = &mut node.connection else {
            return;
        };
        let is_retried = connection.retry(&reason, others_work && !node.keys.required);
        let is_news = connection.has_worked && connection.reported != reason;
        connection.reported.clone_from(&reason);
        // A host on this machine has died with its command. Any other may still be working.
        let has_ended = connection.command.hops.is_empty() || !connection.has_worked;
        let link = connection.link.filter(|_| has_ended);
        if node.is_removed {
            connection.state = State::Failed;
        } else if !is_retried {
            let has_worked = (self.machines.iter()).any(|it| it.node == id && it.has_worked);
            let text = match has_worked {
                true => format!("{title} has ended: {reason}"),
                false => self.did_not_start(id, "", &reason),
            };
            self.fail_node(id, text);
        } else if is_news {
            self.notify(format!(
                "{title} is unreachable, and will be tried again: {reason}"
            ));
        }
        link.into_iter().for_each(|link| self.close(link, &reason));
    }

    pub(super) fn close(&self, link: LinkId, reason: &str) {
        (self.router().iter()).for_each(|router| router.close(link, reason));
    }

    pub(super) fn links_of(&self, node: NodeId) -> usize {
        self.links.values().filter(|&&of| of == node).count()
    }

    /// Ends every host that was launched, and those that joined if the run is complete.
    pub(super) fn disconnect(&mut self) {
        let Some(network) = &self.network else { return };
        let dismiss = |link: LinkId| network.router.handle.send(link, &ToHost::Exit(None));
        let is_launched = |node: &NodeId| self.nodes[node.0].membership != Membership::Open;
        (self.links).retain(|_, node| self.is_complete || is_launched(node));
        self.links.keys().copied().for_each(dismiss);
        let mut connections: Vec<_> = self
            .nodes
            .iter_mut()
            .filter_map(|it| it.connection.take())
            .collect();
        let began = Instant::now();
        loop {
            for event in network.events.try_iter() {
                match event {
                    NetworkEvent::Closed(_, link, _) => _ = self.links.remove(&link),
                    NetworkEvent::Opened(node, link)
                        if self.nodes[node.0].membership != Membership::Open =>
                    {
                        self.links.insert(link, node);
                        dismiss(link);
                    }
                    _ => {}
                }
            }
            connections.retain_mut(|connection| {
                let (tag, exit_wait) = (connection.tag, connection.command.exit_wait);
                let is_linked = self.links.values().any(|node| node.0 as u64 == tag);
                connection.attempt().is_some_and(|attempt| {
                    if !is_linked
                        || attempt.stream.end_reason().is_some()
                        || began.elapsed() > exit_wait
                    {
                        attempt.terminate();
                    }
                    let wait = exit_wait * u32::from(is_linked) + 2 * CLOSE_WAIT;
                    !attempt.has_exited() && began.elapsed() < wait
                })
            });
            let is_closed = self.links.is_empty() || began.elapsed() > CLOSE_WAIT;
            if connections.is_empty() && is_closed {
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
