//! Checks a result against a plan's `expect`.

use hetmr_schemas::partial::{self, Fields};
use hetmr_schemas::plan::{StageRef, Tolerance};
use serde_json::Value;

use super::number;
use crate::format::{abridged, qualified};

/// A sentence for each field that `stage` expects and its `result` does not match.
pub fn mismatches(stage: StageRef, result: &Fields, tolerance: Tolerance) -> Vec<String> {
    let differing = stage.expect.iter().filter_map(|(field, expected)| {
        let actual = partial::field(result, field).unwrap_or(&Value::Null);
        (!meets(actual, expected, tolerance)).then(|| {
            let [part, actual, expected] = narrow(actual, expected, &|x, y| meets(x, y, tolerance));
            let field = qualified(stage.name, field);
            format!("{field}{part} is {actual}, but the plan expects {expected}")
        })
    });
    differing.collect()
}

/// Two differing values as text. Lists that are too long to show are narrowed to the first element
/// that is not the `same`, whose index comes first.
pub fn narrow(x: &Value, y: &Value, same: &dyn Fn(&Value, &Value) -> bool) -> [String; 3] {
    let whole = [String::new(), abridged(x), abridged(y)];
    let lists =
        (x.as_array().zip(y.as_array())).filter(|_| whole.iter().any(|it| it.ends_with('…')));
    let mut pairs = lists
        .into_iter()
        .flat_map(|(x, y)| x.iter().zip(y))
        .enumerate();
    pairs
        .find(|(_, (x, y))| !same(x, y))
        .map_or(whole, |(at, (x, y))| {
            let [inner, x, y] = narrow(x, y, same);
            [format!("[{at}]{inner}"), x, y]
        })
}

/// Whether two values are the same, but for floats that are within `tolerance`.
pub fn agree(actual: &Value, expected: &Value, tolerance: Tolerance) -> bool {
    alike(actual, expected, &|x, y| is_near(x, y, tolerance))
}

/// As [`agree`], for what a plan expects. It may lack quotes around the text `007`, or have them
/// around the number `1,000`.
fn meets(actual: &Value, expected: &Value, tolerance: Tolerance) -> bool {
    alike(actual, expected, &|x, y| match (x, y) {
        (Value::String(text), Value::Number(_) | Value::Bool(_)) => number::scalar(text) == *y,
        (Value::Number(_) | Value::Bool(_), Value::String(text)) => {
            is_near(x, &number::scalar(text), tolerance)
        }
        _ => is_near(x, y, tolerance),
    })
}

/// Whether two values have the same lists and mappings, with parts that are `same`.
fn alike(actual: &Value, expected: &Value, same: &dyn Fn(&Value, &Value) -> bool) -> bool {
    match (actual, expected) {
        (Value::Array(these), Value::Array(those)) => {
            these.len() == those.len() && these.iter().zip(those).all(|(x, y)| alike(x, y, same))
        }
        (Value::Object(these), Value::Object(those)) => {
            let has = |(key, x)| those.get(key).is_some_and(|y| alike(x, y, same));
            these.len() == those.len() && these.iter().all(has)
        }
        _ => same(actual, expected),
    }
}

fn is_near(actual: &Value, expected: &Value, tolerance: Tolerance) -> bool {
    match (actual.as_f64(), expected.as_f64()) {
        (Some(x), Some(wanted)) if actual.is_f64() || expected.is_f64() => {
            (x - wanted).abs() <= tolerance.abs.max(tolerance.rel * wanted.abs())
        }
        _ => actual == expected,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_can_meet_an_expected_number_and_agrees_with_no_other_runs() {
        let (text, number) = (json!({"id": ["007"]}), json!({"id": [7]}));
        assert!(meets(&text, &number, Tolerance::default()));
        assert!(!agree(&text, &number, Tolerance::default()));
    }

    #[test]
    fn a_long_list_is_shown_where_it_differs() {
        let (x, mut y) = (json!(Vec::from_iter(0..500)), json!(Vec::from_iter(0..500)));
        y[400] = json!(-1);
        assert_eq!(narrow(&x, &y, &Value::eq), ["[400]", "400", "-1"]);
        assert_eq!(
            narrow(&json!([1]), &json!([2]), &Value::eq),
            ["", "[1]", "[2]"]
        );
    }

    #[test]
    fn tolerance_is_for_floats_alone() {
        let (exact, loose) = (
            Tolerance::default(),
            Tolerance {
                rel: 0.01,
                abs: 0.5,
            },
        );
        assert!(agree(&json!(100.9), &json!(100), loose));
        assert!(agree(&json!(0.4), &json!(0), loose));
        assert!(!agree(&json!(101.1), &json!(100), loose));
        assert!(agree(&json!(3.0), &json!(3), exact));
        let large = 1u128 << 70;
        assert!(agree(&json!(large), &json!(large), exact));
        assert!(!agree(&json!(large + 1), &json!(large), loose));
    }
}
