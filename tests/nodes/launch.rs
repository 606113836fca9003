//! Starting a machine, and failing to. Here `ssh` is a script, which can be any machine at all.

use super::fixtures::*;
use crate::sandbox::{Ended, Sandbox, binary, eventually, is_gone, signal, sleep_result};

const LAB: &str = "{name: lab, ssh: me@lab2, gpus: none, cpus: 1}";

/// Runs hetmr with an `ssh` that does `first`, and then runs its command here.
fn through(sandbox: &Sandbox, first: &str, line: &str) -> Ended {
    let lines = format!("{first}\nfor last; do :; done\nexec sh -c \"$last\"");
    script(&sandbox.path("bin/ssh"), &lines);
    let path = format!(
        "{}:{}",
        sandbox.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    sandbox.spawn(sandbox.hetmr(line).env("PATH", path)).wait()
}

#[test]
fn a_node_that_cannot_start_is_reported_and_stops_the_run_only_if_required() {
    let plan = sleeping(200, &format!("{LAB}, {{gpus: none, cpus: 1}}"));
    let sandbox = Sandbox::new(&(plan + WAIT_FOR_ALL));
    let refuse = "echo 'Permission denied (publickey).' >&2; exit 255";
    let told = |ended: Ended| {
        (ended.says("node lab did not start: `ssh "))
            .says("-- me@lab2` ended (exit status: 255): Permission denied (publickey).")
    };
    assert_eq!(
        told(through(&sandbox, refuse, "run p.yaml --json").exits(0)).json()["result"],
        sleep_result(200)
    );
    told(through(&sandbox, refuse, "run p.yaml --set nodes.lab.required=true").exits(2));
    told(through(&sandbox, refuse, "devices p.yaml").exits(2)).prints("local-cpu");
    through(&sandbox, refuse, "devices p.yaml --set nodes=").exits(0);
}

#[test]
fn a_binary_that_cannot_run_there_is_explained_and_a_named_one_is_used() {
    let sandbox = Sandbox::new(&sleeping(10, LAB));
    script(&sandbox.path("bin/uname"), "echo Linux ppc64le");
    let other = through(&sandbox, "", "run p.yaml").exits(2);
    other
        .says("is Linux ppc64le, and this hetmr is built for Linux ")
        .says("hetmr: PATH");

    std::os::unix::fs::symlink(binary(), sandbox.path("my hetmr")).unwrap();
    let named = LAB.replace("me@lab2", "{host: lab2, hetmr: ~/my hetmr}");
    sandbox.write("named.yaml", sleeping(10, &named));
    through(&sandbox, "export HOME=\"$PWD\"", "run named.yaml").exits(0);
    through(&sandbox, "export HOME=/", "run named.yaml")
        .exits(2)
        .says("my hetmr, does not run on");
    assert!(!sandbox.path("cache/hetmr/bin").exists());

    // A library that lacks the versions which the binary needs, as an older system's does.
    std::fs::remove_file(sandbox.path("bin/uname")).unwrap();
    sandbox.write("old.map", "GCC_3.0 { };");
    let mut compile = sandbox.command("cc".as_ref());
    compile.args("-shared -xc /dev/null -Wl,--version-script=old.map -o libgcc_s.so.1".split(' '));
    assert!(compile.status().unwrap().success());
    let old = through(&sandbox, "export LD_LIBRARY_PATH=\"$PWD\"", "run p.yaml").exits(2);
    old.says("not found")
        .says("this hetmr cannot run on")
        .says("whose C library is glibc");
}

#[test]
fn setup_runs_once_and_leaves_its_environment_but_no_process() {
    let sandbox = Sandbox::new(
        r#"
problem: {kind: command, run: [sh, -c, 'echo "{\"seen\": {\"$MADE $GONE\": 1}}"'], items: 4, segment: 1, reduce: {seen: sum}}
nodes:
  - gpus: none
    cpus: 2
    env: {GIVEN: "a 'b'", GONE: x}
    setup: |
      echo chatter; echo once >>count
      export MADE="$GIVEN c"; unset GONE
      setsid sleep 600 & echo $! >daemon
"#,
    );
    let result = sandbox.run("run p.yaml --json").exits(0).json()["result"].clone();
    assert_eq!(result, serde_json::json!({"seen": {"a 'b' c ": 4}}));
    assert_eq!(sandbox.read("count"), "once\n");
    let daemon = sandbox.read("daemon").trim().parse().unwrap();
    eventually("the daemon to go", || is_gone(daemon).then_some(()));

    sandbox.write(
        "p.yaml",
        sandbox
            .read("p.yaml")
            .replace("echo chatter", "no-such-program"),
    );
    sandbox
        .run("run p.yaml")
        .exits(2)
        .says("its `setup` ended (exit status: 127)")
        .says("line 1: no-such-program")
        .says("(in its line 1)");
    assert_eq!(sandbox.read("count"), "once\n");
}

#[test]
fn a_node_that_could_only_be_a_slip_is_refused_with_its_place() {
    let cases = [
        ("ssh: -oProxyCommand=x", "is not a machine to log in to"),
        ("ssh: 'a;b'", "is not a machine to log in to"),
        ("ssh: 'lab2:22'", "write the port as"),
        ("ssh: {port: 22}", "needs `host`"),
        ("slurm: ", "write `slurm: {}`"),
        ("slurm: {time: 120}", "needs a unit"),
        ("slurm: {}, mpi: {hosts: [a]}", "both `slurm` and `mpi`"),
        ("ssh: a, join: {}", "both `ssh` and `join`"),
        ("exec: ", "give a command"),
        ("exec: [sh], join: {}", "both `exec` and `join`"),
        ("kubernetes: {}", "needs `image`"),
        (
            "kubernetes: {image: a}, slurm: {}",
            "both `kubernetes` and `slurm`",
        ),
        (
            "kubernetes: {image: a, template: {spec: {containers: {resources: {}}}}}",
            "must be a list of mappings",
        ),
        (
            "kubernetes: {image: a, template: {spec: {volumes: [{defaultMode: 0644}]}}}",
            "write `0o644`",
        ),
        (
            "kubernetes: {image: a, template: {volumes: []}}",
            "has no key `volumes`",
        ),
        (
            "kubernetes: {image: a, template: {spec: {containers: [{image: b}]}}}",
            "hetmr sets the `image`",
        ),
        (
            "batch: {submit: [a], cancel: [b], status: [c, {id}]}",
            "`batch.cancel` does not say which job",
        ),
        (
            "batch: {submit: [a, '{time}'], cancel: [b, {id}], status: [c, {id}]}",
            "`{time}` has no value",
        ),
        ("patience: 10", "needs a unit"),
        ("mpi: {}", "either `hostfile` or `hosts`"),
        ("mpi: {hosts: ['a,b']}", "is not a machine's name"),
        ("mpi: {hosts: [a, me@a]}", "list each machine once"),
        ("slurm: {args: [-N2]}", "`nodes` says how many"),
        ("env: {HETMR_CACHE: ~/c}", "write the path in full"),
        ("env: {HETMR_CACHE_LIMIT: lots}", "expected a size"),
        ("join: {listen: lab1}", "is not an address"),
    ];
    let sandbox = Sandbox::new("");
    for (keys, words) in cases {
        sandbox.write("p.yaml", sleeping(1, &format!("{{{keys}}}")));
        sandbox
            .run("check p.yaml")
            .exits(2)
            .says("p.yaml:2:")
            .says(words);
    }
    sandbox.write("p.yaml", sleeping(1, "{mpi: {hostfile: rack}}"));
    sandbox
        .run("check p.yaml")
        .exits(2)
        .says("p.yaml:2")
        .says("cannot read the hostfile");
    sandbox.write("rack", "a\nb c\n");
    sandbox.run("check p.yaml").exits(2).says("rack:2: ");
    sandbox.write("p.yaml", sleeping(1, "{env: {PATH: '/opt/bin:$PATH'}}"));
    sandbox
        .run("check p.yaml")
        .exits(0)
        .says("in the node's `setup`");
    sandbox.write("p.yaml", sleeping(1, "{slurm: {args: [--exclusive]}}"));
    sandbox
        .run("check p.yaml")
        .exits(0)
        .says("a number of `cpus`");
}

#[test]
fn a_listing_on_a_node_tells_of_the_folders_that_it_skips() {
    let each = "{files: '*', root: ~/there, send: false}";
    let node = "{exec: [sh, -c, 'HOME=$PWD/home exec sh'], gpus: none, cpus: 1}";
    let sandbox = Sandbox::new(&format!(
        "problem: {{kind: command, run: [cat, '{{item}}'], each: {each}}}\nnodes: [{node}]"
    ));
    sandbox.write("home/there/a", "");
    sandbox.write("home/there/old/b", "");
    let notice = "`*` skips 1 folder (old); `**/*` matches the files inside folders too";
    sandbox
        .run("run p.yaml")
        .exits(0)
        .says("p.yaml:1")
        .says(notice);
}

#[test]
fn a_host_outlives_its_login_and_a_later_engine_ends_it() {
    let run = r#"[sh, -c, 'echo $$ >>"$PIDS"; until [ -e "$PIDS.go" ]; do sleep 0.1; done']"#;
    let sandbox = Sandbox::new("");
    // As with ssh, the far end is in another session, and its pipes close with the command.
    let login = r#"[sh, -c, 'echo $$ >login; cat | setsid sh | cat']"#;
    let node = format!(
        "{{exec: {login}, gpus: none, cpus: 1, env: {{PIDS: {}}}}}",
        sandbox.path("pids").display()
    );
    sandbox.write(
        "p.yaml",
        format!("problem: {{kind: command, run: {run}}}\nnodes: [{node}]"),
    );
    let pid = |name, nth| {
        eventually(name, || {
            std::fs::read_to_string(sandbox.path(name))
                .ok()?
                .lines()
                .nth(nth)?
                .parse::<u32>()
                .ok()
        })
    };
    let drop_login = || signal(pid("login", 0).wrapping_neg(), libc::SIGKILL);

    let engine = sandbox.start("run p.yaml --out r");
    let first = pid("pids", 0);
    std::thread::sleep(std::time::Duration::from_secs(1));
    signal(engine.pid(), libc::SIGSTOP);
    drop_login();
    engine.end_by(libc::SIGKILL);
    assert!(!is_gone(first));
    let engine = sandbox.start("resume r");
    let second = pid("pids", 1);
    assert!(is_gone(first));

    drop_login();
    await_words(&engine, "will be tried again");
    sandbox.write("pids.go", "");
    engine.wait().exits(0);
    assert_eq!(sandbox.read("pids"), format!("{first}\n{second}\n"));
    assert_eq!(
        std::fs::read_dir(sandbox.path("state/hetmr/working"))
            .unwrap()
            .count(),
        0
    );
}

#[test]
fn folders_start_at_the_nodes_own_home_and_no_namesake_here_stands_in() {
    let sandbox = Sandbox::new("");
    for (name, text) in [("home/data/a", "1"), ("home/work/b", ""), ("data/c", "22")] {
        std::fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
        sandbox.write(name, text);
    }
    let run = r#"[sh, -c, 'test -e b && echo "{\"n\": $(cat "$0")}"', '{item}']"#;
    for (root, data) in [
        ("{node.d}", "data"),
        ("{node.d}", "~/data"),
        ("~/data", "-"),
    ] {
        let each = format!("{{files: '*', root: '{root}', send: false}}");
        let login = format!("{{host: lab2, hetmr: '{}'}}", binary().display());
        let node = format!("{{ssh: {login}, gpus: none, cwd: ~/work, vars: {{d: '{data}'}}}}");
        sandbox.write(
            "p.yaml",
            format!("problem: {{kind: command, run: {run}, each: {each}, reduce: {{n: sum}}}}\nnodes: [{node}]"),
        );
        let ended = through(&sandbox, r#"export HOME="$PWD/home""#, "run p.yaml --json");
        assert_eq!(ended.exits(0).json()["result"]["n"], 1);
    }
}
