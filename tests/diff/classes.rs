//! A respelling is no change, and a change of any one key has that key's class.

use std::collections::BTreeSet;

use rand::SeedableRng;
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use super::respell::respell;
use crate::sandbox::Sandbox;

/// Each row: a plan of [`plan`], a key, a new value for it, and the class that the manual gives it.
const CHANGES: &str = r#"
nqueens name "other" schedule
nqueens base "sub" schedule
nqueens problem.kind {"kind":"sleep","segments":9,"mean":"1s"} result
nqueens problem.size 10 result
nqueens problem.method "rows" result
nqueens sampling.warmup 2 schedule
nqueens sampling.sizes [1,2] schedule
nqueens sampling.repeats 2 schedule
nqueens solver.time_limit "2m" schedule
nqueens solver.rebalance false schedule
nqueens solver.order "natural" schedule
nqueens solver.seed 1 schedule
nqueens expect {"solutions":1} check
nqueens tolerance.rel 0.1 check
nqueens tolerance.abs 0.1 check
nqueens nodes.0.name "other" schedule
nqueens nodes.0.gpus [0] schedule
nqueens nodes.4.opencl [0,"x"] schedule
nqueens nodes.4.fpga_binary "b.aocx" schedule
nqueens nodes.0.cpus 3 schedule
nqueens nodes.0.env {"A":"1.10"} schedule
nqueens nodes.0.vars {"a":"b"} schedule
nqueens nodes.0.cwd "sub" schedule
nqueens nodes.0.setup "ls" schedule
nqueens on_end ["true"] schedule
nqueens nodes.0.when "idle" schedule
nqueens nodes.0.required true schedule
nqueens nodes.1.ssh.host "other" schedule
nqueens nodes.1.ssh.port 23 schedule
nqueens nodes.1.ssh.options ["-C"] schedule
nqueens nodes.1.ssh.hetmr "other" schedule
nqueens nodes.1.slurm.partition "other" schedule
nqueens nodes.1.slurm.nodes 2 schedule
nqueens nodes.1.slurm.gpus_per_node 2 schedule
nqueens nodes.1.slurm.time "2m" schedule
nqueens nodes.1.slurm.account "other" schedule
nqueens nodes.1.slurm.args ["-O"] schedule
nqueens nodes.1.slurm.renew 1 schedule
nqueens nodes.1.slurm.port 7701 schedule
nqueens nodes.2.mpi.hosts ["other"] schedule
nqueens nodes.2.mpi.args ["-v"] schedule
nqueens nodes.3.mpi.hostfile "b.txt" schedule
nqueens nodes.4.join.listen "7701" schedule
nqueens nodes.0.patience "1m" schedule
nqueens nodes.1.exec ["sh"] schedule
nqueens nodes.2.mpi.port 7701 schedule
nqueens nodes.5.kubernetes.image "other" schedule
nqueens nodes.5.kubernetes.pods 2 schedule
nqueens nodes.5.kubernetes.gpus_per_pod 2 schedule
nqueens nodes.5.kubernetes.namespace "other" schedule
nqueens nodes.5.kubernetes.context "other" schedule
nqueens nodes.5.kubernetes.template.metadata {"labels":{"a":"1"}} schedule
nqueens nodes.5.kubernetes.template.spec {"hostNetwork":true} schedule
nqueens nodes.6.batch.submit ["other"] schedule
nqueens nodes.6.batch.cancel ["other","{id}"] schedule
nqueens nodes.6.batch.status ["other","{id}"] schedule
nqueens nodes.6.batch.jobs 2 schedule
nqueens nodes.6.batch.time "2m" schedule
nqueens nodes.6.batch.renew 1 schedule
nqueens nodes.6.batch.port 7701 schedule
sleep problem.segments 10 result
sleep problem.mean "2m" schedule
sleep problem.costs "rising" schedule
sleep problem.duplicates false schedule
bfs problem.graph "b.txt" result
bfs problem.sources ["1"] result
bfs problem.directed true result
bfs problem.centrality true result
bfs problem.dynamic_parallelism true schedule
bfs problem.distances false result
bfs problem.columns [2,1] result
bfs problem.header true result
bfs problem.separator "tab" result
bfs problem.skip 1 result
bfs problem.ids "names" result
bfs problem.comments false result
bfs problem.bipartite true result
command problem.run ["false","{checkpoint}"] result
command problem.env {"A":"1.10"} result
command problem.secrets ["C"] schedule
command problem.gpu_numbers true schedule
command problem.persistent true result
command problem.grace "1m" schedule
command problem.pipeline false schedule
command problem.checkpoint_placeholder false result
pip problem.environment.pip "b.txt" result
pip problem.environment.python "3.10" result
conda problem.environment.conda "b.txt" result
container problem.environment.container "other" result
command problem.duplicates true schedule
kernel problem.source "b.cu" result
kernel problem.params {"a":2} result
kernel problem.duplicates false schedule
own problem.items.first 2 result
own problem.items.last 999 result
own problem.segment 7 result
own problem.seed 1 result
own problem.inputs ["a.txt"] result
own problem.reduce.best.top 3 result
own problem.reduce.best.by "m" result
own problem.reduce.best.order "max" result
own problem.reduce.best.keep ["n"] result
own problem.reduce.q.quantiles [0.9] result
own problem.reduce.v.stack "w.npy" result
own problem.reduce.v.dtype "int8" result
own problem.table "t.csv" result
own problem.cache true result
own problem.until.stderr {"n":0.5} result
own problem.devices "cpu" schedule
own problem.resources.threads "all" schedule
own problem.resources.gpu_memory "1GB" schedule
own problem.resources.gpus 1 schedule
own problem.resources.memory "1GB" schedule
own problem.cost "none" schedule
own problem.timeout "2m" schedule
own problem.retries 5 schedule
own problem.max_failures 1 result
list problem.each.list [2,1] result
lines problem.each.lines "b.txt" result
grid problem.each.grid {"a":[1,3]} result
grid problem.each.grid.r.range [1,4] result
grid problem.each.grid.r.step 2 result
random problem.each.random.n 6 result
random problem.each.random.of.r.range [1,4] result
random problem.each.random.of.r.step 2 result
random problem.each.random.of.q.uniform [0,2] result
random problem.each.random.of.v.log_uniform [1,3] result
table problem.each.table "b.txt" result
table problem.each.separator "tab" result
table problem.each.skip 1 result
table problem.each.columns ["x"] result
folders problem.each.folders "s*" result
files problem.each.files "a.*" result
files problem.each.root "./" schedule
files problem.each.send false result
stages stages.c.needs ["a"] schedule
stages stages.c.expect {"solutions":1} check
stages stages.c.problem.size 10 result
"#;

