//! The scheduler. It does no IO and reads no clock: events and the time go in, actions come out.
//! The driver and the simulator run this same code. `docs/scheduling.md` has the method.
//!
//! This file takes events. `route` walks agents through the DAG and hands out leases, `answer`
//! decides what counts, `review` solves again, `straggle` hands on late work, `retry` deals with
//! segments that fail, and `watch` notices silence.
//!
//! Long segments on lanes need more care. From the `speed` of each device comes an `outlook`, by
//! which `dispatch` gives them out, `restart` moves them and `forecast` tells the end.

mod agent;
mod answer;
mod assign;
mod costs;
mod coverage;
mod dispatch;
mod event;
mod fit;
mod forecast;
mod lease;
mod outlook;
mod restart;
mod retry;
mod review;
mod route;
mod sample;
pub mod solve;
mod speed;
mod straggle;
#[cfg(test)]
mod tests;
mod tune;
mod watch;

use std::collections::BTreeSet;
use std::mem;

use agent::{Agent, Lane};
use costs::Costs;
pub use coverage::Coverage;
use dispatch::Schedule;
use event::LaneId;
pub use event::{
    Action, AgentId, Event, Forecast, Kill, KillReason, Planned, Resize, RunningSegment,
};
use forecast::Forecasts;
pub use forecast::normal;
use hetmr_schemas::dag::Phase;
use hetmr_schemas::own::GpuShare;
use hetmr_schemas::plan::{Plan, StageRef};
use hetmr_schemas::problem::Problem;
use hetmr_schemas::protocol::agent::{Layout, Limits};
use hetmr_schemas::run::Cause;
use hetmr_schemas::shape::Shape;
use retry::Retries;
use review::Reviews;
pub use watch::SAVE_SECONDS_MAX;

use crate::dag::{Dag, Progress};

/// Decides who computes what, and which answers count.
pub struct Scheduler {
    /// Its own times count from here, since its rules go by how long the stage has run.
    epoch: f64,
    progress: Progress,
    segments: u64,
    duplicates: bool,
    rebalance: bool,
    /// Whether a lane's first segment includes the start of a program that then stays.
    is_persistent: bool,
    /// Whether it decides how many of an agent's lanes work.
    tunes: bool,
    repeats: u32,
    /// How much longer than usual a program may take to end.
    grace_seconds: f64,
    time_limit_seconds: f64,
    costs: Option<Costs>,

    /// By id; none where the agent is gone.
    agents: Vec<Option<Agent>>,
    /// At least one for each agent that there has been.
    lane_count: u64,
    /// With those that have failed permanently.
    counted: Coverage,
    /// Neither counted, nor reserved, nor owned by a lease.
    free: Coverage,
    /// Taken from a straggler, and so perhaps in more than one lease.
    duplicated: Coverage,
    /// Positions that a lease may start at, but not lie across.
    fences: BTreeSet<u64>,
    leases_issued: u64,
    reviews: Reviews,
    retries: Retries,
    schedule: Schedule,
    forecasts: Forecasts,
    /// When running segments are next considered for idle lanes.
    restart_seconds: f64,
    /// How long work that was cancelled before may run, where it cannot be raced.
    limit_seconds: f64,
    watch_seconds: f64,
    stopping: bool,

    /// For the event in hand: its time, its actions, and whether it gave idle agents a chance.
    now: f64,
    actions: Vec<Action>,
    wake_all: bool,
}

impl Scheduler {
    /// A scheduler for the segments of `shape` that have not `counted`. Its stage begins at `epoch`.
    pub fn new(plan: &Plan, stage: StageRef, shape: &Shape, counted: Coverage, epoch: f64) -> Self {
        let mut free = Coverage::default();
        free.insert_except(0..shape.segments, &counted);
        let mut progress = Progress::new(Dag::of_stage(plan, stage));
        if free.is_empty() {
            progress.exhaust(0.0);
        }
        Self {
            epoch,
            progress,
            segments: shape.segments,
            duplicates: shape.duplicates,
            rebalance: plan.solver.rebalance,
            is_persistent: matches!(stage.problem, Problem::Command(keys) if keys.persistent),
            tunes: tunes(stage),
            repeats: plan.sampling.repeats,
            time_limit_seconds: plan.solver.time_limit.seconds(),
            grace_seconds: Limits::of(stage.problem).grace_seconds(),
            costs: None,
            agents: Vec::new(),
            lane_count: 0,
            counted,
            free,
            duplicated: Coverage::default(),
            fences: BTreeSet::new(),
            leases_issued: 0,
            reviews: Reviews::default(),
            retries: Retries::new(stage.problem.work().map_or(0, |work| work.retries)),
            schedule: Schedule::default(),
            forecasts: Forecasts::default(),
            restart_seconds: 0.0,
            limit_seconds: 0.0,
            watch_seconds: 0.0,
            stopping: false,
            now: 0.0,
            actions: Vec::new(),
            wake_all: false,
        }
    }

