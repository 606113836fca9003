//! What can be wrong with the keys that both kinds have.

use hetmr_schemas::own::{Devices, Each, GpuShare, Items, LISTED_MAX, Listed, Work};
use std::collections::BTreeSet;

use hetmr_schemas::each::Axis;
use hetmr_schemas::written::Scalar;

use super::axis::{Sampler, Values};
use super::placeholder::{BUILT_IN, Name, Template};
use crate::{Analysis, Diagnostic};

/// Leaves room for `.jsonl` in a file's name.
pub(super) const NAME_BYTES_MAX: usize = 200;
pub(super) const NAME_RULE: &str = "use letters, digits, `_` and `-`, at most 200 bytes of them";

/// Whether `text` can stand in a placeholder and in a file's name.
pub fn is_name(text: &str) -> bool {
    let is_valid = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '-');
    (1..=NAME_BYTES_MAX).contains(&text.len()) && text.chars().all(is_valid)
}

impl Analysis {
    /// Adds a diagnostic that does not stop the plan.
    pub(crate) fn warn(&mut self, key: &str, problem: &str, remedy: &str) {
        self.add(key, problem, remedy, true);
    }

    /// Adds a diagnostic that stops the plan.
    pub(crate) fn error(&mut self, key: &str, problem: &str, remedy: &str) {
        self.add(key, problem, remedy, false);
    }

    fn add(&mut self, key: &str, problem: &str, remedy: &str, is_warning: bool) {
        self.diagnostics.push(Diagnostic {
            key: key.into(),
            problem: problem.into(),
            remedy: remedy.into(),
            is_warning,
        });
    }
}

/// The fields of the result, and what is wrong with the shared keys.
pub fn analyze(work: &Work) -> Analysis {
    let mut analysis = Analysis {
        fields: work.reduce.keys().cloned().collect(),
        ..Analysis::default()
    };
    if let Some(Items::Range(range)) = work.items.filter(|items| items.span().1 == 0) {
        let problem = format!("`last` is {}, before `first`", range.last);
        let remedy = format!("make it {} or more; both ends are included", range.first);
        analysis.error("items.last", &problem, &remedy);
    }
    if let Some(each) = &work.each {
        sources(each, &mut analysis);
        check_points(each, &mut analysis);
        root(each, work, &mut analysis);
    }
    super::cost::check(work, &mut analysis);
    super::reducers::check(work, &mut analysis);
    if work.timeout.is_some_and(|span| span.0.is_zero()) {
        let remedy = "leave `timeout` out for no limit";
        analysis.error("timeout", "`timeout` must be more than zero", remedy);
    }
    if work.devices == Devices::Cpu && work.resources.gpu_memory.is_some() {
        let problem = "`gpu_memory` needs a GPU, but `devices` is `cpu`";
        analysis.error(
            "resources.gpu_memory",
            problem,
            "remove one of the two keys",
        );
    }
    gpus(work, &mut analysis);
    analysis
}

fn gpus(work: &Work, analysis: &mut Analysis) {
    let Some(share) = work.resources.gpus else {
        return;
    };
    if work.devices == Devices::Cpu {
        let problem = "a segment needs a GPU, and `devices` is `cpu`";
        analysis.error("resources.gpus", problem, "remove one of the two keys");
    }
    if let GpuShare::Count(count) = share
        && !((1.0 / 64.0..=64.0).contains(&count) && (count < 1.0 || count.fract() == 0.0))
    {
        let remedy = "write a fraction from 1/64 as a decimal, a whole number up to 64, or `auto`; \
                      for no GPU, write `devices: cpu`";
        let problem = format!("a segment cannot have {count} GPUs");
        analysis.error("resources.gpus", &problem, remedy);
    }
}

fn sources(each: &Each, analysis: &mut Analysis) {
    let (table, files, folders) = (
        each.table.is_some(),
        each.files.is_some(),
        each.folders.is_some(),
    );
    let others = [
        each.list.is_some(),
        each.lines.is_some(),
        each.grid.is_some(),
        each.random.is_some(),
    ];
    let remedy =
        "give exactly one of `list`, `lines`, `table`, `grid`, `random`, `files` and `folders`";
    match others
        .into_iter()
        .chain([table, files, folders])
        .filter(|it| *it)
        .count()
    {
        0 => analysis.error("each", "`each` has no source of items", remedy),
        1 => {}
        _ => analysis.error("each", "`each` has more than one source of items", remedy),
    }
    let is_delimited = each
        .table
        .as_ref()
        .is_some_and(|name| !name.ends_with(".jsonl"));
    for (key, is_misplaced, owner) in [
        (
            "root",
            each.root.is_some() && !(files || folders),
            "`files` and `folders`",
        ),
        ("send", each.send.is_some() && !files, "`files`"),
        ("skip", each.skip.is_some() && !table, "`table`"),
        (
            "separator",
            each.separator.is_some() && !is_delimited,
            "a CSV or TSV `table`",
        ),
        (
            "columns",
            each.columns.is_some() && !is_delimited,
            "a CSV or TSV `table`",
        ),
    ] {
        if is_misplaced {
            let problem = format!("`{key}` applies only to {owner}");
            analysis.error(&format!("each.{key}"), &problem, "remove it");
        }
    }
    if files && each.send == Some(false) && each.root.is_none() {
        let remedy = "say where they are on each node, as in `root: \"{node.data}\"`";
        analysis.error("each.send", "files that are not sent need a `root`", remedy);
    }
    let mut seen = BTreeSet::from(["", "out"]);
    if let Some(name) = each
        .columns
        .iter()
        .flatten()
        .find(|it| !seen.insert(it.trim()))
    {
        let remedy = "give each column a name of its own, other than `out`";
        analysis.error(
            "each.columns",
            &format!("{name:.60?} cannot name this column"),
            remedy,
        );
    }
}

