//! A relay's links to hosts. Messages are forwarded on the router's thread, however long a cluster's
//! commands take. A host is reported lost only when it is known to have stopped.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hetmr_agents::host::Uplink;
use hetmr_agents::machine::uptime;
use hetmr_agents::transport::{LinkEvent, LinkId, Route, RouterHandle, decode};
use hetmr_schemas::protocol::host::{FromHost, KILL_MARGIN, SILENCE_MAX, ToHost};

/// A message that comes this long after a hang-up shows that its host has connected again.
const LAST_MESSAGE_WAIT: Duration = Duration::from_secs(1);
/// A host's permit ends sooner than it seems to here, by the time that its messages take.
const ROUND_TRIP_MAX: Duration = Duration::from_secs(2);

/// Clones share one table. Its times are readings of [`uptime`].
#[derive(Clone, Default)]
pub(in crate::launch) struct Tasks(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    engine: Option<LinkId>,
    links: BTreeMap<LinkId, Task>,
    /// By tag.
    jobs: BTreeMap<u64, Job>,
}

struct Task {
    tag: u64,
    /// When its host gives up, at the latest.
    permit_end: Duration,
    hung_up: Option<Duration>,
}

/// What is remembered of links that have closed, too.
#[derive(Clone, Default)]
struct Job {
    connected: usize,
    has_worked: bool,
    permit_end: Option<Duration>,
}

impl Tasks {
    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn job(&self, tag: u64) -> Job {
        self.table().jobs.get(&tag).cloned().unwrap_or_default()
    }

    /// Takes the events of hosts, and passes on those that are for the relay itself.
    pub(super) fn forwarder(
        &self,
    ) -> impl FnMut(LinkEvent, &RouterHandle) -> Option<LinkEvent> + use<> {
        let tasks = self.clone();
        move |event, router| tasks.table().take(event, router)
    }

    /// How many hosts with `tag` have ever connected.
    pub fn connected(&self, tag: u64) -> usize {
        self.job(tag).connected
    }

    /// Whether one of those has come through its `setup`.
    pub fn has_worked(&self, tag: u64) -> bool {
        self.job(tag).has_worked
    }

    /// Whether they have run out of patience.
    pub fn have_given_up(&self, tag: u64) -> bool {
        (self.job(tag).permit_end).is_some_and(|end| uptime() + ROUND_TRIP_MAX > end)
    }

    /// A link that has `tag` and has not closed.
    pub fn link(&self, tag: u64) -> Option<LinkId> {
        self.chosen(|task| task.tag == tag).pop()
    }

    /// Whether there is one, and it has not hung up.
    pub fn is_connected(&self, tag: u64) -> bool {
        !self
            .chosen(|task| task.tag == tag && task.hung_up.is_none())
            .is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.table().links.is_empty()
    }

    /// The patience that outlasts every host's.
    pub(super) fn patience(&self) -> Duration {
        let last = self
            .table()
            .links
            .values()
            .map(|task| task.permit_end)
            .max();
        last.unwrap_or_default()
            .saturating_sub(uptime() + SILENCE_MAX)
    }

    pub(super) fn close_expired(&self, router: &RouterHandle) {
        let now = uptime();
        let expired = self.chosen(|task| now > task.permit_end + KILL_MARGIN);
        (expired.into_iter()).for_each(|link| router.close(link, "its patience has run out"));
    }

    pub(super) fn close_hung_up(&self, router: &RouterHandle, tag: u64, reason: &str) {
        let hung_up = self.chosen(|task| task.tag == tag && task.hung_up.is_some());
        hung_up
            .into_iter()
            .for_each(|link| router.close(link, reason));
    }

    pub(super) fn close(&self, router: &RouterHandle, tag: u64, reason: &str) {
        (self.chosen(|task| task.tag == tag).into_iter())
            .for_each(|link| router.close(link, reason));
    }

    /// Tells every host to exit.
    pub(super) fn dismiss(&self, router: &RouterHandle) {
        (self.chosen(|_| true).into_iter()).for_each(|link| router.send(link, &ToHost::Exit(None)));
    }

    /// Sends `message` to the engine in the name of each host that has `tag`.
    pub(super) fn report(&self, router: &RouterHandle, tag: u64, message: &FromHost) {
        for link in self.chosen(|task| task.tag == tag) {
            router.send(self.table().route_from(link), message);
        }
    }

    fn chosen(&self, is_chosen: impl Fn(&Task) -> bool) -> Vec<LinkId> {
        let table = self.table();
        let links = table.links.iter().filter(|(_, task)| is_chosen(task));
        links.map(|(&link, _)| link).collect()
    }
}

impl Table {
    fn route_from(&self, task: LinkId) -> Route {
        Route {
            link: self.engine.unwrap_or(LinkId(0)),
            via: Some(task),
        }
    }

    fn take(&mut self, event: LinkEvent, router: &RouterHandle) -> Option<LinkEvent> {
        match event {
            LinkEvent::Opened(Uplink::TAG, link) => {
                self.engine = Some(link);
                return Some(event);
            }
            LinkEvent::Disconnected(Uplink::TAG, ..) | LinkEvent::Closed(Uplink::TAG, ..) => {
                return Some(event);
            }
            LinkEvent::Opened(tag, link) => {
                let task = Task {
                    tag,
                    permit_end: uptime() + SILENCE_MAX,
                    hung_up: None,
                };
                self.links.insert(link, task);
                self.jobs.entry(tag).or_default().connected += 1;
            }
            LinkEvent::Disconnected(_, link, broken) => {
                self.links.get_mut(&link)?.hung_up = broken.is_hangup.then(uptime);
            }
            LinkEvent::Closed(_, link, reason) => {
                self.links.remove(&link)?;
                router.send(self.route_from(link), &FromHost::Lost(reason));
            }
            LinkEvent::Packet(from, packet) if Some(from.link) != self.engine => {
                let task = self.links.get_mut(&from.link)?;
                task.hung_up
                    .take_if(|at| uptime() > *at + LAST_MESSAGE_WAIT);
                if packet.body.is_empty() && matches!(decode(&packet.header), Ok(FromHost::Ready)) {
                    self.jobs.entry(task.tag).or_default().has_worked = true;
                }
                router.forward(self.route_from(from.link), packet);
            }
            LinkEvent::Packet(
                Route {
                    via: Some(link), ..
                },
                packet,
            ) => {
                let task = self.links.get_mut(&link)?;
                if packet.body.is_empty()
                    && let Ok(ToHost::Permit(permit)) = decode(&packet.header)
                {
                    task.permit_end = task.permit_end.max(uptime() + permit.span);
                    self.jobs.entry(task.tag).or_default().permit_end = Some(task.permit_end);
                }
                router.forward(link.into(), packet);
            }
            LinkEvent::Refused(tag, reason) if tag != Uplink::TAG => {
                router.send(self.engine?, &FromHost::Notice(reason));
            }
            LinkEvent::Packet(..) | LinkEvent::Refused(..) => return Some(event),
        }
        None
    }
}
