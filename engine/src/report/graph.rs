//! The DAG, from top to bottom: one drawing for each stage, and one of the stages themselves.

use std::collections::{BTreeMap, BTreeSet};

use crate::schemas::dag::{Gate, Phase, Task};
use crate::schemas::run::Leg;

use super::html::{self, Html, html, some};
use crate::format::{clipped, time};

/// As many as fit a narrow screen. Further nodes share the last column.
const COLUMNS_MAX: usize = 4;
const STAGES_MAX: usize = 16;
const VERTICES_MAX: usize = 256;
const BOX: [f64; 2] = [92.0, 34.0];
/// From one box to the next.
const PITCH: [f64; 2] = [102.0, 56.0];
const LABEL_CHARS_MAX: usize = 13;

/// One task, or several that are drawn as one.
struct Vertex<'a> {
    labels: [String; 2],
    tasks: Vec<&'a Task>,
}

pub fn section(leg: Option<&Leg>) -> Html {
    let Some(leg) = leg.filter(|leg| !leg.dag.tasks.is_empty()) else {
        return Html::default();
    };
    let tasks = &leg.dag.tasks;
    let stages = in_order(tasks.iter().map(|task| &*task.stage));
    let nodes = in_order(tasks.iter().filter_map(|task| task.node.as_deref()));
    let apart = if nodes.len() > COLUMNS_MAX {
        COLUMNS_MAX - 1
    } else {
        nodes.len()
    };
    let mut body = Html::default();
    if stages.len() > 1 {
        let labels = |task: &Task| Some([task.stage.clone(), "stage".into()]);
        body += html!("<h3>Stages</h3>{}", draw(leg, labels));
    }
    let (drawings, rest) = some(stages, STAGES_MAX, |stage| {
        let labels = |task: &Task| {
            let name = task
                .id
                .strip_prefix(stage)
                .unwrap_or(&task.id)
                .trim_start_matches('/');
            let place = match task.node.as_deref() {
                Some(node) if nodes[..apart].contains(&node) => node.into(),
                Some(_) => format!("{} more nodes", nodes.len() - apart),
                None => String::new(),
            };
            let name = name.split('@').next().unwrap_or(name);
            (task.stage == stage).then(|| [name.into(), place])
        };
        let title = (!stage.is_empty()).then(|| html!("<h3>Stage {}</h3>", stage));
        html!("{}{}", title, draw(leg, labels))
    });
    body += html!("{}{}", drawings, rest);
    let note = "The state at the end of the last leg: an outlined task was still open, and a faint one did not \
        open. Dashed edges lead to a task that opens on any input.";
    html::section("dag", "Tasks", note, body)
}

fn in_order<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    names.filter(|name| seen.insert(*name)).collect()
}

/// Draws the tasks that have labels. Those with the same labels are one vertex.
fn draw(leg: &Leg, labels: impl Fn(&Task) -> Option<[String; 2]>) -> Html {
    let (mut vertices, mut known, mut places) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
    for (task, labels) in leg
        .dag
        .tasks
        .iter()
        .filter_map(|task| Some((task, labels(task)?)))
    {
        let at = *known.entry(labels.clone()).or_insert(vertices.len());
        if at == vertices.len() {
            let tasks = Vec::new();
            vertices.push(Vertex { labels, tasks });
        }
        vertices[at].tasks.push(task);
        places.insert(&task.id, (at, task.gate));
    }
    vertices.truncate(VERTICES_MAX);
    // Each task comes after its inputs, so any other edge is forged, or lies within a vertex.
    let edges: BTreeMap<_, _> = (leg.dag.edges.iter())
        .filter_map(|edge| Some((places.get(&edge.from)?.0, *places.get(&edge.to)?)))
        .filter(|&(from, (to, _))| from < to && to < vertices.len())
        .map(|(from, (to, gate))| ((from, to), gate))
        .collect();
    let (corners, [width, height]) = lay_out(vertices.len(), edges.keys());

    let edges = edges
        .iter()
        .take(4 * VERTICES_MAX)
        .map(|(&(from, to), gate)| {
            let ([x0, y0], [x1, y1]) = (corners[from], corners[to]);
            let (x0, x1, y0) = (x0 + BOX[0] / 2.0, x1 + BOX[0] / 2.0, y0 + BOX[1]);
            let class = if *gate == Gate::Any { "any" } else { "all" };
            let bend = (y0 + y1) / 2.0;
            html!(
                "<path class='{0}' d='M{1} {2}C{1} {5} {3} {5} {3} {4}'/>",
                class,
                x0,
                y0,
                x1,
                y1,
                bend
            )
        });
    let boxes = vertices
        .iter()
        .zip(&corners)
        .map(|(vertex, &corner)| vertex.draw(leg, corner));
    html!(
        "<svg class='graph' viewBox='-1 -1 {0} {1}' style='max-width:{0}px'>{2}</svg>\n",
        width + 2.0,
        height + 2.0,
        Html::from_iter(edges.chain(boxes))
    )
}

