//! The keys and tasks in which two sides differ.

use std::collections::{BTreeMap, BTreeSet};

use hetmr_schemas::dag::Graph;
use hetmr_schemas::diff::{Change, Class, Names, Pair};
use serde_json::Value;

use super::names;
use super::side::{Naming, Side};

/// Every key that differs. Those of class `result` come from the identities themselves.
pub fn of_keys(sides: &Pair<Side>) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut note = |class, path: &str, values: Pair<Option<&Value>>| {
        find_differences(path, values, &mut |path, values| {
            let Pair { before, after } = values.map(|value| value.cloned().unwrap_or_default());
            changes.push(Change {
                path: path.into(),
                class,
                files: of_files(sides, &before, &after),
                before,
                after,
            });
        });
    };
    let Pair { before, after } = sides.map(|side| &side.identity);
    for path in BTreeSet::from_iter(before.keys().chain(after.keys())) {
        let values = sides.map(|side| side.identity.get(path));
        note(Class::Result, path, values);
    }

    let as_written = !sides.before.is_stored() && !sides.after.is_stored();
    let keys = sides.map(|side| side.keys(as_written));
    for (path, key) in BTreeMap::from_iter(keys.before.iter().chain(&keys.after)) {
        let values = keys.map(|keys| keys.get(path).map(|key| &key.value));
        // A new stage, or another kind of problem, brings defaults that nobody wrote.
        let is_implicit = key.is_default && values.before.and(values.after).is_none();
        let is_ignored = path == "name" && Naming::is_incidental(sides.map(|side| side.naming));
        if key.class != Class::Result && !is_implicit && !is_ignored {
            note(key.class, path, values);
        }
    }
    changes.sort_by_key(|change| change.class);
    changes
}

/// Shows `visit` each difference at its deepest key. Unequal values give at least one.
pub fn find_differences(
    path: &str,
    values: Pair<Option<&Value>>,
    visit: &mut dyn FnMut(&str, Pair<Option<&Value>>),
) {
    match (values.before, values.after) {
        (before, after) if before == after => {}
        (Some(Value::Object(before)), Some(Value::Object(after))) => {
            for key in BTreeSet::from_iter(before.keys().chain(after.keys())) {
                let parts = values.map(|value| value.and_then(|value| value.get(key)));
                find_differences(&format!("{path}.{key}"), parts, visit);
            }
        }
        _ => visit(path, values),
    }
}

/// If both values stand for lists of files, the files that differ.
fn of_files(sides: &Pair<Side>, before: &Value, after: &Value) -> Option<Names> {
    let lists = Pair {
        before: sides.before.lists.get(before.as_str()?)?,
        after: sides.after.lists.get(after.as_str()?)?,
    };
    Some(names(&lists.map(|files| {
        (files.iter())
            .map(|file| (&*file.name, (file.bytes, &file.sha256)))
            .collect()
    })))
}

/// A task has not changed for waiting on one that only its own side has.
pub fn of_tasks(graphs: Pair<Graph>) -> Names {
    let ids = graphs.map(|graph| BTreeSet::from_iter(graph.tasks.iter().map(|task| &task.id)));
    names(&graphs.map(|graph| {
        let mut tasks: BTreeMap<_, _> = (graph.tasks.iter())
            .map(|task| (&*task.id, (task, BTreeSet::new())))
            .collect();
        for edge in &graph.edges {
            if let Some((_, inputs)) = tasks.get_mut(&*edge.to)
                && (ids.before.contains(&edge.from) && ids.after.contains(&edge.from))
            {
                inputs.insert(&edge.from);
            }
        }
        tasks
    }))
}