fn plan(name: &str) -> Value {
    let queens = json!({"kind": "nqueens", "size": 9});
    let own = |mut keys: Value| {
        keys["items"] = json!({"first": 1, "last": 1000});
        keys["inputs"] = json!(["a.txt", "b.txt"]);
        keys["reduce"] = json!({"n": "sum", "best": {"top": 2, "by": "n", "order": "min"}});
        keys["reduce"]["q"] = json!({"quantiles": [0.5]});
        keys["reduce"]["v"] = json!({"stack": "v.npy"});
        keys["timeout"] = json!("1m");
        json!({"problem": keys})
    };
    let each = |each| json!({"problem": {"kind": "command", "run": ["true"], "each": each}});
    match name {
        "nqueens" => {
            json!({"name": "q", "problem": queens, "solver": {"time_limit": "1m"}, "nodes": [
                {"name": "a", "gpus": [0, 1], "env": {"A": "1.1", "B": "x"}},
                {"name": "b", "ssh": {"host": "lab"}, "slurm": {"time": "1m"}},
                {"name": "c", "mpi": {"hosts": ["lab"]}},
                {"name": "d", "mpi": {"hostfile": "a.txt"}},
                {"name": "e", "join": {}, "opencl": "all"},
                {"name": "pods", "kubernetes": {"image": "i", "template": {}}},
                {"name": "jobs", "batch": {"submit": ["a"], "cancel": ["b", "{id}"], "status": ["c", "{id}"]}},
            ]})
        }
        "sleep" => json!({"problem": {"kind": "sleep", "segments": 1000, "mean": "1m"}}),
        "bfs" => json!({"problem": {"kind": "bfs", "graph": "a.txt", "sources": ["1", "2"]}}),
        "command" => own(
            json!({"kind": "command", "run": ["true", "{checkpoint}"], "env": {"A": "1.1"}, "secrets": ["S", "T"]}),
        ),
        "kernel" => own(json!({"kind": "kernel", "source": "a.cu", "params": {"a": 1}})),
        "pip" | "conda" | "container" => {
            json!({"problem": {"kind": "command", "run": ["true"], "environment": {name: "a.txt"}}})
        }
        "list" => each(json!({"list": [1, 2]})),
        "lines" => each(json!({"lines": "a.txt"})),
        "grid" => each(json!({"grid": {"a": [1, 2], "b": [3], "r": {"range": [1, 3]}}})),
        "random" => each(json!({"random": {"n": 5, "of": {
            "r": {"range": [1, 3]}, "q": {"uniform": [0, 1]}, "v": {"log_uniform": [1, 2]},
        }}})),
        "table" => each(json!({"table": "a.txt"})),
        "folders" => each(json!({"folders": "*"})),
        "files" => each(json!({"files": "*.txt", "root": "."})),
        "stages" => json!({"stages": {
            "a": {"problem": queens}, "b": {"problem": queens}, "c": {"problem": queens, "needs": ["a", "b"]},
        }}),
        _ => panic!("no plan {name}"),
    }
}

