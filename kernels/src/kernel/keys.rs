//! What can be wrong with a kernel's keys, and the values of its `params`.

use std::collections::BTreeMap;

use hetmr_schemas::each::{Axis, Distribution};
use hetmr_schemas::own::{Each, GpuShare, Kernel, Listed};
use hetmr_schemas::partial::Fields;
use hetmr_schemas::written::Written;

use super::number::Number;
use crate::own::{self, Name, Template};
use crate::{Analysis, Error};

/// C++'s keywords, and the names that the harness gives or needs.
const TAKEN: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char \
    class compl const const_cast constexpr continue decltype default delete do double dynamic_cast \
    else enum explicit export extern false float for friend goto if inline int long mutable \
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register \
    reinterpret_cast return short signed sizeof static static_assert static_cast struct switch \
    template this thread_local throw true try typedef typeid typename union unsigned using virtual \
    void volatile wchar_t while xor xor_eq Counts Out Rng hetmr map";

/// Why `name` cannot be declared in a source, if so. It continues from the name.
pub fn misnamed(name: &str) -> Option<&'static str> {
    let is_fit = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    if !name.bytes().all(is_fit) || !name.starts_with(|first: char| !first.is_ascii_digit()) {
        return Some("is not a name in C++");
    }
    let is_taken = TAKEN.split(' ').any(|word| word == name);
    (is_taken || name.starts_with("__")).then_some("already has a meaning in a kernel's source")
}

/// The result's fields, and what is wrong with the keys.
pub fn analyze(keys: &Kernel) -> Analysis {
    let mut analysis = own::analyze(&keys.work);
    if keys.work.reduce.is_empty() && (keys.work.table.is_none() || keys.work.has_points()) {
        let remedy = "name a field of `Out` and its reducer, as in `reduce: {hits: sum}`";
        let problem = match keys.work.table {
            Some(_) => "with both `each` and `items`, a kernel needs `reduce`",
            None => "a kernel needs `reduce`, as it has no other output",
        };
        analysis.error("reduce", problem, remedy);
    }
    if (keys.work.resources.gpus).is_some_and(|share| share != GpuShare::Count(1.0)) {
        let problem = "a kernel's segments fill each GPU by themselves";
        analysis.error(
            "resources.gpus",
            problem,
            "remove `gpus`; it is for commands",
        );
    }
    for (name, Written(text)) in &keys.params {
        let key = format!("params.{name}");
        declarable(&key, name, &mut analysis);
        let template = Template::parse(text, &keys.work);
        template.analyze(&key, &mut analysis);
        let is_field = |name: &Name| matches!(name, Name::Stage(_, field) if field != "outputs");
        if !template.names().all(is_field) {
            let problem = "a parameter is one number, the same for every item and node";
            let remedy = "use no placeholder here but `{stages.NAME.FIELD}`";
            analysis.error(&key, problem, remedy);
        } else if let Some(text) = template.plain() {
            numeric(&key, text, &mut analysis);
        }
    }
    if let Some(each) = &keys.work.each {
        listed(each, &mut analysis);
    }
    analysis
}

fn declarable(key: &str, name: &str, analysis: &mut Analysis) {
    if let Some(problem) = misnamed(name) {
        let remedy = "choose another name, of letters, digits and `_`";
        analysis.error(key, &format!("`{name}` {problem}"), remedy);
    }
}

/// Whether `text` is a number, as it must be.
fn numeric(key: &str, text: &str, analysis: &mut Analysis) -> bool {
    let refuse = |problem: &&str| {
        let remedy = "a kernel takes numbers, such as `3`, `0.5` or `1e-4`";
        analysis.error(key, &format!("{text:?} {problem}"), remedy);
    };
    Number::parse_finite(text).inspect_err(refuse).is_ok()
}

fn listed(each: &Each, analysis: &mut Analysis) {
    if each.files.is_some() || each.folders.is_some() {
        let remedy = "list them under `inputs`, which become arrays, or use `kind: command`";
        analysis.error("each.files", "a kernel cannot open files", remedy);
    }
    let grid = (each.grid.iter().flatten()).map(|(name, axis)| ("grid", name, Some(axis)));
    let drawn = each
        .random
        .iter()
        .flat_map(|it| &it.of)
        .map(|(name, it)| match it {
            Distribution::Choice(axis) => ("random.of", name, Some(axis)),
            _ => ("random.of", name, None),
        });
    for (source, name, axis) in grid.chain(drawn) {
        let key = format!("each.{source}.{name}");
        declarable(&key, name, analysis);
        if let Some(Axis::Values(values)) = axis {
            (values.iter().enumerate())
                .all(|(at, it)| numeric(&format!("{key}.{at}"), it.text(), analysis));
        }
    }
    // One finding is enough: a list of words would have thousands.
    (each.list.iter().flatten().enumerate()).all(|(at, listed)| match listed {
        Listed::Value(value) => numeric(&format!("each.list.{at}"), value.text(), analysis),
        Listed::Point(point) => point.iter().all(|(name, value)| {
            let key = format!("each.list.{at}.{name}");
            if at == 0 {
                declarable(&key, name, analysis);
            }
            numeric(&key, value.text(), analysis)
        }),
    });
}

/// The value of each parameter. `stand_in` serves for one whose stage has no result yet.
pub fn params(
    keys: &Kernel,
    results: &BTreeMap<String, Fields>,
    stand_in: Option<Number>,
) -> Result<Vec<(String, Number)>, Error> {
    let param = |(name, Written(text)): (&String, &Written)| {
        let bound = Template::parse(text, &keys.work).bind(|placeholder| {
            let Name::Stage(stage, field) = placeholder else {
                return Ok(None);
            };
            let value = results.get(stage).and_then(|fields| fields.get(field));
            Ok(value.map(|value| value.to_string()))
        })?;
        let number = match bound.plain() {
            Some(text) => Number::parse_finite(text).map_err(|problem| {
                format!("{} {problem}", text.chars().take(60).collect::<String>())
            }),
            None => stand_in.ok_or_else(|| format!("{text} has no value")),
        };
        let refuse = |problem| Error::Input(format!("`params.{name}`: {problem}"));
        Ok((name.clone(), number.map_err(refuse)?))
    };
    keys.params.iter().map(param).collect()
}
