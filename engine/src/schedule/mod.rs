//! The scheduler. It does no IO and reads no clock: events and the time go in, actions come out.
//! The driver and the simulator run this same code. `docs/scheduling.md` has the method.
//!
//! This file takes events. `route` walks agents through the DAG and hands out leases, `answer`
//! decides what counts, `review` solves again and hands on stragglers' work, and `watch` notices
//! silence.

mod agent;
mod answer;
mod coverage;
mod event;
mod fit;
mod lease;
mod review;
mod route;
mod sample;
pub mod solve;
mod watch;

use std::mem;

use agent::Agent;
pub use coverage::Coverage;
pub use event::{Action, AgentId, Event, Planned, Reply};
use hetmr_schemas::dag::Phase;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::run::Cause;
use hetmr_schemas::shape::Shape;
use review::Reviews;

use crate::dag::{Dag, Progress};

/// Decides who computes what, and which answers count.
pub struct Scheduler {
    progress: Progress,
    segments: u64,
    duplicates: bool,
    rebalance: bool,
    repeats: u32,
    time_limit_seconds: f64,

    /// By id; none where the agent is gone.
    agents: Vec<Option<Agent>>,
    counted: Coverage,
    /// Neither counted, nor reserved, nor owned by a lease.
    free: Coverage,
    /// Taken from a straggler, and so perhaps in more than one lease.
    contested: Coverage,
    leases_issued: u64,
    reviews: Reviews,
    watch_seconds: f64,
    stopping: bool,

    /// For the event in hand: its time, its actions, and whether it gave idle agents a chance.
    now: f64,
    actions: Vec<Action>,
    wake_all: bool,
}

impl Scheduler {
    /// A scheduler for the segments of `shape` that have not `counted`. Its time starts at zero.
    pub fn new(plan: &Plan, shape: &Shape, counted: Coverage) -> Self {
        let mut free = Coverage::default();
        free.insert_except(0..shape.segments, &counted);
        let mut progress = Progress::new(Dag::compile(plan));
        if free.is_empty() {
            progress.exhaust(0.0);
        }
        Self {
            progress,
            segments: shape.segments,
            duplicates: shape.duplicates,
            rebalance: plan.solver.rebalance,
            repeats: plan.sampling.repeats,
            time_limit_seconds: plan.solver.time_limit.seconds(),
            agents: Vec::new(),
            counted,
            free,
            contested: Coverage::default(),
            leases_issued: 0,
            reviews: Reviews::default(),
            watch_seconds: 0.0,
            stopping: false,
            now: 0.0,
            actions: Vec::new(),
            wake_all: false,
        }
    }

    /// Takes one event, at a time no earlier than the last.
    pub fn handle(&mut self, event: Event, now: f64) -> Vec<Action> {
        if self.is_complete() {
            return Vec::new();
        }
        self.now = now;
        let mut openings = self.progress.openings();
        match event {
            Event::Started(id, node) => {
                // Enlisted first, or a barrier could slip open between the two.
                self.progress.enlist(node);
                let mut agent = Agent::new(node, now);
                // A one-shot run has reserved every segment, so there would be none to sample.
                if let (false, Some(before)) = (self.rebalance, self.agent(id)) {
                    agent.fitter = before.fitter.clone();
                }
                self.lose(id);
                self.agents.resize(self.agents.len().max(id.0 + 1), None);
                self.agents[id.0] = Some(agent);
            }
            Event::Settled(node) => self.progress.settle(node, now),
            Event::Ready(id, width) => {
                if let Some(agent) = self.heard(id) {
                    agent.width = Some(width);
                    self.advance(id);
                }
            }
            Event::Heartbeat(id, holding) => self.take_heartbeat(id, &holding),
            Event::Answered(id, reply) => self.take_answer(id, reply),
            Event::Lost(id) => self.lose(id),
            Event::Solved(split) => self.take_split(&split),
            Event::Stop => self.stop(),
            Event::Tick => self.tick(),
        }
        while mem::take(&mut self.wake_all) || openings != self.progress.openings() {
            openings = self.progress.openings();
            self.ids().for_each(|id| self.advance(id));
        }
        mem::take(&mut self.actions)
    }

    /// When it next needs an [`Event::Tick`].
    pub fn deadline(&self) -> f64 {
        self.watch_seconds.min(self.review_deadline())
    }

    /// Whether every segment has counted.
    pub fn is_complete(&self) -> bool {
        self.counted.len() == self.segments
    }

    /// Whether no lease is out.
    pub fn is_idle(&self) -> bool {
        self.live().all(|(_, agent)| agent.held.is_empty())
    }

    /// The phase that an agent is in, and how many more segments it is down for.
    pub fn standing(&self, id: AgentId) -> Option<(Phase, u64)> {
        let agent = self.agents.get(id.0)?.as_ref()?;
        let needed = agent.held.iter().filter(|held| held.is_needed());
        let held: u64 = needed.map(|held| held.lease.segments).sum();
        Some((self.phase_of(agent), agent.share.saturating_add(held)))
    }

    /// The state of the DAG. The driver does the engine's tasks that follow the map.
    pub fn progress(&mut self) -> &mut Progress {
        &mut self.progress
    }

    fn tick(&mut self) {
        if self.now >= self.watch_seconds {
            self.watch();
        }
        if self.now >= self.review_deadline() {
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
        agent.held.iter().for_each(|held| self.retire(held));
        agent.reserved.give(u64::MAX, &mut self.free);
        self.progress.withdraw(agent.node, agent.step, self.now);
        self.reviews.want(Cause::Loss);
        self.wake_all = true;
    }

    fn ids(&self) -> impl Iterator<Item = AgentId> + use<> {
        (0..self.agents.len()).map(AgentId)
    }

    fn live(&self) -> impl Iterator<Item = (AgentId, &Agent)> {
        (self.ids().zip(&self.agents)).filter_map(|(id, agent)| Some((id, agent.as_ref()?)))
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
