//! Reaching a plan's machines, finding out what each has, and starting agents there.

mod report;
mod select;
mod site;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use hetmr_agents::Bell;
use hetmr_agents::channel::Peer;
use hetmr_agents::crew::{Crew, Heard};
use hetmr_schemas::node::Node;
use hetmr_schemas::wire::ToAgent;
pub use report::{Found, Report, Setting, SiteId};
pub use select::select;
use site::Site;

use crate::Error;
use crate::dag::NodeId;

/// `wait` returns at least this often, for the sake of time-outs.
const NAP_MAX: Duration = Duration::from_millis(250);

/// The engine's way to its agents, wherever they are. Nothing here blocks but `wait`: call `next`
/// until it has no more to tell, then `wait`, and again. Dropping it ends all that it started.
pub struct Launcher {
    nodes: Vec<Node>,
    #[allow(dead_code)]
    setting: Setting,
    crew: Crew,
    sites: Vec<Site>,
    peers: BTreeMap<Peer, SiteId>,
    started: u64,
    offers: BTreeMap<String, PathBuf>,
    reports: VecDeque<Report>,
}

impl Launcher {
    /// Sets out for all `nodes` at once. `bell` ends a `wait`.
    pub fn new(nodes: &[Node], setting: Setting, bell: Bell) -> Result<Self, Error> {
        let mut launcher = Self {
            nodes: nodes.into(),
            setting,
            crew: Crew::new(bell)?,
            sites: Vec::new(),
            peers: BTreeMap::new(),
            started: 0,
            offers: BTreeMap::new(),
            reports: VecDeque::new(),
        };
        for (at, node) in nodes.iter().enumerate() {
            launcher.sites.push(Site {
                node: NodeId(at),
                prefix: node.name.clone(),
                scout: None,
            });
            launcher.scout(SiteId(at), None);
        }
        Ok(launcher)
    }

    /// Returns when there may be a report, the bell has rung or `patience` is over.
    pub fn wait(&mut self, patience: Duration) -> Result<(), Error> {
        if self.reports.is_empty() {
            self.crew.wait(patience.min(NAP_MAX))?;
        }
        Ok(())
    }

    /// The next thing that has happened.
    pub fn next(&mut self) -> Result<Option<Report>, Error> {
        while self.reports.is_empty() {
            let Some((peer, heard)) = self.crew.hear()? else {
                self.watch_scouts();
                break;
            };
            self.hear(peer, heard);
        }
        Ok(self.reports.pop_front())
    }

    /// Starts an agent on a machine that has been found. It greets, and waits for `Open`.
    pub fn start(&mut self, site: SiteId) -> io::Result<Peer> {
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
        self.crew.send(peer, message);
    }

    /// Ends an agent and all that it started. `Ended` tells when that is done; messages that were
    /// on their way may come before it.
    pub fn kill(&mut self, peer: Peer) {
        self.crew.kill(peer);
    }

    /// Lets agents fetch the file at `path`, by its hash. They can fetch nothing else.
    #[allow(dead_code)]
    pub fn offer(&mut self, sha256: &str, path: PathBuf) {
        self.offers.insert(sha256.into(), path);
    }

    fn spawn(&mut self, site: SiteId) -> io::Result<Peer> {
        self.started += 1;
        let (peer, node) = (Peer(self.started), &self.nodes[self.sites[site.0].node.0]);
        let env = (node.env.iter()).map(|(name, value)| (name.into(), value.into()));
        self.crew.start(peer, env)?;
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
            }
        }
    }
}