/// The plan's name, the key, its new value and its class.
fn changes() -> Vec<[&'static str; 4]> {
    let rows = CHANGES.trim().lines();
    let rows = rows.map(|row| <[_; 4]>::try_from(row.split(' ').collect::<Vec<_>>()).unwrap());
    let for_each_kind = |[name, key, value, class]: [&'static str; 4]| match name {
        "own" => vec![
            ["command", key, value, class],
            ["kernel", key, value, class],
        ],
        _ => vec![[name, key, value, class]],
    };
    rows.flat_map(for_each_kind).collect()
}

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new("");
    std::fs::create_dir(sandbox.path("sub")).unwrap();
    for stem in ["a", "b", "sub/a"] {
        sandbox.write(
            &format!("{stem}.txt"),
            format!("lab{}\n", stem.trim_start_matches("sub/")),
        );
        sandbox.write(&format!("{stem}.cu"), format!("// {stem}"));
    }
    sandbox
}

fn diff(sandbox: &Sandbox, before: &Value, after: &Value, seed: u64) -> (Value, String) {
    let mut rng = Pcg64::seed_from_u64(seed);
    let [before, after] = [before, after].map(|plan| respell(plan, &mut rng));
    sandbox.write("before.yaml", &before);
    sandbox.write("after.yaml", &after);
    let ended = sandbox.run("diff before.yaml after.yaml --format json");
    let story = format!("seed {seed}\n{before}\n{after}\n{}{}", ended.out, ended.err);
    assert_eq!(ended.code, Some(0), "{story}");
    (ended.json(), story)
}

#[test]
fn a_respelling_is_no_change() {
    let names: BTreeSet<_> = changes().into_iter().map(|[name, ..]| name).collect();
    let sandbox = sandbox();
    for (name, seed) in names.iter().cycle().zip(0..120) {
        let (diff, story) = diff(&sandbox, &plan(name), &plan(name), seed);
        let nothing = json!({"added": [], "removed": [], "changed": []});
        assert!(
            diff["same_result"] == true && diff["changes"] == json!([]) && diff["tasks"] == nothing,
            "{story}"
        );
    }
}

#[test]
fn a_change_of_one_key_has_its_class_however_the_plans_are_spelt() {
    let sandbox = sandbox();
    for ([name, key, value, class], seed) in changes().into_iter().zip(0..) {
        let (before, mut after) = (plan(name), plan(name));
        // Another kind has other keys.
        let steps = key.trim_end_matches(".kind").split('.');
        *steps.fold(&mut after, |value, step| match step.parse::<usize>() {
            Ok(at) => &mut value[at],
            Err(_) => &mut value[step],
        }) = serde_json::from_str(value).unwrap();

        let (diff, story) = diff(&sandbox, &before, &after, seed);
        let changes = diff["changes"].as_array().unwrap();
        // A plan's first change is of its gravest class.
        assert!(
            changes.first().is_some_and(|first| first["class"] == class),
            "{key}: {story}"
        );
        assert!(
            key == "problem.kind" || changes.iter().all(|change| change["class"] == class),
            "{key}: {story}"
        );
        assert_eq!(diff["same_result"], class != "result", "{key}: {story}");
        let head = key.split('.').next().unwrap();
        assert!(
            changes
                .iter()
                .all(|change| change["path"].as_str().unwrap().starts_with(head)),
            "{key}: {story}"
        );
    }
}

/// The paths of the keys that hold no keys of their own, each with the `kind` that has it.
fn leaves(schema: &Value, path: &str, kind: &str, found: &mut BTreeSet<(String, String)>) {
    let kind = schema["properties"]["kind"]["const"]
        .as_str()
        .unwrap_or(kind);
    let forms = ["oneOf", "anyOf"]
        .into_iter()
        .filter_map(|word| schema[word].as_array());
    let parts = ["items", "additionalProperties"]
        .into_iter()
        .filter_map(|word| schema.get(word));
    let mut deeper = BTreeSet::new();
    for form in forms.flatten().chain(parts) {
        leaves(form, path, kind, &mut deeper);
    }
    found.extend(deeper);
    for (key, part) in schema["properties"].as_object().into_iter().flatten() {
        let (path, mut deeper) = (format!("{path}.{key}"), BTreeSet::new());
        leaves(part, &path, kind, &mut deeper);
        found.extend(deeper.is_empty().then(|| (kind.into(), path)));
        found.extend(deeper);
    }
}

#[test]
fn those_changes_cover_every_key_of_the_schema() {
    let mut keys = BTreeSet::new();
    leaves(
        &Sandbox::new("").run("schema").exits(0).json(),
        "",
        "",
        &mut keys,
    );
    assert!(keys.len() > 100);
    let is_changed = |(kind, path): &(String, String)| {
        changes().into_iter().any(|[name, key, ..]| {
            let is_a_key = |step: &&str| {
                step.parse::<u32>().is_err() && !["c", "best", "q", "r", "v"].contains(step)
            };
            let key: String = key
                .split('.')
                .filter(is_a_key)
                .flat_map(|step| [".", step])
                .collect();
            let is_shared = key.starts_with(".problem.each")
                || key.starts_with(".problem.environment")
                || key == ".problem.kind";
            key == *path && (kind.is_empty() || kind == name || is_shared)
        })
    };
    // There is one version so far, and a stage's problem has the keys of any other.
    keys.retain(|key| {
        key.1 != ".version" && !key.1.starts_with(".stages.problem.") && !is_changed(key)
    });
    assert_eq!(keys, BTreeSet::new());
}
