//! The engine's dealings with hosts and foremen.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use hetmr_agents::channel::{Error, Peer};
use hetmr_agents::crew::Heard;
use hetmr_agents::files::Porters;
use hetmr_agents::net::{Event, Exchange, LinkId, Route};
use hetmr_schemas::protocol::host::{FromHost, ToHost};

use super::trip::Base;
use super::{Launcher, Report, Site, SiteId, title};
use crate::dag::NodeId;

/// Made only for a plan that needs it, so a local run has no threads or sockets of this kind.
pub(super) struct Abroad {
    pub base: Base,
    pub events: Receiver<Event>,
    /// The node of each link that is open.
    pub links: BTreeMap<LinkId, NodeId>,
    /// The site of each host that has greeted.
    pub routes: BTreeMap<Route, SiteId>,
    /// The node of each tag.
    tags: Vec<NodeId>,
    _exchange: Exchange,
}

impl Launcher {
    /// A tag for links to `node`, and where their news goes.
    pub(super) fn new_tag(&mut self, node: NodeId) -> Result<(u64, Base), Error> {
        let abroad = match self.abroad.take() {
            Some(abroad) => abroad,
            None => self.go_abroad()?,
        };
        let abroad = self.abroad.insert(abroad);
        abroad.tags.push(node);
        Ok((abroad.tags.len() as u64 - 1, abroad.base.clone()))
    }

    fn go_abroad(&self) -> Result<Abroad, Error> {
        let ((sender, events), waker) = (mpsc::channel(), self.waker.clone());
        let mut porters = Porters::new(self.offers.clone(), &self.setting.run_dir);
        let (onward, rope) = (sender.clone(), waker.clone());
        // Files go their own way, whatever the driver is busy with.
        let exchange = Exchange::new(move |event, post| {
            match event {
                Event::Packet(from, packet) if FromHost::is_file(&packet.head) => {
                    if let Ok(FromHost::File(transfer, request)) = packet.read() {
                        porters.take(post, from, transfer, request, packet.body);
                    }
                    return;
                }
                Event::Packet(
                    Route {
                        via: Some(link), ..
                    },
                    ref packet,
                ) if FromHost::is_lost(&packet.head) => {
                    porters.release(link);
                }
                Event::Closed(_, link, _) => porters.release(link),
                _ => {}
            }
            let _ = onward.send(event);
            rope.wake();
        })?;
        Ok(Abroad {
            base: Base {
                post: exchange.post.clone(),
                events: sender,
                waker,
            },
            events,
            links: BTreeMap::new(),
            routes: BTreeMap::new(),
            tags: Vec::new(),
            _exchange: exchange,
        })
    }

    pub(super) fn post(&self, to: Route, message: &ToHost) {
        (self.abroad.iter()).for_each(|abroad| abroad.base.post.send(to, message));
    }

    /// Takes one event, and says whether there was one.
    pub(super) fn hear_abroad(&mut self) -> bool {
        let Some(abroad) = &mut self.abroad else {
            return false;
        };
        let Ok(event) = abroad.events.try_recv() else {
            return false;
        };
        match event {
            Event::Opened(tag, link) => {
                let node = abroad.tags[tag as usize];
                abroad.links.insert(link, node);
                let outings = self.trips.iter_mut().filter_map(|trip| trip.outing());
                (outings.filter(|outing| outing.tag == tag))
                    .for_each(|outing| outing.link = Some(link));
                if self.nodes[node.0].slurm.is_some() {
                    self.post(
                        link.into(),
                        &ToHost::Brief(Box::new(self.nodes[node.0].clone())),
                    );
                }
            }
            Event::Closed(tag, link, reason) => {
                let (node, was_open) = (
                    abroad.tags[tag as usize],
                    abroad.links.remove(&link).is_some(),
                );
                if !was_open && self.nodes[node.0].join.is_some() {
                    let notice = format!("node {}: {reason}", self.nodes[node.0].name);
                    self.tell_once(notice);
                }
                (self.sites_behind(link).into_iter()).for_each(|site| self.lose(site, &reason));
                let outings = self.trips.iter_mut().filter_map(|trip| trip.outing());
                for outing in outings.filter(|outing| outing.tag == tag) {
                    outing.closed = Some((Instant::now(), reason.clone()));
                }
            }
            Event::Packet(from, packet) => {
                let (site, node) = (
                    abroad.routes.get(&from).copied(),
                    abroad.links.get(&from.link).copied(),
                );
                match (packet.read().unwrap_or_else(FromHost::Unfit), site, node) {
                    (FromHost::Hello { machine, instance }, None, Some(node)) => {
                        self.welcome(node, from, machine, instance);
                    }
                    (message, Some(site), _) => self.hear_host(site, message),
                    (message, None, Some(node)) if from.via.is_none() => {
                        self.hear_foreman(node, from.link, message)
                    }
                    _ => {}
                }
            }
        }
        true
    }

    fn hear_host(&mut self, site: SiteId, message: FromHost) {
        let is_its = |peer| self.peers.get(&Peer(peer)) == Some(&site);
        match message {
            // Any other was asked when it greeted.
            FromHost::Ready if self.nodes[self.sites[site.0].node.0].setup.is_some() => {
                self.scout(site, None)
            }
            FromHost::Message(peer, message) if is_its(peer) => {
                self.hear(Peer(peer), Heard::Message(message))
            }
            FromHost::Ended(peer, how) if is_its(peer) => self.hear(Peer(peer), Heard::Ended(how)),
            FromHost::Unfit(reason) => self.give_up(site, reason),
            FromHost::Lost(reason) => self.lose(site, &reason),
            FromHost::Draining => {
                let Site { node, machine, .. } = &self.sites[site.0];
                let notice = format!(
                    "{} has been told to stop",
                    title(&self.nodes[node.0], machine)
                );
                self.reports.push_back(Report::Notice(notice));
                self.drain(site);
            }
            _ => {}
        }
    }

    fn hear_foreman(&mut self, node: NodeId, link: LinkId, message: FromHost) {
        let plan = &mut self.nodes[node.0];
        match message {
            FromHost::Notice(text) => {
                let notice = format!("node {}: {text}", plan.name);
                self.reports.push_back(Report::Notice(notice));
            }
            // So that a foreman who takes this one's place has only what is left.
            FromHost::Renewed => (plan.slurm.iter_mut())
                .for_each(|slurm| slurm.renew = slurm.renew.saturating_sub(1)),
            FromHost::Expect(hosts) => {
                self.trip_of(link)
                    .into_iter()
                    .for_each(|trip| trip.has_worked = true);
                self.expect(node, hosts);
            }
            FromHost::Draining => {
                (self.sites_behind(link).into_iter()).for_each(|site| self.drain(site))
            }
            FromHost::Unfit(reason) => {
                (self.sites_behind(link).into_iter()).for_each(|site| self.lose(site, &reason));
                self.post(link.into(), &ToHost::Dismiss(None));
                if let Some(trip) = self.trip_of(link) {
                    trip.has_worked = false;
                    trip.outing()
                        .into_iter()
                        .for_each(|outing| outing.verdict = Some(reason.clone()));
                }
            }
            _ => {}
        }
    }

    fn sites_behind(&self, link: LinkId) -> Vec<SiteId> {
        let routes = self.abroad.iter().flat_map(|abroad| &abroad.routes);
        let behind = routes.filter(|(route, _)| route.link == link);
        behind.map(|(_, &site)| site).collect()
    }
}
