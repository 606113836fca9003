//! The stages of a run: opening each when the DAG allows, adding agents to it, and ending it.

use std::collections::BTreeMap;

use hetmr_kernels::Workload;
use hetmr_schemas::dag::Phase;
use hetmr_schemas::journal::FailedSegment;
use hetmr_schemas::plan::{OrderKind, StageRef};
use hetmr_schemas::protocol::agent::{StageId, StageSpec, ToAgent};
use hetmr_schemas::run::AgentRun;

use super::Driver;
use super::reuse::StageCache;
use super::until::Convergence;
use crate::Error;
use crate::RunEvent;
use crate::format::in_stage;
use crate::plan::expect;
use crate::scheduler::{AgentId, Event, Forecast, Scheduler};
use crate::store::checkpoints::Checkpoints;
use crate::store::journal;

/// A stage that is being worked on.
pub(super) struct Open<'a> {
    pub stage: StageRef<'a>,
    pub workload: Box<dyn Workload>,
    pub job: StageSpec,
    pub scheduler: Scheduler,
    /// Where each agent is in the leg's record.
    pub agents: BTreeMap<AgentId, usize>,
    /// The agents that take no part, and why.
    pub excluded: BTreeMap<AgentId, String>,
    /// The last attempt of each segment that waits for another, by position.
    pub failed_attempts: BTreeMap<u64, FailedSegment>,
    /// How many have failed after all retries in this leg.
    pub given_up: u64,
    pub checkpoints: Checkpoints,
    /// What those are valid for.
    pub subject: String,
    pub forecast: Option<Forecast>,
    pub cache: Option<StageCache>,
    pub convergence: Option<Convergence>,
}

impl<'a> Driver<'a> {
    pub(super) fn has_ended(&self, stage: &str) -> bool {
        self.passed.contains(stage)
            || (self.store.run().stage(stage)).is_some_and(|record| record.result.is_some())
    }

    /// Ends the stages that are through, and opens those that this lets begin.
    pub(super) fn advance_stages(&mut self) -> Result<(), Error> {
        let mut may_open = self.open.is_empty();
        loop {
            self.skip_unneeded()?;
            let through = self
                .open
                .iter()
                .find(|(_, open)| open.scheduler.is_complete());
            if let Some((&id, _)) = through {
                self.close(id)?;
                may_open = true;
                continue;
            }
            if !may_open || self.stopping.is_some() || self.finishing.is_some() {
                return Ok(());
            }
            let is_due = |&(id, stage): &(StageId, StageRef)| {
                let has_begun = self.open.contains_key(&id) || self.has_ended(stage.name);
                !has_begun && self.dag.may_begin(stage.name, |name| self.has_ended(name))
            };
            let Some((id, stage)) = (0..)
                .map(StageId)
                .zip(self.project.plan.stages())
                .find(is_due)
            else {
                return Ok(());
            };
            self.begin_stage(id, stage)?;
        }
    }

    /// Tells the schedulers of the positions that `until` has found unnecessary.
    fn skip_unneeded(&mut self) -> Result<(), Error> {
        let mut ranges = Vec::new();
        for (id, open) in &mut self.open {
            if let Some(it) = &mut open.convergence {
                ranges.extend(
                    it.unneeded[it.announced..]
                        .iter()
                        .map(|range| (*id, range.clone())),
                );
                it.announced = it.unneeded.len();
            }
        }
        (ranges.into_iter()).try_for_each(|(id, range)| self.feed(id, Event::Skip(range)))
    }

