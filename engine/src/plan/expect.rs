//! Holds a result against a plan's `expect`.

use hetmr_schemas::partial::Fields;
use hetmr_schemas::plan::{Plan, Tolerance};
use serde_json::Value;

/// A sentence for each expected field that `result` does not match.
pub fn mismatches(plan: &Plan, result: &Fields) -> Vec<String> {
    let differing = plan.expect.iter().filter_map(|(field, expected)| {
        let actual = result.get(field).unwrap_or(&Value::Null);
        (!agree(actual, expected, plan.tolerance))
            .then(|| format!("{field} is {actual}, but the plan expects {expected}"))
    });
    differing.collect()
}

fn agree(actual: &Value, expected: &Value, tolerance: Tolerance) -> bool {
    match (actual.as_f64(), expected.as_f64()) {
        (Some(x), Some(wanted)) if actual.is_f64() => {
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