    /// Takes the keys of a changed plan that can change within a stage.
    pub fn apply(&mut self, plan: &Plan, stage: StageRef) {
        self.time_limit_seconds = plan.solver.time_limit.seconds();
        self.grace_seconds = Limits::of(stage.problem).grace_seconds();
        self.retries.allowed = stage.problem.work().map_or(0, |work| work.retries);
        self.tunes = tunes(stage);
    }

    /// A node joins the plan. Its id is the next.
    pub fn add_node(&mut self, name: &str) {
        self.progress.add_node(name, self.now);
    }

    /// Keeps every lease within one of `ranges`, or outside them all.
    pub fn fence(&mut self, ranges: &[std::ops::Range<u64>]) {
        (self.fences).extend(ranges.iter().flat_map(|range| [range.start, range.end]));
    }

    /// Says what the segment at each position should cost, in any unit. None may be negative. It
    /// guides only agents that work in lanes, and never a one-shot run.
    pub fn set_costs(&mut self, costs: Vec<f32>) {
        self.costs = Costs::new(costs).filter(|_| self.rebalance);
    }

    /// Takes one event, at a time no earlier than the last.
    pub fn handle(&mut self, event: Event, now: f64) -> Vec<Action> {
        if self.is_complete() {
            return Vec::new();
        }
        let now = now - self.epoch;
        self.now = now;
        let mut openings = self.progress.openings();
        match event {
            Event::Started(id, node, model) => self.start(id, Agent::new(node, model, now)),
            Event::Settled(node) => self.progress.settle(node, now),
            Event::Ready(id, layout) => self.open(id, layout),
            Event::Draining(id) => self.drain(id),
            Event::Undrained(id) => self.undrain(id),
            Event::Cancel(id) => self.cancel_where(id, |_| true),
            Event::Saving(id) => self
                .agent(id)
                .into_iter()
                .for_each(|it| it.saved_seconds = Some(now)),
            Event::Fetching(id) => self.take_fetching(id),
            Event::Alive(id) => _ = self.heard(id),
            Event::HostAlive(id) => self.take_host_heartbeat(id),
            Event::Heartbeat(id, holding) => self.take_heartbeat(id, holding),
            Event::Answered(id, reply) => self.take_answer(id, reply, false),
            Event::OutOfMemory(id, reply) => {
                self.back_off(id, reply);
                self.take_answer(id, reply, true);
            }
            Event::Lost(id) => self.lose(id),
            Event::Solved(split) => self.take_split(&split),
            Event::Skip(range) => self.skip(range),
            Event::Stop => self.stop(),
            Event::Tick => self.tick(),
        }
        while mem::take(&mut self.wake_all) || openings != self.progress.openings() {
            openings = self.progress.openings();
            self.ids().for_each(|id| self.advance_all(id));
        }
        mem::take(&mut self.actions)
    }

    /// When it next needs an [`Event::Tick`].
    pub fn deadline(&self) -> f64 {
        self.epoch + self.watch_seconds.min(self.review_deadline())
    }

    /// Whether every segment has counted.
    pub fn is_complete(&self) -> bool {
        self.counted.len() == self.segments
    }

    /// Whether no lease is out.
    pub fn is_idle(&self) -> bool {
        self.live().all(|(_, agent)| agent.held().next().is_none())
    }

    /// Whether an agent holds no lease.
    pub fn is_done_with(&self, id: AgentId) -> bool {
        let agent = self.agents.get(id.0).and_then(Option::as_ref);
        agent.is_none_or(|agent| agent.held().next().is_none())
    }

    /// The phase that an agent is in, and how many more segments it is down for.
    pub fn standing(&self, id: AgentId) -> Option<(Phase, u64)> {
        let agent = self.agents.get(id.0)?.as_ref()?;
        let needed = agent.held().filter(|held| held.is_needed());
        let to_go = (needed.map(|held| held.lease.segments))
            .chain(agent.lanes.iter().map(|lane| lane.share))
            .fold(0, u64::saturating_add);
        let phases = agent.lanes.iter().map(|lane| self.phase_of(agent, lane));
        Some((phases.max()?, to_go))
    }

