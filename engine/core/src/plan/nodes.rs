//! The rules for nodes that a schema cannot state.

use std::collections::BTreeSet;

use hetmr_agents::transport::Address;
use hetmr_schemas::launcher::Batch;
use hetmr_schemas::size::Size;
use serde_json::Value;

use super::diagnostics::{Diagnostics, excerpt};
use super::hostfile::{is_host, user_and_machine};
use super::tree::{Kind, Node, Quotes};

/// The variables of a node's `env` that say where hetmr itself puts things.
pub const PLACES: [&str; 3] = ["HETMR_CACHE", "XDG_CACHE_HOME", "TMPDIR"];
const LOGINS: [&str; 2] = ["ssh", "exec"];
const SRUN_TAKEN: [&str; 6] = [
    "-N",
    "--nodes",
    "-n",
    "--ntasks",
    "--ntasks-per-node",
    "--job-name",
];

pub(super) fn validate(plan: &Value, root: &Node, diagnostics: &mut Diagnostics) {
    if let (Some(tree), Some(nodes)) = (root.get("nodes"), plan["nodes"].as_array()) {
        let mut names = BTreeSet::new();
        for (tree, node) in tree
            .items()
            .iter()
            .zip(nodes)
            .filter(|(_, node)| node.is_object())
        {
            check_name(tree, node, &mut names, diagnostics);
            check_devices(tree, node, diagnostics);
            check_env(tree, diagnostics);
            check_kind(tree, diagnostics);
            check_launcher_arguments(tree, diagnostics);
            check_exclusive(tree, node, diagnostics);
            check_batch(tree, diagnostics);
            check_template(tree, diagnostics);
        }
    }
}

/// Names become file names and parts of task ids.
fn check_name(
    tree: &Node,
    node: &Value,
    names: &mut BTreeSet<String>,
    diagnostics: &mut Diagnostics,
) {
    let place = tree.get("name").unwrap_or(tree).place;
    let name = match node.get("name") {
        Some(Value::String(name)) => name.clone(),
        Some(_) => return,
        None => hetmr_schemas::node::Node::default().name,
    };
    let fits = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    if !name.chars().all(fits) || name.starts_with(['.', '-']) {
        let remedy = "use letters, digits, `_`, `-` and `.`, and start with a letter or a digit";
        diagnostics.add(
            place,
            format!("a node cannot be called `{}`", excerpt(&name)),
            remedy,
        );
    } else if !names.insert(name.clone()) {
        let problem = format!("two nodes are called `{name}`");
        diagnostics.add(place, problem, "give each node a `name` of its own");
    }
}

fn check_devices(tree: &Node, node: &Value, diagnostics: &mut Diagnostics) {
    let is_none =
        |key: &str| node[key] == "none" || node[key].as_array().is_some_and(Vec::is_empty);
    let has_opencl = tree.get("opencl").is_some() && !is_none("opencl");
    if let Some(binary) = tree.get("fpga_binary").filter(|_| !has_opencl) {
        let problem = "this node has no OpenCL device to run the binary on";
        diagnostics.add(binary.place, problem, "add `opencl: all`");
    }
    if let Some(when) = tree
        .get("when")
        .filter(|_| has_opencl && node["when"] == "idle")
    {
        let problem = "hetmr cannot tell whether an OpenCL device is idle";
        diagnostics.add(
            when.place,
            problem,
            "give the `opencl` devices a node of their own",
        );
    }
    if is_none("cpus") && is_none("gpus") && !has_opencl {
        let place = tree.get("cpus").unwrap_or(tree).place;
        diagnostics.add(
            place,
            "this node has no device",
            "give it `cpus` or `gpus`, or remove it",
        );
    }
    let (Some(gpus), Some(tree)) = (node["gpus"].as_array(), tree.get("gpus")) else {
        return;
    };
    for (at, (gpu, tree)) in gpus.iter().zip(tree.items()).enumerate() {
        if !gpu.is_null() && gpus[..at].contains(gpu) {
            let remedy = "list it once; for two agents on one card, use two nodes";
            diagnostics.add(tree.place, "this GPU is listed twice", remedy);
        }
    }
}

fn check_env(tree: &Node, diagnostics: &mut Diagnostics) {
    for entry in tree.get("env").map_or(&[][..], Node::entries) {
        let holds_nul = entry.value.text().is_some_and(|text| text.contains('\0'));
        if entry.key.is_empty() || entry.key.contains(['=', '\0']) || holds_nul {
            let problem = format!("`{}` cannot be put in an environment", excerpt(&entry.key));
            let remedy = "write `NAME: value`, with no `=` in the name and no zero byte";
            diagnostics.add(entry.place, problem, remedy);
        }
        let (name, place) = (&*entry.key, entry.value.place);
        let text = entry.value.text().unwrap_or_default();
        let literal = "`~` and `$` are not expanded in `env`";
        if PLACES.contains(&name) && text.starts_with(['~', '$']) {
            diagnostics.add(place, literal, "write the path in full");
        } else if let Some((problem, _)) = hetmr_kernels::command::unexpanded(name, text) {
            let remedy = format!(
                "write it in full, or in the node's `setup` as `export {name}=\"{}\"`",
                excerpt(text)
            );
            diagnostics.warn(place, problem, remedy);
        } else if let ("HETMR_CACHE_LIMIT", Err(why)) = (name, text.parse::<Size>()) {
            diagnostics.add(place, "this is not a size", why);
        }
    }
}

