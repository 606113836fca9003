//! Takes what the launcher and the agents report.

use std::time::{Duration, Instant};

use hetmr_agents::VERSION;
use hetmr_schemas::agent::Process;
use hetmr_schemas::protocol::agent::{HEARTBEAT_SECONDS, Layout, StageId, ToAgent, ToEngine};
use hetmr_schemas::run::Fault;

use super::Driver;
use crate::Error;
use crate::launch::Report;
use crate::schedule::{AgentId, Event};
use crate::store::News;
use crate::words::in_stage;

/// The driver looks at signals and the clock at least once in this many messages.
const BURST_MAX: usize = 1000;
/// The end of a run waits for records until nothing has come for this long.
const FAREWELL: Duration = Duration::from_millis(100);
/// Or this long, where they have a network to cross.
const FAREWELL_AFAR: Duration = Duration::from_secs(1);
/// Nor for longer than this in all.
const FAREWELLS_MAX: Duration = Duration::from_secs(3);

impl Driver<'_> {
    /// Takes whatever has happened since the last call.
    pub(super) fn relay(&mut self) -> Result<(), Error> {
        for _ in 0..BURST_MAX {
            match self.fleet.next()? {
                Some(report) => self.take(report)?,
                None => return self.relay_the_rest(),
            }
        }
        self.take_solves()
    }

    fn take_solves(&mut self) -> Result<(), Error> {
        while let Some((id, split)) = self.solver.answer()? {
            self.feed(id, Event::Solved(split))?;
        }
        Ok(())
    }

    fn relay_the_rest(&mut self) -> Result<(), Error> {
        self.caught_up_seconds = self.now();
        self.take_solves()?;
        for agent in self.fleet.active().collect::<Vec<_>>() {
            let member = &mut self.fleet.members[agent.0];
            if member.is_draining
                && (self.open.values()).all(|open| open.scheduler.is_done_with(agent))
                && !std::mem::replace(&mut member.is_leaving, true)
            {
                self.fleet.send(agent, &ToAgent::Leave);
            }
        }
        for id in self.open_ids() {
            if self.now() >= self.open[&id].scheduler.deadline() {
                self.feed(id, Event::Tick)?;
            }
        }
        Ok(())
    }

    fn take(&mut self, report: Report) -> Result<(), Error> {
        match report {
            // What a process says after it has been replaced is not heard.
            Report::Message(peer, message) => {
                (self.fleet.identify(peer)).map_or(Ok(()), |agent| self.hear(agent, message))
            }
            Report::Ended(peer, ending) => {
                (self.fleet.identify(peer)).map_or(Ok(()), |agent| self.fail(agent, ending))
            }
            Report::Found(found) => {
                let (agents, notices) = self
                    .fleet
                    .enrol(&found)
                    .unwrap_or_else(|why| (Vec::new(), vec![why]));
                notices
                    .into_iter()
                    .try_for_each(|notice| self.tell(News::Notice(notice)))?;
                agents
                    .into_iter()
                    .try_for_each(|agent| self.seat_everywhere(agent))?;
                self.check_shortfall()
            }
            Report::Gone(site, reason) => {
                for agent in self.fleet.at(site) {
                    self.fleet.set_aside(agent, &reason);
                    self.part_with(agent, reason.clone(), false)?;
                }
                Ok(())
            }
            Report::Draining(site) => self.fleet.at(site).into_iter().try_for_each(|agent| {
                self.fleet.members[agent.0].is_draining = true;
                self.feed_all(&Event::Draining(agent))
            }),
            Report::Settled(node) => {
                self.fleet.settle(node);
                self.feed_all(&Event::Settled(node))?;
                self.check_shortfall()
            }
            Report::Spent(node, reason) => {
                self.fleet.spend(node, &reason);
                self.tell(News::Notice(reason))?;
                self.check_shortfall()
            }
            Report::Notice(text) => self.tell(News::Notice(text)),
        }
    }

    fn hear(&mut self, agent: AgentId, message: ToEngine) -> Result<(), Error> {
        match message {
            ToEngine::Hello { version } if version == VERSION => {
                self.fleet.members[agent.0].has_greeted = true;
                self.open_ids()
                    .into_iter()
                    .for_each(|id| self.send_job(id, agent));
            }
            ToEngine::Hello { version } => {
                self.fail(agent, format!("it is hetmr {version}, not {VERSION}"))?
            }
            ToEngine::Ready {
                stage,
                layout,
                record,
            } => {
                self.admit(stage, agent, layout)?;
                self.file(agent, *record)?;
            }
            ToEngine::Declined { stage, reason } => {
                if let Some(name) = self.open.get(&stage).map(|open| open.stage.name) {
                    let notice = format!("{} sits out: {reason}", self.fleet.members[agent.0].name);
                    self.excuse(stage, agent, reason)?;
                    self.tell(News::Notice(in_stage(name, &notice)))?;
                }
            }
            // It cannot list the leases that were issued while it waited. Taking those for lost would
            // make more messages, and keep the engine behind.
            ToEngine::Heartbeat { .. }
                if self.now() > self.caught_up_seconds + HEARTBEAT_SECONDS =>
            {
                self.feed_all(&Event::Alive(agent))?;
            }
            ToEngine::Heartbeat { holding } => {
                for id in self.open_ids() {
                    let own = holding.iter().filter(|(stage, _)| *stage == id);
                    self.feed(
                        id,
                        Event::Heartbeat(agent, own.map(|&(_, lease)| lease).collect()),
                    )?;
                }
            }
            ToEngine::Answer(stage, answer) => self.take_answer(stage, agent, *answer)?,
            ToEngine::Failed { reason } => self.fail(agent, reason)?,
            ToEngine::Record(record) => self.file(agent, *record)?,
            ToEngine::Fetching(stage) => self.feed(stage, Event::Fetching(agent))?,
            ToEngine::Farewell => {
                self.fleet.set_aside(agent, "it was told to stop");
                self.feed_all(&Event::Lost(agent))?;
            }
            ToEngine::Notice(text) => {
                let name = &self.fleet.members[agent.0].name;
                self.tell(News::Notice(format!("{name}: {text}")))?;
            }
            ToEngine::Hardware(_) | ToEngine::Listed(_) | ToEngine::Trace(_) => {}
        }
        Ok(())
    }

    fn admit(&mut self, id: StageId, agent: AgentId, layout: Layout) -> Result<(), Error> {
        let Some(&seat) = self.open.get(&id).and_then(|open| open.seats.get(&agent)) else {
            return Ok(());
        };
        self.feed(id, Event::Ready(agent, layout))?;
        self.tell(News::Ready(seat, layout.lanes()))
    }

    fn seat_everywhere(&mut self, agent: AgentId) -> Result<(), Error> {
        (self.open_ids().into_iter()).try_for_each(|id| self.seat(id, agent))
    }

    /// Ends an agent's process, and gives it another unless it has failed too often.
    pub(super) fn fail(&mut self, agent: AgentId, reason: String) -> Result<(), Error> {
        let restarted = self.fleet.fail(agent, &reason, !self.is_ending());
        self.part_with(agent, reason, restarted)
    }

    /// The same, where a segment is to blame and not the agent.
    pub(super) fn replace(&mut self, agent: AgentId, reason: String) -> Result<(), Error> {
        self.fleet.pardon(agent);
        self.fail(agent, reason)
    }

    /// A batch system sends its SIGTERM to the agents too, and that is no fault of theirs.
    fn is_ending(&self) -> bool {
        self.stopping.is_some() || self.signals.stop().is_some()
    }

    fn part_with(&mut self, agent: AgentId, reason: String, restarted: bool) -> Result<(), Error> {
        if self.is_ending() {
            return self.feed_all(&Event::Lost(agent));
        }
        self.tell(News::Fault(Fault {
            at_seconds: self.now(),
            agent: self.fleet.members[agent.0].name.clone(),
            reason,
            restarted,
        }))?;
        if restarted {
            return self.seat_everywhere(agent);
        }
        self.feed_all(&Event::Lost(agent))?;
        self.check_shortfall()
    }

    /// The result does not rest on these files, so the run goes on without one.
    fn file(&mut self, agent: AgentId, process: Process) -> Result<(), Error> {
        let member = &self.fleet.members[agent.0];
        let node = &self.project.plan.nodes[member.node.0].name;
        let filed = self.store.file_agent(&member.name, node, process);
        filed.or_else(|error| self.tell(News::Notice(error.to_string())))
    }

    /// Collects the agents' records. It waits neither for work in hand nor for a hung agent.
    pub(super) fn send_agents_home(&mut self) -> Result<(), Error> {
        for agent in self.fleet.active().collect::<Vec<_>>() {
            match self.fleet.members[agent.0].has_greeted {
                true => self.fleet.send(agent, &ToAgent::Leave),
                false => self.fleet.dismiss(agent),
            }
        }
        let (began, mut heard) = (Instant::now(), Instant::now());
        while self.fleet.active().next().is_some() && began.elapsed() < FAREWELLS_MAX {
            let is_near = |agent: AgentId| {
                self.project.plan.nodes[self.fleet.members[agent.0].node.0].is_plain()
            };
            let patience = if self.fleet.active().all(is_near) {
                FAREWELL
            } else {
                FAREWELL_AFAR
            };
            match self.fleet.next()? {
                Some(Report::Message(peer, message)) => {
                    heard = Instant::now();
                    match (self.fleet.identify(peer), message) {
                        (Some(agent), ToEngine::Record(record)) => self.file(agent, *record)?,
                        (Some(agent), ToEngine::Farewell) => self.fleet.dismiss(agent),
                        _ => {}
                    }
                }
                Some(_) => {}
                None if heard.elapsed() >= patience => break,
                None => self.fleet.wait(patience.saturating_sub(heard.elapsed()))?,
            }
        }
        Ok(())
    }
}
