//! The one loop that drives every launcher. This file is its interface; `machines` follows machines
//! as they come and go, `connections` runs the commands that lead to them, `hosts` takes their
//! messages, and `permits` deals with their silence.

mod connections;
mod hosts;
mod machines;
mod permits;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use hetmr_agents::Waker;
use hetmr_agents::process::{AgentEvent, AgentSet, Executable};
use hetmr_agents::transfer::ServedFiles;
use hetmr_agents::transport::{LinkId, Listener, Route, encode, random};
use hetmr_schemas::node::Node;
use hetmr_schemas::protocol::agent::ToAgent;
use hetmr_schemas::protocol::host::{Peer, ToHost};
use machines::{Machine, State};
use tracing::info;

use super::connection::{self, Connection};
use super::event::{ClusterEvent, JoinCommand, MachineId};
use super::launcher::{Access, LaunchOptions};
use super::launcher_for;
use super::network::Network;
use super::records::WorkRecords;
use crate::context::Context;
use crate::dag::NodeId;
use crate::format::time;
use crate::{Error, RunEvent};
use hetmr_schemas::digest::sha256;
use permits::Permit;

/// Timeouts and the ends of commands are looked for this often.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// The machines of a plan's nodes, and the agents' processes on them. Dropping it ends all that it
/// started.
pub struct Cluster {
    /// One for each `join` node, until the client has been told.
    join_commands: Vec<JoinCommand>,
    options: LaunchOptions,
    executable: Executable,
    waker: Waker,
    nodes: Vec<NodeState>,
    machines: Vec<Machine>,
    /// The agents that are the engine's own children.
    local: AgentSet,
    /// The machine of each agent.
    peers: BTreeMap<Peer, MachineId>,
    peers_started: u64,

    network: Option<Network>,
    /// The node of each link that is open.
    links: BTreeMap<LinkId, NodeId>,
    /// The machine of each host that has said hello.
    routes: BTreeMap<Route, MachineId>,
    permits: BTreeMap<Route, Permit>,
    /// The same in every leg of a run, and in no other run nor any copy of this one.
    run_key: String,
    records: WorkRecords,
    served: ServedFiles,
    state_files: Vec<PathBuf>,

    events: VecDeque<ClusterEvent>,
    /// Notices that others can cause again and again, and that are given once.
    noticed: BTreeSet<String>,
    checked: Instant,
    is_complete: bool,
}

struct NodeState {
    keys: Node,
    membership: Membership,
    connection: Option<Connection>,
    listener: Option<Listener>,
    /// How many of its renewals its relays have used.
    renewed: u32,
    is_removed: bool,
    /// How many machines are worth waiting for, once that is known.
    expected: Option<usize>,
    /// The machines that have become ready, or have failed.
    arrived: BTreeSet<String>,
    is_settled: bool,
}

/// Who decides which machines a node has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Membership {
    Plan,
    Relay,
    /// Whoever connects.
    Open,
}

impl Cluster {
    /// Starts all `nodes` at once.
    pub fn new(nodes: &[Node], options: LaunchOptions, context: &Context) -> Result<Self, Error> {
        let (run_key, mut records) = match (&*options.run_id, options.run_dir.canonicalize()) {
            ("", _) | (_, Err(_)) => (random()?.to_string(), WorkRecords::default()),
            (id, Ok(folder)) => {
                let key = &sha256(format!("{id}/{folder:?}").as_bytes())[..32];
                let must_end = options.forbids_duplicates && !nodes.is_empty();
                (key.into(), WorkRecords::open(key, must_end))
            }
        };
        if let Some(wait) = records.earlier_wait() {
            context.notice(format!(
                "machines may still be working for the last engine; waiting until they are reached, \
                 or for at most {}",
                time(wait.as_secs_f64())
            ));
        }
        let executable = Executable::open(context.executable()?)?;
        let waker = context.shared.waker.clone();
        let mut cluster = Self {
            local: AgentSet::new(executable.clone(), waker.clone())?,
            options,
            executable,
            waker,
            nodes: Vec::new(),
            machines: Vec::new(),
            peers: BTreeMap::new(),
            peers_started: 0,
            network: None,
            join_commands: Vec::new(),
            links: BTreeMap::new(),
            routes: BTreeMap::new(),
            permits: BTreeMap::new(),
            run_key,
            records,
            served: ServedFiles::default(),
            state_files: Vec::new(),
            events: VecDeque::new(),
            noticed: BTreeSet::new(),
            checked: Instant::now(),
            is_complete: false,
        };
        nodes
            .iter()
            .for_each(|node| _ = cluster.add_node(node.clone(), context));
        Ok(cluster)
    }

