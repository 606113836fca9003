//! Machines as they come and go, and when a node has no more of them to wait for.

use std::collections::BTreeSet;

use hetmr_agents::net::Route;
use hetmr_schemas::protocol::agent::Hardware;
use hetmr_schemas::protocol::host::ToHost;

use super::scout::Scout;
use super::trip::{State, Trip};
use super::{Found, Launcher, Report, SiteId, title};
use crate::dag::NodeId;

const MACHINE_CHARS_MAX: usize = 40;

/// One machine of one node.
pub(super) struct Site {
    pub node: NodeId,
    /// Empty where the node is one machine.
    pub machine: String,
    prefix: String,
    /// The way to its host, while it has one.
    pub route: Option<Route>,
    /// Tells its host from another of the same name.
    instance: u64,
    pub scout: Option<Scout>,
    /// Whether the driver may start agents there.
    pub is_found: bool,
    pub is_draining: bool,
    pub has_worked: bool,
}

/// How far a node is from `Settled`.
#[derive(Default)]
pub(super) struct Standing {
    expected: Option<usize>,
    /// The machines that have been found, or have failed.
    arrived: BTreeSet<String>,
    is_settled: bool,
}

impl Launcher {
    pub(super) fn add_site(&mut self, node: NodeId, machine: String) -> SiteId {
        let name = &self.nodes[node.0].name;
        // It becomes part of file names.
        let fit = |c: char| {
            if c.is_ascii_alphanumeric() || "_-.".contains(c) {
                c
            } else {
                '_'
            }
        };
        let tail: String = machine.chars().take(MACHINE_CHARS_MAX).map(fit).collect();
        let mut prefix = name.clone();
        let is_taken = |prefix: &str| {
            self.nodes.iter().any(|node| node.name == prefix)
                || self.sites.iter().any(|site| site.prefix == prefix)
        };
        let mut nth = 1;
        while self.nodes[node.0].is_many() && is_taken(&prefix) {
            prefix = match nth {
                1 => format!("{name}-{tail}"),
                _ => format!("{name}-{tail}-{nth}"),
            };
            nth += 1;
        }
        self.sites.push(Site {
            node,
            machine,
            prefix,
            route: None,
            instance: 0,
            scout: None,
            is_found: false,
            is_draining: false,
            has_worked: false,
        });
        SiteId(self.sites.len() - 1)
    }

    /// Gives a host that has greeted its old site, or one that its namesake has left, or a new one.
    pub(super) fn welcome(&mut self, node: NodeId, route: Route, machine: String, instance: u64) {
        let launched = self.trip_of(route.link).filter(|_| route.via.is_none());
        let machine = launched.map_or(machine, |trip| trip.way.machine.clone());
        let namesakes = || {
            let sites = self.sites.iter().enumerate();
            sites.filter(|(_, site)| site.node == node && site.machine == machine)
        };
        let own = namesakes().find(|(_, site)| site.instance == instance);
        let id = match own.or_else(|| namesakes().find(|(_, site)| site.route.is_none())) {
            Some((at, _)) => SiteId(at),
            None => self.add_site(node, machine),
        };
        self.lose(id, "it has connected again");
        (self.sites[id.0].route, self.sites[id.0].instance) = (Some(route), instance);
        (self.abroad.iter_mut()).for_each(|abroad| _ = abroad.routes.insert(route, id));
        self.post(route, &ToHost::Brief(Box::new(self.nodes[node.0].clone())));
        if self.nodes[node.0].setup.is_none() {
            self.scout(id, None);
        }
    }

    /// Tells the driver of a machine that has been surveyed.
    pub(super) fn announce(&mut self, id: SiteId, hardware: Hardware) {
        let site = &mut self.sites[id.0];
        (site.is_found, site.has_worked) = (true, true);
        let (node, machine, route) = (site.node, site.machine.clone(), site.route);
        self.reports.push_back(Report::Found(Found {
            node,
            site: id,
            prefix: site.prefix.clone(),
            hardware,
        }));
        if let Some(trip) = route.and_then(|route| self.trip_of(route.link)) {
            (trip.has_worked, trip.told) = (true, String::new());
        }
        self.arrive(node, machine);
    }

