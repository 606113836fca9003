//! Machines that fall silent. Each may work for as long as its last heartbeat asked for, so only
//! after that is it lost, and its work free for others.

use std::time::Duration;

use hetmr_agents::transport::Route;
use hetmr_kernels::Stopwatch;
use hetmr_schemas::protocol::host::{KILL_MARGIN, SILENCE_MAX, ToHost};

use super::{Cluster, Membership};
use crate::dag::NodeId;
use crate::format::time;
use crate::launch::event::ClusterEvent;

/// A host that was heard this recently will get what is sent to it.
const RECENT: Duration = Duration::from_secs(2);

pub(super) struct Permit {
    node: NodeId,
    /// Since its last heartbeat. It leaves out pauses of the engine, and so errs on the safe side.
    silence: Stopwatch,
    span: Duration,
    /// Whether the user has been told of the silence.
    is_reported: bool,
}

impl Permit {
    fn left(&self) -> Duration {
        self.span.saturating_sub(self.silence.elapsed())
    }
}

impl Cluster {
    pub(super) fn on_heartbeat(&mut self, node: NodeId, from: Route, span: Duration) {
        let old = self.permits.remove(&from);
        let span = span.min(Duration::from_secs(u32::MAX.into())) + KILL_MARGIN;
        let permit = Permit {
            node,
            silence: Stopwatch::start(),
            span: span.max(old.as_ref().map_or(Duration::ZERO, Permit::left)),
            is_reported: false,
        };
        let (state, id) = (&self.nodes[node.0], self.routes.get(&from).copied());
        if id.is_some() && !state.keys.is_here() {
            let links = if state.membership == Membership::Open {
                self.links_of(node)
            } else {
                1
            };
            self.records.extend(&state.keys.name, permit.span, links);
        }
        self.permits.insert(from, permit);
        if let Some(id) = id.filter(|id| self.machines[id.0].is_in_use()) {
            if old.is_some_and(|old| old.is_reported) {
                self.notify(format!("{} is back, with its work", self.machine_title(id)));
            }
            self.events.push_back(ClusterEvent::HostAlive(id));
        }
    }

    pub(super) fn check_permits(&mut self) {
        let (mut silent, mut expired) = (Vec::new(), Vec::new());
        for (&route, permit) in &mut self.permits {
            if permit.left().is_zero() {
                expired.push((route, permit.silence.elapsed()));
            } else if permit.silence.elapsed() > SILENCE_MAX
                && !std::mem::replace(&mut permit.is_reported, true)
            {
                silent.extend(self.routes.get(&route).map(|&id| (id, permit.left())));
            }
        }
        for (id, left) in silent {
            let (title, left) = (self.machine_title(id), time(left.as_secs_f64()));
            self.notify(format!(
                "{title} is not answering; it keeps its work for another {left}"
            ));
        }
        for (route, silence) in expired {
            let reason = format!("it did not answer for {} s", silence.as_secs());
            self.permits.remove(&route);
            match (route.via, self.routes.get(&route)) {
                (None, _) => self.close(route.link, &reason),
                (Some(_), Some(&id)) => {
                    self.send_to_host(route, &ToHost::Exit(Some(reason.clone())));
                    self.lose_machine(id, &reason);
                }
                (Some(_), None) => {}
            }
        }
    }

    /// Removes the record of a node that has no machine left.
    pub(super) fn update_record(&mut self, node: NodeId) {
        if !(self.machines.iter()).any(|it| it.node == node && it.route.is_some()) {
            self.records.clear(&self.nodes[node.0].keys.name);
        }
    }

    /// At the end: keeps the records only of nodes that may not have heard of it.
    pub(super) fn close_records(&mut self) {
        for (at, node) in self.nodes.iter().enumerate() {
            let mut permits = self.permits.values().filter(|permit| permit.node.0 == at);
            if self.is_complete || permits.all(|permit| permit.silence.elapsed() < RECENT) {
                self.records.clear(&node.keys.name);
            }
        }
    }
}
