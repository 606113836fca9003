//! What can be wrong with the keys that both kinds have.

use hetmr_schemas::own::{Devices, Each, Items, Listed, Work};
use hetmr_schemas::reduce::{Fold, Reducer};
use hetmr_schemas::written::Scalar;

use super::catalog::{LISTED_MAX, points};
use super::placeholder::{BUILT_IN, Name, Template};
use crate::{Finding, Outlook};

/// Leaves room for `.jsonl` in a file's name.
const NAME_BYTES_MAX: usize = 200;
const NAME_RULE: &str = "use letters, digits, `_` and `-`, at most 200 bytes of them";

/// Whether `text` can stand in a placeholder and in a file's name.
pub fn is_name(text: &str) -> bool {
    let is_fit = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '-');
    (1..=NAME_BYTES_MAX).contains(&text.len()) && text.chars().all(is_fit)
}

impl Outlook {
    /// Adds a finding that does not stop the plan.
    pub(crate) fn warn(&mut self, key: &str, problem: &str, remedy: &str) {
        self.findings.push(Finding {
            key: key.into(),
            problem: problem.into(),
            remedy: remedy.into(),
            is_warning: true,
        });
    }

    /// Adds a finding that stops the plan.
    pub(crate) fn refuse(&mut self, key: &str, problem: &str, remedy: &str) {
        self.findings.push(Finding {
            key: key.into(),
            problem: problem.into(),
            remedy: remedy.into(),
            is_warning: false,
        });
    }
}

/// The fields of the result, and what is wrong with the shared keys.
pub fn outlook(work: &Work) -> Outlook {
    let mut outlook = Outlook {
        fields: work.reduce.keys().cloned().collect(),
        ..Outlook::default()
    };
    if work.items.is_some() && work.each.is_some() {
        outlook.refuse(
            "each",
            "the problem has both `each` and `items`",
            "use `each` or `items`, not both",
        );
    }
    if let Some(Items::Range(range)) = work.items.filter(|items| items.span().1 == 0) {
        let problem = format!("`last` is {}, before `first`", range.last);
        let remedy = format!("make it {} or more; both ends are included", range.first);
        outlook.refuse("items.last", &problem, &remedy);
    }
    if let Some(each) = &work.each {
        sources(each, &mut outlook);
        points_of(each, &mut outlook);
        root(each, work, &mut outlook);
    }
    for (field, reducer) in &work.reduce {
        if *reducer == Reducer::Word(Fold::Collect) && !field.split('.').all(is_name)
            || !(1..=NAME_BYTES_MAX).contains(&field.len())
        {
            let problem = format!("{field:?} cannot name a field or its file");
            outlook.refuse(&format!("reduce.{field}"), &problem, NAME_RULE);
        }
    }
    if work.timeout.is_some_and(|span| span.0.is_zero()) {
        let remedy = "leave `timeout` out for no limit";
        outlook.refuse("timeout", "no segment can end in no time", remedy);
    }
    if work.devices == Devices::Cpu && work.resources.gpu_memory.is_some() {
        let problem = "only a GPU has this memory, and `devices` is `cpu`";
        outlook.refuse("resources.gpu_memory", problem, "keep one of them");
    }
    outlook
}

fn sources(each: &Each, outlook: &mut Outlook) {
    let (lines, files) = (each.lines.is_some(), each.files.is_some());
    let given = [each.list.is_some(), lines, each.grid.is_some(), files];
    let remedy = "give exactly one of `list`, `lines`, `grid` and `files`";
    match given.into_iter().filter(|is_given| *is_given).count() {
        0 => outlook.refuse("each", "`each` lists nothing", remedy),
        1 => {}
        _ => outlook.refuse("each", "`each` lists its items in several ways", remedy),
    }
    for (key, is_given) in [("root", each.root.is_some()), ("send", each.send.is_some())] {
        if is_given && !files {
            let problem = format!("`{key}` is for `files`");
            outlook.refuse(&format!("each.{key}"), &problem, "remove it");
        }
    }
    if files && each.send == Some(false) && each.root.is_none() {
        let remedy = "say where they are on each node, as in `root: \"{node.data}\"`";
        outlook.refuse("each.send", "files that are not sent need a `root`", remedy);
    }
}

fn points_of(each: &Each, outlook: &mut Outlook) {
    if let Some(grid) = &each.grid {
        if grid.is_empty() {
            let remedy = "give each name its values, as in `{lr: [0.1, 0.01]}`";
            outlook.refuse("each.grid", "the grid has no names", remedy);
        } else if points(grid) > LISTED_MAX {
            let problem = format!("the grid has more than {LISTED_MAX} points, which is the limit");
            let remedy = "use `items`, and let the program work out its point";
            outlook.refuse("each.grid", &problem, remedy);
        }
        for (name, values) in grid {
            let key = format!("each.grid.{name}");
            axis(&key, name, outlook);
            for (at, value) in values.iter().enumerate() {
                overflow(&format!("{key}.{at}"), value, outlook);
            }
            if values.is_empty() {
                let problem = format!("`{name}` has no values, so the grid has no points");
                outlook.refuse(&key, &problem, "give it at least one");
            }
        }
    }
    let list = each.list.as_deref().unwrap_or_default();
    if let Some(Listed::Point(point)) = list.first() {
        for name in point.keys() {
            axis(&format!("each.list.0.{name}"), name, outlook);
        }
    }
    for (at, listed) in list.iter().enumerate() {
        let key = format!("each.list.{at}");
        match listed {
            Listed::Value(value) => overflow(&key, value, outlook),
            Listed::Point(point) => point.values().for_each(|it| overflow(&key, it, outlook)),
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
        outlook.refuse(&key, "this item is unlike the first", remedy);
    }
}

/// A commit's hash or a sample's name can look like a number that no float holds.
fn overflow(key: &str, value: &Scalar, outlook: &mut Outlook) {
    let text = value.text();
    if value.value().is_number() && text.parse().is_ok_and(f64::is_infinite) {
        let problem = format!("`{text:.60}` is read as a number, and is too large for a float");
        outlook.warn(key, &problem, "put it in quotes if it is text");
    }
}

fn axis(key: &str, name: &str, outlook: &mut Outlook) {
    if BUILT_IN.iter().any(|(text, _)| *text == name) {
        let problem = format!("`{{{name}}}` is already a placeholder");
        let remedy = format!("choose another name, such as `my_{name}`");
        outlook.refuse(key, &problem, &remedy);
    } else if !is_name(name) {
        outlook.refuse(key, &format!("{name:?} cannot be a placeholder"), NAME_RULE);
    }
}

fn root(each: &Each, work: &Work, outlook: &mut Outlook) {
    let root = Template::parse(each.root.as_deref().unwrap_or_default(), work);
    root.survey("each.root", outlook);
    if root.names().any(|name| !matches!(name, Name::Node(_))) {
        let problem = "the files are listed before any work, when only a node's `vars` are known";
        let remedy = "use no placeholder here but `{node.NAME}`";
        outlook.refuse("each.root", problem, remedy);
    }
}
