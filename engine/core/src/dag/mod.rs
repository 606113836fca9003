//! The graph of tasks. It is made from the plan alone, so plans can be compared without hardware.

mod progress;

use std::collections::BTreeMap;

use hetmr_schemas::dag::{Edge, Gate, Graph, Phase, Task};
use hetmr_schemas::plan::{Plan, Sizes, StageRef};
use petgraph::Direction;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;
pub use progress::Progress;

/// Names a task in its graph.
pub type TaskId = NodeIndex;

/// A node's place in the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeId(pub usize);

/// A plan's tasks. Each is added after its inputs, so ids are in topological order.
#[derive(Debug, Clone, Default)]
pub struct Dag {
    graph: DiGraph<Task, ()>,
    /// For each node, the tasks that each of its agents goes through, in turn.
    routes: Vec<Vec<TaskId>>,
    /// The stage whose tasks are being added.
    stage: String,
}

impl Dag {
    /// Compiles all of `plan`. A stage's launch opens after the reduce of each stage that it needs.
    pub fn compile(plan: &Plan) -> Self {
        let (mut dag, mut reduces) = (Self::default(), BTreeMap::new());
        let mut waiting: Vec<_> = plan.stages().collect();
        while let Some(at) = (waiting.iter())
            .position(|stage| stage.needs.iter().all(|name| reduces.contains_key(&**name)))
        {
            let stage = waiting.remove(at);
            let inputs: Vec<_> = stage.needs.iter().map(|name| reduces[&**name]).collect();
            reduces.insert(stage.name, dag.add_stage(plan, stage, &inputs));
        }
        dag
    }

    /// The tasks of one stage, as they stand once those that it needs have ended.
    pub fn of_stage(plan: &Plan, stage: StageRef) -> Self {
        let mut dag = Self::default();
        dag.add_stage(plan, stage, &[]);
        dag
    }

    /// Whether every input of `stage`'s tasks is its own, or belongs to a stage that has ended.
    pub fn may_begin(&self, stage: &str, has_ended: impl Fn(&str) -> bool) -> bool {
        let own = self.tasks().filter(|&task| self.task(task).stage == stage);
        (own.flat_map(|task| self.neighbours(task, Direction::Incoming)))
            .all(|input| self.task(input).stage == stage || has_ended(&self.task(input).stage))
    }

    /// Gives its reduce.
    fn add_stage(&mut self, plan: &Plan, stage: StageRef, needs: &[TaskId]) -> TaskId {
        (self.stage, self.routes) = (stage.name.into(), vec![Vec::new(); plan.nodes.len()]);
        let in_step = !plan.solver.rebalance;
        let gate = if in_step { Gate::All } else { Gate::Any };

        let mut last = self.on_nodes(plan, "launch", Phase::Launch, None, &[]);
        for (&launch, &need) in last
            .iter()
            .flat_map(|launch| needs.iter().map(move |need| (launch, need)))
        {
            self.graph[launch].gate = Gate::All;
            self.graph.add_edge(need, launch, ());
        }
        for (round, (name, phase, segments)) in rounds(plan).into_iter().enumerate() {
            if in_step {
                let name = format!("barrier-{}", round + 1);
                last = vec![self.in_engine(&name, Phase::Barrier, Gate::All, &last)];
            }
            last = self.on_nodes(plan, &name, phase, segments, &last);
        }
        let fits = self.on_nodes(plan, "fit", Phase::Fit, None, &last);
        let solve = self.in_engine("solve", Phase::Solve, gate, &fits);
        let maps = self.on_nodes(plan, "map", Phase::Map, None, &[solve]);
        let reduce = self.in_engine("reduce", Phase::Reduce, Gate::All, &maps);
        if !stage.expect.is_empty() {
            self.in_engine("check", Phase::Check, Gate::All, &[reduce]);
        }
        reduce
    }

    fn id(&self, name: &str) -> String {
        match &*self.stage {
            "" => name.into(),
            stage => format!("{stage}/{name}"),
        }
    }