fn check_points(each: &Each, analysis: &mut Analysis) {
    const RANGE: &str = "write a list of values, or `{range: [first, last]}` with an optional step";
    if let Some(grid) = &each.grid {
        let mut points = 1u64;
        for (name, values) in grid {
            let key = format!("each.grid.{name}");
            axis(&key, name, analysis);
            match Values::new(values) {
                Ok(values) => points = points.saturating_mul(values.count()),
                Err(why) => analysis.error(&key, &format!("`{name}` is invalid: {why}"), RANGE),
            }
            if let Axis::Values(values) = values {
                for (at, value) in values.iter().enumerate() {
                    overflow(&format!("{key}.{at}"), value, analysis);
                }
            }
        }
        if grid.is_empty() {
            let remedy = "give each name its values, as in `{lr: [0.1, 0.01]}`";
            analysis.error("each.grid", "the grid has no names", remedy);
        } else if points > LISTED_MAX {
            let problem = format!("the grid has more than {LISTED_MAX} points, which is the limit");
            let remedy = "use `items`, and let the program compute its point from the item number";
            analysis.error("each.grid", &problem, remedy);
        }
    }
    if let Some(random) = &each.random {
        let remedy = "write `NAME: {uniform: [0, 1]}`, `{log_uniform: [1e-5, 0.1]}`, `{range: [1, 8]}` or a list";
        if random.of.is_empty() {
            analysis.error("each.random.of", "`of` has no names", remedy);
        }
        for (name, distribution) in &random.of {
            let key = format!("each.random.of.{name}");
            axis(&key, name, analysis);
            if let Err(why) = Sampler::new(distribution) {
                analysis.error(&key, &format!("`{name}` is invalid: {why}"), remedy);
            }
        }
    }
    let list = each.list.as_deref().unwrap_or_default();
    if let Some(Listed::Point(point)) = list.first() {
        for name in point.keys() {
            axis(&format!("each.list.0.{name}"), name, analysis);
        }
    }
    for (at, listed) in list.iter().enumerate() {
        let key = format!("each.list.{at}");
        match listed {
            Listed::Value(value) => overflow(&key, value, analysis),
            Listed::Point(point) => point.values().for_each(|it| overflow(&key, it, analysis)),
        }
    }
    let is_unlike = |listed: &Listed| match (&list[0], listed) {
        (Listed::Value(_), Listed::Value(_)) => false,
        (Listed::Point(first), Listed::Point(point)) => !first.keys().eq(point.keys()),
        _ => true,
    };
    if let Some(at) = list.iter().position(is_unlike) {
        let remedy = "list plain values, or mappings that all have the same names";
        let key = format!("each.list.{at}");
        analysis.error(
            &key,
            "this item has a different form from the first",
            remedy,
        );
    }
}

/// A commit's hash or a sample's name can look like a number that no float holds.
fn overflow(key: &str, value: &Scalar, analysis: &mut Analysis) {
    let text = value.text();
    if value.value().is_number() && text.parse().is_ok_and(f64::is_infinite) {
        let problem = format!("`{text:.60}` is read as a number, and is too large for a float");
        analysis.warn(key, &problem, "put it in quotes if it is text");
    }
}

fn axis(key: &str, name: &str, analysis: &mut Analysis) {
    if name != "seed" && BUILT_IN.iter().any(|(text, _)| *text == name) {
        let problem = format!("`{{{name}}}` is already a placeholder");
        let remedy = format!("choose another name, such as `my_{name}`");
        analysis.error(key, &problem, &remedy);
    } else if !is_name(name) {
        analysis.error(key, &format!("{name:?} cannot be a placeholder"), NAME_RULE);
    }
}

fn root(each: &Each, work: &Work, analysis: &mut Analysis) {
    let root = Template::parse(each.root.as_deref().unwrap_or_default(), work);
    root.analyze("each.root", analysis);
    if root.names().any(|name| !matches!(name, Name::Node(_))) {
        let problem = "files are listed before the run starts, when only a node's `vars` are known";
        let remedy = "use only `{node.NAME}` placeholders here";
        analysis.error("each.root", problem, remedy);
    }
}
