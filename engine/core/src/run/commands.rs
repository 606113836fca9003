//! Acts on what the client asks of a live run, and starts and stops agents to suit.

use hetmr_schemas::protocol::agent::ToAgent;
use hetmr_schemas::run::LiveChange;

use super::Driver;
use super::fleet::AgentState;
use crate::scheduler::{AgentId, Event};
use crate::{Command, Error, Reply, RunEvent};

/// The inner error is a refusal, which leaves the run unharmed.
pub(super) type Outcome = Result<Result<Reply, Error>, Error>;

impl Driver<'_> {
    pub(super) fn take_commands(&mut self) -> Result<(), Error> {
        while let Ok((command, sender)) = self.context.requests.try_recv() {
            let reply = match command {
                Command::Drain(name) => self.set_drained(&name, true, false)?,
                Command::DrainNow(name) => self.set_drained(&name, true, true)?,
                Command::Undrain(name) => self.set_drained(&name, false, false)?,
                Command::Apply(plan) => self.apply(plan.into_project())?,
                Command::Set(overrides) => match self.project.with_sets(&overrides.sets) {
                    Ok(project) => self.apply(project)?,
                    Err(refusal) => Err(refusal),
                },
                Command::Finish(reason) | Command::Stop(reason) => {
                    self.finishing.get_or_insert(reason);
                    Ok(Reply::default())
                }
            };
            self.adjust_agents()?;
            // A resume must find a change that the client has been told is made.
            self.store.save()?;
            let _ = sender.send(reply);
        }
        Ok(())
    }

    fn set_drained(&mut self, name: &str, is_drained: bool, is_now: bool) -> Outcome {
        let agents = match self.fleet.set_drained(name, is_drained) {
            Ok(agents) => agents,
            Err(refusal) => return Ok(Err(refusal)),
        };
        self.store.set_drained(&self.fleet.drained);
        let verb = if is_drained { "drained" } else { "undrained" };
        self.record_change(format!("{name} was {verb}"), None)?;
        if is_now {
            agents.iter().try_for_each(|&agent| self.cancel(agent))?;
        }
        if self.fleet.is_all_drained() {
            self.notice("every agent is drained; the run waits for `hetmr undrain`".into())?;
        }
        let name = |agent: &AgentId| self.fleet.members[agent.0].name.clone();
        Ok(Ok(Reply {
            agents: agents.iter().map(name).collect(),
            diff: None,
        }))
    }

    pub(super) fn record_change(&mut self, text: String, key: Option<&str>) -> Result<(), Error> {
        self.emit(RunEvent::Changed(LiveChange {
            at_seconds: self.now(),
            text,
            key: key.map(String::from),
        }))
    }

    /// Takes back all of an agent's work. Its programs get their `grace`, and lose no attempt.
    pub(super) fn cancel(&mut self, agent: AgentId) -> Result<(), Error> {
        self.feed_all(&Event::Draining(agent))?;
        self.feed_all(&Event::Cancel(agent))
    }

    pub(super) fn take_gpu_state(
        &mut self,
        agent: AgentId,
        state: Result<bool, String>,
    ) -> Result<(), Error> {
        let member = &mut self.fleet.members[agent.0];
        let name = member.name.clone();
        match (state, member.state) {
            (Ok(false), AgentState::Watching(peer)) => {
                member.state = AgentState::Running(peer);
                if member.has_yielded {
                    self.record_change(
                        format!("{name} resumed work because its GPU is idle"),
                        None,
                    )?;
                }
                self.add_to_stages(agent)?;
                (self.open_ids().into_iter()).for_each(|id| self.send_job(id, agent));
                Ok(())
            }
            (Ok(true), AgentState::Running(peer) | AgentState::Draining(peer)) => {
                (member.state, member.has_yielded) = (AgentState::Yielding(peer), true);
                self.record_change(format!("{name} released its GPU to another process"), None)?;
                self.cancel(agent)
            }
            (Ok(_), _) => Ok(()),
            (Err(why), _) => {
                let reason = format!("`when: idle` cannot list the processes on its GPU: {why}");
                self.fleet.disable(agent, &reason);
                self.note_loss(agent, reason, false)
            }
        }
    }

    /// Moves each agent a step towards having a process if it is wanted, and none if it is not.
    pub(super) fn adjust_agents(&mut self) -> Result<(), Error> {
        use AgentState::*;
        for agent in (0..self.fleet.members.len()).map(AgentId) {
            let is_wanted = self.finishing.is_none() && self.fleet.is_wanted(agent);
            let is_done = || (self.open.values()).all(|it| it.scheduler.is_done_with(agent));
            let (state, event) = match (self.fleet.members[agent.0].state, is_wanted) {
                (Running(peer), false) => (Draining(peer), Event::Draining(agent)),
                (Draining(peer), true) => (Running(peer), Event::Undrained(agent)),
                (Draining(peer) | Yielding(peer), _) if is_done() => {
                    self.fleet.send(agent, &ToAgent::Leave);
                    (Exiting(peer), Event::Draining(agent))
                }
                (Starting(_) | Watching(_), false) => {
                    self.fleet.kill(agent);
                    (Paused, Event::Lost(agent))
                }
                (Paused, _) if self.fleet.members[agent.0].is_retired => {
                    self.fleet.disable(agent, "it was told to stop");
                    self.check_shortfall()?;
                    continue;
                }
                (Paused, true) if self.stopping.is_none() && self.fleet.may_start(agent) => {
                    match self.fleet.start(agent) {
                        Ok(()) => self.add_to_stages(agent)?,
                        Err(error) => {
                            self.fleet.disable(agent, &error.to_string());
                            self.note_loss(agent, error.to_string(), false)?;
                        }
                    }
                    continue;
                }
                _ => continue,
            };
            tracing::info!("{}: {state:?}", self.fleet.members[agent.0].name);
            self.fleet.members[agent.0].state = state;
            self.feed_all(&event)?;
        }
        self.adjust_nodes()
    }
}