fn check_kind(tree: &Node, diagnostics: &mut Diagnostics) {
    let is_kind = |key: &str| {
        LOGINS.contains(&key) || ["slurm", "mpi", "kubernetes", "batch", "join"].contains(&key)
    };
    let kinds: Vec<_> = tree
        .entries()
        .iter()
        .filter(|entry| is_kind(&entry.key))
        .collect();
    for (at, entry) in kinds.iter().enumerate() {
        let (key, is_login) = (&*entry.key, LOGINS.contains(&&*entry.key));
        // Any other empty key has its default, but this one's would be to run on the wrong machine.
        if let Kind::Null(_) = entry.value.kind {
            let remedy = match key {
                "ssh" => "name a machine, as in `ssh: me@lab2`".into(),
                "exec" => "give a command, as in `exec: [docker, exec, -i, box, sh]`".into(),
                "kubernetes" => "write `kubernetes: {image: IMAGE}`".into(),
                "batch" => "give it `submit`, `cancel` and `status`".into(),
                "mpi" => "write `mpi: {hostfile: FILE}`".into(),
                _ => format!("write `{key}: {{}}` for its defaults"),
            };
            diagnostics.add(entry.place, format!("`{key}` is empty"), remedy);
        }
        let clashes = |other: &str| {
            other == "join" || key == "join" || !(is_login || LOGINS.contains(&other))
        };
        if let Some(other) = kinds[..at].iter().find(|other| clashes(&other.key)) {
            let problem = format!("a node cannot have both `{}` and `{key}`", other.key);
            diagnostics.add(entry.place, problem, "make them two nodes");
        }
    }
    if let Some(mpi) = tree
        .get("mpi")
        .filter(|mpi| matches!(mpi.kind, Kind::Map(_)))
    {
        let has_file = mpi.get("hostfile").and_then(Node::text).is_some();
        if has_file
            != mpi
                .get("hosts")
                .is_none_or(|hosts| hosts.items().is_empty())
        {
            let remedy = "give it either `hostfile` or `hosts`";
            diagnostics.add(mpi.place, "`mpi` needs one list of machines", remedy);
        }
    }
}

fn check_exclusive(tree: &Node, node: &Value, diagnostics: &mut Diagnostics) {
    let args = tree.at("slurm.args").items();
    if let Some(word) = args.iter().find(|word| word.text() == Some("--exclusive"))
        && !(node["cpus"].is_number() || node["cpus"] == "none")
    {
        let problem = "`srun --exclusive` holds a whole machine, but grants its task one CPU";
        diagnostics.warn(word.place, problem, "give the node a number of `cpus`");
    }
}

fn check_batch(tree: &Node, diagnostics: &mut Diagnostics) {
    let has = |word: &Node, placeholder| word.text().is_some_and(|text| text.contains(placeholder));
    // To YAML, a placeholder with no quotes is a mapping.
    let uses = |command: &Node, placeholder: &'static str| {
        let name = placeholder.trim_matches(['{', '}']);
        (command.items().iter()).any(|word| has(word, placeholder) || word.get(name).is_some())
    };
    let Some(batch) = tree.get("batch") else {
        return;
    };
    for (key, command) in ["cancel", "status"].map(|key| (key, batch.get(key))) {
        if let Some(command) = command.filter(|it| !it.items().is_empty() && !uses(it, "{id}")) {
            let problem = format!("`batch.{key}` does not say which job");
            diagnostics.add(
                command.place,
                problem,
                "put `{id}` where the job's id belongs",
            );
        }
    }
    if let Some(submit) = batch
        .get("submit")
        .filter(|_| batch.get("time").and_then(Node::text).is_none())
        && let Some(used) = (Batch::TIME_PLACEHOLDERS.into_iter()).find(|it| uses(submit, it))
    {
        let problem = format!("`{used}` has no value");
        diagnostics.add(submit.place, problem, "add `time`, such as `time: 2h`");
    }
}