    /// One task on each node. `inputs` has one for each node, one for them all, or none.
    fn on_nodes(
        &mut self,
        plan: &Plan,
        name: &str,
        phase: Phase,
        segments: Option<u64>,
        inputs: &[TaskId],
    ) -> Vec<TaskId> {
        let mut tasks = Vec::new();
        for (at, node) in plan.nodes.iter().enumerate() {
            let task = self.graph.add_node(Task {
                id: self.id(&format!("{name}@{}", node.name)),
                stage: self.stage.clone(),
                phase,
                node: Some(node.name.clone()),
                gate: Gate::Any,
                segments,
            });
            if let Some(&input) = inputs.get(at).or(inputs.first()) {
                self.graph.add_edge(input, task, ());
            }
            self.routes[at].push(task);
            tasks.push(task);
        }
        tasks
    }

    fn in_engine(&mut self, name: &str, phase: Phase, gate: Gate, inputs: &[TaskId]) -> TaskId {
        let task = self.graph.add_node(Task {
            id: self.id(name),
            stage: self.stage.clone(),
            phase,
            node: None,
            gate,
            segments: None,
        });
        for &input in inputs {
            self.graph.add_edge(input, task, ());
        }
        task
    }

    /// Gives another node the tasks that the first has, in the graph of one stage. Only these come
    /// after tasks that wait for them.
    fn add_node(&mut self, name: &str) -> Vec<TaskId> {
        let mut copies = BTreeMap::new();
        for task in self.routes[0].clone() {
            let mut copy = self.task(task).clone();
            let (phase, _) = copy.id.rsplit_once('@').unwrap_or_default();
            (copy.id, copy.node) = (format!("{phase}@{name}"), Some(name.into()));
            let copy = self.graph.add_node(copy);
            for input in Vec::from_iter(self.neighbours(task, Direction::Incoming)) {
                self.graph
                    .add_edge(*copies.get(&input).unwrap_or(&input), copy, ());
            }
            let outputs = self.neighbours(task, Direction::Outgoing);
            for output in Vec::from_iter(outputs.filter(|&it| self.task(it).node.is_none())) {
                self.graph.add_edge(copy, output, ());
            }
            copies.insert(task, copy);
        }
        self.routes.push(copies.into_values().collect());
        self.routes[self.routes.len() - 1].clone()
    }

    /// Every task.
    pub fn tasks(&self) -> impl Iterator<Item = TaskId> + use<> {
        self.graph.node_indices()
    }

    /// What `task` is.
    pub fn task(&self, task: TaskId) -> &Task {
        &self.graph[task]
    }

    /// The tasks that each agent of `node` goes through in turn, in the graph of one stage.
    pub fn route(&self, node: NodeId) -> &[TaskId] {
        &self.routes[node.0]
    }

    fn neighbours(&self, task: TaskId, side: Direction) -> impl Iterator<Item = TaskId> {
        self.graph.neighbors_directed(task, side)
    }

    /// The graph as it is printed and stored.
    pub fn export(&self) -> Graph {
        let edges = self.graph.edge_references().map(|edge| Edge {
            from: self.graph[edge.source()].id.clone(),
            to: self.graph[edge.target()].id.clone(),
        });
        Graph {
            tasks: self.graph.node_weights().cloned().collect(),
            edges: edges.collect(),
        }
    }
}

/// The warm-up and the rounds of samples: name, phase and size.
fn rounds(plan: &Plan) -> Vec<(String, Phase, Option<u64>)> {
    let mut rounds = Vec::new();
    if plan.sampling.warmup > 0 {
        rounds.push(("warmup".into(), Phase::Warmup, Some(plan.sampling.warmup)));
    }
    match &plan.sampling.sizes {
        Sizes::Word(_) => rounds.push(("sample".into(), Phase::Sample, None)),
        Sizes::Listed(sizes) => rounds.extend(
            (sizes.iter().zip(1..))
                .map(|(&size, round)| (format!("sample-{round}"), Phase::Sample, Some(size))),
        ),
    }
    rounds
}