    /// Starts another node. Ids count up from zero.
    pub fn add_node(&mut self, keys: Node, context: &Context) -> NodeId {
        let id = NodeId(self.nodes.len());
        self.nodes.push(NodeState {
            keys,
            membership: Membership::Plan,
            connection: None,
            listener: None,
            renewed: 0,
            is_removed: false,
            expected: None,
            arrived: BTreeSet::new(),
            is_settled: false,
        });
        if let Err(reason) = self.launch(id) {
            self.fail_node(id, self.did_not_start(id, "", &reason));
        }
        self.check_connections();
        for command in self.join_commands.drain(..) {
            let (text, text_with_key) = (command.text(false), command.text(true));
            context.emit(RunEvent::JoinCommand {
                text,
                text_with_key,
            });
        }
        id
    }

    fn launch(&mut self, id: NodeId) -> Result<(), String> {
        let node = &mut self.nodes[id.0];
        let started = match launcher_for(&node.keys).access(&node.keys, &self.options)? {
            Access::Direct => {
                let machine = self.add_machine(id, String::new());
                self.expect(id, 1);
                self.probe(machine, None);
                Ok(())
            }
            Access::Host(command) => self.connect(id, command).map(|()| self.expect(id, 1)),
            Access::Relay(command) => {
                node.membership = Membership::Relay;
                self.connect(id, command)
            }
            Access::Port(port) => {
                node.membership = Membership::Open;
                self.listen(id, port).map(|()| self.expect(id, 0))
            }
        };
        started.map_err(|error| error.to_string())
    }

    /// Gives back a node's machines, whatever they are doing. `MachineLost` follows for each that
    /// was ready, once it is known to have stopped. The id is not used again.
    pub fn remove_node(&mut self, id: NodeId) {
        let node = &mut self.nodes[id.0];
        (node.is_removed, node.listener) = (true, None);
        if let Some(connection) = node.connection.as_mut().filter(|it| it.link.is_none()) {
            connection.state = connection::State::Failed;
        }
        for (&link, _) in self.links.iter().filter(|(_, node)| **node == id) {
            self.send_to_host(link.into(), &ToHost::Exit(Some(hosts::REMOVED.into())));
        }
        for (at, machine) in self.machines.iter_mut().enumerate() {
            if machine.node != id || machine.route.is_some() {
                continue;
            }
            let peers = self.peers.extract_if(.., |_, machine| machine.0 == at);
            peers.for_each(|(peer, _)| self.local.kill(peer));
            if machine.is_in_use() {
                let lost = ClusterEvent::MachineLost(MachineId(at), hosts::REMOVED.into());
                self.events.push_back(lost);
            }
            (machine.state, machine.spare) = (State::Unavailable, None);
        }
        self.expect(id, 0);
    }

    /// Whether a machine's agents are the children of a host, and not of the engine.
    pub fn has_host(&self, id: MachineId) -> bool {
        self.machines[id.0].route.is_some()
    }

    /// Waits for the next event. A request to stop ends the wait.
    pub fn recv(&mut self, context: &Context) -> Result<ClusterEvent, Error> {
        loop {
            context.check_while_starting()?;
            match self.try_recv()? {
                Some(event) => return Ok(event),
                None => self.wait(Duration::MAX)?,
            }
        }
    }

    /// The next event, if there is one.
    pub fn try_recv(&mut self) -> Result<Option<ClusterEvent>, Error> {
        while !self.has_event() {
            // One of each, so that neither can starve the other.
            let (had_remote, local) = (self.poll_network(), self.local.try_recv()?);
            match local {
                Some((peer, AgentEvent::Message(message, _))) => self.on_message(peer, message),
                Some((peer, AgentEvent::Exited(how))) => self.on_exit(peer, how),
                None if had_remote => {}
                None if self.checked.elapsed() < CHECK_INTERVAL => break,
                None => {
                    self.checked = Instant::now();
                    self.check_probes();
                    self.check_permits();
                    self.check_connections();
                    self.records.earlier_wait();
                }
            }
        }
        Ok(self.has_event().then(|| self.events.pop_front()).flatten())
    }

    /// No machine is reported while those of an earlier leg may be working.
    fn has_event(&self) -> bool {
        !self.events.is_empty() && !self.records.has_earlier()
    }

    /// Returns when there may be an event, the waker has been woken or `timeout` is over.
    pub fn wait(&mut self, timeout: Duration) -> Result<(), Error> {
        if !self.has_event() {
            self.local.wait(timeout.min(2 * CHECK_INTERVAL))?;
        }
        Ok(())
    }