    /// The machine cannot work, for `reason`.
    pub(super) fn give_up(&mut self, id: SiteId, reason: String) {
        let site = &self.sites[id.0];
        let (node, machine, was_found) = (site.node, site.machine.clone(), site.is_found);
        let Some(route) = site.route else {
            return self.spend(node, self.no_start(node, &machine, &reason));
        };
        self.post(route, &ToHost::Dismiss(Some(reason.clone())));
        self.lose(id, &reason);
        let trip = self.trip_of(route.link).filter(|_| route.via.is_none());
        if let Some(outing) = trip.and_then(|trip| trip.outing()) {
            // It is told when the trip has ended.
            outing.verdict = Some(reason);
        } else if !was_found && route.via.is_none() {
            self.fail_to_arrive(node, machine, &reason);
        }
    }

    fn no_start(&self, node: NodeId, machine: &str, reason: &str) -> String {
        let who = title(&self.nodes[node.0], machine);
        format!("{who} did not start: {reason}")
    }

    /// The notice goes first, since nobody may be listening once the node is settled.
    fn fail_to_arrive(&mut self, node: NodeId, machine: String, reason: &str) {
        let notice = self.no_start(node, &machine, reason);
        self.reports.push_back(Report::Notice(notice));
        self.arrive(node, machine);
    }

    /// Forgets a site's host and agents, if it has any.
    pub(super) fn lose(&mut self, id: SiteId, reason: &str) {
        let site = &mut self.sites[id.0];
        let Some(route) = site.route.take() else {
            return;
        };
        (self.abroad.iter_mut()).for_each(|abroad| _ = abroad.routes.remove(&route));
        self.peers.retain(|_, site| *site != id);
        (site.scout, site.is_draining) = (None, false);
        let (node, machine) = (site.node, site.machine.clone());
        if std::mem::take(&mut site.is_found) {
            self.reports.push_back(Report::Gone(id, reason.into()));
        } else if route.via.is_some() {
            self.fail_to_arrive(node, machine, reason);
        }
    }

    pub(super) fn drain(&mut self, id: SiteId) {
        let site = &mut self.sites[id.0];
        if site.is_found && !std::mem::replace(&mut site.is_draining, true) {
            self.reports.push_back(Report::Draining(id));
            self.release_if_drained(id);
        }
    }

    /// A machine that is charged for is given back as soon as its last agent has gone.
    pub(super) fn release_if_drained(&mut self, id: SiteId) {
        let site = &self.sites[id.0];
        let agents = || self.peers.values().filter(|&&other| other == id).count();
        if let Some(route) = site.route
            && site.is_draining
            && agents() == usize::from(site.scout.is_some())
        {
            self.post(route, &ToHost::Dismiss(None));
            self.lose(id, "it was told to stop");
        }
    }

    /// Whether `node` may yet bring a machine that the driver has not been told of. Anyone may join,
    /// but a required node is judged by those who have.
    pub fn awaits(&self, id: NodeId) -> bool {
        let (node, standing) = (&self.nodes[id.0], &self.standings[id.0]);
        let sites = || self.sites.iter().filter(|site| site.node == id);
        let is_there = |site: &Site| site.is_found && !site.is_draining;
        let is_missing = |trip: &Trip| {
            let has_arrived =
                sites().any(|site| is_there(site) && site.machine == trip.way.machine);
            trip.node == id && !matches!(trip.state, State::Over) && !has_arrived
        };
        let is_coming = match (&node.slurm, &node.join) {
            (None, None) => self.trips.iter().any(is_missing),
            (_, Some(_)) if !node.required => true,
            _ => {
                !sites().any(is_there)
                    || sites().any(|site| site.route.is_some() && !is_there(site))
                    || standing.expected > Some(sites().count())
            }
        };
        is_coming
            || self
                .reports
                .iter()
                .any(|report| matches!(report, Report::Found(_)))
    }

    /// This many of `node`'s machines are worth waiting for.
    pub(super) fn expect(&mut self, node: NodeId, machines: usize) {
        self.standings[node.0].expected = Some(machines);
        self.settle(node);
    }

    pub(super) fn arrive(&mut self, node: NodeId, machine: String) {
        self.standings[node.0].arrived.insert(machine);
        self.settle(node);
    }

    pub(super) fn spend(&mut self, node: NodeId, reason: String) {
        self.reports.push_back(Report::Spent(node, reason));
        self.expect(node, 0);
    }

    fn settle(&mut self, node: NodeId) {
        let standing = &mut self.standings[node.0];
        let is_due = standing
            .expected
            .is_some_and(|machines| standing.arrived.len() >= machines);
        if is_due && !std::mem::replace(&mut standing.is_settled, true) {
            self.reports.push_back(Report::Settled(node));
        }
    }
}
