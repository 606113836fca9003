//! Writes a plan in one of the many ways that mean the same.

use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

/// Lists whose order means nothing.
const UNORDERED: [&str; 5] = ["nodes", "gpus", "secrets", "inputs", "needs"];
/// What lies under these is users' text, which is kept as written.
const WRITTEN: [&str; 6] = ["run", "env", "vars", "params", "each", "expect"];
const SYNONYMS: [&[&str]; 5] = [
    &["1m", "60s", "60000ms", "1min"],
    &["1s", "1000ms"],
    &["1000", "1_000", "1e3"],
    &["true", "yes", "on"],
    &["false", "no", "off"],
];

pub fn respell(plan: &Value, rng: &mut Pcg64) -> String {
    let mut plan = plan.clone();
    spell_out_defaults(&mut plan, rng);
    let text = block(&plan, "", false, rng);
    let opening = ["", "---\n", "\u{feff}", "# A plan.\n\n"].choose(rng);
    let ending = ["\n", "\r\n"].choose(rng);
    format!("{}{text}", opening.unwrap()).replace('\n', ending.unwrap())
}

/// The defaults as the manual gives them.
fn spell_out_defaults(plan: &mut Value, rng: &mut Pcg64) {
    let top = json!({
        "version": 1,
        "nodes": [{"name": "local"}],
        "sampling": {"warmup": 1, "sizes": "auto", "repeats": 1},
        "solver": {"time_limit": "1s", "rebalance": true, "order": "shuffled", "seed": 0},
        "tolerance": {"rel": 0, "abs": 0},
    });
    add_some(plan, &top, rng);
    let node = json!({"gpus": "all", "cpus": "auto", "required": false, "env": {}});
    for each in plan
        .get_mut("nodes")
        .into_iter()
        .flat_map(|nodes| nodes.as_array_mut().unwrap())
    {
        add_some(each, &node, rng);
    }
    if let Some(problem) = plan.get_mut("problem") {
        let own =
            json!({"seed": 0, "devices": "any", "max_failures": 0, "resources": {"threads": 1}});
        let defaults = match problem["kind"].as_str().unwrap() {
            "nqueens" => vec![json!({"method": "split"})],
            "bfs" => vec![json!({"directed": false, "centrality": false})],
            "command" => vec![own, json!({"persistent": false, "duplicates": false})],
            "kernel" => vec![own, json!({"duplicates": true})],
            _ => Vec::new(),
        };
        defaults
            .iter()
            .for_each(|keys| add_some(problem, keys, rng));
    }
}

fn add_some(to: &mut Value, defaults: &Value, rng: &mut Pcg64) {
    for (key, default) in defaults.as_object().unwrap() {
        match (rng.random(), default.is_object()) {
            (false, _) => {}
            (true, true) => {
                let inner = to.as_object_mut().unwrap().entry(key).or_insert(json!({}));
                add_some(inner, default, rng);
            }
            (true, false) => {
                _ = to
                    .as_object_mut()
                    .unwrap()
                    .entry(key)
                    .or_insert(default.clone())
            }
        }
    }
}

fn entries<'a>(value: &'a Value, rng: &mut Pcg64) -> Vec<(&'a String, &'a Value)> {
    let mut entries: Vec<_> = value.as_object().unwrap().iter().collect();
    entries.shuffle(rng);
    entries
}

fn block(value: &Value, indent: &str, is_written: bool, rng: &mut Pcg64) -> String {
    let entries = entries(value, rng);
    let line = |(key, part): (&String, &Value)| {
        let is_written = is_written || WRITTEN.contains(&&**key);
        let comment = ["", " # why"].choose(rng).unwrap();
        if part.as_object().is_some_and(|keys| !keys.is_empty()) && rng.random() {
            let deeper = indent.to_owned() + &" ".repeat(rng.random_range(1..5));
            let inner = block(part, &deeper, is_written, rng);
            return format!("{indent}{key}:{comment}\n{inner}");
        }
        format!(
            "{indent}{key}: {}{comment}\n",
            flow(key, part, is_written, rng)
        )
    };
    entries.into_iter().map(line).collect()
}

fn flow(key: &str, value: &Value, is_written: bool, rng: &mut Pcg64) -> String {
    match value {
        Value::Object(_) => {
            let entries = entries(value, rng).into_iter().map(|(key, part)| {
                let is_written = is_written || WRITTEN.contains(&&**key);
                format!("{key}: {}", flow(key, part, is_written, rng))
            });
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        Value::Array(items) => {
            let mut items: Vec<_> = items
                .iter()
                .map(|item| flow("", item, is_written, rng))
                .collect();
            if UNORDERED.contains(&key) {
                items.shuffle(rng);
            }
            format!("[{}]", items.join(", "))
        }
        _ => {
            let text = value.as_str().map_or(value.to_string(), String::from);
            let synonyms = SYNONYMS
                .iter()
                .find(|words| words[0] == text && !is_written);
            let is_word = text.chars().all(char::is_alphabetic);
            match (synonyms, value.is_string(), rng.random_range(0..3)) {
                (Some(words), ..) => words.choose(rng).unwrap().to_string(),
                (_, false, _) => text,
                (_, _, 0) if is_word => text,
                (_, _, 1) => format!("'{text}'"),
                _ => value.to_string(),
            }
        }
    }
}
