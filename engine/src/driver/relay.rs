//! Turns messages into the scheduler's events, and its actions into messages and news.

use std::time::{Duration, Instant};

use hetmr_agents::VERSION;
use hetmr_schemas::agent::Process;
use hetmr_schemas::dag::Phase;
use hetmr_schemas::journal::Counted;
use hetmr_schemas::run::Fault;
use hetmr_schemas::wire::{Answer, ToAgent, ToEngine};

use super::Driver;
use crate::Error;
use crate::launch::Report;
use crate::schedule::{Action, AgentId, Event, Reply};
use crate::store::News;

/// The driver looks at signals and the clock at least once in this many messages.
const BURST_MAX: usize = 1000;
/// The end of a run waits for records until none has come for this long.
const FAREWELL: Duration = Duration::from_millis(100);

impl Driver<'_> {
    /// Takes whatever has happened since the last call.
    pub(super) fn relay(&mut self) -> Result<(), Error> {
        for _ in 0..BURST_MAX {
            // What a process says after it has been replaced is not heard.
            match self.fleet.launcher.next()? {
                None => return self.relay_the_rest(),
                Some(Report::Message(peer, message)) => {
                    if let Some(id) = self.fleet.identify(peer) {
                        self.hear(id, message)?;
                    }
                }
                Some(Report::Ended(peer, ending)) => {
                    if let Some(id) = self.fleet.identify(peer) {
                        self.fail(id, ending)?;
                    }
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn relay_the_rest(&mut self) -> Result<(), Error> {
        if let Some(split) = self.solver.answer()? {
            self.feed(Event::Solved(split))?;
        }
        if self.now() >= self.scheduler.deadline() {
            self.feed(Event::Tick)?;
        }
        Ok(())
    }

    fn hear(&mut self, id: AgentId, message: ToEngine) -> Result<(), Error> {
        match message {
            ToEngine::Hello { version } if version == VERSION => self.fleet.open(id),
            ToEngine::Hello { version } => {
                self.fail(id, format!("it is hetmr {version}, not {VERSION}"))?
            }
            ToEngine::Ready { width, record } => {
                self.feed(Event::Ready(id, width))?;
                self.tell(News::Ready(id))?;
                self.file(id, *record)?;
            }
            ToEngine::Heartbeat { holding } => self.feed(Event::Heartbeat(id, holding))?,
            ToEngine::Answer(answer) => {
                let Answer {
                    lease,
                    done,
                    busy_seconds,
                    ..
                } = answer;
                let event = Event::Answered(
                    id,
                    Reply {
                        lease,
                        done,
                        busy_seconds,
                    },
                );
                self.feed_with(event, Some((id, answer)))?;
            }
            ToEngine::Failed { reason } => self.fail(id, reason)?,
            ToEngine::Survey(_) | ToEngine::Farewell(_) => {}
        }
        Ok(())
    }

    pub(super) fn feed(&mut self, event: Event) -> Result<(), Error> {
        self.feed_with(event, None)
    }

    /// `answer` is the one that `event` tells of.
    fn feed_with(
        &mut self,
        event: Event,
        mut answer: Option<(AgentId, Answer)>,
    ) -> Result<(), Error> {
        let (now, mut evicted) = (self.now(), Vec::new());
        for action in self.scheduler.handle(event, now) {
            match action {
                Action::Lease(id, lease) => self.fleet.send(id, &ToAgent::Lease(lease)),
                Action::Cancel(id, lease) => self.fleet.send(id, &ToAgent::Cancel(lease)),
                Action::Solve(request) => self.solver.ask(request)?,
                Action::Evict(id, reason) => evicted.push((id, reason)),
                Action::Sampled(id, sample) => self.tell(News::Sampled(id, sample))?,
                Action::Fitted(id, fit) => self.tell(News::Fitted(id, fit))?,
                Action::Planned(planned) => self.tell(News::Planned(planned))?,
                Action::Forecast(finish_seconds) => {
                    let one_shot = !self.plan.solver.rebalance;
                    self.tell(News::Forecast {
                        finish_seconds,
                        one_shot,
                    })?;
                }
                Action::Count(positions, phase) => {
                    let Some((id, answer)) = answer.take() else {
                        return Err(Error::Run("segments counted with no answer".into()));
                    };
                    self.fleet.note_work(id, answer.busy_seconds);
                    self.tell(News::Counted(Counted {
                        start: positions.start,
                        segments: positions.end - positions.start,
                        value: answer.value,
                        agent: self.fleet.members[id.0].name.clone(),
                        lease: answer.lease,
                        phase,
                        at_seconds: now,
                        busy_seconds: answer.busy_seconds,
                    }))?;
                }
            }
        }
        evicted
            .into_iter()
            .try_for_each(|(id, reason)| self.fail(id, reason.into()))
    }

    fn fail(&mut self, id: AgentId, reason: String) -> Result<(), Error> {
        // A batch system sends its SIGTERM to the agents too, and that is no fault of theirs.
        if self.stopping.is_some() || self.signals.stop().is_some() || self.scheduler.is_complete()
        {
            self.fleet.dismiss(id);
            return self.feed(Event::Lost(id));
        }
        let restarted = self.fleet.fail(id, &reason);
        let member = &self.fleet.members[id.0];
        let (agent, node, at_seconds) = (member.name.clone(), member.node, self.now());
        self.tell(News::Fault(Fault {
            at_seconds,
            agent,
            reason,
            restarted,
        }))?;
        if restarted {
            return self.feed(Event::Started(id, node));
        }
        self.feed(Event::Lost(id))?;
        self.fleet
            .shortfall()
            .map_or(Ok(()), |shortfall| Err(Error::Run(shortfall)))
    }

    /// The result does not rest on these files, so the run goes on without one.
    fn file(&mut self, id: AgentId, process: Process) -> Result<(), Error> {
        let agent = &self.store.leg.agents[id.0];
        let filed = self.store.file_agent(&agent.name, &agent.node, process);
        filed.or_else(|error| self.tell(News::Notice(error.to_string())))
    }

    /// Collects the agents' records. It waits neither for work in hand nor for a hung agent.
    pub(super) fn send_agents_home(&mut self) -> Result<(), Error> {
        for id in self.fleet.active().collect::<Vec<_>>() {
            match self.scheduler.standing(id) {
                None | Some((Phase::Launch, _)) => self.fleet.dismiss(id),
                Some(_) => self.fleet.send(id, &ToAgent::Leave),
            }
        }
        let mut heard = Instant::now();
        while self.fleet.active().next().is_some() && heard.elapsed() < FAREWELL {
            (self.fleet.launcher).wait(FAREWELL.saturating_sub(heard.elapsed()))?;
            while let Some(report) = self.fleet.launcher.next()? {
                if let Report::Message(peer, ToEngine::Farewell(record)) = report
                    && let Some(id) = self.fleet.identify(peer)
                {
                    self.fleet.dismiss(id);
                    self.file(id, *record)?;
                    heard = Instant::now();
                }
            }
        }
        Ok(())
    }
}