    fn begin_stage(&mut self, id: StageId, stage: StageRef<'a>) -> Result<(), Error> {
        if let Some(notice) = self.store.retract_if_stale(stage)? {
            self.notice(notice)?;
        }
        let (project, run, sampled) = (self.project, self.store.run(), self.options.sampled());
        let replay = self.options.replay.as_ref();
        let answers = (replay.and_then(|replay| replay.answers.get(stage.name)))
            .cloned()
            .unwrap_or_default();
        if sampled.is_some() && answers.is_empty() {
            self.passed.insert(stage.name);
            return Ok(());
        }
        let mut prepared = match self.prepared.remove(stage.name) {
            Some(prepared) => prepared,
            None => project.stage_in(stage, sampled.unwrap_or(run).earlier_stages())?,
        };
        let subject = super::updates::subject(&prepared);
        let mut header = run.header_for(&prepared.header)?;
        if let Some(earlier) = replay.and_then(|replay| replay.run.stage(stage.name)) {
            header.order = earlier.header.order;
        }
        let offer = |hash: &str, path| self.fleet.cluster.offer(hash, path);
        let manifest = project.write_manifest(&prepared, &run.dir, sampled.is_none(), offer)?;
        let mut job = project.job(&prepared, &header, &run.dir, manifest)?;
        self.store.set_header(header.clone())?;
        let mut cache = self.open_cache(&prepared, &header)?;
        job.reused = (cache.iter().flat_map(|it| &it.reused))
            .flat_map(|it| it.items())
            .collect();
        let catalog = prepared.workload.catalog().filter(|_| sampled.is_none());
        let mut convergence = catalog.and_then(Convergence::new);
        if let Some(it) = &mut convergence {
            journal::read(self.store.dir(), |answer| {
                if answer.stage == stage.name {
                    it.add(&answer);
                }
            })?;
        }
        let mut done_positions = self.store.run().done_positions(&project.plan, stage.name);
        if sampled.is_some() {
            done_positions.claim(0..job.shape.segments);
            answers
                .iter()
                .for_each(|range| done_positions.remove(range.clone()));
        }
        self.emit(RunEvent::StageStarted {
            stage: stage.name.into(),
            segments: job.shape.segments,
            segments_done: done_positions.len(),
        })?;
        let plan = self.fleet.with_all_nodes(&project.plan, false);
        let mut scheduler = Scheduler::new(&plan, stage, &job.shape, done_positions, self.now());
        scheduler.fence(&answers);
        // File sizes that the plan does not ask for do not overrule the order that it does.
        let is_stated = (stage.problem.work()).is_some_and(|work| work.cost.is_some());
        let is_wanted = is_stated || project.plan.solver.order == OrderKind::Shuffled;
        let times = cache
            .as_mut()
            .and_then(|it| it.times.take())
            .filter(|_| !is_stated);
        // `until` needs the first items first.
        if let Some(costs) = times
            .or(prepared.costs.take())
            .filter(|_| is_wanted && convergence.is_none())
        {
            let cost_at = |position| costs[job.order.segment(&job.shape, position) as usize];
            scheduler.set_costs((0..job.shape.segments).map(cost_at).collect());
        }
        convergence
            .iter()
            .for_each(|it| scheduler.fence(&it.fences()));
        for notice in prepared.workload.notices() {
            self.notice(in_stage(stage.name, &notice))?;
        }
        let is_complete = scheduler.is_complete();
        if !is_complete {
            let offer = |hash: &str, path| self.fleet.cluster.offer(hash, path);
            job.prepared = prepared.write_prepared(self.store.dir(), offer)?;
        }
        let open = Open {
            stage,
            scheduler,
            workload: prepared.workload,
            job,
            agents: BTreeMap::new(),
            excluded: BTreeMap::new(),
            failed_attempts: BTreeMap::new(),
            given_up: 0,
            checkpoints: Checkpoints::new(),
            subject,
            forecast: None,
            cache,
            convergence,
        };
        self.open.insert(id, open);
        self.read_checkpoints(id)?;
        self.skip_unneeded()?;
        if self.open[&id].scheduler.is_complete() {
            return Ok(());
        }
        let members = (0..).map(AgentId).zip(&self.fleet.members);
        let unused = members
            .filter_map(|(agent, member)| (member.sits_out && !member.is_retired).then_some(agent));
        for agent in self.fleet.active().chain(unused).collect::<Vec<_>>() {
            self.add_to_stage(id, agent)?;
            self.send_job(id, agent);
        }
        for node in self.fleet.settled().collect::<Vec<_>>() {
            self.feed(id, Event::Settled(node))?;
        }
        self.check_shortfall()
    }

