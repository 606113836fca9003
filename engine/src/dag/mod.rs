//! The graph of tasks. It is made from the plan alone, so plans can be compared without hardware.

mod progress;

use hetmr_schemas::dag::{Edge, Gate, Graph, Phase, Task};
use hetmr_schemas::plan::{Plan, Sizes};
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
#[derive(Debug, Clone)]
pub struct Dag {
    graph: DiGraph<Task, ()>,
    /// For each node, the tasks that each of its agents goes through, in turn.
    routes: Vec<Vec<TaskId>>,
}

impl Dag {
    /// Compiles `plan`.
    pub fn compile(plan: &Plan) -> Self {
        let mut dag = Self {
            graph: DiGraph::new(),
            routes: vec![Vec::new(); plan.nodes.len()],
        };
        let in_step = !plan.solver.rebalance;
        let gate = if in_step { Gate::All } else { Gate::Any };

        let mut last = dag.on_nodes(plan, "launch", Phase::Launch, None, &[]);
        for (round, (name, phase, segments)) in rounds(plan).into_iter().enumerate() {
            if in_step {
                let name = format!("barrier-{}", round + 1);
                last = vec![dag.in_engine(&name, Phase::Barrier, Gate::All, &last)];
            }
            last = dag.on_nodes(plan, &name, phase, segments, &last);
        }
        let fits = dag.on_nodes(plan, "fit", Phase::Fit, None, &last);
        let solve = dag.in_engine("solve", Phase::Solve, gate, &fits);
        let maps = dag.on_nodes(plan, "map", Phase::Map, None, &[solve]);
        let reduce = dag.in_engine("reduce", Phase::Reduce, Gate::All, &maps);
        if !plan.expect.is_empty() {
            dag.in_engine("check", Phase::Check, Gate::All, &[reduce]);
        }
        dag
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
                id: format!("{name}@{}", node.name),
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
            id: name.into(),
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

    /// Every task, each after its inputs.
    pub fn tasks(&self) -> impl Iterator<Item = TaskId> + use<> {
        self.graph.node_indices()
    }

    /// What `task` is.
    pub fn task(&self, task: TaskId) -> &Task {
        &self.graph[task]
    }

    /// The tasks that each agent of `node` goes through, in turn.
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