    /// Starts an agent on a machine that is ready. It says `Hello`, and waits for `Open`.
    pub fn start_agent(&mut self, id: MachineId) -> io::Result<Peer> {
        let machine = &mut self.machines[id.0];
        if !matches!(machine.state, State::Ready) {
            return Err(io::Error::other("its machine is gone, or about to go"));
        }
        let Some((peer, hello)) = machine.spare.take() else {
            return self.spawn(id);
        };
        self.events.push_back(ClusterEvent::Message(peer, hello));
        Ok(peer)
    }

    /// Drops the message if `peer` is gone or has stopped reading; its silence will show.
    pub fn send(&mut self, peer: Peer, message: &ToAgent) {
        match self.route_to(peer) {
            Some(route) => self.send_to_host_with(route, &ToHost::Forward(peer), encode(message)),
            None => self.local.send(peer, encode(message)),
        }
    }

    /// Kills an agent and all that it started. `AgentExited` tells when that is done; messages that
    /// were on their way may come before it.
    pub fn kill(&mut self, peer: Peer) {
        match self.route_to(peer) {
            Some(route) => self.send_to_host(route, &ToHost::Kill(peer)),
            None => self.local.kill(peer),
        }
    }

    /// Lets agents fetch the file at `path`, by its hash. They can fetch nothing else.
    pub fn offer(&mut self, sha256: &str, path: PathBuf) {
        self.served.add(sha256, path);
    }

    /// The run will never be resumed, so machines that joined it can go, and their key with them.
    pub fn complete(&mut self) {
        self.is_complete = true;
    }

    /// Whether a node may yet bring a machine that has not been reported. Anyone may join an open
    /// node, but a required one is judged by those who have.
    pub fn awaits(&self, id: NodeId) -> bool {
        let node = &self.nodes[id.0];
        let machines = || self.machines.iter().filter(|machine| machine.node == id);
        let is_ready = |machine: &Machine| matches!(machine.state, State::Ready);
        let is_coming = match node.membership {
            _ if node.is_removed => false,
            Membership::Plan => {
                (node.connection.as_ref()).is_some_and(|it| !it.has_failed())
                    && !machines().any(is_ready)
            }
            Membership::Open if !node.keys.required => true,
            Membership::Open | Membership::Relay => {
                !machines().any(is_ready)
                    || machines().any(|machine| machine.route.is_some() && !is_ready(machine))
                    || node.expected > Some(node.arrived.len())
            }
        };
        is_coming
            || (self.events.iter()).any(|event| matches!(event, ClusterEvent::MachineReady(_)))
    }

    fn route_to(&self, peer: Peer) -> Option<Route> {
        self.machines[self.peers.get(&peer)?.0].route
    }

    fn spawn(&mut self, id: MachineId) -> io::Result<Peer> {
        self.peers_started += 1;
        let (peer, machine) = (Peer(self.peers_started), &self.machines[id.0]);
        let env = &self.nodes[machine.node.0].keys.env;
        match machine.route {
            Some(route) => self.send_to_host(route, &ToHost::Start(peer)),
            None => self.local.start(peer, |command| {
                command.envs(self.options.agent_env.clone()).envs(env);
            })?,
        }
        self.peers.insert(peer, id);
        Ok(peer)
    }

    /// This many of a node's machines are worth waiting for.
    fn expect(&mut self, id: NodeId, machines: usize) {
        self.nodes[id.0].expected = Some(machines);
        self.settle(id);
    }

    fn arrive(&mut self, id: NodeId, machine: String) {
        self.nodes[id.0].arrived.insert(machine);
        self.settle(id);
    }

    fn settle(&mut self, id: NodeId) {
        let node = &mut self.nodes[id.0];
        let is_due = node.expected.is_some_and(|it| node.arrived.len() >= it);
        if is_due && !std::mem::replace(&mut node.is_settled, true) {
            self.events.push_back(ClusterEvent::NodeSettled(id));
        }
    }

    fn fail_node(&mut self, id: NodeId, reason: String) {
        info!("{reason}");
        self.events.push_back(ClusterEvent::NodeFailed(id, reason));
        self.expect(id, 0);
    }

    fn notify(&mut self, text: String) {
        info!("{text}");
        self.events.push_back(ClusterEvent::Notice(text));
    }

    /// Names a node, or one of its several machines, in a message.
    fn title(&self, id: NodeId, machine: &str) -> String {
        let node = &self.nodes[id.0].keys.name;
        match machine {
            "" => format!("node {node}"),
            _ => format!("{machine} of node {node}"),
        }
    }

    fn did_not_start(&self, id: NodeId, machine: &str, reason: &str) -> String {
        format!("{} did not start: {reason}", self.title(id, machine))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.close_records();
        self.disconnect();
        let can_resume = !self.options.run_id.is_empty() && self.options.run_dir.exists();
        if self.is_complete || !can_resume {
            (self.state_files.iter()).for_each(|path| _ = std::fs::remove_file(path));
        }
    }
}
