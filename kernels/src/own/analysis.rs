//! What can be wrong with the keys that both kinds have.

use hetmr_schemas::own::{Devices, Each, GpuShare, Items, LISTED_MAX, Listed, Work};
use hetmr_schemas::reduce::{Fold, Reducer};
use hetmr_schemas::written::Scalar;

use super::catalog::points;
use super::placeholder::{BUILT_IN, Name, Template};
use crate::{Analysis, Diagnostic};

/// Leaves room for `.jsonl` in a file's name.
const NAME_BYTES_MAX: usize = 200;
const NAME_RULE: &str = "use letters, digits, `_` and `-`, at most 200 bytes of them";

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
    if work.items.is_some() && work.each.is_some() {
        analysis.error(
            "each",
            "the problem has both `each` and `items`",
            "use `each` or `items`, not both",
        );
    }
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
    for (field, reducer) in &work.reduce {
        if *reducer == Reducer::Word(Fold::Collect) && !field.split('.').all(is_name)
            || !(1..=NAME_BYTES_MAX).contains(&field.len())
        {
            let problem = format!("{field:?} cannot name a field or its file");
            analysis.error(&format!("reduce.{field}"), &problem, NAME_RULE);
        }
    }
    super::cost::check(work, &mut analysis);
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
    let (lines, files) = (each.lines.is_some(), each.files.is_some());
    let given = [each.list.is_some(), lines, each.grid.is_some(), files];
    let remedy = "give exactly one of `list`, `lines`, `grid` and `files`";
    match given.into_iter().filter(|is_given| *is_given).count() {
        0 => analysis.error("each", "`each` has no source of items", remedy),
        1 => {}
        _ => analysis.error("each", "`each` has more than one source of items", remedy),
    }
    for (key, is_given) in [("root", each.root.is_some()), ("send", each.send.is_some())] {
        if is_given && !files {
            let problem = format!("`{key}` applies only to `files`");
            analysis.error(&format!("each.{key}"), &problem, "remove it");
        }
    }
    if files && each.send == Some(false) && each.root.is_none() {
        let remedy = "say where they are on each node, as in `root: \"{node.data}\"`";
        analysis.error("each.send", "files that are not sent need a `root`", remedy);
    }
}

fn check_points(each: &Each, analysis: &mut Analysis) {
    if let Some(grid) = &each.grid {
        if grid.is_empty() {
            let remedy = "give each name its values, as in `{lr: [0.1, 0.01]}`";
            analysis.error("each.grid", "the grid has no names", remedy);
        } else if points(grid) > LISTED_MAX {
            let problem = format!("the grid has more than {LISTED_MAX} points, which is the limit");
            let remedy = "use `items`, and let the program compute its point from the item number";
            analysis.error("each.grid", &problem, remedy);
        }
        for (name, values) in grid {
            let key = format!("each.grid.{name}");
            axis(&key, name, analysis);
            for (at, value) in values.iter().enumerate() {
                overflow(&format!("{key}.{at}"), value, analysis);
            }
            if values.is_empty() {
                let problem = format!("`{name}` has no values, so the grid has no points");
                analysis.error(&key, &problem, "give it at least one");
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
    if BUILT_IN.iter().any(|(text, _)| *text == name) {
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