    /// When its stage began.
    pub fn epoch(&self) -> f64 {
        self.epoch
    }

    /// The state of the DAG, in its own time. The driver does the engine's tasks that follow the map.
    pub fn progress(&mut self) -> &mut Progress {
        &mut self.progress
    }

    fn start(&mut self, id: AgentId, mut agent: Agent) {
        // Enlisted first, or a barrier could slip open between the two.
        self.progress.enlist(agent.node);
        // A one-shot run has reserved every segment, so there would be none to sample.
        if let (false, Some(before)) = (self.rebalance, self.agent(id)) {
            agent.fitter = before.fitter.clone();
        }
        self.lose(id);
        if id.0 >= self.agents.len() {
            self.lane_count += 1;
            self.agents.resize(id.0 + 1, None);
        }
        self.agents[id.0] = Some(agent);
    }

    fn open(&mut self, id: AgentId, layout: Layout) {
        self.heard(id);
        let Some(Some(agent @ Agent { layout: None, .. })) = self.agents.get_mut(id.0) else {
            return;
        };
        (agent.layout, agent.opened_seconds) = (Some(layout), Some(self.now));
        agent.fitter.proportional = agent.works_apart();
        for _ in 1..layout.lanes() {
            agent.lanes.push(Lane::default());
            self.progress.enlist(agent.node);
            self.lane_count += 1;
        }
        if self.tunes {
            self.start_tuning(id);
        }
        self.advance_all(id);
    }

    fn drain(&mut self, id: AgentId) {
        let Some(Some(agent)) = self.agents.get_mut(id.0) else {
            return;
        };
        agent.draining = true;
        for lane in &mut agent.lanes {
            lane.share = 0;
            lane.reserved.give(u64::MAX, &mut self.free);
        }
        (self.actions).extend(agent.held().map(|held| Action::Recall(id, held.lease.id)));
        self.reviews.want(Cause::Loss);
    }

    fn undrain(&mut self, id: AgentId) {
        if let Some(agent) = self.agent(id) {
            agent.draining = false;
            self.reviews.want(Cause::Fitted);
            self.advance_all(id);
        }
    }

    fn tick(&mut self) {
        // Adding the epoch and taking it off again may round a deadline down.
        let now = self.now + 1e-9;
        if now >= self.watch_seconds {
            self.watch();
        }
        if now >= self.review_deadline() {
            self.review();
        }
    }

    fn stop(&mut self) {
        self.stopping = true;
        for id in self.ids() {
            self.cancel_where(id, |_| true);
        }
    }

    fn lose(&mut self, id: AgentId) {
        let Some(mut agent) = self.agents.get_mut(id.0).and_then(Option::take) else {
            return;
        };
        self.lane_count -= agent.lanes.len() as u64 - 1;
        for lane in &mut agent.lanes {
            (lane.held.iter()).for_each(|held| self.release(held, held.range()));
            lane.reserved.give(u64::MAX, &mut self.free);
            self.progress.withdraw(agent.node, lane.step, self.now);
        }
        self.reviews.want(Cause::Loss);
        self.wake_all = true;
    }

    fn ids(&self) -> impl Iterator<Item = AgentId> + use<> {
        (0..self.agents.len()).map(AgentId)
    }

    fn live(&self) -> impl Iterator<Item = (AgentId, &Agent)> {
        (self.ids().zip(&self.agents)).filter_map(|(id, agent)| Some((id, agent.as_ref()?)))
    }

    fn lanes(&self) -> impl Iterator<Item = (LaneId, &Agent, &Lane)> {
        self.live().flat_map(|(id, agent)| {
            (agent.lanes.iter().enumerate()).map(move |(at, lane)| (LaneId(id, at), agent, lane))
        })
    }

    fn lane(&mut self, id: LaneId) -> Option<&mut Lane> {
        self.agent(id.0)?.lanes.get_mut(id.1)
    }

    fn agent(&mut self, id: AgentId) -> Option<&mut Agent> {
        self.agents.get_mut(id.0)?.as_mut()
    }

    fn heard(&mut self, id: AgentId) -> Option<&mut Agent> {
        let now = self.now;
        let agent = self.agent(id)?;
        agent.heard_seconds = now;
        Some(agent)
    }
}

fn tunes(stage: StageRef) -> bool {
    (stage.problem.work())
        .is_some_and(|work| matches!(work.resources.gpus, Some(GpuShare::Word(_))))
}
