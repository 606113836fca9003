//! Reaching a plan's machines, finding out what each has, and starting agents there.
//!
//! A *site* is one machine of one node. A plain node's agents are the engine's own children. Any
//! other site has a *host* process, which a *trip* leads to: a command such as `ssh`, with the link
//! on its standard input and output. Hosts that join by hand, or that Slurm starts, call by TCP.

mod abroad;
mod bootstrap;
mod join;
mod report;
mod scout;
mod select;
mod serve;
mod site;
mod slurm;
mod travel;
mod trip;
mod way;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use abroad::Abroad;
use hetmr_agents::Waker;
use hetmr_agents::channel::Peer;
use hetmr_agents::crew::{Crew, Heard};
use hetmr_agents::files::Offers;
use hetmr_agents::net::Route;
use hetmr_schemas::node::Node;
use hetmr_schemas::protocol::agent::ToAgent;
use hetmr_schemas::protocol::host::ToHost;
use join::Invitation;
pub use report::{Found, Report, Setting, SiteId};
pub use select::select;
pub use serve::{Role, serve};
use site::{Site, Standing};
use trip::{State, Trip};

use crate::Error;
use crate::dag::NodeId;

/// Time-outs and the ends of trips are looked for this often.
const WATCH: Duration = Duration::from_millis(50);

/// The engine's way to its agents, wherever they are. Nothing here blocks but `wait`: call `next`
/// until it has no more to tell, then `wait`, and again. Dropping it ends all that it started.
pub struct Launcher {
    nodes: Vec<Node>,
    /// By node.
    standings: Vec<Standing>,
    setting: Setting,
    waker: Waker,
    crew: Crew,
    abroad: Option<Abroad>,
    trips: Vec<Trip>,
    invitations: Vec<Invitation>,
    sites: Vec<Site>,
    peers: BTreeMap<Peer, SiteId>,
    started: u64,
    offers: Offers,
    reports: VecDeque<Report>,
    told: BTreeSet<String>,
    watched: Instant,
    is_complete: bool,
}

impl Launcher {
    /// Sets out for all `nodes` at once. `waker` ends a `wait`. The line that joins a `join` node is
    /// printed here and now, because it must not go where notices are stored.
    pub fn new(nodes: &[Node], setting: Setting, waker: Waker) -> Result<Self, Error> {
        let mut launcher = Self {
            nodes: nodes.into(),
            standings: nodes.iter().map(|_| Standing::default()).collect(),
            setting,
            crew: Crew::new(waker.clone())?,
            waker,
            abroad: None,
            trips: Vec::new(),
            invitations: Vec::new(),
            sites: Vec::new(),
            peers: BTreeMap::new(),
            started: 0,
            offers: Offers::default(),
            reports: VecDeque::new(),
            told: BTreeSet::new(),
            watched: Instant::now(),
            is_complete: false,
        };
        (0..nodes.len()).for_each(|at| launcher.approach(NodeId(at)));
        launcher.watch_trips();
        Ok(launcher)
    }

    fn approach(&mut self, id: NodeId) {
        let node = &self.nodes[id.0];
        if node.is_plain() {
            let site = self.add_site(id, String::new());
            self.expect(id, 1);
            self.scout(site, None);
        } else if node.join.is_some() {
            self.invite(id);
        } else {
            let ways = way::ways(node);
            if node.slurm.is_none() {
                self.expect(id, ways.len());
            }
            self.trips.extend(ways.into_iter().map(|way| Trip {
                node: id,
                way,
                state: State::Due(Instant::now()),
                has_worked: false,
                trouble: None,
                told: String::new(),
            }));
        }
    }

    /// Returns when there may be a report, the waker has rung or `patience` is over.
    pub fn wait(&mut self, patience: Duration) -> Result<(), Error> {
        if self.reports.is_empty() {
            self.crew.wait(patience.min(2 * WATCH))?;
        }
        Ok(())
    }