    /// Tells a stage's scheduler of an agent's new process.
    pub(super) fn add_to_stage(&mut self, id: StageId, agent: AgentId) -> Result<(), Error> {
        let Some(open) = self
            .open
            .get_mut(&id)
            .filter(|open| !open.excluded.contains_key(&agent))
        else {
            return Ok(());
        };
        let (member, next) = (&self.fleet.members[agent.0], self.store.leg.agents.len());
        if let Err(reason) = self.fleet.allotment(open.stage.problem, agent) {
            let notice = format!("{} is not used: {reason}", member.name);
            let notice = (!reason.is_empty()).then(|| in_stage(open.stage.name, &notice));
            let or_shared = |reason| {
                if notice.is_some() {
                    reason
                } else {
                    "its GPU is assigned to another agent".into()
                }
            };
            open.excluded.insert(agent, or_shared(reason));
            return notice.map_or(Ok(()), |notice| self.notice(notice));
        }
        if !member.state.takes_part() {
            return Ok(());
        }
        let (started, is_draining) = (
            Event::Started(agent, member.node, member.model),
            member.state.is_draining(),
        );
        if *open.agents.entry(agent).or_insert(next) == next {
            let joined = AgentRun {
                stage: open.stage.name.into(),
                name: member.name.clone(),
                node: self.fleet.nodes[member.node.0].name.clone(),
                device: member.device.clone(),
                ready_seconds: None,
                lanes: 1,
                samples: Vec::new(),
                first_fit: None,
                fit: None,
            };
            if (self.store.leg.agents.iter()).all(|other| other.name != joined.name) {
                let (name, device) = (joined.name.clone(), joined.device.clone());
                self.emit(RunEvent::AgentJoined { name, device })?;
            }
            self.store.leg.agents.push(joined);
        }
        self.feed(id, started)?;
        if self.fleet.has_host(agent) {
            self.feed(id, Event::HostAlive(agent))?;
        }
        if is_draining {
            self.feed(id, Event::Draining(agent))?;
        }
        Ok(())
    }

    /// Does nothing until the agent has greeted.
    pub(super) fn send_job(&mut self, stage: StageId, agent: AgentId) {
        let member = &self.fleet.members[agent.0];
        if let Some(open) = self.open.get(&stage)
            && (member.state.has_started() && !open.excluded.contains_key(&agent))
        {
            let node = &self.fleet.nodes[member.node.0];
            let mut job = Box::new(self.project.job_for_agent(&open.job, &member.name, node));
            job.allotment = (self.fleet.allotment(open.stage.problem, agent)).unwrap_or_default();
            let device = member.device.clone();
            self.fleet
                .send(agent, &ToAgent::Open { stage, device, job });
            self.note_program(stage, agent);
        }
    }

    /// Takes an agent out of a stage for the rest of the leg.
    pub(super) fn exclude(
        &mut self,
        id: StageId,
        agent: AgentId,
        reason: String,
    ) -> Result<(), Error> {
        if let Some(open) = self.open.get_mut(&id) {
            open.excluded.insert(agent, reason);
        }
        self.fleet.members[agent.0].building = None;
        self.fleet.send(agent, &ToAgent::Close(id));
        self.feed(id, Event::Lost(agent))?;
        self.check_shortfall()
    }

    /// Fails if some open stage cannot continue with the agents that are left.
    pub(super) fn check_shortfall(&self) -> Result<(), Error> {
        for open in self
            .open
            .values()
            .filter(|open| !open.scheduler.is_complete())
        {
            if let Some(shortfall) = self.fleet.shortfall(&open.excluded) {
                let reason = in_stage(open.stage.name, &shortfall);
                // Where every agent has said that it cannot, the plan is at fault.
                return Err(match self.fleet.has_had_faults() {
                    true => Error::Run(reason),
                    false => Error::Input(reason),
                });
            }
        }
        Ok(())
    }

    /// The engine's own tasks, as the DAG opens them.
    fn close(&mut self, id: StageId) -> Result<(), Error> {
        let Some(mut open) = self.open.remove(&id) else {
            return Ok(());
        };
        for &agent in open.agents.keys() {
            self.fleet.send(agent, &ToAgent::Close(id));
        }
        self.remove_spare_checkpoints(&open)?;
        if self.options.sampled().is_some() {
            self.passed.insert(open.stage.name);
            return Ok(());
        }
        let (epoch, progress) = (open.scheduler.epoch(), open.scheduler.progress());
        let Some(reduce) = progress.open(Phase::Reduce) else {
            return Err(Error::Run("the reduce never opened".into()));
        };
        if let Some(it) = &open.convergence {
            self.store
                .drop_unneeded(open.stage.name, &it.unneeded, self.now())?;
        }
        let result = self.store.finish_stage(open.stage.name, &*open.workload)?;
        progress.complete(reduce, self.now() - epoch);
        if let Some(check) = progress.open(Phase::Check) {
            let mismatches = expect::mismatches(open.stage, &result, self.project.plan.tolerance);
            self.store.leg.notices.extend(mismatches);
            progress.complete(check, self.now() - epoch);
        }
        self.store.leg.tasks.extend(progress.times(epoch));
        (
            self.store.leg.left_seconds,
            self.store.leg.left_range_seconds,
        ) = (None, None);
        Ok(())
    }
}
