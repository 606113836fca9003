//! The `cost` key: what each segment's time should be proportional to.

use hetmr_schemas::own::{LISTED_MAX, Work};
use serde_json::Value;

use super::{Catalog, Name, Template};
use crate::{Analysis, Error};

enum Source {
    Nothing,
    Size,
    /// The item, or the part of it with this name.
    Number(Option<String>),
}

/// Or what is wrong with the key.
fn source(work: &Work) -> Result<Source, String> {
    let has_files =
        (work.each.as_ref()).is_some_and(|each| each.files.is_some() || each.folders.is_some());
    let text = match work.cost.as_deref().map(str::trim) {
        None | Some("size") if has_files => return Ok(Source::Size),
        None | Some("none") => return Ok(Source::Nothing),
        Some("size") => return Err("`cost` is `size`, and the items are not files".into()),
        Some(text) => text,
    };
    let template = Template::parse(text, work);
    match template.names().next() {
        Some(Name::Item) if text == "{item}" && !has_files => Ok(Source::Number(None)),
        Some(Name::Axis(name)) if text == format!("{{{name}}}") && !has_files => {
            Ok(Source::Number(Some(name.clone())))
        }
        _ => Err(format!("`{text:.60}` is not a number of the item")),
    }
}

pub(super) fn check(work: &Work, analysis: &mut Analysis) {
    // The columns of a table are known once it has been read.
    if let (Err(problem), false) = (source(work), super::lacks_columns(work)) {
        let remedy = "write `size` for files, one placeholder such as \"{epochs}\", or `none`";
        analysis.error("cost", &problem, remedy);
    }
}

/// The cost of each segment, which is the sum over its items; or none, if nothing is known.
pub fn costs(catalog: &Catalog) -> Result<Option<Vec<f32>>, Error> {
    let refuse = |problem: String| Error::Key {
        key: "cost".into(),
        problem,
    };
    let (source, numbers) = (source(&catalog.work).map_err(refuse)?, catalog.numbers());
    let (segments, has_points) = (
        catalog.points() * catalog.point_segments(),
        catalog.work.has_points(),
    );
    if let Source::Nothing = source {
        return Ok(None);
    } else if has_points && segments > LISTED_MAX {
        return Ok(None);
    } else if !has_points && numbers.end - numbers.start > LISTED_MAX {
        return Err(refuse(format!("`cost` is for at most {LISTED_MAX} items")));
    }
    let of_item = |number: u64| match (&source, catalog.item(number)) {
        (Source::Number(name), item) => {
            let label = item.label();
            let value = name.as_ref().map_or(&label, |name| &label[name]);
            cost_in(value).ok_or_else(|| {
                let (value, rule) = (value.to_string(), "a number from 0 to 1e30");
                refuse(format!(
                    "the cost of item {number} is {value:.60}, and must be {rule}"
                ))
            })
        }
        (_, item) => Ok((item.files().iter().flat_map(|it| it.1))
            .map(|it| it.bytes as f32)
            .sum()),
    };
    let of_segment = |segment| match catalog.items_of(segment)? {
        items if has_points => Ok(of_item(items.start)? * (items.end - items.start) as f32),
        items => items.map(of_item).sum::<Result<f32, _>>(),
    };
    (0..segments)
        .map(of_segment)
        .collect::<Result<_, _>>()
        .map(Some)
}

/// Lines and the cells of tables are text.
fn cost_in(value: &Value) -> Option<f32> {
    let number = (value.as_f64()).or_else(|| value.as_str()?.trim().parse().ok())?;
    (0.0..=1e30).contains(&number).then_some(number as f32)
}
