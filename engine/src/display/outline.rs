//! A plan's DAG as text, DOT and Mermaid.

use crate::schemas::dag::{Gate, Graph, Task};
use crate::schemas::summary::{CacheForecast, Outline};

use crate::format::{abridged, counted, in_stage, percent, printable, row, table, time};

pub fn text(outline: &Outline) -> String {
    let keys: Vec<_> = (outline.identity.iter())
        .map(|(path, value)| {
            let key = path.trim_start_matches("problem.");
            format!(
                "{key} {}",
                value.as_str().map_or(abridged(value), String::from)
            )
        })
        .collect();
    let segments = (outline.segments).map_or("segments determined at run time".into(), |n| {
        counted(n, "segment")
    });
    // Users' own work has too many keys for one line.
    let title = match keys.len() {
        ..=3 => printable(&format!(
            "{}: {}; {segments}",
            outline.name,
            keys.join(", ")
        )),
        _ => (keys.iter()).fold(
            printable(&format!("{}: {segments}", outline.name)),
            |title, key| title + "\n  " + &printable(key),
        ),
    };

    let mut rows = vec![row(["task", "segments", "opens"])];
    for task in &outline.graph.tasks {
        let edges = outline.graph.edges.iter().filter(|edge| edge.to == task.id);
        let inputs: Vec<_> = edges.map(|edge| edge.from.as_str()).collect();
        let opens = match (&inputs[..], task.gate) {
            ([], _) => "at the start".into(),
            ([input], Gate::Any) => format!("after {input}"),
            (_, Gate::Any) => format!("after any of {}", inputs.join(", ")),
            (_, Gate::All) => format!("after all of {}", inputs.join(", ")),
        };
        let size = task.segments.map_or(String::new(), |n| n.to_string());
        rows.push(vec![task.id.clone(), size, opens]);
    }
    let cache = outline.cache.iter().map(|it| printable(&reuse(it)) + "\n");
    format!(
        "{title}\n\n{}\n{}{}",
        table(&rows, 3),
        String::from_iter(cache),
        prediction(outline)
    )
}

/// How many items a stage would compute, and why.
pub fn reuse(forecast: &CacheForecast) -> String {
    let counts = match forecast.items_to_compute.zip(forecast.items_reused) {
        Some((left, reused)) => format!(
            "{} would be computed, and {reused} reused",
            counted(left, "item")
        ),
        None => "Some items may be reused".into(),
    };
    let reasons =
        (!forecast.reasons.is_empty()).then(|| format!(" ({})", forecast.reasons.join("; ")));
    in_stage(
        &forecast.stage,
        &format!("{counts}{}.", reasons.unwrap_or_default()),
    )
}

fn prediction(outline: &Outline) -> String {
    let Some(prediction) = &outline.prediction else {
        return "No prediction yet: this problem has not run on these devices.\n".into();
    };
    let mut rows = vec![row(["agent", "device", "segments", "share"])];
    rows.extend(prediction.agents.iter().map(|agent| {
        let share = percent(agent.segments, outline.segments.unwrap_or(0));
        vec![
            agent.name.clone(),
            agent.device.clone(),
            agent.segments.to_string(),
            share,
        ]
    }));
    let seconds = time(prediction.seconds);
    format!(
        "Predicted from earlier runs: about {seconds}, plus start-up.\n\n{}",
        table(&rows, 2)
    )
}

/// An edge into a task that opens on any input is dashed. Ids need no escaping, because the name of a
/// node or a stage cannot hold a quote.
pub fn dot(graph: &Graph) -> String {
    let mut text = String::from("digraph hetmr {\n  rankdir=LR;\n");
    for task in &graph.tasks {
        let shape = if task.node.is_some() {
            "box"
        } else {
            "ellipse"
        };
        text += &format!(
            "  \"{}\" [label=\"{}\", shape={shape}];\n",
            task.id,
            label(task)
        );
    }
    for (from, to) in ends(graph) {
        let (from, to) = (&graph.tasks[from], &graph.tasks[to]);
        let style = if to.gate == Gate::Any {
            "dashed"
        } else {
            "solid"
        };
        text += &format!("  \"{}\" -> \"{}\" [style={style}];\n", from.id, to.id);
    }
    text + "}\n"
}

pub fn mermaid(graph: &Graph) -> String {
    let mut text = String::from("flowchart LR\n");
    for (at, task) in graph.tasks.iter().enumerate() {
        let (open, close) = if task.node.is_some() {
            ("[", "]")
        } else {
            ("([", "])")
        };
        // Mermaid reads labels as Markdown, where underscores emphasise and `a@b.c` is a link.
        let label = label(task).replace('_', "#95;").replace('@', " on ");
        text += &format!("  t{at}{open}\"{label}\"{close}\n");
    }
    for (from, to) in ends(graph) {
        let arrow = if graph.tasks[to].gate == Gate::Any {
            "-.->"
        } else {
            "-->"
        };
        text += &format!("  t{from} {arrow} t{to}\n");
    }
    text
}

fn label(task: &Task) -> String {
    (task.segments).map_or(task.id.clone(), |n| {
        format!("{} ({})", task.id, counted(n, "segment"))
    })
}

/// Each edge, as the places of its tasks.
fn ends(graph: &Graph) -> impl Iterator<Item = (usize, usize)> {
    let ids = graph.tasks.iter().map(|task| &task.id);
    let places: std::collections::BTreeMap<_, _> = ids.zip(0..).collect();
    (graph.edges.iter())
        .filter_map(move |edge| Some((*places.get(&edge.from)?, *places.get(&edge.to)?)))
}