    /// The next thing that has happened.
    pub fn next(&mut self) -> Result<Option<Report>, Error> {
        while self.reports.is_empty() {
            // One of each, so that neither can starve the other.
            let (from_afar, nearby) = (self.hear_abroad(), self.crew.hear()?);
            match nearby {
                Some((peer, heard)) => self.hear(peer, heard),
                None if from_afar => {}
                None if self.watched.elapsed() < WATCH => break,
                None => {
                    self.watched = Instant::now();
                    self.watch_scouts();
                    self.watch_trips();
                }
            }
        }
        Ok(self.reports.pop_front())
    }

    /// Starts an agent on a machine that has been found. It greets, and waits for `Open`.
    pub fn start(&mut self, site: SiteId) -> io::Result<Peer> {
        if !self.sites[site.0].is_found || self.sites[site.0].is_draining {
            return Err(io::Error::other("its machine is gone, or about to go"));
        }
        let scout = self.sites[site.0].scout.take();
        match scout.and_then(|scout| Some((scout.peer, scout.hello?))) {
            Some((peer, hello)) => {
                self.reports.push_back(Report::Message(peer, hello));
                Ok(peer)
            }
            None => self.spawn(site),
        }
    }

    /// Drops the message if `peer` is gone or has stopped reading; its silence will tell.
    pub fn send(&mut self, peer: Peer, message: &ToAgent) {
        match self.route_to(peer) {
            Some(route) => self.post(route, &ToHost::Message(peer.0, message.clone())),
            None => self.crew.send(peer, message),
        }
    }

    /// Ends an agent and all that it started. `Ended` tells when that is done; messages that were
    /// on their way may come before it.
    pub fn kill(&mut self, peer: Peer) {
        match self.route_to(peer) {
            Some(route) => self.post(route, &ToHost::Kill(peer.0)),
            None => self.crew.kill(peer),
        }
    }

    /// Lets agents fetch the file at `path`, by its hash. They can fetch nothing else.
    pub fn offer(&mut self, sha256: &str, path: PathBuf) {
        self.offers.add(sha256, path);
    }

    /// The run will never be resumed, so those who joined it can go, and their key with them.
    pub fn complete(&mut self) {
        self.is_complete = true;
    }

    fn route_to(&self, peer: Peer) -> Option<Route> {
        self.sites[self.peers.get(&peer)?.0].route
    }

    fn tell_once(&mut self, notice: String) {
        if self.told.insert(notice.clone()) {
            self.reports.push_back(Report::Notice(notice));
        }
    }

    fn spawn(&mut self, site: SiteId) -> io::Result<Peer> {
        self.started += 1;
        let (peer, node) = (Peer(self.started), &self.nodes[self.sites[site.0].node.0]);
        match self.sites[site.0].route {
            Some(route) => self.post(route, &ToHost::Start(peer.0)),
            None => self
                .crew
                .start(peer, |command| _ = command.envs(&node.env))?,
        }
        self.peers.insert(peer, site);
        Ok(peer)
    }

    fn hear(&mut self, peer: Peer, heard: Heard) {
        let Some(&site) = self.peers.get(&peer) else {
            return;
        };
        let scout = self.sites[site.0].scout.as_ref();
        match heard {
            _ if scout.is_some_and(|scout| scout.peer == peer) => self.hear_scout(site, heard),
            Heard::Message(message) => self.reports.push_back(Report::Message(peer, message)),
            Heard::Ended(how) => {
                self.peers.remove(&peer);
                self.reports.push_back(Report::Ended(peer, how));
                self.release_if_drained(site);
            }
        }
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.part();
        let can_resume = !self.setting.run_id.is_empty() && self.setting.run_dir.exists();
        if self.is_complete || !can_resume {
            self.invitations.iter().for_each(Invitation::forget);
        }
    }
}

/// Names a node, or one of its several machines, in a message.
fn title(node: &Node, machine: &str) -> String {
    match machine {
        "" => format!("node {}", node.name),
        _ => format!("{machine} of node {}", node.name),
    }
}