/// hetmr's own values would replace these without a word.
fn check_template(tree: &Node, diagnostics: &mut Diagnostics) {
    let Some(template) = tree.get("kubernetes").and_then(|it| it.get("template")) else {
        return;
    };
    check_octal(template, diagnostics);
    let Some(list) = template.get("spec").and_then(|it| it.get("containers")) else {
        return;
    };
    if !list.entries().is_empty()
        || list
            .items()
            .iter()
            .chain([list])
            .any(|it| it.text().is_some())
    {
        let remedy = "start each container with `- `";
        diagnostics.add(
            list.place,
            "`containers` must be a list of mappings",
            remedy,
        );
    }
    let containers = list.items().iter();
    let own = containers.filter(|it| {
        it.get("name")
            .is_none_or(|name| name.text() == Some("hetmr"))
    });
    for (at, container) in own.enumerate() {
        if at > 0 {
            let remedy = "give this one a `name` other than `hetmr`";
            diagnostics.add(container.place, "two containers are hetmr's own", remedy);
        }
        for entry in container.entries() {
            if ["image", "command", "args"].contains(&&*entry.key) {
                let problem = format!("hetmr sets the `{}` of its own container", entry.key);
                diagnostics.add(
                    entry.place,
                    problem,
                    "remove it, or give this container another `name`",
                );
            }
        }
    }
}

/// kubectl reads `0644` as octal, and a plan reads it as decimal.
fn check_octal(node: &Node, diagnostics: &mut Diagnostics) {
    if let Kind::Scalar(text, Quotes::None) = &node.kind
        && let Some(digits) = text
            .strip_prefix('0')
            .filter(|it| u32::from_str_radix(it, 8).is_ok())
    {
        let remedy = format!("write `0o{digits}` for octal, or put it in quotes for text");
        diagnostics.add(node.place, format!("`{text}` is ambiguous"), remedy);
    }
    let parts = node.entries().iter().map(|it| &it.value);
    (parts.chain(node.items())).for_each(|it| check_octal(it, diagnostics));
}

/// Each of these becomes an argument of a program.
fn check_launcher_arguments(tree: &Node, diagnostics: &mut Diagnostics) {
    let part = |key, inner| tree.get(key).and_then(|outer| outer.get(inner));
    let mut check = |value: Option<&Node>, is_valid: &dyn Fn(&str) -> bool, what, remedy: &str| {
        if let Some((text, value)) = value.and_then(|value| Some((value.text()?, value)))
            && !is_valid(text)
        {
            diagnostics.add(
                value.place,
                format!("`{}` is not {what}", excerpt(text)),
                remedy,
            );
        }
    };
    // ssh puts the name into a ProxyCommand's shell line, unquoted.
    let is_login = |text: &str| {
        let fits = |c: char| c.is_alphanumeric() || "._-@:%+[]/\\".contains(c);
        text.chars().all(fits) && !text.starts_with('-') && !text.contains("@-")
    };
    let lacks_port = |text: &str| text.matches(':').count() != 1 || text.starts_with("ssh://");
    for host in [tree.get("ssh"), part("ssh", "host")] {
        check(
            host,
            &is_login,
            "a machine to log in to",
            "write `host` or `user@host`; options go in `ssh: {host: …, options: […]}`",
        );
        check(
            host,
            &lacks_port,
            "a machine to log in to",
            "write the port as `ssh: {host: …, port: …}`",
        );
    }
    let hosts = part("mpi", "hosts").map_or(&[][..], Node::items);
    for (at, host) in hosts.iter().enumerate() {
        let is_new = |name: &str| {
            let mut earlier = hosts[..at].iter().filter_map(Node::text);
            earlier.all(|other| user_and_machine(other).1 != user_and_machine(name).1)
        };
        check(
            Some(host),
            &is_host,
            "a machine's name",
            "write `host` or `user@host`",
        );
        check(
            Some(host),
            &is_new,
            "unique in this list",
            "list each machine once",
        );
    }
    // `srun` would take hetmr's own, which follow from the plan's keys or name the job for `squeue`.
    let is_free = |word: &str| {
        let name = word.split(|c: char| c == '=' || c.is_ascii_digit()).next();
        !word.starts_with("-J") && !SRUN_TAKEN.contains(&name.unwrap_or(word))
    };
    for word in part("slurm", "args").map_or(&[][..], Node::items) {
        let remedy = "hetmr names the job and starts one task per machine; `nodes` says how many";
        check(Some(word), &is_free, "allowed in `args`", remedy);
    }
    let is_address = |text: &str| text.parse::<Address>().is_ok();
    check(
        part("join", "listen"),
        &is_address,
        "an address",
        "write `host:port`, `[::1]:port`, or a port alone",
    );
    let lists = [
        part("ssh", "options"),
        part("slurm", "args"),
        part("mpi", "args"),
        tree.get("exec"),
        part("batch", "submit"),
        part("batch", "cancel"),
        part("batch", "status"),
    ];
    let texts = [
        part("ssh", "hetmr"),
        part("slurm", "partition"),
        part("slurm", "account"),
        part("kubernetes", "namespace"),
        part("kubernetes", "context"),
        tree.get("setup"),
    ];
    for text in lists
        .into_iter()
        .flatten()
        .flat_map(Node::items)
        .map(Some)
        .chain(texts)
    {
        check(
            text,
            &|text| !text.contains('\0'),
            "valid in a command line",
            "remove the zero byte",
        );
    }
}
