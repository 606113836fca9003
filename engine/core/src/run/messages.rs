//! Takes what the cluster and the agents report.

use std::time::{Duration, Instant};

use hetmr_agents::VERSION;
use hetmr_schemas::agent::Process;
use hetmr_schemas::protocol::agent::{HEARTBEAT_SECONDS, Layout, StageId, ToAgent, ToEngine};
use hetmr_schemas::run::Fault;
use tracing::info;

use super::Driver;
use crate::Error;
use crate::RunEvent;
use crate::format::in_stage;
use crate::launch::ClusterEvent;
use crate::scheduler::{AgentId, Event};

/// The driver looks at commands and the clock at least once in this many messages.
const BURST_MAX: usize = 1000;
/// The end of a run waits for records until nothing has come for this long.
const RECORD_WAIT: Duration = Duration::from_millis(100);
/// Or this long, where they have a network to cross.
const RECORD_WAIT_REMOTE: Duration = Duration::from_secs(1);
/// Nor for longer than this in all.
const RECORD_WAIT_MAX: Duration = Duration::from_secs(3);

impl Driver<'_> {
    /// Takes whatever has happened since the last call.
    pub(super) fn handle_events(&mut self) -> Result<(), Error> {
        for _ in 0..BURST_MAX {
            match self.fleet.try_recv()? {
                Some(event) => self.on_event(event)?,
                None => return self.on_idle(),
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

    fn on_idle(&mut self) -> Result<(), Error> {
        self.caught_up_seconds = self.now();
        self.take_solves()?;
        self.adjust_agents()?;
        for id in self.open_ids() {
            if self.now() >= self.open[&id].scheduler.deadline() {
                self.feed(id, Event::Tick)?;
                self.log_idle_agents();
            }
        }
        Ok(())
    }

    /// Logs why each agent has no work, when that changes.
    fn log_idle_agents(&mut self) {
        for agent in self.fleet.active().collect::<Vec<_>>() {
            let stages = (self.open.values()).filter(|open| !open.excluded.contains_key(&agent));
            let reasons: Option<Vec<_>> =
                stages.map(|it| it.scheduler.idle_reason(agent)).collect();
            let reason = reasons.map(|all| *all.first().unwrap_or(&"no open stage can use it"));
            let member = &mut self.fleet.members[agent.0];
            match (std::mem::replace(&mut member.idle_reason, reason), reason) {
                (before, Some(now)) if before != reason => info!("{} is idle: {now}", member.name),
                (Some(_), None) => info!("{} is working", member.name),
                _ => {}
            }
        }
    }

    fn on_event(&mut self, event: ClusterEvent) -> Result<(), Error> {
        match event {
            // What a process says after it has been replaced is ignored.
            ClusterEvent::Message(peer, message) => {
                (self.fleet.identify(peer)).map_or(Ok(()), |agent| self.on_message(agent, message))
            }
            ClusterEvent::AgentExited(peer, how) => (self.fleet.identify(peer))
                .map_or(Ok(()), |agent| {
                    self.restart(agent, self.fleet.kill_reason(agent).unwrap_or(how))
                }),
            ClusterEvent::HostAlive(machine) => (self.fleet.at(machine).into_iter())
                .try_for_each(|agent| self.feed_all(&Event::HostAlive(agent))),
            ClusterEvent::MachineReady(found) => {
                let (agents, notices) = self
                    .fleet
                    .add_machine(&found)
                    .unwrap_or_else(|why| (Vec::new(), vec![why]));
                notices
                    .into_iter()
                    .try_for_each(|notice| self.notice(notice))?;
                agents
                    .into_iter()
                    .try_for_each(|agent| self.add_to_stages(agent))?;
                self.check_shortfall()
            }
            ClusterEvent::MachineLost(machine, reason) => {
                self.fleet.retire_machine(machine);
                for agent in self.fleet.at(machine) {
                    self.fleet.disable(agent, &reason);
                    self.note_loss(agent, reason.clone(), false)?;
                }
                Ok(())
            }
            ClusterEvent::MachineExpiring(machine) => {
                self.fleet.retire_machine(machine);
                self.adjust_agents()
            }
            ClusterEvent::MachineEnding(machine) => {
                (self.fleet.at(machine).into_iter()).try_for_each(|agent| self.cancel(agent))
            }
            ClusterEvent::NodeSettled(node) => {
                self.fleet.settle(node);
                self.feed_all(&Event::Settled(node))?;
                self.check_shortfall()
            }
            ClusterEvent::NodeFailed(node, reason) => {
                self.fleet.fail_node(node, &reason);
                self.notice(reason)?;
                self.check_shortfall()
            }
            ClusterEvent::Notice(text) => self.notice(text),
        }
    }

    fn on_message(&mut self, agent: AgentId, message: ToEngine) -> Result<(), Error> {
        match message {
            ToEngine::Hello { version } if version == VERSION => {
                self.fleet.note_hello(agent);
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
                info!(
                    "{}: ready, with {}",
                    self.fleet.members[agent.0].name, record.kernel.name
                );
                self.admit(stage, agent, layout)?;
                self.save_record(agent, *record)?;
            }
            ToEngine::Declined { stage, reason } => {
                if let Some(name) = self.open.get(&stage).map(|open| open.stage.name) {
                    let notice =
                        format!("{} is not used: {reason}", self.fleet.members[agent.0].name);
                    self.exclude(stage, agent, reason)?;
                    self.notice(in_stage(name, &notice))?;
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
            ToEngine::Record(record) => self.save_record(agent, *record)?,
            ToEngine::Fetching(stage) => {
                info!(
                    "{}: still fetching inputs",
                    self.fleet.members[agent.0].name
                );
                self.feed(stage, Event::Fetching(agent))?
            }
            ToEngine::Goodbye => {
                self.fleet.note_goodbye(agent);
                self.feed_all(&Event::Lost(agent))?;
                self.check_shortfall()?;
            }
            ToEngine::Update(stage, update) => self.take_update(stage, agent, update)?,
            ToEngine::GpuBusy(state) => self.take_gpu_state(agent, state)?,
            ToEngine::Running(mut running) => {
                let now = self.now();
                running.iter_mut().for_each(|it| it.2 = now - it.2);
                self.fleet.members[agent.0].running = running;
            }
            ToEngine::Notice(text) => {
                let name = &self.fleet.members[agent.0].name;
                self.notice(format!("{name}: {text}"))?;
            }
            ToEngine::Hardware(_) | ToEngine::Listed(_) | ToEngine::Trace(_) => {}
        }
        Ok(())
    }

    fn admit(&mut self, id: StageId, agent: AgentId, layout: Layout) -> Result<(), Error> {
        let Some(&index) = self.open.get(&id).and_then(|open| open.agents.get(&agent)) else {
            return Ok(());
        };
        let now = self.now();
        let record = &mut self.store.leg.agents[index];
        record.ready_seconds.get_or_insert(now);
        record.lanes = layout.lanes();
        self.feed(id, Event::Ready(agent, layout))
    }

    pub(super) fn add_to_stages(&mut self, agent: AgentId) -> Result<(), Error> {
        (self.open_ids().into_iter()).try_for_each(|id| self.add_to_stage(id, agent))
    }

    /// Ends an agent's process, and gives it another unless it has failed too often.
    pub(super) fn fail(&mut self, agent: AgentId, reason: String) -> Result<(), Error> {
        match self.fleet.kill_through_host(agent, &reason) {
            true => self.feed_all(&Event::Draining(agent)),
            false => self.restart(agent, reason),
        }
    }

    fn restart(&mut self, agent: AgentId, reason: String) -> Result<(), Error> {
        let restarted = self.fleet.fail(agent, &reason, !self.is_ending());
        self.note_loss(agent, reason, restarted)
    }

    /// The same, where a segment is to blame and not the agent.
    pub(super) fn replace(&mut self, agent: AgentId, reason: String) -> Result<(), Error> {
        self.fleet.reset_failures(agent);
        self.fail(agent, reason)
    }

    /// A batch system sends its SIGTERM to the agents too, and that is no fault of theirs.
    fn is_ending(&self) -> bool {
        self.stopping.is_some() || self.context.check().is_err()
    }

    pub(super) fn note_loss(
        &mut self,
        agent: AgentId,
        reason: String,
        restarted: bool,
    ) -> Result<(), Error> {
        if self.is_ending() {
            return self.feed_all(&Event::Lost(agent));
        }
        self.emit(RunEvent::AgentFailed(Fault {
            at_seconds: self.now(),
            agent: self.fleet.members[agent.0].name.clone(),
            reason,
            restarted,
        }))?;
        if restarted && self.fleet.members[agent.0].state.takes_part() {
            return self.add_to_stages(agent);
        }
        self.feed_all(&Event::Lost(agent))?;
        self.check_shortfall()
    }

    /// The result does not rest on these files, so the run continues without one.
    fn save_record(&mut self, agent: AgentId, process: Process) -> Result<(), Error> {
        let member = &self.fleet.members[agent.0];
        let node = &self.fleet.nodes[member.node.0].name;
        let saved = self.store.save_agent_record(&member.name, node, process);
        saved.or_else(|error| self.notice(error.to_string()))
    }

    /// Collects the agents' records. It waits neither for work in hand nor for a hung agent.
    pub(super) fn stop_agents(&mut self) -> Result<(), Error> {
        for agent in self.fleet.active().collect::<Vec<_>>() {
            match self.fleet.members[agent.0].state.has_started() {
                true => self.fleet.send(agent, &ToAgent::Leave),
                false => self.fleet.kill(agent),
            }
        }
        let (began, mut heard) = (Instant::now(), Instant::now());
        while self.fleet.active().next().is_some() && began.elapsed() < RECORD_WAIT_MAX {
            let is_local =
                |agent: AgentId| self.fleet.nodes[self.fleet.members[agent.0].node.0].is_plain();
            let timeout = if self.fleet.active().all(is_local) {
                RECORD_WAIT
            } else {
                RECORD_WAIT_REMOTE
            };
            match self.fleet.try_recv()? {
                Some(ClusterEvent::Message(peer, message)) => {
                    heard = Instant::now();
                    match (self.fleet.identify(peer), message) {
                        (Some(agent), ToEngine::Record(record)) => {
                            self.save_record(agent, *record)?
                        }
                        (Some(agent), ToEngine::Update(stage, update)) => {
                            self.take_update(stage, agent, update)?
                        }
                        (Some(agent), ToEngine::Goodbye) => self.fleet.kill(agent),
                        _ => {}
                    }
                }
                Some(_) => {}
                None if heard.elapsed() >= timeout => break,
                None => self.fleet.wait(timeout.saturating_sub(heard.elapsed()))?,
            }
        }
        Ok(())
    }
}
