//! Keeps each trip going: starts it, notes its failures, and tries again or gives up.

use std::time::{Duration, Instant};

use hetmr_agents::net::{Event, LinkId};
use hetmr_schemas::protocol::host::ToHost;

use super::trip::{Outing, State, Trip};
use super::{Launcher, Report};

const REST_SECONDS_MAX: u64 = 30;
/// A machine that was at work is tried for this long if the run depends on it, and else for ever.
const ABSENCE_MAX: Duration = Duration::from_secs(300);
/// A trip that has lasted this long has put its earlier troubles behind it.
const STEADY: Duration = Duration::from_secs(120);
/// A busy sshd turns logins away at random, with these words. That is worth a few more tries.
const BUSY: &str = "kex_exchange_identification";
const BUSY_TRIES: u32 = 4;
/// At the end, how long hosts get to go, and a foreman to see its job out of the queue.
const PARTING: Duration = Duration::from_secs(1);
const PARTING_FOREMAN: Duration = Duration::from_secs(20);

impl Trip {
    pub fn outing(&mut self) -> Option<&mut Outing> {
        match &mut self.state {
            State::Out(outing) => Some(outing),
            _ => None,
        }
    }
}

impl Launcher {
    pub(super) fn watch_trips(&mut self) {
        for at in 0..self.trips.len() {
            let Trip { state, way, .. } = &mut self.trips[at];
            let failure = match state {
                State::Due(due) if *due <= Instant::now() => self.set_out(at).err(),
                State::Out(outing) => outing.outcome(&way.shown),
                _ => None,
            };
            failure
                .into_iter()
                .for_each(|reason| self.come_back(at, reason));
        }
    }

    /// The trip whose link this is.
    pub(super) fn trip_of(&mut self, link: LinkId) -> Option<&mut Trip> {
        let is_it = |trip: &&mut Trip| matches!(&trip.state, State::Out(outing) if outing.link == Some(link));
        self.trips.iter_mut().find(is_it)
    }

    fn set_out(&mut self, at: usize) -> Result<(), String> {
        let node = self.trips[at].node;
        let (tag, base) = self.new_tag(node).map_err(|error| error.to_string())?;
        let (trip, folders) = (&mut self.trips[at], (&self.setting, self.crew.folder()));
        let outing = Outing::start(&trip.way, &self.nodes[node.0], folders, tag, base);
        trip.state = State::Out(outing.map_err(|error| error.to_string())?);
        Ok(())
    }

    fn come_back(&mut self, at: usize, reason: String) {
        let others_work = self.sites.iter().any(|site| site.is_found);
        let trip = &mut self.trips[at];
        let node = &self.nodes[trip.node.0];
        let was_steady = trip
            .outing()
            .is_some_and(|outing| outing.link.is_some() && outing.began.elapsed() > STEADY);
        let trouble = trip.trouble.filter(|_| !was_steady);
        let (since, failures) = trouble.map_or((Instant::now(), 1), |(since, n)| (since, n + 1));
        trip.trouble = Some((since, failures));
        let tries_again = match trip.has_worked {
            true => since.elapsed() < ABSENCE_MAX || (others_work && !node.required),
            false => reason.contains(BUSY) && failures < BUSY_TRIES,
        };
        let who = super::title(node, &trip.way.machine);
        if tries_again {
            let rest = 2u64.saturating_pow(failures - 1).min(REST_SECONDS_MAX);
            trip.state = State::Due(Instant::now() + Duration::from_secs(rest));
            if trip.has_worked && trip.told != reason {
                let notice = format!("{who} is out of reach, and will be tried again: {reason}");
                self.reports.push_back(Report::Notice(notice));
                trip.told = reason;
            }
            return;
        }
        trip.state = State::Over;
        let (id, machine) = (trip.node, trip.way.machine.clone());
        let text = match self.sites.iter().any(|site| {
            site.node == id && site.has_worked && (machine.is_empty() || site.machine == machine)
        }) {
            true => format!("{who} has ended: {reason}"),
            false => format!("{who} did not start: {reason}"),
        };
        let is_last =
            (self.trips.iter()).all(|trip| trip.node != id || matches!(trip.state, State::Over));
        if is_last {
            self.spend(id, text);
        } else {
            self.reports.push_back(Report::Notice(text));
            self.arrive(id, machine);
        }
    }

    /// Dismisses all that were launched, and those who joined if the run is complete. A host behind
    /// `ssh` alone goes when that does, so no round trip is spent on it.
    pub(super) fn part(&mut self) {
        let Some(abroad) = &self.abroad else { return };
        let mut waiting: Vec<_> = (abroad.links.iter())
            .filter(|(_, node)| self.is_complete || self.nodes[node.0].join.is_none())
            .map(|(&link, _)| link)
            .collect();
        (waiting.iter()).for_each(|&link| abroad.base.post.send(link, &ToHost::Dismiss(None)));
        let began = Instant::now();
        loop {
            for event in abroad.events.try_iter() {
                if let Event::Closed(_, link, _) = event {
                    waiting.retain(|&other| other != link);
                }
            }
            self.trips.retain_mut(|trip| {
                let node = &self.nodes[trip.node.0];
                let (is_foreman, is_login) =
                    (node.slurm.is_some(), node.ssh.is_some() && !node.is_many());
                let Some(outing) = trip.outing() else {
                    return false;
                };
                let patience = match (outing.link, &outing.closed) {
                    (Some(_), None) if is_foreman => PARTING_FOREMAN,
                    (Some(_), None) if !is_login => PARTING,
                    _ => Duration::ZERO,
                };
                if began.elapsed() >= patience {
                    outing.terminate();
                }
                !outing.has_ended() && began.elapsed() < patience + 2 * PARTING
            });
            if self.trips.is_empty() && (waiting.is_empty() || began.elapsed() > PARTING) {
                return;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
