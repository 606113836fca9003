//! Which tasks are open. Only an open task may act.

use std::collections::BTreeMap;

use hetmr_schemas::dag::{Gate, Phase};
use hetmr_schemas::run::TaskTimes;
use petgraph::Direction::{Incoming, Outgoing};

use super::{Dag, NodeId, TaskId};

#[derive(Debug, Clone, Default)]
struct State {
    opened_seconds: Option<f64>,
    done_seconds: Option<f64>,
    /// Agents that have yet to get through it.
    awaited: usize,
    /// Whether its node may still bring agents that it should wait for.
    unsettled: bool,
    /// Whether it has had an output: an agent got through it, or the engine did it once.
    yielded: bool,
}

/// The state of a [`Dag`] in one run.
#[derive(Debug, Clone)]
pub struct Progress {
    dag: Dag,
    states: Vec<State>,
    openings: u64,
}

impl Progress {
    /// The start of a run: only the tasks with no input are open.
    pub fn new(dag: Dag) -> Self {
        let state = |task| State {
            unsettled: dag.task(task).node.is_some(),
            ..State::default()
        };
        let states = dag.tasks().map(state).collect();
        let mut progress = Self {
            dag,
            states,
            openings: 0,
        };
        for task in progress.dag.tasks() {
            progress.try_open(task, 0.0);
        }
        progress
    }

    /// A node joins. Its id is the next.
    pub fn add_node(&mut self, name: &str, now: f64) {
        let tasks = self.dag.add_node(name);
        let state = State {
            unsettled: true,
            ..State::default()
        };
        self.states.resize(self.states.len() + tasks.len(), state);
        tasks.into_iter().for_each(|task| self.try_open(task, now));
    }

    /// The graph.
    pub fn dag(&self) -> &Dag {
        &self.dag
    }

    /// Whether `task` may act.
    pub fn is_open(&self, task: TaskId) -> bool {
        let state = &self.states[task.index()];
        state.opened_seconds.is_some() && state.done_seconds.is_none()
    }

    /// An open task of `phase`, if there is one.
    pub fn open(&self, phase: Phase) -> Option<TaskId> {
        (self.dag.tasks()).find(|&task| self.dag.task(task).phase == phase && self.is_open(task))
    }

    /// Grows whenever a task opens, which is when waiting agents should look again.
    pub fn openings(&self) -> u64 {
        self.openings
    }

    /// An agent sets out on `node`'s route. Tasks that others have finished open again for it.
    pub fn enlist(&mut self, node: NodeId) {
        for task in self.dag.route(node) {
            let state = &mut self.states[task.index()];
            state.awaited += 1;
            state.done_seconds = None;
        }
    }

    /// An agent that had come as far as `step` of its route is gone.
    pub fn withdraw(&mut self, node: NodeId, step: usize, now: f64) {
        for task in self.dag.route(node).to_vec().split_off(step) {
            self.states[task.index()].awaited -= 1;
            self.update(task, now);
        }
    }

    /// `node` has brought all the agents that are worth waiting for.
    pub fn settle(&mut self, node: NodeId, now: f64) {
        for task in self.dag.route(node).to_vec() {
            self.states[task.index()].unsettled = false;
            self.update(task, now);
        }
    }

    /// An agent is through `task`; or the engine has done it once, and may again.
    pub fn pass(&mut self, task: TaskId, now: f64) {
        let state = &mut self.states[task.index()];
        state.awaited = state.awaited.saturating_sub(1);
        state.yielded = true;
        self.update(task, now);
    }

    /// The engine is done with `task`.
    pub fn complete(&mut self, task: TaskId, now: f64) {
        self.states[task.index()].done_seconds = Some(now);
        self.pass(task, now);
    }

    /// Every segment has counted, so whatever comes before the reduce has nothing left to do.
    pub fn exhaust(&mut self, now: f64) {
        let is_last =
            |&task: &TaskId| matches!(self.dag.task(task).phase, Phase::Reduce | Phase::Check);
        let (last, others): (Vec<_>, Vec<_>) = self.dag.tasks().partition(is_last);
        for task in others {
            self.states[task.index()].done_seconds.get_or_insert(now);
        }
        last.into_iter().for_each(|task| self.try_open(task, now));
    }

    /// When each task that has opened did so, by id, if the graph began at `epoch`.
    pub fn times(&self, epoch: f64) -> BTreeMap<String, TaskTimes> {
        let entry = |task: TaskId| {
            let state = &self.states[task.index()];
            let times = TaskTimes {
                opened_seconds: epoch + state.opened_seconds?,
                done_seconds: state.done_seconds.map(|done| epoch + done),
            };
            Some((self.dag.task(task).id.clone(), times))
        };
        self.dag.tasks().filter_map(entry).collect()
    }

    fn update(&mut self, task: TaskId, now: f64) {
        let (what, state) = (self.dag.task(task), &mut self.states[task.index()]);
        // A map is done when the segments are, not when its node's agents are gone.
        let ends_with_agents = what.node.is_some() && what.phase != Phase::Map;
        if ends_with_agents && state.awaited == 0 && !state.unsettled {
            state.done_seconds.get_or_insert(now);
        }
        for next in self.dag.neighbours(task, Outgoing).collect::<Vec<_>>() {
            self.try_open(next, now);
        }
    }

    fn try_open(&mut self, task: TaskId, now: f64) {
        if self.states[task.index()].opened_seconds.is_some() || !self.gate_allows(task) {
            return;
        }
        self.states[task.index()].opened_seconds = Some(now);
        self.openings += 1;
        if self.dag.task(task).phase == Phase::Barrier {
            self.complete(task, now);
        }
    }

    fn gate_allows(&self, task: TaskId) -> bool {
        let inputs = self.dag.neighbours(task, Incoming);
        let mut inputs = inputs.map(|input| &self.states[input.index()]).peekable();
        match self.dag.task(task).gate {
            Gate::All => inputs.all(|input| input.done_seconds.is_some()),
            Gate::Any => inputs.peek().is_none() || inputs.any(|input| input.yielded),
        }
    }
}
