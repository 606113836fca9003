//! The rules that a schema cannot state. They look at whatever conformed, so that their mistakes
//! are reported together with the schema's.

use std::collections::{BTreeMap, BTreeSet};

use hetmr_kernels::Analysis;
use hetmr_schemas::problem::Problem;
use serde_json::Value;

use super::diagnostics::{Diagnostics, excerpt, suggest};
use super::stages::ParsedStage;
use super::tree::Node;
use super::{nodes, stages};

pub(super) fn validate(plan: &Value, root: &Node, diagnostics: &mut Diagnostics) {
    nodes::validate(plan, root, diagnostics);
    let entries = root.get("stages").map_or(&[][..], Node::entries);
    match (plan.get("problem"), entries.first()) {
        (Some(_), Some(first)) => {
            let remedy = "move the problem into a stage";
            diagnostics.add(
                first.place,
                "a plan cannot have both `problem` and `stages`",
                remedy,
            );
        }
        (Some(_), None) => _ = check_stage(plan, root, plan, diagnostics),
        // Where a key is misspelt, that is the mistake to tell of.
        (None, None) if plan.is_object() && !root.resembles(&["problem", "stages"]) => {
            let remedy = "add `problem:`, with `kind: command` and its keys below it";
            diagnostics.add(root.place, "the plan needs `problem`", remedy);
        }
        (None, None) => {}
        (None, Some(_)) => {
            let mut written = BTreeMap::new();
            for entry in entries {
                let value = &plan["stages"][&entry.key];
                written.insert(
                    &*entry.key,
                    check_stage(plan, &entry.value, value, diagnostics),
                );
            }
            stages::validate(root, &written, diagnostics);
            check_expect_by_stage(plan, root, &written, diagnostics);
        }
    }
}

fn check_stage<'a>(
    plan: &Value,
    tree: &'a Node,
    value: &'a Value,
    diagnostics: &mut Diagnostics,
) -> ParsedStage<'a> {
    let problem = serde_json::from_value::<Problem>(value["problem"].clone()).ok();
    let analysis = problem.map(|mut problem| stages::analyze(&mut problem));
    if let Some(analysis) = &analysis {
        let keys = tree.at("problem");
        for diagnostic in &analysis.diagnostics {
            let place = keys.at(&diagnostic.key).place;
            let (problem, remedy) = (&diagnostic.problem, &diagnostic.remedy);
            match diagnostic.is_warning {
                true => diagnostics.warn(place, problem, remedy),
                false => diagnostics.add(place, problem, remedy),
            }
        }
        if value["problem"]["resources"]["gpus"] == "auto" && plan["solver"]["rebalance"] == false {
            let problem = "`auto` changes a card's speed during the run, and `rebalance` is false";
            diagnostics.add(
                keys.at("resources.gpus").place,
                problem,
                "write a fraction, such as 0.25",
            );
        }
        check_vars(plan, keys, analysis, diagnostics);
        check_expect(tree.get("expect"), &value["expect"], analysis, diagnostics);
        if std::ptr::eq(plan, value) {
            for (key, stage, _) in &analysis.stage_fields {
                let problem = format!("there is no stage `{}`", excerpt(stage));
                diagnostics.add(keys.at(key).place, problem, "this plan has no `stages`");
            }
        }
    }
    ParsedStage {
        tree,
        value,
        analysis,
    }
}

/// A node that lacks one of them is not used, but some node must have it.
fn check_vars(plan: &Value, keys: &Node, analysis: &Analysis, diagnostics: &mut Diagnostics) {
    let nodes = plan["nodes"].as_array().into_iter().flatten();
    let vars = nodes
        .filter_map(|node| node["vars"].as_object())
        .flat_map(|vars| vars.keys());
    let known: Vec<_> = vars
        .map(String::as_str)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    for (key, var) in (analysis.node_vars.iter()).filter(|(_, var)| !known.contains(&&**var)) {
        let remedy = match known.is_empty() {
            true => format!("give each node `vars: {{{}: …}}`", excerpt(var)),
            false => suggest(var, &known),
        };
        let problem = format!("no node has `{}` under `vars`", excerpt(var));
        diagnostics.add(keys.at(key).place, problem, remedy);
    }
}

/// A typo in `expect` should not come to light only after a week's run.
fn check_expect(
    tree: Option<&Node>,
    expect: &Value,
    analysis: &Analysis,
    diagnostics: &mut Diagnostics,
) {
    let fields: Vec<&str> = analysis.fields.iter().map(String::as_str).collect();
    let is_whole = |value: &Value| {
        let value = value
            .as_str()
            .map_or_else(|| value.clone(), super::number::scalar);
        value.as_number().is_some_and(|n| n.as_u128().is_some())
    };
    for entry in tree.map_or(&[][..], Node::entries) {
        let key = excerpt(&entry.key);
        if !fields.contains(&&*entry.key) {
            let remedy = match fields.is_empty() {
                true => "its fields are those of `reduce`, and there are none".into(),
                false => suggest(&entry.key, &fields),
            };
            diagnostics.add(
                entry.place,
                format!("the result has no field `{key}`"),
                remedy,
            );
        } else if analysis.counts.contains(&entry.key) && !is_whole(&expect[&entry.key]) {
            let problem = format!("`expect.{key}` cannot be {}", entry.value.describe());
            let remedy = "expected a whole number of 0 or more";
            diagnostics.add(entry.value.place, problem, remedy);
        }
    }
}

/// With stages the result is keyed by them, and so is the plan's own `expect`.
fn check_expect_by_stage(
    plan: &Value,
    root: &Node,
    stages: &BTreeMap<&str, ParsedStage>,
    diagnostics: &mut Diagnostics,
) {
    for entry in root.get("expect").map_or(&[][..], Node::entries) {
        let expect = &plan["expect"][&entry.key];
        match stages.get(&*entry.key) {
            Some(stage) if expect.is_object() => {
                if let Some(analysis) = &stage.analysis {
                    check_expect(Some(&entry.value), expect, analysis, diagnostics);
                }
            }
            _ => {
                let remedy = "write `STAGE: {FIELD: VALUE}`, or put `expect` in the stage";
                diagnostics.add(entry.place, "the result is keyed by stage", remedy);
            }
        }
    }
}
