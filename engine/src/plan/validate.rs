//! The rules that a schema cannot state. They look at whatever conformed, so that their mistakes
//! are reported together with the schema's.

use serde_json::Value;

use super::mistake::{Mistakes, excerpt, suggest};
use super::nodes;
use super::tree::Node;

pub(super) fn validate(plan: &Value, root: &Node, mistakes: &mut Mistakes) {
    nodes::validate(plan, root, mistakes);
    check_expect(plan, root, mistakes);
}

/// A slip in `expect` should not come to light only after a week's run.
fn check_expect(plan: &Value, root: &Node, mistakes: &mut Mistakes) {
    let Ok(problem) = serde_json::from_value(plan["problem"].clone()) else {
        return;
    };
    let workload = match hetmr_kernels::workload(&problem) {
        Ok(workload) => workload,
        Err(error) => {
            let place = root.get("problem").unwrap_or(root).place;
            return mistakes.add(place, "this problem cannot be run", error.to_string());
        }
    };
    let fields = workload.fields();
    let fields: Vec<&str> = fields.iter().map(String::as_str).collect();
    // The result of no segments shows each field's type.
    let blank = workload.finish(&Default::default()).unwrap_or_default();
    let is_whole = |value: &Value| value.as_number().is_some_and(|n| n.as_u128().is_some());
    for entry in root.get("expect").map_or(&[][..], Node::entries) {
        let key = excerpt(&entry.key);
        if !fields.contains(&&*entry.key) {
            let problem = format!("the result has no field `{key}`");
            mistakes.add(entry.place, problem, suggest(&entry.key, &fields));
        } else if blank.get(&entry.key).is_some_and(is_whole)
            && !is_whole(&plan["expect"][&entry.key])
        {
            let problem = format!("`expect.{key}` cannot be {}", entry.value.describe());
            mistakes.add(
                entry.value.place,
                problem,
                "expected a whole number of 0 or more",
            );
        }
    }
}
