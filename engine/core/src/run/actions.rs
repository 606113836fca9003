//! Gives a stage's scheduler its events, and turns its actions into messages, records and events.

use std::ops::Range;

use hetmr_schemas::batch::{BatchOutput, Failure};
use hetmr_schemas::dag::Phase;
use hetmr_schemas::journal::{Counted, FailedSegment};
use hetmr_schemas::protocol::agent::{Answer, Reply, StageId, ToAgent};
use hetmr_schemas::run::{Fault, SolveRecord};

use super::Driver;
use super::stage::Open;
use crate::Error;
use crate::RunEvent;
use crate::format::{abridged, counted, failed_segment, in_stage, time};
use crate::scheduler::{Action, AgentId, Event, Kill, KillReason, Planned, Resize};

/// The answer that an event tells of, until it counts.
type PendingAnswer = Option<(AgentId, Reply, BatchOutput)>;

impl Driver<'_> {
    pub(super) fn feed(&mut self, id: StageId, event: Event) -> Result<(), Error> {
        self.feed_with(id, event, &mut None)
    }

    pub(super) fn feed_all(&mut self, event: &Event) -> Result<(), Error> {
        (self.open_ids().into_iter()).try_for_each(|id| self.feed(id, event.clone()))
    }

    pub(super) fn take_answer(
        &mut self,
        id: StageId,
        agent: AgentId,
        answer: Answer,
    ) -> Result<(), Error> {
        let Answer {
            reply,
            mut batch_output,
            mut failure,
        } = answer;
        if let Some(open) = self.open.get(&id) {
            for log in std::mem::take(&mut batch_output.logs) {
                self.store.log(open.stage.name, &log)?;
            }
        }
        if let Some(failure) = failure.take_if(|it| it.affects_earlier) {
            self.store.discard(&batch_output.outputs);
            return self.fail_out_of_step(id, agent, failure);
        }
        let is_crowded = |open: &Open| open.scheduler.was_crowded(agent, &reply);
        let mut event = Event::Answered(agent, reply);
        if let Some(open) = self.open.get(&id).filter(|open| is_crowded(open))
            && let Some(excused) = failure.take_if(|failure| failure.is_out_of_memory())
        {
            event = Event::OutOfMemory(agent, reply);
            (excused.log.map(|log| self.store.log(open.stage.name, &log))).transpose()?;
        }
        let reason = failure.as_ref().map(|failure| failure.reason.clone());
        let failed_attempt = failure
            .map(|failure| self.note_failure(id, agent, reply, failure))
            .transpose()?;
        let mut pending = Some((agent, reply, batch_output));
        self.feed_with(id, event, &mut pending)?;
        if let Some((.., dropped)) = pending {
            self.store.discard(&dropped.outputs);
        }
        let waits = |position| self.open.get(&id)?.failed_attempts.get(&position).cloned();
        if let Some(failed_attempt) = failed_attempt.flatten().and_then(waits) {
            self.emit(RunEvent::AttemptFailed {
                failure: Box::new(failed_attempt),
            })?;
        }
        match reason.filter(|_| reply.fatal) {
            Some(reason) => self.replace(agent, reason),
            None => Ok(()),
        }
    }

    /// Ends the run, and leaves none of the agent's answers for a resume or the cache.
    fn fail_out_of_step(
        &mut self,
        id: StageId,
        agent: AgentId,
        failure: Failure,
    ) -> Result<(), Error> {
        let Some(stage) = self.open.get(&id).map(|open| open.stage.name) else {
            return Ok(());
        };
        let name = &self.fleet.members[agent.0].name;
        (failure.log.map(|log| self.store.log(stage, &log))).transpose()?;
        self.store.retract_agent(stage, name)?;
        let text = format!(
            "the answers of {name} were dropped, since they may belong to other items. One of its \
             workers failed because {}. Other agents may have had the same fault unnoticed, so mend \
             the program and start a new run, with --fresh if it has `cache`",
            failure.reason
        );
        Err(Error::Run(in_stage(stage, &text)))
    }

    /// Keeps the log, and if one segment is to blame, the failure. Gives its position then.
    fn note_failure(
        &mut self,
        id: StageId,
        agent: AgentId,
        reply: Reply,
        failure: Failure,
    ) -> Result<Option<u64>, Error> {
        let position = reply.start.saturating_add(reply.done);
        let Some(open) = self
            .open
            .get_mut(&id)
            .filter(|open| position < open.job.shape.segments)
        else {
            return Ok(None);
        };
        let log = failure
            .log
            .map(|log| self.store.log(open.stage.name, &log))
            .transpose()?;
        let member = &mut self.fleet.members[agent.0];
        let last_line = failure
            .stderr_tail
            .trim()
            .lines()
            .last()
            .unwrap_or_default();
        member.segment_error = format!("{}: {last_line}", failure.reason)
            .trim_end_matches([':', ' '])
            .into();
        if reply.failed != 1 {
            return Ok(None);
        }
        let segment = open.job.order.segment(&open.job.shape, position);
        let (item_number, item) = open.workload.first_item(segment);
        let failed = FailedSegment {
            stage: open.stage.name.into(),
            position,
            segment,
            item_number,
            item,
            attempts: 1 + open
                .failed_attempts
                .get(&position)
                .map_or(0, |earlier| earlier.attempts),
            agent: member.name.clone(),
            node: self.fleet.nodes[member.node.0].name.clone(),
            reason: failure.reason,
            stderr_tail: failure.stderr_tail,
            log,
        };
        open.failed_attempts.insert(position, failed);
        Ok(Some(position))
    }

    fn feed_with(
        &mut self,
        id: StageId,
        event: Event,
        pending: &mut PendingAnswer,
    ) -> Result<(), Error> {
        let now = self.now();
        let actions =
            (self.open.get_mut(&id)).map_or(Vec::new(), |open| open.scheduler.handle(event, now));
        // These feed the scheduler again, so they wait until its other actions have been taken.
        let (removals, actions): (Vec<_>, Vec<_>) = (actions.into_iter())
            .partition(|action| matches!(action, Action::Evict(..) | Action::Disable(_)));
        (actions.into_iter().chain(removals)).try_for_each(|action| self.act(id, action, pending))
    }

    fn act(
        &mut self,
        id: StageId,
        action: Action,
        pending: &mut PendingAnswer,
    ) -> Result<(), Error> {
        let Some(open) = self.open.get_mut(&id) else {
            return Ok(());
        };
        match action {
            Action::Lease(agent, lease) => {
                self.send_checkpoints(id, agent, lease.start..lease.start + lease.segments)?;
                self.fleet.send(agent, &ToAgent::Lease(id, lease));
            }
            Action::Cancel(agent, lease) => self.fleet.send(agent, &ToAgent::Cancel(id, lease)),
            Action::Recall(agent, lease) => self.fleet.send(agent, &ToAgent::Recall(id, lease)),
            Action::Release(agent, lane) => self.fleet.send(agent, &ToAgent::Release(id, lane)),
            Action::Resized(agent, lanes, why) => {
                self.store.leg.agents[open.agents[&agent]].lanes = lanes;
                let name = &self.fleet.members[agent.0].name;
                let text = format!("{name} runs {} at once", counted(lanes.into(), "segment"));
                let text = in_stage(open.stage.name, &text);
                match why {
                    Resize::Trial => tracing::info!("{text}, to measure the speed"),
                    Resize::Fastest => return self.notice(text + ", which is fastest"),
                    Resize::OutOfMemory => return self.notice(text + "; more ran out of memory"),
                }
            }
            Action::Solve(request) => return self.solver.ask(id, request),
            Action::Evict(agent, reason) => return self.fail(agent, reason.into()),
            Action::Disable(agent) => return self.disable(id, agent),
            Action::GiveUp(position) => return self.give_up(id, position),
            Action::Count(positions, phase) => return self.count(id, positions, phase, pending),
            Action::Sampled(agent, sample) => {
                (self.store.leg.agents[open.agents[&agent]].samples).push(sample)
            }
            Action::Fitted(agent, fit) => {
                let record = &mut self.store.leg.agents[open.agents[&agent]];
                record.first_fit.get_or_insert(fit);
                record.fit = Some(fit);
            }
            Action::Planned(Planned {
                cause,
                shares,
                finish_seconds,
                optimal,
            }) => {
                let named = |(agent, share): (AgentId, u64)| {
                    (self.fleet.members[agent.0].name.clone(), share)
                };
                let solve = SolveRecord {
                    stage: open.stage.name.into(),
                    shares: shares.into_iter().map(named).collect(),
                    at_seconds: self.now(),
                    cause,
                    finish_seconds,
                    optimal,
                };
                self.store.leg.solves.push(solve);
            }
            Action::Killed(kill) => return self.tell_of_kill(id, kill),
            // It would be for all of `items`, of which few may be needed.
            Action::Forecast(_) if open.convergence.is_some() => {}
            Action::Forecast(forecast) => {
                open.forecast = Some(forecast);
                if let (Some(forecast), false) = (self.forecast(), self.has_more_stages()) {
                    let one_shot = !self.project.plan.solver.rebalance;
                    self.store.forecast(forecast, one_shot, self.now());
                }
            }
        }
        Ok(())
    }

    fn tell_of_kill(&mut self, id: StageId, kill: Kill) -> Result<(), Error> {
        let segment = self.describe(&self.open[&id], kill.segment);
        let why = match kill.reason {
            KillReason::Faster(agent, times) => format!(
                "it restarts on {}, which is about {times:.0} times as fast",
                self.fleet.members[agent.0].name
            ),
            KillReason::Overtaken => "another copy of it has finished".into(),
            KillReason::Silent => "that agent is not answering".into(),
        };
        let (agent, after) = (&segment.agent, time(segment.seconds));
        let (number, item) = (segment.segment, abridged(&segment.item));
        let text =
            format!("segment {number} (item {item}) was killed on {agent} after {after}: {why}");
        self.notice(in_stage(&segment.stage, &text))
    }

    fn count(
        &mut self,
        id: StageId,
        positions: Range<u64>,
        phase: Phase,
        pending: &mut PendingAnswer,
    ) -> Result<(), Error> {
        if let Some((agent, _, answer)) = pending {
            self.complete_entries((id, *agent), positions.clone(), answer)?;
        }
        let now = self.now();
        let (Some((agent, reply, batch_output)), Some(open)) =
            (pending.take(), self.open.get_mut(&id))
        else {
            return Err(Error::Run("segments counted with no answer".into()));
        };
        open.failed_attempts
            .extract_if(positions.clone(), |_, _| true)
            .for_each(drop);
        let lanes = self.store.leg.agents[open.agents[&agent]].lanes;
        let busy_seconds = reply.busy_seconds / f64::from(lanes);
        let member = &mut self.fleet.members[agent.0];
        member.worked_seconds += busy_seconds;
        let answer = Counted {
            stage: open.stage.name.into(),
            start: positions.start,
            segments: positions.end - positions.start,
            value: batch_output.value,
            rows: batch_output.rows,
            entries: batch_output.entries,
            outputs: batch_output.outputs,
            agent: member.name.clone(),
            lease: reply.lease,
            phase,
            at_seconds: now,
            busy_seconds,
        };
        let needed_failure = open.convergence.as_mut().and_then(|it| {
            it.add(&answer);
            it.take_needed_failure(answer.start)
        });
        let event = (self.options.answer_events).then(|| Box::new(answer.clone()));
        self.store.count(answer)?;
        event
            .into_iter()
            .for_each(|it| self.context.emit(RunEvent::Answer(it)));
        self.remove_checkpoints(id, positions)?;
        needed_failure.map_or(Ok(()), |failed| self.fail_segment(id, failed))
    }

    fn give_up(&mut self, id: StageId, position: u64) -> Result<(), Error> {
        let found = (self.open.get_mut(&id))
            .and_then(|open| Some((open.failed_attempts.remove(&position)?, open)));
        let Some((failed, open)) = found else {
            return Err(Error::Run(
                "a segment was abandoned although it had not failed".into(),
            ));
        };
        let needed = match &mut open.convergence {
            None => Some(failed),
            Some(it) => {
                it.failed.insert(position, failed);
                it.take_needed_failure(position)
            }
        };
        needed.map_or(Ok(()), |failed| self.fail_segment(id, failed))
    }

    fn fail_segment(&mut self, id: StageId, failed: FailedSegment) -> Result<(), Error> {
        let Some(open) = self.open.get_mut(&id) else {
            return Ok(());
        };
        open.given_up += 1;
        let allowed = open
            .stage
            .problem
            .work()
            .map_or(0, |work| work.max_failures);
        // In a sample, a failure is one more thing to tell of.
        let excess = (open.given_up > allowed && self.options.sampled().is_none()).then(|| {
            let many = match allowed {
                0 => String::new(),
                _ => format!(
                    "{} segments have failed, and `max_failures` is {allowed}; the last: ",
                    open.given_up
                ),
            };
            Error::Run(many + &failed_segment(&failed))
        });
        self.emit(RunEvent::SegmentFailed {
            failure: Box::new(failed),
            ends_run: excess.is_some(),
        })?;
        excess.map_or(Ok(()), Err)
    }

    fn disable(&mut self, id: StageId, agent: AgentId) -> Result<(), Error> {
        let (member, stage) = (&self.fleet.members[agent.0], self.open[&id].stage.name);
        let reason = format!(
            "segments that fail there succeed elsewhere; the last time, {}",
            member.segment_error
        );
        self.emit(RunEvent::AgentFailed(Fault {
            at_seconds: self.now(),
            agent: member.name.clone(),
            reason: in_stage(stage, &reason),
            restarted: false,
        }))?;
        self.exclude(id, agent, reason)
    }
}
