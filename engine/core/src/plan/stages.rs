//! The rules for stages: their names, what they need of one another, and that none needs itself.

use std::collections::BTreeMap;

use hetmr_kernels::Analysis;
use hetmr_schemas::plan::Plan;
use hetmr_schemas::problem::Problem;
use petgraph::algo::{astar, tarjan_scc};
use petgraph::graph::DiGraph;

use super::diagnostics::{Diagnostics, Place, excerpt, suggest};
use super::tree::Node;
use crate::inputs::StagePath;

const STAGES_MAX: usize = 256;
const NAME_CHARS_MAX: usize = 60;
/// Stands for a stage's folder of outputs where a field's name would.
pub const OUTPUTS: &str = "outputs";

/// A stage as it was written, as it conformed, and as its workload sees it.
pub(super) struct ParsedStage<'a> {
    pub tree: &'a Node,
    pub value: &'a serde_json::Value,
    /// None if its problem has mistakes.
    pub analysis: Option<Analysis>,
}

/// Names become folders' names and parts of task ids.
pub fn is_stage_name(name: &str) -> bool {
    hetmr_kernels::own::is_name(name) && name.chars().count() <= NAME_CHARS_MAX
}

/// What can be said of `problem`, with the earlier stages' files that it names as inputs.
pub fn analyze(problem: &mut Problem) -> Analysis {
    let mut analysis = hetmr_kernels::analyze(problem);
    for source in problem.sources() {
        let later = StagePath::of(source.path);
        (analysis.stage_fields)
            .extend(later.map(|later| (source.key, later.stage.into(), later.field.into())));
    }
    analysis
}

/// Gives each way of writing the stages the same form.
pub(super) fn normalize(plan: &mut Plan) {
    for (_, problem) in plan.problems_mut() {
        problem.normalize();
        if let Problem::Command(keys) = problem {
            keys.checkpoint_placeholder = hetmr_kernels::own::checkpoint_word::resolve(keys);
        }
    }
    for (name, stage) in &mut plan.stages {
        let used = analyze(&mut stage.problem).stage_fields;
        stage
            .needs
            .extend(used.into_iter().map(|(_, stage, _)| stage));
        stage.needs.sort();
        stage.needs.dedup();
        if let Some(serde_json::Value::Object(fields)) = plan.expect.remove(name) {
            stage.expect.extend(fields);
        }
    }
}

pub(super) fn validate(
    root: &Node,
    stages: &BTreeMap<&str, ParsedStage>,
    diagnostics: &mut Diagnostics,
) {
    let entries = root.at("stages").entries();
    if let Some(entry) = entries.get(STAGES_MAX) {
        let problem = format!("a plan has at most {STAGES_MAX} stages");
        return diagnostics.add(
            entry.place,
            problem,
            "use `each` to run one problem on many items",
        );
    }
    for entry in entries {
        if !is_stage_name(&entry.key) {
            let problem = format!("a stage cannot be called `{}`", excerpt(&entry.key));
            let remedy = format!("use up to {NAME_CHARS_MAX} letters, digits, `_` and `-`");
            diagnostics.add(entry.place, problem, remedy);
        }
    }
    let names: Vec<&str> = stages.keys().copied().collect();
    let mut graph = DiGraph::<&str, Place>::new();
    let ids: BTreeMap<_, _> = names
        .iter()
        .map(|&name| (name, graph.add_node(name)))
        .collect();
    for (name, stage) in stages {
        for (needed, field, place) in needs(stage) {
            let Some(other) = stages.get(needed) else {
                let problem = format!("there is no stage `{}`", excerpt(needed));
                diagnostics.add(place, problem, suggest(needed, &names));
                continue;
            };
            graph.add_edge(ids[name], ids[needed], place);
            if let (Some(field), Some(analysis)) = (field, &other.analysis) {
                let fields: Vec<_> = analysis
                    .fields
                    .iter()
                    .map(String::as_str)
                    .chain([OUTPUTS])
                    .collect();
                if !fields.contains(&field) {
                    let problem =
                        format!("the result of `{needed}` has no field `{}`", excerpt(field));
                    diagnostics.add(place, problem, suggest(field, &fields));
                }
            }
        }
    }
    check_cycles(&graph, diagnostics);
}

/// Each stage that `stage` needs, the field that it uses if it does, and where it says so.
fn needs<'a>(stage: &'a ParsedStage) -> impl Iterator<Item = (&'a str, Option<&'a str>, Place)> {
    let listed = stage.value["needs"].as_array().into_iter().flatten();
    let listed = (listed.zip(stage.tree.at("needs").items()))
        .filter_map(|(name, tree)| Some((name.as_str()?, None, tree.place)));
    let used = stage
        .analysis
        .iter()
        .flat_map(|analysis| &analysis.stage_fields);
    let keys = stage.tree.at("problem");
    listed.chain(used.map(|(key, name, field)| (&**name, Some(&**field), keys.at(key).place)))
}

fn check_cycles(graph: &DiGraph<&str, Place>, diagnostics: &mut Diagnostics) {
    for group in tarjan_scc(graph) {
        let first = group.iter().copied().min().unwrap_or_default();
        let mut onward = graph.neighbors(first).filter(|next| group.contains(next));
        let way_back = |next| {
            Some((
                graph.find_edge(first, next)?,
                astar(graph, next, |at| at == first, |_| 1, |_| 0)?.1,
            ))
        };
        if let Some((edge, way)) = onward.find_map(way_back) {
            let names: Vec<_> = [first].iter().chain(&way).map(|&at| graph[at]).collect();
            let problem = format!("the stages form a cycle: {}", names.join(" → "));
            diagnostics.add(
                graph[edge],
                problem,
                "each needs the next, so none can start",
            );
        }
    }
}