/// Each vertex's corner, and the size of the whole. A vertex lies below all its inputs, and a
/// layer that is too wide continues in the next row. `edges` are sorted, and lead forward.
fn lay_out<'a>(
    count: usize,
    edges: impl Iterator<Item = &'a (usize, usize)>,
) -> (Vec<[f64; 2]>, [f64; 2]) {
    let mut depths = vec![0; count];
    for &(from, to) in edges {
        depths[to] = depths[to].max(depths[from] + 1);
    }
    let mut order: Vec<_> = (0..count).collect();
    order.sort_by_key(|&at| depths[at]);
    let layers = order.chunk_by(|&x, &y| depths[x] == depths[y]);
    let rows: Vec<_> = layers.flat_map(|layer| layer.chunks(COLUMNS_MAX)).collect();
    let columns = rows.iter().map(|row| row.len()).max().unwrap_or(0);
    let mut corners = vec![[0.0; 2]; count];
    for (y, row) in rows.iter().enumerate() {
        let indent = (columns - row.len()) as f64 / 2.0;
        for (x, &at) in row.iter().enumerate() {
            corners[at] = [(indent + x as f64) * PITCH[0], y as f64 * PITCH[1]];
        }
    }
    let span = |count: usize, axis: usize| (count.max(1) - 1) as f64 * PITCH[axis] + BOX[axis];
    (corners, [span(columns, 0), span(rows.len(), 1)])
}

impl Vertex<'_> {
    fn draw(&self, leg: &Leg, [x, y]: [f64; 2]) -> Html {
        let times = || self.tasks.iter().filter_map(|task| leg.tasks.get(&task.id));
        let opened = times().map(|times| times.opened_seconds).reduce(f64::min);
        let done = times().try_fold(0.0, |last: f64, times| Some(last.max(times.done_seconds?)));
        let (state, when) = match (opened, done) {
            (None, _) => ("closed", "did not open".into()),
            (Some(from), None) => ("open", format!("open from {}", time(from))),
            (Some(from), Some(to)) => ("done", format!("{} to {}", time(from), time(to))),
        };
        let [name, place] = &self.labels;
        let first = self.tasks[0];
        let is_one_phase = self.tasks.iter().all(|task| task.phase == first.phase);
        let phase = if is_one_phase {
            first.phase
        } else {
            Phase::Reduce
        };
        let label = |class: &str, text: &str, y: f64| {
            let text = clipped(text, LABEL_CHARS_MAX);
            html!(
                "<text class='{}' x='{}' y='{}'>{}</text>",
                class,
                BOX[0] / 2.0,
                y,
                text
            )
        };
        html!(
            "<g class='{} {}' transform='translate({} {})'><title>{}: {}</title>\
            <rect width='{}' height='{}' rx='{}'/>{}</g>",
            state,
            phase.to_string(),
            x,
            y,
            clipped(format!("{name} {place}").trim_end(), 130),
            when,
            BOX[0],
            BOX[1],
            if place.is_empty() { BOX[1] / 2.0 } else { 6.0 },
            match place.is_empty() {
                true => label("name", name, 21.0),
                false => html!(
                    "{}{}",
                    label("name", name, 15.0),
                    label("place", place, 27.5)
                ),
            }
        )
    }
}
